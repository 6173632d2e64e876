"""Decimation to a quarter, from bare arrays. The peers are asked for as many faces as ours leaves."""

import numpy as np

from benchmarks.harness import Row
from o3d_picasso import ops


def rows(mesh):
    import meshoptimizer
    import open3d as o3d

    points, faces = mesh.vertices.cpu().numpy(), mesh.faces.cpu().numpy()
    original = o3d.geometry.TriangleMesh(
        o3d.utility.Vector3dVector(points), o3d.utility.Vector3iVector(faces)
    )
    indices = faces.astype(np.uint32).ravel()

    def ours():
        return ops.decimate(mesh.vertices, mesh.faces, len(points) // 4)

    target = len(ours().faces)

    def with_open3d():
        coarse = original.simplify_quadric_decimation(target)
        return coarse.vertices, coarse.triangles

    def with_meshoptimizer():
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
        assert abs(len(peer[1]) - target) < 0.05 * target
        error = millimetres(result.vertices.cpu(), result.faces.cpu())
        return f"mean distance {error:.1f} mm; the peer's {millimetres(*peer):.1f} mm"

    yield Row("Decimation", ours, {"Open3D": with_open3d}, check)
    yield Row("Decimation", ours, {"meshoptimizer": with_meshoptimizer}, check)
