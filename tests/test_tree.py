from collections import deque
from itertools import combinations
from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import is_valid_linkage, linkage
from scipy.spatial.distance import cdist
from shapes import assert_matches_twin, proves

from cupy_kernels import forest as walks
from cupy_kernels import superpoint_tree as kernels
from o3d_picasso import InputError, ops
from o3d_picasso.ops import tree as tree_module
from o3d_picasso.ops.tree import Forest


def separation(distances, sizes, a, b):
    return sizes[a] @ distances[np.ix_(a, b)] @ sizes[b] / (sizes[a].sum() * sizes[b].sum())


def brute_force(scores, sizes):
    """From the definition: the mean distance over all pairs of points."""
    distances, members, rows = cdist(scores, scores), {i: [i] for i in range(len(scores))}, []
    while len(members) > 1:
        height, a, b = min(
            (separation(distances, sizes, members[a], members[b]), a, b)
            for a, b in combinations(members, 2)
        )
        members[len(scores) + len(rows)] = union = members.pop(a) + members.pop(b)
        rows.append([a, b, height, len(union)])
    return rows


@proves(kernels.start_clusters, kernels.merge_superpoints, kernels.reorder_merges)
@pytest.mark.parametrize("count", [2, 31, 32, 33, 100])
def test_equal_sizes_give_scipys_average_linkage(device, count):
    scores = torch.randn(count, 5, dtype=torch.float64)
    tree = ops.superpoint_tree(scores.to(device), torch.full((count,), 7, device=device))
    np.testing.assert_allclose(tree.cpu(), linkage(scores.numpy(), "average"), rtol=1e-12)


@proves(kernels.pairwise_distances, kernels.contract_distances, kernels.merge_pairs)
@pytest.mark.parametrize("rounds", [1, 4, 40])
def test_any_number_of_rounds_gives_the_same_forest(device, rounds, monkeypatch):
    counts = [40, 0, 1, 2, 33]
    scores, sizes = torch.randn(76, 5), torch.randint(1, 500, (76,))
    expected = Forest(scores, sizes, counts).children.tolist()
    monkeypatch.setattr(tree_module, "_rounds", lambda *_: rounds)
    assert Forest(scores.to(device), sizes.to(device), counts).children.tolist() == expected


@pytest.mark.parametrize("line", [False, True])
def test_without_rounds_the_chain_makes_its_own_rows(device, line, monkeypatch):
    """Along a line whose gaps shrink, the chain holds every leaf before its first merge."""
    scores = (
        torch.arange(1.0, 151).double().log()[:, None] if line else torch.randn(150, 5).double()
    )
    scores += 1e-7 * torch.rand_like(scores)
    monkeypatch.setattr(tree_module, "_rounds", lambda *_: 0)
    tree = ops.superpoint_tree(scores.to(device))
    np.testing.assert_allclose(tree.cpu(), linkage(scores.numpy(), "average"), rtol=1e-12)


def test_most_rows_of_distances_are_never_touched(monkeypatch):
    made = []

    def marked(like, *shape, dtype):
        made.append(like.new_full(shape, -1, dtype=dtype))
        return made[-1]

    monkeypatch.setattr(tree_module, "empty", marked)
    ops.superpoint_tree(torch.randn(1000, 23))
    cells = max(made, key=torch.numel)
    assert 0 < (cells != -1).nonzero().max() < len(cells) / 3


def test_rounds_halve_equal_scores(monkeypatch):
    monkeypatch.setattr(tree_module, "_rounds", lambda *_: 6)
    leaves = ops.superpoint_tree(torch.zeros(64, 5))[:, 3]
    assert leaves.tolist() == [2**level for level in range(1, 7) for _ in range(64 >> level)]


def test_unequal_sizes_match_brute_force(device):
    scores, sizes = torch.randn(40, 5, dtype=torch.float64), (10 ** (4 * torch.rand(40))).long()
    tree = ops.superpoint_tree(scores.to(device), sizes.to(device))
    np.testing.assert_allclose(tree.cpu(), brute_force(scores.numpy(), sizes.numpy()), rtol=1e-12)


def test_thousands_of_superpoints_and_equal_scores():
    scores = np.random.default_rng(0).standard_normal((2000, 5))
    np.testing.assert_allclose(ops.superpoint_tree(scores), linkage(scores, "average"), rtol=1e-12)
    np.testing.assert_array_equal(ops.superpoint_tree(0 * scores), linkage(0 * scores, "average"))


@given(st.integers(2, 24), st.integers(0, 999), st.integers(0, 5))
def test_with_ties_every_merge_is_a_closest_pair(count, seed, rounds):
    rng = np.random.default_rng(seed)
    scores, sizes = rng.integers(2, size=(count, 5)).astype(float), rng.integers(1, 4, count)
    with patch.object(tree_module, "_rounds", lambda *_: rounds):
        tree, distances = ops.superpoint_tree(scores, sizes).numpy(), cdist(scores, scores)
    assert is_valid_linkage(tree)
    members = {i: [i] for i in range(count)}
    for row, (a, b, height, leaves) in enumerate(tree):
        closest = min(
            separation(distances, sizes, *pair) for pair in combinations(members.values(), 2)
        )
        assert (
            height == pytest.approx(closest) == separation(distances, sizes, members[a], members[b])
        )
        members[count + row] = members.pop(a) + members.pop(b)
        assert leaves == len(members[count + row])


@pytest.mark.parametrize("count", [0, 1])
def test_too_few_superpoints_have_no_merges(count):
    assert ops.superpoint_tree(torch.rand(count, 5), torch.ones(count)).shape == (0, 4)


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="finite"):
        ops.superpoint_tree(torch.full((3, 2), torch.nan))
    with pytest.raises(ValueError, match="positive"):
        ops.superpoint_tree(torch.rand(3, 2), torch.tensor([1, 0, 1]))
    with pytest.raises(InputError, match="at most 30,000 superpoints, not 30,001"):
        ops.superpoint_tree(torch.rand(30_001, 2))


COUNTS = [12, 0, 1, 2, 20]


def leaves_below(forest):
    below = [[leaf] for leaf in range(forest.leaves)]
    for left, right in forest.children.tolist():
        below.append(below[left] + below[right])
    return below


@proves(walks.link_nodes, walks.order_leaves, walks.average_leaves, walks.average_leaves_backward)
def test_nodes_inherit_size_weighted_means(device):
    sizes = torch.randint(1, 500, (35,))
    forest = Forest(torch.randn(35, 5, device=device), sizes.to(device), COUNTS)
    below = leaves_below(forest)
    assert [sorted(below[root]) for root in (45, 46, 65)] == [
        list(range(12)),
        [13, 14],
        list(range(15, 35)),
    ]

    def twin(x):
        return torch.stack(
            [sizes[leaves].double() @ x[leaves] / sizes[leaves].sum() for leaves in below]
        )

    assert_matches_twin(forest.inherit, twin, torch.randn(35, 7), device=device)


@proves(walks.cut_tree)
def test_cutting_equals_a_breadth_first_traversal(device):
    forest = Forest(torch.randn(35, 5, device=device), torch.ones(35, device=device), COUNTS)
    together, below = torch.rand(31) < 0.4, leaves_below(forest)
    expected, queue = [-1] * 35, deque([45, 46, 65])
    while queue:
        node = queue.popleft()
        if node >= 35 and together[node - 35]:
            for leaf in below[node]:
                expected[leaf] = node
        elif node >= 35:
            queue.extend(forest.children[node - 35].tolist())
    assert len(set(expected)) > 3
    assert forest.cut(together.to(device)).tolist() == expected
