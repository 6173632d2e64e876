"""Walks finished superpoint trees. Each leaf climbs to its root, so none waits for another.

Nodes are all the leaves, then all the merges. In depth-first order, a node's leaves are LEAVES
consecutive ones from START, and BEFORE of its parent's come before them. These, and its PARENT, are
the columns of `nodes`, which starts at -1. A row of features is `blocks` rows of the arrays.
"""

from cupy_kernels.runtime.language import Array, f32, i64, load, splat, store
from cupy_kernels.runtime.launch import item_kernel, row_kernel

PARENT, BEFORE, START, LEAVES = range(4)


@item_kernel
def link_nodes(r: int, merges: Array, children: Array, nodes: Array) -> None:
    leaves = len(nodes) - len(merges)
    left, right = i64(merges[r, 0]), i64(merges[r, 1])
    children[r, 0], children[r, 1] = left, right
    nodes[left, PARENT], nodes[right, PARENT] = leaves + r, leaves + r
    nodes[left, BEFORE] = 0
    nodes[right, BEFORE] = 1 if left < leaves else i64(merges[left - leaves, 3])
    nodes[leaves + r, LEAVES] = i64(merges[r, 3])


@item_kernel
def order_leaves(leaf: int, first_leaf: Array, nodes: Array, order: Array) -> None:
    """`first_leaf` is that of each leaf's scene."""
    place, node = i64(first_leaf[leaf]), leaf
    while nodes[node, PARENT] >= 0:
        place, node = place + nodes[node, BEFORE], nodes[node, PARENT]
    order[place], nodes[leaf, START], nodes[leaf, LEAVES] = leaf, place, 1
    node = leaf
    while nodes[node, BEFORE] == 0:
        node = nodes[node, PARENT]
        nodes[node, START] = place


@item_kernel
def cut_tree(leaf: int, nodes: Array, together: Array, owner: Array) -> None:
    """Gives each leaf its highest ancestor that stays `together`, or -1."""
    highest, node = -1, nodes[leaf, PARENT]
    while node >= 0:
        highest = node if together[node - len(owner)] else highest
        node = nodes[node, PARENT]
    owner[leaf] = highest


@row_kernel
def average_leaves(
    item: int, nodes: Array, order: Array, sizes: Array, x: Array, masses: Array, out: Array
) -> None:
    """One block of a node's mean, weighted by size. `masses` gets the sum of the sizes."""
    blocks = len(out) // len(nodes)
    node, block = item // blocks, item % blocks
    total, mass = splat(0), f32(0)
    for place in range(nodes[node, START], nodes[node, START] + nodes[node, LEAVES]):
        leaf = order[place]
        total, mass = total + sizes[leaf] * load(x, leaf * blocks + block, 0), mass + sizes[leaf]
    masses[node] = mass
    store(out, item, 0, total * (f32(1) / mass))


@row_kernel
def average_leaves_backward(item: int, nodes: Array, masses: Array, grad: Array, dx: Array) -> None:
    blocks = len(grad) // len(nodes)
    leaf, block = item // blocks, item % blocks
    total, node = splat(0), leaf
    while node >= 0:
        total += (masses[leaf] / masses[node]) * load(grad, node * blocks + block, 0)
        node = nodes[node, PARENT]
    store(dx, item, 0, total)
