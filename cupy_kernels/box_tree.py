"""The tree of bounding boxes that neighbour search walks.

Each sample's points are sorted along a space-filling curve and dealt evenly to a power of two of
leaves. Node 1 is the root, node n has the children 2n and 2n + 1, and nothing needs a stack.
A row of `trees` holds a sample's first point, point count, first node and leaf count.
"""

from cupy_kernels.common import CURVE_BITS, INFINITY, share, spread_bits
from cupy_kernels.runtime.language import (
    Array,
    Lanes,
    Scalar,
    f32,
    fma,
    helper,
    i64,
    where,
    width,
)
from cupy_kernels.runtime.launch import item_kernel

HEIGHTS_AT_ONCE = 5


@item_kernel
def curve_keys(i: int, points: Array, sample: Array, bounds: Array, keys: Array) -> None:
    """Morton codes. A row of `bounds` holds a sample's lowest corner and its highest."""
    s, side = sample[i], f32(1e-20)
    for axis in range(3):
        side = max(side, bounds[s, axis + 3] - bounds[s, axis])
    key, cells_per_unit = i64(s) << (3 * CURVE_BITS), f32(1 << CURVE_BITS) / side
    for axis in range(3):
        cell = (points[i, axis] - bounds[s, axis]) * cells_per_unit
        key |= spread_bits(i64(min(max(f32(0), cell), f32((1 << CURVE_BITS) - 1)))) << axis
    keys[i] = key


@helper
def leaf_points(trees: Array, s: Scalar, node: Scalar) -> tuple[Scalar, Scalar]:
    start, stop = share(node - trees[s, 3], trees[s, 3], trees[s, 1])
    return trees[s, 0] + start, trees[s, 0] + stop


@item_kernel
def fit_boxes(
    leaf: int, sample: Array, trees: Array, points: Array, fitted: int, boxes: Array
) -> None:
    """Fits the leaves if `fitted` is negative, or else the HEIGHTS_AT_ONCE heights above that one.

    A node is fitted by the thread of its first leaf.
    """
    s = sample[leaf]
    base = trees[s, 2]
    node = leaf - base // 2 + trees[s, 3]
    if fitted < 0:
        start, stop = leaf_points(trees, s, node)
        enclose(points, start, stop, boxes, base + node)
        return
    for height in range(fitted + 1, fitted + 1 + HEIGHTS_AT_ONCE):
        if node & ((1 << height) - 1) != 0:
            return
        start = base + (node >> fitted)
        enclose(boxes, start, start + (1 << (height - fitted)), boxes, base + (node >> height))


@helper
def enclose(contents: Array, start: Scalar, stop: Scalar, boxes: Array, box: Scalar) -> None:
    """`contents` holds points or boxes."""
    for axis in range(3):
        low, high = INFINITY, -INFINITY
        for i in range(start, stop):
            low = min(low, contents[i, axis])
            high = max(high, contents[i, axis + width(contents) - 3])
        boxes[box, axis], boxes[box, axis + 3] = low, high


@helper
def squared_length(x: Scalar, y: Scalar, z: Scalar) -> Scalar:
    """Of scalars or of lanes. It rounds alike wherever it is used, so a search's passes agree."""
    return fma(z, z, fma(x, x, y * y))


@helper
def to_box(boxes: Array, node: Scalar, x: Scalar, y: Scalar, z: Scalar) -> Scalar:
    dx = max(max(boxes[node, 0] - x, x - boxes[node, 3]), f32(0))
    dy = max(max(boxes[node, 1] - y, y - boxes[node, 4]), f32(0))
    dz = max(max(boxes[node, 2] - z, z - boxes[node, 5]), f32(0))
    return squared_length(dx, dy, dz)


@helper
def outside(x: Lanes, low: Lanes, high: Lanes) -> Lanes:
    return x - where(x > high, high, where(low > x, low, x))


@helper
def to_point(points: Array, p: Scalar, x: Scalar, y: Scalar, z: Scalar) -> Scalar:
    dx, dy, dz = points[p, 0] - x, points[p, 1] - y, points[p, 2] - z
    return squared_length(dx, dy, dz)


@helper
def skip(node: Scalar, top: Scalar) -> Scalar:
    """The node after `node` and its descendants, depth first below `top`; 0 when there is none."""
    while node != top and node & 1 == 1:
        node >>= 1
    return 0 if node == top else node + 1
