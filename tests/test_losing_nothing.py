"""`predict` replaces only what it may and finishes its batch, and `view` compares classes by name."""

from dataclasses import replace

import numpy as np
import pytest
from boxed_room import boxed_room
from solids import CLASS_NAMES

from o3d_picasso import read_scan, write_scan
from o3d_picasso.cli import main
from o3d_picasso.inference import Segmenter


def test_a_scan_is_replaced_only_by_force(scans, capsys):
    first, second = (str(path) for path in sorted(scans.glob("test/*")))
    assert main(["predict", "-o", first, second]) == 1  # what `-o *.ply` expands to
    assert "--force" in capsys.readouterr().err and read_scan(first).class_names == CLASS_NAMES
    assert main(["predict", "-o", first, second, "--force"]) == 0
    np.testing.assert_array_equal(read_scan(first).points, read_scan(second).points)


@pytest.mark.parametrize("fault", [MemoryError, RuntimeError])
def test_no_fault_in_one_scan_stops_the_others(scans, tmp_path, capsys, monkeypatch, fault):
    predict = Segmenter.predict

    def failing(self, scan, *arguments, **options):
        if "solids_000" in scan.name:
            raise fault
        return predict(self, scan, *arguments, **options)

    monkeypatch.setattr(Segmenter, "predict", failing)
    assert main(["predict", str(scans / "test"), "-o", str(tmp_path / "out")]) == 1
    assert "solids_000.ply" in capsys.readouterr().err
    assert [path.name for path in tmp_path.glob("out/*")] == ["solids_001.ply"]


def test_a_true_scan_without_names_takes_those_of_its_data_set(scans, tmp_path):
    path = scans / "test/solids_000.ply"
    scan = read_scan(path)
    write_scan(path, replace(scan, class_names=()))
    write_scan(tmp_path / "same.ply", scan)
    write_scan(tmp_path / "reversed.ply", replace(scan, labels=4 - scan.labels), CLASS_NAMES[::-1])
    write_scan(tmp_path / "wrong.ply", scan, CLASS_NAMES[::-1])

    def errors(name):
        flags = ["--truth", str(path), "--layers", "errors", "--png", str(tmp_path / "errors.png")]
        assert main(["view", str(tmp_path / name), *flags]) == 0
        return (tmp_path / "errors.png").read_bytes()

    assert errors("same.ply") == errors("reversed.ply") != errors("wrong.ply")


@pytest.mark.parametrize("suffix", ["json", "html"])
def test_reports_and_results_never_replace_each_other(tmp_path, monkeypatch, suffix):
    monkeypatch.chdir(tmp_path)
    write_scan("room.ply", boxed_room())
    predict = ["predict", "room.ply", "--model", "sstnet", "-o"]
    result_suffix = suffix.replace("json", "ply")
    assert main([*predict, f"a.{result_suffix}"]) == 0
    assert [main(["report", "room.ply", "-o", f"{name}.{suffix}"]) for name in "abb"] == [1, 0, 0]
    report = (tmp_path / f"b.{suffix}").read_bytes()
    assert main([*predict, f"b.{result_suffix}"]) == 1
    assert main(["predict", "room.ply", "-o", "b.ply"]) == 0
    assert (tmp_path / f"b.{suffix}").read_bytes() == report


def test_results_within_the_folder_of_scans_are_not_labelled_again(scans):
    for _ in range(2):
        assert main(["predict", str(scans / "test"), "-o", str(scans / "test/out")]) == 0
    assert len(list(scans.glob("test/out/**/*.ply"))) == 2
