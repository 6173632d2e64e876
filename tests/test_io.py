import numpy as np
import pytest

o3d = pytest.importorskip("open3d")

from solids import solids

from o3d_picasso import InputError, Scan, read_scan, write_scan
from o3d_picasso.io import read_class_names, read_classes, replacing
from o3d_picasso.io.ply import is_prediction

POLYGONS = """ply
format ascii 1.0
element vertex 5
property float x
property float y
property float z
property float red
property float green
property float blue
property float scalar_Label
element face 2
property list uchar int vertex_indices
property int label
end_header
0 0 0 1 0 0 0
1 0 0 0 0.5 0 1
1 1 0 0 0 1 1
0 1 0 0 0 0 -1
2 2 0 1 1 1 2
4 0 1 2 3 1
3 1 4 2 0
"""


def test_a_written_scan_reads_back_here_and_in_open3d(tmp_path):
    scan = solids(np.random.default_rng(0))
    scan.points = scan.points.astype(np.float64) + 5e6
    scan.face_labels, scan.superpoints = scan.labels[scan.faces[:, 0]], scan.instances + 1
    write_scan(tmp_path / "a.PLY", scan, ["end_header", "two\nlines", "Tür"])
    again, theirs = (
        read_scan(tmp_path / "a.PLY"),
        o3d.io.read_triangle_mesh(str(tmp_path / "a.PLY")),
    )
    for key in "points", "faces", "labels", "face_labels", "instances", "superpoints":
        np.testing.assert_array_equal(getattr(again, key), getattr(scan, key))
    np.testing.assert_array_equal(theirs.vertices, scan.points)
    np.testing.assert_array_equal(theirs.triangles, scan.faces)
    for colors in again.colors, theirs.vertex_colors:
        np.testing.assert_allclose(colors, scan.colors, atol=0.51 / 255)


def test_attributes_and_notes_follow_their_vertices_into_a_file(tmp_path):
    attributes = {"Intensity": np.array([7, 8, 9], "u1"), "GPS time": [2**40, 1, 2], "x": [0.5] * 3}
    notes = {"floors": [0.25] * 300, "said": "a b\nend_header"}
    scan = Scan(np.eye(3), attributes=attributes, notes=notes).select(np.array([True, False, True]))
    write_scan(tmp_path / "a.ply", scan)
    again = read_scan(tmp_path / "a.ply")
    found = {name: column.tolist() for name, column in again.attributes.items()}
    assert found == {"intensity": [7, 9], "gps_time": [2**40, 2], "x_": [0.5, 0.5]}
    assert (again.notes, again.up, again.unit) == (notes, None, None)
    theirs = o3d.t.io.read_point_cloud(str(tmp_path / "a.ply")).point
    assert theirs.intensity.numpy().ravel().tolist() == [7, 9]
    with pytest.raises(InputError, match="attribute short must be 3 numbers"):
        Scan(np.eye(3), attributes={"short": [1]})


@pytest.mark.parametrize(
    ("comment", "column", "stated"),
    [
        ("up z, unit 1.0 m", "scalar_Label", (None, None)),
        ("up z, unit 1.0 m", "confidence", ("z", 1)),
        ("up y, unit 1.0 m", "scalar_Label", ("y", None)),
        ("up z, unit 0.001 m", "scalar_Label", (None, 0.001)),
        ("written by o3d-picasso", "confidence", (None, None)),
    ],
)
def test_the_first_releases_defaults_count_only_in_predictions(tmp_path, comment, column, stated):
    text = POLYGONS.replace("1.0\n", f"1.0\ncomment {comment}\n").replace("scalar_Label", column)
    (tmp_path / "a.ply").write_text(text)
    scan = read_scan(tmp_path / "a.ply")
    assert (scan.up, scan.unit) == stated
    assert is_prediction(tmp_path / "a.ply") == (column == "confidence")


