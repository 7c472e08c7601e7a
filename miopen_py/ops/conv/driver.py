"""MIOpenDriver's `conv` command, and `CBAInfer`, which chains convolution, bias, batch norm and activation."""

from typing import Any

from ...descriptors import TensorDescriptor
from ...descriptors.activation import fields_of
from ...dtypes import DType
from ...family import call_of
from ...family.driver import IMAGE_FLAGS, SUFFIXES, Command, CommandError, Grammar, NoOpError, Reader, Reading
from ...family.text import quoted
from ...layouts import axis_letters
from ...raw import solvers
from ...raw.binding import Version
from ..activation import driver as activations
from ..batch_norm import batch_norm
from ..batch_norm import driver as norms
from . import conv, conv_backward_bias, conv_backward_data, conv_backward_weights, conv_transpose, keys, rules, shapes
from .problem import DATA, FORWARD, WEIGHTS, BiasGradient, Convolution

WINDOW_FLAGS = """k out_channels=32 y fil_h=3 x fil_w=3 p pad_h=0 q pad_w=0 u conv_stride_h=1 v conv_stride_w=1
    l dilation_h=1 j dilation_w=1 g group_count=1 r pad_val=0"""
DEPTH_FLAGS = "@ fil_d=3 $ pad_d=0 # conv_stride_d=1 ^ dilation_d=1 _ spatial_dim=2|3"
LAYOUT_FLAGS = "I in_layout= f fil_layout= O out_layout="
CONV_FLAGS = f"""n batchsize=100 {IMAGE_FLAGS} {WINDOW_FLAGS} ! in_d=32 {DEPTH_FLAGS} {LAYOUT_FLAGS}
    m mode=conv|trans F forw=0|1|2|3|4|5|6|7
    Y trans_output_pad_h=0 X trans_output_pad_w=0 % trans_output_pad_d=0 z pad_mode=default|same|valid b bias=0
    S solution= Z tensor_vect=0 L vector_length=1 U in_cast_type= R wei_cast_type= T out_cast_type=
    d in_data= e weights= a in_bias= D dout_data= M math_type=0"""
CHAIN_FLAGS = f"""F fusion_mode=0|1|2|3|4|5|6 J fusion_mode=0|1|2|3|4|5|6 n batchsize=32 {IMAGE_FLAGS} {WINDOW_FLAGS}
    ! in_d=1 {DEPTH_FLAGS} m activMode=3 M bnMode=0|1 A alpha=1. B beta=0. G gamma=1.
    z pad_mode=conv|same|valid|default {LAYOUT_FLAGS}"""
CHAINS = ("cbna", "cna", "na", "cn", "cba", "ca", "cb")  # by fusion mode: convolution, bias, batch norm, activation
DIRECTION_BITS = {FORWARD: 1, DATA: 2, WEIGHTS: 4}


def command(problem: Convolution | BiasGradient) -> str | None:
    """The line for the convolution alone, without its epilogue."""
    if isinstance(problem, BiasGradient):
        return None
    suffix = "int8" if problem.dtype == DType.int8 else SUFFIXES.get(problem.dtype)
    if suffix is None or not problem.has_products or not all(axis.symmetric for axis in problem.axes):
        return None
    d, h, w = problem.padded_axes(3)
    words = [f"MIOpenDriver conv{suffix} -n {problem.x.shape[0]} -c {problem.x.shape[1]}"]
    words += [f"-H {h.x} -W {w.x} -k {problem.w.shape[0]} -y {h.window} -x {w.window} -p {h.pad} -q {w.pad}"]
    words += [f"-u {h.stride} -v {w.stride} -l {h.dilation} -j {w.dilation}"]
    if len(problem.axes) == 3:
        words += [f"--in_d {d.x} --fil_d {d.window} --pad_d {d.pad} --conv_stride_d {d.stride}"]
        words += [f"--dilation_d {d.dilation} --spatial_dim 3"]
    if problem.channels_last:
        layout = f"N{axis_letters(max(problem.x.ndim, 4))[2:]}C"
        words += [f"--{tensor}_layout {layout}" for tensor in ("in", "fil", "out")]
    return " ".join([*words, f"-m conv -g {problem.groups} -F {DIRECTION_BITS[problem.direction]} -t 1"])


