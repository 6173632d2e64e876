"""Results in every format, each read back by another library."""

import csv
from dataclasses import replace
from pathlib import Path

import laspy
import numpy as np
import pyproj
import pytest
import trimesh
from boxed_room import NAMES, boxed_room, predicted_room

from o3d_picasso import InputError, Result, read_scan, write_scan
from o3d_picasso.cli import FORMATS, main
from o3d_picasso.inference import saving
from o3d_picasso.io.palette import class_colors

HOSTILE = ("floor", "../wall", "=1+1", 'Tür, "a"', "TÜR A")
SCAN = boxed_room(0.5)


def result_of(scan, names=NAMES):
    found = np.array([3, 4, 3]), np.array([0.9, 0.7, 0.5], "f4"), scan.boxes(SCAN.instances)
    bare = replace(scan, labels=None, instances=None)
    return Result(names, SCAN.labels, None, None, SCAN.instances, *found, scan=bare)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("suffix", ["ply", "las", "laz", "csv", "npy"])
def test_a_result_reads_back_with_its_scans_colours_even_if_painted(suffix):
    scan = replace(SCAN, attributes={"intensity": np.linspace(0, 1, len(SCAN.points))})
    scan.points = np.r_[[[np.nan] * 3], scan.points[1:] + 5e6]
    result_of(scan, HOSTILE).save(f"a.{suffix}", color="classes")
    again = read_scan(f"a.{suffix}")
    np.testing.assert_allclose(again.points, scan.points, rtol=0, atol=1e-4)
    np.testing.assert_allclose(again.colors, scan.colors, atol=1e-6)
    np.testing.assert_array_equal([again.labels, again.instances], [scan.labels, scan.instances])
    kept = again.attributes["intensity_" if suffix.startswith("la") else "intensity"]
    np.testing.assert_allclose(kept, scan.attributes["intensity"])
    assert again.class_names == (() if suffix == "npy" else HOSTILE)


@pytest.mark.parametrize("color", ["classes", "instances"])
@pytest.mark.parametrize(("first", "second"), [("ply", "ply"), ("ply", "obj"), ("glb", "glb")])
def test_paint_is_no_input_even_after_another_program_has_saved_it(color, first, second):
    result_of(SCAN).save(f"a.{first}", color=color)
    theirs = trimesh.load_mesh(f"a.{first}", process=False)
    paint = theirs.visual.vertex_colors
    assert len(np.unique(paint, axis=0)) == (5 if color == "classes" else 4)
    trimesh.Trimesh(theirs.vertices, theirs.faces, vertex_colors=paint).export(f"b.{second}")
    assert read_scan(f"b.{second}").colors is None


def test_a_ply_is_painted_only_on_request():
    result_of(SCAN).save("a.ply")
    result_of(SCAN).save("b.ply", color="classes")
    a, b = (trimesh.load_mesh(f"{n}.ply", process=False).visual.vertex_colors[:, :3] for n in "ab")
    np.testing.assert_allclose(a / 255, SCAN.colors, atol=1e-6)
    np.testing.assert_allclose(b / 255, class_colors(NAMES)[SCAN.labels], atol=1e-6)


@pytest.mark.parametrize("faces", [SCAN.faces, None])
def test_a_glb_has_a_node_for_each_object_in_metres_with_y_up(faces):
    result_of(replace(SCAN, points=SCAN.points * 1000 + [5e9, 0, 0], unit=0.001, faces=faces)).save(
        "a.glb"
    )
    scene = trimesh.load_scene("a.glb")
    nodes = {"floor", "wall", "ceiling", "table 0", "cabinet 1", "table 2"}
    assert set(scene.graph.nodes_geometry) == nodes
    np.testing.assert_allclose(scene.bounds, [[5e6, 0, -4], [5e6 + 5, 2.5, 0]], rtol=0, atol=1e-4)
    assert len(read_scan("a.glb").triangles) == (0 if faces is None else len(faces))


def test_a_coarse_mesh_is_parted_by_its_faces(tmp_path):
    box = read_scan(Path(__file__).with_name("hard_files") / "cad_box.obj")
    sides = np.repeat([0, 2, 1], [2, 2, 8])
    Result(NAMES, np.ones(8, "i4"), face_labels=sides, scan=box).save("a.glb", parts="parts")
    areas = {name: part.area for name, part in trimesh.load_scene("a.glb").geometry.items()}
    assert areas == pytest.approx({"floor": 20, "ceiling": 20, "wall": 18 * 2.6})
    assert trimesh.load_mesh("parts/a.floor.glb").area == pytest.approx(20)


