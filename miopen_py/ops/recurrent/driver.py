"""MIOpenDriver's `rnn` and `rnn_seq` commands. One gives the sequences at each step, and the other their lengths."""

from ...dtypes import DType
from ...family.driver import SUFFIXES, CommandError, Grammar, Reader, Reading
from ...layouts import Ints
from .calls import Network
from .problem import Recurrent

FLAGS = """m mode=tanh|relu|lstm|gru l num_layer=1 H hid_h=32 r bidirection=0|1 b bias=0|1 p inputmode=0|1 F forw=0
    c fwdtype=0|1 U use_dropout=0|1 d in_data= e weights="""
IDLE_FLAGS = "a rnnalgo= f datatype= o dump_output= C verification_cache= P dropout= L seed_low= M seed_high="
FORWARD, GRADIENTS = 1, 6  # the bits of -F
INFERENCE, BATCH_MAJOR = 1, 3  # of -c, and of -I
MAX_LAYERS, MAX_SEQUENCES = 256, 1 << 20  # since each gets its own descriptors, or its own length


def command(problem: Recurrent, lengths: Ints | None) -> str | None:
    if problem.dtype not in (DType.float32, DType.float16) or problem.is_empty:
        return None
    name, words = "rnn", f"-n {problem.batch} -k {problem.steps}"
    if lengths or problem.batch_first:
        listed = ",".join(map(str, lengths or [problem.steps]))
        name, words = "rnn_seq", f"{words} -K {listed} -I {BATCH_MAJOR if problem.batch_first else 2}"
    # These commands are timed by -w, and refuse the -t that MIOpen logs. With -c 1, rnn_seq allocates a garbage size.
    direction = f"-F {0 if problem.backward else FORWARD}"
    return (
        f"MIOpenDriver {name}{SUFFIXES[problem.dtype]} {words} -W {problem.width} -H {problem.hidden} "
        f"-m {problem.cell} -l {problem.layers} -r {problem.directions - 1} -b {int(problem.has_bias)} {direction} -w 1"
    )


def _require_few(batch: int) -> None:
    if batch > MAX_SEQUENCES:
        raise CommandError(f"it gives lengths to more than {MAX_SEQUENCES:,} sequences, which is too many to list")


def _read_by_step(reader: Reader) -> Reading:
    (steps,) = reader.numbers("seq_len")
    sizes, lengths = reader.listed("batchsize")[:steps], None
    if list(sizes) != sorted(sizes, reverse=True):
        raise CommandError(f"{reader.shown('batchsize')} must not grow from one step to the next")
    if sizes[-1] < sizes[0]:  # the last one given holds for the remaining steps
        _require_few(sizes[0])
        ends = [steps] * sizes[-1]
        for step in reversed(range(len(sizes))):
            ends += [step + 1] * (sizes[step] - len(ends))
        lengths = tuple(ends)
    return _reading(reader, steps, sizes[0], "in_h", lengths, batch_first=False)


def _read_by_sequence(reader: Reader) -> Reading:
    (steps, batch), lengths = reader.numbers("seq_len", "batch_size"), None
    given = reader.listed("seq_len_array")[:batch] if reader.flags["seq_len_array"] else (steps,)
    if set(given) != {steps}:
        _require_few(batch)
        lengths = given + given[-1:] * (batch - len(given))
    return _reading(reader, steps, batch, "in_vec", lengths, reader.flags["io_layout"] == BATCH_MAJOR)


def _reading(
    reader: Reader, steps: int, batch: int, width_flag: str, lengths: Ints | None, batch_first: bool
) -> Reading:
    flags, (width, hidden, layers) = reader.flags, reader.numbers(width_flag, "hid_h", "num_layer")
    if layers > MAX_LAYERS:
        raise CommandError(f"{reader.shown('num_layer')} is {layers}, and {MAX_LAYERS} is the most that is read")
    if not 0 <= flags["forw"] <= FORWARD | GRADIENTS:
        raise CommandError(f"{reader.shown('forw')} must be from 0 to 7, not {flags['forw']}")
    if flags["inputmode"]:
        reader.ignored("-p 1 skips the first layer's product, which our ops always have", "Pass identity weights.")
    if flags["use_dropout"]:
        reader.ignored("-U 1 asks for dropout between the layers, which our ops leave out", "Run one layer at a time.")
    shape = steps, batch, width, hidden, reader.dtype, layers, 1 + flags["bidirection"]
    network = Network(flags["mode"], *shape, bool(flags["bias"]), batch_first=batch_first, lengths=lengths)
    bits = flags["forw"] or FORWARD | (0 if flags["fwdtype"] == INFERENCE else GRADIENTS)
    forward = network.forward()
    calls = [forward] if bits & FORWARD else []
    if bits & GRADIENTS:
        calls.append(network.backward())
    return {"x": forward.packed_tensors["x"], "y": forward.packed_tensors["y"]}, calls


GRAMMARS = [
    Grammar(
        name="rnn",
        flags=f"{FLAGS} n batchsize=:4 k seq_len=1 W in_h=32 q use_padding=0|1",
        idle_flags=IDLE_FLAGS,
        file_flags={"in_data": "", "weights": ""},
        late_flag="forw",
        read=_read_by_step,
    ),
    Grammar(
        name="rnn_seq",
        flags=f"{FLAGS} n batch_size=4 k seq_len=10 K seq_len_array= W in_vec=32 I io_layout=1|2|3",
        idle_flags=IDLE_FLAGS,
        file_flags={"in_data": "", "weights": ""},
        late_flag="forw",
        read=_read_by_sequence,
    ),
]
