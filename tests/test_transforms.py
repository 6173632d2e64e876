import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation
from shapes import blob, nasty

pytest.importorskip("pydantic")

from solids import _sphere, solids

from o3d_picasso import InputError, Scan
from o3d_picasso.data import (
    AugmentationSettings,
    PreparationSettings,
    augment,
    collate,
    prepare,
    vary,
)
from o3d_picasso.data.signatures import eigenbasis, heat_signatures

EVERYTHING = AugmentationSettings(
    rotate="any",
    flip=True,
    stretch=0.2,
    distort=0.1,
    jitter=0.01,
    color_noise=0.1,
    drop=0.2,
    paste=3,
    max_vertices=900,
)


def test_welding_restores_a_triangle_soup_and_skips_points_that_are_not_finite():
    points, faces = (part.numpy() for part in blob(50))
    soup = Scan(
        np.r_[points[faces.ravel()], [[np.nan, 0, 0]]], np.arange(faces.size).reshape(-1, 3)
    )
    prepared = prepare(soup, PreparationSettings(frame="centred"))
    assert len(prepared.scan.points) == 50 and prepared.source[-1] == -1
    np.testing.assert_array_equal(prepared.scan.faces, prepared.source[soup.faces])
    np.testing.assert_allclose(
        np.ptp(prepared.scan.points[prepared.scan.faces] - points[faces], (0, 1)), 0, atol=1e-6
    )


def test_voxels_average_their_vertices_and_leave_mixed_ones_unlabelled():
    x = np.array([-1.5, 0.1, 0.3, 1.2, -1.3, 1.2])
    scan = Scan(
        np.c_[x, 0 * x, 0 * x], labels=[2, 0, 1, -1, 2, 1], instances=[70, -1, -1, -1, 70, 9]
    )
    prepared = prepare(scan, PreparationSettings(frame="centred", voxel_size=1))
    assert prepared.source.tolist() == [0, 1, 1, 2, 0, 2]
    np.testing.assert_allclose(prepared.scan.points[:, 0], [-1.4, 0.2, 1.2], atol=1 / 256)
    assert prepared.scan.labels.tolist() == [2, -1, 1] and prepared.scan.instances.tolist() == [
        1,
        -1,
        0,
    ]


@pytest.mark.parametrize(("frame", "factor"), [("room", 1), ("centred", 1), ("shape", 1000)])
def test_frames_do_not_depend_on_where_a_scan_lies(frame, factor):
    scan = solids(np.random.default_rng(0))
    moved = replace(scan, points=factor * scan.points.astype(float) + 5e6)
    np.testing.assert_allclose(
        *(prepare(each, PreparationSettings(frame)).scan.points for each in (scan, moved)),
        atol=1e-5,
    )


def test_instances_may_be_numbered_within_each_class():
    scan = Scan(np.eye(5, 3), labels=[0, 1, 1, 2, 1], instances=[-1, 0, 2**31 - 1, 0, 0])
    assert scan.distinct_instances().tolist() == [-1, 0, 2, 1, 0]


def test_a_shape_that_is_wound_inside_out_is_turned():
    points, faces = (part.numpy() for part in blob(50))
    for wound in faces, faces[:, ::-1]:
        np.testing.assert_array_equal(
            prepare(Scan(points + 9, wound), PreparationSettings("shape")).scan.faces, faces
        )


def test_a_scan_without_finite_points_is_an_error():
    with pytest.raises(InputError, match="finite"):
        prepare(Scan(np.full((2, 3), np.nan)), PreparationSettings())


def signatures_of(scan):
    return heat_signatures(scan, eigenbasis(scan))


def test_a_stretched_shape_gets_its_own_signatures_from_the_original_basis():
    points, faces = _sphere()
    ball, egg = Scan(points, faces), Scan(points * [1, 1, 2], faces)
    exact = signatures_of(egg)[:, 4:]
    assert np.abs(exact).max() > 0.2
    np.testing.assert_allclose(heat_signatures(egg, eigenbasis(ball))[:, 4:], exact, atol=0.03)


def test_heat_signatures_are_even_on_a_sphere_and_peak_at_tips():
    points, faces = _sphere()
    assert np.abs(signatures_of(Scan(points, faces))[:, 4:]).max() < 0.1
    long = signatures_of(Scan(points * [1, 1, 4], faces))
    assert (long[0, 3:12] > long[150, 3:12] + 0.1).all()


def test_heat_signatures_ignore_pose_scale_and_loose_scraps():
    points, faces = (part.numpy() for part in blob(400))
    moved = 50 * Rotation.from_rotvec([1, 2, 3]).apply(
        np.r_[points, 3 + 0.01 * np.eye(3), [[9, 9, 9]]]
    )
    signatures = signatures_of(Scan(moved, np.r_[faces, [[400, 401, 402]]]))
    np.testing.assert_allclose(signatures[:400], signatures_of(Scan(points, faces)), atol=1e-3)
    assert not signatures[400:].any()
    assert np.isfinite(signatures_of(prepare(Scan(*nasty()), PreparationSettings()).scan)).all()


