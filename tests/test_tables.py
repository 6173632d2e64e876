"""Point clouds as text, as programs and people save them."""

import numpy as np
import pytest

from o3d_picasso import InputError, read_scan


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
        (b"x y z label\n1 2 3 1\n1 2 3 chair\n", "plain number, and 'chair'"),
        (b"lat,lon,alt\n48.1,11.5,500\n", "lat, lon, alt. Project degrees"),
        (b"x (ft),y (ft),z (m)\n1,2,3\n", "different units"),
        (b"x;y;z\n1,234;2.5;3\n", "'1,234' is not"),
        (b'x,y,z,a\n1,2,3,"open\n4,5,6,b\n', "quote"),
        (b"0,1,2\n3,4,5\n", "a point or a header"),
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


def read(tmp_path, text, name="a.csv", **options):
    (tmp_path / name).write_bytes(text.encode())
    return read_scan(tmp_path / name, **options)


@pytest.mark.parametrize(
    "text",
    [
        "id,Position X,Position Y,Position Z\n7,1.5,2,3\n8,4,5,6",
        '"Points:0","Points:1","Points:2"\n1.5,2,3\n4,5,6',
        "P N E H Code\n1 2 1.5 3 TREE\n2 5 4 6 WALL",
        "x_coord|y_coord|z_coord\n1.5|2|3\n4|5|6",
        "nx,ny,nz,px,py,pz\n0,0,1,1.5,2,3\n0,0,1,4,5,6",
        'name,x,y,z,note\n"Door, left",1.5,2,3,\n,4,5,6,"two\nlines"',
        "name;x;y;z;code\nP 1;1,5;2;3;\n;4;5;6;7 B",
        "id,x,y,z\n#1,1.5,2,3\n# moved, see 1,2\n#2,4,5,6",
        "color,x,y,z\n#ff0000,1.5,2,3\n#00ff00,4,5,6",
        "# x y z\n1.5,2,3\n4,5,6",
        "Scan 12 03 2024\nx,y,z\n1.5,2,3\n\n  \n,\n4,5,6",
        "My office scan\n1.5 2 3\n4 5 6",
        "# exported by my scanner\n1.5 2 3 0.5\n4 5 6 0.7",
        "1.5\t\t2\t3\n4\t5 6",
        "1.5,2,3,chair\n4,5,6,table",
        ",0,1,2\n0,1.5,2,3\n1,4,5,6",
        "x,y,z,\n1.5,2,3,\n4,5,6,",
        "x,y,z\n1.5,2,3,\n4,5,6,",
    ],
)
def test_the_coordinates_are_found(tmp_path, text):
    assert read(tmp_path, text).points.tolist() == [[1.5, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize(
    ("header", "unit"),
    [
        ("x,y,z", None),
        ("X [mm],Y [mm],Z [mm]", 0.001),
        ("x_cm,y_cm,z_cm", 0.01),
        ("Easting (US ft),Northing (US ft),Elevation (US ft)", 1200 / 3937),
        ("x,y,z\nin,in,in", 0.0254),
        ("# Units: feet\nx,y,z", 0.3048),
    ],
)
def test_a_header_may_state_the_unit(tmp_path, header, unit):
    assert read(tmp_path, f"{header}\n1,2,3").unit == unit
    assert read(tmp_path, f"{header}\n1,2,3", units="m").unit == 1


@pytest.mark.parametrize(
    "text",
    [
        "id,a,b,c\n1,2,1.5,3\n2,5,4,6",
        "id a b c\n1 2 1.5 3\n2 5 4 6",
        "1,2.0,1.5,3\n2,5.0,4,6".replace("2.0", "2.5"),
        "P1,2,1.5,3\nP2,5,4,6",
        "x y z\n1 2 1.5 3\n2 5 4 6",
    ],
)
def test_unknown_columns_are_refused_until_they_are_named(tmp_path, text):
    with pytest.raises(InputError, match=r"a\.csv.*--columns"):
        read(tmp_path, text)
    assert read(tmp_path, text, columns="id,y,x,z").points[:, ::2].tolist() == [[1.5, 3], [4, 6]]


def test_no_row_is_dropped_for_its_empty_cells(tmp_path):
    for header in "", "x,y,z\n":
        points = read(tmp_path, f"{header}1.5,,\n,2,3\n4,NA,6\n7,8,9").points
        assert np.isnan(points).sum(1).tolist() == [2, 1, 1, 0]


def test_labels_by_other_names_and_as_words(tmp_path):
    scan = read(tmp_path, "x,y,z,Class,Object,Intensity\n1,2,3,255,4,0.5\n1,2,3,,4,0.25")
    assert (scan.labels.tolist(), scan.instances.tolist()) == ([255, -1], [4, 4])
    assert scan.attributes["class"][0] == 255 and scan.attributes["intensity"][1] == 0.25
    scan = read(tmp_path, "x,y,z,label\n1,2,3,wall\n1,2,3,\n1,2,3,dining table")
    assert (scan.labels.tolist(), scan.class_names) == ([1, -1, 0], ("dining table", "wall"))
    assert read(tmp_path, "x,y,z,class\n1,2,3,0.5").labels is None
