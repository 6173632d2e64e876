"""Each format, as other programs and people write it."""

import io

import numpy as np
import pytest

o3d = pytest.importorskip("open3d")

import laspy
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from shapes import blob

from o3d_picasso import InputError, Scan, read_scan, write_scan

POINTS, FACES = (part.numpy() for part in blob(30))
BYTES = np.random.default_rng(0).integers(256, size=(30, 3), dtype="u1")
SURVEY = POINTS.astype(float) + np.array([4.5e6, 5e5, 300])


def export(path):
    suffix = path.suffix.lower()[1:]
    if suffix in ("las", "laz"):
        header = laspy.LasHeader(point_format=3)
        header.offsets, header.scales = [0, 0, 0], [1e-6] * 3
        las = laspy.LasData(header)
        las.xyz, (las.red, las.green, las.blue) = POINTS, BYTES.T.astype("u2") * 257
        las.write(path)
    elif suffix == "pcd":
        cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(POINTS))
        cloud.colors = o3d.utility.Vector3dVector(BYTES / 255)
        o3d.io.write_point_cloud(
            str(path), cloud, write_ascii="text" in path.name, compressed="packed" in path.name
        )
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
NAMES += " a.pcd text.pcd packed.pcd"


@pytest.mark.parametrize("name", NAMES.split())
def test_what_other_libraries_write(tmp_path, name):
    scan = read_scan(export(tmp_path / name))
    soup = name.endswith("stl")
    np.testing.assert_allclose(scan.points, POINTS[FACES.ravel()] if soup else POINTS, atol=1e-5)
    if scan.faces is not None:
        np.testing.assert_allclose(scan.points[scan.faces], POINTS[FACES], atol=1e-5)
    assert (scan.faces is None) == name.endswith(("pcd", "xyz", "npy", "las", "laz"))
    if not name.endswith(("stl", "off")):
        np.testing.assert_allclose(scan.colors, BYTES / 255, atol=1e-5)
    assert (scan.up, scan.unit) == (("y", 1) if name.endswith("glb") else (None, None))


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
    st.lists(st.lists(st.integers(0, 29), min_size=3, max_size=6), min_size=1, max_size=5),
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
    body = pack(SURVEY, "f8")
    for label, corners in enumerate(polygons):
        body += pack(len(corners), "u2") + pack(corners, "u4")
        body += pack(label % 2, "u1") + pack([0.5] * (label % 2), "f4") + pack(label, "i2")
    path = tmp_path_factory.getbasetemp() / "polygons.ply"
    path.write_bytes(header.encode() + body)
    scan = read_scan(path)
    expected = [
        (n, [p[0], p[i], p[i + 1]]) for n, p in enumerate(polygons) for i in range(1, len(p) - 1)
    ]
    assert list(zip(scan.face_labels.tolist(), scan.faces.tolist(), strict=True)) == expected
    np.testing.assert_array_equal(scan.points, SURVEY)


def test_a_ply_keeps_class_names_units_and_the_up_axis(tmp_path):
    write_scan(
        tmp_path / "a.ply", Scan(POINTS, class_names=('a "b"\nc', "Tür"), up="-y", unit=0.001)
    )
    scan = read_scan(tmp_path / "a.ply")
    assert (scan.class_names, scan.up, scan.unit) == (('a "b"\nc', "Tür"), "-y", 0.001)
    scan = read_scan(tmp_path / "a.ply", units="ft", up="z")
    assert (scan.up, scan.unit) == ("z", 0.3048)


