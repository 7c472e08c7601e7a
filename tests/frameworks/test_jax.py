"""miopen_py.jax, on JAX's default device, against JAX's own functions and their gradients."""

import functools
import importlib
import inspect
import logging

import numpy as np
import pytest
import support
import torch
from support import assert_close, imported, seeded

import miopen_py as mi

pytestmark = pytest.mark.once

jax = jnp = lax = mj = None


@pytest.fixture(autouse=True)
def loaded_exact_and_quick():
    """Imported only now, so that a run that leaves these tests out has none of JAX's threads."""
    global jax, jnp, lax, mj
    jax = imported("jax")
    jnp, lax, mj = jax.numpy, jax.lax, importlib.import_module("miopen_py.jax")
    backend = "reference" if jax.default_backend() == "cpu" else "hip"
    with jax.default_matmul_precision("highest"), mi.options(backend=backend):
        yield


def arrays(*shapes, dtype="float32"):
    return [jnp.asarray(seeded(shape, seed=seed), dtype) for seed, shape in enumerate(shapes)]


def per_channel(vector, x):
    return vector.reshape(-1, *[1] * (x.ndim - 2))


def normalized(x, axes):
    return (x - x.mean(axes, keepdims=True)) * lax.rsqrt(x.var(axes, keepdims=True) + 1e-5)


def conv(x, weight, bias):
    y = lax.conv_general_dilated(x, weight, (2, 1), [(1, 0), (1, 1)], feature_group_count=2)
    return y + per_channel(bias, x)


def conv_transpose(x, weight):
    return lax.conv_transpose(x, weight, (2,), "VALID", None, ("NCH", "OIH", "NCH"), transpose_kernel=True)


def batch_norm(x, scale, bias, mean, root):
    scale, bias, mean, var = (per_channel(vector, x) for vector in (scale, bias, mean, root**2))
    return (x - mean) * lax.rsqrt(var + 1e-5) * scale + bias


def group_norm(x, weight, bias):
    y = normalized(x.reshape(len(x), 2, -1), 2).reshape(x.shape)
    return jax.nn.silu(y * per_channel(weight, x) + per_channel(bias, x))


def lstm(x, weight_ih, weight_hh, h, c):
    def step(state, row):
        i, f, g, o = jnp.split(row @ weight_ih.T + state[0] @ weight_hh.T, 4, 1)
        c = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
        h = jax.nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    (h, c), y = lax.scan(step, (h[0], c[0]), x)
    return y, h[None], c[None]


def rnn(x, weight_ih, weight_hh):
    h, y = lax.scan(lambda h, row: (jnp.tanh(row @ weight_ih.T + h @ weight_hh.T),) * 2, jnp.zeros((2, 3)), x)
    return y, h[None]


def pooled(x, start, combine):
    return lax.reduce_window(x, start, combine, (1, 1, 2, 2), (1, 1, 2, 2), "VALID")


X = (2, 4, 5, 6)
# Ours, JAX's own, and the shapes of their arguments.
SMOOTH = {
    "conv": (
        lambda *a: mj.conv2d(*a, stride=(2, 1), padding=[(1, 0), 1], groups=2),
        conv,
        [X, (6, 2, 3, 2), (6,)],
    ),
    "conv_transpose": (lambda *a: mj.conv_transpose(*a, stride=2), conv_transpose, [(2, 4, 5), (4, 3, 3)]),
    "softmax": (lambda x: mj.softmax(x, 1), lambda x: jax.nn.softmax(x, 1), [X]),
    "log_softmax": (lambda x: mj.softmax(x, log=True), lambda x: jax.nn.log_softmax(x), [(3, 7)]),
    "avg_pool": (lambda x: mj.avg_pool(x, 2), lambda x: pooled(x, 0.0, lax.add) / 4, [X]),
}
CASES = {
    **SMOOTH,
    "fused conv": (
        lambda x, w, r: mj.conv(x, w, residual=r, padding="same", activation="tanh"),
        lambda x, w, r: jnp.tanh(lax.conv(x, w, (1, 1), "SAME") + r),
        [X, (4, 4, 2, 3), X],
    ),
    "max_pool": (lambda x: mj.max_pool(x, 2), lambda x: pooled(x, -np.inf, lax.max), [X]),
    "activation": (lambda x: mj.activation(x, "elu", alpha=0.5), lambda x: jax.nn.elu(x, 0.5), [X]),
    "reduce": (lambda x: mj.reduce(x, "max", (0, 2)), lambda x: x.max((0, 2)), [X]),
    "batch_norm": (lambda *a: mj.batch_norm(*a[:4], a[4] ** 2), batch_norm, [X, *[(4,)] * 4]),
    "batch_norm_training": (
        lambda *a: mj.batch_norm_training(*a)[0],
        lambda x, scale, bias: normalized(x, (0, 2, 3)) * per_channel(scale, x) + per_channel(bias, x),
        [X, (4,), (4,)],
    ),
    "layer_norm": (lambda x, w: mj.layer_norm(x, 6, w), lambda x, w: normalized(x, 3) * w, [X, (6,)]),
    "rms_norm": (
        lambda x: mj.rms_norm(x, 6, eps=0.1),
        lambda x: x * lax.rsqrt((x**2).mean(3, keepdims=True) + 0.1),
        [X],
    ),
    "group_norm": (lambda x, *a: mj.group_norm(x, 2, *a, activation="silu"), group_norm, [X, (4,), (4,)]),
    "instance_norm": (lambda x: mj.instance_norm(x), lambda x: normalized(x, (2, 3)), [X]),
    "lstm": (lambda x, *a: mj.lstm(x, [a[:2]], a[2:]), lstm, [(5, 2, 4), (12, 4), (12, 3), (1, 2, 3), (1, 2, 3)]),
    "rnn": (lambda x, *weights: mj.rnn(x, [weights]), rnn, [(5, 2, 4), (3, 4), (3, 3)]),
}


