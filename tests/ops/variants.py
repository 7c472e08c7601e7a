"""Calls that between them use every kernel, for the compiler's tests. A variant costs a second for each target."""

import offline
from offline import problem_of, tensor

import miopen_py as mi
from miopen_py import DType
from miopen_py.arrays.copy import converter, copier
from miopen_py.checks import trespass
from miopen_py.checks.on_device import comparer, filler
from miopen_py.family import call_of
from miopen_py.ops.activation import hip as activation
from miopen_py.ops.batch_norm import hip as batch_norm
from miopen_py.ops.conv import plain
from miopen_py.ops.ctc import hip as ctc
from miopen_py.ops.pool import hip as pool
from miopen_py.ops.recurrent.calls import Network
from miopen_py.ops.softmax import hip as softmax
from miopen_py.runtime import kernels


def half(*shape):
    return tensor(*shape, dtype="float16")


def single(*shape):
    return tensor(*shape, dtype="float32")


def double(*shape):
    return tensor(*shape, dtype="float64")


def convolution(direction, x_shape, w_shape, dtype, layout="channels_last", **parameters):
    x, w = (tensor(*shape, dtype=dtype, layout=layout) for shape in (x_shape, w_shape))
    forward = call_of(mi.conv, x, w, **parameters)
    dy = tensor(*forward.problem.outputs[0].shape, dtype=dtype, layout=layout)
    data = call_of(mi.conv_backward_data, dy, w, x_shape, **parameters)
    weights = call_of(mi.conv_backward_weights, dy, x, w_shape, **parameters)
    return {"forward": forward, "data": data, "weights": weights}[direction]


