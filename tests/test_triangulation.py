import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import Delaunay
from shapes import proves, sheet

from cupy_kernels import grouping, triangulation
from o3d_picasso import ops
from o3d_picasso.ops.graph import distinct_rows


def as_set(faces):
    return {tuple(sorted(face)) for face in faces.tolist()}


@proves(triangulation.find_umbrellas, triangulation.confirm_triangles)
def test_a_plane_gets_its_delaunay_triangles(device):
    points = sheet(14, noise=0.25)[0] * torch.tensor([1, 1, 0])
    faces = ops.triangulate(points.to(device)).cpu()
    inner = ((points[:, :2] > 1) & (points[:, :2] < 12)).all(1).numpy()
    expected = Delaunay(points[:, :2]).simplices
    ours, theirs = as_set(faces[inner[faces].all(1)]), as_set(expected[inner[expected].all(1)])
    assert len(ours) == len(theirs) and len(ours & theirs) > 0.95 * len(theirs)  # but for near ties
    assert len(as_set(faces)) == len(faces) and (ops.Mesh(points, faces).normals[:, 2] > 0.99).all()


def test_a_regular_grid_is_covered_once_even_far_away():
    points = sheet(20)[0]
    mesh = ops.Mesh(points, ops.triangulate(points.double() + 5e6))
    assert len(mesh.faces) == 2 * 19 * 19 and mesh.areas.sum() == pytest.approx(19 * 19)


def test_a_sphere_is_covered_and_strays_stay_loose():
    points = torch.nn.functional.normalize(torch.randn(12000, 3), dim=1)
    points = torch.cat([points[ops.farthest_point_sample(points, 3000)], 40 * torch.randn(20, 3)])
    mesh = ops.Mesh(points, ops.triangulate(points, room=False))
    assert mesh.faces.max() < 3000 and mesh.areas.sum() == pytest.approx(4 * np.pi, rel=0.01)
    assert abs(torch.linalg.det(points[mesh.faces]).sign().mean()) > 0.99


def test_in_a_room_a_loose_table_top_faces_up_and_the_ceiling_down():
    plane = 0.1 * sheet(20, noise=0.02)[0]
    points = torch.cat([plane + torch.tensor([0, 0, z]) for z in (0, 0.7, 2.6)])
    mesh = ops.Mesh(points, ops.triangulate(points))
    assert ((mesh.normals[:, 2] > 0) == (mesh.faces[:, 0] < 800)).all()


@pytest.mark.parametrize(
    "points",
    [
        torch.zeros(0, 3),
        torch.rand(2, 3),
        torch.zeros(30, 3),
        torch.arange(30.0)[:, None].repeat(1, 3),
    ],
)
def test_clouds_without_a_surface_get_no_faces(points):
    assert ops.triangulate(points).shape == (0, 3)


@proves(grouping.number_rows)
def test_distinct_rows_match_numpy(device):
    rows = torch.randint(-3, 3, (500, 3), dtype=torch.int32) * 2**29
    numbers, firsts = distinct_rows(rows.to(device))
    assert firsts.tolist() == sorted(np.unique(rows, axis=0, return_index=True)[1])
    assert torch.equal(rows[firsts.cpu()][numbers.cpu()], rows)


@given(st.lists(st.tuples(*[st.integers(-2, 1)] * 3), max_size=30))
def test_rows_are_numbered_as_they_appear(rows):
    numbers, _ = distinct_rows(torch.tensor(rows, dtype=torch.int32).view(-1, 3))
    assert numbers.tolist() == [list(dict.fromkeys(rows)).index(row) for row in rows]
