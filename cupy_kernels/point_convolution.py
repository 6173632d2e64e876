"""The depthwise spherical convolution, over a graph of neighbours.

Edge e blends the filters `bins[e]` by `coefficients[e]`, so the hard kernel reads one filter, the
fuzzy kernel three, and spherical harmonics all of them.
"""

from cupy_kernels.common import clear_rows, share
from cupy_kernels.runtime.language import (
    Array,
    Lanes,
    Scalar,
    accumulate,
    channel_blocks,
    f32,
    helper,
    load,
    load_spread,
    splat,
    store,
    store_folded,
    width,
)
from cupy_kernels.runtime.launch import channel_kernel


@helper
def edge_filter(bins: Array, coefficients: Array, e: Scalar, weight: Array, c: Scalar) -> Lanes:
    total = splat(0)
    for s in range(width(bins)):
        total += coefficients[e, s] * load(weight, bins[e, s], c)
    return total


@channel_kernel
def spherical_conv(
    q: int,
    offsets: Array,
    sources: Array,
    bins: Array,
    coefficients: Array,
    x: Array,
    weight: Array,
    out: Array,
) -> None:
    start, stop = offsets[q], offsets[q + 1]
    scale = f32(1) / f32(max(stop - start, 1))
    for c in channel_blocks(out):
        total = splat(0)
        for e in range(start, stop):
            total += edge_filter(bins, coefficients, e, weight, c) * load_spread(
                x, sources[e], c, out
            )
        store(out, q, c, total * scale)


@channel_kernel
def spherical_conv_backward(
    part: int,
    offsets: Array,
    edges: Array,
    queries: Array,
    scale: Array,
    bins: Array,
    coefficients: Array,
    x: Array,
    weight: Array,
    grad: Array,
    dx: Array,
    partial: Array,
) -> None:
    """`offsets` and `edges` list the edges that read each point; `queries` is each edge's row."""
    filters = len(weight)
    start, stop = share(part, len(partial) // filters, len(x))
    clear_rows(partial, filters * part, filters)
    for p in range(start, stop):
        for c in channel_blocks(grad):
            value = load_spread(x, p, c, grad)
            total = splat(0)
            for slot in range(offsets[p], offsets[p + 1]):
                e = edges[slot]
                g = scale[queries[e]] * load(grad, queries[e], c)
                total += g * edge_filter(bins, coefficients, e, weight, c)
                g = g * value
                for s in range(width(bins)):
                    accumulate(partial, filters * part + bins[e, s], c, coefficients[e, s] * g)
            store_folded(dx, p, c, grad, total)
