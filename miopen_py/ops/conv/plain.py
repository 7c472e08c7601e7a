"""The simple kernels: the plain convolution, the epilogue on its own, and the sum of a split convolution's parts."""

from typing import Any

from ...descriptors.tensor import TensorDescriptor
from ...dtypes import accumulator
from ...family import Route, Runner, Tensors
from ...layouts import INT_MAX, ceil_div, power_of_two
from ...runtime import GPU, kernels
from .problem import ROLES, WEIGHTS, Convolution

THREADS = 256
MAX_PARTS_FOR_ONE_THREAD = 32


def variant(problem: Convolution, name: str, **macros: object) -> kernels.Source:
    """A source that includes conv.h."""
    return kernels.source(__file__, name, T=problem.dtype, ACTIVATION=problem.activation.kind.upper(), **macros)


def activation(problem: Convolution) -> tuple[float, float, float]:
    return problem.activation.alpha, problem.activation.beta, problem.activation.gamma


def index_type(problem: Convolution, device: GPU) -> str:
    """For an offset in either factor. AMD's buffer loads count bytes."""
    largest = max(tensor.nbytes if device.kind == "rocm" else tensor.size for tensor in problem.inputs[:2] if tensor)
    return "i64" if largest > INT_MAX else "u32"


def route(problem: Convolution, device: GPU, inputs: Tensors = ()) -> Route:
    """The plain convolution. It reads the strides of both its factors, which lie as in `inputs` if that is given."""
    tensors = (*(inputs or problem.inputs)[:2], *problem.tensors[2:])
    return Route(
        "conv_plain",
        lambda: problem.with_own_operands(_convolution(problem, device, tensors)),
        tensors=tensors,
        for_strides=lambda given: route(problem, device, given),
    )


def _convolution(problem: Convolution, device: GPU, tensors: Any) -> Runner:
    unit_axes = (0,) * (3 - len(problem.axes))
    roles = zip(ROLES[problem.direction], (*tensors[:2], tensors[-1]), strict=True)
    strides = {name: (*tensor.strides[:2], *unit_axes, *tensor.strides[2:]) for name, tensor in roles}
    count, pixels = problem.outputs[0].size, problem.y.size // max(problem.y.shape[1], 1)
    team = min(power_of_two(ceil_div(pixels, 64)), THREADS) if problem.direction == WEIGHTS else 1
    return kernels.bind(
        device,
        variant(problem, "plain.hip", DIRECTION=problem.direction.upper()),
        "conv_plain",
        ceil_div(count * team, THREADS),
        THREADS,
        axes=list(problem.padded_axes(3)),
        **strides,
        count=count,
        batch=problem.x.shape[0],
        channels=problem.w.shape[1],
        filters=problem.w.shape[0] // problem.groups,
        groups=problem.groups,
        activation=activation(problem),
        channels_last=problem.channels_last,
        team=team,
    )


def epilogue(problem: Convolution, device: GPU, out: TensorDescriptor, parts: int = 0) -> kernels.Launch:
    """`finish(stream, bias, residual, out, parts)`. With no parts, it works in place."""
    channels, inner = out.shape[1], out.strides[1]
    width = 16 // (accumulator(out.dtype) if parts else out.dtype).itemsize
    width = 1 if (out.size if not problem.bias else inner if inner > 1 else channels) % width else width
    source, blocks = variant(problem, "epilogue.hip", WIDTH=width), ceil_div(out.size, width * THREADS)
    shape = {"count": out.size, "channels": channels, "inner": inner, "activation": activation(problem)}
    return kernels.bind(device, source, "conv_epilogue", blocks, THREADS, parts=parts, **shape)


def finished(launch: kernels.Launch, problem: Convolution, device: GPU, out: Any, parts: int) -> Runner:
    """Follow a convolution that leaves `parts` partial results with a launch that adds them, in order."""
    if parts > MAX_PARTS_FOR_ONE_THREAD and not problem.has_epilogue:
        return _summed(launch, problem, device, out, parts)
    finish = epilogue(problem, device, out, parts)

    def run(stream: int, first: int, second: int, *rest: int) -> None:
        launch(stream, first, second, *rest)
        finish(stream, *rest)

    return run


def parts_bytes(result: TensorDescriptor, parts: int) -> int:
    return parts * result.size * accumulator(result.dtype).itemsize


def _summed(launch: kernels.Launch, problem: Convolution, device: GPU, result: TensorDescriptor, parts: int) -> Runner:
    """Follow a launch that leaves `parts` partial results in the workspace with one that adds them, in order."""
    width = min(power_of_two(result.size), max(THREADS // power_of_two(ceil_div(parts, 16)), 32))
    source = variant(problem, "epilogue.hip", WIDTH=16 // accumulator(result.dtype).itemsize)  # the commonest
    shape = {"parts": parts, "count": result.size, "width": width}
    add = kernels.bind(device, source, "conv_sums", ceil_div(result.size, width), THREADS, **shape)

    def run(stream: int, *pointers: int) -> None:
        launch(stream, *pointers)
        add(stream, pointers[-1], pointers[-2])

    return run
