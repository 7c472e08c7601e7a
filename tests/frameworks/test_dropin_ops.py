"""Under the drop-in, each of PyTorch's ops gives what it gave before: values, dtypes, strides and errors."""

import pytest
import support
import torch
import torch.nn.functional as F
from dropins import DEVICES, compare, left, ran, tensor, with_gradients
from torch import nn
from torch.autograd import forward_ad
from torch.nn.utils.rnn import pack_padded_sequence

import miopen_py as mi
import miopen_py.torch as mt
from miopen_py.torch.dropin import dispatcher, running

pytestmark = pytest.mark.once

IMAGES, VOLUMES, SEQUENCES = (2, 4, 5, 6), (2, 4, 3, 4, 5), (5, 3, 4)
# The op of ours that must run, the layer, and the shape of its input.
LAYERS = [
    ("conv", lambda: nn.Conv1d(4, 6, 4, padding="same", groups=2), (2, 4, 7)),
    ("conv", lambda: nn.Conv2d(4, 6, 3, 2, (2, 1), 2), IMAGES),
    ("conv", lambda: nn.Conv2d(4, 4, 3, groups=4, bias=False), IMAGES),
    ("conv", lambda: nn.Conv2d(4, 3, 1), (2, 4, 1, 1)),
    ("conv", lambda: nn.Conv2d(1, 3, (2, 1)), (2, 1, 5, 1)),
    ("conv", lambda: nn.Conv2d(4, 1, 2), IMAGES[1:]),
    ("conv", lambda: nn.Conv3d(4, 2, 2), VOLUMES),
    ("conv_transpose", lambda: nn.ConvTranspose1d(4, 2, 3, 1, 1, 2, dilation=3), (2, 4, 7)),
    ("conv_transpose", lambda: nn.ConvTranspose2d(4, 6, 2, 2, groups=2), IMAGES),
    ("batch_norm_training", lambda: nn.BatchNorm1d(4, momentum=None), (5, 4)),
    ("batch_norm_training", lambda: nn.BatchNorm1d(4, affine=False, track_running_stats=False), (2, 4, 7)),
    ("batch_norm_training", lambda: nn.BatchNorm2d(4), IMAGES),
    ("batch_norm_training", lambda: nn.BatchNorm2d(4), (3, 4, 1, 1)),
    ("batch_norm", lambda: nn.BatchNorm2d(4, eps=0.1).eval(), IMAGES),
    ("batch_norm", lambda: nn.BatchNorm3d(4, affine=False).eval(), VOLUMES),
    ("batch_norm", lambda: nn.InstanceNorm2d(4, affine=True, track_running_stats=True).eval(), IMAGES),
    ("instance_norm", lambda: nn.InstanceNorm1d(4), (4, 7)),
    ("instance_norm", lambda: nn.InstanceNorm2d(4, affine=True, track_running_stats=True), IMAGES),
    ("group_norm", lambda: nn.GroupNorm(2, 4), IMAGES),
    ("group_norm", lambda: nn.GroupNorm(1, 4, affine=False), VOLUMES),
    ("layer_norm", lambda: nn.LayerNorm((5, 6)), IMAGES),
    ("layer_norm", lambda: nn.LayerNorm(4, bias=False, eps=0.1), SEQUENCES),
    ("rms_norm", lambda: nn.RMSNorm(6), IMAGES),
    ("lstm", lambda: nn.LSTM(4, 3, 2, bidirectional=True, batch_first=True), SEQUENCES),
    ("lstm", lambda: nn.LSTM(4, 3, bias=False), (5, 4)),
    ("gru", lambda: nn.GRU(4, 3, 2, dropout=0.5).eval(), SEQUENCES),
    ("rnn", lambda: nn.RNN(4, 3, bidirectional=True), SEQUENCES),
    ("rnn", lambda: nn.RNN(4, 3, 2, nonlinearity="relu"), SEQUENCES),
    ("softmax", lambda: nn.Softmax(1), IMAGES),
    ("softmax", lambda: nn.LogSoftmax(-1), SEQUENCES),
    ("max_pool", lambda: nn.MaxPool1d(2, 1, 1, 2), (2, 4, 7)),
    ("max_pool", lambda: nn.MaxPool2d(2, ceil_mode=True), IMAGES),
    ("max_pool", lambda: nn.MaxPool3d(2), VOLUMES),
    ("avg_pool", lambda: nn.AvgPool1d(3, 2, ceil_mode=True), (2, 4, 8)),
    ("avg_pool", lambda: nn.AvgPool3d(3, 2, 1, count_include_pad=False), VOLUMES),
    ("avg_pool", lambda: nn.AvgPool2d(2, divisor_override=3), IMAGES),
    ("avg_pool", lambda: nn.AvgPool2d(2), IMAGES[1:]),
    ("avg_pool", lambda: nn.AvgPool3d(2, ceil_mode=True), VOLUMES),
]
REPLAYED = [row for row in LAYERS if row[0] not in dispatcher.SEQUENCE_OPS]
EACH_LAYER = pytest.mark.parametrize(("op", "make", "shape"), LAYERS, ids=[op for op, _, _ in LAYERS])


