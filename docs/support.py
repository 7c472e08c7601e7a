"""Prints docs/support.md, by planning each op on the real MIOpen: tests/vgpu/vgpu python docs/support.py"""

import itertools
import re

import miopen_py as mi

DTYPES = ["float32", "float16", "bfloat16", "float64", "int8"]
LAYOUTS = ["NCHW", "NHWC"]
X, W, POOLED = (2, 16, 8, 8), (16, 16, 3, 3), (2, 16, 4, 4)

# Each takes `t`, which describes a tensor of a shape, and `c`, a tensor with one value for each channel.
CALLS = {
    mi.conv: lambda t, c: ((t(X), t(W)), {"padding": 1}),
    mi.conv_transpose: lambda t, c: ((t(X), t(W)), {"padding": 1}),
    mi.conv_backward_data: lambda t, c: ((t(X), t(W), X), {"padding": 1}),
    mi.conv_backward_weights: lambda t, c: ((t(X), t(X), W), {"padding": 1}),
    mi.conv_backward_bias: lambda t, c: ((t(X),), {}),
    mi.softmax: lambda t, c: ((t(X), 1), {}),
    mi.softmax_backward: lambda t, c: ((t(X), t(X), 1), {}),
    mi.batch_norm: lambda t, c: ((t(X), c, c, c, c), {}),
    mi.batch_norm_training: lambda t, c: ((t(X), c, c, c, c), {}),
    mi.batch_norm_backward: lambda t, c: ((t(X), t(X), c, c, c), {}),
    mi.max_pool: lambda t, c: ((t(X), 2), {}),
    mi.max_pool_backward: lambda t, c: ((t(POOLED), t(X), 2), {}),
    mi.avg_pool: lambda t, c: ((t(X), 2), {}),
    mi.avg_pool_backward: lambda t, c: ((t(POOLED), X, 2), {}),
    mi.activation: lambda t, c: ((t(X), "sigmoid"), {}),
    mi.activation_backward: lambda t, c: ((t(X), t(X), "sigmoid"), {}),
}

HEADER = f"""\
# Support

Who runs each op under `backend="auto"`, and why. [support.py](support.py) writes this page by planning each op for an
input of shape {X} with MIOpen 3.4.0 (Debian's build) on the virtual GPU, as gfx942.

`hip` and `reference` take every row. AMD's builds of MIOpen have more convolution solvers than Debian's, and newer
versions decline less, so they get more of the rows. Other rules depend on sizes and parameters: `plan.reason` and
`mi.explain` give the answer for one problem on your machine.

| op | dtype | layout | backend | reason |
|---|---|---|---|---|"""


def verdict(op, dtype, layout):
    channels = mi.TensorDescriptor(X[1:2], "float64" if dtype == "float64" else "float32")
    arguments, keywords = CALLS[op](lambda shape: mi.TensorDescriptor(shape, dtype, layout=layout), channels)
    try:
        plan = mi.plan(op, *arguments, **keywords)
    except mi.DTypeError:
        return None
    return plan.backend, re.sub(r"2\*\*(\d+)", r"2^\1", plan.reason)


def rows(op):
    layouts = {}
    for dtype, layout in itertools.product(DTYPES, LAYOUTS):
        if found := verdict(op, dtype, layout):
            layouts.setdefault((found, dtype), []).append(layout)
    dtypes = {}
    for (found, dtype), names in layouts.items():
        dtypes.setdefault((", ".join(names), *found), []).append(dtype)
    return [f"| `{op.__name__}` | {', '.join(names)} | {' | '.join(rest)} |" for rest, names in dtypes.items()]


if __name__ == "__main__":
    print(HEADER, *itertools.chain.from_iterable(map(rows, CALLS)), sep="\n")