def test_a_las_result_keeps_the_inputs_header_and_fields():
    las, count = laspy.create(point_format=1, file_version="1.2"), len(SCAN.points)
    las.header.scales, las.header.offsets = [0.001, 0.002, 0.005], [5e5, 5e6, 0]
    las.header.add_crs(pyproj.CRS(25832))
    las.add_extra_dims(
        [laspy.ExtraBytesParams("Echo", "3u2"), laspy.ExtraBytesParams("Deviation", "f4")]
    )
    las.xyz = SCAN.points + las.header.offsets
    las.gps_time, las.Echo = 1e9 + np.arange(count) / 7, np.arange(3 * count).reshape(-1, 3)
    las.classification, las.return_number, las.intensity = (
        np.arange(count) % n for n in (9, 3, 999)
    )
    las.write("in.las")
    result_of(read_scan("in.las")).save("out.las", color="classes")
    out = laspy.read("out.las")
    for name in las.point_format.dimension_names:
        np.testing.assert_array_equal(out[name], las[name], name)
    np.testing.assert_array_equal(
        [out.header.scales, out.label[:3]], [las.header.scales, SCAN.labels[:3]]
    )
    assert out.header.parse_crs().to_epsg() == 25832 and out.header.version == "1.2"
    assert len(np.unique(out.red)) == 5 and read_scan("out.las").colors is None


def test_no_class_name_is_a_formula_in_a_spreadsheet(tmp_path):
    result_of(SCAN, HOSTILE).save("a.csv")
    with (tmp_path / "a.csv").open(encoding="utf-8") as file:
        assert {row["class"] for row in csv.DictReader(file)} == {*HOSTILE, "'=1+1"} - {"=1+1"}


def test_parts_share_out_the_vertices_and_replace_earlier_parts(tmp_path):
    result_of(SCAN, HOSTILE).save("out/a.ply", parts="parts")
    parts = [read_scan(path) for path in (tmp_path / "parts").iterdir()]
    assert len(parts) == 6 and len(list(tmp_path.rglob("*.ply"))) == 7
    assert sum(len(part.points) for part in parts) == len(SCAN.points)
    assert sum(len(part.faces) for part in parts) == len(SCAN.faces)
    assert all(np.ptp(part.labels) == np.ptp(part.instances) == 0 for part in parts)
    write_scan("parts/a.floor_7.ply", SCAN)  # no result, whatever its name
    Result(HOSTILE, 0 * SCAN.labels, scan=SCAN).save("out/a.ply", parts="parts")
    assert {path.name for path in (tmp_path / "parts").iterdir()} == {
        "a.floor.ply",
        "a.floor_7.ply",
    }


@pytest.mark.parametrize("suffix", FORMATS)
def test_only_an_earlier_result_is_replaced(tmp_path, suffix):
    path, raw = tmp_path / f"a.{suffix}", replace(SCAN, labels=None, instances=None)
    path.write_text("<p>mine") if suffix == "html" else write_scan(path, raw)
    before = path.read_bytes()
    with pytest.raises(InputError, match="not an earlier result"):
        result_of(SCAN).save(path)
    assert path.read_bytes() == before
    result_of(SCAN).save(path, force=True)
    result_of(SCAN).save(path)


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_full_disk_names_the_file_and_leaves_none(tmp_path, monkeypatch, suffix):
    real = Path.open
    monkeypatch.setattr(
        Path,
        "open",
        lambda path, *mode: (
            real(Path("/dev/full"), "wb", 0) if path.suffix == ".partial" else real(path, *mode)
        ),
    )
    with pytest.raises(InputError, match=f"a.{suffix} could not be written"):
        result_of(SCAN).save(f"a.{suffix}")
    assert not list(tmp_path.iterdir())


def test_an_unknown_extension_is_an_error(tmp_path, capsys):
    assert {f".{name}" for name in FORMATS} == set(saving.FORMATS)
    with pytest.raises(InputError, match=r"a\.fbx must end in"):
        result_of(SCAN).save("a.fbx")
    write_scan("room.ply", predicted_room(0.5))
    for command in "predict", "export":
        assert main([command, "room.ply", "-o", "a.fbx"]) == 1
        assert "must end in" in capsys.readouterr().err
    assert main(["export", "room.ply", "-o", "room.ply", "--force"]) == 1
    assert [path.name for path in tmp_path.iterdir()] == ["room.ply"]


def test_predict_takes_named_columns_and_writes_a_folder_in_any_format(tmp_path):
    np.savetxt("in.csv", SCAN.points[:, ::-1], delimiter=",", header="c,b,a", comments="")
    options = "--columns z,y,x --up z --units m --format npy --parts parts"
    assert main(["predict", "in.csv", "-o", "out", *options.split()]) == 0
    np.testing.assert_array_equal(np.load("out/in.npy")["x"], SCAN.points[:, 0])
    assert sum(len(np.load(path)) for path in tmp_path.glob("parts/in.*.npy")) == len(SCAN.points)
