"""Each format, as other programs and people write it."""

import io
from pathlib import Path

import numpy as np
import pytest

o3d = pytest.importorskip("open3d")

import laspy
import pye57
import pyproj
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from shapes import blob

from o3d_picasso import InputError, Scan, read_scan, write_scan
from o3d_picasso.io.polygons import triangulate, unstrip

POINTS, FACES = (part.numpy() for part in blob(30))
BYTES = np.random.default_rng(0).integers(256, size=(30, 3), dtype="u1")
SURVEY = POINTS.astype(float) + np.array([4.5e6, 5e5, 300])
TURNS = np.linspace(0, 6, 30)
RING = np.c_[np.cos(TURNS), np.sin(TURNS), 0 * TURNS] + SURVEY[0]  # any of its polygons is convex


def station(points, colors):
    names = ["cartesianX", "cartesianY", "cartesianZ", "colorRed", "colorGreen", "colorBlue"]
    return dict(zip(names, [*points.T.astype(float), *colors.T], strict=True))


def export(path):
    suffix = path.suffix.lower()[1:]
    if suffix in ("las", "laz"):
        header = laspy.LasHeader(point_format=3)
        header.offsets, header.scales = [0, 0, 0], [1e-6] * 3
        las = laspy.LasData(header)
        las.xyz, (las.red, las.green, las.blue) = POINTS, BYTES.T.astype("u2") * 257
        las.write(path, laz_backend=laspy.LazBackend.Lazrs)
    elif suffix == "pcd":
        cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(POINTS))
        cloud.colors = o3d.utility.Vector3dVector(BYTES / 255)
        o3d.io.write_point_cloud(
            str(path), cloud, write_ascii="text" in path.name, compressed="packed" in path.name
        )
    elif suffix == "e57":
        with pye57.E57(str(path), "w") as file:
            file.write_scan_raw(station(POINTS, BYTES))
    elif suffix == "npy":
        np.save(path, np.c_[POINTS, BYTES])
    elif suffix == "xyz":
        np.savetxt(path, np.c_[POINTS, BYTES], "%f %f %f %d %d %d")
    else:
        mesh = trimesh.Trimesh(POINTS, FACES, vertex_colors=BYTES, process=False)
        options = {"encoding": "ascii"} if path.name == "text.ply" else {}
        mesh.export(path, "stl_ascii" if path.name == "text.stl" else suffix, **options)
    return path


NAMES = "a.ply text.ply a.OBJ a.glb a.off a.stl text.stl a.xyz a.npy a.las a.laz"
NAMES += " a.pcd text.pcd packed.pcd a.e57"


@pytest.mark.parametrize("name", NAMES.split())
def test_what_other_libraries_write(tmp_path, name):
    scan = read_scan(export(tmp_path / name))
    soup = name.endswith("stl")
    np.testing.assert_allclose(scan.points, POINTS[FACES.ravel()] if soup else POINTS, atol=1e-5)
    if scan.faces is not None:
        np.testing.assert_allclose(scan.points[scan.faces], POINTS[FACES], atol=1e-5)
    assert (scan.faces is None) == name.endswith(("pcd", "xyz", "npy", "las", "laz", "e57"))
    if not name.endswith(("stl", "off")):
        np.testing.assert_allclose(scan.colors, BYTES / 255, atol=1e-5)
    assert (scan.up, scan.unit) == {"a.glb": ("y", 1), "a.e57": (None, 1)}.get(name, (None, None))


@pytest.mark.parametrize("name", NAMES.split())
def test_a_truncated_empty_or_missing_file_is_named(tmp_path, name):
    path = export(tmp_path / name)
    whole = path.read_bytes()
    cut = int(0.9 * len(whole))
    # A format without counts shows its truncation only in a broken line.
    cut = whole.rindex(b"\n", 0, cut) + 5 if name in ("a.OBJ", "a.xyz") else cut
    for content in whole[:cut], b"", None:
        path.unlink() if content is None else path.write_bytes(content)
        with pytest.raises(InputError, match=name):
            read_scan(path)


@given(
    st.lists(
        st.lists(st.integers(0, 29), min_size=3, max_size=6, unique=True).map(sorted),
        min_size=1,
        max_size=5,
    ),
    st.sampled_from(["ascii", "binary_little_endian", "binary_big_endian"]),
)
def test_ply_polygons_of_any_sizes_in_any_encoding(tmp_path_factory, polygons, encoding):
    def pack(values, kind):
        if encoding == "ascii":
            return " ".join(map(str, np.ravel(values).tolist())).encode() + b"\n"
        return np.asarray(values).astype((">" if "big" in encoding else "<") + kind).tobytes()

    header = f"ply\nformat {encoding} 1.0\nelement vertex 30\n"
    header += "".join(f"property float64 {axis}\n" for axis in "xyz")
    header += f"element face {len(polygons)}\nproperty list ushort uint vertex_index\n"
    header += "property list uchar float texcoord\nproperty short label\nend_header\n"
    body = pack(RING, "f8")
    for label, corners in enumerate(polygons):
        body += pack(len(corners), "u2") + pack(corners, "u4")
        body += pack(label % 2, "u1") + pack([0.5] * (label % 2), "f4") + pack(label, "i2")
    path = tmp_path_factory.getbasetemp() / "polygons.ply"
    path.write_bytes(header.encode() + body)
    scan = read_scan(path)
    for label, corners in enumerate(polygons):
        assert set(scan.faces[scan.face_labels == label].ravel()) <= set(corners)
        assert (scan.face_labels == label).sum() == len(corners) - 2
    np.testing.assert_array_equal(scan.points, RING)


