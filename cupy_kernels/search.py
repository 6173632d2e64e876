"""Range and nearest-neighbour search in a box tree."""

from cupy_kernels.box_tree import leaf_points, outside, skip, squared_length, to_box, to_point
from cupy_kernels.common import INFINITY, lowest_bit
from cupy_kernels.runtime.language import (
    LANES,
    Array,
    Lanes,
    Scalar,
    f32,
    helper,
    i64,
    lane_bits,
    lane_range,
    load,
    splat,
    store,
    where,
)
from cupy_kernels.runtime.launch import item_kernel, row_kernel

BOUND, COUNT, GAP = 3, 4, 5  # rows of a packet's state, after its x, y and z


@helper
def lanes_to_box(boxes: Array, node: Scalar, x: Lanes, y: Lanes, z: Lanes) -> Lanes:
    dx, dy, dz = past(boxes, node, 0, x), past(boxes, node, 1, y), past(boxes, node, 2, z)
    return squared_length(dx, dy, dz)


@helper
def lanes_to_point(points: Array, p: Scalar, x: Lanes, y: Lanes, z: Lanes) -> Lanes:
    dx, dy, dz = x - points[p, 0], y - points[p, 1], z - points[p, 2]
    return squared_length(dx, dy, dz)


@helper
def any_below(values: Lanes, bounds: Lanes) -> Scalar:
    return lane_bits(bounds > values) != 0


@helper
def past(boxes: Array, node: Scalar, axis: Scalar, x: Lanes) -> Lanes:
    return outside(x, splat(boxes[node, axis]), splat(boxes[node, axis + 3]))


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
    ladders: Array,
    ranks: Array,
    ranked_names: Array,
    offsets: Array,
    found: Array,
    squared: Array,
) -> None:
    """Counts each query's points within `radius`, up to `limit`, or writes them to its row.

    Up to LANES queries walk the tree together. A row of `packets` holds their sample, and their
    first and last turn. `homes` has a point near each turn's query, and `state` six rows of scratch
    for each packet. `names` has the points' indices.

    Counting puts the counts in `offsets`, and in `ladders` whether a query has over `limit` points.
    Writing takes the running sums of both. A crowded packet keeps the nearest, nearest first, in
    its own `limit` rows of `ranks` and `ranked_names`.
    """
    s, first, last = packets[packet, 0], packets[packet, 1], packets[packet, 2]
    size, base, leaves, at = trees[s, 1], trees[s, 2], trees[s, 3], 6 * packet
    ladder, rungs = -1, 0
    if not counting and ladders[packet + 1] > ladders[packet]:
        ladder = limit * (ladders[packet] - ladders[0])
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
                            name = splat(names[p])
                            insert(ranks, ranked_names, ladder, rungs, limit, distances, name)
                            rungs = min(rungs + 1, limit)
                            if rungs == limit:
                                farthest = load(ranks, ladder + limit - 1, 0)
                                bounds = where(bounds > farthest, farthest, bounds)
                    store(state, at + BOUND, 0, bounds)
                else:
                    store(state, at + GAP, 0, gaps)
                    for i in lane_range(0, last + 1 - first):
                        if state[at + GAP, i] < state[at + BOUND, i]:
                            q = turns[first + i]
                            u, v, w = state[at, i], state[at + 1, i], state[at + 2, i]
                            slot, end = offsets[q] + i64(state[at + COUNT, i]), offsets[q + 1]
                            bound, near = state[at + BOUND, i], 0
                            for p in range(start, stop):  # a branch here would be mispredicted
                                near |= i64(to_point(points, p, u, v, w) < bound) << (p - start)
                            while near != 0 and slot < end:
                                p = start + lowest_bit(near)
                                squared[slot], found[slot] = to_point(points, p, u, v, w), names[p]
                                slot, near = slot + 1, near & (near - 1)
                            state[at + COUNT, i] = f32(slot - offsets[q])
                node = skip(node, top)
        top = visited ^ 1 if visited > 1 else 0
        visited >>= 1
    if counting:
        ladders[packet] = i64(any_below(splat(f32(limit)), load(state, at + COUNT, 0)))
    for i in lane_range(0, last + 1 - first):
        q = turns[first + i]
        if counting:
            offsets[q] = min(i64(state[at + COUNT, i]), limit)
        else:
            row = i64(offsets[q])
            for rung in range(min(rungs, offsets[q + 1] - row)):
                distance, index = ranks[ladder + rung, i], ranked_names[ladder + rung, i]
                squared[row + rung], found[row + rung] = distance, index


@helper
def insert(
    ranks: Array,
    names: Array,
    ladder: Scalar,
    rungs: Scalar,
    limit: Scalar,
    distance: Lanes,
    name: Lanes,
) -> None:
    """Into each lane's ascending list."""
    for row in range(ladder, ladder + rungs):
        held, holder = load(ranks, row, 0), load(names, row, 0)
        store(ranks, row, 0, where(held > distance, distance, held))
        store(names, row, 0, where(held > distance, name, holder))
        name = where(held > distance, holder, name)
        distance = where(held > distance, held, distance)
    if rungs < limit:
        store(ranks, ladder + rungs, 0, distance)
        store(names, ladder + rungs, 0, name)


@item_kernel
def fill_nearest(
    q: int,
    queries: Array,
    sample: Array,
    trees: Array,
    boxes: Array,
    points: Array,
    names: Array,
    found: Array,
) -> None:
    """Replaces a negative entry of `found` by the name of the point nearest to its query.

    Such queries are few and far apart, so each walks the tree alone, outwards from a near leaf.
    """
    if found[q] >= 0:
        return
    s, x, y, z = sample[q], queries[q, 0], queries[q, 1], queries[q, 2]
    base, leaves, visited = trees[s, 2], trees[s, 3], 1
    while visited < leaves:
        left = base + 2 * visited
        visited = 2 * visited + i64(to_box(boxes, left + 1, x, y, z) < to_box(boxes, left, x, y, z))
    least, nearest, top = INFINITY, trees[s, 0], visited
    while top > 0:
        node = top
        while node > 0:
            if to_box(boxes, base + node, x, y, z) >= least:
                node = skip(node, top)
            elif node < leaves:
                node *= 2
            else:
                start, stop = leaf_points(trees, s, node)
                for p in range(start, stop):
                    distance = to_point(points, p, x, y, z)
                    if distance < least:
                        least, nearest = distance, p
                node = skip(node, top)
        top = visited ^ 1 if visited > 1 else 0
        visited >>= 1
    found[q] = names[nearest]
