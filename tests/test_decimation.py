from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from shapes import batch, blob, cloud, fan, nasty, proves, ragged, sheet

from cupy_kernels import matching, quadrics, search, topology
from o3d_picasso import ops


def distinct(faces):
    unique = {frozenset(face): face for face in reversed(faces) if len(set(face)) == 3}
    return [face for face in faces if unique.get(frozenset(face)) is face]


def serial_pass(points, faces, budget, optimum):
    """The paper's pass, with 4 x 4 quadrics and serial sweeps: clusters, positions and faces."""
    points, faces = points.double().numpy(), distinct(faces.tolist())
    uses = Counter(frozenset(edge) for a, b, c in faces for edge in ((a, b), (b, c), (c, a)))
    errors = np.zeros((len(points), 4, 4))

    def add(vertices, normal, weight):
        plane = np.append(normal, -normal @ points[vertices[0]]) / np.linalg.norm(normal)
        errors[vertices] += weight * np.outer(plane, plane)

    for a, b, c in faces:
        normal = np.cross(points[b] - points[a], points[c] - points[a])
        add([a, b, c], normal, np.linalg.norm(normal) / 6)
        for i, j in (a, b), (b, c), (c, a):
            if uses[frozenset((i, j))] == 1:
                edge = points[j] - points[i]
                add([i, j], np.cross(normal, edge), edge @ edge)

    def minimisers(members, fallback):
        q = errors[members].sum(0)
        sound = np.linalg.cond(q[:3, :3], np.inf) < 1e6
        return q, [np.linalg.solve(q[:3, :3], -q[:3, 3])] if sound else fallback

    def cost(edge):
        q, candidates = minimisers(edge, points[edge])
        return min(np.append(x, 1) @ q @ np.append(x, 1) for x in candidates)

    edges, into = sorted((sorted(edge) for edge in uses), key=cost), {}
    for i, j in edges:
        if budget and i not in into and j not in into:
            into[i] = into[j] = j
            budget -= 1
    for i, j in edges:
        if budget and (i in into) != (j in into):
            into[i] = into[j] = into.get(i, into.get(j))
            budget -= 1
    kept, cluster = np.unique([into.get(v, v) for v in range(len(points))], return_inverse=True)
    members = [np.flatnonzero(cluster == k) for k in range(len(kept))]
    means = [points[m].mean(0) for m in members]
    placed = (
        [minimisers(m, [mean])[1][0] for m, mean in zip(members, means, strict=True)]
        if optimum
        else means
    )
    return cluster, kept, np.array(placed), distinct(cluster[np.array(faces)].tolist())


def with_fin_and_twins():
    points, faces = sheet(7, noise=0.2, seed=3)
    odd = torch.tensor([[17, 23, 49]])
    return torch.cat([points, torch.tensor([[2.5, 2.5, 1]])]), torch.cat(
        [faces, faces[:5].flip(1), odd]
    )


def wobbly_fan():
    points, faces = fan(40)
    return points + 0.05 * torch.randn(41, 3), faces


