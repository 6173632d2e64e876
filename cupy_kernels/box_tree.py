"""The tree of bounding boxes that neighbour search and farthest-point sampling walk.

Each sample's points are sorted along a space-filling curve and dealt evenly to a power of two of
leaves. Node 1 is the root, node n has the children 2n and 2n + 1, and nothing needs a stack.
A row of `trees` holds a sample's first point, point count, first node and leaf count.
"""

from cupy_kernels.common import CURVE_BITS, INFINITY, share, spread_bits
from cupy_kernels.runtime.language import (
    Array,
    Scalar,
    f32,
    helper,
    i64,
)
from cupy_kernels.runtime.launch import item_kernel


@item_kernel
def curve_keys(i: int, points: Array, sample: Array, frames: Array, keys: Array) -> None:
    """Morton codes. A row of `frames` holds a sample's lowest corner and its cells per unit."""
    s = sample[i]
    key = i64(s) << (3 * CURVE_BITS)
    for axis in range(3):
        cell = (points[i, axis] - frames[s, axis]) * frames[s, 3]
        key |= spread_bits(i64(min(max(f32(0), cell), f32((1 << CURVE_BITS) - 1)))) << axis
    keys[i] = key


@helper
def leaf_points(trees: Array, s: Scalar, node: Scalar) -> tuple[Scalar, Scalar]:
    start, stop = share(node - trees[s, 3], trees[s, 3], trees[s, 1])
    return trees[s, 0] + start, trees[s, 0] + stop


@item_kernel
def fit_boxes(
    leaf: int, sample: Array, trees: Array, points: Array, height: int, boxes: Array
) -> None:
    """Fits the nodes `height` above the leaves, each by the thread of its first leaf."""
    s = sample[leaf]
    base = trees[s, 2]
    node = leaf - base // 2 + trees[s, 3]
    if node & ((1 << height) - 1) != 0:
        return
    node >>= height
    for axis in range(3):
        low, high = INFINITY, -INFINITY
        if height == 0:
            start, stop = leaf_points(trees, s, node)
            for p in range(start, stop):
                low, high = min(low, points[p, axis]), max(high, points[p, axis])
        else:
            for child in range(base + 2 * node, base + 2 * node + 2):
                low, high = min(low, boxes[child, axis]), max(high, boxes[child, axis + 3])
        boxes[base + node, axis] = low
        boxes[base + node, axis + 3] = high


@helper
def to_box(boxes: Array, node: Scalar, x: Scalar, y: Scalar, z: Scalar) -> Scalar:
    dx = max(max(boxes[node, 0] - x, x - boxes[node, 3]), f32(0))
    dy = max(max(boxes[node, 1] - y, y - boxes[node, 4]), f32(0))
    dz = max(max(boxes[node, 2] - z, z - boxes[node, 5]), f32(0))
    return dx * dx + dy * dy + dz * dz


@helper
def to_point(points: Array, p: Scalar, x: Scalar, y: Scalar, z: Scalar) -> Scalar:
    dx, dy, dz = points[p, 0] - x, points[p, 1] - y, points[p, 2] - z
    return dx * dx + dy * dy + dz * dz


@helper
def skip(node: Scalar, top: Scalar) -> Scalar:
    """The node after `node` and its descendants, depth first below `top`; 0 when there is none."""
    while node != top and node & 1 == 1:
        node >>= 1
    return 0 if node == top else node + 1
