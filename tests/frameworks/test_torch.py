"""miopen_py.torch's functions. Tensors on the CPU visit the GPU, if there is one; the oracle is PyTorch in float64."""

import inspect
import logging
import re

import pytest
import support
import torch
import torch.nn.functional as F
from support import assert_close, seeded, wide
from torch.autograd import gradcheck, gradgradcheck
from torch.utils._python_dispatch import TorchDispatchMode

import miopen_py as mi
import miopen_py.torch as mt
from miopen_py import settings
from miopen_py.engine import dispatch
from miopen_py.torch.library import operator_for

pytestmark = pytest.mark.once

OURS = "hip" if support.GPU else "reference"  # the backend that takes every dtype

# name, the shapes of its tensors, and its other arguments
CONVOLUTIONS = {
    "1d": ("conv1d", [(2, 2, 6), (3, 2, 3), (3,)], {"stride": 2, "padding": 1}),
    "2d": ("conv2d", [(2, 4, 5, 4), (6, 2, 3, 2), (6,)], {"stride": (2, 1), "padding": (1, 0), "groups": 2}),
    "3d": ("conv3d", [(1, 2, 3, 4, 5), (2, 2, 2, 2, 2), (2,)], {"dilation": (1, 1, 2)}),
    "depthwise": ("conv2d", [(2, 3, 4, 4), (3, 1, 3, 3)], {"padding": 1, "groups": 3}),
    "same, unbatched": ("conv2d", [(2, 4, 5), (3, 2, 2, 3), (3,)], {"padding": "same"}),
    "transposed 1d": ("conv_transpose1d", [(2, 2, 3), (2, 3, 2)], {"stride": 2, "dilation": 3, "output_padding": 2}),
    "transposed 2d": ("conv_transpose2d", [(2, 4, 3, 2), (4, 3, 3, 2), (6,)], {"stride": 2, "groups": 2}),
    "transposed 3d": ("conv_transpose3d", [(1, 2, 2, 3, 2), (2, 2, 2, 3, 2), (2,)], {"padding": (0, 1, 0)}),
}
SMOOTH = {
    **CONVOLUTIONS,
    "softmax": ("softmax", [(2, 3, 4, 2)], {"dim": 1}),
    "log_softmax": ("log_softmax", [(3, 5)], {"dim": -1}),
    "avg_pool": ("avg_pool2d", [(2, 3, 6, 5)], {"kernel_size": 3, "stride": 2, "padding": 1, "ceil_mode": True}),
}
CASES = {
    **SMOOTH,
    "max_pool": ("max_pool2d", [(2, 3, 6, 5)], {"kernel_size": 2, "dilation": (2, 1), "ceil_mode": True}),
    "batch_norm training": ("batch_norm", [(3, 4, 2, 3), (4,), (4,)], {"training": True}),
    "batch_norm inference": ("batch_norm", [(3, 4, 2, 3), (4,), (4,)], {}),
    "layer_norm": ("layer_norm", [(2, 3, 2, 4), (2, 4), (2, 4)], {"normalized_shape": (2, 4)}),
    "rms_norm": ("rms_norm", [(2, 3, 5), (5,)], {"normalized_shape": (5,), "eps": 1e-5}),
    "group_norm": ("group_norm", [(2, 4, 2, 3), (4,), (4,)], {"num_groups": 2}),
    "instance_norm": ("instance_norm", [(2, 4, 2, 3), (4,), (4,)], {}),
    "ctc_loss": ("ctc_loss", [(5, 2, 4)], {"input_lengths": (5, 3), "target_lengths": (3, 1)}),
}
LIKE_ANOTHER = ("log_softmax", "rms_norm", "instance_norm")  # in how their operators are defined


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.hardware)])
def device(request):
    return request.param


@pytest.fixture
def decisions(cold, caplog):
    """Gives the (op, backend) of each problem planned so far."""
    caplog.set_level(logging.INFO, "miopen_py")
    return lambda: re.findall(r"(\w+)\(.*\) runs on (\w+)", "\n".join(caplog.messages))


