"""Meshes for the tests, as (vertices, faces), and the comparison with a float64 twin."""

import numpy as np
import pytest
import torch
from scipy.spatial import ConvexHull

from o3d_picasso import ops


def proves(*kernels):
    return pytest.mark.proves.with_args(*kernels)


def blob(count, seed=0):
    """A closed, bumpy surface with uneven triangles, wound outwards."""
    rng = np.random.default_rng(seed)
    points = rng.standard_normal((count, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    faces = ConvexHull(points).simplices
    inward = np.linalg.det(points[faces]) < 0
    faces[inward] = faces[inward, ::-1]
    points *= 1 + 0.2 * np.sin(4 * points[:, :1]) + 0.03 * rng.standard_normal((count, 1))
    return torch.tensor(points, dtype=torch.float32), torch.tensor(faces).long()


def sheet(side, noise=0.0, seed=0):
    """An open grid in the plane z = 0, with unit spacing."""
    index = torch.arange(side * side).view(side, side)
    points = torch.stack([index // side, index % side, 0 * index], -1).view(-1, 3).float()
    points += noise * torch.randn(points.shape, generator=torch.Generator().manual_seed(seed))
    a, b, c, d = index[:-1, :-1], index[1:, :-1], index[:-1, 1:], index[1:, 1:]
    return points, torch.stack([a, b, c, b, d, c], -1).view(-1, 3)


def fan(count):
    angle = torch.arange(count) * 2 * torch.pi / count
    rim = torch.stack([angle.cos(), angle.sin(), 0.1 * (5 * angle).sin()], 1)
    spokes = torch.arange(count)
    return torch.cat([torch.zeros(1, 3), rim]), torch.stack(
        [0 * spokes, 1 + spokes, 1 + spokes.roll(-1)], 1
    )


def nasty():
    """Isolated vertices; duplicate, flipped, collapsed and zero-area faces; a non-manifold edge."""
    points, faces = sheet(6, noise=0.1)
    extra = torch.tensor(
        [[9.0, 9, 9], [0.5, 0.5, 2], [0.5, 0.5, -2], [-3, 0, 0], [-4, 0, 0], [-5, 0, 0], [7, 7, 7]]
    )
    odd = torch.tensor([[1, 6, 37], [6, 1, 38], [3, 3, 4], [5, 5, 5], [39, 40, 41]])
    return torch.cat([points, extra]), torch.cat([faces, faces[:3], faces[10:12].flip(1), odd])


def cloud(count):
    return torch.rand(count, 3), torch.empty(0, 3, dtype=torch.long)


def batch(*meshes, device="cpu"):
    sizes = [len(points) for points, _ in meshes]
    faces = [
        faces + start for (_, faces), start in zip(meshes, np.cumsum([0, *sizes]), strict=False)
    ]
    return ops.Mesh(
        torch.cat([points for points, _ in meshes]).to(device), torch.cat(faces).to(device), sizes
    )


def ragged(device="cpu"):
    return batch(blob(40), cloud(0), nasty(), cloud(3), sheet(4), device=device)


def rows_of(graph):
    return [row.tolist() for row in graph.sources.cpu().split(graph.counts.tolist())]


def assert_matches_twin(operator, twin, *inputs, device="cpu", tolerance=2e-5):
    """The same values, and the same gradients for a random upstream one, as `twin` in float64."""
    ours = [x.detach().to(device).requires_grad_() for x in inputs]
    theirs = [x.detach().cpu().double().requires_grad_() for x in inputs]
    got, expected = operator(*ours), twin(*theirs)
    upstream = torch.randn_like(expected)
    got.backward(upstream.to(got))
    expected.backward(upstream)
    for a, b in [(got, expected), *((x.grad, y.grad) for x, y in zip(ours, theirs, strict=True))]:
        scale = 1 + float(b.detach().abs().max()) if b.numel() else 1
        torch.testing.assert_close(a.cpu().double(), b, rtol=0, atol=tolerance * scale)
