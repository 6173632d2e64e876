"""Helpers that several kernels share."""

from cupy_kernels.runtime.language import (
    Array,
    Lanes,
    Scalar,
    channel_blocks,
    count_bits,
    f32,
    helper,
    i64,
    lane_min,
    splat,
    store,
)

INFINITY = f32(3.0e38)
CURVE_BITS = 15  # of a Morton code for each axis, which leaves an int64 key 18 bits for the sample
AHEAD = 12  # how many gathered rows a kernel prefetches
LAST_KEY = (1 << 63) - 1


@helper
def share(part: Scalar, parts: Scalar, count: Scalar) -> tuple[Scalar, Scalar]:
    """The range that one of `parts` equal parts takes of `count` items."""
    return part * count // parts, (part + 1) * count // parts


@helper
def lowest_bit(bits: Scalar) -> Scalar:
    """The position of the lowest bit that is set."""
    return count_bits((bits & -bits) - 1)


@helper
def lane_max(value: Lanes) -> Scalar:
    return -lane_min(f32(0) - value)


@helper
def facet_of(corner: Scalar) -> Scalar:
    """`corner // 3`, without the sign handling that makes `//` slow."""
    return (i64(corner) * 0xAAAAAAAB) >> 33


@helper
def clear_rows(array: Array, first: Scalar, count: Scalar) -> None:
    for row in range(first, first + count):
        for c in channel_blocks(array):
            store(array, row, c, splat(0))


@helper
def spread_bits(x: Scalar) -> Scalar:
    """Moves bit k to bit 3k."""
    x = (x | (x << 16)) & 0x0000FF0000FF
    x = (x | (x << 8)) & 0x00F00F00F00F
    x = (x | (x << 4)) & 0x0C30C30C30C3
    return (x | (x << 2)) & 0x249249249249


@helper
def adjugate(
    xx: Scalar, xy: Scalar, xz: Scalar, yy: Scalar, yz: Scalar, zz: Scalar
) -> tuple[Scalar, Scalar, Scalar, Scalar, Scalar, Scalar]:
    """Of a symmetric 3 x 3 matrix, in the same layout."""
    a, b, c = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
    return a, b, c, xx * zz - xz * xz, xy * xz - xx * yz, xx * yy - xy * xy


@helper
def scramble(x: Scalar) -> Scalar:
    """A 31-bit hash. No product overflows int64, which CUDA C would leave undefined."""
    x = ((x ^ (x >> 31)) & 0x7FFFFFFF) * 0x2C1B3C6D
    x = ((x ^ (x >> 29)) & 0x7FFFFFFF) * 0x297A2D39
    return (x ^ (x >> 27)) & 0x7FFFFFFF


@helper
def between(points: Array, i: Scalar, j: Scalar) -> tuple[Scalar, Scalar, Scalar]:
    return points[j, 0] - points[i, 0], points[j, 1] - points[i, 1], points[j, 2] - points[i, 2]