@proves(topology.list_rings, topology.flag_facets, topology.mark_survivors)
@proves(topology.compact_vertices, topology.compact_facets)
@proves(quadrics.facet_planes, quadrics.vertex_quadrics, quadrics.place_clusters)
@proves(matching.rank_edges, matching.match_edges, matching.propose_removals)
@pytest.mark.parametrize("placement", ["mean", "optimum"])
@pytest.mark.parametrize(
    ("make", "removed"),
    [
        (lambda: blob(60), 12),
        (lambda: blob(60, seed=1), 30),
        (with_fin_and_twins, 20),
        (wobbly_fan, 10),
    ],
)
def test_one_pass_equals_the_serial_algorithm(device, make, removed, placement):
    points, faces = make()
    if placement == "optimum":  # which would spread more over two passes
        removed = min(removed, len(points) // 4)
    cluster, kept, placed, coarse = serial_pass(points, faces, removed, placement == "optimum")
    result = ops.decimate(
        points.to(device), faces.to(device), len(points) - removed, placement=placement
    )
    assert result.cluster.tolist() == cluster.tolist()
    assert result.representatives.tolist() == kept.tolist()
    assert result.faces.tolist() == coarse
    np.testing.assert_allclose(result.vertices.cpu(), placed, atol=2e-4)


def assert_sound(result, targets):
    fine, coarse, cluster = result.fine, result.mesh, result.cluster.long()
    for before, after, target in zip(fine.sizes, coarse.sizes, targets, strict=True):
        assert after == before if before <= target else 1 <= after <= max(target, 1)
    assert coarse.vertices.isfinite().all() and (cluster >= 0).all()
    assert coarse.sample[cluster].tolist() == fine.sample.tolist()
    assert cluster[result.representatives].tolist() == list(range(len(coarse.vertices)))
    assert distinct(coarse.faces.tolist()) == coarse.faces.tolist()
    assert set(map(tuple, coarse.faces.tolist())) <= set(map(tuple, cluster[fine.faces].tolist()))


@pytest.mark.parametrize("target", [0, 1, 5, 12, 41, 1000])
def test_awkward_meshes(device, target):
    assert_sound(ops.coarsen(ragged(device), target), [target] * 5)


@given(st.data())
def test_any_triangle_soup(data):
    meshes = []
    for count in data.draw(st.lists(st.integers(0, 25), min_size=1, max_size=3)):
        generator = torch.Generator().manual_seed(data.draw(st.integers(0, 999)))
        faces = torch.randint(
            max(count, 1), (data.draw(st.integers(0, 3 * count)), 3), generator=generator
        )
        meshes.append((torch.randint(3, (count, 3), generator=generator).float(), faces))
    targets = [data.draw(st.integers(0, 25)) for _ in meshes]
    placement = data.draw(st.sampled_from(["mean", "optimum"]))
    assert_sound(ops.coarsen(batch(*meshes), targets, placement=placement), targets)


def test_an_empty_mesh(device):
    result = ops.coarsen(batch(cloud(0), device=device), 5)
    assert result.vertices.shape == result.faces.shape == (0, 3) and len(result.cluster) == 0


def test_a_mesh_is_decimated_alike_in_any_batch(device):
    meshes = sheet(12), nasty(), blob(80)
    together = ops.coarsen(batch(*meshes, device=device), [30, 15, 20])
    for mesh, target, part in zip(
        meshes, [30, 15, 20], together.vertices.split(together.mesh.sizes), strict=True
    ):
        assert torch.equal(ops.coarsen(batch(mesh, device=device), target).vertices, part)


@proves(search.fill_nearest, topology.follow_step)
def test_erased_vertices_join_the_nearest_survivor(device):
    points, faces = blob(200)
    strays = 3 * torch.randn(300, 3)
    result = ops.decimate(torch.cat([points, strays]).to(device), faces.to(device), 50)
    assert len(result.vertices) == 50
    assert (
        result.cluster[200:].tolist()
        == torch.cdist(strays, result.vertices.cpu()).argmin(1).tolist()
    )


@pytest.mark.parametrize("placement", ["mean", "optimum"])
def test_a_flat_wall_is_thinned_evenly_and_by_the_seed(placement):
    points, faces = sheet(64)
    result = ops.decimate(points, faces, 1024, placement=placement)
    assert 1000 <= len(result.vertices) <= 1024 and not result.vertices[:, 2].any()
    quadrants = ((result.vertices[:, :2] > 31.5) * torch.tensor([1, 2])).sum(1).bincount()
    assert quadrants.min() > 220
    assert torch.equal(
        ops.decimate(points, faces, 1024, placement=placement).cluster, result.cluster
    )
    assert not torch.equal(ops.decimate(points, faces, 1024, seed=1).cluster, result.cluster)


@proves(matching.spare_removals)
def test_the_costliest_removals_are_spared(device):
    order, ends = torch.tensor([2, 0, 1, 4, 3]), torch.tensor([1, 1, 1, 4, 4], dtype=torch.int32)
    into = torch.full((5,), 9, dtype=torch.int32, device=device)
    matching.spare_removals(5, order.to(device), ends.to(device), into)
    assert into.tolist() == [0, 1, 9, 3, 9]


@pytest.mark.parametrize("placement", ["mean", "optimum"])
def test_both_devices_give_the_same_bits(gpu, placement):
    """On a tilted plane all costs are rounding noise, so any difference in rounding shows."""
    points, faces = sheet(24)
    points = points @ torch.linalg.qr(torch.randn(3, 3)).Q
    meshes = [batch((points, faces), nasty(), device=device) for device in ("cpu", gpu)]
    for target in 144, 36:
        here, there = (ops.coarsen(mesh, [target, 9], placement=placement) for mesh in meshes)
        assert here.cluster.tolist() == there.cluster.tolist()
        assert torch.equal(here.vertices, there.vertices.cpu())
        meshes = here.mesh, there.mesh


def test_the_optimum_halves_a_mesh_in_two_passes():
    points, faces = blob(600)
    first = ops.decimate(points, faces, 448, placement="optimum")
    second = ops.coarsen(first.mesh, 320, placement="optimum")
    at_once = ops.decimate(points, faces, 320, placement="optimum")
    assert at_once.cluster.tolist() == second.cluster[first.cluster].tolist()


def test_boundary_weight_keeps_the_outline():
    points, faces = sheet(30, noise=0.02)
    areas = [ops.decimate(points, faces, 600, boundary_weight=w).mesh.areas.sum() for w in (0, 5)]
    assert areas[0] < areas[1]


def test_survey_coordinates(device):
    points, faces = (part.to(device) for part in blob(60))
    far = ops.decimate(points.double() + 5e6, faces, 15)
    assert far.cluster.tolist() == ops.decimate(points, faces, 15).cluster.tolist()


def test_numpy_input_and_a_huge_fan():
    points, faces = fan(100_000)
    assert_sound(ops.decimate(points.numpy(), faces.numpy().astype("u4"), 1000), [1000])


@pytest.mark.parametrize(
    "options",
    [{"target": -1}, {"target": 0.25}, {"target": [3, 3]}, {"target": 5, "placement": "best"}],
)
def test_bad_options_are_errors(options):
    with pytest.raises(ValueError, match=list(options)[-1]):
        ops.decimate(*blob(20), **options)


def test_the_office_stays_within_twice_open3ds_error(shared):
    o3d = pytest.importorskip("open3d")
    original = o3d.io.read_triangle_mesh(str(shared / "office.ply")).remove_duplicated_vertices()
    points = np.asarray(original.vertices, "f4")

    def error(vertices, faces):
        scene = o3d.t.geometry.RaycastingScene()
        scene.add_triangles(np.asarray(vertices, "f4"), np.asarray(faces, "u4"))
        return scene.compute_distance(points).numpy().mean()

    ours = ops.decimate(points, np.asarray(original.triangles), len(points) // 4)
    theirs = original.simplify_quadric_decimation(len(ours.faces))
    assert len(ours.vertices) > 0.98 * (len(points) // 4)
    assert error(ours.vertices, ours.faces) < 2 * error(theirs.vertices, theirs.triangles)
