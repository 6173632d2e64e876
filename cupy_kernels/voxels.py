"""Sparse voxels as an octree.

A voxel's key is its sample, then its Morton code with z lowest. Its last three bits are therefore
its octant in its parent, and neighbours follow from the parents' neighbours without a search.
"""

from cupy_kernels.common import CURVE_BITS, spread_bits
from cupy_kernels.runtime.language import Array, Scalar, helper, i64, width
from cupy_kernels.runtime.launch import item_kernel

CODE = 2 ** (3 * CURVE_BITS) - 1  # the bits of a key below its sample


@item_kernel
def voxel_keys(i: int, cells: Array, sample: Array, keys: Array) -> None:
    key = i64(sample[i]) << (3 * CURVE_BITS)
    for axis in range(3):
        key |= spread_bits(i64(cells[i, axis])) << (2 - axis)
    keys[i] = key


@helper
def coarsened(key: Scalar, level: Scalar) -> Scalar:
    """The key of the cell that is `level` steps up the octree."""
    return key & ~CODE | (key & CODE) >> 3 * level


@item_kernel
def mark_cells(i: int, keys: Array, firsts: Array) -> None:
    """Marks the first of the sorted points in each cell. `firsts` has a run of points for each level."""
    key, previous = keys[i], keys[max(i - 1, 0)]
    for level in range(len(firsts) // len(keys)):
        firsts[level * len(keys) + i] = i == 0 or coarsened(key ^ previous, level) != 0


@item_kernel
def link_cells(
    i: int,
    keys: Array,
    order: Array,
    ends: Array,
    cell_keys: Array,
    parents: Array,
    children: Array,
    offsets: Array,
    members: Array,
    voxel_of: Array,
) -> None:
    """Lays out the cells of all levels but the last, end to end. `ends` counts the marks so far.

    A cell's row of `parents` has its parent at its own octant, and the parent's row of `children`
    has it there. Both start at -1, and count from their level's first cell.
    """
    count, key, previous = len(keys), keys[i], keys[max(i - 1, 0)]
    members[i], voxel_of[order[i]] = order[i], ends[i] - 1
    if i == 0 or key != previous:
        offsets[ends[i] - 1] = i
    if i == 0:
        offsets[len(offsets) - 1] = count
    for level in range(len(ends) // count - 1):
        if i > 0 and coarsened(key ^ previous, level) == 0:
            return
        cell, parent = ends[level * count + i] - 1, ends[(level + 1) * count + i] - 1
        cell_keys[cell] = coarsened(key, level)
        octant = coarsened(key, level) & 7
        parents[cell, octant] = parent + 1 - ends[(level + 1) * count]
        children[parent + 1 - len(offsets), octant] = cell + 1 - ends[level * count]


@item_kernel
def refine_neighbours(
    v: int, keys: Array, parents: Array, around: Array, children: Array, steps: Array, out: Array
) -> None:
    """For an octant and an offset, `steps` has 8 times the parent's offset, plus the octant there."""
    octant = keys[v] & 7
    above = parents[v, octant]
    for k in range(27):
        step = steps[octant, k]
        beside = around[above, step >> 3]
        out[v, k] = children[max(beside, 0), step & 7] | beside >> 31  # -1 if `beside` is


@item_kernel
def offset_masks(row: int, table: Array, masks: Array) -> None:
    mask = 0
    for k in range(width(table)):
        mask |= i64(table[row, k] >= 0) << k
    masks[row] = mask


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
