"""Error quadrics: of each vertex, of an edge's contraction, and of a cluster's position.

A quadric is taken about its own vertex, which leaves six float64 values (xx, xy, xz, yy, yz, zz)
and no cancellation far from the origin. `topology` explains the rings and flags.
"""

from cupy_kernels.common import adjugate, facet_of
from cupy_kernels.runtime.language import (
    Array,
    Scalar,
    f64,
    helper,
    sqrt,
)
from cupy_kernels.runtime.launch import exact, item_kernel
from cupy_kernels.topology import BOUNDARY, REDUNDANT, preceding


@helper
def position(vertices: Array, v: Scalar) -> tuple[Scalar, Scalar, Scalar]:
    return f64(vertices[v, 0]), f64(vertices[v, 1]), f64(vertices[v, 2])


@helper
def towards(vertices: Array, i: Scalar, j: Scalar) -> tuple[Scalar, Scalar, Scalar]:
    x, y, z = position(vertices, j)
    return x - vertices[i, 0], y - vertices[i, 1], z - vertices[i, 2]


@exact
@item_kernel
def facet_planes(f: int, vertices: Array, faces: Array, flags: Array, planes: Array) -> None:
    """The unit normal and a third of the area; zeros for a facet that does not count."""
    ax, ay, az = towards(vertices, faces[f, 0], faces[f, 1])
    bx, by, bz = towards(vertices, faces[f, 0], faces[f, 2])
    x, y, z = ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx
    length = sqrt(x * x + y * y + z * z)
    scale = f64(flags[f] < REDUNDANT) / max(length, 1e-300)
    planes[f, 0], planes[f, 1], planes[f, 2] = x * scale, y * scale, z * scale
    planes[f, 3] = length * (1 / 6)


@exact
@item_kernel
def vertex_quadrics(
    v: int,
    vertices: Array,
    offsets: Array,
    corners: Array,
    ahead: Array,
    behind: Array,
    flags: Array,
    planes: Array,
    boundary_weight: float,
    quadrics: Array,
) -> None:
    xx, xy, xz, yy, yz, zz = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    for slot in range(offsets[v], offsets[v + 1]):
        f = facet_of(corners[slot])
        s = corners[slot] - 3 * f
        leaving, arriving = flags[f] & (BOUNDARY << s), flags[f] & (BOUNDARY << preceding(s))
        x, y, z = position(planes, f)
        weight = f64(planes[f, 3])
        while True:  # the facet's plane, then that of each boundary edge at this corner
            wx, wy, wz = weight * x, weight * y, weight * z
            xx, xy, xz = xx + wx * x, xy + wx * y, xz + wx * z
            yy, yz, zz = yy + wy * y, yz + wy * z, zz + wz * z
            if leaving | arriving == 0:
                break
            ex, ey, ez = towards(vertices, v, ahead[slot] if leaving != 0 else behind[slot])
            leaving, arriving = 0, arriving if leaving != 0 else 0
            nx, ny, nz = position(planes, f)
            # n × e is as long as e, which supplies the weight |e|².
            x, y, z, weight = (
                ny * ez - nz * ey,
                nz * ex - nx * ez,
                nx * ey - ny * ex,
                boundary_weight,
            )
    quadrics[v, 0], quadrics[v, 1], quadrics[v, 2] = xx, xy, xz
    quadrics[v, 3], quadrics[v, 4], quadrics[v, 5] = yy, yz, zz


@helper
def apply(
    quadrics: Array, v: Scalar, x: Scalar, y: Scalar, z: Scalar
) -> tuple[Scalar, Scalar, Scalar]:
    return (
        quadrics[v, 0] * x + quadrics[v, 1] * y + quadrics[v, 2] * z,
        quadrics[v, 1] * x + quadrics[v, 3] * y + quadrics[v, 4] * z,
        quadrics[v, 2] * x + quadrics[v, 4] * y + quadrics[v, 5] * z,
    )


@helper
def solve(
    xx: Scalar,
    xy: Scalar,
    xz: Scalar,
    yy: Scalar,
    yz: Scalar,
    zz: Scalar,
    x: Scalar,
    y: Scalar,
    z: Scalar,
) -> tuple[Scalar, Scalar, Scalar, Scalar]:
    """Whether the symmetric A is well conditioned, and if so A⁻¹(x, y, z)."""
    a, b, c, d, e, f = adjugate(xx, xy, xz, yy, yz, zz)
    determinant = xx * a + xy * b + xz * c
    norm = max(max(xx + abs(xy) + abs(xz), abs(xy) + yy + abs(yz)), abs(xz) + abs(yz) + zz)
    inverse_norm = max(
        max(abs(a) + abs(b) + abs(c), abs(b) + abs(d) + abs(e)), abs(c) + abs(e) + abs(f)
    )
    # The second term rejects a rank-one A, whose adjugate is rounding noise too.
    sound = determinant > 1e-6 * norm * max(inverse_norm, 1e-7 * norm * norm)
    scale = 1.0 / max(determinant, 1e-300)
    return (
        sound,
        (a * x + b * y + c * z) * scale,
        (b * x + d * y + e * z) * scale,
        (c * x + e * y + f * z) * scale,
    )


@helper
def contraction_cost(vertices: Array, quadrics: Array, i: Scalar, j: Scalar) -> Scalar:
    """The least error of the summed quadric, with vertex i as the origin."""
    x, y, z = towards(vertices, i, j)
    bx, by, bz = apply(quadrics, j, x, y, z)
    at_i = x * bx + y * by + z * bz
    sound, px, py, pz = solve(
        quadrics[i, 0] + quadrics[j, 0],
        quadrics[i, 1] + quadrics[j, 1],
        quadrics[i, 2] + quadrics[j, 2],
        quadrics[i, 3] + quadrics[j, 3],
        quadrics[i, 4] + quadrics[j, 4],
        quadrics[i, 5] + quadrics[j, 5],
        bx,
        by,
        bz,
    )
    if sound:
        return at_i - (px * bx + py * by + pz * bz)
    bx, by, bz = apply(quadrics, i, x, y, z)
    return min(at_i, x * bx + y * by + z * bz)


@exact
@item_kernel
def place_clusters(
    k: int,
    offsets: Array,
    members: Array,
    vertices: Array,
    quadrics: Array,
    optimum: bool,
    out: Array,
) -> None:
    x, y, z = 0.0, 0.0, 0.0
    for slot in range(offsets[k], offsets[k + 1]):
        px, py, pz = position(vertices, members[slot])
        x, y, z = x + px, y + py, z + pz
    size = max(offsets[k + 1] - offsets[k], 1)
    x, y, z = x / size, y / size, z / size
    if optimum:
        xx, xy, xz, yy, yz, zz, bx, by, bz = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
        for slot in range(offsets[k], offsets[k + 1]):
            v = members[slot]
            px, py, pz = apply(
                quadrics, v, vertices[v, 0] - x, vertices[v, 1] - y, vertices[v, 2] - z
            )
            bx, by, bz = bx + px, by + py, bz + pz
            xx, xy, xz = xx + quadrics[v, 0], xy + quadrics[v, 1], xz + quadrics[v, 2]
            yy, yz, zz = yy + quadrics[v, 3], yz + quadrics[v, 4], zz + quadrics[v, 5]
        sound, px, py, pz = solve(xx, xy, xz, yy, yz, zz, bx, by, bz)
        if sound:
            x, y, z = x + px, y + py, z + pz
    out[k, 0], out[k, 1], out[k, 2] = x, y, z
