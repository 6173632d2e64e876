import numpy as np
import pytest

pytest.importorskip("open3d")

from layouts import room

from o3d_picasso import GeneratedRooms, generate_room
from o3d_picasso.rooms import CLASS_NAMES


def test_a_room_depends_on_its_seed_alone():
    again = generate_room(0, resolution=0.1)
    for key in "points", "faces", "colors", "labels", "instances":
        np.testing.assert_array_equal(getattr(again, key), getattr(room(0), key))
    assert len(room(1).points) != len(room(0).points)


def test_rooms_are_seen_from_inside_and_hold_every_class():
    seen = set()
    for scan in map(room, range(8)):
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
