"""Farthest-point sampling, in a tree of boxes whose nodes have a child in each lane.

A sample's points lie along a space-filling curve. LANES points make a leaf, and LANES leaves a
group. A record is RECORD rows that describe LANES points, leaves or groups: their lowest corners,
their highest, and their widest gap, which is a point's squared distance to the chosen ones.
"""

from cupy_kernels.box_tree import outside, squared_length
from cupy_kernels.common import INFINITY, lane_max, lowest_bit
from cupy_kernels.runtime.language import (
    LANES,
    Array,
    Scalar,
    f32,
    f64,
    helper,
    i64,
    lane_bits,
    lane_min,
    lane_range,
    load,
    splat,
    store,
    sync_lanes,
    where,
)
from cupy_kernels.runtime.launch import row_kernel

HIGH, GAP, RECORD = 3, 6, 7  # a point is its own box, and leaves the rows from HIGH unused
ALL_LANES = (1 << LANES) - 1


@helper
def records_for(count: Scalar) -> Scalar:
    return (count + LANES - 1) // LANES


@helper
def fit_level(records: Array, children: Scalar, count: Scalar, high: Scalar, level: Scalar) -> None:
    """Gives each record of the `count` children a box in the level whose first row is `level`."""
    for node in range(records_for(count)):
        below, at, lane = children + node * RECORD, level + node // LANES * RECORD, node % LANES
        used = load(records, below + GAP, 0) > f32(0)
        for axis in range(3):
            least = lane_min(where(used, load(records, below + axis, 0), INFINITY))
            most = lane_max(where(used, load(records, below + high + axis, 0), -INFINITY))
            records[at + axis, lane], records[at + HIGH + axis, lane] = least, most
        records[at + GAP, lane] = INFINITY
    sync_lanes()


@helper
def affected(records: Array, at: Scalar, x: Scalar, y: Scalar, z: Scalar) -> Scalar:
    """A bit for each box of a record that is no farther from a point than its widest gap."""
    dx = outside(splat(x), load(records, at, 0), load(records, at + HIGH, 0))
    dy = outside(splat(y), load(records, at + 1, 0), load(records, at + HIGH + 1, 0))
    dz = outside(splat(z), load(records, at + 2, 0), load(records, at + HIGH + 2, 0))
    return ALL_LANES ^ lane_bits(squared_length(dx, dy, dz) > load(records, at + GAP, 0))


@helper
def narrow_gaps(records: Array, at: Scalar, x: Scalar, y: Scalar, z: Scalar) -> Scalar:
    """Of a leaf's points, by a new choice. Returns the widest that is left."""
    dx, dy, dz = (
        load(records, at, 0) - x,
        load(records, at + 1, 0) - y,
        load(records, at + 2, 0) - z,
    )
    gaps, distances = load(records, at + GAP, 0), squared_length(dx, dy, dz)
    gaps = where(gaps > distances, distances, gaps)
    store(records, at + GAP, 0, gaps)
    return lane_max(gaps)


@helper
def lane_with(records: Array, at: Scalar, gap: Scalar) -> Scalar:
    return lowest_bit(lane_bits(load(records, at + GAP, 0) == gap))


@row_kernel
def sample_farthest(
    s: int, samples: Array, points: Array, order: Array, records: Array, chosen: Array
) -> None:
    """A row of `samples` has the first point, record and choice of a sample, and the next their ends.

    `records` starts at -1, which as a gap marks an unused lane or a chosen point.
    """
    first, count = samples[s, 0], samples[s + 1, 0] - samples[s, 0]
    leaves = records_for(count)
    groups = records_for(leaves)
    of_points = samples[s, 1] * RECORD
    of_leaves = of_points + leaves * RECORD
    of_groups = of_leaves + groups * RECORD
    pick = count
    for p in lane_range(0, count):
        at, lane = of_points + p // LANES * RECORD, p % LANES
        x, y, z = points[first + p, 0], points[first + p, 1], points[first + p, 2]
        pick = p if order[first + p] == first else pick
        records[at, lane], records[at + 1, lane], records[at + 2, lane] = x, y, z
        records[at + GAP, lane] = INFINITY
    pick = i64(lane_min(splat(f64(pick))))
    fit_level(records, of_points, count, 0, of_leaves)
    fit_level(records, of_leaves, leaves, HIGH, of_groups)

    for slot in range(samples[s, 2], samples[s + 1, 2]):
        x, y, z = points[first + pick, 0], points[first + pick, 1], points[first + pick, 2]
        chosen[slot] = order[first + pick]
        records[of_points + pick // LANES * RECORD + GAP, pick % LANES] = f32(-1)
        widest, best = f32(-1), 0
        for top in range(records_for(groups)):
            above = of_groups + top * RECORD
            near_groups = affected(records, above, x, y, z)
            while near_groups != 0:
                group = top * LANES + lowest_bit(near_groups)
                near_groups &= near_groups - 1
                at = of_leaves + group * RECORD
                near_leaves = affected(records, at, x, y, z)
                while near_leaves != 0:
                    lane = lowest_bit(near_leaves)
                    near_leaves &= near_leaves - 1
                    leaf = of_points + (group * LANES + lane) * RECORD
                    records[at + GAP, lane] = narrow_gaps(records, leaf, x, y, z)
                records[above + GAP, group % LANES] = lane_max(load(records, at + GAP, 0))
            gap = lane_max(load(records, above + GAP, 0))
            if gap > widest:
                widest, best = gap, top
        if widest < 0:  # every point is chosen
            return
        pick = best * LANES + lane_with(records, of_groups + best * RECORD, widest)
        pick = pick * LANES + lane_with(records, of_leaves + pick * RECORD, widest)
        pick = pick * LANES + lane_with(records, of_points + pick * RECORD, widest)