def test_a_ply_keeps_class_names_units_and_the_up_axis(tmp_path):
    write_scan(
        tmp_path / "a.ply", Scan(POINTS, class_names=('a "b"\nc', "Tür"), up="-y", unit=0.001)
    )
    scan = read_scan(tmp_path / "a.ply")
    assert (scan.class_names, scan.up, scan.unit) == (('a "b"\nc', "Tür"), "-y", 0.001)
    scan = read_scan(tmp_path / "a.ply", units="ft", up="z")
    assert (scan.up, scan.unit) == ("z", 0.3048)


TEXELS = np.array([[[255, 0, 0], [0, 255, 0]], [[0, 0, 255], [255, 255, 255]]], "u1")
SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
AT_CORNERS = [[0, 0, 1], [1, 1, 1], [0, 1, 0], [1, 0, 0]]


def test_an_obj_keeps_its_vertices_and_samples_its_texture(tmp_path, capsys):
    Image.fromarray(TEXELS).save(tmp_path / "my skin.png")
    (tmp_path / "a b.mtl").write_text(
        "newmtl skin\nKd 1 1 1\nmap_Kd -s 1 1 1 my skin.png\nnewmtl flat\nKd 0 0.5 0\n"
    )
    lines = ["mtllib a b.mtl", "v 9 9 9  # unused", *(f"v {x} {y} 0" for x, y in SQUARE)]
    lines += [*(f"vt {u} {v}" for u, v in SQUARE[::-1]), "usemtl skin", "f 2/4 3/3 \\", " 4/2 5/1"]
    lines += ["v 0 0 1", "v 1 0 1", "v 0 1 1", "usemtl flat", "f -3//1 -2//1 -1//1", "v 8 8 8"]
    (tmp_path / "a.obj").write_bytes("\r\n".join(lines).encode())
    scan = read_scan(tmp_path / "a.obj")
    assert scan.faces.tolist() == [[1, 2, 3], [1, 3, 4], [5, 6, 7]] and len(scan.points) == 9
    assert scan.colors[1:6].tolist() == [*AT_CORNERS, [0, 0.5, 0]]
    (tmp_path / "my skin.png").unlink()
    assert read_scan(tmp_path / "a.obj").colors is None and "my skin.png" in capsys.readouterr().err


def test_a_glb_places_its_nodes_and_samples_its_texture(tmp_path):
    material = trimesh.visual.material.PBRMaterial(baseColorTexture=Image.fromarray(TEXELS))
    visual = trimesh.visual.TextureVisuals(0.1 + 0.8 * SQUARE, material)
    scene = trimesh.Scene()
    square = trimesh.Trimesh(np.c_[SQUARE, [0] * 4], [[0, 1, 2], [0, 2, 3]], visual=visual)
    for number, shift in enumerate((2, 7)):
        scene.add_geometry(
            square,
            f"n{number}",
            transform=trimesh.transformations.translation_matrix([0, shift, 0]),
        )
    scene.export(tmp_path / "a.glb")
    scan = read_scan(tmp_path / "a.glb")
    assert (
        scan.upright()[:, 2].tolist() == [2, 2, 3, 3, 7, 7, 8, 8]
        and scan.colors.tolist() == AT_CORNERS * 2
    )


def test_off_with_colours_comments_and_polygons(tmp_path):
    rows = "".join(f"{x} {y} 0 255 0 0 255\n" for x, y in SQUARE)
    (tmp_path / "a.off").write_text(f"# a square\nCOFF4 1 0\n\n{rows}4 0 1 2 3 9 9 9\n")
    scan = read_scan(tmp_path / "a.off")
    assert scan.faces.tolist() == [[0, 1, 2], [0, 2, 3]] and scan.colors[0].tolist() == [1, 0, 0]


@pytest.mark.parametrize("name", ["../skin.png", "{outside}", "link.png"])
def test_no_texture_comes_from_outside_the_folder(tmp_path, capsys, name):
    Image.fromarray(TEXELS).save(tmp_path / "skin.png")
    (folder := tmp_path / "model").mkdir()
    (folder / "link.png").symlink_to(tmp_path / "skin.png")
    name = name.format(outside=tmp_path / "skin.png")
    (folder / "a.mtl").write_text(f"newmtl m\nmap_Kd {name}")
    (folder / "a.obj").write_text("mtllib a.mtl\nv 0 0 0\nvt 0 0\nusemtl m\nf 1/1 1/1 1/1")
    textured = (Path(__file__).with_name("hard_files") / "textured.ply").read_text()
    (folder / "a.ply").write_text(textured.replace("tex.png", name))
    assert read_scan(folder / "a.obj").colors is None and read_scan(folder / "a.ply").colors is None
    assert capsys.readouterr().err.count("is not in its folder") == 2