def built(make, device, dtype):
    """With parameters and running statistics that are not at their first values. Recurrent layers are to train."""
    layer = make().to(device, dtype)
    for seed, values in enumerate(layer.state_dict().values()):
        if values.is_floating_point():
            values += tensor(values.shape, device, dtype, seed=seed, grad=False).abs() / 4
    if isinstance(layer, nn.RNNBase) and not layer.training:
        layer.dropout, layer.training = (0.0, True) if device == "cuda" else (layer.dropout, False)  # as cuDNN needs
    return layer


def quick_backend(device):
    return "reference" if device == "cpu" else "hip"


@DEVICES
@EACH_LAYER
@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32], ids=str)
def test_a_layer_gives_the_same_results_strides_gradients_and_state(op, make, shape, layout, dtype, device):
    def program():
        layer, x = built(make, device, dtype), tensor(shape, device, dtype, layout if shape[2:] else "contiguous")
        return with_gradients(layer(x), [x, *layer.parameters()]), list(layer.buffers())

    drop_in = compare(program, device, quick_backend(device), same_strides=1)

    assert ran(drop_in)[op] == {quick_backend(device)} and not left(drop_in)
    assert any("backward" in name for name in ran(drop_in)) or op == "batch_norm"  # which is its own gradient of x


@DEVICES
@pytest.mark.parametrize(("op", "make", "shape"), REPLAYED, ids=[op for op, _, _ in REPLAYED])
def test_a_warm_call_is_replayed_with_its_own_tensors(op, make, shape, device, monkeypatch):
    def calls(layer, seed):
        for layout in ("contiguous", "channels_last") if shape[2:] else ("contiguous",):
            x = tensor(shape, device, layout=layout, seed=seed)
            yield from (torch.no_grad()(layer)(x), torch.inference_mode()(layer)(x))
            yield from with_gradients(layer(x), [x, *layer.parameters()])

    def program():
        list(calls(built(make, device, torch.float64), seed=1))
        with monkeypatch.context() as patch:
            patch.setattr(running, "require_float_values", lambda _: pytest.fail("it was not replayed"))
            layer = built(make, device, torch.float64)
            return list(calls(layer, seed=2)), list(layer.buffers())

    drop_in = compare(program, device, quick_backend(device), same_strides=3)

    assert op in ran(drop_in) and not left(drop_in)


@DEVICES
@EACH_LAYER
def test_a_layer_keeps_its_second_derivative(op, make, shape, device):
    def program():
        layer, x = built(make, device, torch.float64), tensor(shape, device)
        leaves = [x, *layer.parameters()]
        with torch.backends.cudnn.flags(enabled=False):  # cuDNN's recurrent layers have none
            first = with_gradients(layer(x), leaves, create_graph=True)
            return with_gradients([gradient * gradient for gradient in first], leaves)

    assert op in ran(compare(program, device, quick_backend(device), tolerance=1e-9))


@DEVICES
@pytest.mark.parametrize("layer", [nn.Conv2d, nn.ConvTranspose2d])
def test_a_channels_last_weight_decides_the_layout(layer, device):
    def program():
        conv = layer(4, 6, 3).to(device, memory_format=torch.channels_last)
        y = conv(tensor(IMAGES, device, torch.float32))
        return y, torch.autograd.grad(y.sum(), conv.weight)

    assert ran(compare(program, device, quick_backend(device), same_strides=2))


