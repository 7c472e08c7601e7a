"""Pooling on MIOpen, which is always shown contiguous tensors of four or five axes."""

from collections.abc import Iterator

from ...descriptors import PoolingDescriptor, TensorDescriptor
from ...family import ONE, ZERO, Context, Route, Runner, c_call, void
from ...layouts import round_up
from ...raw import ffi
from . import hip, rules
from .problem import Pool


def routes(problem: Pool, context: Context) -> Iterator[Route]:
    yield Route(
        "miopenPoolingBackward" if problem.backward else "miopenPoolingForward",
        lambda: _runner(problem, context),
        _index_bytes(problem) + problem.y.nbytes if problem.backward and problem.mode == "max" else 0,
        note="a launch of ours corrects the windows that NaN or -inf should win" if _is_corrected(context) else "",
        needs_trial=True,
    )


def _is_corrected(context: Context) -> bool:
    return rules.SPECIAL_VALUES in context.rules


def _index_bytes(problem: Pool) -> int:
    return round_up(4 * problem.y.size, 256)


def _runner(problem: Pool, context: Context) -> Runner:
    lengths, windows, window, stride, _, padding, _ = zip(*problem.padded_axes(2), strict=True)
    if rules.LONG_STRIDE in context.rules:
        stride = tuple(min(axis.stride, axis.padded) for axis in problem.padded_axes(2))
    how = PoolingDescriptor(problem.mode, window, stride=stride, padding=padding).native
    big, small = (
        TensorDescriptor((*problem.x.shape[:2], *sides), problem.dtype).native for sides in (lengths, windows)
    )
    pool, unpool = (c_call(context.handle, f"miopenPooling{way}") for way in ("Forward", "Backward"))
    correct = hip.correction(problem, context.device) if _is_corrected(context) else None
    index_bytes = _index_bytes(problem)

    def forward(stream: int, x: int, y: int, indices: int = 0) -> None:
        pool(
            stream, how, ONE, big, void(x), ZERO, small, void(y), bool(indices), void(indices), indices and index_bytes
        )
        if correct:
            correct(stream, x, y, indices)

    def backward(stream: int, dy: int, dx: int, indices: int = 0) -> None:
        unread = ffi.NULL  # y and x
        unpool(stream, how, ONE, small, unread, small, void(dy), big, unread, ZERO, big, void(dx), void(indices))

    def max_backward(stream: int, dy: int, x: int, dx: int, indices: int) -> None:
        forward(stream, x, indices + index_bytes, indices)
        backward(stream, dy, dx, indices)

    if not problem.backward:
        return forward
    return max_backward if problem.mode == "max" else backward
