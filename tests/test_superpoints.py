import numpy as np
import pytest
import torch
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial import KDTree
from shapes import blob, nasty, proves, sheet

from cupy_kernels import superpoints as kernels
from o3d_picasso import ops
from o3d_picasso.ops.normals import cloud_normals


def segment(points, normals, edges, k, min_size):
    def weight(a, b):
        difference = 1 - normals[a] @ normals[b]
        return difference**2 if normals[b] @ (points[b] - points[a]) > 0 else difference

    edges = sorted(edges, key=lambda edge: weight(*edge))
    sets, threshold = DisjointSet(range(len(points))), [k] * len(points)
    for a, b in edges:
        if weight(a, b) <= min(threshold[sets[a]], threshold[sets[b]]) and sets.merge(a, b):
            threshold[sets[a]] = weight(a, b) + k / sets.subset_size(a)
    for a, b in edges:
        if min(sets.subset_size(a), sets.subset_size(b)) < min_size:
            sets.merge(a, b)
    names = {}
    return [names.setdefault(sets[v], len(names)) for v in range(len(points))]


def segment_mesh(points, faces, k, min_size):
    points, units = points.double().numpy(), [[] for _ in points]
    for face in faces.tolist():
        normal = np.cross(points[face[1]] - points[face[0]], points[face[2]] - points[face[0]])
        for v in face if normal.any() else ():
            units[v].append(normal / np.linalg.norm(normal))
    normals = [np.mean(each, 0) if each else np.zeros(3) for each in units]
    edges = [edge for a, b, c in faces.tolist() for edge in ((a, b), (a, c), (c, b))]
    return segment(points, normals, edges, k, min_size)


@proves(kernels.mean_normals, kernels.weigh_edges, kernels.segment_graph)
@pytest.mark.parametrize(
    ("mesh", "k", "min_size"), [(blob(700), 0.01, 20), (blob(400, 1), 0.3, 1), (nasty(), 0.01, 4)]
)
def test_a_mesh_is_segmented_by_scannets_rules(device, mesh, k, min_size):
    expected = segment_mesh(*mesh, k, min_size)
    assert 3 < max(expected) < len(expected) / 2
    assert (
        ops.superpoints(*(part.to(device) for part in mesh), k=k, min_size=min_size).tolist()
        == expected
    )


def room(side):
    """The six walls of a cube, seen from inside, and each point's wall."""
    plane = (sheet(side, noise=0.02)[0] + torch.tensor([0.5, 0.5, 0])) / side
    walls = [
        (plane + torch.tensor([0, 0, end])).roll(axis, 1) for axis in range(3) for end in (0, 1)
    ]
    return torch.cat(walls), torch.arange(6).repeat_interleave(side * side)


@proves(kernels.plane_normals, kernels.orient_normals)
def test_a_cloud_is_segmented_by_the_same_rules_on_inward_normals(device):
    points = room(10)[0] + 0.004 * torch.randn(600, 3)
    array = points.double().numpy()
    nearest = KDTree(array).query(array, 11)[1]
    normals = np.array([np.linalg.eigh(np.cov(array[row].T))[1][:, 0] for row in nearest])
    normals *= np.sign((normals * (0.5 - array)).sum(1, keepdims=True))
    near = ops.knn_search(points.to(device), 11)
    found = cloud_normals(near)
    np.testing.assert_allclose(found.cpu(), normals, atol=1e-4)
    edges = [(a, b) for a, row in enumerate(nearest.tolist()) for b in row]
    assert ops.superpoints(points.to(device)).tolist() == segment(array, normals, edges, 0.01, 20)


def test_superpoints_of_a_cloud_keep_to_its_walls():
    points, wall = room(40)
    ids = ops.superpoints(points.double().numpy() + 5e6)
    table = torch.zeros(int(ids.max()) + 1, 6).index_put_(
        (ids, wall), torch.tensor(1.0), accumulate=True
    )
    assert table.amax(1).sum() / len(ids) > 0.95 and len(table) < 100


@pytest.mark.parametrize("count", [0, 1, 5])
def test_coincident_points_are_one_superpoint(count):
    assert ops.superpoints(torch.ones(count, 3)).tolist() == [0] * count
