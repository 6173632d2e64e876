"""Neighbour search and farthest-point sampling in a tree of bounding boxes.

Each sample's points are sorted along a space-filling curve and dealt evenly to a power of two of
leaves. Node 1 is the root, node n has the children 2n and 2n + 1, and nothing needs a stack.
A row of `trees` holds a sample's first point, point count, first node and leaf count.
"""

from cupy_kernels.common import CURVE_BITS, INFINITY, share, spread_bits
from cupy_kernels.runtime.language import Array, Scalar, f32, helper, i64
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


@item_kernel
def find_neighbours(
    turn: int,
    queries: Array,
    turns: Array,
    sample: Array,
    homes: Array,
    trees: Array,
    boxes: Array,
    points: Array,
    order: Array,
    radius: float,
    limit: int,
    counting: bool,
    counts: Array,
    offsets: Array,
    found: Array,
    squared: Array,
) -> None:
    """Counts a query's points within `radius`, up to `limit` + 1, or writes them to its row.

    Where its count exceeds `limit`, the row gets the nearest points, nearest first. The walk
    starts at the leaf of the point `homes[turn]`, so that the bound is tight from the start.
    """
    q = turns[turn]
    s = sample[q]
    x, y, z = queries[q, 0], queries[q, 1], queries[q, 2]
    size, base, leaves = trees[s, 1], trees[s, 2], trees[s, 3]
    bound = f32(min(radius * radius, INFINITY))
    count, row, room = 0, 0, 0
    ranked = False
    if not counting:
        row, room, ranked = i64(offsets[q]), i64(offsets[q + 1] - offsets[q]), counts[q] > limit
    home = max(0, min(homes[turn] - trees[s, 0], size - 1))
    visited = leaves + home * leaves // max(size, 1)
    top = visited
    while top > 0 and count <= limit:
        node = top
        while node > 0:
            if to_box(boxes, base + node, x, y, z) >= bound:
                node = skip(node, top)
            elif node < leaves:
                node *= 2
            else:
                start, stop = leaf_points(trees, s, node)
                for p in range(start, stop):
                    distance = to_point(points, p, x, y, z)
                    if counting:
                        count += i64(distance < bound)
                    elif distance < bound and (ranked or count < room):
                        count = min(count + 1, room)
                        slot = row + count - 1
                        while ranked and slot > row and squared[slot - 1] > distance:
                            squared[slot] = squared[slot - 1]
                            found[slot] = found[slot - 1]
                            slot -= 1
                        squared[slot] = distance
                        found[slot] = order[p]
                        if ranked and count == room:
                            bound = squared[row + room - 1]
                node = skip(node, top)
        top = visited ^ 1 if visited > 1 else 0
        visited >>= 1
    if counting:
        counts[q] = count
    else:
        # The two passes may round a distance differently; a row is never left unwritten.
        for slot in range(row + count, row + room):
            squared[slot] = bound
            found[slot] = order[trees[s, 0] + home]


@item_kernel
def sample_farthest(
    s: int,
    trees: Array,
    boxes: Array,
    points: Array,
    order: Array,
    offsets: Array,
    gap: Array,
    widest: Array,
    chosen: Array,
) -> None:
    """`gap` is each point's squared distance to the chosen ones, and `widest` each node's largest.

    Both start infinite. A choice revisits only the nodes nearer to it than their widest gap.
    """
    base, leaves = trees[s, 2], trees[s, 3]
    pick = trees[s, 0]
    for p in range(trees[s, 0], trees[s, 0] + trees[s, 1]):
        if order[p] == trees[s, 0]:
            pick = p
    for slot in range(offsets[s], offsets[s + 1]):
        chosen[slot] = order[pick]
        gap[pick] = f32(-1)
        x, y, z = points[pick, 0], points[pick, 1], points[pick, 2]
        node = 1
        while node > 0:
            if to_box(boxes, base + node, x, y, z) > widest[base + node]:
                node = skip(node, 1)
            elif node < leaves:
                node *= 2
            else:
                largest = f32(-1)
                start, stop = leaf_points(trees, s, node)
                for p in range(start, stop):
                    gap[p] = min(gap[p], to_point(points, p, x, y, z))
                    largest = max(largest, gap[p])
                parent = node
                while parent > 0 and widest[base + parent] != largest:
                    widest[base + parent] = largest
                    largest = max(largest, widest[base + (parent ^ 1)])
                    parent >>= 1
                node = skip(node, 1)
        node = 1
        while node < leaves:
            node = 2 * node + i64(widest[base + 2 * node + 1] > widest[base + 2 * node])
        pick, stop = leaf_points(trees, s, node)
        for p in range(pick + 1, stop):
            if gap[p] > gap[pick]:
                pick = p
