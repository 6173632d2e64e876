"""Farthest-point sampling in a box tree."""

from cupy_kernels.box_tree import leaf_points, skip, to_box, to_point
from cupy_kernels.runtime.language import (
    Array,
    f32,
    i64,
)
from cupy_kernels.runtime.launch import item_kernel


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
