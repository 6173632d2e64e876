"""Correcting labels. test_vis drives the window."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from boxed_room import NAMES, predicted_room

from o3d_picasso import InputError, read_scan, write_scan
from o3d_picasso.cli.view import open_for_correcting
from o3d_picasso.data.datasets import open_dataset
from o3d_picasso.io.writers import is_result

SCAN, TARGET = predicted_room(), Path("data/train/room.ply")
FIRST = [int(np.argmax(SCAN.instances == number)) for number in range(3)]
TOP = int(np.linalg.norm(SCAN.points - [1.5, 2, 0.75], axis=1).argmin())  # of the first table


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_scan("room.ply", SCAN)


def opened(target=TARGET, **renames):
    return open_for_correcting(read_scan("room.ply"), target, renames)


def test_edits_are_undone_and_redone():
    work = opened()
    table, top = work.object_at(TOP), work.superpoint_at(TOP)
    assert 0 < top.sum() < table.sum() == (SCAN.instances == 0).sum()
    work.make_object(top)
    assert len(set(work.instances[table])) == 2
    work.assign(top, NAMES.index("wall"))
    assert set(work.instances[top]) == {-1}
    work.assign(top, NAMES.index("table"))  # which joins the table that it touches
    assert work.is_saved
    work.make_object(table | work.object_at(FIRST[1]))
    assert work.instances[FIRST[0]] == work.instances[FIRST[1]] and work.labels[FIRST[1]] == 3
    last = work.state.copy()
    for _ in range(5):
        work.undo()
    np.testing.assert_array_equal(work.state, [SCAN.labels, SCAN.instances])
    for _ in range(5):
        work.redo()
    np.testing.assert_array_equal(work.state, last)


@pytest.mark.parametrize("faces", [SCAN.faces, None])
def test_without_instances_an_object_is_a_connected_patch(faces):
    write_scan("room.ply", replace(SCAN, faces=faces, instances=None))
    np.testing.assert_array_equal(opened().object_at(FIRST[2]), SCAN.instances == 2)


def test_separate_pieces_become_separate_objects():
    work, tables = opened(), SCAN.labels == 3
    work.dissolve(tables)
    work.assign(tables, NAMES.index("cabinet"))
    assert len({work.instances[vertex] for vertex in FIRST} - {-1}) == 3


def test_a_correction_is_a_training_scan_and_no_prediction():
    before, work = Path("room.ply").read_bytes(), opened()
    work.assign(work.object_at(TOP), NAMES.index("cabinet"))
    work.save()
    data = open_dataset({"name": "ScanFolder", "dataset_path": "data"})
    scan = data.checked(*data.split("train"))
    np.testing.assert_array_equal(scan.labels, np.where(SCAN.instances == 0, 4, SCAN.labels))
    np.testing.assert_array_equal(scan.points, SCAN.points)
    assert data.class_names == NAMES and scan.instances.max() == 2
    assert not is_result(TARGET) and Path("room.ply").read_bytes() == before
    assert opened().labels[TOP] == 4 and not work.draft.exists()


def test_unsaved_work_outlasts_the_program(capsys):
    work = opened()
    work.assign(work.object_at(TOP), -1)
    again = opened()
    assert again.labels[TOP] == -1 and not again.is_saved and "restored" in capsys.readouterr().out
    write_scan("room.ply", replace(SCAN, points=SCAN.points + 1))
    with pytest.raises(InputError, match="unsaved corrections of another scan"):
        opened()


def test_the_data_sets_classes_count(capsys):
    Path("data").mkdir()
    Path("data/classes.txt").write_text("storage\nWall\nfloor")
    work = opened(cabinet="storage")
    np.testing.assert_array_equal(work.labels, np.array([2, 1, -1, -1, 0])[SCAN.labels])
    assert "lacks ceiling, table" in capsys.readouterr().err


def test_nothing_but_an_earlier_correction_is_overwritten():
    with pytest.raises(InputError, match="is the original"):
        opened(Path("room.ply"))
    write_scan(TARGET, SCAN)
    with pytest.raises(InputError, match="not an earlier correction"):
        opened()
