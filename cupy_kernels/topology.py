"""Which facets share an edge, and dropping the facets and vertices that a contraction leaves over.

Half-edge s runs from a facet's corner s to the next. `offsets` and `corners` list each vertex's
corners, and `ahead` and `behind` the facet's next and previous vertex at each of them.
"""

from cupy_kernels.common import facet_of
from cupy_kernels.runtime.language import (
    WINDOW,
    Array,
    Scalar,
    equal_bits,
    helper,
    i64,
    less_bits,
)
from cupy_kernels.runtime.launch import item_kernel

# Bits of a facet's flags; the first two are shifted by the half-edge's position.
FIRST = 1  # no earlier facet has this edge
BOUNDARY = 8  # no other facet has this edge
REDUNDANT = 64  # this and any higher bit: an earlier facet has the same three vertices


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
    names: Array,
    step: Array,
    kept: Array,
    out: Array,
) -> None:
    """`ends` is the running count of `used`.

    `step` gets each vertex's coarse index, or -1, and `kept` the `names` of those that stay.
    """
    step[v] = ends[into[v]] * i64(used[into[v]]) - 1
    if used[v]:
        kept[ends[v] - 1] = names[v]
        for axis in range(3):
            out[ends[v] - 1, axis] = vertices[v, axis]


@item_kernel
def follow_step(v: int, cluster: Array, step: Array, out: Array) -> None:
    out[v] = step[cluster[v]] if cluster[v] >= 0 else cluster[v]


@item_kernel
def compact_facets(
    f: int, faces: Array, keep: Array, ends: Array, start: int, index: Array, out: Array
) -> None:
    """`ends` is the running count of `keep` from `start`, and `index` renumbers the vertices."""
    if keep[f]:
        for s in range(3):
            out[ends[f] - start - 1, s] = index[faces[f, s]]
