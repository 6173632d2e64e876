import pytest
import torch
from shapes import assert_matches_twin, proves, ragged, rows_of

from cupy_kernels import grouping
from cupy_kernels import pooling as kernels
from o3d_picasso import ops
from o3d_picasso.ops.graph import group_by


def reduce_rows(x, rows, weigh=None):
    """The maximum of each row's features, or their mean under `weigh(row, members)`."""
    out = [0 * x[0] for _ in rows]
    for row, members in enumerate(rows):
        if members and weigh:
            weights = weigh(row, members).double()
            out[row] = weights @ x[members] / weights.sum()
        elif members:
            out[row] = x[members].amax(0)
    return torch.stack(out)


def vertex_normals(mesh):
    faces = mesh.faces.cpu().long()
    a, b, c = mesh.vertices.cpu().double()[faces].unbind(1)
    sums = torch.zeros(len(mesh.vertices), 3).double()
    sums.index_add_(0, faces.flatten(), torch.linalg.cross(b - a, c - a).repeat_interleave(3, 0))
    return torch.nn.functional.normalize(sums, dim=1)


@pytest.mark.parametrize("mode", ["max", "mean", "distance", "normal"])
def test_mesh_pool(device, mode):
    level = ops.coarsen(ragged(device), 10)
    fine, coarse = level.fine.vertices.cpu(), level.vertices.cpu()
    rows = [(level.cluster == k).nonzero()[:, 0].tolist() for k in range(len(coarse))]
    weigh = {
        "mean": lambda k, m: torch.ones(len(m)),
        "distance": lambda k, m: 1 / ((fine[m] - coarse[k]).norm(dim=1) + 1e-8),
        "normal": lambda k, m: (
            (vertex_normals(level.fine)[m] @ vertex_normals(level.mesh)[k]).clamp(min=0) + 1e-8
        ),
    }.get(mode)
    x = torch.randn(len(fine), 37)
    assert_matches_twin(
        lambda x: ops.mesh_pool(x, level, mode),
        lambda x: reduce_rows(x, rows, weigh),
        x,
        device=device,
    )


def test_mesh_unpool(device):
    level = ops.coarsen(ragged(device), 10)
    x = torch.randn(len(level.vertices), 37)
    assert_matches_twin(
        lambda x: ops.mesh_unpool(x, level), lambda x: x[level.cluster.cpu()], x, device=device
    )


@proves(kernels.maximum, kernels.maximum_backward)
def test_neighbourhood_maximum(device):
    near = ops.range_search(
        torch.rand(60, 3, device=device), 0.3, 1.5 * torch.rand(25, 3, device=device)
    )
    assert 0 in near.counts
    x = torch.randn(60, 64) - 5
    assert_matches_twin(
        lambda x: ops.neighbour_pool(x, near),
        lambda x: reduce_rows(x, rows_of(near)),
        x,
        device=device,
    )


def test_equal_maxima_send_their_gradient_to_the_first_member(device):
    level = ops.coarsen(ragged(device), 10)
    x = torch.ones(len(level.cluster), 37, device=device, requires_grad=True)
    ops.mesh_pool(x, level).sum().backward()
    firsts = [row[0] for row in rows_of(level.members)]
    assert x.grad.tolist() == [[float(v in firsts)] * 37 for v in range(len(x))]


@pytest.mark.parametrize("mode", ["max", "mean"])
def test_a_gpu_cuts_long_rows_into_pieces(device, mode):
    keys = torch.tensor([0] * 100 + [2] + [3] * 5, dtype=torch.int32)[torch.randperm(106)]
    groups = group_by(keys.to(device), 4)
    assert (groups.pieces > 5) == (device.type != "cpu")
    weigh = (lambda row, members: torch.ones(len(members))) if mode == "mean" else None
    assert_matches_twin(
        lambda x: ops.neighbour_pool(x, groups, mode),
        lambda x: reduce_rows(x, rows_of(groups), weigh),
        torch.randn(106, 37) - 5,
        device=device,
    )


@proves(grouping.copy_rows)
def test_selecting_rows(device):
    groups = group_by(torch.randint(3, (150,), dtype=torch.int32, device=device), 4)
    chosen = groups.select(torch.tensor([2, 3, 0, 2], device=device))
    assert rows_of(chosen) == [rows_of(groups)[row] for row in (2, 3, 0, 2)]


@proves(kernels.weighted_sum, grouping.expand_rows)
@pytest.mark.parametrize("weighting", ["uniform", "inverse_distance", "linear"])
def test_interpolate(device, weighting):
    points, queries = torch.rand(30, 3), 1.3 * torch.rand(70, 3)
    queries[:5] = points[:5]
    search, reach = (ops.range_search, 0.4) if weighting == "linear" else (ops.knn_search, 3)
    near = search(points.to(device), reach, queries.to(device))

    def weigh(q, members):
        rho = (points[members].double() - queries[q]).norm(dim=1)
        return {
            "uniform": 1 + 0 * rho,
            "inverse_distance": 1 / (rho + 1e-8),
            "linear": 1 - rho / 0.4,
        }[weighting]

    assert_matches_twin(
        lambda x: ops.interpolate(x, near, weighting),
        lambda x: reduce_rows(x, rows_of(near), weigh),
        torch.randn(30, 37),
        device=device,
    )
