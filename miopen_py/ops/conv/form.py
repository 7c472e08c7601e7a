"""Decides what is worth doing before an implicit GEMM: transposing a tensor, unfolding x, or packing the weights."""

from ...family.matrix import has_matrix_cores
from ...layouts import INT_MAX
from ...runtime import GPU
from .gemm import Access, Form, Gemm, is_patch_embedding, is_plain
from .problem import DATA, FORWARD, WEIGHTS, Convolution

# Packing takes a launch, which must be small beside the work; and enough pixels must then share the packed weights.
MIN_BYTES_TO_PACK, MIN_FLOPS_TO_PACK, MIN_PIXELS_TO_PACK = 32 << 20, 10**10, 4096
MIN_FLOPS_TO_PACK_AWKWARD = 2 * 10**9
MAX_WEIGHTS_TO_PACK = 2**26  # with their padding, they must fit a 32-bit offset


def fastest(problem: Convolution, device: GPU, may_pack: bool = True) -> Gemm:
    packed = may_pack and _packs(problem, device)
    return _for_channels_last(problem, packed) if problem.channels_last else _for_contiguous(problem, packed)


def _for_channels_last(problem: Convolution, packed: bool) -> Gemm:
    """A large image of a few channels gives wide loads only from a contiguous copy, which is small."""
    gemm = Gemm(problem, Form(True, True, True, packed))
    if packed and gemm.gathered.width == 1 and gemm.gathered_channels * gemm.groups < 8:
        is_data = problem.direction == DATA
        if (copied := Gemm(problem, Form(is_data, not is_data, True, packed))).shifted:
            return copied
    return gemm


def _for_contiguous(problem: Convolution, packed: bool) -> Gemm:
    is_data = problem.direction == DATA
    direct = Gemm(problem, Form(False, False, is_data and not packed, packed))
    copies_gathered = not _gathers_directly(direct)
    if is_data:  # with strides, each phase would write every other element of a row
        x_last, y_last = direct.phase_count > 1 and direct.channels >= 8, copies_gathered
    else:
        x_last = copies_gathered
        y_last = problem.direction == WEIGHTS and not _reads_well(direct, direct.dense, direct.filters)
    if copies_gathered and _unfolds(direct, problem):
        return Gemm(problem, Form(True, y_last, True, unfolded=True))
    x_last = x_last or is_patch_embedding(problem)
    if not (x_last or y_last):
        return direct
    return Gemm(problem, Form(x_last, y_last, (x_last or is_data) and not packed, packed))


def without_workspace(problem: Convolution) -> Gemm:
    last = problem.channels_last
    return Gemm(problem, Form(last, last, last))


def _packs(problem: Convolution, device: GPU) -> bool:
    if problem.direction == WEIGHTS or problem.dtype.itemsize != 2 or not has_matrix_cores(device, problem.dtype):
        return False
    x, w, y = problem.x, problem.w, problem.y
    shared = y.size // y.shape[1] >= MIN_PIXELS_TO_PACK
    is_narrow = w.shape[0] // problem.groups <= 32 and w.shape[1] <= 32  # x then skips shared memory too
    large = problem.flops >= MIN_FLOPS_TO_PACK or x.nbytes + y.nbytes >= MIN_BYTES_TO_PACK // (2 if is_narrow else 1)
    # Phases can share one packed copy only if each step stays on one tap.
    one_order = problem.direction == FORWARD or w.shape[0] // problem.groups % 64 == 0
    one_order = one_order or all(axis.stride == 1 for axis in problem.axes)
    pays = (shared and large) or (problem.flops >= MIN_FLOPS_TO_PACK_AWKWARD and _has_awkward_weights(problem))
    return pays and one_order and w.size <= MAX_WEIGHTS_TO_PACK and not is_patch_embedding(problem)


def _has_awkward_weights(problem: Convolution) -> bool:
    """Their rows are not whole packs; or a window along time alone reads them, and x, as they lie."""
    is_along_time = is_plain(problem.axes[-1]) and problem.axes[0].window > 1 and not problem.channels_last
    return problem.groups == 1 and (problem.w.shape[1] % 8 != 0 or (is_along_time and problem.direction == FORWARD))


def _reads_well(gemm: Gemm, access: Access, channels: int) -> bool:
    """Whether a contiguous tensor gives wide loads, or else has too few channels for a copy to give them."""
    return access.width * gemm.itemsize >= 8 or channels < 8


def _gathers_directly(gemm: Gemm) -> bool:
    """Shifting is paid for again in each tile of dense lines, and a copy only once."""
    if not gemm.shifted or gemm.gathered_channels < 8:
        return _reads_well(gemm, gemm.gathered, gemm.gathered_channels)
    return gemm.dense_lines <= (128 if gemm.whole_taps else 64)


def _unfolds(gemm: Gemm, problem: Convolution) -> bool:
    """A channels-last copy of x takes one of w too. With few pixels, all the windows together are much smaller."""
    small = max(problem.x.nbytes, problem.w.nbytes) <= INT_MAX
    return small and problem.direction != DATA and gemm.taps > 1 and 2 * gemm.pixels <= gemm.filters
