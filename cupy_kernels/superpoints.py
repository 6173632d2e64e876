"""ScanNet's over-segmentation: Felzenszwalb and Huttenlocher's algorithm on differences of normals.

The two sweeps over sorted edges are serial by nature. They take one item, on CPU tensors.
"""

from cupy_kernels.common import adjugate, between, facet_of
from cupy_kernels.runtime.language import Array, Scalar, f32, f64, float_bits, helper, i64, sqrt
from cupy_kernels.runtime.launch import item_kernel


@item_kernel
def mean_normals(
    v: int, points: Array, faces: Array, offsets: Array, corners: Array, out: Array
) -> None:
    """The running mean of the unit facet normals, which is shorter where the surface bends."""
    x, y, z, count = f32(0), f32(0), f32(0), f32(0)
    for slot in range(offsets[v], offsets[v + 1]):
        f = facet_of(corners[slot])
        ax, ay, az = between(points, faces[f, 0], faces[f, 1])
        bx, by, bz = between(points, faces[f, 0], faces[f, 2])
        gx, gy, gz = ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx
        squared = gx * gx + gy * gy + gz * gz
        # A fused multiply-add leaves rounding noise where the edges are parallel.
        if squared > f32(1e-12) * (ax * ax + ay * ay + az * az) * (bx * bx + by * by + bz * bz):
            count += f32(1)
            fresh, old = f32(1) / (count * sqrt(squared)), f32(1) - f32(1) / count
            x, y, z = fresh * gx + old * x, fresh * gy + old * y, fresh * gz + old * z
    out[v, 0], out[v, 1], out[v, 2] = x, y, z


@item_kernel
def plane_normals(v: int, points: Array, offsets: Array, neighbours: Array, out: Array) -> None:
    """The direction of least variance among a point's neighbours, up to sign."""
    sx, sy, sz, xx, xy, xz, yy, yz, zz = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    for slot in range(offsets[v], offsets[v + 1]):
        dx, dy, dz = between(points, v, neighbours[slot])
        x, y, z = f64(dx), f64(dy), f64(dz)
        sx, sy, sz = sx + x, sy + y, sz + z
        xx, xy, xz, yy, yz, zz = (
            xx + x * x,
            xy + x * y,
            xz + x * z,
            yy + y * y,
            yz + y * z,
            zz + z * z,
        )
    n = offsets[v + 1] - offsets[v]
    xx, xy, xz = xx - sx * sx / n, xy - sx * sy / n, xz - sx * sz / n
    yy, yz, zz = yy - sy * sy / n, yz - sy * sz / n, zz - sz * sz / n
    # That direction dominates the adjugate, and after a few squarings it is all that is left.
    xx, xy, xz, yy, yz, zz = adjugate(xx, xy, xz, yy, yz, zz)
    for _ in range(6):
        scale = 1.0 / max(xx + yy + zz, 1e-150)
        a, b, c, d, e, f = scale * xx, scale * xy, scale * xz, scale * yy, scale * yz, scale * zz
        xx, xy, xz = a * a + b * b + c * c, a * b + b * d + c * e, a * c + b * e + c * f
        yy, yz, zz = b * b + d * d + e * e, b * c + d * e + e * f, c * c + e * e + f * f
    x, y, z = xz, yz, zz
    if xx > max(yy, zz):
        x, y, z = xx, xy, xz
    elif yy > zz:
        x, y, z = xy, yy, yz
    scale = 1.0 / max(sqrt(x * x + y * y + z * z), 1e-150)
    out[v, 0], out[v, 1], out[v, 2] = scale * x, scale * y, scale * z


@helper
def agreement(normals: Array, a: Scalar, b: Scalar) -> Scalar:
    return (
        normals[a, 0] * normals[b, 0]
        + normals[a, 1] * normals[b, 1]
        + normals[a, 2] * normals[b, 2]
    )


