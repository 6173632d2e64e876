import zipfile

import numpy as np
import pytest
from layouts import room

from o3d_picasso import GeneratedRooms, generate_room
from o3d_picasso.errors import InputError
from o3d_picasso.rooms import CLASS_NAMES
from o3d_picasso.rooms.library import read_library


def test_a_room_depends_on_its_seed_alone():
    again = generate_room(0, resolution=0.1)
    for key in "points", "faces", "colors", "labels", "instances":
        np.testing.assert_array_equal(getattr(again, key), getattr(room(0), key))
    assert len(room(1).points) != len(room(0).points)


def test_rooms_are_seen_from_inside_and_hold_every_class():
    seen = set()
    for scan in map(room, range(16)):
        up = scan.area_vectors()[:, 2] / np.linalg.norm(scan.area_vectors(), axis=1).clip(1e-12)
        names = np.array(CLASS_NAMES)[scan.labels]
        assert np.median(up[names[scan.faces[:, 0]] == "floor"]) > 0.95
        assert np.median(abs(up[names[scan.faces[:, 0]] == "wall"])) < 0.1
        assert np.median(abs(scan.points[names == "floor", 2])) < 0.05
        assert ((scan.instances < 0) == np.isin(names, ["floor", "wall", "ceiling"])).all()
        assert len(set(zip(scan.instances, names, strict=True))) <= scan.instances.max() + 4
        seen.update(names)
    assert seen == set(CLASS_NAMES)


def test_the_data_sets_splits_share_no_room():
    dataset = GeneratedRooms(train_rooms=2, val_rooms=1, test_rooms=1, resolution=0.15, clouds=0.5)
    rooms = [dataset.get_split("all").get_data(i) for i in range(4)]
    assert len({each["point"].tobytes() for each in rooms}) == 4
    assert [each["faces"] is None for each in rooms] == [False, True, False, False]


def test_every_scanner_sees_the_same_floor_and_a_take_is_another_view():
    scans = {name: generate_room(2, 0.08, name) for name in ("headset", "laser", "camera")}
    for scan in scans.values():
        assert np.median(abs(scan.points[scan.labels == 0, 2])) < 0.1
    assert scans["laser"].faces is None and len(scans["camera"].points) <= 110 * 146
    other = generate_room(2, 0.08, "camera", take=1)
    assert not np.array_equal(other.labels, scans["camera"].labels)


def test_a_librarys_model_is_turned_and_scaled_to_its_listed_size(tmp_path):
    member = "blendswap-cc-0/armchair/armchair.obj"
    listing = f"model#1=/{member}\nwidth#1=63\ndepth#1=83\nheight#1=103\n"
    with pytest.raises(InputError, match="sweethome3d-furniture"):
        read_library(tmp_path)
    with zipfile.ZipFile(tmp_path / "a.sh3f", "w") as archive:
        archive.writestr("PluginFurnitureCatalog.properties", listing)
        # A ramp that rises towards the back, with y up and the front at +z.
        archive.writestr(member, "v 0 0 1\nv 1 0 1\nv 1 1 0\nv 0 1 0\nf 1 2 3 4\n")
    (model,) = read_library(tmp_path).models
    assert model.name == "chair"
    np.testing.assert_allclose(np.ptp(model.points, axis=0), [0.6, 0.8, 1], atol=0.02)
    assert model.points[model.points[:, 2].argmax(), 1] == pytest.approx(-0.4, abs=0.02)


def test_a_headset_often_gives_furniture_an_inside():
    def undersides(scan):
        """The area of the raised faces of beds and sofas that look down."""
        vectors, corners = scan.area_vectors(), scan.faces[:, 0]
        soft = np.isin(np.array(CLASS_NAMES)[scan.labels[corners]], ["bed", "sofa"])
        return -vectors[soft & (vectors[:, 2] < 0) & (scan.points[corners, 2] > 0.3), 2].sum()

    areas = [undersides(generate_room(2, 0.03, "headset", take=take)) for take in range(2)]
    assert min(areas) < 0.3 < 1 < max(areas)
