"""Picasso's depthwise mesh convolutions.

`weight` and the outputs are λ times as wide as the inputs. A corner is `3 * facet + position`;
`offsets` and `corners` list each vertex's. A backward kernel takes one part of the rows, and sums
that part's weight gradient into its own rows of `partial`, so the result never depends on timing.
"""

from cupy_kernels.common import AHEAD, clear_rows, facet_of, share
from cupy_kernels.runtime.language import (
    LANES,
    Array,
    Lanes,
    Scalar,
    accumulate,
    channel_blocks,
    f32,
    helper,
    lane_sum,
    load,
    load_spread,
    prefetch,
    splat,
    store,
    store_folded,
    width,
)
from cupy_kernels.runtime.launch import channel_kernel, row_kernel


@channel_kernel
def facet2facet(f: int, moments: Array, weight: Array, out: Array) -> None:
    for c in channel_blocks(out):
        total = splat(0)
        for s in range(3):
            total += load(weight, s, c) * load_spread(moments, 3 * f + s, c, out)
        store(out, f, c, total)


@channel_kernel
def facet2facet_backward(
    part: int, moments: Array, weight: Array, grad: Array, wanted: bool, dx: Array, partial: Array
) -> None:
    start, stop = share(part, len(partial) // 3, len(grad))
    clear_rows(partial, 3 * part, 3)
    for f in range(start, stop):
        for c in channel_blocks(grad):
            g = load(grad, f, c)
            for s in range(3):
                accumulate(partial, 3 * part + s, c, g * load_spread(moments, 3 * f + s, c, grad))
                if wanted:
                    store_folded(dx, 3 * f + s, c, grad, g * load(weight, s, c))


@channel_kernel
def vertex2facet(f: int, faces: Array, mix: Array, x: Array, weight: Array, out: Array) -> None:
    """`mix` holds a and b of the closed form a Σ wₛxₛ + b (Σ wₛ)(Σ xₛ)."""
    i, j, k, a, b = faces[f, 0], faces[f, 1], faces[f, 2], mix[f, 0], mix[f, 1]
    for c in channel_blocks(out):
        w0, w1, w2 = load(weight, 0, c), load(weight, 1, c), load(weight, 2, c)
        shared = b * (w0 + w1 + w2)
        total = (a * w0 + shared) * load_spread(x, i, c, out)
        total += (a * w1 + shared) * load_spread(x, j, c, out)
        total += (a * w2 + shared) * load_spread(x, k, c, out)
        store(out, f, c, total)


@channel_kernel
def vertex2facet_backward(
    part: int,
    offsets: Array,
    corners: Array,
    mix: Array,
    x: Array,
    weight: Array,
    grad: Array,
    dx: Array,
    partial: Array,
) -> None:
    start, stop = share(part, len(partial) // 3, len(x))
    clear_rows(partial, 3 * part, 3)
    for v in range(start, stop):
        for c in channel_blocks(grad):
            # What each of the three weights meets is summed first, so that x enters only once.
            sum0, sum1, sum2 = splat(0), splat(0), splat(0)
            for e in range(offsets[v], offsets[v + 1]):
                prefetch(grad, facet_of(corners[min(e + AHEAD, len(corners) - 1)]), c)
                f = facet_of(corners[e])
                s, a, b, g = corners[e] - 3 * f, mix[f, 0], mix[f, 1], load(grad, f, c)
                sum0 += (b + a * f32(1 >> s)) * g
                sum1 += (b + a * f32(s & 1)) * g
                sum2 += (b + a * f32(s >> 1)) * g
            value = load_spread(x, v, c, grad)
            accumulate(partial, 3 * part, c, sum0 * value)
            accumulate(partial, 3 * part + 1, c, sum1 * value)
            accumulate(partial, 3 * part + 2, c, sum2 * value)
            total = (
                sum0 * load(weight, 0, c) + sum1 * load(weight, 1, c) + sum2 * load(weight, 2, c)
            )
            store_folded(dx, v, c, grad, total)


@helper
def blend_two(
    coefficients: Array, f: Scalar, g: Scalar, weight: Array, c: Scalar
) -> tuple[Lanes, Lanes]:
    """Two facets' filters. Pairs halve the loads, which bound these kernels."""
    first, second = splat(0), splat(0)
    for t in range(width(coefficients)):
        w = load(weight, t, c)
        first, second = first + coefficients[f, t] * w, second + coefficients[g, t] * w
    return first, second


@channel_kernel
def filter_facets(
    pair: int, facets: Array, coefficients: Array, x: Array, weight: Array, out: Array
) -> None:
    """Two of the listed facets' features, times their filters. An odd last facet is done twice."""
    i, j = 2 * pair, min(2 * pair + 1, len(facets) - 1)
    for c in channel_blocks(out):
        for ahead in range(4, 6):
            prefetch(x, facets[min(i + ahead, len(facets) - 1)], c)
            prefetch(out, min(i + ahead, len(facets) - 1), c)
        first, second = blend_two(coefficients, facets[i], facets[j], weight, c)
        store(out, i, c, first * load_spread(x, facets[i], c, out))
        store(out, j, c, second * load_spread(x, facets[j], c, out))


@helper
def gather_corners(rows: Array, scale: Array, grad: Array, f: Scalar, c: Scalar) -> Lanes:
    total = splat(0)
    for s in range(3):
        row = max(rows[f, s], 0)
        total += (scale[row] if rows[f, s] >= 0 else f32(0)) * load(grad, row, c)
    return total


@row_kernel
def facet2vertex_backward(
    part: int,
    facets: Array,
    rows: Array,
    scale: Array,
    coefficients: Array,
    x: Array,
    weight: Array,
    grad: Array,
    learn_coefficients: bool,
    dx: Array,
    dcoefficients: Array,
    partial: Array,
    products: Array,
) -> None:
    """`rows` has each corner's row of `grad`, or -1; `products` has two scratch rows for each part."""
    filters, one, other = width(coefficients), 2 * part, 2 * part + 1
    start, stop = share(part, len(products) // 2, len(facets))
    clear_rows(partial, filters * part, filters)
    for i in range(start, stop, 2):
        f, g = facets[i], facets[min(i + 1, stop - 1)]
        for c in range(0, width(grad), LANES):
            for s in range(3):
                prefetch(grad, max(rows[facets[min(i + 4, stop - 1)], s], 0), c)
                prefetch(grad, max(rows[facets[min(i + 5, stop - 1)], s], 0), c)
            for ahead in range(4, 6):
                prefetch(x, facets[min(i + ahead, stop - 1)], c)
                prefetch(dx, facets[min(i + ahead, stop - 1)], c)
            first, second = blend_two(coefficients, f, g, weight, c)
            p = gather_corners(rows, scale, grad, f, c)
            store_folded(dx, f, c, grad, p * first)
            p = p * load_spread(x, f, c, grad)
            store(products, one, c, p)
            q = gather_corners(rows, scale, grad, g, c)
            store_folded(dx, g, c, grad, q * second)
            q = q * load_spread(x, g, c, grad)
            store(products, other, c, q)
            q = q * f32(f != g)
            for t in range(filters):
                row = filters * part + t
                store(
                    partial,
                    row,
                    c,
                    load(partial, row, c) + coefficients[f, t] * p + coefficients[g, t] * q,
                )
        if learn_coefficients:
            for t in range(filters):
                first, second = splat(0), splat(0)
                for c in range(0, width(grad), LANES):
                    w = load(weight, t, c)
                    first, second = (
                        first + w * load(products, one, c),
                        second + w * load(products, other, c),
                    )
                dcoefficients[f, t] = lane_sum(first, grad, 0)
                dcoefficients[g, t] = lane_sum(second, grad, 0)
