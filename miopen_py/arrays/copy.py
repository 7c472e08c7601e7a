"""Copies between two layouts, or two dtypes, on a GPU."""

import math

from ..descriptors import TensorDescriptor
from ..dtypes import DType
from ..layouts import INT_MAX, ceil_div, even_share
from ..runtime import GPU, kernels
from ..runtime.kernels import ALIGNMENT

MAX_AXES = 34  # in copy.hip
MIN_PACKED_ELEMENTS = 2**16
UNIT_TYPES = {2: "bfloat16", 4: "int32"}


def copier(device: GPU, source: TensorDescriptor, target: TensorDescriptor, misalignment: int = 0) -> kernels.Launch:
    """`copy(stream, from, to)` between two views of one shape. `misalignment` holds the addresses' low bits."""
    size = source.dtype.itemsize
    axes = [(size, 1, 1)]  # length, and both strides in bytes; innermost first, and merged where they run on
    given = zip(source.shape, source.strides, target.strides, strict=True)
    for length, read, write in sorted((axis for axis in given if axis[0] > 1), key=lambda axis: abs(axis[2])):
        inner, inner_read, inner_write = axes[-1]
        if (read * size, write * size) == (inner * inner_read, inner * inner_write):
            axes[-1] = (inner * length, inner_read, inner_write)
        else:
            axes.append((length, read * size, write * size))
    unit = math.gcd(ALIGNMENT, misalignment, axes[0][0], *(stride for axis in axes[1:] for stride in axis[1:]))
    axes = [(axes[0][0] // unit, 1, 1), *((n, read // unit, write // unit) for n, read, write in axes[1:])]
    axes = [axis for axis in axes if axis[0] > 1]
    variant, count = kernels.source(__file__, "copy.hip", UNIT=unit), source.nbytes // unit
    if len(axes) >= 2:
        rows, columns = axes[0][0], axes[1][0]
        matrices = count // (rows * columns)
        transposed = [(rows, columns, 1), (columns, 1, rows), (matrices, rows * columns, rows * columns)]
        is_transpose = axes in (transposed, transposed[:2])
        if is_transpose and not misalignment and (launch := _in_packs(device, unit, matrices, rows, columns)):
            return launch
        if is_transpose and min(rows, columns) >= 8:
            tile = 64 if unit < 8 else 32
            blocks = matrices * ceil_div(rows, tile) * ceil_div(columns, tile)
            return kernels.bind(
                device, variant, "copy_transposed", blocks, 256, count=matrices, rows=rows, columns=columns
            )
    shape, reads, writes = zip(*axes, *[(1, 0, 0)] * (MAX_AXES - len(axes)), strict=True)
    fields = {"count": count, "rank": len(axes), "shape": shape, "from": reads, "to": writes}
    return kernels.bind(device, variant, "copy_strided", ceil_div(count, 256), 256, **fields)


def _in_packs(device: GPU, unit: int, matrices: int, rows: int, columns: int) -> kernels.Launch | None:
    """A faster transpose, where the matrices are worth compiling it for and one side moves whole packs."""
    if unit not in UNIT_TYPES or matrices * rows * columns < MIN_PACKED_ELEMENTS:
        return None
    read, write = (math.gcd(ALIGNMENT // unit, length) for length in (columns, rows))
    # Neighbouring threads read a cache line. But if they write small pieces, more of them must lie down a column.
    near_across = even_share(columns // read, (128 if write * unit >= 8 else 32) // (read * unit))
    near_down = even_share(rows // write, 32)
    far_across, far_down = ceil_div(columns, read * near_across), ceil_div(rows, write * near_down)
    tiles = {"near_across": near_across, "near_down": near_down, "far_across": far_across, "far_down": far_down}
    count = matrices * math.prod(tiles.values())
    if max(read, write) * unit < 8 or count > INT_MAX:
        return None
    variant = kernels.source(__file__, "transpose.hip", UNIT=UNIT_TYPES[unit])
    shape = {name: kernels.divisor(length) for name, length in tiles.items()} | {"rows": rows, "columns": columns}
    work = {"count": count, "read": read, "write": write}
    name = "transpose_few" if read * write * unit <= 32 else "transpose_packs"
    return kernels.bind(device, variant, name, ceil_div(count, 256), 256, **shape, **work)


def converter(device: GPU, source: DType, target: DType, count: int) -> kernels.Launch:
    """`convert(stream, from, to)` for `count` packed elements."""
    variant = kernels.source(__file__, "convert.hip", FROM=source.name, TO=target.name)
    return kernels.bind(device, variant, "convert_packed", ceil_div(count, 1024), 256, count=count)