@DEVICES
@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("layer", [nn.LSTM, nn.GRU, nn.RNN])
def test_packed_sequences_with_a_first_state(layer, order, device):
    def program():
        module = layer(4, 3, 2, bidirectional=True).to(device, torch.float64)
        x, h = tensor(SEQUENCES, device), tensor((4, 3, 3), device)
        packed, leaves = pack_padded_sequence(x, [2, 5, 3], enforce_sorted=False), [x, h, *module.parameters()]
        with torch.backends.cudnn.flags(enabled=order == 1):
            results = with_gradients(module(packed, (h, h) if layer is nn.LSTM else h), leaves, create_graph=order == 2)
            return results if order == 1 else with_gradients(results, leaves)

    assert layer.__name__.lower() in ran(compare(program, device, quick_backend(device)))


def test_dropout_comes_between_recurrent_layers_with_pytorchs_own_masks():
    def program():
        layer, x = nn.GRU(4, 3, 3, dropout=0.5, bidirectional=True).double(), tensor(SEQUENCES)
        return with_gradients(layer(x), [x, *layer.parameters()])

    drop_in = compare(program, "cpu", "reference")

    assert sum(calls for row, calls in drop_in._counts().items() if row.op == "gru") == 3


@DEVICES
@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
@pytest.mark.parametrize("as_lengths", [tuple, torch.tensor])
@pytest.mark.parametrize("create_graph", [False, True])
def test_ctc_loss(reduction, as_lengths, create_graph, device):
    def program():
        x, targets = tensor((6, 3, 5), device), torch.tensor([[1, 2, 2], [3, 1, 0], [4, 4, 4]], device=device)
        lengths = as_lengths([6, 4, 3]), as_lengths([3, 2, 3])  # the last target does not fit
        loss = F.ctc_loss(x.log_softmax(2), targets, *lengths, reduction=reduction, zero_infinity=True)
        return with_gradients(loss, [x], create_graph=create_graph)

    drop_in = compare(program, device, quick_backend(device), ops="default")

    assert ran(drop_in).keys() == ({"ctc_loss"} if create_graph else {"ctc_loss", "ctc_loss_backward"})


@pytest.mark.parametrize("function", [F.ctc_loss, mt.ctc_loss])
def test_the_gradient_has_the_lengths_of_the_forward_call(function):
    def run(function):
        x, lengths = tensor((6, 2, 5)), torch.tensor([6, 4])
        loss = function(x.log_softmax(2), torch.tensor([[1, 2], [3, 1]]), lengths, torch.tensor([2, 2]))
        lengths[0] = 5
        return torch.autograd.grad(loss, x)[0]

    with mi.options(backend="reference"), mt.enable(devices=["cpu"]) as drop_in:
        result = run(function)

    support.assert_close(result, run(F.ctc_loss))
    assert bool(ran(drop_in)) == (function is F.ctc_loss)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("name", ["miopen_batch_norm", "cudnn_batch_norm"])
def test_the_operators_by_which_pytorch_reaches_miopen_and_cudnn(name, training):
    """A GPU's build calls these itself. Their autograd formulas are in every build."""

    def run(function):
        x, weight, bias = tensor(IMAGES, layout="channels_last"), tensor((4,)), tensor((4,), seed=1)
        mean, var = torch.zeros(4).double(), torch.full((4,), 2).double()
        y = function(x, weight, bias, mean, var, training, 0.3, 1e-3)[0]
        assert y.stride() == x.stride()
        return *with_gradients(with_gradients(y, [x, weight, bias], create_graph=True), [x, weight]), mean, var

    with mt.enable(devices=["cpu"]) as drop_in, mi.options(backend="reference"):
        results = run(getattr(torch, name))

    for result, expected in zip(results, run(torch.native_batch_norm), strict=True):
        support.assert_close(result, expected, 1e-10)
    assert "batch_norm_backward" in ran(drop_in) and not left(drop_in)


@DEVICES
@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("parameter_dtype", [torch.float32, torch.bfloat16], ids=str)
def test_native_batch_norm_gives_the_same_statistics(training, parameter_dtype, device):
    def program():
        vectors = [tensor((4,), device, parameter_dtype, seed=seed, grad=False).abs() + 0.5 for seed in range(4)]
        return torch.native_batch_norm(tensor(IMAGES, device, torch.bfloat16), *vectors, training, 0.1, 1e-5), vectors

    assert ran(compare(program, device, quick_backend(device), tolerance=2e-2))


