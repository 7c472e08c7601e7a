"""Random problems, with what PyTorch makes of them. Case n depends on n alone."""

import inspect
import math
import random
from typing import NamedTuple

import ml_dtypes
import numpy as np
import oracles
import torch
import torch.nn.functional as F
from support import FLOATS, wide

import miopen_py as mi
from miopen_py.ops.recurrent.problem import weight_shapes
from miopen_py.ops.reduce.problem import KINDS

DATA = ["normal"] * 3 + ["positive", "large mean", "wide", "near overflow", "infinite", "outlier"]
AWKWARD_CHANNELS = [6, 10, 12, 14, 18, 20, 22, 30]
BLOCKS = [32, 64, 128, 256, 256, 256, 512, 768, 1024, 2048, 4096, 8192]  # the sizes at which some kernel changes
GATE_BIASES = [0, 7.7, -7.7, 11.5, -12, -12, 20, -20]
MAX_ELEMENTS = 50_000


class Case(NamedTuple):
    op: object
    arguments: tuple
    keywords: dict
    expected: object
    # The size of the terms that may cancel in a result: a number, an array with one for each element, or a tuple with
    # one for each result. With None, each element must be right in itself.
    scale: object = 1.0

    def with_arrays(self, function):
        """The op's arguments by name, with each array passed through the function."""
        given = inspect.signature(self.op).bind(*self.arguments, **self.keywords).arguments

        def changed(value):
            if isinstance(value, list):
                return [changed(item) for item in value]
            return function(value) if isinstance(value, np.ndarray) else value

        return {name: changed(value) for name, value in given.items()}


class Draw(random.Random):
    def __init__(self, case):
        super().__init__(case)
        self.data = self.choice(DATA)
        self.mid_size = self.random() < 0.1
        self.long_axes = 2  # that a case may have: kernels change their strategy with size

    def length(self):
        return self.choice([1, 1, 2, 3, 4, 5, 7, 8, 9, 16]) + self.extra()

    def channels(self):
        return self.choice(AWKWARD_CHANNELS) if self.random() < 0.3 else self.length()

    def extra(self):
        if self.long_axes and self.random() < (0.6 if self.mid_size else 0.12):
            self.long_axes -= 1
            return self.choice([16, 24, 31, 48, 63, 128])
        return 0

    def stretched(self, shape, most=BLOCKS[-1], axes=None, room=MAX_ELEMENTS):
        """Often, one of these axes gets a length near a block's size. The others shrink to make room for it."""
        if not shape or (self.random() < 0.6 and self.data != "outlier"):
            return list(shape)
        axis = self.choice(axes or range(len(shape)))
        length = self.choice([size for size in BLOCKS if size <= most]) + self.choice([-1, 0, 1, 1, 2, 4, 8, 64])
        others = [*shape[:axis], *shape[axis + 1 :]]
        while math.prod(others) * length > room and max(others) > 2:
            others[others.index(max(others))] = (max(others) + 1) // 2
        return [*others[:axis], length, *others[axis:]]

    def each(self, count, *choices):
        return tuple(self.choice(choices) for _ in range(count))

    def flag(self):
        return self.random() < 0.5

    def values(self, count, dtype, hard, limit):
        """`hard` is for the one operand that gets this case's hard data. `limit` is where its sums would overflow."""
        generator = np.random.default_rng(self.getrandbits(32))
        if "int" in dtype:
            return generator.integers(-20, 20, count)
        normal = generator.standard_normal(count)
        match self.data if hard or self.data == "positive" else "normal":
            case "positive":
                return generator.uniform(0.75, 1, count)
            case "large mean":
                return normal + (30 if "16" in dtype else 3000)
            case "wide":
                return 8 * normal
            case "near overflow":
                return generator.uniform(-0.5, 1, count) * min(float(ml_dtypes.finfo(dtype).max), limit)
            case "infinite":
                normal[generator.integers(count, size=2)] = generator.choice([np.inf, -np.inf], 2)
        return normal

    def array(self, shape, dtype, low=None, hard=False, limit=1e15):
        """Random values, lying in memory in a random way."""
        rank, how = len(shape), self.choice(["plain"] * 6 + ["permuted", "sliced", "flipped", "broadcast", "offset"])
        order = [0, *range(2, rank), 1] if rank > 2 and self.flag() else list(range(rank))
        order = self.sample(order, rank) if how == "permuted" else order
        steps = self.each(rank, *{"sliced": (1, 2), "flipped": (1, -1)}.get(how, (1,)))
        stored = [1 if how == "broadcast" and self.flag() else n * abs(s) for n, s in zip(shape, steps, strict=True)]
        flat = self.values(int(np.prod(stored)) + 1, dtype, hard, limit)
        flat = (flat if low is None else np.abs(flat) + low).astype(dtype)
        block = (flat[1:] if how == "offset" else flat[:-1]).reshape([stored[axis] for axis in order])
        block = block.transpose(np.argsort(order))[(*(slice(None, None, step) for step in steps), ...)]
        if hard and self.data == "outlier" and "int" not in dtype:  # often first, since sums start there
            place = tuple(self.choice([0, length - 1, self.randrange(length)]) for length in block.shape)
            place = (0,) * rank if self.flag() else place
            block[place] = self.choice([-1, 1]) * (1000 if dtype == "float16" else 3e4)
        return np.broadcast_to(block, shape) if how == "broadcast" else block