def _as_meant(logged: Command, release: Version | None) -> Command:
    """For a transposed convolution, the logger's -k counts the channels of one group."""
    given = logged.given()
    if given.get("mode") != "trans" or "out_channels" not in given:
        return logged
    return logged.changed(out_channels=given["out_channels"] * max(given.get("group_count", 1), 1))


def _factors(
    reader: Reader, axes: int, transposed: bool = False
) -> tuple[TensorDescriptor, TensorDescriptor, dict[str, Any]]:
    """x, the weight, and the parameters that differ from their defaults."""
    x, window = reader.image(axes, "in_layout"), reader.per_axis("fil", axes)
    (c, k), groups = reader.numbers("in_channels", "out_channels"), max(reader.flags["group_count"], 1)
    if c % groups or k % groups:
        raise CommandError(f"{groups} groups (-g) do not divide both {c} input and {k} output channels (-c, -k)")
    w = reader.tensor((c, k // groups, *window) if transposed else (k, c // groups, *window), "fil_layout")
    stride, dilation = reader.per_axis("conv_stride", axes), reader.per_axis("dilation", axes)
    padding, mode = reader.per_axis("pad", axes, least=0), reader.flags["pad_mode"]
    is_dilated = max(dilation) > 1 and max(window) > 1
    if mode in ("same", "valid") and reader.command.grammar is CONV and (transposed or is_dilated):
        reader.ignored(f"the driver ignores -z {mode} when transposed or dilated", "Give the padding with -p and -q.")
    elif mode == "same":  # the driver rounds an odd total down
        padding = tuple(max(f - (n % s or s), 0) // 2 for n, f, s in zip(x.shape[2:], window, stride, strict=True))
    elif mode == "valid":
        padding = (0,) * axes
    given = {"stride": (stride, 1), "padding": (padding, 0), "dilation": (dilation, 1)}
    geometry = {name: values for name, (values, usual) in given.items() if set(values) != {usual}}
    return x, w, {**geometry, "groups": groups}


def _read(reader: Reader) -> Reading:
    flags, axes, transposed = reader.flags, reader.flags["spatial_dim"], reader.flags["mode"] == "trans"
    x, w, geometry = _factors(reader, axes, transposed)
    result = shapes.result_dtype(reader.dtype)
    bias = TensorDescriptor([flags["out_channels"]], result) if flags["bias"] else None
    if transposed:
        extra = reader.per_axis("trans_output_pad", axes, least=0)
        if any(pad >= stride for pad, stride in zip(extra, reader.per_axis("conv_stride", axes), strict=True)):
            raise CommandError(f"MIOpen needs the output padding, {extra}, to be below the stride")
        forward = call_of(conv_transpose, x, w, bias, output_padding=extra if any(extra) else 0, **geometry)
    else:
        forward = call_of(conv, x, w, bias, **geometry)
    y = reader.tensor(forward.problem.outputs[0].shape, "out_layout", result)
    directions = [direction for direction, bit in DIRECTION_BITS.items() if flags["forw"] & bit or not flags["forw"]]
    if reader.dtype == DType.int8:
        if FORWARD not in directions:
            raise CommandError("MIOpen's int8 convolution is forward only; pass -F 1")
        directions = [FORWARD]
    calls = [forward] if FORWARD in directions else []
    if DATA in directions and transposed:
        calls.append(call_of(conv, y, w, **geometry))
    elif DATA in directions:
        calls.append(call_of(conv_backward_data, y, w, x.shape, **geometry))
    if WEIGHTS in directions:
        calls.append(call_of(conv_backward_weights, *((x, y) if transposed else (y, x)), w.shape, **geometry))
        if bias:
            calls.append(call_of(conv_backward_bias, y))
    _check_other_flags(reader)
    if len(calls) == 1 and not bias and isinstance(problem := calls[0].problem, Convolution):
        reader.keys = keys.of(problem, (y, w, x) if transposed else (x, w, y), any_size=_hides_padding(reader))
    return {"x": x, "w": w, **({"bias": bias} if bias else {}), "y": y}, calls


def _check_other_flags(reader: Reader) -> None:
    flags = reader.flags
    for name in ("in_cast_type", "wei_cast_type", "out_cast_type"):
        if flags[name] not in ("", "-1"):
            raise NoOpError(f"{reader.shown(name)} casts to {quoted(flags[name])}, and our ops have no casts")
    if flags["spatial_dim"] == 2 and max(reader.given.get("in_d", 1), reader.given.get("fil_d", 1)) > 1:
        reader.ignored("the depth is ignored, since this convolution is 2-D", "Add --spatial_dim 3.")
    if flags["tensor_vect"]:
        reader.ignored("-Z asks for vectorized channels, but these tensors are plain", "Only speed differs.")
    if _hides_padding(reader):
        reader.lossy("MIOpen does not log output padding, so it is taken as 0", "If there was any, add -Y and -X.")
    solution = flags["solution"]
    if number := solvers.number_of(solution[:60]):  # 0 is MIOpen's own choice; the logger writes it for any solver
        reader.solver = solvers.name_of(number)
    elif solution[:1].isalpha():
        reader.solver = solution[:60]
    if rules.NAIVE_SOLVER.names(reader.solver):
        reader.breaks(rules.NAIVE_SOLVER, f"the command runs {reader.solver}")


def _hides_padding(reader: Reader) -> bool:
    """Whether the problem may have had output padding, which the logger leaves out."""
    strides = reader.per_axis("conv_stride", reader.flags["spatial_dim"])
    return reader.logged and reader.flags["mode"] == "trans" and max(strides) > 1


def _chain_as_meant(logged: Command, release: Version | None) -> Command:
    """With no convolution in the chain, the logger's -m is the batch norm's mode, and its -I is no layout."""
    given = logged.given()
    if CHAINS[given.get("fusion_mode", 0)] != "na" or "activMode" not in given:
        return logged
    return logged.without("in_layout").changed(activMode=3, bnMode=int(bool(given["activMode"])))


def _read_chain(reader: Reader) -> Reading:
    steps, calls = CHAINS[reader.flags["fusion_mode"]], []
    has_new_spelling = any(spelling == "-J" for spelling, _ in reader.command.flags)
    if reader.logged and has_new_spelling and "c" in steps:
        reader.lossy("MIOpen does not log a fusion's activation, so ReLU is assumed", "Give it with -m.")
    elif reader.logged:
        reader.lossy(
            "MIOpen logs neither this fusion's activation nor its data type truly: bfloat16 prints as CBAInferfp16 "
            "and float16 as CBAInfer",
            "Mend the name, and give the activation with -m (ReLU is assumed) and batch norm's mode with -M.",
        )
    axes = reader.flags["spatial_dim"]
    function, tensors = activations.read_function(reader, "activMode"), {"x": reader.image(axes, "in_layout")}
    y = tensors["x"]
    if "c" in steps:
        x, tensors["w"], geometry = _factors(reader, axes)
        if "b" in steps:
            tensors["bias"] = reader.tensor(tensors["w"].shape[:1])
        if steps in ("cba", "ca"):
            geometry["activation"] = function if fields_of(function.kind) else function.kind
        calls.append(call_of(conv, x, tensors["w"], tensors.get("bias"), **geometry))
        y = reader.tensor(calls[0].problem.outputs[0].shape, "out_layout")
    if "n" in steps:
        x, vector = norms.operands(y, reader.flags["bnMode"])
        calls.append(call_of(batch_norm, x, vector, vector, vector, vector))
        if "a" in steps:
            calls.append(activations.applied(function, y))
    return tensors | {"y": y}, calls


CONV = Grammar(
    name="conv",
    flags=CONV_FLAGS,
    idle_flags="s search= G gpualloc= P printconv= o dump_output= C verification_cache= N init_output_nan=",
    file_flags={"in_data": "x", "weights": "w", "in_bias": "bias", "dout_data": "y"},
    late_flag="forw",
    other_names={"convint8": DType.int8},
    as_meant=_as_meant,
    read=_read,
)
CHAIN = Grammar(
    name="CBAInfer",
    flags=CHAIN_FLAGS,
    idle_flags="s search= P printconv= D dot_graph=",
    other_names={f"CAInfer{suffix}": dtype for dtype, suffix in SUFFIXES.items()},
    first_flag="-J",
    as_meant=_chain_as_meant,
    read=_read_chain,
)
GRAMMARS = [CONV, CHAIN]