@item_kernel
def weigh_edges(
    e: int, edges: Array, points: Array, normals: Array, oriented: bool, weights: Array, keys: Array
) -> None:
    """1 - n·n, squared where the edge is convex; or 1 - |n·n|. The int32 `keys` sort likewise."""
    a, b = edges[e, 0], edges[e, 1]
    weight = f32(1) - (agreement(normals, a, b) if oriented else abs(agreement(normals, a, b)))
    x, y, z = between(points, a, b)
    convex = normals[b, 0] * x + normals[b, 1] * y + normals[b, 2] * z > f32(0)
    weight *= weight if oriented & convex else f32(1)
    weights[e] = weight
    bits = float_bits(weight)
    keys[e] = bits ^ (bits >> 31 & 0x7FFFFFFF)


@helper
def find(parent: Array, v: Scalar) -> Scalar:
    root = i64(v)
    while parent[root] != root:
        parent[root] = parent[parent[root]]
        root = i64(parent[root])
    return root


@helper
def unite(parent: Array, size: Array, a: Scalar, b: Scalar) -> Scalar:
    if size[a] < size[b]:
        a, b = b, a
    parent[b] = a
    size[a] += size[b]
    return a


@helper
def find_signed(parent: Array, sign: Array, v: Scalar) -> tuple[Scalar, Scalar]:
    """The root of `v`, and the sign of `v` relative to it. Paths are not compressed."""
    root, relation = i64(v), i64(1)
    while parent[root] != root:
        relation, root = relation * sign[root], i64(parent[root])
    return root, relation


@helper
def unite_signed(
    parent: Array, size: Array, sign: Array, u: Scalar, v: Scalar, relation: Scalar
) -> Scalar:
    """Joins two sets, so that the signs of `u` and `v` multiply to `relation`. Returns their root."""
    a, first = find_signed(parent, sign, u)
    b, second = find_signed(parent, sign, v)
    root = a
    if a != b:
        root = unite(parent, size, a, b)
        sign[a + b - root] = first * second * relation
    return root


@item_kernel
def orient_normals(
    _: int, edges: Array, normals: Array, parent: Array, size: Array, sign: Array, root: Array
) -> None:
    """Makes normals agree along the minimum spanning tree of the sorted `edges`.

    `sign` is relative to a point's parent.
    """
    for e in range(len(edges)):
        a, b = i64(edges[e, 0]), i64(edges[e, 1])
        unite_signed(parent, size, sign, a, b, 1 if agreement(normals, a, b) >= 0 else -1)
    for v in range(len(parent)):
        a, relation = find_signed(parent, sign, v)
        root[v] = a
        for axis in range(3):
            normals[v, axis] *= f32(relation)


@item_kernel
def segment_graph(
    _: int,
    edges: Array,
    weights: Array,
    k: float,
    min_size: int,
    parent: Array,
    size: Array,
    threshold: Array,
    ids: Array,
) -> None:
    """Takes edges in ascending weight, and numbers the segments by their first vertices."""
    # Only the edges that this sweep refuses can matter to the next, so they move to the front.
    refused = 0
    for e in range(len(edges)):
        a, b = find(parent, edges[e, 0]), find(parent, edges[e, 1])
        if a != b:
            if weights[e] <= min(threshold[a], threshold[b]):
                root = unite(parent, size, a, b)
                threshold[root] = weights[e] + f32(k) / f32(size[root])
            else:
                edges[refused, 0], edges[refused, 1] = a, b
                refused += 1
    for e in range(refused):
        a, b = find(parent, edges[e, 0]), find(parent, edges[e, 1])
        if a != b and min(size[a], size[b]) < min_size:
            unite(parent, size, a, b)
    count = 0
    for v in range(len(ids)):
        root = find(parent, v)
        if size[root] > 0:  # from here on, a root's size holds its id, complemented
            size[root] = ~count
            count += 1
        ids[v] = ~size[root]
