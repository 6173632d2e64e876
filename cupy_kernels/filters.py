"""Which bins of a spherical kernel each edge falls into.

PyTorch takes the arc tangents between the two kernels, with vector instructions on a CPU.
"""

import math

from cupy_kernels.runtime.language import Array, f32, i64, sqrt
from cupy_kernels.runtime.launch import exact, item_kernel

HALF_TURN, TURN = f32(math.pi), f32(2 * math.pi)
SAME_POINT = f32(1.01e-3)  # the hard kernel's centre bin, in the points' units


@item_kernel
def edge_tangents(
    e: int, points: Array, queries: Array, sources: Array, rows: Array, sides: Array
) -> None:
    """`sides` has four runs: the opposite sides of azimuth and elevation, then the adjacent ones."""
    p, q, count = sources[e], rows[e], len(sources)
    x, y = f32(points[p, 0] - queries[q, 0]), f32(points[p, 1] - queries[q, 1])
    sides[e], sides[count + e] = y, f32(points[p, 2] - queries[q, 2])
    sides[2 * count + e], sides[3 * count + e] = x, sqrt(x * x + y * y)


@exact
@item_kernel
def bin_edges(
    e: int,
    angles: Array,
    distances: Array,
    radius: float,
    n: int,
    p: int,
    q: int,
    fuzzy: bool,
    bins: Array,
    coefficients: Array,
) -> None:
    """`angles` has all azimuths, then all elevations, for n and p bins. q counts radial bins."""
    outer = min(distances[e] / f32(radius), f32(1))
    azimuth = i64(f32(n) * (angles[e] / TURN + f32(0.5)))
    column = 1 + (azimuth if azimuth < n else 0) + n * p * min(i64(f32(q) * outer), q - 1)
    elevation = f32(p) * (angles[len(distances) + e] / HALF_TURN + f32(0.5))
    if fuzzy:
        between = min(max(elevation - f32(0.5), f32(0)), f32(p - 1))
        below = i64(between)
        upper = outer * (between - f32(below))
        bins[e, 0], bins[e, 1], bins[e, 2] = (
            0,
            column + n * below,
            column + n * min(below + 1, p - 1),
        )
        coefficients[e, 0], coefficients[e, 1], coefficients[e, 2] = (
            f32(1) - outer,
            outer - upper,
            upper,
        )
    else:
        bins[e, 0] = column + n * min(i64(elevation), p - 1) if distances[e] > SAME_POINT else 0
        coefficients[e, 0] = f32(1)
