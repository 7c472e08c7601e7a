"""Sets up the gradient of max pooling for contiguous planes on which many windows overlap. See bands.hip."""

from ...family import Route
from ...layouts import INT_MAX, ceil_div, even_share
from ...runtime import GPU, kernels
from .problem import Pool

THREADS, CAPACITY = 256, 3072  # as in bands.hip
MIN_TAPS = 16


def route(problem: Pool, device: GPU) -> Route | None:
    """None unless the kernel suits the problem."""
    planes, inner = problem.folded
    shaped = len(problem.axes) == 2 and inner == 1 and problem.dtype.itemsize <= 4 and problem.taps >= MIN_TAPS
    if not (problem.backward and problem.mode == "max" and shaped):
        return None
    height, width = problem.axes
    if any(a.stride > 1 or a.dilation > 1 or a.padding >= a.window or a.length > INT_MAX // 4 for a in problem.axes):
        return None
    room, halo = CAPACITY // max(width.length, width.windows), 2 * (height.window - 1)
    whole = max(height.length, height.windows)
    if room < min(whole, 2 * halo + 1):  # a band would be mostly its halo
        return None
    band = height.length if whole <= room else even_share(height.length, room - halo)
    rows, bands = whole if whole <= room else band + halo, ceil_div(height.length, band)
    block_planes = room // rows if bands == 1 else 1
    sides = {
        name: (kernels.divisor(a.length), kernels.divisor(a.windows), a.window, a.padding)
        for name, a in (("height", height), ("width", width))
    }
    shape = {"planes": planes, "bands": kernels.divisor(bands), "rows": kernels.divisor(rows), "band": band}
    source, blocks = kernels.source(__file__, "bands.hip", T=problem.dtype), ceil_div(planes, block_planes) * bands
    return Route(
        "pool_bands",
        lambda: kernels.bind(
            device, source, "pool_bands", blocks, THREADS, block_planes=block_planes, **sides, **shape
        ),
    )
