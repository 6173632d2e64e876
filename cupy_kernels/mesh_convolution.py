"""Picasso's depthwise mesh convolutions.

`weight` and the outputs are λ times as wide as the inputs. A corner is `3 * facet + position`;
`offsets` and `corners` list each vertex's. A backward kernel takes one part of the rows, and sums
that part's weight gradient into its own rows of `partial`, so the result never depends on timing.
"""

from cupy_kernels.common import clear_rows, facet_of, row_dot, share
from cupy_kernels.runtime.language import (
    LANES,
    Array,
    Lanes,
    Scalar,
    accumulate,
    f32,
    helper,
    load,
    load_spread,
    splat,
    store,
    store_folded,
    width,
)
from cupy_kernels.runtime.launch import row_kernel


@row_kernel
def facet2facet(f: int, moments: Array, weight: Array, out: Array) -> None:
    for c in range(0, width(out), LANES):
        total = splat(0)
        for s in range(3):
            total += load(weight, s, c) * load_spread(moments, 3 * f + s, c, out)
        store(out, f, c, total)


@row_kernel
def facet2facet_backward(
    part: int, moments: Array, weight: Array, grad: Array, wanted: bool, dx: Array, partial: Array
) -> None:
    start, stop = share(part, len(partial) // 3, len(grad))
    clear_rows(partial, 3 * part, 3)
    for f in range(start, stop):
        for c in range(0, width(grad), LANES):
            g = load(grad, f, c)
            for s in range(3):
                accumulate(partial, 3 * part + s, c, g * load_spread(moments, 3 * f + s, c, grad))
                if wanted:
                    store_folded(dx, 3 * f + s, c, grad, g * load(weight, s, c))


@row_kernel
def vertex2facet(f: int, faces: Array, mix: Array, x: Array, weight: Array, out: Array) -> None:
    """`mix` holds a and b of the closed form a Σ wₛxₛ + b (Σ wₛ)(Σ xₛ)."""
    i, j, k, a, b = faces[f, 0], faces[f, 1], faces[f, 2], mix[f, 0], mix[f, 1]
    for c in range(0, width(out), LANES):
        w0, w1, w2 = load(weight, 0, c), load(weight, 1, c), load(weight, 2, c)
        shared = b * (w0 + w1 + w2)
        total = (a * w0 + shared) * load_spread(x, i, c, out)
        total += (a * w1 + shared) * load_spread(x, j, c, out)
        total += (a * w2 + shared) * load_spread(x, k, c, out)
        store(out, f, c, total)


@row_kernel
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
        for c in range(0, width(grad), LANES):
            value = load_spread(x, v, c, grad)
            total, shared = splat(0), splat(0)
            for e in range(offsets[v], offsets[v + 1]):
                f = facet_of(corners[e])
                s = corners[e] - 3 * f
                g = load(grad, f, c)
                own = mix[f, 0] * g
                shared += mix[f, 1] * g
                total += own * load(weight, s, c)
                accumulate(partial, 3 * part + s, c, own * value)
            for s in range(3):
                total += shared * load(weight, s, c)
                accumulate(partial, 3 * part + s, c, shared * value)
            store_folded(dx, v, c, grad, total)


@helper
def blend(coefficients: Array, row: Scalar, weight: Array, c: Scalar) -> Lanes:
    total = splat(0)
    for t in range(width(coefficients)):
        total += coefficients[row, t] * load(weight, t, c)
    return total


@row_kernel
def facet2vertex(
    v: int, offsets: Array, corners: Array, coefficients: Array, x: Array, weight: Array, out: Array
) -> None:
    start, stop = offsets[v], offsets[v + 1]
    scale = f32(1) / f32(max(stop - start, 1))
    for c in range(0, width(out), LANES):
        total = splat(0)
        for e in range(start, stop):
            f = facet_of(corners[e])
            total += blend(coefficients, f, weight, c) * load_spread(x, f, c, out)
        store(out, v, c, total * scale)


@row_kernel
def facet2vertex_backward(
    part: int,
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
    product: Array,
) -> None:
    """`rows` has each corner's row of `grad`, or -1; `product` is a scratch row for each part."""
    filters = width(coefficients)
    start, stop = share(part, len(product), len(x))
    clear_rows(partial, filters * part, filters)
    for f in range(start, stop):
        for c in range(0, width(grad), LANES):
            h = splat(0)
            for s in range(3):
                if rows[f, s] >= 0:
                    h += scale[rows[f, s]] * load(grad, rows[f, s], c)
            store_folded(dx, f, c, grad, h * blend(coefficients, f, weight, c))
            h = h * load_spread(x, f, c, grad)
            store(product, part, c, h)
            for t in range(filters):
                accumulate(partial, filters * part + t, c, coefficients[f, t] * h)
        if learn_coefficients:
            for t in range(filters):
                dcoefficients[f, t] = row_dot(weight, t, product, part)
