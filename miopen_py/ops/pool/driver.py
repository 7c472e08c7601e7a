"""MIOpenDriver's `pool` command."""

import math
import re
from typing import Any

from ...descriptors.tensor import TensorDescriptor, in_layout
from ...dtypes import DType
from ...family import call_of
from ...family.driver import SUFFIXES, Command, CommandError, Grammar, Reader, Reading
from ...family.text import quoted
from ...layouts import Ints, ceil_div
from ...raw.binding import Version
from . import avg_pool, avg_pool_backward, max_pool, max_pool_backward, rules
from .problem import Pool

FLAGS = """W input= D dinput= O output= H doutput= y win_h=3 x win_w=3 Z win_d=3 p pad_h=0 q pad_w=0 o pad_d=0
    v pool_stride_h=1 u pool_stride_w=1 s pool_stride_d=1 m mode=max|avg|avg_in M index_position=0|1
    I index_type=miopenIndexUint8|miopenIndexUint16|miopenIndexUint32|miopenIndexUint64
    z pad_mode=default|same|valid r pad_val=0 F forw=0|1|2 j in_data= k out_data=
    n batchsize=100 c in_channels=3 d in_d=1 . in_h=32 . in_w=32 . spatial_dim=2|3"""
MODES = {"max": "max -M 1 -I miopenIndexUint32", "average": "avg", "average_inclusive": "avg_in"}


def command(problem: Pool) -> str | None:
    if problem.dtype not in (DType.float32, DType.float16) or problem.beyond_miopen or problem.is_empty:
        return None
    axes = problem.padded_axes(2)
    x = in_layout((*problem.x.shape[:2], *(axis.length for axis in axes)), problem.dtype, problem.folded[1] > 1)
    *depth, h, w = axes
    flags = [f"-Z {d.window} -o {d.padding} -s {d.stride} " for d in depth]
    return (
        f"MIOpenDriver pool{SUFFIXES[problem.dtype]} --input {'x'.join(map(str, x.shape))},"
        f"{'x'.join(map(str, x.strides))} {''.join(flags)}-y {h.window} -x {w.window} -p {h.padding} "
        f"-q {w.padding} -v {h.stride} -u {w.stride} -m {MODES[problem.mode]} -F {2 if problem.backward else 1} -t 1"
    )


def _as_meant(logged: Command, release: Version | None) -> Command:
    """The logger writes -F 0, which is both directions, for the backward pass alone."""
    return logged.changed(forw=2) if logged.given().get("forw") == 0 else logged


def _read(reader: Reader) -> Reading:
    flags, x = reader.flags, _input(reader)
    axes, is_max = x.ndim - 2, flags["mode"] == "max"
    window, stride = reader.per_axis("win", axes), reader.per_axis("pool_stride", axes)
    keywords: dict[str, Any] = {"stride": stride, "padding": reader.per_axis("pad", axes, least=0)}
    if not is_max:
        keywords["count_include_pad"] = flags["mode"] == "avg_in"
    forward = call_of(max_pool if is_max else avg_pool, x, window, **keywords)
    y = _output(reader, x, forward.problem.outputs[0], window, stride)
    if is_max:
        backward = call_of(max_pool_backward, y, x, window, **keywords)
    else:
        backward = call_of(avg_pool_backward, y, x.shape, window, **keywords)
    positions = math.prod(x.shape[2:] if flags["index_position"] or axes == 3 else window)
    bits = int(flags["index_type"].removeprefix("miopenIndexUint"))
    if is_max and flags["forw"] != 1 and positions >= 2**bits - 1:
        reader.breaks(rules.NARROW_INDICES, f"{bits}-bit indices cannot tell {positions:,} positions apart")
    return {"x": x, "y": y}, reader.directions(forward, backward)


def _input(reader: Reader) -> TensorDescriptor:
    flags = reader.flags
    for old, new in (("in_w", "input"), ("in_h", "doutput")):  # -W and -H were lengths before there was --input
        if re.fullmatch("[0-9]{1,18}", flags[new]):
            flags[old], flags[new] = int(flags[new]), ""
    if not flags["input"]:
        return reader.image(3 if flags["in_d"] > 1 else flags["spatial_dim"])
    if {"batchsize", "in_channels"} & reader.given.keys():
        raise CommandError("--input gives the shape, so -n and -c, which older drivers took, cannot go with it")
    return _described(reader, "input")


def _output(
    reader: Reader, x: TensorDescriptor, ours: TensorDescriptor, window: Ints, stride: Ints
) -> TensorDescriptor:
    """y as the driver would describe it, which must have the shape of our own result."""
    flags, layout = reader.flags, reader.flags["input"].partition(",")[2]
    if flags["output"]:
        y = _described(reader, "output")
    elif reader.logged:  # the log leaves y out, and frameworks keep the layout
        y = ours
    else:
        y = TensorDescriptor(ours.shape, reader.dtype, layout=layout if layout.isalpha() else None)
    wanted = y.shape[2:]
    if flags["pad_mode"] != "default":
        lost = [length - 1 if flags["pad_mode"] == "valid" else 0 for length in window]
        wanted = tuple(ceil_div(n - less, s) for n, less, s in zip(x.shape[2:], lost, stride, strict=True))
    if (asked := (*y.shape[:2], *wanted)) != ours.shape:
        raise CommandError(f"-z or --output asks for y of {asked}, but the window and the padding give {ours.shape}")
    return y


def _described(reader: Reader, flag: str) -> TensorDescriptor:
    """From a flag of the form NxCxHxW[,strides or layout]."""
    lengths = r"([0-9]{1,18}(?:x[0-9]{1,18}){3,4})"
    found = re.fullmatch(rf"{lengths}(?:,(?:{lengths}|([A-Za-z]+)))?", reader.flags[flag])
    shape, strides = (
        [int(n) for n in (part or "").split("x") if n] for part in (found.groups()[:2] if found else ("", ""))
    )
    if not found or 0 in shape + strides:
        wanted = "4 or 5 lengths above 0, as in 2x3x8x8, then perhaps a comma and strides or a layout"
        raise CommandError(f"{reader.shown(flag)} must be {wanted}, not {quoted(reader.flags[flag])}")
    return TensorDescriptor(shape, reader.dtype, strides or None, found[3])


GRAMMARS = [
    Grammar(
        name="pool",
        flags=FLAGS,
        idle_flags="P print= l dump_root=",
        file_flags={"in_data": "x", "out_data": "y"},
        late_flag="forw",
        refused_names={
            "???": "MIOpen logs pooling as ??? when it has no kernel for the data type, and does not say which that was"
        },
        as_meant=_as_meant,
        read=_read,
    )
]
