"""One pass of quadric decimation.

Half-edge s runs from a facet's corner s to the next. `offsets` and `corners` list each vertex's
corners, and `ahead` and `behind` the facet's next and previous vertex at each of them.

A quadric is taken about its own vertex, which leaves six float64 values (xx, xy, xz, yy, yz, zz)
and no cancellation far from the origin.

An edge's key is its rank: the cost's leading bits, then a hash that breaks the ties of flat
regions, then the sum of its ends, from which either end finds the other.
"""

from cupy_kernels.common import LAST_KEY, adjugate, facet_of, scramble
from cupy_kernels.runtime.language import (
    WINDOW,
    Array,
    Scalar,
    atomic_min,
    equal_bits,
    f64,
    float_bits,
    helper,
    i64,
    less_bits,
    sqrt,
)
from cupy_kernels.runtime.launch import item_kernel

# Bits of a facet's flags; the first two are shifted by the half-edge's position.
FIRST = 1  # no earlier facet has this edge
BOUNDARY = 8  # no other facet has this edge
REDUNDANT = 64  # this and any higher bit: an earlier facet has the same three vertices

ENDS = (1 << 32) - 1
NO_EDGE = LAST_KEY - ENDS  # ranks the half-edges that are not their edge's first
HASH_BITS = 12
ATTACHED = 1 << 31  # in a removal's rank: seeds come first


@helper
def following(s: Scalar) -> Scalar:
    return (0b001001 >> (2 * s)) & 3


@helper
def preceding(s: Scalar) -> Scalar:
    return (0b010010 >> (2 * s)) & 3


@item_kernel
def list_rings(slot: int, corners: Array, faces: Array, ahead: Array, behind: Array) -> None:
    f = facet_of(corners[slot])
    s = corners[slot] - 3 * f
    ahead[slot], behind[slot] = faces[f, following(s)], faces[f, preceding(s)]


@helper
def flag_edge(
    f: Scalar,
    a: Scalar,
    b: Scalar,
    apex: Scalar,
    offsets: Array,
    corners: Array,
    ahead: Array,
    behind: Array,
) -> Scalar:
    if offsets[b + 1] - offsets[b] + 2 * WINDOW < offsets[a + 1] - offsets[a]:
        a, b = b, a  # never search around the hub of a fan
    slot, stop = i64(offsets[a]), offsets[a + 1]
    earlier, others, twins = 0, 0, 0
    while slot < stop:
        with_edge = equal_bits(ahead, slot, stop, b) | equal_bits(behind, slot, stop, b)
        with_apex = equal_bits(ahead, slot, stop, apex) | equal_bits(behind, slot, stop, apex)
        before = with_edge & less_bits(corners, slot, stop, 3 * f)
        earlier |= before
        twins |= before & with_apex
        others |= with_edge & ~with_apex
        slot += WINDOW
    return i64(earlier == 0) * FIRST | i64(others == 0) * BOUNDARY | i64(twins != 0) * REDUNDANT


@item_kernel
def flag_facets(
    f: int, faces: Array, offsets: Array, corners: Array, ahead: Array, behind: Array, flags: Array
) -> None:
    a, b, c = faces[f, 0], faces[f, 1], faces[f, 2]
    flags[f] = (
        flag_edge(f, a, b, c, offsets, corners, ahead, behind)
        | flag_edge(f, b, c, a, offsets, corners, ahead, behind) << 1
        | flag_edge(f, c, a, b, offsets, corners, ahead, behind) << 2
    )


@helper
def position(vertices: Array, v: Scalar) -> tuple[Scalar, Scalar, Scalar]:
    return f64(vertices[v, 0]), f64(vertices[v, 1]), f64(vertices[v, 2])


@helper
def towards(vertices: Array, i: Scalar, j: Scalar) -> tuple[Scalar, Scalar, Scalar]:
    x, y, z = position(vertices, j)
    return x - vertices[i, 0], y - vertices[i, 1], z - vertices[i, 2]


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


