"""MIOpen's faults that depend only on how tensors are described, and so hold for every family."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from .. import layouts
from ..descriptors.tensor import TensorDescriptor, in_layout, is_channels_last, packed_like, same_elements
from ..dtypes import DType
from ..raw.binding import dotted
from .operation import Family
from .rule import Case, Effect, Rule

MODEST_WORKSPACE_BYTES = 256 << 20
MAX_WORKSPACE_RATIO = 4  # to the bytes of all the tensors. MI300's best assembly solvers need up to 3
MAX_GROUPS = 65535  # in y or z, on gfx12
NO_SUCH_OP = Rule(id="no-such-op", message="MIOpen has no such op", effect="declines", code=None)


def rules_of(family: Family) -> list[Rule]:
    """All that hold for a family. Those about tensors hold only if it calls MIOpen."""
    return [*RULES, *family.rules] if family.has("miopen") else [*family.rules, NO_SUCH_OP]


def deduced_layout(tensor: TensorDescriptor) -> str:
    """The name that MIOpen gives to these strides. It sorts the axes by stride and length, those of length 1 too."""
    return _deduced_layout(tensor.shape, tensor.strides)


@functools.lru_cache(maxsize=1 << 10)
def _deduced_layout(shape: layouts.Ints, strides: layouts.Ints) -> str:
    if len(shape) not in (4, 5):
        return "UNKNOWN"
    order = sorted(range(len(shape)), key=lambda axis: (-strides[axis], -shape[axis]))
    return "".join(layouts.axis_letters(len(shape))[axis] for axis in order)


def has_dtype(case: Case, dtype: DType) -> bool:
    return any(tensor.dtype == dtype for tensor in case.tensors.values())


def is_only_channels_last(case: Case) -> bool:
    """Whether all the images are channels-last, and not contiguous too."""
    return _shared_layouts(case) == {True}


def no_float64(family: str, message: str, effect: Effect) -> Rule:
    return Rule(
        id=f"{family}-float64",
        message=message,
        effect=effect,
        applies=lambda case: has_dtype(case, DType.float64),
        code="float64",
        fix="Cast to float32, or use our kernels, which have float64.",
    )


def no_bfloat16(family: str, what: str, **fields: Any) -> Rule:
    """`fields` must say when it applies."""
    outcome = f"has no bfloat16 {what}: it answers miopenStatusNotImplemented"
    return Rule(
        id=f"{family}-bfloat16",
        message=f"MIOpen {outcome}",
        details=lambda case: f"MIOpen {dotted(case.version)} {outcome}",
        effect="declines",
        code="bfloat16",
        fix="Use our kernel. Never describe the data as another type.",
        **fields,
    )


def grid_limit(id: str, what: str, groups: Callable[[Case], int], **fields: Any) -> Rule:
    """`groups` counts the work-groups that MIOpen launches in y or z: one for each `what`."""
    return Rule(
        id=id,
        message=f"on gfx12, only {MAX_GROUPS:,} work-groups run in y or z, and MIOpen launches one for each {what}",
        effect="wrong",
        applies=lambda case: case.arch.startswith("gfx12") and groups(case) > MAX_GROUPS,
        code="overflow",
        fix="Split the tensor (ROCm/rocm-libraries 10551), or use our kernels.",
        **fields,
    )


def only_ranks(family: str, ranks: Sequence[int], outcome: str, effect: Effect, fix: str = "") -> Rule:
    message = f"MIOpen's {family.replace('_', ' ')} takes only rank {' or '.join(map(str, ranks))}: {outcome}"

    def first(case: Case) -> tuple[str, TensorDescriptor]:
        return next(iter(case.tensors.items()))

    return Rule(
        id=f"{family}-rank",
        message=message,
        details=lambda case: f"{first(case)[0]} has rank {first(case)[1].ndim}, but {message}",
        effect=effect,
        remedy="restate",
        applies=lambda case: first(case)[1].ndim not in ranks,
        code="rank",
        fix=fix or "Make it rank 4, by adding axes of length 1 or by merging neighbours.",
    )


def _too_large(case: Case) -> list[str]:
    def span(tensor: TensorDescriptor) -> int:
        low, high = layouts.reach(tensor.shape, tensor.strides)
        return max(high - low, tensor.size)

    return [f"{name} spans {span(t):,}" for name, t in case.tensors.items() if span(t) > layouts.INT_MAX]


def _has_outsize_workspace(case: Case) -> bool:
    tensor_bytes = sum(tensor.nbytes for tensor in case.tensors.values())
    return case.workspace_bytes > max(MODEST_WORKSPACE_BYTES, MAX_WORKSPACE_RATIO * tensor_bytes)


def _below_one(tensor: TensorDescriptor) -> bool:
    return any(number < 1 for number in (*tensor.shape, *tensor.strides))


def _refused(case: Case) -> list[str]:
    return [f"{name} is {t.shape} by {t.strides}" for name, t in case.images.items() if _below_one(t)]


def _not_packed(case: Case) -> list[str]:
    return [
        f"{name}'s strides {t.strides} {'overlap' if layouts.may_overlap_itself(t.shape, t.strides) else 'leave gaps'}"
        for name, t in case.images.items()
        if not _below_one(t) and not same_elements(t, packed_like(t))
    ]


def _dense(case: Case) -> dict[str, TensorDescriptor]:
    return {name: t for name, t in case.images.items() if t.ndim in (4, 5) and t.size and t.layout != "strided"}


@functools.lru_cache(maxsize=16)  # several rules ask of the same tensors
def _layouts(tensor: TensorDescriptor) -> frozenset[bool]:
    """Which of contiguous (False) and channels-last (True) its data fits."""
    usual = {last: in_layout(tensor.shape, tensor.dtype, last) for last in (False, True)}
    return frozenset(last for last, packed in usual.items() if same_elements(tensor, packed))


def _shared_layouts(case: Case) -> set[bool]:
    return {False, True}.intersection(*filter(None, map(_layouts, _dense(case).values())))


def _mixed(case: Case) -> list[str]:
    return [] if _shared_layouts(case) else [f"{name} is {t.layout}" for name, t in _dense(case).items()]


def _permuted(case: Case) -> list[str]:
    return [f"{name} lies as {t.layout}" for name, t in _dense(case).items() if not _layouts(t)]


def _ambiguous(case: Case) -> list[str]:
    dense, shared = _dense(case), _shared_layouts(case)
    last = True in shared if len(shared) == 1 else is_channels_last(*dense.values())
    usual = {name: in_layout(t.shape, t.dtype, last) for name, t in dense.items() if last in _layouts(t)}
    return [
        f"{name}'s strides {dense[name].strides} read as {deduced_layout(dense[name])}, "
        f"where {wanted.strides} would read as {deduced_layout(wanted)}"
        for name, wanted in usual.items()
        if deduced_layout(dense[name]) != deduced_layout(wanted)
    ]


def _about_tensors(offenders: Callable[[Case], list[str]], message: str, **fields: Any) -> Rule:
    """A rule that applies if `offenders` describes any tensor, and then names those."""
    return Rule(
        message=message, applies=offenders, details=lambda case: f"{message} ({'; '.join(offenders(case))})", **fields
    )


RULES = [
    _about_tensors(
        _too_large,
        "a tensor has 2**31 elements or more, and MIOpen's kernels index with 32 bits",
        id="tensor-size",
        effect="wrong",
        code="overflow",
        fix="Split the batch, or use our kernels, which index with 64 bits.",
    ),
    Rule(
        id="workspace-size",
        message="some of MIOpen's solvers take a workspace that is far larger than the tensors",
        details=lambda case: (
            f"{case.kernel}'s workspace, {case.workspace_bytes:,} bytes, is far larger than the tensors"
        ),
        effect="slow",
        kernels=("",),  # any
        applies=_has_outsize_workspace,
        code=None,
    ),
    _about_tensors(
        _refused,
        "MIOpen answers BadParm to a length or a stride below 1",
        id="tensor-strides",
        effect="declines",
        remedy="restate",
        code="strides",
        fix="Skip empty tensors; copy broadcast or flipped ones to packed arrays.",
    ),
    _about_tensors(
        _not_packed,
        "MIOpen accepts a tensor that is not packed, but many of its kernels and all its caches ignore strides",
        id="tensor-not-packed",
        effect="wrong",
        remedy="restate",
        code="not-packed",
        fix="Copy it to a packed array first.",
    ),
    _about_tensors(
        _mixed,
        "MIOpen does not convert between layouts: it refuses mixed ones, or silently reads all as NCHW",
        id="tensor-mixed-layouts",
        effect="wrong",
        remedy="restate",
        code="mixed-layouts",
        fix="Convert them all to one layout.",
    ),
    _about_tensors(
        _permuted,
        "MIOpen refuses a layout that is neither contiguous nor channels-last, or silently reads it as contiguous",
        id="tensor-layout",
        effect="wrong",
        remedy="restate",
        code="layout",
        fix="Make it contiguous, or channels-last.",
    ),
    _about_tensors(
        _ambiguous,
        "the strides of axes of length 1 are ambiguous, and can make MIOpen deduce another layout",
        id="tensor-ambiguous-strides",
        effect="wrong",
        remedy="restate",
        code="ambiguous-strides",
        fix="Describe it with the usual strides of its layout; no data moves.",
    ),
]
