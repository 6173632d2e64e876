"""Chooses the edges that one pass of decimation contracts.

An edge's key is its rank: the cost's leading bits, then a hash that breaks the ties of flat
regions, then the sum of its ends, from which either end finds the other.
"""

from cupy_kernels.common import LAST_KEY, facet_of, scramble
from cupy_kernels.quadrics import contraction_cost
from cupy_kernels.runtime.language import (
    Array,
    Scalar,
    atomic_min,
    float_bits,
    helper,
    i64,
)
from cupy_kernels.runtime.launch import exact, item_kernel
from cupy_kernels.topology import FIRST, following

ENDS = (1 << 32) - 1
NO_EDGE = LAST_KEY - ENDS  # ranks the half-edges that are not their edge's first
HASH_BITS = 12
# As the bits of a float32. A GPU flushes anything smaller to zero, and a CPU does not.
LEAST_COST, GREATEST_COST = 0x00800000, 0x7F800000
STAYING = (1 << 32) - 1  # the rank of a vertex that is not removed
ATTACHED = 1 << 31  # in a removal's rank: seeds come first


@exact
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
        keys[4 * f + s + 1] = NO_EDGE | (i64(faces[f, s]) + faces[f, following(s)])
    todo = flags[f] & 7 * FIRST
    while todo != 0:  # one branch to mispredict, where testing each half-edge has three
        s = (todo & -todo) >> 1
        todo &= todo - 1
        i, j = i64(faces[f, s]), i64(faces[f, following(s)])
        cost = float_bits(abs(contraction_cost(vertices, quadrics, i, j)))
        cost = min(max(cost, LEAST_COST), GREATEST_COST)
        tie = scramble(((i - first) << 31) + j - first + seed)
        rank = cost >> HASH_BITS << HASH_BITS | tie >> (31 - HASH_BITS)
        keys[4 * f + s + 1] = rank << 32 | (i + j)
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
    v: int,
    offsets: Array,
    corners: Array,
    keys: Array,
    suitor: Array,
    first_vertex: Array,
    into: Array,
    ranks: Array,
) -> None:
    """The representative that each vertex would merge into, and that removal's rank.

    A rank's high half is the sample's first vertex, so that sorting keeps the samples apart.
    """
    anchor, partner, key, phase = v, mate(suitor, v), suitor[v], 0
    if partner < 0 and offsets[v] < offsets[v + 1]:
        key, phase = NO_EDGE, ATTACHED
        for slot in range(offsets[v], offsets[v + 1]):
            a, b = corner_keys(keys, corners[slot])
            key = min(key, min(a, b))
        anchor = other_end(key, v)
        partner = mate(suitor, anchor)
    into[v] = max(anchor, partner)
    ranks[v] = i64(first_vertex[v]) << 32 | (STAYING if into[v] == v else phase | key >> 32)


@item_kernel
def spare_removals(place: int, order: Array, budget_ends: Array, into: Array) -> None:
    """Undoes the removals that come, in the `order` of their ranks, after their sample's budget."""
    if place >= budget_ends[place]:
        into[order[place]] = order[place]
