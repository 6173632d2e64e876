"""Winds the facets of a mesh to agree across their edges.

Half-edge s runs from a facet's corner s to the next. `offsets` and `corners` list each vertex's
corners, as 3 * facet + position.
"""

from cupy_kernels.common import facet_of
from cupy_kernels.runtime.language import Array, i64
from cupy_kernels.runtime.launch import item_kernel
from cupy_kernels.superpoints import find_signed, unite_signed
from cupy_kernels.topology import following, preceding


@item_kernel
def pair_facets(
    f: int, faces: Array, offsets: Array, corners: Array, mates: Array, relations: Array
) -> None:
    """For each edge, the facet across it. Its relation is 1 if their windings agree, or else -1.

    The relation is 0 unless exactly two facets share the edge.
    """
    for s in range(3):
        a, b, relation = faces[f, s], faces[f, following(s)], 1
        if offsets[b + 1] - offsets[b] < offsets[a + 1] - offsets[a]:
            a, b, relation = b, a, -1  # never search around the hub of a fan
        found, mate, agrees = 0, i64(f), 0
        for slot in range(offsets[a], offsets[a + 1]):
            g = i64(facet_of(corners[slot]))
            position = corners[slot] - 3 * g
            way = i64(faces[g, preceding(position)] == b) - i64(faces[g, following(position)] == b)
            if way != 0 and g != f:
                found, mate, agrees = found + 1, g, way * relation
        mates[f, s], relations[f, s] = mate, agrees if found == 1 else 0


@item_kernel
def wind_pieces(
    _: int, mates: Array, relations: Array, parent: Array, size: Array, sign: Array, root: Array
) -> None:
    """Joins the facets into pieces, and leaves each one's `sign` relative to its `root`.

    Facets that agree are joined first, so a false edge cannot turn half of a sound surface.
    """
    for sweep in range(2):
        for f in range(len(parent)):
            for s in range(3):
                if relations[f, s] == 1 - 2 * sweep and mates[f, s] < f:
                    unite_signed(parent, size, sign, f, mates[f, s], relations[f, s])
    for f in range(len(parent)):
        a, relation = find_signed(parent, sign, f)
        root[f], parent[f], sign[f] = a, a, relation
