"""Reductions over the rows of a graph: pooling, unpooling and their gradients.

If `split`, each row is cut into equally many pieces, which get a row of the output each.
"""

from cupy_kernels.common import AHEAD, share
from cupy_kernels.runtime.language import (
    Array,
    Scalar,
    channel_blocks,
    f32,
    helper,
    i64,
    load,
    prefetch,
    splat,
    store,
    where,
)
from cupy_kernels.runtime.launch import channel_kernel


@helper
def piece(item: Scalar, offsets: Array, split: Scalar, out: Array) -> tuple[Scalar, Scalar, Scalar]:
    """An item's row, and the range of that row's edges that it reduces."""
    if not split:
        return item, i64(offsets[item]), i64(offsets[item + 1])
    pieces = len(out) // (len(offsets) - 1)
    row = item // pieces
    start, stop = share(item - row * pieces, pieces, i64(offsets[row + 1] - offsets[row]))
    return row, offsets[row] + start, offsets[row] + stop


@helper
def edge_at(slot: Scalar, edges: Array, listed: Scalar) -> Scalar:
    return i64(edges[slot]) if listed else slot


@channel_kernel
def weighted_sum(
    item: int,
    offsets: Array,
    edges: Array,
    listed: bool,
    sources: Array,
    weights: Array,
    x: Array,
    split: bool,
    out: Array,
) -> None:
    """A row's edges are consecutive or, for a gradient, `listed` in `edges`."""
    _, start, stop = piece(item, offsets, split, out)
    for c in channel_blocks(out):
        total = splat(0)
        for slot in range(start, stop):
            prefetch(x, sources[edge_at(min(slot + AHEAD, len(edges) - 1), edges, listed)], c)
            e = edge_at(slot, edges, listed)
            total += weights[e] * load(x, sources[e], c)
        store(out, item, c, total)


@channel_kernel
def maximum(
    item: int, offsets: Array, sources: Array, x: Array, split: bool, out: Array, winner: Array
) -> None:
    """`winner` is the first maximum's rank within the row. An empty row gives zero.

    An empty piece of another row repeats the edge that follows it.
    """
    row, start, stop = piece(item, offsets, split, out)
    first = offsets[row]
    for c in channel_blocks(out):
        best, rank = splat(0), splat(f32(start - first))
        if start < offsets[row + 1]:
            best = load(x, sources[start], c)
        for e in range(start + 1, stop):
            value = load(x, sources[e], c)
            rank = where(value > best, f32(e - first), rank)
            best = where(value > best, value, best)
        store(out, item, c, best)
        store(winner, item, c, rank)


@channel_kernel
def maximum_backward(
    source: int,
    offsets: Array,
    edges: Array,
    rows: Array,
    row_offsets: Array,
    winner: Array,
    grad: Array,
    dx: Array,
) -> None:
    for c in channel_blocks(dx):
        total = splat(0)
        for slot in range(offsets[source], offsets[source + 1]):
            row = rows[edges[slot]]
            rank = f32(edges[slot] - row_offsets[row])
            total += where(load(winner, row, c) == rank, load(grad, row, c), f32(0))
        store(dx, source, c, total)
