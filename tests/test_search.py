import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree
from shapes import proves, rows_of

from cupy_kernels import box_tree, sampling, search
from o3d_picasso import ops

SIZES, QUERY_SIZES = [300, 0, 3, 90], [40, 2, 5, 0]


def distances(points, queries, sizes, query_sizes):
    """Float64, and infinite between samples."""
    same = torch.block_diag(
        *(torch.ones(q, n) for q, n in zip(query_sizes, sizes, strict=True))
    ).bool()
    return (
        (queries.cpu().double()[:, None] - points.cpu().double())
        .norm(dim=2)
        .masked_fill(~same, torch.inf)
    )


def assert_nearest(found, table, radius, limit):
    for row, lengths, expected in zip(
        rows_of(found), found.distances.cpu().split(found.counts.tolist()), table, strict=True
    ):
        assert len(set(row)) == len(row)
        np.testing.assert_allclose(lengths, expected[row], atol=1e-5)
        np.testing.assert_allclose(
            lengths.sort().values, expected[expected < radius].sort().values[:limit], atol=1e-5
        )


@proves(box_tree.curve_keys, box_tree.fit_boxes, search.find_neighbours)
@pytest.mark.parametrize("limit", [None, 6])
@pytest.mark.parametrize("strided", [False, True])
def test_range_search(device, limit, strided):
    points = torch.rand(sum(SIZES), 3, device=device)
    queries, query_sizes = (
        (1.4 * torch.rand(47, 3, device=device), QUERY_SIZES) if strided else (points, SIZES)
    )
    found = ops.range_search(
        points, 0.2, queries if strided else None, limit=limit, sizes=SIZES, query_sizes=query_sizes
    )
    assert_nearest(found, distances(points, queries, SIZES, query_sizes), 0.2, limit)


@pytest.mark.parametrize("k", [1, 3, 30])
def test_knn_search(device, k):
    points, queries = (
        torch.rand(sum(SIZES), 3, device=device),
        3 * torch.randn(47, 3, device=device),
    )
    found = ops.knn_search(points, k, queries, sizes=SIZES, query_sizes=QUERY_SIZES)
    table = distances(points, queries, SIZES, QUERY_SIZES)
    assert rows_of(found) == [
        row.argsort()[: min(k, int(row.isfinite().sum()))].tolist() for row in table
    ]


@given(st.lists(st.integers(0, 70), min_size=1, max_size=3), st.integers(1, 9), st.integers(0, 99))
def test_coincident_points_and_ties(sizes, limit, seed):
    points = torch.randint(
        3, (sum(sizes), 3), generator=torch.Generator().manual_seed(seed)
    ).float()
    table = distances(points, points, sizes, sizes)
    assert_nearest(ops.knn_search(points, limit, sizes=sizes), table, np.inf, limit)
    assert_nearest(ops.range_search(points, 1, limit=limit, sizes=sizes), table, 1, limit)


def test_points_at_the_very_radius_are_counted_and_listed_alike(device):
    directions = torch.nn.functional.normalize(torch.randn(200, 3))
    points = torch.cat([torch.zeros(1, 3), 0.3 * directions]).to(device)
    found = ops.range_search(points, 0.3, points[:1])
    (row,) = rows_of(found)
    assert 1 < len(set(row)) == len(row) < 201
    np.testing.assert_allclose(found.distances.cpu(), points.cpu()[row].norm(dim=1), atol=1e-6)


def test_many_queries_far_from_the_origin_match_scipy():
    """The radius must not drift with the query's index, nor precision with the offset."""
    points = np.random.default_rng(0).random((5000, 3)) + 4e6
    tree = KDTree(points)
    assert list(map(sorted, rows_of(ops.range_search(points, 0.06)))) == list(
        tree.query_ball_point(points, 0.06)
    )
    assert (
        rows_of(ops.knn_search(points, 3, points[:999] + 0.01))
        == tree.query(points[:999] + 0.01, 3)[1].tolist()
    )


@proves(sampling.sample_farthest)
def test_farthest_point_sample(device):
    points, counts = torch.rand(sum(SIZES), 3), [60, 0, 3, 90]
    table, expected = distances(points, points, SIZES, SIZES), []
    for start, size, count in zip(np.cumsum([0, *SIZES]), SIZES, counts, strict=False):
        picks = [start][:count]
        while len(picks) < count:
            picks.append(start + int(table[picks, start : start + size].amin(0).argmax()))
        expected += picks
    assert ops.farthest_point_sample(points.to(device), counts, sizes=SIZES).tolist() == expected


def test_farthest_point_sample_across_many_groups_of_leaves():
    points, picks = torch.rand(40_000, 3), [0]
    gaps = torch.full((len(points),), torch.inf)
    while len(picks) < 200:
        gaps = gaps.minimum((points - points[picks[-1]]).norm(dim=1))
        picks.append(int(gaps.argmax()))
    assert ops.farthest_point_sample(points, 200).tolist() == picks


def test_farthest_point_sample_never_repeats_a_point():
    assert sorted(ops.farthest_point_sample(torch.zeros(50, 3), 50).tolist()) == list(range(50))


@pytest.mark.parametrize("sample", [ops.random_sample, ops.inverse_density_sample])
def test_random_samples_are_seeded_and_stay_in_their_scan(sample):
    points = torch.rand(sum(SIZES), 3)
    first, again, other = (
        sample(points, [50, 0, 2, 9], sizes=SIZES, generator=torch.Generator().manual_seed(seed))
        for seed in (1, 1, 2)
    )
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert (
        torch.bucketize(first, torch.tensor([300, 303]), right=True).tolist()
        == [0] * 50 + [1] * 2 + [2] * 9
    )


def test_inverse_density_favours_sparse_points_in_proportion():
    points = torch.cat([torch.rand(4000, 3), 10 + 4 * torch.rand(4000, 3)])
    picks = ops.inverse_density_sample(points, 500)
    assert len(picks.unique()) == 500
    assert (picks >= 4000).float().mean() == pytest.approx(0.8, abs=0.05)
    assert (ops.random_sample(points, 2000) >= 4000).float().mean() == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p: ops.range_search(p, 0), "radius"),
        (lambda p: ops.knn_search(p, 0), "at least 1"),
        (lambda p: ops.knn_search(p, 1, p, sizes=[2, 3]), "query_sizes"),
        (lambda p: ops.knn_search(p / 0, 1), "finite"),
        (lambda p: ops.farthest_point_sample(p, 6), "cannot sample 6 points from 5"),
    ],
)
def test_bad_arguments_are_errors(call, message):
    with pytest.raises(ValueError, match=message):
        call(torch.rand(5, 3))
