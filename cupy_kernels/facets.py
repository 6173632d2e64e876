"""The geometry of single facets."""

from cupy_kernels.common import between
from cupy_kernels.runtime.language import Array, f32, i64, sqrt
from cupy_kernels.runtime.launch import exact, item_kernel

TINY = f32(1e-20)


@item_kernel
def measure_facets(f: int, points: Array, faces: Array, areas: Array, normals: Array) -> None:
    """A facet without area gets a normal of zero."""
    ax, ay, az = between(points, faces[f, 0], faces[f, 1])
    bx, by, bz = between(points, faces[f, 1], faces[f, 2])
    x, y, z = f32(ay * bz - az * by), f32(az * bx - ax * bz), f32(ax * by - ay * bx)
    squared = x * x + y * y + z * z
    # A fused multiply-add leaves rounding noise where the edges are parallel.
    flat = squared <= 1e-13 * (ax * ax + ay * ay + az * az) * (bx * bx + by * by + bz * bz)
    areas[f] = f32(0) if flat else sqrt(squared) / f32(2)
    scale = f32(0) if flat else f32(1) / sqrt(squared)
    normals[f, 0], normals[f, 1], normals[f, 2] = scale * x, scale * y, scale * z


@exact
@item_kernel
def subdivide_facets(
    f: int,
    faces: Array,
    sample: Array,
    areas: Array,
    least: Array,
    most: Array,
    m: Array,
    mix: Array,
) -> None:
    """The paper's m, from where a facet's area lies among its mesh's, and vertex2facet's a and b."""
    low, high, parts = least[sample[faces[f, 0]]], most[sample[faces[f, 0]]], f32(1)
    if high - low > f32(1e-4) * high:  # areas that differ only by rounding count as equal
        parts += f32(i64(f32(2) * (areas[f] - low) / (high - low)))
    m[f] = parts
    mix[f, 0], mix[f, 1] = (
        (parts + f32(3)) / (f32(12) * parts),
        (parts - f32(1)) / (f32(12) * parts),
    )


@item_kernel
def facet_shapes(f: int, points: Array, faces: Array, out: Array) -> None:
    """The length of the edge from each corner, then the cosine at each corner."""
    for s in range(3):
        x, y, z = between(points, faces[f, s], faces[f, (s + 1) % 3])
        out[f, s] = sqrt(f32(x * x + y * y + z * z))
    for s in range(3):
        a, b, c = out[f, s], out[f, (s + 2) % 3], out[f, (s + 1) % 3]
        out[f, 3 + s] = min(max((a * a + b * b - c * c) / (f32(2) * a * b + TINY), f32(-1)), f32(1))


@item_kernel
def facet_bends(
    f: int, points: Array, faces: Array, normals: Array, vertex_normals: Array, out: Array
) -> None:
    """How each corner's normal agrees with the facet's, then how the normal turns along each edge."""
    for s in range(3):
        i, j = faces[f, s], faces[f, (s + 1) % 3]
        x, y, z = between(points, i, j)
        u, v, w = between(vertex_normals, i, j)
        agreement = f32(0)
        for axis in range(3):
            agreement += vertex_normals[i, axis] * normals[f, axis]
        out[f, s] = agreement
        out[f, 3 + s] = f32(u * x + v * y + w * z) / (sqrt(f32(x * x + y * y + z * z)) + TINY)
