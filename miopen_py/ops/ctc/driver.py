"""MIOpenDriver's `ctc` command."""

from typing import Any

from ...descriptors import TensorDescriptor
from ...dtypes import DType
from ...family import call_of
from ...family.driver import CommandError, Grammar, Reader, Reading
from ...layouts import Ints
from ..softmax import softmax
from . import ctc_loss, ctc_loss_backward
from .problem import CTC

FLAGS = "n batchsize=4 k input_len=:20 l label_len=:5 c num_class=9 b blank_label_id=0 m apply_softmax_layer=1|0"
MAX_LABELS = 1 << 20  # that are made up for one command


def command(problem: CTC, targets: Any, input_lengths: Ints, target_lengths: Ints) -> str | None:
    _, batch, classes = problem.log_probs.shape
    if problem.dtype != DType.float32 or not batch or not min(input_lengths) or classes < 2:
        return None
    steps, labels = (",".join(map(str, lengths)) for lengths in (input_lengths, target_lengths))
    return f"MIOpenDriver ctc -n {batch} -k {steps} -l {labels} -c {classes - 1} -b {problem.blank} -m 0 -t 1"


def _for_each_sequence(reader: Reader, name: str, batch: int, least: int) -> Ints:
    """The last one given is repeated."""
    given = reader.listed(name, least=least)[:batch]
    return given + given[-1:] * (batch - len(given))


def _read(reader: Reader) -> Reading:
    (batch, others), blank = reader.numbers("batchsize", "num_class"), reader.flags["blank_label_id"]
    if batch * max(1, *reader.listed("label_len", least=0)) > MAX_LABELS:
        raise CommandError(f"it asks for more than {MAX_LABELS:,} labels, which is too many to make up")
    steps = _for_each_sequence(reader, "input_len", batch, 1)
    lengths = _for_each_sequence(reader, "label_len", batch, 0)
    targets = [(blank + 1 + index % others) % (others + 1) for index in range(sum(lengths))]
    x, losses = reader.tensor((max(steps), batch, others + 1)), TensorDescriptor((batch,), reader.dtype)
    calls = [call_of(softmax, x, log=True)] if reader.flags["apply_softmax_layer"] else []
    calls.append(call_of(ctc_loss, x, targets, steps, lengths, blank=blank))
    calls.append(call_of(ctc_loss_backward, losses, x, targets, steps, lengths, blank=blank))
    return {"log_probs": x, "y": losses}, calls


GRAMMARS = [Grammar(name="ctc", flags=FLAGS, idle_flags="F forw= v verify_path= o dump_output= a ctcalgo=", read=_read)]
