"""Subdivision's bound, and the labels of large faces."""

from pathlib import Path

import numpy as np
import pytest

import o3d_picasso
from o3d_picasso import InputError, Scan, read_scan
from o3d_picasso.cli import main
from o3d_picasso.data import resample

HARD_FILES = Path(__file__).with_name("hard_files")


@pytest.mark.parametrize("apex", [(0, 60), (30, 40), (0, 0.01), (35, 0.5), (700, 0.1)])
def test_growth_is_foreseen_within_a_small_factor(monkeypatch, apex):
    monkeypatch.setattr(resample, "USUAL_GROWTH", 0)
    scan = Scan(np.float32([[0, 0, 0], [max(70, apex[0]), 0, 0], [*apex, 0]]), [[0, 1, 2]])
    needed = len(resample.subdivide(scan, 1, 1)[0].faces) * resample.FACE_BYTES / 1e9
    resample.subdivide(scan, 1, 5 * needed)
    with pytest.raises(InputError, match="--memory"):
        resample.subdivide(scan, 1, 0.7 * needed)


def test_a_vast_surface_is_refused_and_stops_no_other_scan(tmp_path, capsys):
    names = "quad300m.obj", "cloud4_300m.xyz", "cad_box.obj"
    assert main(["predict", *(str(HARD_FILES / name) for name in names), "-o", f"{tmp_path}/"]) == 1
    errors = capsys.readouterr().err
    assert all(f"{name} has edges of up to 424" in errors for name in names[:2])
    assert [path.name for path in tmp_path.iterdir()] == ["cad_box.ply"]


@pytest.mark.parametrize("model", ["picassonet", "sstnet"])
def test_a_large_face_takes_the_label_of_its_whole_area(tmp_path, model):
    o3d_picasso.load(model).predict(HARD_FILES / "cad_box.obj").save(tmp_path / "box.ply")
    saved = read_scan(tmp_path / "box.ply")
    names = [saved.class_names[label] for label in saved.face_labels]
    assert names == 2 * ["floor"] + 2 * ["ceiling"] + 8 * ["wall"]
