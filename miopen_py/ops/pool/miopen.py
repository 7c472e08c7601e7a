"""Pooling on MIOpen, which is always shown contiguous tensors of four or five axes."""

from collections.abc import Iterator

from ...descriptors import PoolingDescriptor, TensorDescriptor
from ...dtypes import DType
from ...layouts import INT_MAX, round_up
from ...raw import ffi
from ...raw.binding import Version
from ...runtime.handle import c_call
from ..context import ONE, ZERO, Context, void
from ..problem import Route, Runner
from . import hip
from .problem import Pool

LARGEST_WINDOW = 1024


def objection(problem: Pool, version: Version) -> str | None:
    if argument := problem.beyond_miopen:
        return f"MIOpen's pooling has no {argument}"
    if problem.dtype == DType.float64:
        return "MIOpen has no float64 pooling, and its backward does not check for it"
    if problem.dtype == DType.bfloat16 and problem.backward and version < (3, 6, 0):
        return "MIOpen has no bfloat16 pooling, and its backward does not check for it"
    if problem.folded[1] > 1:
        return "MIOpen transposes channels-last pooling through a workspace whose size it underestimates"
    if max(problem.x.size, problem.y.size) > INT_MAX:
        return "MIOpen's pooling indexes elements with 32 bits, and this is larger"
    if problem.taps > LARGEST_WINDOW:
        return f"MIOpen gives a window to one thread, which is slow or fails to build above {LARGEST_WINDOW} elements"
    return None


def routes(problem: Pool, context: Context) -> Iterator[Route]:
    name = "miopenPoolingBackward" if problem.backward else "miopenPoolingForward"
    yield Route(name, lambda: context.probed(problem, _runner(problem, context)))


def _runner(problem: Pool, context: Context) -> Runner:
    lengths, windows, window, stride, padding, _ = zip(*problem.padded_axes(2), strict=True)
    how = PoolingDescriptor(problem.mode, window, stride=stride, padding=padding).native
    big, small = (
        TensorDescriptor((*problem.x.shape[:2], *sides), problem.dtype).native for sides in (lengths, windows)
    )
    pool, unpool = (c_call(context.handle, f"miopenPooling{way}") for way in ("Forward", "Backward"))
    mend = hip.mender(problem, context.device) if problem.mode == "max" else None
    index_bytes = round_up(4 * problem.y.size, 256)

    def forward(stream: int, x: int, y: int, indices: int = 0) -> None:
        pool(
            stream, how, ONE, big, void(x), ZERO, small, void(y), bool(indices), void(indices), indices and index_bytes
        )
        if mend:
            mend(stream, x, y, indices)

    def backward(stream: int, dy: int, dx: int, indices: int = 0) -> None:
        unread = ffi.NULL  # y and x
        unpool(stream, how, ONE, small, unread, small, void(dy), big, unread, ZERO, big, void(dx), void(indices))

    def max_backward(stream: int, dy: int, x: int, dx: int, indices: int) -> None:
        forward(stream, x, indices + index_bytes, indices)
        backward(stream, dy, dx, indices)

    if not mend:
        return Runner(backward if problem.backward else forward)
    note = "a launch of ours corrects the windows that NaN or -inf should win"
    return (
        Runner(max_backward, index_bytes + problem.y.nbytes, note=note)
        if problem.backward
        else Runner(forward, note=note)
    )
