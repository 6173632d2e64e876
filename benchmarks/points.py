"""Pooling, search and sampling. Search includes building the tree, on both sides."""

from functools import cache
from importlib import import_module

import numpy as np
import torch
from scipy.spatial import KDTree

from benchmarks.harness import BOTH_WAYS, Row, same_tensors, with_backward
from benchmarks.plain_torch import sparse_map
from o3d_picasso import ops


def rows(scene):
    mesh = scene.mesh
    yield from pooling(mesh)
    yield from search(mesh.vertices)


def pooling(mesh):
    level = ops.coarsen(mesh, len(mesh.vertices) // 4)
    cluster, count = level.cluster.long(), len(level.vertices)
    fine, coarse = (
        torch.randn(n, 64, device=cluster.device, requires_grad=True) for n in (len(cluster), count)
    )
    members = torch.arange(len(cluster), device=cluster.device)
    mean = sparse_map(
        cluster, members, level.members.inverse_counts[cluster], (count, len(cluster))
    )

    def scatter_max(x):
        return x.new_empty(count, 64).scatter_reduce(
            0, cluster[:, None].expand_as(x), x, "amax", include_self=False
        )

    for title, x, ours, name, peer in [
        ("Max pooling", fine, lambda x: ops.mesh_pool(x, level), "scatter_reduce", scatter_max),
        ("Mean pooling", fine, lambda x: ops.mesh_pool(x, level, "mean"), "CSR", mean),
        (
            "Unpooling",
            coarse,
            lambda x: ops.mesh_unpool(x, level),
            "index_select",
            lambda x: x.index_select(0, cluster),
        ),
    ]:
        yield Row(
            f"{title}, C = 64",
            with_backward(ours, x),
            {name: with_backward(peer, x)},
            same_tensors,
            BOTH_WAYS,
        )


def search(points):
    array, workers = points.cpu().numpy(), torch.get_num_threads()

    def open3d_index():
        core = import_module("open3d").core
        tensor = core.Tensor.from_numpy(array)
        return core.nns.NearestNeighborSearch(tensor), tensor

    @cache
    def open3d_cloud():
        o3d = import_module("open3d")
        return o3d.geometry.PointCloud(o3d.utility.Vector3dVector(array))

    def open3d_range():
        index, tensor = open3d_index()
        index.fixed_radius_index(0.1)
        return len(index.fixed_radius_search(tensor, 0.1, sort=False)[0])

    def scipy_range():  # each pair once, and neither grouped nor measured: less work than ours
        return 2 * len(KDTree(array).query_pairs(0.1, output_type="ndarray")) + len(array)

    def open3d_nearest():
        index, tensor = open3d_index()
        index.knn_index()
        return np.sqrt(index.knn_search(tensor, 16)[1].numpy())

    def same_count(found, pairs):
        assert abs(len(found.sources) - pairs) <= 1e-4 * pairs

    def same_distances(found, distances):
        np.testing.assert_allclose(found.distances.cpu().view(-1, 16), distances, atol=1e-5)

    def same_points(picks, cloud):
        assert KDTree(cloud.points).query(array[picks.cpu()[:100]])[0].max() < 1e-5

    note = "with building the tree"
    peers = {"Open3D": open3d_range, "SciPy": scipy_range}
    yield Row(
        "Range search, 10 cm",
        lambda: ops.range_search(points, 0.1),
        peers,
        same_count,
        f"{note}; SciPy only lists each pair once",
    )
    peers = {
        "Open3D": open3d_nearest,
        "SciPy": lambda: KDTree(array).query(array, 16, workers=workers)[0],
    }
    yield Row(
        "16 nearest neighbours", lambda: ops.knn_search(points, 16), peers, same_distances, note
    )
    peers = {"Open3D": lambda: open3d_cloud().farthest_point_down_sample(4096)}
    yield Row(
        "4,096 farthest points", lambda: ops.farthest_point_sample(points, 4096), peers, same_points
    )
