"""Superpoint merging: size-weighted average linkage by nearest-neighbour chain, in float64.

The distance matrix is padded to whole blocks of lanes, with at least one spare row and column.
`matrix` and `cells` are that one memory, as blocks and as scalars; so are `closed` and `is_closed`.

A merge rewrites the union's row, and no column. Any other row catches up when it is next read, by
copying from the rows of the unions formed since, so both sides always agree on a distance.
"""

from cupy_kernels.runtime.language import (
    LANES,
    Array,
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
from cupy_kernels.runtime.launch import item_kernel, row_kernel

FAR = 1e200
SIZE, HEIGHT, NODE, BIRTH = range(4)  # the columns of `clusters`


@row_kernel
def pairwise_distances(
    turn: int, scores: Array, columns: Array, matrix: Array, cells: Array
) -> None:
    """LANES rows up to the diagonal, and their mirror image. The longest rows come first.

    `columns` is `scores` transposed within each block of LANES rows.
    """
    blocks = len(scores) // LANES
    first, stride = (blocks - 1 - turn) * LANES, len(scores)
    for block in range(blocks - turn):
        for row in range(first, first + LANES):
            total = splat(f64(0))
            for d in range(width(scores)):
                difference = load(columns, block * width(scores) + d, 0) - scores[row, d]
                total += difference * difference
            store(matrix, row * blocks + block, 0, sqrt(total))
        sync_lanes()
        for column in range(block * LANES, min((block + 1) * LANES, first)):
            for row in lane_range(first, first + LANES):
                cells[column * stride + row] = cells[row * stride + column]


@helper
def catch_up(
    row: Scalar, now: Scalar, stride: Scalar, cells: Array, seen: Array, unions: Array
) -> None:
    for merge in lane_range(seen[row], now):
        cells[row * stride + unions[merge]] = cells[unions[merge] * stride + row]
    sync_lanes()
    seen[row] = now


@helper
def nearest(row: Scalar, matrix: Array, closed: Array, numbers: Array) -> tuple[Scalar, Scalar]:
    """The least distance to a live cluster, and the lowest slot at that distance."""
    best, found = splat(FAR), splat(f64(0))
    for block in range(len(closed)):
        distance = load(matrix, row * len(closed) + block, 0) + load(closed, block, 0)
        found = where(best > distance, f64(block * LANES), found)
        best = where(best > distance, distance, best)
    least = lane_min(best)
    return least, i64(lane_min(where(best == least, found + load(numbers, 0, 0), FAR)))


@row_kernel
def merge_superpoints(
    _: int,
    matrix: Array,
    cells: Array,
    closed: Array,
    is_closed: Array,
    numbers: Array,
    clusters: Array,
    seen: Array,
    unions: Array,
    chain: Array,
    merges: Array,
) -> None:
    """Writes each merge's two nodes, height and leaf count, in the order in which they are found.

    `unions` has the slot of each merge's union while that lives, and then the spare slot. `seen`
    counts the merges that a row has caught up with. `numbers` is 0 to LANES - 1.
    """
    count, blocks, stride = len(clusters), len(closed), len(is_closed)
    length, lowest = 0, 0
    for now in range(count - 1):
        if length == 0:
            while is_closed[lowest] > 0:
                lowest += 1
            chain[0], length = lowest, 1
        while True:
            a = chain[length - 1]
            catch_up(a, now, stride, cells, seen, unions)
            height, b = nearest(a, matrix, closed, numbers)
            if length > 1 and cells[a * stride + chain[length - 2]] <= height:
                break
            chain[length] = b
            length += 1
        b = chain[length - 2]
        length -= 2
        catch_up(b, now, stride, cells, seen, unions)

        x, y = min(a, b), max(a, b)
        size = clusters[x, SIZE] + clusters[y, SIZE]
        share = clusters[y, SIZE] / size
        for block in range(blocks):
            to_x = load(matrix, x * blocks + block, 0)
            store(
                matrix,
                y * blocks + block,
                0,
                to_x + share * (load(matrix, y * blocks + block, 0) - to_x),
            )
        leaves = 0.0
        for side in range(2):
            slot = x if side == 0 else y
            node = i64(clusters[slot, NODE])
            leaves += 1.0 if node < count else merges[node - count, 3]
            merges[now, side] = node
            unions[i64(clusters[slot, BIRTH])] = count
            height = max(height, clusters[slot, HEIGHT])  # rounding must not sink a parent
        merges[now, 2], merges[now, 3] = height, leaves
        sync_lanes()
        clusters[y, SIZE], clusters[y, HEIGHT] = size, height
        clusters[y, NODE], clusters[y, BIRTH] = count + now, now
        is_closed[x], seen[y], unions[now] = FAR, now + 1, y
        sync_lanes()


@item_kernel
def order_leaves(scene: int, firsts: Array, children: Array, spans: Array) -> None:
    """Gives each node the span of its leaves in depth-first order.

    A row of `firsts` has a scene's first leaf and first merge. Merge r is node `leaves + r`.
    """
    leaves = firsts[len(firsts) - 1, 0]
    for leaf in range(firsts[scene, 0], firsts[scene + 1, 0]):
        spans[leaf, 0], spans[leaf, 1] = firsts[scene, 0], 1
    for merge in range(firsts[scene, 1], firsts[scene + 1, 1]):
        count = spans[children[merge, 0], 1] + spans[children[merge, 1], 1]
        spans[leaves + merge, 0], spans[leaves + merge, 1] = firsts[scene, 0], count
    for merge in range(firsts[scene + 1, 1] - 1, firsts[scene, 1] - 1, -1):
        left, right = children[merge, 0], children[merge, 1]
        spans[left, 0] = spans[leaves + merge, 0]
        spans[right, 0] = spans[leaves + merge, 0] + spans[left, 1]


@item_kernel
def cut_tree(scene: int, firsts: Array, children: Array, together: Array, owner: Array) -> None:
    """Gives each node its highest ancestor, or itself, that stays `together`. `owner` starts at -1."""
    leaves = firsts[len(firsts) - 1, 0]
    for merge in range(firsts[scene + 1, 1] - 1, firsts[scene, 1] - 1, -1):
        if owner[leaves + merge] < 0 and together[merge]:
            owner[leaves + merge] = leaves + merge
        for side in range(2):
            owner[children[merge, side]] = owner[leaves + merge]
