"""Reductions over the rows of a graph: pooling, unpooling and their gradients."""

from cupy_kernels.common import AHEAD
from cupy_kernels.runtime.language import (
    LANES,
    Array,
    f32,
    load,
    prefetch,
    splat,
    store,
    where,
    width,
)
from cupy_kernels.runtime.launch import row_kernel


@row_kernel
def weighted_sum(
    row: int, offsets: Array, sources: Array, weights: Array, x: Array, out: Array
) -> None:
    for c in range(0, width(x), LANES):
        total = splat(0)
        for e in range(offsets[row], offsets[row + 1]):
            prefetch(x, sources[min(e + AHEAD, len(sources) - 1)], c)
            total += weights[e] * load(x, sources[e], c)
        store(out, row, c, total)


@row_kernel
def maximum(row: int, offsets: Array, sources: Array, x: Array, out: Array, winner: Array) -> None:
    """`winner` is the first maximum's rank within the row. An empty row gives zero."""
    start, stop = offsets[row], offsets[row + 1]
    for c in range(0, width(x), LANES):
        best, rank = splat(0), splat(0)
        if start < stop:
            best = load(x, sources[start], c)
        for e in range(start + 1, stop):
            value = load(x, sources[e], c)
            rank = where(value > best, f32(e - start), rank)
            best = where(value > best, value, best)
        store(out, row, c, best)
        store(winner, row, c, rank)


@row_kernel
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
    for c in range(0, width(dx), LANES):
        total = splat(0)
        for slot in range(offsets[source], offsets[source + 1]):
            row = rows[edges[slot]]
            rank = f32(edges[slot] - row_offsets[row])
            total += where(load(winner, row, c) == rank, load(grad, row, c), f32(0))
        store(dx, source, c, total)
