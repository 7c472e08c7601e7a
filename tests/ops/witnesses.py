"""For each of MIOpen's faults that the virtual GPU can show, a small call that goes wrong when its rule is lifted."""

from collections.abc import Mapping
from math import inf, nan
from typing import NamedTuple

import miopen_py as mi
from miopen_py import DType
from miopen_py.family import Call, Versions, call_of
from miopen_py.ops.conv.rules import FUSION
from miopen_py.ops.recurrent.calls import Network


class Witness(NamedTuple):
    call: Call
    data: Mapping = {}  # for some operands, their values, or a function of the normal values they would get
    kernel: str | None = None  # the route to run, if not MIOpen's first
    arch: str = "gfx942"
    variables: Mapping = {}  # of the environment
    versions: Versions = Versions()  # those in which this call shows it, if not all of the rule's


def tensor(*shape, dtype="float32", layout=None):
    return mi.TensorDescriptor(shape, dtype, layout=layout)


def half(*shape):
    return tensor(*shape, dtype="float16")


def inference(*shape, dtype="float32", layout=None):
    vector = tensor(shape[1], dtype=dtype)
    return call_of(mi.batch_norm, tensor(*shape, dtype=dtype, layout=layout), vector, vector, vector, vector)


def training(*shape, dtype="float32", layout=None, eps=1e-5):
    vector = tensor(shape[1])
    return call_of(mi.batch_norm_training, tensor(*shape, dtype=dtype, layout=layout), vector, vector, eps=eps)


def batch_norm_backward(*shape):
    x, vector = tensor(*shape), tensor(shape[1])
    return call_of(mi.batch_norm_backward, x, x, vector, vector, vector)


def lrn(shape=(2, 8, 4), size=3, dtype="float32", **keywords):
    return call_of(mi.local_response_norm, tensor(*shape, dtype=dtype), size, alpha=0.5, **keywords)


def conv(x, w, dtype="float32", layout=None, bias=False, **keywords):
    factors = (tensor(*shape, dtype=dtype, layout=layout) for shape in (x, w))
    return call_of(mi.conv, *factors, tensor(w[0], dtype=dtype) if bias else None, **keywords)


def conv_data(dy, w, x, dtype):
    return call_of(mi.conv_backward_data, tensor(*dy, dtype=dtype), tensor(*w, dtype=dtype), x)


def conv_weights(dy, x, w, dtype, **keywords):
    return call_of(mi.conv_backward_weights, tensor(*dy, dtype=dtype), tensor(*x, dtype=dtype), w, **keywords)


def ctc(dtype):
    return call_of(mi.ctc_loss, tensor(6, 2, 4, dtype=dtype), [[1, 2], [3, 3]], [6, 5], [2, 2])


def reduce(kind, dtype="float32", shape=(6, 4, 4), axis=1):
    return call_of(mi.reduce, tensor(*shape, dtype=dtype), kind, axis)


BEFORE_3_5 = Versions(before=(3, 5, 0))
# Without assembly kernels, the one fused kernel is the direct one, and MIOpen offers it only on older GPUs.
DIRECT_FUSION = {
    "kernel": FUSION,
    "arch": "gfx90a",
    "variables": {"MIOPEN_DEBUG_GCN_ASM_KERNELS": "0", "MIOPEN_DEBUG_AMD_FUSED_WINOGRAD": "0"},
}

