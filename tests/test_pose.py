"""Standing a scan up, and what the starters then make of it."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from office import load_office, mean_iou
from runs import run_for
from scipy.spatial.transform import Rotation
from solids import write_solids

import o3d_picasso
from o3d_picasso import InputError, Scan, read_scan, write_scan
from o3d_picasso.cli import main
from o3d_picasso.data import PreparationSettings, pose, prepare
from o3d_picasso.data.collate import join
from o3d_picasso.data.pose import Pose, are_rooms, find_pose
from o3d_picasso.data.strays import without_strays
from o3d_picasso.inference import Segmenter, checkpoint
from o3d_picasso.inventory.areas import class_shares

load = cache(o3d_picasso.load)
TILT = Rotation.from_rotvec(np.radians([9.6, 7.2, 0]))  # by 12°
SURVEY = np.array([5e5, 4e6, 120])


@cache
def room(scanner="phone"):
    return o3d_picasso.generate_room(2, 0.06, scanner)


def moved(scan, change):
    return replace(scan, points=change(scan.points.astype(float)))


def with_reflections(scan):
    near = np.linalg.norm(scan.points - np.median(scan.points, 0), axis=1)
    part = scan.select(near < np.quantile(near, 0.02))
    floor = np.quantile(scan.points[:, 2], 0.02)
    return join([scan, moved(part, lambda p: p * [1, 1, -1] + [0, 0, 2 * floor])])


def with_zeros(scan):
    zeros = Scan(np.zeros((len(scan.points) // 20, 3)))
    return join([moved(scan, lambda p: p + SURVEY), zeros])


def with_spike(scan):
    faces = np.vstack([scan.faces, [*scan.faces[0, :2], len(scan.points)]])
    return Scan(np.vstack([scan.points + SURVEY, [0, 0, 0]]), faces)


def above_another(scan):
    height = np.ptp(np.quantile(scan.points[:, 2], [0.005, 0.998])) + 0.25
    return join([scan, moved(scan, lambda p: p - [0, 0, height])])


def rewound(scan, which):
    return replace(scan, faces=np.where(which[:, None], scan.faces[:, ::-1], scan.faces))


# Each form keeps the scan's own vertices first. With it go its up axis, unit, tilt and storeys.
FORMS = {
    "y up": (lambda s: moved(s, lambda p: p[:, [0, 2, 1]] * [1, 1, -1]), "y", 1, 0, 1),
    "x up": (lambda s: moved(s, lambda p: p[:, [2, 0, 1]]), "x", 1, 0, 1),
    "upside down": (lambda s: moved(s, lambda p: p * [1, -1, -1]), "-z", 1, 0, 1),
    "feet": (lambda s: moved(s, lambda p: p / 0.3048), "z", 0.3048, 0, 1),
    "inches": (lambda s: moved(s, lambda p: p / 0.0254), "z", 0.0254, 0, 1),
    "centimetres": (lambda s: moved(s, lambda p: p * 100), "z", 0.01, 0, 1),
    "millimetres": (lambda s: moved(s, lambda p: p * 1000), "z", 0.001, 0, 1),
    "tilted": (lambda s: moved(s, TILT.apply), "z", 1, 12, 1),
    "reflections": (with_reflections, "z", 1, 0, 1),
    "missed returns": (with_zeros, "z", 1, 0, 1),
    "upstairs": (above_another, "z", 1, 0, 2),
}
MESH_FORMS = {
    "spike": with_spike,
    "double-sided": lambda s: Scan(s.points, np.vstack([s.faces[:, ::-1], s.faces])),
    "mixed": lambda s: rewound(s, np.random.default_rng(0).random(len(s.faces)) < 0.5),
    "half turned": lambda s: rewound(s, s.points[s.faces[:, 0], 0] < np.median(s.points[:, 0])),
}


@pytest.mark.parametrize("scanner", ["phone", "headset", "laser"])
def test_each_form_of_a_room_is_recognised(scanner):
    scan = room(scanner)
    for name, (form, up, unit, tilt, storeys) in FORMS.items():
        found = find_pose(changed := form(scan))
        assert (found.up, found.unit, len(found.floors)) == (up, unit, storeys), name
        assert found.tilt == pytest.approx(tilt, abs=1), name
        heights = found.heights(found.upright(changed.points[: len(scan.points)]))
        assert np.abs(np.median(heights[scan.labels == 0])) < 0.02, name


@pytest.mark.parametrize("model", ["picassonet", "sstnet"])
def test_no_form_of_the_office_loses_three_points(shared, model):
    scan, truth, _ = load_office(shared / "office.ply")
    plain = mean_iou(load(model).predict(scan), truth)
    forms = {name: FORMS[name][0] for name in ("tilted", "reflections", "upstairs")}
    for name, form in (forms | {"half turned": MESH_FORMS["half turned"]}).items():
        result = load(model).predict(form(scan))
        result.labels = result.labels[: len(scan.points)]
        assert mean_iou(result, truth) > plain - 0.03, name


def test_real_scans_keep_their_pose_and_the_flat_has_two_floors(shared):
    for path in [*shared.glob("headset/*/*.ply"), *shared.glob("laser/*.pcd")]:
        found = find_pose(read_scan(path))
        assert (found.up, found.unit, found.is_room) == ("z", 1, True), path.name
        assert len(found.floors) == 1 + ("two_storey" in path.name), path.name
    flat = read_scan(shared / "headset/unlabelled/two_storey_flat.ply")
    on_floor = load("picassonet").predict(flat).face_labels == 0
    upstairs = np.abs(flat.points[flat.faces[:, 0], 2] - 1.17) < 0.1
    assert np.linalg.norm(flat.area_vectors(on_floor & upstairs), axis=1).sum() > 10


@pytest.mark.parametrize("name", MESH_FORMS)
def test_the_network_sees_the_same_surface_however_it_is_wound(name):
    settings, scan = PreparationSettings(upright=True), room()
    normals = []
    for form in scan, MESH_FORMS[name](scan):
        prepared = prepare(form, settings)
        sums = np.zeros((len(prepared.scan.points), 3))
        np.add.at(sums, prepared.scan.faces, prepared.scan.area_vectors()[:, None])
        normals.append(sums[prepared.source[: len(scan.points)]])
    assert (np.einsum("nd,nd->n", *normals) > 0).mean() > 0.97
    assert abs(len(prepared.scan.faces) - len(scan.faces)) < 0.01 * len(scan.faces)


def test_what_is_stated_wins():
    sideways = FORMS["y up"][0](FORMS["feet"][0](room()))
    found = find_pose(replace(sideways, up="z", unit=1.0))
    assert (found.up, found.unit) == ("z", 1)
    assert find_pose(replace(sideways, up="y")).unit == 0.3048
    assert find_pose(replace(sideways, unit=0.3048)).up == "y"


@pytest.mark.parametrize(
    ("first", "second", "flag"),
    [(Pose("y"), Pose("-y"), "--up"), (Pose(unit=0.01), Pose(unit=0.0254), "--units")],
)
def test_a_toss_up_is_refused_with_its_flag(monkeypatch, first, second, flag):
    weighed = [first, second, Pose(is_room=False)], [0.0, -0.1, -9.0]
    monkeypatch.setattr(pose, "_weighed", lambda *_: weighed)
    with pytest.raises(InputError, match=f"give {flag} "):
        find_pose(room())


def test_the_command_says_and_records_what_it_decided(tmp_path, capsys):
    scan = FORMS["y up"][0](FORMS["feet"][0](above_another(room())))
    write_scan(tmp_path / "a.ply", scan)
    assert main(["predict", str(tmp_path / "a.ply"), "-o", str(tmp_path / "b.ply")]) == 0
    assert "a.ply is taken to be y up, in ft, 2 storeys." in capsys.readouterr().out
    saved = read_scan(tmp_path / "b.ply")
    np.testing.assert_array_equal(saved.points, scan.points)
    assert (saved.up, saved.unit, saved.notes["vertical"]) == ("y", 0.3048, [0, 1, 0])
    assert saved.notes["floors"][1] == pytest.approx(0, abs=0.05)
    lower, upper = saved.labels.reshape(2, -1)
    assert (lower == upper).mean() > 0.9 and (upper[room().labels == 0] == 0).mean() > 0.9


def street():
    """A road between two rows of houses, with cars and trees."""
    rng = np.random.default_rng(0)
    parts = [rng.uniform([0, -8, 0], [40, 8, 0.02], (9000, 3))]
    parts += [rng.uniform([0, y, 0], [40, y + 0.02, 9], (5000, 3)) for y in (-8, 8)]
    for x in range(3, 40, 7):
        car = rng.normal(size=(500, 3))
        car = np.abs(car / np.abs(car).max(1, keepdims=True) + [0, 0, 1]) * [2, 0.9, 0.75]
        parts += [car + np.array([x, 4, 0]), rng.normal([x, -5, 5], 0.9, (600, 3))]
    return Scan(np.concatenate(parts))


def test_streets_table_tops_and_shapes_are_not_rooms(tmp_path):
    write_solids(tmp_path, train=3, test=0)
    solids = [read_scan(path) for path in tmp_path.glob("train/*.ply")]
    assert not are_rooms([street()]) and not are_rooms(solids)
    assert are_rooms([room(), FORMS["inches"][0](room("laser"))])
    found = find_pose(street())
    assert (found.up, found.unit, found.tilt) == ("z", 1, 0)


def test_a_model_of_other_things_changes_nothing():
    scan = FORMS["y up"][0](room())
    prepared = prepare(scan, PreparationSettings("centred", upright=False))
    assert prepared.pose is None
    np.testing.assert_allclose(
        np.ptp(prepared.scan.points, axis=0), np.ptp(scan.points, axis=0), 1e-5
    )


def test_only_a_few_far_vertices_are_strays():
    scan = room()
    assert without_strays(with_zeros(scan))[1].sum() == len(scan.points)
    two_sites = join(
        [scan, moved(scan.select(np.arange(len(scan.points)) % 20 == 0), lambda p: p + 900)]
    )
    assert without_strays(two_sites)[1].all()
    walls = Scan(np.eye(3) * 500, [[0, 1, 2]])  # of a CAD model, around one detailed thing
    assert len(without_strays(join([scan, walls]))[0].faces) == len(scan.faces) + 1


def test_training_stands_rooms_up_and_outlives_the_starter_it_began_with(
    tmp_path, capsys, monkeypatch
):
    scans = tmp_path / "scans"
    write_scan(scans / "train/plain.ply", room("headset"))
    write_scan(scans / "train/turned.ply", FORMS["y up"][0](FORMS["feet"][0](room())))
    (scans / "classes.txt").write_text("\n".join(room().class_names))
    short = "--pipeline.max_epoch=1", "--model.augment.max_vertices=500"
    run = run_for(scans, "picassonet_finetune", *short)
    run.train()
    said = capsys.readouterr().out
    assert "turned.ply is taken to be y up, in ft." in said and "plain.ply" not in said
    model = run.model.segmenter.model
    assert model.prepare.upright and 2.2 < model.scan_size[1] < 4.5

    other = Segmenter(replace(model, stem_width=8), room().class_names)
    checkpoint.save(tmp_path / "newer.pth", other)
    monkeypatch.setitem(checkpoint.STARTERS, "picassonet", tmp_path / "newer.pth")
    run_for(scans, "picassonet_finetune", *short).train()
    assert "has trained 1 of 1 epochs already" in capsys.readouterr().out


def test_missed_returns_inside_a_cloud_get_no_label():
    scan = room("laser")
    points = np.vstack([scan.points - np.median(scan.points, 0), np.zeros((50, 3))])
    labels = load("sstnet").predict(points).labels
    assert (labels[-50:] == -1).all() and (labels[:-50] >= 0).mean() > 0.99


def test_a_gltf_with_z_up_gets_a_warning(tmp_path, capsys):
    for up in "zy":  # said to have y up, the room is stored unturned
        write_scan(tmp_path / "a.glb", replace(room(), up=up, labels=None, instances=None))
        assert main(["predict", str(tmp_path / "a.glb"), "-o", str(tmp_path / "b.ply")]) == 0
        assert ("give --up=z" in capsys.readouterr().err) == (up == "y")


def test_a_speck_under_the_floor_does_not_move_sstnets_voxels():
    def with_speck(depth):
        speck = Scan(
            np.float32([[0, 0, -depth], [0.01, 0, -depth], [0, 0.01, -depth]]), [[0, 1, 2]]
        )
        speck.points[:, :2] += np.median(room().points[:, :2], 0)
        return load("sstnet").predict(join([room(), speck])).labels[:-3]

    assert (with_speck(0.5) == with_speck(0.8)).mean() > 0.995


def test_a_spike_takes_no_share_in_the_summary():
    plain, spiked = (
        class_shares(load("picassonet").predict(scan).on()) for scan in (room(), with_spike(room()))
    )
    assert spiked == pytest.approx(plain, abs=0.03)
