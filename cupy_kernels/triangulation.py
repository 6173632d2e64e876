"""Meshes a cloud from each point's Voronoi cell in its tangent plane (Boltcheva and Lévy 2017).

Points have equally many neighbours, and slot `s` of a point names one of them.
"""

from cupy_kernels.common import INFINITY, between
from cupy_kernels.runtime.language import Array, Scalar, f32, helper, sqrt, width
from cupy_kernels.runtime.launch import item_kernel


@item_kernel
def find_umbrellas(
    v: int,
    points: Array,
    normals: Array,
    weights: Array,
    neighbours: Array,
    reach: float,
    flat: Array,
    apexes: Array,
) -> None:
    """For each neighbour, the next one anticlockwise that it forms a Delaunay triangle with, or -1."""
    slots = width(neighbours)
    nx, ny, nz = normals[v, 0], normals[v, 1], normals[v, 2]
    ax, ay, az = f32(0), nz, -ny
    if abs(nx) > abs(nz):
        ax, ay, az = -ny, nx, f32(0)
    scale = f32(1) / max(sqrt(ax * ax + ay * ay + az * az), f32(1e-20))
    ax, ay, az = scale * ax, scale * ay, scale * az
    bx, by, bz = ny * az - nz * ay, nz * ax - nx * az, nx * ay - ny * ax
    farthest = f32(0)
    for s in range(slots):
        dx, dy, dz = between(points, v, neighbours[v, s])
        squared = dx * dx + dy * dy + dz * dz
        farthest = max(farthest, squared)
        flat[v, s] = dx * ax + dy * ay + dz * az
        flat[v, slots + s] = dx * bx + dy * by + dz * bz
        flat[v, 2 * slots + s] = squared + weights[neighbours[v, s]] - weights[v]
    for s in range(slots):
        x, y = flat[v, s], flat[v, slots + s]
        length = x * x + y * y
        middle = flat[v, 2 * slots + s] / max(length, f32(1e-30))
        # The cell's edge is (middle (x, y) + t (-y, x)) / 2, for t between these bounds.
        low, high, apex = -INFINITY, INFINITY, -1
        for other in range(slots):
            across = x * flat[v, slots + other] - y * flat[v, other]
            along = x * flat[v, other] + y * flat[v, slots + other]
            spare = flat[v, 2 * slots + other] - middle * along
            if other != s:
                if across > f32(0) and spare < high * across:
                    high, apex = spare / across, other
                elif across < f32(0):
                    low = max(low, spare / across)
                elif across == f32(0) and spare < f32(0):
                    low = INFINITY
        apexes[v, s] = -1
        diameter = sqrt((middle * middle + high * high) * length)  # of the triangle's circle
        if length > f32(0) and low < high and diameter < 2 * min(sqrt(farthest), f32(reach)):
            apexes[v, s] = neighbours[v, apex]


@helper
def proposes(neighbours: Array, apexes: Array, v: Scalar, a: Scalar, b: Scalar) -> Scalar:
    found = False
    for s in range(width(neighbours)):
        first, second = neighbours[v, s], apexes[v, s]
        found = found | ((first == a) & (second == b)) | ((first == b) & (second == a))
    return found


@item_kernel
def confirm_triangles(v: int, neighbours: Array, apexes: Array, kept: Array) -> None:
    """Keeps a triangle that at least two of its corners propose, at the lowest of those."""
    for s in range(width(neighbours)):
        a, b = neighbours[v, s], apexes[v, s]
        kept[v, s] = False
        if b >= 0:
            by_a, by_b = (
                proposes(neighbours, apexes, a, v, b),
                proposes(neighbours, apexes, b, v, a),
            )
            kept[v, s] = (by_a or by_b) and not (by_a and a < v) and not (by_b and b < v)