def with_gradients(function):
    def both(*arguments):
        results, pull_back = jax.vjp(function, *arguments)
        dys = jax.tree.map(lambda y: jnp.asarray(seeded(y.shape, seed=9), y.dtype), results)
        return results, pull_back(dys)

    return both


def assert_all_close(results, expected, tolerance=1e-4):
    for result, wanted in zip(jax.tree.leaves(results), jax.tree.leaves(expected), strict=True):
        assert isinstance(result, jax.Array) and result.dtype == wanted.dtype
        assert_close(np.asarray(result), np.asarray(wanted), tolerance)


def test_it_has_every_op_with_its_signature():
    ops = [name for name in mi.__all__ if "backend" in getattr(getattr(mi, name), "__annotations__", ())]

    assert set(mj.__all__) == set(ops) - {"options", "Plan"}
    assert all(inspect.signature(getattr(mj, name)) == inspect.signature(getattr(mi, name)) for name in mj.__all__)


@pytest.mark.parametrize("name", CASES)
def test_results_and_gradients_under_jit_and_vmap(name):
    ours, theirs, (first, *others) = CASES[name]
    batch, axes = arrays((3, *first), *others), (0, *[None] * len(others))

    results, expected = (jax.jit(jax.vmap(with_gradients(f), axes))(*batch) for f in (ours, theirs))

    assert_all_close(results, expected)


@pytest.mark.parametrize("name", SMOOTH)
def test_second_derivatives_with_no_jit(name):
    ours, theirs, shapes = SMOOTH[name]

    results, expected = with_gradients(with_gradients(ours)), jax.jit(with_gradients(with_gradients(theirs)))

    assert_all_close(results(*arrays(*shapes)), expected(*arrays(*shapes)))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_the_default_backend_runs_only_the_gradients_that_are_asked_for(dtype, caplog):
    x, weight = arrays((2, 4, 8, 8), (8, 4, 3, 3), dtype=dtype)

    def loss(convolve, weight, x):
        return jnp.sin(convolve(x, weight).astype("float32") / 8).sum()

    with caplog.at_level(logging.INFO, "miopen_py"), mi.options(backend="auto", workspace_limit=1 << 30):
        result = jax.jit(jax.grad(functools.partial(loss, mj.conv2d)))(weight, x).block_until_ready()

    native = functools.partial(lax.conv, window_strides=(1, 1), padding="VALID")
    assert_close(np.asarray(result), jax.grad(loss, 1)(native, weight.astype("float32"), x.astype("float32")))
    decisions = [record.args for record in caplog.records if record.name == "miopen_py"]
    assert [op for op, *_ in decisions] == ["conv2d", "conv_backward_weights"]
    assert decisions[0][2] == support.BACKENDS[0]


def test_a_gradient_has_its_operands_dtype():
    x, bias = arrays(X, (6,), dtype="bfloat16")

    dbias = jax.grad(lambda bias: mj.layer_norm(x, 6, None, bias).astype("float32").sum())(bias)

    assert_all_close(dbias, jnp.full_like(bias, 40), 0)