# By the rule's id.
WITNESSES = {
    "activation-special-values": Witness(call_of(mi.activation, tensor(8), "relu"), {"x": -inf}),
    "activation-bfloat16": Witness(call_of(mi.activation, tensor(8, dtype="bfloat16"), "sigmoid")),
    "activation-power-gradient": Witness(
        call_of(mi.activation_backward, tensor(8), tensor(8), "power", exponent=2), {"x": 3}
    ),
    "activation-tanh-gradient": Witness(call_of(mi.activation_backward, tensor(8), tensor(8), "tanh", beta=1e-7)),
    "activation-float16-power": Witness(call_of(mi.activation, half(8), "power", shift=1, exponent=100), {"x": 0.0014}),
    "activation-float16-parameters": Witness(
        call_of(mi.activation, half(8), "leaky_relu", negative_slope=1e-8), {"x": -60000}
    ),
    "activation-softplus-tail": Witness(call_of(mi.activation, tensor(8), "softplus"), {"x": -17}),
    "activation-elu-tail": Witness(call_of(mi.activation_backward, tensor(8), tensor(8), "elu"), {"x": -20}),
    "activation-float16-exponentials": Witness(call_of(mi.activation, half(8), "sigmoid"), {"x": -11.5}),
    "batch_norm-parameter-dtype": Witness(inference(2, 4, 3, 3, dtype="float16")),
    "batch_norm-zero-eps": Witness(training(3, 4, 6, 8, eps=0), {"x": 2}),
    "batch_norm-planes-in-fours": Witness(batch_norm_backward(2, 2, 33, 33)),
    "batch_norm-short-last-block": Witness(training(769, 2, 1025), versions=BEFORE_3_5),
    "batch_norm-channels-last-build": Witness(training(3, 2, 24, 25, layout="NHWC")),
    "batch_norm-awkward-channels": Witness(training(4, 12, 14, 14, dtype="float16", layout="NHWC")),
    "batch_norm-grid-limit": Witness(
        inference(1, 129, 256, 257, layout="NHWC"), arch="gfx1201", versions=Versions(since=(3, 5, 1))
    ),
    "batch_norm-variance": Witness(training(8, 4, 6, 6), {"x": lambda normal: normal + 30}),
    "batch_norm-compiles-each-shape": Witness(batch_norm_backward(2, 4, 6, 6)),
    "conv-bias-channels-last": Witness(call_of(mi.conv_backward_bias, tensor(2, 4, 3, 3, layout="NHWC"))),
    "conv-bias-long-sum": Witness(call_of(mi.conv_backward_bias, tensor(4, 1, 2**19)), {"dy": 0.1}),
    "conv-bias-bfloat16": Witness(call_of(mi.conv_backward_bias, tensor(2, 4, 3, 3, dtype="bfloat16"))),
    "conv-float64": Witness(conv((1, 2, 4, 4), (2, 2, 3, 3), "float64")),
    "conv-int8-gradients": Witness(conv_data((2, 2, 3, 3), (2, 2, 3, 3), (2, 2, 5, 5), "int8")),
    "conv-empty": Witness(conv((2, 0, 4, 4), (2, 0, 3, 3), bias=True)),
    "conv-naive-solver": Witness(conv((2, 4, 8, 8), (4, 4, 3, 3), layout="NHWC")),
    "conv-behind-naive-solver": Witness(
        conv((2, 3, 56, 56), (384, 3, 14, 14), "float16", stride=14),
        variables={"VGPU_SYSTEM_DB": "1"},
        versions=Versions(since=(3, 5, 0)),
    ),
    "conv-launch-for-each-image": Witness(conv((33, 3, 4, 4), (4, 3, 2, 2), stride=2)),
    "conv-no-tensile-files": Witness(conv((2, 4, 8, 8), (4, 4, 3, 3)), arch="gfx1031"),
    "conv-weights-short-image": Witness(
        conv_weights((8, 4, 1, 89), (8, 17, 1, 89), (4, 17, 11, 11), "float32", padding=5),
        kernel="ConvOclBwdWrW53",
        arch="gfx1030",
    ),
    "conv-transposed-grid": Witness(conv((70_000, 1, 2, 2), (1, 1, 1, 1), stride=2), arch="gfx1201"),
    "conv-16-bit-batch-sum": Witness(
        conv_weights((600, 2, 1, 1), (600, 2, 3, 3), (2, 2, 3, 3), "bfloat16"), {"dy": 1, "x": 1}
    ),
    "conv-16-bit-images": Witness(
        conv_weights((3, 1, 1, 1), (3, 1, 3, 3), (1, 1, 3, 3), "float16"),
        {"dy": [[[[4e4]]], [[[4e4]]], [[[-4e4]]]], "x": 1},
    ),
    "conv-16-bit-col2im": Witness(
        conv_data((1, 1, 2, 2), (1, 1, 3, 3), (1, 1, 4, 4), "float16"), {"dy": 3e4, "weight": 1}
    ),
    "conv-opencl-16-bit-sum": Witness(
        conv((1, 512, 3, 3), (4, 512, 3, 3), "float16"),
        {"x": 1, "weight": 1},
        kernel="ConvOclDirectFwd",
        arch="gfx1030",
    ),
    "conv-float16-subnormals": Witness(
        conv((1, 4, 3, 3), (4, 4, 1, 1), "float16"), {"x": 3e-5, "weight": 8}, arch="gfx90a"
    ),
    "conv-fusion-relu": Witness(
        conv((1, 2, 9, 9), (4, 2, 3, 3), bias=True, activation="relu"), {"x": -1e30, "weight": 1e30}, **DIRECT_FUSION
    ),
    "conv-fusion-groups": Witness(conv((2, 4, 9, 9), (6, 2, 3, 3), bias=True, groups=2), **DIRECT_FUSION),
    "conv-fusion-one-channel": Witness(
        conv((2, 1, 3, 1), (4, 1, 3, 1), layout="NHWC", bias=True, padding=1, activation="relu"), kernel=FUSION
    ),
    "ctc-dtype": Witness(ctc("bfloat16")),
    "ctc-impossible-classes": Witness(ctc("float32"), {"log_probs": -inf}),
    "norm-float64": Witness(call_of(mi.layer_norm, tensor(2, 4, dtype="float64"), 4)),
    "norm-16-bit-mean": Witness(
        call_of(mi.layer_norm_backward, half(2, 4), half(2, 4), 4, half(4)),
        {"dy": lambda normal: normal + 8, "x": lambda normal: normal + 8},
    ),
    "norm-parameter-dtype": Witness(call_of(mi.rms_norm, half(2, 4), 4, tensor(4))),
    "norm-rms-no-weight": Witness(call_of(mi.rms_norm, tensor(2, 4), 4)),
    "norm-partial-block": Witness(call_of(mi.rms_norm_backward, tensor(4, 320), tensor(4, 320), 320, tensor(320))),
    "norm-few-groups": Witness(call_of(mi.group_norm, tensor(2, 8, 3), 4)),
    "norm-variance": Witness(call_of(mi.group_norm, tensor(4, 8, 16), 8), {"x": lambda normal: normal + 1000}),
    "norm-16-bit-statistics": Witness(
        call_of(mi.rms_norm_backward, half(2, 4), half(2, 4), 4, half(4)),
        {"dy": [100, 100, 100, 101], "x": 3, "weight": 1},
    ),
    "pool-special-values": Witness(call_of(mi.max_pool, tensor(2, 4, 8, 8), 2), {"x": -inf}),
    "pool-long-stride": Witness(
        call_of(mi.avg_pool_backward, tensor(2, 2, 1, 1), (2, 2, 5, 5), 3, stride=2**31 - 1), versions=BEFORE_3_5
    ),
    "pool-float64": Witness(call_of(mi.avg_pool, tensor(2, 4, 8, 8, dtype="float64"), 2)),
    "pool-bfloat16": Witness(call_of(mi.avg_pool, tensor(2, 4, 8, 8, dtype="bfloat16"), 2)),
    "pool-grid-limit": Witness(call_of(mi.avg_pool, tensor(64, 2048, 2, 2), 2), arch="gfx1201"),
    "pool-float16-gradient": Witness(
        call_of(mi.max_pool_backward, half(1, 1, 3), half(1, 1, 5), 3, stride=1),
        {"dy": [4e4, 4e4, -4e4], "x": [0, 0, 1, 0, 0]},
    ),
    "elementwise-bfloat16": Witness(call_of(mi.elementwise, *[tensor(8, dtype="bfloat16")] * 2, "add")),
    "elementwise-rank": Witness(call_of(mi.elementwise, tensor(*[2] * 6), tensor(*[2, 1] * 3), "add")),
    "elementwise-nan": Witness(call_of(mi.elementwise, tensor(8), tensor(8), "max"), {"a": nan}),
    "lrn-float64": Witness(lrn(dtype="float64")),
    "lrn-bfloat16": Witness(lrn(dtype="bfloat16")),
    "lrn-even-size": Witness(lrn(size=4)),
    "lrn-base": Witness(lrn(k=-3, beta=2)),
    "lrn-grid-limit": Witness(lrn((70_000, 2, 1)), arch="gfx1201"),
    "lrn-float16": Witness(lrn(dtype="float16"), {"x": 300}),
    "lrn-running-sum": Witness(lrn(), {"x": [[3e4], *[[1]] * 7]}),
    "recurrent-padding": Witness(Network("tanh", 5, 2, 8, 8, lengths=(1, 3)).forward()),
    "recurrent-dtype": Witness(Network("tanh", 2, 2, 8, 8, DType.bfloat16).forward()),
    "recurrent-many-rows": Witness(Network("tanh", 1, 70_000, 4, 4).forward(), arch="gfx1201"),
    "recurrent-relu-one-row": Witness(Network("relu", 1, 1, 4, 12).backward()),
    "recurrent-infinities": Witness(Network("gru", 1, 2, 1, 8).forward(), {"x": inf}),
    "recurrent-float16": Witness(
        Network("lstm", 3, 1, 1, 1, DType.float16, has_state=False).forward(),
        {"x": 0, "weights[0][1]": 0, "weights[0][2]": [20, 0, 1, -11.5], "weights[0][3]": 0},
    ),
    "recurrent-waits": Witness(Network("tanh", 3, 2, 8, 8).backward()),
    "reduce-rank": Witness(reduce("sum", shape=(2,) * 7, axis=(0, 2, 4, 6))),
    "reduce-bfloat16": Witness(reduce("sum", "bfloat16")),
    "reduce-float64": Witness(reduce("norm2", "float64")),
    "reduce-infinite-extreme": Witness(reduce("max"), {"x": -inf}),
    "reduce-float16-partial-sums": Witness(reduce("mean", "float16", (70_000,), 0), {"x": 1000}),
    "reduce-compiles-slowly": Witness(reduce("sum")),
    "softmax-undefined-rows": Witness(call_of(mi.softmax, tensor(2, 4), log=True), {"x": -inf}),
    "softmax-float64": Witness(call_of(mi.softmax, tensor(2, 4, dtype="float64")), versions=BEFORE_3_5),
    "softmax-bfloat16": Witness(call_of(mi.softmax, tensor(2, 4, dtype="bfloat16"))),
    "softmax-missing-barrier": Witness(call_of(mi.softmax, tensor(20481, 256))),
    "softmax-float16-sum": Witness(call_of(mi.softmax, half(1, 70_000)), {"x": 0}),
    "softmax-float16-arithmetic": Witness(
        call_of(mi.softmax_backward, half(1, 3), half(1, 3)), {"dy": [1024, -1024, -1024], "y": [1, 1e-4, 1e-4]}
    ),
}