def exact(array):
    return None if array is None else wide(array).contiguous()


def largest(array):
    values = wide(array).abs().numpy()
    return float(values.max(initial=0, where=np.isfinite(values)))


def gradient(function, x, dy):
    x = exact(x).requires_grad_()
    return torch.autograd.grad(function(x), x, exact(dy))[0]


def convolution(draw):
    rank, dtype, groups = draw.choice([1, 2, 2, 3]), draw.choice([*FLOATS, "int8"]), draw.choice([1, 1, 1, 2, 3, 8])
    channels, filters = (1, 1) if groups > 1 and draw.flag() else (draw.channels(), draw.channels())
    window, stride, dilation = (
        draw.each(rank, 1, 1, 2, 3, 3, 4),
        draw.each(rank, 1, 1, 2, 3),
        draw.each(rank, 1, 1, 2, 3),
    )
    padding = draw.each(rank, 0, 0, 1, 2, 4)
    pairs = tuple((pad, draw.choice([pad] * 7 + [0, 3])) for pad in padding)
    shortest = [max(d * (k - 1) + 1 - sum(p), 1) for k, d, p in zip(window, dilation, pairs, strict=True)]
    sizes = [channels, filters, *(least + draw.choice([0, 0, 1, 2, 5]) + draw.extra() for least in shortest)]
    channels, filters, *lengths = draw.stretched(sizes, most=256) if groups == 1 else sizes
    lengths = list(map(max, lengths, shortest))
    kind = draw.choice(["forward", "fused", "data", "weights", "transposed", "bias"])
    hard_x = kind in ("forward", "fused", "weights")
    x = draw.array((draw.choice([1, 2, 3]), channels * groups, *lengths), dtype, hard=hard_x)
    w = draw.array((filters * groups, channels, *window), dtype)
    given = {"stride": stride, "padding": pairs, "dilation": dilation, "groups": groups}
    dy = draw.array(oracles.conv_shape(x.shape, w.shape, **given), dtype, hard=not hard_x)
    result, scale = "int32" if dtype == "int8" else dtype, largest(x if hard_x else dy)
    y, dx, dw = oracles.conv_and_gradients(x, w, dy, **given)
    match kind:
        case "forward":
            return Case(mi.conv, (x, w), given, y, scale)
        case "data":
            return Case(mi.conv_backward_data, (dy, w, x.shape), given, dx, scale)
        case "weights":
            return Case(mi.conv_backward_weights, (dy, x, w.shape), given, dw, scale)
        case "bias":
            return Case(mi.conv_backward_bias, (dy,), {}, exact(dy).sum((0, *range(2, dy.ndim))), scale)
        case "fused":
            bias, residual = draw.array(y.shape[1:2], result), draw.array(y.shape, result) if draw.flag() else None
            y = y + exact(bias).reshape(-1, *[1] * rank) + (0 if residual is None else exact(residual))
            return Case(mi.conv, (x, w, bias), {**given, "residual": residual, "activation": "relu"}, y.relu(), scale)
    extra = tuple(draw.randrange(max(pair)) for pair in zip(stride, dilation, strict=True))
    given |= {"padding": tuple(min(p, d * (k - 1) // 2) for p, d, k in zip(padding, dilation, window, strict=True))}
    given |= {"output_padding": extra}
    bias = draw.array(x.shape[1:2], result) if draw.flag() else None
    expected = getattr(F, f"conv_transpose{rank}d")(exact(dy), exact(w), exact(bias), **given)
    return Case(mi.conv_transpose, (dy, w, bias), given, expected, scale)


def softmax(draw):
    shape, dtype, log = [draw.length() for _ in range(draw.randint(1, 4))], draw.choice(FLOATS), draw.flag()
    axis, is_forward = draw.randrange(-len(shape), len(shape)), draw.flag()
    shape[axis] *= draw.choice([1, 1, 1, 33])
    shape = draw.stretched(shape)
    x = draw.array(shape, dtype, hard=is_forward or draw.data == "wide", limit=np.inf)
    y = (torch.log_softmax if log else torch.softmax)(exact(x), axis)
    if is_forward:
        return Case(mi.softmax, (x, axis), {"log": log}, y, 1.0 if log else None)
    y, backward = y.numpy().astype(dtype), torch._log_softmax_backward_data if log else torch._softmax_backward_data
    dy = draw.array(shape, dtype, hard=True)
    dx = backward(exact(dy), exact(y), axis, torch.float64)
    return Case(mi.softmax_backward, (dy, y, axis), {"log": log}, dx, largest(dy))


def batch_norm(draw):
    shape = draw.stretched([draw.length() + 1, draw.channels(), *(draw.length() for _ in range(draw.randint(0, 3)))])
    dtype, kind = draw.choice(FLOATS), draw.choice(["inference", "training", "backward"])
    kept = "float32" if "16" in dtype and draw.random() < 0.8 else dtype
    hard_dy = kind == "backward" and draw.data not in ("large mean", "outlier")
    x, eps, wider = draw.array(shape, dtype, hard=not hard_dy), 0.1, "float64" if dtype == "float64" else "float32"
    scale, bias, mean, var = (draw.array(shape[1:2], kept, low) for low in (None, None, None, 0.5))
    if kind == "inference":
        y = F.batch_norm(*map(exact, (x, mean, var, scale, bias)), eps=eps)
        size = np.full(shape, 4.0) if draw.data == "outlier" else 1.0
        return Case(mi.batch_norm, (x, scale, bias, mean, var), {"eps": eps}, y, size)
    # Even in float64, PyTorch's own rounding would show in a channel of huge and equal values.
    first = exact(x)[(slice(1), slice(None), *[slice(1)] * (x.ndim - 2))].nan_to_num(0, 0, 0)
    y, saved_mean, saved_inv_std = torch.native_batch_norm(
        exact(x) - first, exact(scale), exact(bias), None, None, True, 0.1, eps
    )
    saved_mean += first.flatten()
    if kind == "training":  # a mean of 3000 is itself rounded by 1e-4 in float32
        size = 100 if draw.data == "large mean" and dtype != "float16" else 1
        if draw.data == "outlier":
            sizes = (1 + saved_mean.abs()) * saved_inv_std * exact(scale).abs() + exact(bias).abs()
            size = sizes.reshape(-1, *[1] * (x.ndim - 2)).numpy(), 1, 1
        return Case(mi.batch_norm_training, (x, scale, bias), {"eps": eps}, (y, saved_mean, saved_inv_std), size)
    dy = draw.array(shape, dtype, hard=hard_dy)
    saved = [statistic.detach().numpy().astype(wider) for statistic in (saved_mean, saved_inv_std)]
    gradients = torch.ops.aten.native_batch_norm_backward(
        *map(exact, (dy, x, scale, None, None, *saved)), True, eps, [True] * 3
    )
    return Case(mi.batch_norm_backward, (dy, x, scale, *saved), {}, gradients, largest(dy) * dy[:, 0].size ** 0.5)


def pooling(draw):
    rank, dtype, kind = draw.randint(1, 3), draw.choice(FLOATS), draw.choice(["max", "avg"])
    window, is_forward = draw.each(rank, 1, 2, 2, 3, 3, 5), draw.flag()
    lengths = [k + draw.choice([0, 1, 2, 5]) + draw.extra() for k in window]
    batch, channels, *lengths = draw.stretched([draw.choice([1, 2]), draw.channels(), *lengths], most=1024)
    x = draw.array((batch, channels, *map(max, lengths, window)), dtype, hard=is_forward or kind == "max")
    window = x.shape[2:] if draw.random() < 0.15 else window
    given = {"stride": draw.each(rank, 1, 2, 3), "padding": tuple(draw.randint(0, min(k // 2, 2)) for k in window)}
    given |= {"ceil_mode": draw.random() < 0.2} | ({"count_include_pad": draw.flag()} if kind == "avg" else {})

    def pooled(x):
        return getattr(F, f"{kind}_pool{rank}d")(x, window, **given)

    y = pooled(exact(x))
    if is_forward:
        return Case(getattr(mi, f"{kind}_pool"), (x, window), given, y, largest(x) if kind == "avg" else None)
    dy = draw.array(y.shape, dtype, hard=True)
    arguments = (dy, x if kind == "max" else x.shape, window)
    return Case(getattr(mi, f"{kind}_pool_backward"), arguments, given, gradient(pooled, x, dy), largest(dy))


def activation(draw):
    functions = {"relu": F.relu, "sigmoid": F.sigmoid, "tanh": F.tanh, "abs": torch.abs, "leaky_relu": F.leaky_relu}
    functions |= {"elu": F.elu, "clipped_relu": F.relu6, "gelu": F.gelu, "silu": F.silu}
    functions |= {"softplus": lambda x: F.softplus(x, threshold=50)}
    kind, dtype = draw.choice(list(functions)), draw.choice(FLOATS)
    x = draw.array(draw.stretched([draw.length() for _ in range(draw.randint(0, 4))]), dtype, hard=True, limit=np.inf)
    if draw.flag():
        return Case(mi.activation, (x, kind), {}, functions[kind](exact(x)), 1.0 if kind == "gelu" else None)
    dy = draw.array(x.shape, dtype)
    dy = np.asarray(1024 * dy, dtype) if draw.data == "wide" else dy  # as with a loss scale
    cancels = kind in ("sigmoid", "tanh", "gelu", "silu")  # in PyTorch too
    return Case(
        mi.activation_backward, (dy, x, kind), {}, gradient(functions[kind], x, dy), largest(dy) if cancels else None
    )


def norm(draw):
    kind, dtype = draw.choice(["layer", "rms", "group", "instance"]), draw.choice(FLOATS)
    shape, is_forward = (
        [draw.length(), draw.channels(), *(draw.length() for _ in range(draw.randint(0, 3)))],
        draw.flag(),
    )
    shape += [3] if kind == "instance" and np.prod(shape[2:]) == 1 else []
    shape, eps = draw.stretched(shape, axes=[0, 1, len(shape) - 1, len(shape) - 1]), 0.1
    features = tuple(shape[draw.choice([-1, draw.randrange(len(shape))]) :]) if kind in ("layer", "rms") else shape[1:2]
    groups = draw.choice([count for count in range(1, shape[1] + 1) if shape[1] % count == 0])
    between = {"group": [groups], "instance": []}.get(kind, [features])
    fused = {"activation": "silu"} if kind == "group" and draw.flag() else {}
    hard_dy = not is_forward and draw.data != "large mean" and (draw.data != "outlier" or draw.flag())
    x, dy = draw.array(shape, dtype, hard=not hard_dy), draw.array(shape, dtype, hard=hard_dy)
    kept = "float32" if "16" in dtype and draw.flag() else dtype
    weight, bias = (draw.array(features, kept) if draw.random() < 0.8 else None for _ in range(2))
    bias = None if kind == "rms" else bias

    count = {"group": shape[0] * groups, "instance": shape[0] * shape[1]}.get(kind, x.size // math.prod(features))
    spread = features if kind in ("layer", "rms") else (-1, *[1] * (len(shape) - 2))

    def function(x, weight, bias):
        sets = x.reshape(count, -1)  # F.group_norm itself loses digits at a large mean, in float64 too
        y = (F.rms_norm if kind == "rms" else F.layer_norm)(sets, sets.shape[1:], eps=eps)
        y = y.reshape(shape) * weight.view(spread) + bias.view(spread)
        return F.silu(y) if fused else y

    parameters = np.ones(features) if weight is None else weight, np.zeros(features) if bias is None else bias
    y, *gradients = oracles.with_gradients(function, [x, *parameters], dy)
    size, keywords = 100 if draw.data == "large mean" and dtype == "float64" else 1, {"eps": eps, **fused}
    if is_forward:
        if draw.data == "outlier":  # it makes the other results of its set small, and they must still be right
            sets = exact(x).reshape(count, -1).numpy()
            sizes = (1 + abs(sets.mean(1, keepdims=True))) / np.sqrt(sets.var(1, keepdims=True) + eps)
            gain, offset = (exact(vector).abs().view(spread).numpy() for vector in parameters)
            size = np.broadcast_to(sizes, sets.shape).reshape(shape) * gain + offset
        arguments = (x, *between, weight, *[bias] * (kind != "rms"))
        return Case(getattr(mi, f"{kind}_norm"), arguments, keywords, y, size)
    arguments, expected = (dy, x, *between, weight, *[bias] * (kind == "group")), gradients[: 2 if kind == "rms" else 3]
    return Case(getattr(mi, f"{kind}_norm_backward"), arguments, keywords, tuple(expected), 10 * size * largest(dy))


def reduction(draw):
    shape = draw.stretched([draw.length() for _ in range(draw.randint(0, 5))])
    dtype, kind = draw.choice(FLOATS), draw.choice(KINDS)
    axis = tuple(index for index in range(-len(shape), 0) if draw.flag()) or None
    x, keywords = draw.array(shape, dtype, hard=kind != "prod"), {"keepdims": draw.flag()}
    if kind == "prod":  # whose partial products would overflow in an order of their own
        x = np.asarray(np.sign(x) * (1 + x / np.sqrt(4 * x.size)), dtype)

    def function(x):
        return oracles.reduce(x, kind, axis, **keywords)

    y = function(exact(x))
    if kind.startswith("arg") or draw.flag():
        return Case(mi.reduce, (x, kind, axis), keywords, y, largest(x) * (x.size / y.numel()) ** 0.5)
    dy = draw.array(y.shape, dtype)
    return Case(mi.reduce_backward, (dy, x, kind, axis), keywords, gradient(function, x, dy), 0.0)


def linear(draw):
    shape = draw.stretched([*(draw.length() for _ in range(draw.randint(0, 3))), draw.channels()], most=1024)
    dtype, features = draw.choice(FLOATS), draw.channels()
    x, weight = draw.array(shape, dtype, hard=True, limit=1e3), draw.array((features, shape[-1]), dtype)
    bias, other = draw.array((features,), dtype), draw.array((*shape[:-1], features), dtype)
    if draw.flag():
        y = F.linear(exact(x), exact(weight), exact(bias)) + exact(other)
        return Case(mi.linear, (x, weight, bias), {"residual": other}, y, largest(x) * largest(weight))
    _, *gradients = oracles.with_gradients(F.linear, [x, weight, bias], other)
    return Case(mi.linear_backward, (other, x, weight), {}, tuple(gradients), largest(x) * largest(other))


def elementwise(draw):
    shape = draw.stretched([draw.length() for _ in range(draw.randint(0, 5))])
    dtype, kind = draw.choice(FLOATS), draw.choice(list(oracles.ELEMENTWISE))
    shapes = [[draw.choice([n, n, 1]) for n in shape[draw.choice([0, 0, 1, 2]) :]] for _ in "ab"]
    a, b = draw.array(shapes[0], dtype, hard=True), draw.array(shapes[1], dtype, low=0.5 if kind == "div" else None)
    dy = draw.array(np.broadcast_shapes(*shapes), dtype)
    y, *gradients = oracles.with_gradients(oracles.ELEMENTWISE[kind], [a, b], dy)
    if draw.flag():
        return Case(mi.elementwise, (a, b, kind), {}, y, None)
    size = largest(dy) * (max(largest(a), largest(b)) if kind in ("mul", "div") else 1)
    return Case(mi.elementwise_backward, (dy, a, b, kind), {}, tuple(gradients), size)


def dropout(draw):
    """PyTorch has no such mask, so it is the reference's for a vector of ones."""
    shape = draw.stretched([draw.channels() for _ in range(draw.randint(0, 4))])
    x, p, seed = draw.array(shape, draw.choice(FLOATS), hard=True), draw.choice([0, 0.1, 0.5, 1]), draw.getrandbits(64)
    factors = mi.dropout(np.ones(x.size), p, seed=seed, backend="reference").reshape(shape)
    return Case(draw.choice([mi.dropout, mi.dropout_backward]), (x, p), {"seed": seed}, exact(x) * exact(factors), None)


def response_norm(draw):
    shape = draw.stretched([draw.length(), draw.channels(), *(draw.length() for _ in range(draw.randint(1, 3)))])
    dtype, size = draw.choice(FLOATS), draw.choice([1, 2, 3, 5, 5, 8])
    x, dy = draw.array(shape, dtype, hard=True, limit=1e9), draw.array(shape, dtype)
    keywords = {"alpha": draw.choice([1e-4, 0.5]), "beta": draw.choice([0.5, 0.75]), "k": draw.choice([1, 2])}
    y, dx = oracles.with_gradients(lambda x: F.local_response_norm(x, size, **keywords), [x], dy)
    if draw.flag():
        return Case(mi.local_response_norm, (x, size), keywords, y, None)
    return Case(mi.local_response_norm_backward, (dy, x, size), keywords, dx, largest(dy))


def attention(draw):
    """v gets the hard data. In q or k it would make the softmax ill-conditioned."""
    dtype, batch, key_heads, group = draw.choice(FLOATS), *draw.each(3, 1, 1, 2, 3)
    (queries, keys), width = draw.stretched([draw.length(), draw.length()], most=256), draw.channels()
    of_q, of_k, value_width = (batch, key_heads * group, queries), (batch, key_heads, keys), draw.choice([width, 8])
    q, k = draw.array((*of_q, width), dtype), draw.array((*of_k, width), dtype)
    v, dy = (
        draw.array((*of_k, value_width), dtype, hard=draw.data != "infinite"),
        draw.array((*of_q, value_width), dtype),
    )
    added = draw.array([draw.choice([n, 1]) for n in (*of_q, keys)[draw.randrange(4) :]], dtype)
    arguments = q, k, v, draw.choice([None, added, added > -0.5])
    keywords = {"causal": draw.flag(), "scale": draw.choice([None, None, -0.2])}
    y, *gradients = oracles.attention(dy, *arguments, **keywords)
    if draw.flag():
        return Case(mi.attention, arguments, keywords, y, largest(v))
    terms = largest(dy) * largest(v)
    return Case(mi.attention_backward, (dy, *arguments), keywords, tuple(gradients), (terms, terms, largest(dy)))


def recurrent(draw):
    cell, dtype = draw.choice(["lstm", "lstm", "gru", "tanh", "relu"]), draw.choice(FLOATS)
    sizes = [draw.choice([1, 2, 5]), draw.length(), draw.channels(), draw.channels()]
    steps, batch, width, hidden = draw.stretched(sizes, most=256, axes=[0, 0, 1, 2, 3], room=5000)
    is_saturated = draw.data not in ("normal", "positive") and cell != "relu"
    layers, directions, has_bias = draw.choice([1, 2, 3]), draw.choice([1, 2]), draw.flag() or is_saturated
    lengths = [draw.randint(1, steps) for _ in range(batch)] if draw.flag() else None
    keywords = {"bidirectional": directions == 2, "batch_first": draw.flag(), "lengths": lengths}
    is_forward = draw.flag() or (cell == "relu" and "16" in dtype)  # where rounding moves values across the kink
    draw.data = "positive" if draw.data == "positive" and steps <= 5 else "saturated" if is_saturated else "normal"
    gate_biases = draw.each({"lstm": 4, "gru": 3}.get(cell, 1), *(GATE_BIASES if is_saturated else [0]))

    def unit(inputs):
        shapes = weight_shapes(cell, inputs, hidden, has_bias)
        weights = [draw.array(shape, "float64") / (2 * max(shape[-1], 4) ** 0.5) for shape in shapes]
        weights[1] *= min(1, 5 / steps)  # or a long sequence would magnify each rounding
        if has_bias:
            weights[2] += np.repeat(gate_biases, hidden)
        return [np.asarray(weight, dtype) for weight in weights]

    def state():
        shape = layers * directions, batch, hidden
        return [draw.array(shape, dtype) for _ in range(1 + (cell == "lstm"))] if draw.flag() else None

    widths = [width] * directions + [directions * hidden] * directions * (layers - 1)
    weights = list(map(unit, widths))
    leading, states = (batch, steps) if keywords["batch_first"] else (steps, batch), [state(), state()]
    x, dy = draw.array((*leading, width), dtype), draw.array((*leading, directions * hidden), dtype)
    results, gradients = oracles.recurrent(cell, x, weights, states[0], dy, states[1], **keywords)
    name = cell if cell in ("lstm", "gru") else "rnn"
    keywords |= {"nonlinearity": cell} if name == "rnn" else {}
    first, dlast = states if cell == "lstm" else (parts and parts[0] for parts in states)
    size = 2 * max(1, steps / 5) ** 0.5
    if is_forward:
        shut = min(1, math.exp(gate_biases[-1] + 2))  # an LSTM's output gate makes y and h this small
        sizes = (size * shut, size * shut, size) if cell == "lstm" else size
        return Case(getattr(mi, name), (x, weights, first), keywords, results, sizes)
    return Case(
        getattr(mi, f"{name}_backward"), (dy, x, weights, first, dlast), keywords, gradients, size * largest(dy)
    )


def ctc(draw):
    sizes, dtype = [draw.length(), draw.choice([1, 2, 5]), draw.length() + 1], draw.choice(FLOATS)
    steps, batch, classes = draw.stretched(sizes, most=1024, axes=[0, 0, 0, 1, 2])
    blank, most = draw.randrange(classes), draw.randint(1, steps // 2 + 1)
    input_lengths = [draw.choice([steps, draw.randint(1, steps)]) for _ in range(batch)]
    target_lengths = [draw.choice([most, draw.randint(0, most)]) for _ in range(batch)]
    targets = [list(draw.each(most, *(label for label in range(classes) if label != blank))) for _ in range(batch)]
    if draw.flag():
        targets = [label for row, length in zip(targets, target_lengths, strict=True) for label in row[:length]]
    logits = draw.array((steps, batch, classes), dtype, hard=draw.data in ("wide", "outlier"))
    log_probs, dy = wide(logits).log_softmax(2).numpy().astype(dtype), draw.array((batch,), dtype)
    arguments = (log_probs, targets, input_lengths, target_lengths)
    y, dx = oracles.ctc(*arguments, dy, blank)
    if draw.flag():
        return Case(mi.ctc_loss, arguments, {"blank": blank}, y)
    return Case(mi.ctc_loss_backward, (dy, *arguments), {"blank": blank}, dx, largest(dy))


FAMILIES = [convolution] * 4 + [softmax, batch_norm, pooling, activation, norm, reduction, recurrent, ctc]
FAMILIES += [linear, elementwise, dropout, response_norm, attention]
FAMILIES_OF_MIOPEN = [convolution, softmax, norm, batch_norm, pooling, convolution, activation, norm, recurrent]
FAMILIES_OF_MIOPEN += [elementwise]


def draw_case(case, families=FAMILIES, attempt=0):
    """The case, and its kind of data."""
    draw = Draw(case + (attempt << 32))
    return families[case % len(families)](draw), draw.data
