"""CTC on MIOpen, which always makes both the losses and a gradient. The unwanted one goes to the workspace."""

import itertools
from collections.abc import Iterator
from typing import Any

from ... import raw
from ...descriptors import TensorDescriptor
from ...errors import UnsupportedError
from ...family import Context, Route, Runner, c_call, scratch, void
from ...raw import ffi
from . import hip, rules
from .problem import CTC

DETERMINISTIC = 0  # its only algorithm


def routes(problem: CTC, context: Context) -> Iterator[Route]:
    device, (steps, batch, classes), layout = context.device, problem.log_probs.shape, scratch.Layout()
    data, how = TensorDescriptor((steps, batch, classes), problem.dtype).native, raw.miopenCreateCTCLossDescriptor()
    raw.miopenSetCTCLossDescriptor(how, problem.dtype, problem.blank, False)
    # The size depends on the lengths, so it is asked for the longest that this plan can be given.
    longest = min(problem.targets_shape[-1], steps)
    labels = [index % 2 for index in range(longest)] * batch
    nbytes = raw.miopenGetCTCLossWorkspaceSize(
        context.handle, data, data, labels or [0], [longest] * batch, [steps] * batch, DETERMINISTIC, how
    )
    own_at, lengths_at = layout.reserve(nbytes), layout.reserve(4 * batch)
    unwanted_at = layout.reserve(batch * problem.dtype.itemsize if problem.backward else problem.log_probs.nbytes)

    def build() -> Runner:
        call = c_call(context.handle, "miopenCTCLoss")
        correct = hip.correction(problem, device) if problem.backward else None

        def run(stream: int, *arguments: Any) -> None:
            *dy, log_probs, out, workspace, targets, input_lengths, target_lengths = arguments
            each = problem.labels(targets, target_lengths)
            if rules.has_odd_target(each, input_lengths):
                raise UnsupportedError(rules.ODD_TARGET.message, rules.ODD_TARGET.fix)
            integers = (
                ffi.new("int[]", list(part)) for part in (itertools.chain(*each), target_lengths, input_lengths)
            )
            losses, gradient = (workspace + unwanted_at, out) if dy else (out, workspace + unwanted_at)
            device.call("StreamSynchronize", stream)  # MIOpen copies the integers to the workspace on the null stream
            results, room = (void(losses), data, void(gradient)), (void(workspace + own_at), nbytes)
            call(stream, data, void(log_probs), *integers, *results, DETERMINISTIC, how.native, *room)
            if correct:
                scratch.upload(device, stream, workspace + lengths_at, input_lengths)
                correct(stream, *dy, log_probs, workspace + lengths_at, out)

        return run

    note = ""
    if problem.backward:
        note = "a launch of ours then scales the gradient, and zeroes it past each sequence's end"
    yield Route("miopenCTCLoss", build, layout.nbytes, note=note, needs_trial=True, tensors=problem.contiguous)