@pytest.fixture
def options_seen(monkeypatch):
    """The options of every call, in any thread."""
    seen = []
    monkeypatch.setattr(dispatch, "_current_options", lambda: seen.append(settings.current.get()) or seen[-1])
    return seen


def tensor(shape, device="cpu", dtype=torch.float64, layout="contiguous", seed=0):
    return torch.from_numpy(seeded(shape, "float64", layout, seed)).to(device, dtype)


def operands(case, device, dtype=torch.float64, layout="contiguous"):
    shapes = CASES[case][1]
    return [tensor(shape, device, dtype, layout, seed).requires_grad_() for seed, shape in enumerate(shapes)]


def function(case, module=mt):
    name, _, parameters = CASES[case]

    def call(x, *others):
        if name == "batch_norm":
            running = [torch.full(x.shape[1:2], value).to(others[0]) for value in (0.5, 2.0)]
            others = (*running, *others)
        elif name.endswith("_norm"):
            return getattr(module, name)(x, **dict(zip(("weight", "bias"), others, strict=False)), **parameters)
        elif name == "ctc_loss":  # PyTorch's gradient is right only after a log_softmax
            x, others = x.log_softmax(2), [torch.tensor([[1, 1, 3], [2, 0, 0]])]
        return getattr(module, name)(x, *others, **parameters)

    return call


def derivatives(call, tensors, order):
    """The result, its gradients for a seeded dy, and the gradients of the sum of their squares."""
    y = call(*tensors)
    dy = tensor(y.shape, y.device, torch.bfloat16, seed=9).to(y.dtype).requires_grad_()
    first = torch.autograd.grad(y, tensors, dy, create_graph=order > 1)
    if order == 1:
        return [y, *first]
    return [y, *first, *torch.autograd.grad(sum(g.square().sum() for g in first), [*tensors[:2], dy])]


def assert_like_pytorch(case, tensors, order, call=None, tolerance=None):
    results = derivatives(call or function(case), tensors, order)
    expected = derivatives(function(case, F), [wide(t).requires_grad_() for t in tensors], order)
    for result, value in zip(results, expected, strict=True):
        assert (result.dtype, result.device) == (tensors[0].dtype, tensors[0].device)
        assert_close(result, value, tolerance)


@pytest.mark.parametrize("name", sorted(set(mt.__all__) - {"convert", "enable", "revert"}))
def test_the_signatures_are_pytorchs(name):
    theirs = getattr(F, name)
    if inspect.isbuiltin(theirs) or name.startswith("max_pool"):  # the documentation has their only signature
        written = re.search(rf"{name}\((.*?)\)", theirs.__doc__, re.DOTALL)[1]
        theirs = eval(f"lambda {written}: None")

    def parameters(function):
        return [(p.name, p.default) for p in inspect.signature(function).parameters.values()]

    assert parameters(getattr(mt, name)) == parameters(theirs)


@pytest.mark.parametrize("case", CASES)
def test_gradcheck(case, device):
    with mi.options(backend=OURS):
        assert gradcheck(function(case), operands(case, device), fast_mode=True)


@pytest.mark.parametrize("case", SMOOTH)
def test_gradgradcheck(case, device):
    with mi.options(backend=OURS):
        assert gradgradcheck(function(case), operands(case, device), fast_mode=True)


@pytest.mark.parametrize(
    ("case", "layout"),
    [
        *((case, "contiguous") for case in ("1d", "2d", "3d", "transposed 2d")),
        *((case, "channels_last") for case in ("2d", "depthwise")),
    ],
)
def test_a_convolution_has_first_and_second_derivatives_in_bfloat16(case, layout, device):
    assert_like_pytorch(case, operands(case, device, torch.bfloat16, layout), order=2)


@pytest.mark.parametrize("case", ["softmax", "avg_pool", "max_pool", *(case for case in CASES if "norm" in case)])
def test_the_other_ops_have_gradients_in_bfloat16(case, device):
    assert_like_pytorch(case, operands(case, device, torch.bfloat16), order=1)


