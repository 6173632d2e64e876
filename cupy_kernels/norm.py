"""Batch norm, with a ReLU `before` it, `after` it or neither.

A row of channels is `blocks` rows of the arrays, so that one build serves many widths. `table` has
six such rows. Sums are made in parts, each into its own two rows of `partial`.
"""

from cupy_kernels.common import clear_rows, share
from cupy_kernels.runtime.language import (
    LANES,
    Array,
    Lanes,
    Scalar,
    accumulate,
    f32,
    f64,
    helper,
    load,
    splat,
    sqrt,
    store,
    where,
    width,
)
from cupy_kernels.runtime.launch import item_kernel, row_kernel

MEAN, SPREAD, SCALE, SHIFT, SLOPE, DRIFT = range(6)  # SPREAD is 1 over the standard deviation
RUN = 32  # rows that are summed in registers


@helper
def rectified(x: Lanes, on: Scalar) -> Lanes:
    """NaN stays NaN."""
    return where(splat(0) > x, f32(0), x) if on else x


@row_kernel
def norm_moments(part: int, x: Array, blocks: int, before: bool, partial: Array) -> None:
    """Sums of differences from the first row, and of their squares, which do not cancel."""
    start, stop = share(part, len(partial) // (2 * blocks), len(x) // blocks)
    clear_rows(partial, 2 * part * blocks, 2 * blocks)
    for run in range(start, stop, RUN):
        for b in range(blocks):
            for c in range(0, width(x), LANES):
                pivot, total, squares = rectified(load(x, b, c), before), splat(0), splat(0)
                for row in range(run, min(run + RUN, stop)):
                    value = rectified(load(x, row * blocks + b, c), before) - pivot
                    total, squares = total + value, squares + value * value
                accumulate(partial, 2 * part * blocks + b, c, total)
                accumulate(partial, (2 * part + 1) * blocks + b, c, squares)


@helper
def column_sums(partial: Array, channels: Scalar, c: Scalar) -> tuple[Scalar, Scalar]:
    first, second = 0.0, 0.0
    for at in range(c, len(partial), 2 * channels):
        first, second = first + f64(partial[at]), second + f64(partial[at + channels])
    return first, second


@item_kernel
def norm_table(
    c: int,
    x: Array,
    partial: Array,
    weight: Array,
    bias: Array,
    means: Array,
    variances: Array,
    before: int,
    momentum: float,
    eps: float,
    table: Array,
) -> None:
    """From the batch's sums, which also update the running statistics, or without sums from those."""
    channels = len(weight)
    mean, variance = f64(means[c]), f64(variances[c])
    if len(partial) > 0:
        rows = f64(len(x) // channels)
        total, squares = column_sums(partial, channels, c)
        mean = total / rows + f64(max(x[c], f32(0)) if before != 0 else x[c])
        variance = max(squares / rows - total * total / (rows * rows), 0.0)
        means[c] += f32(momentum * (mean - means[c]))
        variances[c] += f32(momentum * (variance * rows / (rows - 1) - variances[c]))
    spread = 1.0 / sqrt(variance + eps)
    table[MEAN * channels + c], table[SPREAD * channels + c] = f32(mean), f32(spread)
    table[SCALE * channels + c], table[SHIFT * channels + c] = f32(spread * weight[c]), bias[c]


@helper
def entry(table: Array, kind: Scalar, b: Scalar, c: Scalar) -> Lanes:
    return load(table, kind * (len(table) // 6) + b, c)


@row_kernel
def norm_apply(run: int, x: Array, table: Array, before: bool, after: bool, out: Array) -> None:
    blocks = len(table) // 6
    for b in range(blocks):
        for c in range(0, width(x), LANES):
            mean, scale, shift = (
                entry(table, MEAN, b, c),
                entry(table, SCALE, b, c),
                entry(table, SHIFT, b, c),
            )
            for row in range(run * RUN * blocks + b, min((run + 1) * RUN * blocks, len(x)), blocks):
                value = (rectified(load(x, row, c), before) - mean) * scale + shift
                store(out, row, c, rectified(value, after))


@row_kernel
def norm_gradient_sums(
    part: int, x: Array, grad: Array, table: Array, before: bool, after: bool, partial: Array
) -> None:
    blocks = len(table) // 6
    start, stop = share(part, len(partial) // (2 * blocks), len(x) // blocks)
    clear_rows(partial, 2 * part * blocks, 2 * blocks)
    for run in range(start, stop, RUN):
        for b in range(blocks):
            for c in range(0, width(x), LANES):
                mean, scale, shift = (
                    entry(table, MEAN, b, c),
                    entry(table, SCALE, b, c),
                    entry(table, SHIFT, b, c),
                )
                total, moment = splat(0), splat(0)
                for row in range(run * blocks + b, min(run + RUN, stop) * blocks, blocks):
                    value, g = rectified(load(x, row, c), before) - mean, load(grad, row, c)
                    if after:
                        g = where(value * scale + shift > f32(0), g, f32(0))
                    total, moment = total + g, moment + g * value
                accumulate(partial, 2 * part * blocks + b, c, total)
                accumulate(partial, (2 * part + 1) * blocks + b, c, moment)


@item_kernel
def norm_gradient_table(
    c: int, partial: Array, per_row: float, table: Array, dweight: Array, dbias: Array
) -> None:
    """`per_row` is each row's share in the statistics: zero if those were the running ones."""
    channels = len(dweight)
    total, moment = column_sums(partial, channels, c)
    spread, scale = f64(table[SPREAD * channels + c]), f64(table[SCALE * channels + c])
    dweight[c], dbias[c] = f32(moment * spread), f32(total)
    table[SLOPE * channels + c] = f32(per_row * scale * moment * spread * spread)
    table[DRIFT * channels + c] = f32(per_row * scale * total)


@row_kernel
def norm_backward(
    run: int, x: Array, grad: Array, table: Array, before: bool, after: bool, dx: Array
) -> None:
    blocks = len(table) // 6
    for b in range(blocks):
        for c in range(0, width(x), LANES):
            mean, scale, shift = (
                entry(table, MEAN, b, c),
                entry(table, SCALE, b, c),
                entry(table, SHIFT, b, c),
            )
            slope, drift = entry(table, SLOPE, b, c), entry(table, DRIFT, b, c)
            for row in range(run * RUN * blocks + b, min((run + 1) * RUN * blocks, len(x)), blocks):
                given, g = load(x, row, c), load(grad, row, c)
                value = rectified(given, before) - mean
                if after:
                    g = where(value * scale + shift > f32(0), g, f32(0))
                g = g * scale - value * slope - drift
                store(dx, row, c, where(given > f32(0), g, f32(0)) if before else g)
