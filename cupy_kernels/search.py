"""Range and nearest-neighbour search in a box tree."""

from cupy_kernels.box_tree import leaf_points, skip, to_point
from cupy_kernels.common import INFINITY
from cupy_kernels.runtime.language import (
    LANES,
    Array,
    Lanes,
    Scalar,
    f32,
    helper,
    i64,
    lane_min,
    lane_range,
    load,
    splat,
    store,
    where,
)
from cupy_kernels.runtime.launch import row_kernel

BOUND, COUNT, GAP = 3, 4, 5  # rows of a packet's state, after its x, y and z


@helper
def lanes_to_box(boxes: Array, node: Scalar, x: Lanes, y: Lanes, z: Lanes) -> Lanes:
    dx, dy, dz = outside(boxes, node, 0, x), outside(boxes, node, 1, y), outside(boxes, node, 2, z)
    return dx * dx + dy * dy + dz * dz


@helper
def lanes_to_point(points: Array, p: Scalar, x: Lanes, y: Lanes, z: Lanes) -> Lanes:
    dx, dy, dz = x - points[p, 0], y - points[p, 1], z - points[p, 2]
    return dx * dx + dy * dy + dz * dz


@helper
def any_below(values: Lanes, bounds: Lanes) -> Scalar:
    return lane_min(where(bounds > values, splat(0), f32(1))) == 0


@helper
def outside(boxes: Array, node: Scalar, axis: Scalar, x: Lanes) -> Lanes:
    low, high = splat(boxes[node, axis]), splat(boxes[node, axis + 3])
    return x - where(x > high, high, where(low > x, low, x))


@row_kernel
def find_neighbours(
    packet: int,
    packets: Array,
    queries: Array,
    turns: Array,
    homes: Array,
    trees: Array,
    boxes: Array,
    points: Array,
    names: Array,
    radius: float,
    limit: int,
    counting: bool,
    state: Array,
    ranks: Array,
    counts: Array,
    offsets: Array,
    found: Array,
    squared: Array,
) -> None:
    """Counts the queries' points within `radius`, to just past `limit`, or writes them to their rows.

    Up to LANES queries walk the tree together. A row of `packets` holds their sample, their first
    and last turn, and, if any has over `limit` points, the first of its 2 `limit` rows in `ranks`:
    such a packet keeps the nearest, nearest first. `homes` has a point near each turn's query, and
    `state` six rows of scratch for each packet. `names` and `found` are indices, viewed as floats.
    """
    s, first, last = packets[packet, 0], packets[packet, 1], packets[packet, 2]
    size, base, leaves, at = trees[s, 1], trees[s, 2], trees[s, 3], 6 * packet
    ladder, rungs = packets[packet, 3], 0
    for i in lane_range(0, LANES):
        turn = min(first + i, last)
        q, bound = turns[turn], f32(min(radius * radius, INFINITY))
        if ladder >= 0:
            # Any `limit` points bound the nearest, and those along the curve do so tightly.
            start = max(trees[s, 0], min(homes[turn] - limit // 2, trees[s, 0] + size - limit))
            reach = f32(0)
            for p in range(start, start + min(limit, size)):
                reach = max(reach, to_point(points, p, queries[q, 0], queries[q, 1], queries[q, 2]))
            bound = min(bound, reach * f32(1.0001) + f32(1e-30))
        for axis in range(3):
            state[at + axis, i] = queries[q, axis]
        state[at + BOUND, i] = bound if first + i <= last else f32(-1)
        state[at + COUNT, i] = f32(0)
    x, y, z = load(state, at, 0), load(state, at + 1, 0), load(state, at + 2, 0)
    home = max(0, min(homes[(first + last) // 2] - trees[s, 0], size - 1))
    visited = leaves + home * leaves // max(size, 1)
    top = visited * i64(size > 0)
    while top > 0:
        node = top
        while node > 0:
            gaps, bounds = lanes_to_box(boxes, base + node, x, y, z), load(state, at + BOUND, 0)
            if not any_below(gaps, bounds):
                node = skip(node, top)
            elif node < leaves:
                node *= 2
            else:
                start, stop = leaf_points(trees, s, node)
                if counting:
                    total = load(state, at + COUNT, 0)
                    for p in range(start, stop):
                        total += where(
                            bounds > lanes_to_point(points, p, x, y, z), splat(1), f32(0)
                        )
                    store(state, at + COUNT, 0, total)
                    store(state, at + BOUND, 0, where(total > f32(limit), f32(-1), bounds))
                elif ladder >= 0:
                    for p in range(start, stop):
                        distances = lanes_to_point(points, p, x, y, z)
                        if any_below(distances, bounds):
                            insert(ranks, ladder, rungs, limit, distances, splat(names[p]))
                            rungs = min(rungs + 1, limit)
                            if rungs == limit:
                                farthest = load(ranks, ladder + 2 * limit - 2, 0)
                                bounds = where(bounds > farthest, farthest, bounds)
                    store(state, at + BOUND, 0, bounds)
                else:
                    store(state, at + GAP, 0, gaps)
                    for i in lane_range(0, last + 1 - first):
                        if state[at + GAP, i] < state[at + BOUND, i]:
                            q = turns[first + i]
                            u, v, w = state[at, i], state[at + 1, i], state[at + 2, i]
                            slot, end = offsets[q] + i64(state[at + COUNT, i]), offsets[q + 1]
                            # Each is written, and only a near one kept: a branch would be mispredicted.
                            for p in range(start, stop):
                                if slot < end:
                                    distance = to_point(points, p, u, v, w)
                                    squared[slot], found[slot] = distance, names[p]
                                    slot += i64(distance < state[at + BOUND, i])
                            state[at + COUNT, i] = f32(slot - offsets[q])
                node = skip(node, top)
        top = visited ^ 1 if visited > 1 else 0
        visited >>= 1
    for i in lane_range(0, last + 1 - first):
        q = turns[first + i]
        if counting:
            counts[q] = i64(state[at + COUNT, i])
        else:
            row, done = i64(offsets[q]), i64(state[at + COUNT, i])
            for rung in range(min(rungs, offsets[q + 1] - row)):
                squared[row + rung] = ranks[ladder + 2 * rung, i]
                found[row + rung], done = ranks[ladder + 2 * rung + 1, i], done + 1
            # The two passes may round a distance differently; a row is never left unwritten.
            for slot in range(row + done, offsets[q + 1]):
                squared[slot], found[slot] = state[at + BOUND, i], names[trees[s, 0] + home]


@helper
def insert(
    ranks: Array, ladder: Scalar, rungs: Scalar, limit: Scalar, distance: Lanes, name: Lanes
) -> None:
    """Into each lane's ascending list, whose rows alternate between distances and names."""
    for row in range(ladder, ladder + 2 * rungs, 2):
        held, holder = load(ranks, row, 0), load(ranks, row + 1, 0)
        store(ranks, row, 0, where(held > distance, distance, held))
        store(ranks, row + 1, 0, where(held > distance, name, holder))
        name = where(held > distance, holder, name)
        distance = where(held > distance, held, distance)
    if rungs < limit:
        store(ranks, ladder + 2 * rungs, 0, distance)
        store(ranks, ladder + 2 * rungs + 1, 0, name)
