"""JAX arrays, which are immutable, and which have no current stream or open allocator."""

from typing import Any

import jax.dlpack

from ..errors import DTypeError
from .adapter import Adapter
from .view import View


class Framework(Adapter):
    def view(self, array: Any, stream: int) -> View:
        if isinstance(array, jax.core.Tracer):
            raise DTypeError(
                "a traced JAX value has no memory yet",
                "Under jit, grad and vmap, call the op of this name in miopen_py.jax.",
            )
        return super().view(array, stream)._replace(readonly=True)

    def wrap(self, result: Any, like: Any) -> Any:
        if 0 in result.shape:
            return jax.numpy.zeros(result.shape, result.dtype.numpy, device=like.device)
        return jax.dlpack.from_dlpack(result)
