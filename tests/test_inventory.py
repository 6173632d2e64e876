"""`report`: boxes and areas, against rooms whose sizes are known."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import layouts
import numpy as np
import pytest
import trimesh
from boxed_room import NAMES, OBJECTS, boxed_room, predicted_room
from hypothesis import given
from hypothesis import strategies as st

from o3d_picasso import Scan, write_scan
from o3d_picasso.cli import main
from o3d_picasso.data.collate import join
from o3d_picasso.inventory import BOX
from o3d_picasso.inventory.areas import class_shares
from o3d_picasso.inventory.boxes import upright_box

AREAS = {"floor": 20, "wall": 45, "ceiling": 20, "table": 6.16 + 2.58, "cabinet": 5.8}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def report(scan):
    write_scan("a.ply", scan)
    assert main(["report", "a.ply", "-o", "a.json"]) == 0
    return json.loads(Path("a.json").read_text())


@pytest.mark.parametrize("form", ["plain", "double-sided", "y up in feet"])
def test_a_room_of_boxes_is_measured_exactly(form):
    scan = predicted_room()
    if form == "double-sided":
        scan = replace(scan, faces=np.r_[scan.faces, scan.faces[:, ::-1]])
    if form == "y up in feet":
        scan = replace(
            scan, points=scan.points[:, [0, 2, 1]] * [1, 1, -1] / 0.3048, up="y", unit=0.3048
        )
    found = report(scan)
    assert found["areas"] == pytest.approx(AREAS, abs=1e-3)
    assert found["counts"] == {"table": 2, "cabinet": 1}
    for row, (name, box), confidence in zip(
        found["objects"], OBJECTS, (0.9, 0.7, 0.5), strict=True
    ):
        assert (row["class"], row["confidence"]) == (name, confidence)
        assert [row[key] for key in BOX] == pytest.approx(box, abs=2e-3)


@pytest.mark.parametrize(("count", "noise"), [(50_000, 0), (100_000, 0.005)])
def test_a_clouds_areas_depend_on_neither_density_nor_noise(count, noise):
    room = boxed_room()
    room = room.select(room.labels < 3)
    points, faces = trimesh.sample.sample_surface(
        trimesh.Trimesh(room.points, room.faces, process=False), count, seed=0
    )
    points += np.random.default_rng(0).normal(0, noise, points.shape)
    cloud = Scan(points, labels=room.labels[room.faces[faces, 0]], class_names=NAMES)
    cloud = cloud.select((points[:, 0] < 2) | (np.arange(count) % 3 == 0))
    expected = {name: AREAS[name] for name in NAMES[:3]}
    assert report(cloud)["areas"] == pytest.approx(expected, rel=0.03)
    np.testing.assert_allclose(class_shares(cloud), np.array([20, 45, 20, 0, 0]) / 85, atol=0.02)


def test_a_sparse_cloud_gets_its_objects_but_no_areas(capsys):
    room = layouts.room(1)
    found = report(replace(room, faces=None, up="z", unit=1.0))
    assert found["areas"] == {} and found["counts"] and found["footprint"]
    assert "10 cm apart" in capsys.readouterr().err
    assert main(["report", "a.ply"]) == main(["report", "a.ply", "-o", "a.html"]) == 0
    assert "10 cm apart" in Path("a.html").read_text()


def test_the_footprint_includes_floor_that_was_not_seen():
    room = boxed_room()
    found = report(room.select((room.labels != 2) & ((room.labels != 0) | (room.points[:, 0] < 3))))
    assert found["areas"]["floor"] < 12 and found["footprint"] == pytest.approx(20, rel=0.01)


def test_shares_are_of_area_and_not_of_vertices():
    shares = np.array([*AREAS.values()]) / sum(AREAS.values())
    np.testing.assert_allclose(class_shares(boxed_room()), shares)


def test_a_generated_room_matches_trimesh():
    scan = layouts.room(1)
    found, mesh = (
        report(replace(scan, up="z", unit=1.0)),
        trimesh.Trimesh(scan.points, scan.faces, process=False),
    )
    floor = (scan.labels[scan.faces] == 0).sum(1) > 1
    assert found["areas"]["floor"] == pytest.approx(mesh.area_faces[floor].sum(), rel=0.03)
    theirs = [
        trimesh.bounds.oriented_bounds_2D(scan.points[scan.instances == row["instance"], :2])[1]
        for row in found["objects"]
        if row["width"] > 0.4
    ]
    ours = [(row["length"], row["width"]) for row in found["objects"] if row["width"] > 0.4]
    assert len(ours) > 3
    np.testing.assert_allclose(np.prod(ours, 1), np.prod(theirs, 1), rtol=0.06)


@given(st.floats(-89, 89), st.floats(1, 3), st.floats(0.3, 0.9))
def test_two_sides_of_a_cabinet_and_a_stray_give_its_box(yaw, length, width):
    steps = np.linspace(0, 1, 80)
    plan = np.r_[length * steps, 1j * width * steps, 6 + 6j] * np.exp(1j * np.radians(yaw))
    box = upright_box(np.c_[plan.real, plan.imag, np.r_[steps, steps, 0]])
    assert box[3:6] == pytest.approx([length, width, 1], abs=0.01) and abs(box[6] - yaw) < 0.2


def test_each_storey_is_counted():
    room = predicted_room()
    both = join([room, replace(room, points=np.add(room.points, [0, 0, 2.8]))])
    found = report(replace(both, class_names=NAMES, face_labels=None))
    assert [row["storey"] for row in found["objects"]] == [1, 1, 1, 2, 2, 2]
    assert [each["floor"] for each in found["storeys"]] == pytest.approx([0, 2.8], abs=0.01)
    assert all(each["areas"] == pytest.approx(AREAS, abs=0.01) for each in found["storeys"])


def test_the_spreadsheet_and_the_terminal(capsys):
    write_scan("a.ply", predicted_room(names=(*NAMES[:3], "=Tür, 1", "[red]cabinet")))
    for _ in range(2):
        assert main(["report", "a.ply", "-o", "a.csv"]) == 0
    rows = list(csv.reader(Path("a.csv").read_text("utf-8-sig").splitlines()))
    assert rows[0] == ["instance", "class", "confidence", *BOX]
    assert rows[1][:6] == ["0", "'=Tür, 1", "0.9", "1.5", "2.0", "0.375"]
    assert main(["report", "a.ply"]) == 0
    assert "[red]cabinet 1 5.80" in " ".join(capsys.readouterr().out.split())


def test_a_report_needs_labels_and_replaces_no_scan(capsys):
    write_scan("raw.csv", Scan(boxed_room().points))
    for arguments, message in (
        ("raw.csv", "has no labels"),
        ("raw.csv -o raw.csv", "not an earlier report"),
        ("raw.csv -o a.pdf", "must end in"),
    ):
        assert main(["report", *arguments.split()]) == 1 and message in capsys.readouterr().err