@DEVICES
def test_a_warm_norm_that_needs_no_gradient_keeps_a_tangent(device):
    def program():
        x, ones = tensor(IMAGES, device, grad=False), torch.ones(4, dtype=torch.float64, device=device)
        norms = [lambda x: F.batch_norm(x, ones, ones * 2), lambda x: F.group_norm(x, 2)]
        results = [norm(x) for norm in norms]
        with forward_ad.dual_level():
            return results, [forward_ad.unpack_dual(norm(forward_ad.make_dual(x, x.cos()))).tangent for norm in norms]

    assert ran(compare(program, device, "reference")).keys() == {"batch_norm", "group_norm"}


def _on(device, shape, **keywords):
    return tensor(shape, device, grad=False, **keywords)


LEFT = {
    "the tensor is empty": lambda d: F.conv2d(_on(d, (0, 4, 5, 5)), _on(d, (3, 4, 2, 2))),
    "no projections": lambda d: nn.LSTM(4, 3, proj_size=2).to(d, torch.float64)(_on(d, SEQUENCES)),
    "must have 2 to 5 axes": lambda d: F.batch_norm(_on(d, (2,) * 6), None, None, training=True),
    "no kernel for torch.complex128": lambda d: F.rms_norm(_on(d, (2, 4)) * (1 + 2j), [4]).real,
    "weight": lambda d: F.rms_norm(_on(d, (2, 4), dtype=torch.float32), [4], _on(d, (4,), dtype=torch.bfloat16)),
    "not dense": lambda d: F.layer_norm(torch._neg_view(_on(d, (2, 4))), [4]),
}


@DEVICES
@pytest.mark.parametrize("reason", LEFT)
@pytest.mark.filterwarnings("ignore:Mismatch dtype")
def test_what_we_do_not_take_runs_as_before_and_is_reported(reason, device):
    drop_in = compare(lambda: LEFT[reason](device), device, quick_backend(device), same_strides=1)

    (given,) = left(drop_in).values()
    assert reason in given and not ran(drop_in)


def test_integers_complex_numbers_and_other_layouts_still_run():
    def program():
        x, weight = _on("cpu", IMAGES, dtype=torch.float32), _on("cpu", (3, 4, 2, 2), dtype=torch.float32)
        jagged = torch.nested.nested_tensor([x[0, 0], x[1, 0, :2]], layout=torch.jagged)
        return [
            F.conv2d((9 * x).long(), (9 * weight).long()).double(),
            torch.view_as_real(F.conv2d(x * (1 + 1j), weight * (2 - 1j))),
            F.layer_norm(jagged, [6]).values(),
            torch.sparse.softmax(x[0, 0].to_sparse(), 1).to_dense(),
            F.conv2d(x.to_mkldnn(), weight.to_mkldnn()).to_dense(),
            F.max_pool2d(x, 2, return_indices=True),
        ]

    assert left(compare(program, "cpu", "reference"))["conv"] == "there is no kernel for torch.int64"


INVALID = [
    lambda x: F.conv2d(x, torch.ones(3, 5, 2, 2)),
    lambda x: F.conv2d(x, torch.ones(3, 4, 9, 9)),
    lambda x: F.conv2d(x, torch.ones(3, 4, 2, 2).double()),
    lambda x: F.conv2d(x.to(memory_format=torch.channels_last), torch.ones(3, 4, 2, 2), stride=0),
    lambda x: F.batch_norm(x, torch.ones(3), torch.ones(3)),
    lambda x: F.batch_norm(x.flatten(), torch.ones(3), torch.ones(3)),
    lambda x: F.batch_norm(x.sum(), torch.ones(3), torch.ones(3)),
    lambda x: F.batch_norm(x, None, None),
    lambda x: F.layer_norm(x, [7]),
    lambda x: F.group_norm(x, 3),
    lambda x: torch.instance_norm(x, None, None, None, None, False, 0.1, 1e-5, True),
    lambda x: F.softmax(x, 7),
    lambda x: F.max_pool2d(x, 2, padding=2),
    lambda x: F.avg_pool2d(x[0, 0], 2),
    lambda x: F.ctc_loss(x[0], torch.ones(5, 2).long(), [9] * 5, [2] * 5),
]


@pytest.mark.parametrize("call", INVALID)
def test_an_invalid_call_gets_pytorchs_own_error(call):
    x = torch.ones(IMAGES)
    with pytest.raises((RuntimeError, IndexError, ValueError)) as before:
        call(x)

    with mt.enable(ops="all", devices=["cpu"]), pytest.raises(before.type) as now:
        call(x)

    assert str(now.value) == str(before.value) and now.value.__context__ is None
