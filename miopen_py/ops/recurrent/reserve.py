"""Lets a framework keep a forward call's gates for the gradient, which then need not run the layers again.

It makes both calls inside `lending`. Only our kernels use the reserve, so a gradient is lent one only if the forward
call asked for it.
"""

import contextlib
import contextvars
from collections.abc import Callable, Iterator

_lent: contextvars.ContextVar[tuple[int, Callable[[int], int]] | None] = contextvars.ContextVar("reserve", default=None)


@contextlib.contextmanager
def lending(x: int, address_for: Callable[[int], int]) -> Iterator[None]:
    """`address_for(nbytes)` gives the reserve. It serves only a call whose x lies at this address, since the
    cross-check runs the same kernels on data of its own."""
    token = _lent.set((x, address_for))
    try:
        yield
    finally:
        _lent.reset(token)


def address(x: int, nbytes: int) -> int:
    """Of the reserve for the call on this x; 0 if it has none."""
    lent = _lent.get()
    return lent[1](nbytes) if lent and lent[0] == x else 0
