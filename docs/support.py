"""Prints docs/support.md, by planning each op on the real MIOpen: tests/vgpu/vgpu python docs/support.py"""

import re
from collections import defaultdict

import miopen_py as mi
from miopen_py.family import samples

HEADER = """\
# Support

Who runs each op under `backend="auto"`, and why. [support.py](support.py) writes this page by planning one small call
of each op with MIOpen 3.4.0 (Debian's build) on the virtual GPU, as gfx942.

`hip` and `reference` take every row. AMD's builds of MIOpen have more convolution solvers than Debian's, and newer
versions decline less, so they get more of the rows. Other [rules](faults.md) depend on sizes and parameters:
`plan.reason` and `mi.explain` give the answer for one problem on your machine.

| op | dtype | layout | backend | reason |
|---|---|---|---|---|"""


def verdict(call):
    plan = mi.plan(call.op.function, **call.keywords(call.tensors))
    reason = re.sub(r"; \w+ goes through [^;]* copy", "", plan.reason)  # that is about the sample's strides
    return plan.backend, re.sub(r"2\*\*(\d+)", r"2^\1", reason)


def rows():
    """Rows that differ in one column alone are joined: first layouts, then dtypes, then ops."""
    layouts, dtypes, ops = defaultdict(list), defaultdict(list), defaultdict(list)
    for style in samples.STYLES:
        for call in samples.of_every_family("examples", style):
            layouts[call.op.name, style.dtype, verdict(call)].append("NHWC" if style.channels_last else "NCHW")
    for (op, dtype, found), names in layouts.items():
        dtypes[op, ", ".join(names), found].append(dtype)
    order = list(dict.fromkeys(op for op, *_ in dtypes))
    for (op, layout, found), names in sorted(dtypes.items(), key=lambda item: order.index(item[0][0])):
        ops[(", ".join(names), layout, *found)].append(f"`{op}`")
    return [f"| {', '.join(names)} | {' | '.join(rest)} |" for rest, names in ops.items()]


if __name__ == "__main__":
    print(HEADER, *rows(), sep="\n")