@pytest.mark.parametrize(
    "saved",
    [
        POLYGONS,
        "\ufeff" + POLYGONS.replace("\n", "\r\n"),
        POLYGONS.replace(" ", "\t") + "\n\n",
        POLYGONS.replace("\n4 0", "\n\n4 0").replace("\nelement", "\n\nelement"),
    ],
)
def test_polygons_become_triangles_that_keep_their_labels(tmp_path, saved):
    (tmp_path / "a.ply").write_bytes(saved.encode())
    scan = read_scan(tmp_path / "a.ply")
    assert scan.faces.tolist() == [[0, 1, 2], [0, 2, 3], [1, 4, 2]]
    assert scan.face_labels.tolist() == [1, 1, 0] and scan.labels.tolist() == [0, 1, 1, -1, 2]
    assert scan.colors[1].tolist() == [0, 0.5, 0] and scan.instances is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (POLYGONS[:-10], "truncated"),
        (POLYGONS[:-4], "truncated"),
        (POLYGONS[:100], "truncated"),
        (POLYGONS.replace("1 4 2", "1 5 2"), "face index 5 is out of range for 5 vertices"),
        (POLYGONS.replace("1 1 1 2\n", "1 1 1 2.5\n"), "labels must be 32-bit integers, not 2.5"),
    ],
)
def test_a_bad_file_is_an_error_that_names_it(tmp_path, text, message):
    (tmp_path / "bad.ply").write_text(text)
    with pytest.raises(InputError, match=f"bad.ply.*{message}"):
        read_scan(tmp_path / "bad.ply")


def test_a_binary_file_cut_anywhere_is_an_error(tmp_path):
    write_scan(tmp_path / "a.ply", Scan(np.eye(3, dtype="f4"), [[0, 1, 2]] * 2))
    whole = (tmp_path / "a.ply").read_bytes()
    for length in range(len(whole)):
        (tmp_path / "a.ply").write_bytes(whole[:length])
        with pytest.raises(InputError, match=r"a\.ply"):
            read_scan(tmp_path / "a.ply")


def test_public_files_match_open3d(shared):
    for name in "assimp/PLY/cube.ply", "open3d/knot.ply", "assimp/PLY/cube_binary.ply":
        path = shared / "formats" / name
        ours, theirs = read_scan(path), o3d.io.read_triangle_mesh(str(path))
        np.testing.assert_allclose(ours.points, theirs.vertices, atol=1e-4)
        assert len(ours.faces) == len(theirs.triangles)


@pytest.mark.parametrize(
    "text",
    [
        "wall\ndining table",
        "\ufeffwall \r\n\r\n dining table\r\n",
        "# my classes\nwall;\ndining table;\n",
        "0 wall\n1\tdining table\n",
        'My classes\nid,name\n0,wall\n1,"dining table"\n',
    ],
)
def test_class_lists_as_people_save_them(tmp_path, text):
    (tmp_path / "classes.txt").write_bytes(text.encode())
    assert read_class_names(tmp_path / "classes.txt") == ("wall", "dining table")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"\n", "empty"),
        (b"wall,floor", "one class name on each line"),
        (b"wall\nwall", "twice"),
        (b"1 wall\n2 floor", "count 0, 1, 2"),
        (b"Name\nwall", "heading"),
        (b"Class names\nwall\nfloor", "heading"),
        (b"category_name\nwall\nfloor", "heading"),
        (b"Office survey\nwall\nfloor", "heading"),
        (b"Furniture\n\nchair\ntable", "heading"),
        (b"things\n------\nchair", "heading"),
        ("wall".encode("utf-16"), "UTF-8"),
    ],
)
def test_ambiguous_class_lists_name_the_cause(tmp_path, text, message):
    (tmp_path / "classes.txt").write_bytes(text)
    with pytest.raises(InputError, match=message):
        read_class_names(tmp_path / "classes.txt")


@pytest.mark.parametrize("text", ["no label\nwall", "class_a\nclass_b", "dining table\nwall"])
def test_a_first_class_is_no_heading(tmp_path, text):
    (tmp_path / "classes.txt").write_text(text)
    assert read_class_names(tmp_path / "classes.txt") == tuple(text.split("\n"))


def test_classes_may_have_any_ids(tmp_path):
    (tmp_path / "classes.txt").write_text("code,name\n6,building\n2,ground")
    assert read_classes(tmp_path / "classes.txt") == {6: "building", 2: "ground"}


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "a").write_text("old")
    with (
        pytest.raises(InputError, match="a could not be written: full"),
        replacing(tmp_path / "a") as file,
    ):
        file.write(b"new")
        raise OSError("full")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