@pytest.mark.amd
def test_miopen_runs_every_direction_of_a_second_derivative(decisions):
    assert_like_pytorch("2d", operands("2d", "cpu", torch.float32), order=2)

    ops = ["conv", "conv_backward_data", "conv_backward_weights", "conv_backward_bias"]
    assert set(decisions()) == {(op, "miopen") for op in ops}


@pytest.mark.parametrize(
    ("device", "layout"),
    [
        ("cpu", "channels_last"),
        *(pytest.param("cuda", layout, marks=pytest.mark.hardware) for layout in ("contiguous", "channels_last")),
    ],
)
@pytest.mark.parametrize("case", CASES)
def test_every_operator_passes_opcheck(case, layout, device):
    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
            if operator.namespace == "miopen_py":
                calls[operator] = arguments
            return operator(*arguments, **keywords or {})

    calls = {}
    # opcheck's compiled check is slow, so on the CPU each operator gets it in one case only.
    thorough = device == "cuda" or case in ("2d", "transposed 2d") or case not in (*CONVOLUTIONS, *LIKE_ANOTHER)
    with mi.options(backend=OURS):
        with Recorder():
            derivatives(function(case), operands(case, device, layout=layout), order=1)
        assert len(calls) >= 2
        for operator, arguments in calls.items():
            differentiable = range(0 if re.search("(max_pool|norm|loss)_backward", operator.name()) else 3)
            arguments = [
                value.detach().requires_grad_(index in differentiable and value.is_floating_point())
                if isinstance(value, torch.Tensor)
                else value
                for index, value in enumerate(arguments)
            ]
            quick = {} if thorough else {"test_utils": ["test_schema", "test_autograd_registration", "test_faketensor"]}
            torch.library.opcheck(operator, arguments, **quick)


def views(shape, device):
    """The ways in which a tensor can lie."""
    last = torch.channels_last if len(shape) == 4 else torch.channels_last_3d
    plain = tensor(shape, device)
    yield plain
    yield torch.empty_like(plain, memory_format=last).copy_(plain)
    yield plain.mT.contiguous().mT
    yield plain.transpose(0, 1).contiguous().transpose(0, 1)
    yield tensor((*shape[:-1], 2 * shape[-1]), device, layout="channels_last")[..., ::2]
    yield plain[:, :1].expand(shape)


