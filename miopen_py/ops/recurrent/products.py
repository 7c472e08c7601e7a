"""Products with all the steps at once. Each is a convolution with a window of 1, so it runs on the matrix kernels."""

import contextlib

from ...descriptors.tensor import TensorDescriptor, in_layout
from ...dtypes import DType
from ...engine.staging import Staging
from ...family import Call, Context, Declined, Runner, call_of
from ..conv import conv, conv_backward_data, conv_backward_weights
from ..conv import hip as convolutions


class Product:
    def __init__(self, call: Call, result: TensorDescriptor, context: Context) -> None:
        fastest, *others = convolutions.routes(call.problem, context)  # type: ignore[arg-type]
        plain = [route for route in others if route.name == "conv_plain"]
        self._stagings = [Staging(call, route, (*call.tensors, result)) for route in (fastest, *plain)]
        self._device, self._absent = context.device, [0] * (len(call.tensors) - 2)
        self.workspace_bytes = max(staging.workspace_bytes for staging in self._stagings)

    def runner(self) -> Runner:
        """`run(stream, first, second, result, workspace)`"""
        with contextlib.suppress(Declined):  # the fastest failed its self-check
            return self._built(self._stagings[0])
        return self._built(self._stagings[-1])

    def _built(self, staging: Staging) -> Runner:
        inner, absent = staging.around(staging.route.build(), self._device), self._absent

        def run(stream: int, first: int, second: int, result: int, workspace: int) -> None:
            inner(stream, first, second, *absent, result, *([workspace] if staging.workspace_bytes else []))

        return run


class Linear:
    """y = x @ weight.T, for matrices of `rows` rows. With groups, each has its own columns of x and of y."""

    def __init__(self, rows: int, inputs: int, outputs: int, dtype: DType, context: Context, groups: int = 1) -> None:
        self._x, self._y = (in_layout((1, width, rows), dtype, True) for width in (inputs, outputs))
        self._weight = in_layout((outputs, inputs // groups, 1), dtype, True)
        self._context, self._groups = context, groups

    def forward(self) -> Product:
        """From x and the weight."""
        return Product(call_of(conv, self._x, self._weight, groups=self._groups), self._y, self._context)

    def data_gradient(self) -> Product:
        """From dy and the weight."""
        call = call_of(conv_backward_data, self._y, self._weight, self._x.shape, groups=self._groups)
        return Product(call, self._x, self._context)

    def weight_gradient(self) -> Product:
        """From dy and x."""
        call = call_of(conv_backward_weights, self._y, self._x, self._weight.shape, groups=self._groups)
        return Product(call, self._weight, self._context)