def test_running_statistics_come_back_as_more_results():
    x, scale, bias, mean, var = arrays(X, *[(4,)] * 4)
    before = np.array(mean)

    train = jax.jit(lambda momentum: mj.batch_norm_training(x, scale, bias, mean, var, momentum=momentum))
    for momentum in (0.25, 0.5):
        *_, new_mean, new_var = train(momentum)
        batch = x.mean((0, 2, 3)), x.var((0, 2, 3), ddof=1)
        expected = [(1 - momentum) * old + momentum * new for old, new in zip((mean, var), batch, strict=True)]
        assert_all_close([new_mean, new_var], expected)
    assert np.array_equal(mean, before)


@pytest.mark.parametrize("are_traced", [False, True])
def test_labels_and_lengths_may_be_traced(are_traced):
    (x,), integers = arrays((6, 2, 5)), ([[1, 2, 2], [3, 1, 0]], [6, 4], [3, 2])

    def loss(x, *traced):
        return mj.ctc_loss(mj.softmax(x, log=True), *(traced or integers)).sum()

    value, gradient = jax.jit(jax.value_and_grad(loss))(x, *(map(jnp.array, integers) if are_traced else ()))

    wide = support.wide(x).requires_grad_()
    expected = torch.nn.functional.ctc_loss(wide.log_softmax(2), *map(torch.tensor, integers), reduction="sum")
    assert_close(np.asarray(value), expected)
    assert_close(np.asarray(gradient), torch.autograd.grad(expected, wide)[0])


def test_indices_and_empty_arrays():
    x, weight = arrays(X, (3, 4, 1, 1))

    assert_all_close(jax.jit(lambda x: mj.reduce(x, "argmax", 2))(x), x.argmax(2), 0)
    assert_all_close(jax.grad(lambda x: x.ravel()[mj.reduce(x, "argmin")])(x), jax.grad(jnp.min)(x), 0)
    assert_all_close(jax.grad(lambda weight: mj.conv(x[:0], weight).sum())(weight), 0 * weight, 0)


def twice(function):
    return jax.grad(lambda x: jax.grad(lambda x: jnp.sin(function(x)).sum())(x).sum())


REFUSED = {
    r"as in Flax, pass weight.transpose\(3, 2, 0, 1\)\.": lambda x: mj.conv2d(x, jnp.ones((2, 2, 4, 8))),
    r"pass x.transpose\(0, 3, 1, 2\)": lambda x: mj.conv2d(x, jnp.ones((3, 3, 6, 8))),
    r"(?s)window spans.*as in Flax": lambda x: mj.conv2d(x, jnp.ones((4, 4, 4, 64))),
    "stride is traced": lambda x: mj.max_pool(x, 2, stride=x.sum().astype(int)),
    "Leave out `out`": lambda x: mj.softmax(x, out=x),
    "x: expected a JAX or NumPy array": lambda x: mj.softmax([1.0]),
    "backend must be one of": lambda x: mj.softmax(x, backend="cuda"),
    "max_pool has no second one": lambda x: twice(lambda x: mj.max_pool(x, 2))(x),
    "lengths": lambda x: mj.rnn(x[0], [[jnp.ones((3, 6)), jnp.ones((3, 3))]], lengths=[9] * 5),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_wrong_call_is_refused_while_it_is_traced(message):
    with pytest.raises(mi.Error, match=message):
        jax.eval_shape(REFUSED[message], *arrays(X))


@pytest.mark.hardware
def test_on_a_gpu_a_warm_call_plans_nothing_and_copies_nothing_to_the_host(monkeypatch):
    if jax.default_backend() == "cpu":
        pytest.skip("needs JAX with a GPU")
    ours, theirs, shapes = CASES["conv"]

    def late(function):
        """Its input is ready only after a long product, and its result is used at once."""

        def run(x, *others):
            matrix = jnp.eye(4096) + 0 * x.sum()
            return 2 * function(x * jnp.sign((matrix @ matrix @ matrix).sum()), *others)

        return jax.jit(with_gradients(run))

    run = late(ours)
    jax.block_until_ready(run(*arrays(*shapes)))
    monkeypatch.setattr(type(support.GPU), "transfer", None)
    monkeypatch.setattr("miopen_py.engine.choose.choose", None)

    others = [array + 1 for array in arrays(*shapes)]
    assert_all_close(run(*others), late(theirs)(*others))
