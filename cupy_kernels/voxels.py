"""Sparse voxels as an octree.

A voxel's key is its sample, then its Morton code with z lowest. Its last three bits are therefore
its octant in its parent, and neighbours follow from the parents' neighbours without a search.
"""

from cupy_kernels.common import CURVE_BITS, spread_bits
from cupy_kernels.runtime.language import Array, i64, width
from cupy_kernels.runtime.launch import item_kernel


@item_kernel
def voxel_keys(i: int, cells: Array, sample: Array, keys: Array) -> None:
    key = i64(sample[i]) << (3 * CURVE_BITS)
    for axis in range(3):
        key |= spread_bits(i64(cells[i, axis])) << (2 - axis)
    keys[i] = key


@item_kernel
def refine_neighbours(
    v: int, keys: Array, parent: Array, around: Array, children: Array, steps: Array, out: Array
) -> None:
    """For an octant and an offset, `steps` has 8 times the parent's offset, plus the octant there.

    `children` starts with a row of -1, which stands for the parents that are missing.
    """
    octant, above = keys[v] & 7, parent[v]
    for k in range(27):
        step = steps[octant, k]
        out[v, k] = children[around[above, step >> 3] + 1, step & 7]


@item_kernel
def list_pairs(item: int, table: Array, counts: Array, inputs: Array, outputs: Array) -> None:
    """The (input, output) rows that one kernel offset joins within one tile of output rows."""
    tile = item // width(table)
    k = item - tile * width(table)
    count = 0
    for row in range(tile * width(inputs), min((tile + 1) * width(inputs), len(table))):
        source = table[row, k]
        inputs[item, count], outputs[item, count] = source, row
        count += i64(source >= 0)
    counts[item] = count
