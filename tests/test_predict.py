"""`predict`, with the starter weights."""

import json
import os
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

from benchmarks.harness import threads
from benchmarks.scaling import busy

o3d = pytest.importorskip("open3d")

import trimesh
from office import chairs_found, load_office, mean_iou

import o3d_picasso
from o3d_picasso import InputError, Scan, read_scan, write_scan
from o3d_picasso.cli import main
from o3d_picasso.data.collate import join
from o3d_picasso.inference.checkpoint import STARTERS
from o3d_picasso.inference.tiles import stitch, tiles_of
from o3d_picasso.metrics import ConfusionMatrix
from o3d_picasso.models import Instances

load = cache(o3d_picasso.load)
both = pytest.mark.parametrize("model", STARTERS)


@cache
def room():
    return o3d_picasso.generate_room(2, resolution=0.04)


@cache
def plain(model):
    return load(model).predict(room())


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_scan("room.ply", room())
    return tmp_path


@both
def test_the_starters_are_small_and_label_a_room_they_have_not_seen(model):
    assert STARTERS[model].stat().st_size < 8e6 and not load(model).model.uses_color
    confusion = ConfusionMatrix(len(room().class_names))
    confusion.add(room().labels, plain(model).labels)
    assert confusion.summary()["oa"] > 0.85


@both
def test_the_office(shared, model):
    scan, truth, chairs = load_office(shared / "office.ply")
    result = load(model).predict(scan)
    assert mean_iou(result, truth) >= 0.75
    assert model == "picassonet" or chairs_found(result, chairs) >= 6


def test_only_believable_objects_are_listed_in_real_offices(shared):
    def listed(scan):
        result = load("sstnet").predict(scan)
        return Counter(result.class_names[label] for label in result.instance_labels)

    office = listed(load_office(shared / "office.ply")[0])
    assert abs(office["chair"] - 8) <= 1 and abs(office["table"] - 3) <= 1 and not office["bed"]
    assert [listed(path)["bed"] for path in shared.glob("laser/*.pcd")] == [0, 0, 0]


@both
def test_the_command_writes_the_inputs_vertices_with_labels(here, model, capsys):
    scan = replace(room(), points=room().points.copy())
    scan.points[7] = np.nan
    write_scan("room.ply", scan)
    assert main(["predict", "room.ply", "-o", "out/labelled.ply", "--model", model]) == 0
    assert "starter weights" in capsys.readouterr().err
    written, expected = read_scan("out/labelled.ply"), load(model).predict(scan)
    np.testing.assert_array_equal(written.points, scan.points)
    np.testing.assert_array_equal(written.faces, scan.faces)
    np.testing.assert_array_equal(written.colors, read_scan("room.ply").colors)
    np.testing.assert_array_equal(written.labels, expected.labels)
    assert (
        written.labels[7] == -1 == written.confidences[7] - 1
        and written.class_names == expected.class_names
    )
    assert 0.5 < written.confidences.mean() <= written.confidences.max() <= 1
    theirs = o3d.t.io.read_point_cloud("out/labelled.ply").point
    np.testing.assert_array_equal(theirs.label.numpy()[:, 0], expected.labels)
    if model == "sstnet":
        listed = json.loads((here / "out/labelled.json").read_text())
        assert len(listed) == written.instances.max() + 1 > 3
        assert set(written.confidences[written.instances == 2].tolist()) == {
            listed[2]["confidence"]
        }


@both
def test_other_forms_of_a_scan_get_nearly_the_same_labels(tmp_path, model):
    scan, order = room(), np.random.default_rng(0).permutation(len(room().points))
    x, y, z = scan.points.T
    trimesh.Trimesh(np.c_[x, z, -y], scan.faces, process=False).export(tmp_path / "a.glb")
    forms = {
        "cloud": (replace(scan, faces=None), slice(None), 0.9),
        "shuffled": (scan.take(order, order.argsort()), order, 0.95),
        "far": (replace(scan, points=scan.points.astype(float) + 5e5), slice(None), 0.95),
        "glb": (read_scan(tmp_path / "a.glb"), slice(None), 0.95),
        "millimetres": (replace(scan, points=1000 * scan.points, unit=0.001), slice(None), 0.93),
        "inside out": (replace(scan, faces=scan.faces[:, ::-1]), slice(None), 0.93),
        "soup": (
            Scan(scan.points[scan.faces.ravel()], np.arange(scan.faces.size).reshape(-1, 3)),
            scan.faces.ravel(),
            0.92,
        ),
    }
    for name, (form, index, least) in forms.items():
        assert (load(model).predict(form).labels == plain(model).labels[index]).mean() > least, name


@pytest.mark.parametrize(
    ("factor", "unit", "message"), [(1000, 1.0, "Give its --units"), (0.001, None, "Check --units")]
)
def test_a_scan_of_absurd_size_is_refused(factor, unit, message):
    with pytest.raises(InputError, match=message):
        load("picassonet").predict(replace(room(), points=factor * room().points, unit=unit))


def test_doubtful_objects_are_left_out_but_keep_their_class():
    every, listed = load("sstnet").predict(room(), min_confidence=0), plain("sstnet")
    count = (every.confidences >= 0.5).sum()
    assert 0 < count == len(listed.confidences) == len(listed.boxes) < len(every.confidences)
    expected = np.where(every.instances < count, every.instances, -1)
    np.testing.assert_array_equal(listed.instances, expected)
    np.testing.assert_array_equal(listed.labels, every.labels)


@both
@pytest.mark.parametrize("count", [1, 2, 5, 40])
def test_tiny_clouds_are_labelled(model, count):
    assert load(model).predict(Scan(room().points[:count])).labels.min() >= 0


