"""Random problems on every backend, against PyTorch in float64.

Case n depends on n alone. `--cases 0:10000` runs a long sweep, and `--cases 1234:1235` repeats one case.
"""

import random

import numpy as np
import oracles
import pytest
import torch
import torch.nn.functional as F
from samples import several
from support import BACKENDS, FLOATS, TOLERANCES, assert_close, run, wide

import miopen_py as mi

pytestmark = pytest.mark.once


def pytest_generate_tests(metafunc):
    if "case" in metafunc.fixturenames:
        metafunc.parametrize("case", range(*map(int, metafunc.config.getoption("cases").split(":"))))


class Draw(random.Random):
    long_axes = 2  # that a case may have: kernels change their strategy with size

    def length(self):
        return self.choice([1, 1, 2, 3, 4, 5, 7, 8, 9, 16]) + self.extra()

    def extra(self):
        if self.long_axes and self.random() < 0.12:
            self.long_axes -= 1
            return self.choice([16, 24, 31, 48, 63, 128])
        return 0

    def each(self, count, *choices):
        return tuple(self.choice(choices) for _ in range(count))

    def flag(self):
        return self.random() < 0.5

    def array(self, shape, dtype, low=None):
        """Random values, lying in memory in a random way."""
        values = np.random.default_rng(self.getrandbits(32))
        rank, how = len(shape), self.choice(["plain"] * 6 + ["permuted", "sliced", "flipped", "broadcast", "offset"])
        order = [0, *range(2, rank), 1] if rank > 2 and self.flag() else list(range(rank))
        order = self.sample(order, rank) if how == "permuted" else order
        steps = self.each(rank, *{"sliced": (1, 2), "flipped": (1, -1)}.get(how, (1,)))
        stored = [1 if how == "broadcast" and self.flag() else n * abs(s) for n, s in zip(shape, steps, strict=True)]
        count = int(np.prod(stored)) + 1
        flat = values.integers(-20, 20, count) if "int" in dtype else values.standard_normal(count)
        flat = (flat if low is None else np.abs(flat) + low).astype(dtype)
        block = (flat[1:] if how == "offset" else flat[:-1]).reshape([stored[axis] for axis in order])
        block = block.transpose(np.argsort(order))[(*(slice(None, None, step) for step in steps), ...)]
        return np.broadcast_to(block, shape) if how == "broadcast" else block


def exact(array):
    return None if array is None else wide(array).contiguous()


def gradient(function, x, dy):
    x = exact(x).requires_grad_()
    return torch.autograd.grad(function(x), x, exact(dy))[0]


# Each of these returns the op, its arguments, its keywords, and what PyTorch makes of them.