def large(direction, dtype, window=3, groups=1, **parameters):
    w_shape = (256, 256 // groups, window, window)
    return convolution(direction, (64, 256, 30, 30), w_shape, dtype, groups=groups, **parameters)


VECTOR, IMAGE, LAST = single(8), tensor(2, 8, 8, 8), tensor(1, 128, 8, 8, layout="NHWC")

# The first `hip` route of each is built.
CALLS = [
    call_of(mi.activation, tensor(8), "gelu"),
    call_of(mi.attention, *[half(8, 16, 4096, 72)] * 3, causal=True),
    call_of(mi.attention_backward, *[tensor(1, 24, 4608, 128)] * 4, tensor(4608, dtype="bool")),
    call_of(mi.batch_norm_training, IMAGE, VECTOR, VECTOR),
    call_of(mi.batch_norm_training, half(2**16, 8), VECTOR, VECTOR),
    call_of(mi.batch_norm_backward, half(2, 8), half(2, 8), VECTOR, VECTOR, VECTOR),
    call_of(mi.batch_norm_backward, half(2**16, 8), half(2**16, 8), VECTOR, VECTOR, VECTOR),
    # The implicit GEMM has its largest tile in each dtype and direction, and each way to read an operand.
    *(large(direction, "bfloat16", dilation=2) for direction in ("forward", "data", "weights")),
    large("forward", "float16", window=1),
    large("weights", "float32", dilation=2),
    large("data", "int8"),
    convolution("data", (8, 255, 9, 9, 9), (255, 255, 3, 3, 3), "bfloat16"),
    convolution("forward", (1, 128, 256, 256), (128, 128, 2, 3), "float16", "contiguous", padding=1),
    convolution("forward", (1, 128, 256, 256), (3, 128, 2, 3), "float16", padding=1),
    convolution("forward", (2, 1280, 8, 8), (1280, 1280, 3, 3), "float16", "contiguous", padding=1),
    convolution("forward", (2, 64, 7, 7), (64, 64, 1, 1), "float16", "contiguous"),
    large("forward", "float16", window=7, groups=256),
    convolution("data", (2, 64, 9, 9), (64, 1, 3, 3), "float16", groups=64, stride=2),
    large("weights", "float16", groups=64, dilation=2),
    # The halo kernels.
    convolution("forward", (1, 128, 512, 512), (128, 128, 3, 3), "float16", "contiguous", padding=1),
    convolution("weights", (64, 64, 62, 62), (64, 64, 3, 3), "bfloat16", "contiguous", padding=1),
    call_of(mi.conv1d, double(1, 2, 9), double(2, 2, 3), activation="gelu"),
    call_of(mi.conv_backward_bias, tensor(2, 3, 4, dtype="int8")),
    call_of(mi.ctc_loss_backward, tensor(2), tensor(7, 2, 5), [[1, 1, 4], [2, 3, 0]], [7, 5], [3, 2]),
    call_of(mi.layer_norm, tensor(8, 1152), 1152, tensor(1152), tensor(1152)),
    call_of(mi.layer_norm_backward, half(8, 65536), half(8, 65536), 65536, half(65536)),
    call_of(mi.group_norm, half(2, 8, 64), 2, activation="gelu"),
    call_of(mi.group_norm_backward, half(2, 8, 64), half(2, 8, 64), 2, activation="silu"),
    call_of(mi.group_norm_backward, LAST, LAST, 32, tensor(128), tensor(128), activation="silu"),
    call_of(mi.max_pool_backward, tensor(2, 8, 4, 4, layout="NHWC"), tensor(2, 8, 9, 9, layout="NHWC"), 3, stride=2),
    call_of(mi.max_pool_backward, tensor(1, 1, 1, 1, 1), tensor(1, 1, 50, 50, 50), 49),
    call_of(mi.max_pool_backward, tensor(1, 2, 9, 9), tensor(1, 2, 9, 9), 5, stride=1, padding=2),
    call_of(mi.avg_pool, half(2**10, 2, 2**10, 2**10), 2**10),
    call_of(mi.avg_pool, tensor(4, 8, 7, 7), 7),
    Network("lstm", 2, 8, 8, 8, DType.bfloat16, lengths=(2,) * 8).backward(),
    call_of(mi.reduce, tensor(64, 8, 64), "argmax", (0, 2)),
    call_of(mi.reduce_backward, half(64), half(64, 64), "norm1", 0),
    call_of(mi.dropout, tensor(2, 9, 5, 5, layout="NHWC"), 0.3, seed=-1),
    call_of(mi.elementwise, tensor(5, 1, 16), tensor(3, 1), "max"),
    call_of(mi.elementwise_backward, half(9, 3), half(9, 3), half(3), "div"),
    call_of(mi.local_response_norm, tensor(2, 9, 8), 5),
    call_of(mi.local_response_norm_backward, tensor(2, 9, 8), tensor(2, 9, 8), 4),
    call_of(mi.softmax, tensor(4, 257)),
    call_of(mi.softmax, tensor(4, 70_001)),
    call_of(mi.softmax_backward, half(4, 9, 8), half(4, 9, 8), 1),
    call_of(mi.softmax_backward, double(4, 8), double(4, 8)),
    call_of(mi.softmax_backward, double(4, 70_000), double(4, 70_000)),
]


def bind_corrections(device):
    """The kernels that only MIOpen's routes use."""
    activation.launcher(problem_of(mi.activation_backward, half(8), half(8), "softplus"), device, correcting=True)
    batch_norm.correction(problem_of(mi.batch_norm_training, IMAGE, VECTOR, VECTOR, VECTOR, VECTOR), device)
    plain.epilogue(problem_of(mi.conv, tensor(1, 2, 8), tensor(2, 2, 1), activation="silu"), device, tensor(1, 2, 8))
    ctc.correction(problem_of(mi.ctc_loss, single(2, 1, 2), [1], [2], [1]), device)
    pool.correction(problem_of(mi.max_pool, single(2, 2, 2), 2), device)
    softmax.correction(problem_of(mi.softmax, single(2, 2), log=True), device)


def bind_all(device):
    for call in CALLS:
        offline.build_first_route(device, call)
    bind_corrections(device)
    for channels in (3, 8):
        copier(device, tensor(2, channels, 8, 8), tensor(2, channels, 8, 8, layout="NHWC"))
    for side in (32, 33):
        copier(device, tensor(2, 64, side, side), tensor(2, 64, side, side, layout="NHWC"))
    for dtype in ("bfloat16", "int32"):
        filler(device, tensor(1000, dtype=dtype), 0, 0, 1), comparer(device, tensor(10_000, dtype=dtype))
    kernels.bind(device, kernels.source(trespass.__file__, "compare.hip", T=DType.bfloat16), "inspect_bands", 1, 256)
    converter(device, DType.float64, DType.float8_e4m3fnuz, 1000)
    converter(device, DType.float8_e5m2fnuz, DType.bfloat16, 1000)
