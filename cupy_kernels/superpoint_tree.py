"""Superpoint merging: size-weighted average linkage in float64, for several scenes at once.

Rounds merge all pairs of reciprocal nearest neighbours, with a warp for each row of distances.
The nearest-neighbour chain then merges what is left, in quadratic time whatever the data. Both
make the same tree, ties apart, so any number of rounds may come first. Rounds need the whole matrix
of distances; without them the chain makes a row only when it needs one.

Every scene has equally many slots: whole blocks of lanes, with at least one to spare. Its `live`
clusters fill the first of them. `matrix` and `cells` are one memory of distances, as blocks and as
scalars. A row of `firsts` has a scene's first leaf and first merge, and the next row their ends.
Merge r is node `leaves + r`, and its row has two nodes, a height and a leaf count.
"""

from cupy_kernels.common import share
from cupy_kernels.runtime.language import (
    LANES,
    Array,
    Lanes,
    Scalar,
    f64,
    helper,
    i64,
    lane_min,
    lane_range,
    load,
    splat,
    sqrt,
    store,
    sync_lanes,
    where,
    width,
)
from cupy_kernels.runtime.launch import exact, item_kernel, row_kernel

FAR = 1e200
SIZE, HEIGHT, NODE, LEAVES, SHARE = range(5)  # the columns of `clusters`


@helper
def set_cluster(
    clusters: Array, at: Scalar, size: Scalar, height: Scalar, node: Scalar, leaves: Scalar
) -> None:
    clusters[at, SIZE], clusters[at, HEIGHT] = size, height
    clusters[at, NODE], clusters[at, LEAVES] = node, leaves