def convolution(draw):
    rank, dtype, groups = draw.choice([1, 2, 2, 3]), draw.choice([*FLOATS, "int8"]), draw.choice([1, 1, 1, 2, 3, 8])
    channels, filters = (1, 1) if groups > 1 and draw.flag() else (draw.length(), draw.length())
    window, stride, dilation = (
        draw.each(rank, 1, 1, 2, 3, 3, 4),
        draw.each(rank, 1, 1, 2, 3),
        draw.each(rank, 1, 1, 2, 3),
    )
    padding = draw.each(rank, 0, 0, 1, 2, 4)
    pairs = tuple((pad, draw.choice([pad] * 7 + [0, 3])) for pad in padding)
    lengths = [
        max(d * (k - 1) + 1 - sum(p), 1) + draw.choice([0, 0, 1, 2, 5]) + draw.extra()
        for k, d, p in zip(window, dilation, pairs, strict=True)
    ]
    x = draw.array((draw.choice([1, 2, 3]), channels * groups, *lengths), dtype)
    w = draw.array((filters * groups, channels, *window), dtype)
    given = {"stride": stride, "padding": pairs, "dilation": dilation, "groups": groups}
    dy, result = draw.array(oracles.conv_shape(x.shape, w.shape, **given), dtype), "int32" if dtype == "int8" else dtype
    y, dx, dw = oracles.conv_and_gradients(x, w, dy, **given)
    match draw.choice(["forward", "fused", "data", "weights", "transposed", "bias"]):
        case "forward":
            return mi.conv, (x, w), given, y
        case "data":
            return mi.conv_backward_data, (dy, w, x.shape), given, dx
        case "weights":
            return mi.conv_backward_weights, (dy, x, w.shape), given, dw
        case "bias":
            return mi.conv_backward_bias, (dy,), {}, exact(dy).sum((0, *range(2, dy.ndim)))
        case "fused":
            bias, residual = draw.array(y.shape[1:2], result), draw.array(y.shape, result) if draw.flag() else None
            y = y + exact(bias).reshape(-1, *[1] * rank) + (0 if residual is None else exact(residual))
            return mi.conv, (x, w, bias), {**given, "residual": residual, "activation": "relu"}, y.relu()
    extra = tuple(draw.randrange(max(pair)) for pair in zip(stride, dilation, strict=True))
    given |= {"padding": tuple(min(p, d * (k - 1) // 2) for p, d, k in zip(padding, dilation, window, strict=True))}
    given |= {"output_padding": extra}
    bias = draw.array(x.shape[1:2], result) if draw.flag() else None
    expected = getattr(F, f"conv_transpose{rank}d")(exact(dy), exact(w), exact(bias), **given)
    return mi.conv_transpose, (dy, w, bias), given, expected


def softmax(draw):
    shape, dtype, log = [draw.length() for _ in range(draw.randint(1, 4))], draw.choice(FLOATS), draw.flag()
    axis = draw.randrange(-len(shape), len(shape))
    shape[axis] *= draw.choice([1, 1, 1, 33])
    x = draw.array(shape, dtype)
    y = (torch.log_softmax if log else torch.softmax)(exact(x), axis)
    if draw.flag():
        return mi.softmax, (x, axis), {"log": log}, y
    y, backward = y.numpy().astype(dtype), torch._log_softmax_backward_data if log else torch._softmax_backward_data
    return mi.softmax_backward, (x, y, axis), {"log": log}, backward(exact(x), exact(y), axis, torch.float64)


def batch_norm(draw):
    shape, dtype = [draw.length() + 1, *(draw.length() for _ in range(draw.randint(1, 4)))], draw.choice(FLOATS)
    kept = "float32" if "16" in dtype and draw.random() < 0.8 else dtype
    x, eps, wider = draw.array(shape, dtype), 0.1, "float64" if dtype == "float64" else "float32"
    scale, bias, mean, var = (draw.array(shape[1:2], kept, low) for low in (None, None, None, 0.5))
    kind = draw.choice(["inference", "training", "backward"])
    if kind == "inference":
        y = F.batch_norm(*map(exact, (x, mean, var, scale, bias)), eps=eps)
        return mi.batch_norm, (x, scale, bias, mean, var), {"eps": eps}, y
    leaves = [exact(array).requires_grad_() for array in (x, scale, bias)]
    y, saved_mean, saved_inv_std = torch.native_batch_norm(*leaves, None, None, True, 0.1, eps)
    if kind == "training":
        return mi.batch_norm_training, (x, scale, bias), {"eps": eps}, (y, saved_mean, saved_inv_std)
    dy, saved = draw.array(shape, dtype), (t.detach().numpy().astype(wider) for t in (saved_mean, saved_inv_std))
    return mi.batch_norm_backward, (dy, x, scale, *saved), {}, torch.autograd.grad(y, leaves, exact(dy))


def pooling(draw):
    rank, dtype, kind = draw.randint(1, 3), draw.choice(FLOATS), draw.choice(["max", "avg"])
    window = draw.each(rank, 1, 2, 2, 3, 3, 5)
    x = draw.array(
        (draw.choice([1, 2]), draw.length(), *(k + draw.choice([0, 1, 2, 5]) + draw.extra() for k in window)), dtype
    )
    given = {"stride": draw.each(rank, 1, 2, 3), "padding": tuple(draw.randint(0, k // 2) for k in window)}
    given |= {"ceil_mode": draw.random() < 0.2} | ({"count_include_pad": draw.flag()} if kind == "avg" else {})

    def pooled(x):
        return getattr(F, f"{kind}_pool{rank}d")(x, window, **given)

    y = pooled(exact(x))
    if draw.flag():
        return getattr(mi, f"{kind}_pool"), (x, window), given, y
    dy = draw.array(y.shape, dtype)
    return (
        getattr(mi, f"{kind}_pool_backward"),
        (dy, x if kind == "max" else x.shape, window),
        given,
        gradient(pooled, x, dy),
    )


def activation(draw):
    functions = {"relu": F.relu, "sigmoid": F.sigmoid, "tanh": F.tanh, "softplus": F.softplus, "abs": torch.abs}
    functions |= {"leaky_relu": F.leaky_relu, "elu": F.elu, "clipped_relu": F.relu6, "gelu": F.gelu, "silu": F.silu}
    kind, dtype = draw.choice(list(functions)), draw.choice(FLOATS)
    x = draw.array([draw.length() for _ in range(draw.randint(0, 4))], dtype)
    if draw.flag():
        return mi.activation, (x, kind), {}, functions[kind](exact(x))
    dy = draw.array(x.shape, dtype)
    return mi.activation_backward, (dy, x, kind), {}, gradient(functions[kind], x, dy)


FAMILIES = [convolution] * 4 + [softmax, batch_norm, pooling, activation]
LEAST_SHARES = {convolution: 0.13, softmax: 0.5, batch_norm: 0.4, pooling: 0.2, activation: 0.4}


def draw_case(case):
    return FAMILIES[case % len(FAMILIES)](Draw(case))


def test_backends_agree_with_pytorch(case):
    """Under "auto", a failure of MIOpen's is a warning, and so an error here."""
    op, arguments, keywords, expected = draw_case(case)
    print(
        op.__name__, [getattr(a, "dtype", "") for a in arguments], [getattr(a, "shape", a) for a in arguments], keywords
    )
    for backend in [*BACKENDS, "auto"]:
        print(backend)  # shown on a failure
        try:
            chosen = mi.plan(op, *arguments, backend=backend, **keywords).backend
        except mi.UnsupportedError as error:
            assert backend == "miopen" and "MIOpen failed" not in error.rule  # it may decline, not fail
            continue
        results = run(op, *arguments, backend=backend, ran_on=chosen if backend == "auto" else None, **keywords)
        for result, wanted in zip(several(results), several(expected), strict=True):
            scale = max(float(wanted.detach().abs().max()), 1)  # the inputs' size, where terms cancel
            assert_close(result, wanted, TOLERANCES.get(str(arguments[0].dtype), 0), scale)


@pytest.mark.vgpu
@pytest.mark.parametrize(("family", "least"), LEAST_SHARES.items(), ids=lambda value: getattr(value, "__name__", value))
def test_miopen_takes_its_share_under_auto(family, least):
    """A fault of ours that made MIOpen decline everything would otherwise pass, on our own kernels."""
    cases = [family(Draw(case)) for case in range(30)]
    backends = [mi.plan(op, *arguments, **keywords).backend for op, arguments, keywords, _ in cases]
    assert backends.count("miopen") >= least * len(cases), backends
