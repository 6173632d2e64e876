"""Decimation to a quarter, from bare arrays. The peers are asked for as many faces as ours leaves."""

from functools import partial

import numpy as np

from benchmarks.harness import Row
from o3d_picasso import ops


def rows(scene):
    mesh = scene.mesh
    import meshoptimizer
    import open3d as o3d

    points, faces = mesh.vertices.cpu().numpy(), mesh.faces.cpu().numpy()
    original = o3d.geometry.TriangleMesh(
        o3d.utility.Vector3dVector(points), o3d.utility.Vector3iVector(faces)
    )
    indices = faces.astype(np.uint32).ravel()

    def ours(placement):
        return ops.decimate(mesh.vertices, mesh.faces, len(points) // 4, placement=placement)

    def with_open3d(target):
        coarse = original.simplify_quadric_decimation(target)
        return coarse.vertices, coarse.triangles

    def with_meshoptimizer(target):
        out = np.empty_like(indices)
        count = meshoptimizer.simplify(
            out, indices, points, target_index_count=3 * target, target_error=1.0
        )
        return points, out[:count].reshape(-1, 3)

    def millimetres(vertices, triangles):
        scene = o3d.t.geometry.RaycastingScene()
        scene.add_triangles(np.asarray(vertices, "f4"), np.asarray(triangles, "u4"))
        return 1e3 * scene.compute_distance(points).numpy().mean()

    def check(result, peer):
        assert abs(len(peer[1]) - len(result.faces)) < 0.05 * len(result.faces)
        error, theirs = millimetres(result.vertices.cpu(), result.faces.cpu()), millimetres(*peer)
        return (
            f"our mean error is {error / theirs:.2f}× the peer's: {error:.1f} and {theirs:.1f} mm"
        )

    for placement, name, peer in [
        ("mean", "meshoptimizer", with_meshoptimizer),
        ("optimum", "meshoptimizer", with_meshoptimizer),
        ("optimum", "Open3D", with_open3d),
    ]:
        work = partial(ours, placement)
        title = f"Decimation to a quarter, {placement} placement"
        yield Row(title, work, {name: partial(peer, len(work().faces))}, check)