@item_kernel
def start_clusters(
    at: int,
    firsts: Array,
    scores: Array,
    sizes: Array,
    live: Array,
    columns: Array,
    clusters: Array,
    origins: Array,
) -> None:
    """Puts a leaf in each slot. `columns` gets `scores`, transposed within each block of slots."""
    slots = len(clusters) // len(live)
    scene, slot = at // slots, at % slots
    leaf = firsts[scene, 0] + slot
    live[scene] = firsts[scene + 1, 0] - firsts[scene, 0]
    real = leaf < firsts[scene + 1, 0]
    for d in range(width(scores)):
        columns[at // LANES * width(scores) + d, at % LANES] = scores[leaf, d] if real else 0.0
    set_cluster(clusters, at, sizes[leaf] if real else 0.0, 0.0, f64(leaf), 1.0)
    clusters[at, SHARE], origins[at, 0], origins[at, 1] = 0.0, slot, slot


@helper
def to_block(columns: Array, scores: Array, leaf: Scalar, block: Scalar) -> Lanes:
    """The distances from the leaf in one slot to those in a block of slots."""
    dimensions, total = width(scores), splat(f64(0))  # a constant, so that its loop is unrolled
    for d in range(dimensions):
        own = columns[leaf // LANES * dimensions + d, leaf % LANES]
        difference = load(columns, block * dimensions + d, 0) - own
        total += difference * difference
    return sqrt(total)


@row_kernel
def pairwise_distances(
    item: int, blocks: int, live: Array, scores: Array, columns: Array, matrix: Array, cells: Array
) -> None:
    """LANES x LANES distances on or below the diagonal, and their mirror image."""
    scene, down, across = item // (blocks * blocks), item // blocks % blocks, item % blocks
    if across > down or down * LANES > live[scene]:
        return
    slots = blocks * LANES
    base = scene * slots
    for leaf in range(base + down * LANES, base + (down + 1) * LANES):
        distances = to_block(columns, scores, leaf, scene * blocks + across)
        store(matrix, leaf * blocks + across, 0, distances)
    sync_lanes()
    if across == down:
        for row in lane_range(down * LANES, (down + 1) * LANES):
            cells[(base + row) * slots + row] = FAR
        return
    for column in range(across * LANES, (across + 1) * LANES):
        for row in lane_range(down * LANES, (down + 1) * LANES):
            cells[(base + column) * slots + row] = cells[(base + row) * slots + column]


@exact  # so that both sides agree on a distance
@row_kernel
def contract_distances(
    at: int, live: Array, clusters: Array, origins: Array, old: Array, cells: Array, nearest: Array
) -> None:
    """A new cluster's row of distances, from those of its two `origins`, and its nearest neighbour.

    SHARE is the second origin's. Ties go to the least `row ^ column`, which pairs off equal scores.
    """
    slots = len(clusters) // len(live)
    row, count = at % slots, live[at // slots]
    base = at - row
    if row > count or count < 2:
        return
    a, b, s = (base + origins[at, 0]) * slots, (base + origins[at, 1]) * slots, clusters[at, SHARE]
    least, tie = FAR, 0
    for column in lane_range(0, (count // LANES + 1) * LANES):
        distance = FAR
        if column != row and max(column, row) < count:
            t, c, d = (
                clusters[base + column, SHARE],
                origins[base + column, 0],
                origins[base + column, 1],
            )
            alike = (1 - s) * (1 - t) * old[a + c] + s * t * old[b + d]
            distance = alike + ((1 - s) * t * old[a + d] + s * (1 - t) * old[b + c])
        cells[at * slots + column] = distance
        if distance < least or (distance == least and row ^ column < tie):
            least, tie = distance, row ^ column
    overall = lane_min(splat(least))
    nearest[at] = row ^ i64(lane_min(splat(f64(tie) if least == overall else FAR)))


@helper
def record_merge(
    clusters: Array, x: Scalar, y: Scalar, distance: Scalar, merges: Array, merge: Scalar
) -> tuple[Scalar, Scalar, Scalar]:
    """Returns the union's size, height and leaf count."""
    height = max(distance, max(clusters[x, HEIGHT], clusters[y, HEIGHT]))  # despite rounding
    size, leaves = clusters[x, SIZE] + clusters[y, SIZE], clusters[x, LEAVES] + clusters[y, LEAVES]
    merges[merge, 0], merges[merge, 1] = clusters[x, NODE], clusters[y, NODE]
    merges[merge, 2], merges[merge, 3] = height, leaves
    return size, height, leaves


@helper
def partner(nearest: Array, base: Scalar, slot: Scalar) -> Scalar:
    """A slot's reciprocal nearest neighbour, or itself."""
    other = i64(nearest[base + slot])
    return other if nearest[base + other] == slot else slot


@row_kernel
def merge_pairs(
    scene: int,
    firsts: Array,
    all_leaves: int,
    cells: Array,
    nearest: Array,
    old: Array,
    tallies: Array,
    live: Array,
    clusters: Array,
    origins: Array,
    merges: Array,
) -> None:
    """One round, from the `old` clusters to the new. Each lane takes a run of the slots.

    `tallies` has two rows of scratch for each scene, for the clusters and merges of each run.
    """
    slots, count = len(clusters) // len(live), live[scene]
    if count < 2:
        return
    base = scene * slots
    for lane in lane_range(0, LANES):
        start, stop = share(lane, LANES, count)
        kept, merged = 0, 0
        for slot in range(start, stop):
            other = partner(nearest, base, slot)
            kept, merged = kept + i64(other >= slot), merged + i64(other > slot)
        tallies[2 * scene, lane], tallies[2 * scene + 1, lane] = kept, merged
    sync_lanes()
    for lane in lane_range(0, LANES):
        at, merge = base, firsts[scene + 1, 1] - (count - 1)
        for earlier in range(lane):
            at, merge = at + tallies[2 * scene, earlier], merge + tallies[2 * scene + 1, earlier]
        start, stop = share(lane, LANES, count)
        for slot in range(start, stop):
            other = partner(nearest, base, slot)
            x, y = base + slot, base + other
            if other >= slot:
                size, height, leaves = old[x, SIZE], old[x, HEIGHT], old[x, LEAVES]
                node, portion = old[x, NODE], 0.0
                if other > slot:
                    size, height, leaves = record_merge(
                        old, x, y, cells[x * slots + other], merges, merge
                    )
                    node, portion = f64(all_leaves + merge), old[y, SIZE] / size
                    merge += 1
                set_cluster(clusters, at, size, height, node, leaves)
                clusters[at, SHARE], origins[at, 0], origins[at, 1] = portion, slot, other
                at += 1
        if lane == LANES - 1:
            live[scene] = at - base


@helper
def give_row(
    leaf: Scalar,
    row: Scalar,
    rows: Scalar,
    waiting: Scalar,
    base: Scalar,
    slots: Scalar,
    scores: Array,
    columns: Array,
    matrix: Array,
    cells: Array,
    clusters: Array,
) -> None:
    """Moves a leaf to the slot `row` and fills that row. The first `waiting` leaf takes its place."""
    own, first, stride, dimensions = base + leaf, base + waiting, slots // LANES, width(scores)
    for block in range(waiting // LANES, stride):
        distances = to_block(columns, scores, own, base // LANES + block)
        store(matrix, (base + row) * stride + block, 0, distances)
    size, node = clusters[own, SIZE], clusters[own, NODE]
    next_size, next_node = clusters[first, SIZE], clusters[first, NODE]
    sync_lanes()
    set_cluster(clusters, own, next_size, 0.0, next_node, 1.0)
    sync_lanes()
    set_cluster(clusters, base + row, size, 0.0, node, 1.0)
    for d in lane_range(0, dimensions):
        moved = columns[first // LANES * dimensions + d, first % LANES]
        columns[own // LANES * dimensions + d, own % LANES] = moved
    for other in lane_range(0, rows):
        at = (base + other) * slots
        distance = cells[at + leaf] if other != row else FAR
        cells[at + leaf] = cells[at + waiting]
        cells[at + row], cells[(base + row) * slots + other] = distance, distance


@helper
def unused_blocks(rows: Scalar, waiting: Scalar) -> tuple[Scalar, Scalar]:
    """The first and the number of the whole blocks that lie between the rows and the leaves."""
    first = rows // LANES + 1
    return first, max(waiting // LANES - first, 0)


@row_kernel
def merge_superpoints(
    scene: int,
    firsts: Array,
    all_leaves: int,
    live: Array,
    lazy: bool,
    scores: Array,
    columns: Array,
    numbers: Array,
    matrix: Array,
    cells: Array,
    clusters: Array,
    closed: Array,
    is_closed: Array,
    free: Array,
    chain: Array,
    merges: Array,
) -> None:
    """The nearest-neighbour chain. `numbers` is 0 to LANES - 1; `closed` to `chain` are scratch.

    The first `rows` slots have a row of distances. If `lazy`, none has at first: the leaves wait in
    the slots from `waiting` on, and each gets a row when the chain reaches it. Merges `free` rows
    for that, so most of the matrix is never touched. `closed` and `is_closed` are one memory, which
    marks the slots without a cluster.
    """
    slots, count = len(clusters) // len(live), live[scene]
    base, stride, blocks = scene * slots, slots // LANES, count // LANES + 1
    for slot in lane_range(0, blocks * LANES):
        is_closed[base + slot] = 0.0 if slot < count else FAR
    sync_lanes()
    rows = 0 if lazy else count
    waiting, freed, length, b = rows, 0, 0, 0
    for now in range(count - 1):
        while True:  # b joins the chain, unless it is the end's predecessor
            if lazy and b >= waiting:
                row = free[base + freed - 1] if freed > 0 else rows
                rows, freed = max(rows, row + 1), max(freed - 1, 0)
                give_row(
                    b, row, rows, waiting, base, slots, scores, columns, matrix, cells, clusters
                )
                is_closed[base + waiting] = FAR
                sync_lanes()
                is_closed[base + row], waiting, b = 0.0, waiting + 1, row
                sync_lanes()
            a = b
            chain[base + length] = a
            gap, skipped = unused_blocks(rows, waiting)
            best, found = splat(FAR), splat(f64(0))
            for turn in range(blocks - skipped):
                block = turn if turn < gap else turn + skipped
                distances = load(matrix, (base + a) * stride + block, 0)
                distances = where(load(closed, scene * stride + block, 0) > 0, FAR, distances)
                found = where(best > distances, f64(block * LANES), found)
                best = where(best > distances, distances, best)
            distance = lane_min(best)
            if length > 0 and cells[(base + a) * slots + chain[base + length - 1]] <= distance:
                break
            b = i64(lane_min(where(best == distance, found + load(numbers, 0, 0), FAR)))
            length += 1

        b = chain[base + length - 1]
        x, y, merge = base + max(a, b), base + min(a, b), firsts[scene + 1, 1] - (count - 1) + now
        size, height, leaves = record_merge(clusters, x, y, distance, merges, merge)
        portion = clusters[y, SIZE] / size
        sync_lanes()
        for turn in range(blocks - skipped):
            block = turn if turn < gap else turn + skipped
            to_x, to_y = load(matrix, x * stride + block, 0), load(matrix, y * stride + block, 0)
            store(matrix, y * stride + block, 0, to_x + portion * (to_y - to_x))
        for other in lane_range(0, rows):
            cells[(base + other) * slots + y - base] = cells[y * slots + other]
        set_cluster(clusters, y, size, height, f64(all_leaves + merge), leaves)
        is_closed[x], free[base + freed], freed = FAR, x - base, freed + 1
        b = chain[base + length - 2] if length > 1 else y - base
        length = max(length - 2, 0)
        sync_lanes()


@item_kernel
def reorder_merges(
    r: int, merges: Array, order: Array, places: Array, all_leaves: int, out: Array
) -> None:
    """Puts merges in `order`, whose inverse is `places`, and renames their nodes: the lower first."""
    a, b = i64(merges[order[r], 0]), i64(merges[order[r], 1])
    a = a if a < all_leaves else all_leaves + places[a - all_leaves]
    b = b if b < all_leaves else all_leaves + places[b - all_leaves]
    out[r, 0], out[r, 1] = f64(min(a, b)), f64(max(a, b))
    out[r, 2], out[r, 3] = merges[order[r], 2], merges[order[r], 3]
