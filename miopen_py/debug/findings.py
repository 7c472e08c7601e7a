"""What goes wrong when tensors are handed to MIOpen just as they are. Our ops work around all of it."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from .. import layouts
from ..descriptors.tensor import TensorDescriptor, in_layout, is_channels_last, packed_like, same_elements
from ..dtypes import HALVES, DType
from ..layouts import INT_MAX
from ..ops.conv.problem import BiasGradient, Convolution
from ..ops.problem import Problem
from ..raw.binding import Version, dotted

# By family: the ranks that MIOpen takes, and what it does with others.
RANKS = {
    "conv": ((4, 5), "it answers InternalError"),
    "softmax": ((4,), "it does not check, and reads garbage lengths or drops the axes past the fourth"),
    "batch_norm": ((4, 5), "it answers BadParm or UnknownError, and deriving the parameters' descriptor is unsafe"),
    "pool": ((4, 5), "it answers UnknownError"),
    "activation": ((2, 3, 4, 5), "it can read out of bounds"),
}
NO_BFLOAT16_BEFORE = {"softmax": (3, 5, 0), "pool": (3, 6, 0), "activation": (3, 6, 0)}  # later ones are asked
CHANNELS_LAST = {
    "softmax": "MIOpen's softmax reads it as NCHW, and reports success",
    "pool": "MIOpen's pooling transposes it through a workspace that it sizes too small, and overruns that",
    "batch_norm": "before 3.5, MIOpen's batch norm needs Composable Kernel for that, and can get the variance wrong",
}
# A family's own objection is left out when a finding with one of these codes has spoken of the same thing.
TOPICS = {
    "float64": "float64",
    "overflow": "32 bits",
    "strides": "empty",
    "layout": "channels-last",
    "parameter-dtype": "parameters",
}


class Finding(NamedTuple):
    """A `code` for programs, what is wrong, and how to mend it."""

    code: str
    message: str
    fix: str


def family(problem: Problem) -> str:
    return type(problem).__module__.split(".")[-2]


def deduced_layout(tensor: TensorDescriptor) -> str:
    """The name that MIOpen gives to these strides. It sorts the axes by stride and length, those of length 1 too."""
    if tensor.ndim not in (4, 5):
        return "UNKNOWN"
    order = sorted(range(tensor.ndim), key=lambda axis: (-tensor.strides[axis], -tensor.shape[axis]))
    return "".join(layouts.axis_letters(tensor.ndim)[axis] for axis in order)


def last_resort(what: str) -> Finding:
    return Finding(
        "naive-solver",
        f"{what}, a naive solver: a last resort, and very slow",
        "Try the other layout or another dtype, or our own kernel; `miopen-py run --backend all` times them all.",
    )


def lacks_bfloat16(problem: Problem, version: Version) -> str | None:
    if problem.outputs[0].dtype != DType.bfloat16:
        return None
    if isinstance(problem, BiasGradient):
        return "MIOpen has no bfloat16 bias gradient: it answers miopenStatusNotImplemented"
    if version < NO_BFLOAT16_BEFORE.get(family(problem), (0, 0, 0)):
        return f"MIOpen {dotted(version)} has no bfloat16 {family(problem)}: it answers miopenStatusNotImplemented"
    return None


def mismatches(name: str, claim: TensorDescriptor, actual: TensorDescriptor, laid_out: bool) -> Iterator[Finding]:
    """How a descriptor disagrees with its array. A result that has no array yet may take any strides."""
    what = "the array" if laid_out else "the result"
    if claim.dtype != actual.dtype:
        past = ", and run past its end" * (claim.dtype.itemsize > actual.dtype.itemsize)
        yield Finding(
            "dtype-mismatch",
            f"{name}'s descriptor says {claim.dtype} ({claim.dtype.miopen.name}), but {what} is {actual.dtype}: "
            f"MIOpen would take its bytes for other numbers{past}",
            f"Describe it as {actual.dtype.miopen.name}; mi.to_miopen_dtype maps any framework's dtype.",
        )
    said, real = _squeezed(claim), _squeezed(actual)
    # To fold the axes of contiguous data, as softmax needs, is fair; to list them in memory order is not.
    folded = said.shape != real.shape and claim.size == actual.size and sorted(said.shape) != sorted(real.shape)
    if folded and all(same_elements(t, in_layout(t.shape, t.dtype, False)) for t in (claim, actual)):
        return
    if said.shape != real.shape:
        yield Finding(
            "shape-mismatch",
            f"{name}'s descriptor has shape {claim.shape}, but {what} has {actual.shape}, and MIOpen does not check",
            f"Describe it as {actual.shape}: lengths are always in N, C, spatial order, whatever the layout.",
        )
    elif laid_out and said.strides != real.strides and actual.size:
        in_bytes = said.strides == tuple(stride * actual.dtype.itemsize for stride in real.strides)
        yield Finding(
            "strides-mismatch",
            f"{name}'s descriptor has strides {claim.strides} ({claim.layout}), but the array has {actual.strides} "
            f"({actual.layout}): MIOpen would use the wrong elements",
            f"Describe it with strides {actual.strides}{': they count elements, not bytes' * in_bytes}.",
        )


def _squeezed(tensor: TensorDescriptor) -> TensorDescriptor:
    axes = [axis for axis, length in enumerate(tensor.shape) if length != 1]
    return TensorDescriptor([tensor.shape[a] for a in axes], DType.int8, [tensor.strides[a] for a in axes])


def of(problems: list[Problem], tensors: Mapping[str, TensorDescriptor], version: Version) -> list[Finding]:
    """The findings for some problems that work on these tensors, the first of which is an image."""
    kind, rank = family(problems[0]), next(iter(tensors.values())).ndim
    vectors = ("bias", "db", "scale", "mean", "var", "std")
    images = {name: t for name, t in tensors.items() if t.ndim == rank and not name.endswith(vectors)}
    found = [*_types(kind, tensors, images), *_ranks(kind, images), *_strides(images), *_layouts(kind, images)]
    if large := [f"{name} spans {span:,}" for name, t in tensors.items() if (span := _span(t)) > INT_MAX]:
        message = f"{' and '.join(large)} elements, past the 32-bit indices of most of MIOpen's kernels"
        found.append(Finding("overflow", message, "Split the batch, or use our kernels, which index with 64 bits."))
    covered = [TOPICS[finding.code] for finding in found if finding.code in TOPICS]
    for problem in problems:
        found += _im2col(problem) if isinstance(problem, Convolution) else []
        if missing := lacks_bfloat16(problem, version):
            found.append(Finding("bfloat16", missing, "Use our kernel. Never describe the data as another type."))
            continue
        objection = problem.module("miopen").objection(problem, version)
        if objection and not any(topic in objection for topic in covered):
            code = "overflow" if "2**3" in objection or "32 bits" in objection else "unsafe"
            found.append(Finding(code, objection, 'Keep it from MIOpen: backend="auto" runs it on our own kernel.'))
    return list(dict.fromkeys(found))


def _span(tensor: TensorDescriptor) -> int:
    low, high = layouts.reach(tensor.shape, tensor.strides)
    return max(high - low, tensor.size)


def _types(
    kind: str, tensors: Mapping[str, TensorDescriptor], images: Mapping[str, TensorDescriptor]
) -> Iterator[Finding]:
    if any(tensor.dtype == DType.float64 for tensor in tensors.values()):
        outcome = "reads the bytes as float32, and reports success" if kind in ("softmax", "batch_norm") else "fails"
        message = f"MIOpen has no float64 {kind} kernels: it {outcome}"
        yield Finding("float64", message, "Cast to float32, or use our kernels, which have float64.")
    if narrow := [
        name for name, t in tensors.items() if kind == "batch_norm" and name not in images and t.dtype in HALVES
    ]:
        message = f"MIOpen's batch norm takes {', '.join(narrow)} to be float32, whatever the data's type"
        yield Finding("parameter-dtype", message, "Keep the scale, the bias and the statistics in float32.")


def _ranks(kind: str, images: Mapping[str, TensorDescriptor]) -> Iterator[Finding]:
    for name, tensor in list(images.items())[:1]:
        if kind in RANKS and tensor.ndim not in RANKS[kind][0]:
            ranks, outcome = RANKS[kind]
            yield Finding(
                "rank",
                f"{name} has rank {tensor.ndim}, but MIOpen's {kind} takes only rank "
                f"{' or '.join(map(str, ranks))}: {outcome}",
                "Describe it as (outer, axis, inner, 1)."
                if kind == "softmax"
                else "Make it rank 4, by adding axes of length 1 or by merging neighbours.",
            )


def _strides(images: Mapping[str, TensorDescriptor]) -> Iterator[Finding]:
    for name, tensor in images.items():
        if min(*tensor.shape, *tensor.strides, 1, 1) < 1:
            message = f"{name} has a length or a stride below 1, {tensor.shape} by {tensor.strides}: that is BadParm"
            yield Finding("strides", message, "Skip empty tensors; copy broadcast or flipped ones to packed arrays.")
        elif not same_elements(tensor, packed_like(tensor)):
            how = "overlap" if layouts.may_overlap_itself(tensor.shape, tensor.strides) else "leave gaps"
            yield Finding(
                "not-packed",
                f"{name}'s strides {tensor.strides} {how}; MIOpen accepts that, but many of its kernels ignore "
                "strides, and its caches are not keyed by them",
                "Copy it to a packed array first.",
            )


def _layouts(kind: str, images: Mapping[str, TensorDescriptor]) -> Iterator[Finding]:
    dense = {name: t for name, t in images.items() if t.ndim in (4, 5) and t.size and t.layout != "strided"}
    fits = {
        name: {last for last in (False, True) if same_elements(t, in_layout(t.shape, t.dtype, last))}
        for name, t in dense.items()
    }
    shared = {False, True}.intersection(*filter(None, fits.values()))
    last = is_channels_last(*dense.values()) if len(shared) != 1 else True in shared
    if not shared:
        outcome = {"conv": "its convolution solvers need one layout", "activation": "it scrambles the elements"}
        yield Finding(
            "mixed-layouts",
            f"the layouts are mixed ({', '.join(f'{name} is {t.layout}' for name, t in dense.items())}), "
            f"and MIOpen does not convert: {outcome.get(kind, 'it silently reads all as NCHW')}",
            "Convert them all to one layout.",
        )
    elif shared == {True} and kind in CHANNELS_LAST:
        message = f"the data is channels-last ({next(iter(dense.values())).layout}): {CHANNELS_LAST[kind]}"
        yield Finding("layout", message, "Make it contiguous, or use our kernels, which take it as it lies.")
    for name, tensor in dense.items():
        usual = in_layout(tensor.shape, tensor.dtype, last)
        if not fits[name]:
            message = f"{name} lies as {tensor.layout}, which MIOpen refuses, or silently reads as contiguous"
            yield Finding("layout", message, "Make it contiguous, or channels-last.")
        elif last in fits[name] and deduced_layout(tensor) != deduced_layout(usual):
            yield Finding(
                "ambiguous-strides",
                f"{name}'s data fits {usual.layout}, but the strides of its axes of length 1, in {tensor.strides}, "
                f"are ambiguous, and make MIOpen deduce {deduced_layout(tensor)}",
                f"Describe it with strides {usual.strides}; no data moves.",
            )


def _im2col(problem: Convolution) -> list[Finding]:
    unfolded = problem.x.shape[1] * math.prod(axis.window * axis.y for axis in problem.axes)
    if unfolded <= INT_MAX or all(axis.window == 1 for axis in problem.axes):
        return []
    return [
        Finding(
            "overflow",
            f"the im2col buffer of MIOpen's GEMM solvers would have {unfolded:,} elements, which overflows their "
            "32-bit indices: the result is wrong or NaN, with a success status",
            "Set MIOPEN_DEBUG_CONV_GEMM=0, or tile the image. Our ops pass over those solvers.",
        )
    ]
