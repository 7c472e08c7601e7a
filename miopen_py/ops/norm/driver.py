"""MIOpenDriver's `layernorm`, `t5layernorm` (which is RMS norm) and `groupnorm` commands.

MIOpen logs each in a spelling that its driver does not take: `layernormfp32 -n 2 -c 8`.
"""

from ...descriptors import TensorDescriptor
from ...dtypes import DType
from ...family import call_of
from ...family.driver import SUFFIXES, Command, CommandError, Grammar, Reader, Reading
from ...family.rule import miopen_version
from ...raw.binding import Version
from . import group_norm, group_norm_backward, layer_norm, layer_norm_backward, rms_norm, rms_norm_backward
from .miopen import ROW_AXIS, shape_of_rows
from .problem import GroupNorm, LayerNorm

# The data is given by -X; from MIOpen 3.5.1, layernorm's by -N, -C and the rest; and in logs by -n, -c and the rest.
ROW_FLAGS = "X input=:100x3x32x32 n batchsize=0 c in_channels=0 D in_d=0 H in_h=32 W in_w=32 e eps=0.00001"
GROUP_FLAGS = "n batchsize=32 c in_channels=32 D in_d=14 H in_h=14 W in_w=14 g num_groups=4"
WEIGHT_BIAS, WEIGHT_T5 = 1, 5  # of miopenNormMode_t


def command(problem: LayerNorm | GroupNorm) -> str | None:
    if problem.dtype not in SUFFIXES or problem.is_empty:
        return None
    suffix, has_weight = SUFFIXES[problem.dtype], int(problem.has("weight"))
    if isinstance(problem, GroupNorm):
        batch, channels = problem.x.shape[:2]
        sizes = f"-n {batch} -c {channels} -D 0 -H 0 -W {problem.plane} -g {problem.groups}"
        return None if problem.backward else f"MIOpenDriver groupnorm{suffix} {sizes} -m {has_weight} -F 1 -t 1"
    n, c, h, w = shape_of_rows(problem)
    sizes, direction = f"-X {n}x{c}x{h}x{w}", 2 if problem.backward else 1
    if not problem.centred:
        return f"MIOpenDriver t5layernorm{suffix} {sizes} -m {WEIGHT_T5 - 1 + has_weight} -F {direction} -t 1"
    if miopen_version() >= (3, 5, 1):
        sizes = f"-N {n} -C {c} -H {h} -W {w}"
    elif problem.backward:
        return None
    return f"MIOpenDriver layernorm{suffix} {sizes} -o {ROW_AXIS} -m {has_weight} -F {direction} -t 1"


def _as_logged(reader: Reader) -> TensorDescriptor:
    """The logger leaves out the axes that the tensor lacks."""
    spatial = [name for name in ("in_d", "in_h", "in_w") if reader.given.get(name)]
    return reader.tensor(reader.numbers("batchsize", "in_channels", *spatial))


def _rows(reader: Reader) -> TensorDescriptor:
    given = reader.given.keys()
    if "batchsize" in given:
        return _as_logged(reader)
    if not given & {"in_n", "in_c", "in_d", "in_h", "in_w", "layout"} or "in_n" not in reader.flags:
        return reader.tensor(reader.listed("input", "x"))
    shape = reader.numbers(*(name for name in ("in_n", "in_c", "in_d", "in_h", "in_w") if reader.flags[name]))
    return reader.tensor(shape, "layout" if len(shape) > 2 else "")


def _read_layer(reader: Reader) -> Reading:
    x, first, eps = _rows(reader), reader.flags["normalized_dim"], reader.flags["eps"]
    if "batchsize" in reader.given and "normalized_dim" not in reader.given:
        first = x.ndim - 1
        if first > 1:
            reader.lossy("the line does not name the normalized axes, so we take the last", "Add -o, for the first.")
    if not 0 <= first < x.ndim:
        raise CommandError(f"{reader.shown('normalized_dim')} must be from 0 to {x.ndim - 1}, not {first}")
    shape = x.shape[first:]
    weight = reader.tensor(shape) if reader.flags["mode"] == WEIGHT_BIAS else None
    if "forw" not in reader.given and reader.given.keys() & {"in_n", "in_c", "layout"}:
        reader.flags["forw"] = 0  # the default of the driver that has those flags
    forward = call_of(layer_norm, x, shape, weight, weight, eps=eps)
    calls = reader.directions(forward, call_of(layer_norm_backward, x, x, shape, weight, eps=eps))
    return _tensors(x, weight), calls


def _read_rms(reader: Reader) -> Reading:
    x, eps = _rows(reader), reader.flags["eps"]
    weight = reader.tensor(x.shape[-1:]) if reader.flags["mode"] % 2 else None
    if reader.logged:
        reader.lossy("MIOpen logs this op's backward pass as -F 1 too", "MIOPEN_ENABLE_LOGGING=1 tells the two apart.")
    forward = call_of(rms_norm, x, x.shape[-1:], weight, eps=eps)
    calls = reader.directions(forward, call_of(rms_norm_backward, x, x, x.shape[-1:], weight, eps=eps))
    return _tensors(x, weight), calls


def _with_absent_axes(logged: Command, release: Version | None) -> Command:
    """The driver would give those that the logger leaves out its default lengths."""
    given = logged.given()
    return logged.changed(**{name: 0 for name in ("in_d", "in_h") if name not in given})


def _read_groups(reader: Reader) -> Reading:
    flags = reader.flags
    spatial = ["in_d", "in_h"] if flags["in_d"] and flags["in_h"] else ["in_h"] if flags["in_h"] else []
    x = reader.tensor(reader.numbers("batchsize", "in_channels", *spatial, "in_w"))
    weight = reader.tensor(x.shape[1:2]) if flags["mode"] == WEIGHT_BIAS else None
    rest = (flags["num_groups"], weight, weight)
    forward = call_of(group_norm, x, *rest, eps=flags["eps"])
    return _tensors(x, weight), reader.directions(forward, call_of(group_norm_backward, x, x, *rest, eps=flags["eps"]))


def _tensors(x: TensorDescriptor, weight: TensorDescriptor | None) -> dict[str, TensorDescriptor]:
    return {"x": x, **({"weight": weight} if weight else {}), "y": x}


GRAMMARS = [
    Grammar(
        name="layernorm",
        flags=f"{ROW_FLAGS} N in_n=100 C in_c=3 L layout= o normalized_dim=3 m mode=0|1 F forw=1|0|2",
        late_flag="mode",
        other_names={"layernormfp32": DType.float32},
        read=_read_layer,
    ),
    Grammar(
        name="t5layernorm",
        flags=f"{ROW_FLAGS} m mode=5|4|6 F forw=0|1|2",
        late_flag="mode",
        other_names={"t5layernormfp32": DType.float32},
        read=_read_rms,
    ),
    Grammar(
        name="groupnorm",
        flags=f"{GROUP_FLAGS} e eps=0.00001 m mode=0|1 F forw=1|0|2",
        late_flag="forw",
        other_names={"groupnormfp32": DType.float32, "groupnormfp64": DType.float64},
        as_meant=_with_absent_axes,
        read=_read_groups,
    ),
]