def test_many_scans_go_to_a_folder_and_a_bad_one_stops_no_other(here, capsys):
    (here / "more").mkdir()
    np.savetxt("more/cloud.XYZ", room().points[:500] * 1)
    (here / "more/bad.obj").write_text("v 1 2")
    assert main(["predict", "more", "room.ply", "-o", "out"]) == 1
    assert "bad.obj" in capsys.readouterr().err
    assert sorted(path.name for path in here.glob("out/*")) == ["cloud.ply", "room.ply"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("room.ply -o room.ply", "never overwritten"),
        ("room.ply -o .", "never overwritten"),
        ("room.ply -o link.ply", "never overwritten"),
        ("room.xyz -o .", "room.ply is not an earlier result"),
        ("room.xyz -o room.ply", "room.ply is not an earlier result"),
        ("room.ply -o room.ply --force", "never overwritten"),
        ("room.ply -o cameras.ply --model sstnet", "cameras.json is not an earlier result"),
        ("room.ply room.xyz -o out", "would both be written"),
        ("room.ply room.xyz -o a.ply", "must be a folder"),
        ("room.ply -o a.obj", "must end in one of .ply"),
        ("nowhere.ply -o a.ply", "nowhere.ply: no such file"),
        ("room.ply -o a.ply --units yards", "units must be one of"),
        ("room.ply -o a.ply --up w", "up must be one of"),
        ("room.ply -o a.ply --memory 0", "must be positive"),
        ("room.ply -o a.ply --ckpt_path room.ply", "is not a checkpoint"),
    ],
)
def test_mistakes_get_a_message_and_change_nothing(here, capsys, arguments, message):
    (here / "link.ply").symlink_to("room.ply")
    (here / "room.xyz").write_text("1 2 3")
    (here / "cameras.json").write_text('[{"focal": 525}]')
    before = {path: path.read_bytes() for path in here.iterdir()}
    assert main(["predict", *arguments.split()]) == 1
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in here.iterdir()} == before


@pytest.mark.parametrize("scan", ["room.ply", "speck.xyz"])
def test_an_earlier_result_is_replaced(here, scan):
    (here / "speck.xyz").write_text("1 2 3")  # whose list of instances is empty
    for _ in range(2):
        assert main(["predict", scan, "-o", "out", "--model", "sstnet"]) == 0


def test_predicting_imports_no_open3d(here):
    code = "import sys; from o3d_picasso.cli import main\n"
    code += "main('predict room.ply -o a.ply'.split()); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert (here / "a.ply").exists() and not {"open3d", "trimesh", "pyarrow"} & set(loaded)


def test_tiles_cover_a_scan_once_and_instances_are_rejoined_exactly():
    shifts = np.float32([[0, 0, 0], [9, 0, 0], [3, 9, 0]])
    scan = join([replace(room(), points=room().points + shift) for shift in shifts])
    tiles = list(tiles_of(scan, lambda part: len(part.points) < 9000, 0.5))
    assert len(tiles) > 10 and max(len(tile.index) for tile in tiles) < 9000
    assert sorted(np.concatenate([tile.index[tile.core] for tile in tiles])) == list(
        range(len(scan.points))
    )
    parts = []
    for tile in tiles:
        ids = o3d_picasso.io.scan.numbered(tile.scan.instances)
        labels = np.array([tile.scan.labels[ids == i][0] for i in range(ids.max() + 1)], "i4")
        parts.append((tile.index, tile.core, Instances(ids, labels, np.full(len(labels), 0.5))))
    found = stitch(parts)
    cut = [
        i
        for i in range(scan.instances.max())
        if sum((t.scan.instances[t.core] == i).any() for t in tiles) > 1
    ]
    assert len(cut) > 10
    assert (
        len(set(zip(found.of_vertex, scan.instances, strict=True)))
        == len(set(found.of_vertex))
        == len(set(scan.instances))
    )
    inside = scan.instances >= 0
    assert (found.labels[found.of_vertex] == scan.labels)[inside].all()


@both
def test_tiled_prediction_agrees_with_the_whole(model, monkeypatch):
    sizes, batch_of = [], load(model).batch_of
    monkeypatch.setattr(
        load(model), "batch_of", lambda scan: sizes.append(len(scan.points)) or batch_of(scan)
    )
    whole = load(model).predict(room())
    tiled = load(model).predict(
        room(), memory=0.6e-9 * load(model).bytes_for(load(model).prepared(room()).scan)
    )
    assert len(sizes) > 3 and (tiled.labels == whole.labels).mean() > 0.93
    if model == "sstnet":
        largest = np.argsort(-np.bincount(whole.instances + 1)[1:])[:5]
        for number in largest:
            parts = tiled.instances[whole.instances == number]
            assert np.bincount(parts + 1)[1:].max() > 0.75 * len(parts)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells which cores are busy")
@both
def test_a_busy_machine_gets_one_thread_and_the_same_labels(model, monkeypatch):
    used, batch_of = [], load(model).batch_of
    monkeypatch.setattr(
        load(model), "batch_of", lambda scan: used.append(torch.get_num_threads()) or batch_of(scan)
    )
    with threads(2):
        monkeypatch.setattr(os, "cpu_count", lambda: 10**6)
        quiet = load(model).predict(room())
        monkeypatch.setattr(os, "cpu_count", lambda: 3)
        with busy(3):
            crowded = load(model).predict(room())
        assert used == [2, 1] and torch.get_num_threads() == 2
    np.testing.assert_array_equal(quiet.labels, crowded.labels)


def test_doubtful_objects_are_counted():
    everything = load("sstnet").predict(room(), min_confidence=0)
    assert everything.unlisted == 0 < plain("sstnet").unlisted
    assert plain("sstnet").unlisted == (everything.confidences < 0.5).sum()
