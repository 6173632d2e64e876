"""Sparse convolution over the pairs that `voxels.list_pairs` lists, for `offsets` kernel offsets.

Output channels are cut into `blocks` of at most LANES, and `out` and `grad` have a row for each
block of each voxel. Both kernels keep six such rows in registers, so that each load feeds six
multiplications. Where fewer are left, the last is repeated, and stores the same values again.
"""

from cupy_kernels.common import clear_rows, share
from cupy_kernels.runtime.language import (
    LANES,
    Array,
    Lanes,
    Scalar,
    dot_add,
    helper,
    i32,
    load,
    prefetch,
    store,
    width,
)
from cupy_kernels.runtime.launch import item_kernel, row_kernel

PAIRS_IN_CACHE = 32


@helper
def six_from(first: Scalar, last: Scalar) -> tuple[Scalar, ...]:
    a, b, c = first, min(first + 1, last), min(first + 2, last)
    return a, b, c, min(first + 3, last), min(first + 4, last), min(first + 5, last)


@helper
def load_six(
    array: Array, a: Scalar, b: Scalar, c: Scalar, d: Scalar, e: Scalar, f: Scalar
) -> tuple[Lanes, ...]:
    u, v, w = load(array, a, 0), load(array, b, 0), load(array, c, 0)
    return u, v, w, load(array, d, 0), load(array, e, 0), load(array, f, 0)


@helper
def pick_six(
    array: Array, row: Scalar, first: Scalar, last: Scalar, scale: Scalar, shift: Scalar
) -> tuple[Scalar, ...]:
    a, b, c, d, e, f = six_from(first, last)
    a, b, c = (
        array[row, a] * scale + shift,
        array[row, b] * scale + shift,
        array[row, c] * scale + shift,
    )
    d, e, f = (
        array[row, d] * scale + shift,
        array[row, e] * scale + shift,
        array[row, f] * scale + shift,
    )
    return a, b, c, d, e, f


@item_kernel
def pair_channels(item: int, blocks: int, channels: int, weight: Array, out: Array) -> None:
    """Lays out one block and offset for `sparse_conv`, with two input channels in each row.

    `weight` has a row for each offset, input channel and block.
    """
    offsets = len(weight) // (blocks * channels)
    block, k = item // offsets, item % offsets
    for c in range(0, channels, 2):
        first, row = (k * channels + c) * blocks + block, (item * channels + c) >> 1
        for d in range(width(weight)):
            out[row, d] = i32(weight[first, d]) & 0xFFFF | i32(weight[first + blocks, d]) << 16


@row_kernel
def sparse_conv(
    item: int,
    offsets: int,
    blocks: int,
    counts: Array,
    inputs: Array,
    outputs: Array,
    x: Array,
    weight: Array,
    start: Array,
    out: Array,
) -> None:
    """One tile of voxels and one block. `weight` has a row for each block, offset and input channel.

    Sums begin at `start`, which has the rows of every voxel, or of one for all. `x` and
    `weight` hold float32, or two channels of bfloat16 in each int32.
    """
    tile, block = item // blocks, item % blocks
    stride = blocks if len(start) > blocks else 0
    rows, coming = len(out) // blocks, (tile + 1) * width(inputs)
    fetched = min(coming + width(inputs), rows)
    for row in range(tile * width(inputs), min(coming, rows)):
        store(out, row * blocks + block, 0, load(start, row * stride + block, 0))
    for k in range(offsets):
        pairs, first = tile * offsets + k, (block * offsets + k) * width(x)
        last = counts[pairs] - 1
        for p in range(0, last + 1, 6):
            i0, i1, i2, i3, i4, i5 = pick_six(inputs, pairs, p, last, 1, 0)
            o0, o1, o2, o3, o4, o5 = pick_six(outputs, pairs, p, last, blocks, block)
            s0, s1, s2, s3, s4, s5 = load_six(out, o0, o1, o2, o3, o4, o5)
            for row in range(coming, min(coming + 2, fetched)):  # spreads out the next tile's loads
                prefetch(out, row * blocks + block, 0)
                prefetch(start, row * stride + block, 0)
                for c in range(block * LANES, width(x), blocks * LANES):
                    prefetch(x, min(row, len(x) - 1), c)
            coming += 2
            for c in range(width(x)):
                w = load(weight, first + c, 0)
                s0, s1 = dot_add(s0, x[i0, c], w), dot_add(s1, x[i1, c], w)
                s2, s3 = dot_add(s2, x[i2, c], w), dot_add(s3, x[i3, c], w)
                s4, s5 = dot_add(s4, x[i4, c], w), dot_add(s5, x[i5, c], w)
            store(out, o0, 0, s0)
            store(out, o1, 0, s1)
            store(out, o2, 0, s2)
            store(out, o3, 0, s3)
            store(out, o4, 0, s4)
            store(out, o5, 0, s5)


@row_kernel
def sparse_conv_weight_gradient(
    item: int,
    offsets: int,
    blocks: int,
    counts: Array,
    inputs: Array,
    outputs: Array,
    x: Array,
    grad: Array,
    partial: Array,
) -> None:
    """One part of the tiles and one offset, into its own rows of `partial`: a block's input channels."""
    rows = blocks * width(x)
    start, stop = share(item // offsets, len(partial) // (offsets * rows), len(counts) // offsets)
    clear_rows(partial, item * rows, rows)
    for tile in range(start, stop):
        pairs = tile * offsets + item % offsets
        for run in range(0, counts[pairs], PAIRS_IN_CACHE):
            end = min(run + PAIRS_IN_CACHE, counts[pairs])
            for block in range(blocks):
                at = item * rows + block * width(x)
                for c in range(0, width(x), 6):
                    c0, c1, c2, c3, c4, c5 = six_from(c, width(x) - 1)
                    s0, s1, s2, s3, s4, s5 = load_six(
                        partial, at + c0, at + c1, at + c2, at + c3, at + c4, at + c5
                    )
                    for p in range(run, end):
                        i, g = inputs[pairs, p], load(grad, outputs[pairs, p] * blocks + block, 0)
                        s0, s1, s2 = s0 + x[i, c0] * g, s1 + x[i, c1] * g, s2 + x[i, c2] * g
                        s3, s4, s5 = s3 + x[i, c3] * g, s4 + x[i, c4] * g, s5 + x[i, c5] * g
                    store(partial, at + c0, 0, s0)
                    store(partial, at + c1, 0, s1)
                    store(partial, at + c2, 0, s2)
                    store(partial, at + c3, 0, s3)
                    store(partial, at + c4, 0, s4)
                    store(partial, at + c5, 0, s5)