def test_a_mirrored_shape_still_faces_outwards():
    scan, rng = Scan(*_sphere()), np.random.default_rng(0)
    for _ in range(12):
        view = vary(scan, replace(EVERYTHING, jitter=0), rng)
        assert (np.linalg.det(view.points[view.faces]) > 0).all()


def test_pasted_objects_are_new_instances_with_their_own_superpoints():
    rng = np.random.default_rng(0)
    scan = solids(rng)
    prepared = prepare(replace(scan, superpoints=scan.instances + 1), PreparationSettings())
    before = pickle.dumps(prepared)
    samples = [augment(prepared, AugmentationSettings(paste=6), rng) for _ in range(6)]
    assert pickle.dumps(prepared) == before
    assert (
        max(len(np.unique(sample.instances)) for sample in samples)
        > len(np.unique(scan.instances)) + 2
    )
    for sample in samples:
        groups = np.unique(np.c_[sample.superpoints, sample.instances, sample.labels], axis=0)
        assert len(groups) == len(set(groups[:, 0])) == len(set(groups[:, 1]))
        assert len(set(sample.instances[sample.faces].std(1))) == 1


def test_collation_keeps_scans_apart():
    first = Scan(
        np.eye(3), [[0, 1, 2]], face_labels=[4], instances=[-1, 0, 1], superpoints=[0, 0, 1]
    )
    second = Scan(
        np.eye(3), [[2, 1, 0]], labels=[1, 1, 2], instances=[0, -1, 0], superpoints=[0, 1, 1]
    )
    batch = collate([first, second])
    assert batch.faces.tolist() == [[0, 1, 2], [5, 4, 3]] and batch.points.dtype == torch.float32
    assert batch.labels.tolist() == [-1, -1, -1, 1, 1, 2] and batch.face_labels.tolist() == [4, -1]
    assert batch.instances.tolist() == [-1, 0, 1, 2, -1, 2] and batch.superpoints.tolist() == [
        0,
        0,
        1,
        2,
        3,
        3,
    ]


def test_voxelising_does_not_depend_on_the_order_of_the_vertices():
    scan, rng = solids(np.random.default_rng(0)), np.random.default_rng(1)
    order = rng.permutation(len(scan.points))
    a, b = (
        prepare(s, PreparationSettings(voxel_size=0.08))
        for s in (scan, scan.take(order, order.argsort()))
    )
    np.testing.assert_allclose(a.scan.points, b.scan.points, atol=1e-6)
    np.testing.assert_array_equal(a.source[order], b.source)


def test_large_triangles_are_subdivided_without_cracks():
    corners = np.array([[0, 0, 0], [4, 0, 0], [4, 0.7, 0], [0, 1, 0]], float)
    scan = Scan(
        corners, [[0, 1, 2], [0, 2, 3]], corners / 4, labels=[0, 0, 1, 1], face_labels=[5, 6]
    )
    prepared = prepare(scan, PreparationSettings("centred", max_edge=0.3))
    fine = prepared.scan
    edges = np.sort(np.c_[fine.faces.ravel(), np.roll(fine.faces, 1, 1).ravel()])
    lengths = np.linalg.norm(np.subtract(*fine.points[edges.T]), axis=1)
    assert (
        lengths.max() <= 0.3
        and len(fine.points) - len(np.unique(edges, axis=0)) + len(fine.faces) == 1
    )
    assert np.bincount(fine.face_labels, fine.area_vectors()[:, 2])[5:] == pytest.approx([1.4, 2])
    np.testing.assert_allclose(fine.colors, (fine.points + corners.mean(0)) / 4, atol=1e-6)
    assert fine.labels[prepared.source].tolist() == [0, 0, 1, 1] and set(fine.labels) == {-1, 0, 1}
    with pytest.raises(InputError, match="check its --units"):
        prepare(replace(scan, points=1e4 * corners), PreparationSettings(max_edge=0.3))


@pytest.mark.parametrize("frame", ["room", "shape"])
def test_a_cloud_is_meshed_and_every_point_has_a_vertex(frame):
    cloud = replace(solids(np.random.default_rng(0)), faces=None)
    prepared = prepare(cloud, PreparationSettings(frame, voxel_size=0.01), needs_faces=True)
    assert len(prepared.scan.faces) > 1.7 * len(prepared.scan.points) and prepared.source.min() == 0
    assert (prepared.scan.labels[prepared.source] == cloud.labels).mean() > 0.98


def test_a_room_that_is_wound_inside_out_is_turned():
    scan = solids(np.random.default_rng(0))
    turned = prepare(replace(scan, faces=scan.faces[:, ::-1]), PreparationSettings()).scan
    np.testing.assert_array_equal(turned.faces, prepare(scan, PreparationSettings()).scan.faces)


@pytest.mark.parametrize("up", ["x", "y", "z", "-x", "-y", "-z"])
def test_any_axis_can_be_up_without_mirroring(up):
    turned = Scan(np.eye(3), up=up, unit=0.001).upright()
    assert turned["xyz".index(up[-1]), 2] == (-0.001 if "-" in up else 0.001)
    assert np.linalg.det(turned) > 0


def test_vast_coordinates_are_refused():
    with pytest.raises(InputError, match="past the limit of 1e"):
        prepare(Scan(np.eye(3) * 1e30), PreparationSettings())