@pytest.mark.parametrize(
    "text",
    [
        "4500000.25 2 -3e-1 255 0 51\n5 6.5 7 0 200 255",
        "\ufeffX,Y,Z,Red,Green,Blue\r\n4500000.25,2,-0.3,255,0,51\r\n\r\n5,6.5,7,0,200,255\r\n,,,,,\r\n",
        "Scan 1\n\nx\ty\tz\tr\tg\tb\n4500000.25\t2\t-.3\t255\t0\t51\t\n5\t6.5\t7\t0\t200\t255\t\n",
        "X (m);Y (m);Z (m);R;G;B\n4500000,25;2;-0,3;255;0;51\n5;6,5;7;0;200;255\n",
        "4500000,25 2 -0,3 255 0 51\n5 6,5 7 0 200 255\n",
        "//X Y Z I R G B\n2\n  4500000.25   2 -0.3  9 255 0 51\n# moved\n  5 6.5 7 9 0 200 255\n",
        '"id","z","y","x","r","g","b"\n"1","-0.3","2","4500000.25","255","0","51"\n"2","7","6.5","5","0","200","255"\n',
        "4500000.25, 2, -0.3, 255, 0, 51, 3\r5, 6.5, 7, 0, 200, 255, 1\r",
        "2\n4500000.25 2 -0.3 -1200 255 0 51\n5 6.5 7 -80 0 200 255\n",
        "point,x,y,z,r,g,b,code\nP1,4500000.25,2,-0.3,255,0,51,TREE\nP2, 5,6.5,7,0,200,255,2\n",
        "4500000.25 2 -0.3 0 0 -1 255 0 51\n5 6.5 7 0.6 0.8 0 0 200 255\n",
    ],
)
def test_text_clouds_as_people_save_them(tmp_path, text):
    (tmp_path / "a.txt").write_bytes(text.encode())
    scan = read_scan(tmp_path / "a.txt")
    assert scan.points.tolist() == [[4500000.25, 2, -0.3], [5, 6.5, 7]]
    np.testing.assert_allclose(scan.colors * 255, [[255, 0, 51], [0, 200, 255]], atol=1e-4)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"x y z\n1 2 3\n1 2\n", "line 3 has 2 values"),
        (b"1 2 3\n1 2 chair\n", "chair"),
        (b"1 2 3 chair\n1 2 3 table\n", "plain number, and 'chair'"),
        (b"x y z label\n1 2 3 chair\n", "plain number, and 'chair'"),
        (b"name,x,y,z,code\nP1,1,2,3,A\nP 2,4,5,6,\n", "plain number"),
        (b"name;x;y;z;code\nP1;1;2;3;A\n;4;5;6;7 B", "plain number"),
        (b"x,y,z\n#N/A,2,3\n1,2,3\n", "#N/A"),
        (b"x y z\n1 2 3 4\n", "names 3 columns"),
        (b"1 2\n3 4\n", "no rows"),
        ("1 2 3".encode("utf-16"), "UTF-8"),
    ],
)
def test_unclear_text_names_the_cause(tmp_path, content, message):
    (tmp_path / "a.xyz").write_bytes(content)
    with pytest.raises(InputError, match=f"a.xyz.*{message}"):
        read_scan(tmp_path / "a.xyz")


def test_normals_are_not_colours_and_named_labels_are_read(tmp_path):
    (tmp_path / "a.xyz").write_text("1 2 3 0 0 1\n1 2 nan 0.6 0.8 0\n")
    assert read_scan(tmp_path / "a.xyz").colors is None
    (tmp_path / "a.csv").write_text("x,y,z,Label,instance\nm,m,m,,\n1,2,3,4,-1\n")
    scan = read_scan(tmp_path / "a.csv")
    assert (scan.labels.tolist(), scan.instances.tolist()) == ([4], [-1])


TEXELS = np.array([[[255, 0, 0], [0, 255, 0]], [[0, 0, 255], [255, 255, 255]]], "u1")
SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
AT_CORNERS = [[0, 0, 1], [1, 1, 1], [0, 1, 0], [1, 0, 0]]


def test_an_obj_keeps_its_vertices_and_samples_its_texture(tmp_path, caplog):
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
    assert read_scan(tmp_path / "a.obj").colors is None and "my skin.png" in caplog.text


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
                assert np.linalg.norm(scan.area_vectors(), axis=1).sum() == pytest.approx(
                    theirs.area, rel=1e-4
                ), path
                compared += 1
    assert compared > 30