@item_kernel
def rank_edges(
    f: int,
    vertices: Array,
    faces: Array,
    flags: Array,
    quadrics: Array,
    first_vertex: Array,
    seed: int,
    keys: Array,
) -> None:
    """A row of `keys` has the half-edges 2, 0, 1, 2, so that a corner's two lie side by side.

    The hash counts from the sample's first vertex, so a mesh's batch does not change its result.
    """
    first = first_vertex[faces[f, 0]]
    for s in range(3):
        i, j = i64(faces[f, s]), i64(faces[f, following(s)])
        rank = NO_EDGE
        if flags[f] & (FIRST << s) != 0:
            cost = min(float_bits(abs(contraction_cost(vertices, quadrics, i, j))), 0x7F800000)
            tie = scramble(((i - first) << 31) + j - first + seed)
            rank = (cost >> HASH_BITS << HASH_BITS | tie >> (31 - HASH_BITS)) << 32
        keys[4 * f + s + 1] = rank | (i + j)
    keys[4 * f] = keys[4 * f + 3]


@helper
def corner_keys(keys: Array, corner: Scalar) -> tuple[Scalar, Scalar]:
    at = corner + facet_of(corner)
    return keys[at], keys[at + 1]


@helper
def other_end(key: Scalar, v: Scalar) -> Scalar:
    return (key & ENDS) - v


@helper
def offer(key: Scalar, v: Scalar, refused: Scalar, suitor: Array) -> Scalar:
    """`key` if it is still worth proposing along, or else the last key; without a branch."""
    return key | (((key - refused - 1) | (suitor[other_end(key, v)] - key - 1)) >> 63 & LAST_KEY)


@item_kernel
def match_edges(v: int, offsets: Array, corners: Array, keys: Array, suitor: Array) -> None:
    """The greedy matching in rank order, by Manne and Halappanavar's suitor algorithm.

    A vertex proposes along its best edge that beats the other end's suitor, and then proposes
    again for whoever it displaced. In any order, the mutual proposals end up the same.
    """
    refused = -1
    while refused < NO_EDGE:
        best = NO_EDGE
        for slot in range(offsets[v], offsets[v + 1]):
            a, b = corner_keys(keys, corners[slot])
            best = min(best, min(offer(a, v, refused, suitor), offer(b, v, refused, suitor)))
        if best == NO_EDGE:
            return
        partner = other_end(best, v)
        refused = max(best, atomic_min(suitor, partner, best))
        v = other_end(refused, partner)


@helper
def mate(suitor: Array, v: Scalar) -> Scalar:
    if suitor[v] == NO_EDGE:
        return -1
    partner = other_end(suitor[v], v)
    mutual = suitor[partner] == suitor[v]
    return partner if mutual else -1


@item_kernel
def propose_removals(
    v: int, offsets: Array, corners: Array, keys: Array, suitor: Array, into: Array, ranks: Array
) -> None:
    """The representative that each vertex would merge into, and that removal's rank."""
    anchor, partner, key, phase = v, mate(suitor, v), suitor[v], 0
    if partner < 0 and offsets[v] < offsets[v + 1]:
        key, phase = NO_EDGE, ATTACHED
        for slot in range(offsets[v], offsets[v + 1]):
            a, b = corner_keys(keys, corners[slot])
            key = min(key, min(a, b))
        anchor = other_end(key, v)
        partner = mate(suitor, anchor)
    into[v] = max(anchor, partner)
    ranks[v] = phase | key >> 32


@item_kernel
def mark_survivors(f: int, faces: Array, into: Array, whole: Array, used: Array) -> None:
    """`whole` marks the facets that keep three different vertices, and `used` those vertices."""
    a, b, c = into[faces[f, 0]], into[faces[f, 1]], into[faces[f, 2]]
    survives = (a != b) & (b != c) & (a != c)
    whole[f] = survives
    if survives:
        used[a], used[b], used[c] = True, True, True


@item_kernel
def compact_vertices(
    v: int,
    vertices: Array,
    into: Array,
    used: Array,
    ends: Array,
    step: Array,
    kept: Array,
    out: Array,
) -> None:
    """`ends` is the running count of `used`. `step` gets each vertex's coarse index, or -1."""
    step[v] = ends[into[v]] * i64(used[into[v]]) - 1
    if used[v]:
        kept[ends[v] - 1] = v
        for axis in range(3):
            out[ends[v] - 1, axis] = vertices[v, axis]


@item_kernel
def compact_facets(
    f: int, faces: Array, keep: Array, ends: Array, index: Array, out: Array
) -> None:
    """`ends` is the running count of `keep`, and `index` renumbers the vertices."""
    if keep[f]:
        for s in range(3):
            out[ends[f] - 1, s] = index[faces[f, s]]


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