@pytest.mark.parametrize(
    "shape", [(2, 3, 4, 5), (2, 1, 4, 5), (2, 3, 1, 1), (2, 1, 1, 1), (0, 3, 4, 5), (2, 3, 2, 1, 3)]
)
def test_fake_kernels_give_exactly_the_real_strides(shape, device):
    rank, channels = len(shape) - 2, shape[1]
    calls = [
        lambda x, w: getattr(mt, f"conv{rank}d")(x, w, padding=1),
        lambda x, w: getattr(mt, f"conv_transpose{rank}d")(x, w, stride=2),
        lambda x, w: getattr(mt, f"max_pool{rank}d")(x, 2, 1, 1) * w.sum(),
        lambda x, w: getattr(mt, f"avg_pool{rank}d")(x, x.shape[2:]) * w.sum(),
        lambda x, w: mt.batch_norm(x, None, None, w.flatten()[:channels], training=True),
        lambda x, w: mt.softmax(x, 1) * w.sum(),
        lambda x, w: mt.layer_norm(x, x.shape[-1:]) * w.sum(),
        lambda x, w: mt.group_norm(x, 1, w.flatten()[:channels]),
    ]

    class Comparer(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
            results = operator(*arguments, **keywords or {})
            if operator.namespace == "miopen_py":
                fakes = operator(*(a.to("meta") if isinstance(a, torch.Tensor) else a for a in arguments))
                for real, fake in zip(*(r if type(r) is tuple else [r] for r in (results, fakes)), strict=True):
                    assert (real.shape, real.stride(), real.dtype) == (fake.shape, fake.stride(), fake.dtype)
                compared.add(operator)
            return results

    compared, weights = set(), list(views((channels, channels, *[2] * rank), device))
    with mi.options(backend="reference"), Comparer():
        for x, weight in [*((x, weights[0]) for x in views(shape, device)), (tensor(shape, device), weights[1])]:
            for call in calls:
                call(x.detach().requires_grad_(), weight.detach().requires_grad_()).sum().backward()
    assert len(compared) == 16


@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
@pytest.mark.parametrize(
    "case", ["1d", "2d", "transposed 2d", "softmax", "max_pool", *(c for c in CASES if "norm" in c)]
)
def test_a_result_lies_as_pytorchs_does(case, layout):
    tensors = operands(case, "cpu", torch.float32, layout)[:1] + operands(case, "cpu", torch.float32)[1:]

    with mi.options(backend="reference"):
        assert function(case)(*tensors).stride() == function(case, F)(*tensors).stride()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("case", CASES)
def test_autocast_gives_pytorchs_dtypes(case, dtype, device):
    tensors = operands(case, device, dtype)[:1] + operands(case, device, torch.promote_types(dtype, torch.float32))[1:]

    with mi.options(backend="reference"), torch.autocast(device, torch.bfloat16):
        y, expected = function(case)(*tensors), function(case, F)(*tensors)
    gradients = torch.autograd.grad(y.sum(), tensors)

    assert y.dtype == expected.dtype
    assert [g.dtype for g in gradients] == [t.dtype for t in tensors]
    assert_close(y, expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("name", ["max_pool3d", "avg_pool3d"])
def test_autocast_treats_3d_pooling_as_pytorch_does(name, dtype, device):
    x = tensor((1, 2, 4, 4, 4), device, dtype)

    with mi.options(backend="reference"), torch.autocast(device, torch.bfloat16):
        assert getattr(mt, name)(x, 2).dtype == getattr(F, name)(x, 2).dtype


def test_the_backward_pass_keeps_the_options_of_the_forward_one(device, options_seen):
    with mi.options(backend="reference"):
        y = function("1d")(*operands("1d", device))

    y.sum().backward()

    assert [options.backend for options in options_seen] == ["reference"] * 4


@pytest.mark.parametrize("switch", ["algorithms", "cudnn", None])
def test_pytorchs_deterministic_setting_is_followed(switch, device, options_seen):
    torch.use_deterministic_algorithms(switch == "algorithms")
    try:
        with torch.backends.cudnn.flags(enabled=True, deterministic=switch == "cudnn"):
            assert_like_pytorch("2d", operands("2d", device), order=1)
    finally:
        torch.use_deterministic_algorithms(False)

    assert [options.deterministic for options in options_seen] == [switch is not None] * 4


def test_a_frozen_convolution_does_not_keep_its_input():
    x, weight, saved = tensor((1, 2, 5)).requires_grad_(), tensor((3, 2, 2)), []

    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t.shape) or t, lambda t: t):
        mt.conv1d(x, weight)

    assert saved == [weight.shape]


@pytest.mark.parametrize("shape", [(4, 3), (4, 3, 5), (2, 3, 1, 2, 2, 2), (0, 3, 2)])
def test_batch_norm_updates_the_running_statistics_as_pytorch_does(shape, device):
    x, ours = tensor(shape, device), [tensor((3,), device), tensor((3,), device).abs()]
    theirs = [t.cpu().clone() for t in ours]

    y = mt.batch_norm(x, *ours, training=True, momentum=0.3)

    assert_close(y, F.batch_norm(x.cpu(), *theirs, training=True, momentum=0.3))
    assert_close(torch.stack(ours), torch.stack(theirs))


def test_zero_infinity_silences_only_the_sequence_that_is_too_short(device):
    x, results = tensor((4, 2, 3), device).requires_grad_(), []
    for module in (mt, F):
        loss = module.ctc_loss(x.log_softmax(2), torch.tensor([1, 1, 2]), (2, 4), (2, 1), 0, "none", zero_infinity=True)
        results.append([loss, *torch.autograd.grad(loss.sum(), x)])

    assert results[0][0][0] == 0 < results[0][0][1]
    for result, expected in zip(*results, strict=True):
        assert_close(result, expected)