@given(st.integers(0, 1000), st.integers(4, 12), st.booleans())
def test_a_concave_polygon_keeps_its_area_and_winding(seed, sides, reverse):
    rng = np.random.default_rng(seed)
    turns, reach = np.arange(sides) * 2 * np.pi / sides, rng.uniform(0.1, 1, sides)
    ring = np.c_[reach * np.cos(turns), reach * np.sin(turns), 0 * turns]
    ring = (ring @ np.linalg.qr(rng.normal(size=(3, 3)))[0])[:: -1 if reverse else 1]
    areas = Scan(ring, triangulate(ring, np.arange(sides), np.array([sides]))[0]).area_vectors()
    shoelace = np.cross(ring, np.roll(ring, -1, 0)).sum(0) / 2
    np.testing.assert_allclose(areas.sum(0), shoelace, atol=1e-9)
    assert np.linalg.norm(areas, axis=1).sum() == pytest.approx(np.linalg.norm(shoelace))


def test_strips_keep_their_winding():
    triangles = unstrip(np.array([0, 1, 2, 3, 4, -1, 5, 6, 7, 8, 9, 10]), np.array([9, 3]))
    assert triangles.tolist() == [[0, 1, 2], [2, 1, 3], [2, 3, 4], [5, 6, 7], [8, 9, 10]]


def test_e57_stations_are_placed_by_their_poses(tmp_path):
    half = np.sqrt(0.5)
    with pye57.E57(str(tmp_path / "a.e57"), "w") as file:
        invalid = {"cartesianInvalidState": (np.arange(30) == 0).astype("i1")}
        file.write_scan_raw(station(POINTS, BYTES) | invalid)
        pose = {"rotation": np.array([half, 0, 0, half]), "translation": np.array([5e5, 0, 1])}
        file.write_scan_raw(station(POINTS, BYTES), **pose)
    scan, (x, y, z) = read_scan(tmp_path / "a.e57"), POINTS.T.astype(float)
    np.testing.assert_allclose(scan.points, np.r_[POINTS[1:], np.c_[5e5 - y, x, z + 1]], atol=1e-5)
    assert scan.attributes["station"].tolist() == [0] * 29 + [1] * 30


@pytest.mark.parametrize(("code", "unit"), [(25832, 1), (2263, 1200 / 3937)])
@pytest.mark.parametrize("point_format", [3, 6])
def test_a_las_files_coordinate_system_states_its_unit(tmp_path, code, unit, point_format):
    las = laspy.create(point_format=point_format)
    las.header.add_crs(pyproj.CRS(code))
    las.xyz, las.classification = POINTS, np.full(30, 6)
    las.write(tmp_path / "a.las")
    scan = read_scan(tmp_path / "a.las")
    assert scan.unit == pytest.approx(unit, rel=1e-9)
    assert scan.labels[0] == scan.attributes["classification"][0] == 6


def test_a_damaged_chunk_table_does_not_abort_the_process(tmp_path):
    content = bytearray(export(tmp_path / "a.laz").read_bytes())
    start = int.from_bytes(content[96:100], "little")
    table = int.from_bytes(content[start : start + 8], "little")
    content[table + 4 : table + 8] = b"\xff" * 4
    (tmp_path / "a.laz").write_bytes(content)
    with pytest.raises(InputError, match="more records than the file can hold"):
        read_scan(tmp_path / "a.laz")


def test_another_format_comes_with_a_way_to_convert_it(tmp_path):
    (tmp_path / "a.RCP").write_text("x")
    with pytest.raises(InputError, match=r"a\.RCP.*as E57 from ReCap"):
        read_scan(tmp_path / "a.RCP")


def test_an_npy_runs_no_code(tmp_path):
    np.save(tmp_path / "a.npy", np.array([io.BytesIO], object))
    with pytest.raises(InputError, match=r"a\.npy"):
        read_scan(tmp_path / "a.npy")


def test_every_public_file_is_read_and_matches_trimesh(shared):
    compared = 0
    for path in sorted((shared / "formats").rglob("*")):
        if path.suffix.lower() in (".ply", ".obj", ".off", ".stl"):
            scan = read_scan(path)
            try:
                theirs = trimesh.load_mesh(path, process=False, skip_materials=True)
            except Exception:  # it refuses a few
                continue
            if len(scan.triangles) and len(theirs.faces):
                if path.stem in ("concave_polygon", "space_in_material_name"):
                    continue  # trimesh fans these rings, and so covers their holes
                area = np.linalg.norm(scan.area_vectors(), axis=1).sum()
                assert area == pytest.approx(theirs.area, rel=1e-4), path
                compared += 1
    assert compared > 30