def test_softmax_picks_pytorchs_axis_when_given_none():
    for shape in [(3,), (2, 3), (2, 3, 4), (2, 3, 4, 5)]:
        with pytest.warns(UserWarning, match="pass dim=") as caught:
            assert_close(mt.softmax(tensor(shape)), F.softmax(tensor(shape)))
        assert caught[0].filename == __file__


def twice(call, x):
    (dx,) = torch.autograd.grad(call(x.requires_grad_()).square().sum(), x, create_graph=True)
    dx.sum().backward()


X, W, C = tensor((2, 4, 6, 6)), tensor((3, 4, 3, 3)), tensor((4,)).abs()
REFUSED = {
    "keeps no indices": (mi.UnsupportedError, lambda: mt.max_pool2d(X, 2, return_indices=True)),
    "no kernel for torch.int8": (mi.UnsupportedError, lambda: mt.conv2d(X.char(), W.char())),
    "no kernel for torch.complex64": (mi.UnsupportedError, lambda: mt.conv2d(X.cfloat(), W.cfloat())),
    "no forward-mode": (mi.UnsupportedError, lambda: torch.func.jvp(lambda w: mt.conv2d(X, w), (W,), (W,))),
    "max_pool has no second": (mi.UnsupportedError, lambda: twice(lambda x: mt.max_pool2d(x, 2), X.clone())),
    "batch_norm has no second": (
        mi.UnsupportedError,
        lambda: twice(lambda x: mt.batch_norm(x, None, None, training=True), X.clone()),
    ),
    "have no gradient": (mi.UnsupportedError, lambda: mt.batch_norm(X, C.clone().requires_grad_(), C)),
    "pass both": (mi.ShapeError, lambda: mt.batch_norm(X, None, None)),
    "expected a tensor, not ndarray": (mi.DTypeError, lambda: mt.conv2d(X, W.numpy())),
    "weight is float32": (mi.DTypeError, lambda: mt.conv2d(X, W.float())),
    "must have 3 axes, or 2 if unbatched": (mi.ShapeError, lambda: mt.conv1d(X, W[0])),
    "does not fit 2 spatial axes": (mi.ShapeError, lambda: mt.conv2d(X, W, stride=(1, 1, 1))),
    '"same" at a stride of 1': (mi.ShapeError, lambda: mt.conv2d(X, W, stride=2, padding="same")),
    "x has 4 channels, but weight with groups=3": (mi.ShapeError, lambda: mt.conv2d(X, W, groups=3)),
    "stride must be at least 1": (mi.ShapeError, lambda: mt.conv2d(X.to("meta"), W.to("meta"), stride=0)),
}


@pytest.mark.parametrize("words", REFUSED)
def test_what_cannot_be_honoured_is_refused_by_name(words):
    error, call = REFUSED[words]

    with pytest.raises(error, match=words), mi.options(backend="reference"):
        call()


@pytest.mark.parametrize("activation", [None, "sigmoid"])
def test_the_gradient_rule_of_a_convolution_covers_its_epilogue(activation):
    def convolve(x, weight, bias, residual):
        return operator_for(mi.conv1d)(x, weight, bias, padding=1, residual=residual, activation=activation)

    shapes = [(2, 2, 4), (3, 2, 3), (3,), (2, 3, 4)]
    with mi.options(backend=OURS):
        assert gradcheck(convolve, [tensor(shape, seed=1).requires_grad_() for shape in shapes], fast_mode=True)


def test_an_activation_has_a_gradient_rule_that_keeps_its_parameters():
    x = tensor((9,)).requires_grad_()
    (dx,) = torch.autograd.grad(operator_for(mi.activation)(x, "leaky_relu", negative_slope=0.3).sum(), x)
    assert_close(dx, torch.autograd.grad(F.leaky_relu(x, 0.3).sum(), x)[0])
