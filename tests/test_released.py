"""What release 0.1.0 stored still opens.

That release wrote the files in released/: each run's checkpoint when it was stopped after 37 of its
40 steps, that checkpoint's prediction for the test scan, and the weights at the end of the run.
"""

import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch

import o3d_picasso
from o3d_picasso import InputError, build_run, read_config, read_scan
from o3d_picasso.inference import checkpoint

RELEASED = Path(__file__).with_name("released")
SCAN = RELEASED / "scans/test/solids_000.ply"
pytestmark = pytest.mark.parametrize("model", ["picassonet", "sstnet"])


def run_of(model, scans, logs):
    flags = {"dataset_path": scans, "main_log_dir": str(logs), "device": "cpu"}
    run = build_run(read_config(RELEASED / f"{model}.yml", flags))
    (run.logs / "checkpoint").mkdir(parents=True)
    shutil.copy(RELEASED / f"{model}.pth", run.logs / "checkpoint/last.pth")
    return run


def flat(state):
    return torch.cat(
        [each.flatten().float() for each in state["model_state_dict"].values()]
    ).numpy()


def test_a_checkpoint_predicts_what_it_did(model):
    result, stored = (
        o3d_picasso.load(RELEASED / f"{model}.pth").predict(SCAN, min_confidence=0),
        read_scan(RELEASED / f"{model}.ply"),
    )
    assert stored.class_names == result.class_names and len(set(stored.labels)) > 1
    assert (result.labels == stored.labels).mean() > 0.97
    # An object's confidence has since come to count its class too.
    outside = slice(None) if stored.instances is None else stored.instances < 0
    assert np.abs(result.on().confidences - stored.confidences)[outside].mean() < 0.01
    if model == "sstnet":
        listed = json.loads((RELEASED / "sstnet.json").read_text())
        assert sorted(each["label"] for each in listed) == sorted(result.instance_labels) != []
        pairs = Counter(zip(result.instances, stored.instances, strict=True))
        assert sum(n for _, n in pairs.most_common(len(listed) + 1)) > 0.97 * len(stored.instances)


def test_a_prediction_opens_and_counts_as_an_earlier_result(model, tmp_path):
    stored, scan = read_scan(RELEASED / f"{model}.ply"), read_scan(SCAN)
    for key in "points", "faces", "colors":
        np.testing.assert_array_equal(getattr(stored, key), getattr(scan, key))
    for path in RELEASED.glob(f"{model}.[pj][ls]*"):
        shutil.copy(path, tmp_path)
    o3d_picasso.load(RELEASED / "picassonet.pth").predict(SCAN).save(tmp_path / f"{model}.ply")
    assert [path.name for path in tmp_path.iterdir()] == [f"{model}.ply"]


def test_a_run_continues_to_the_weights_that_it_would_have_reached(model, tmp_path):
    run = run_of(model, RELEASED / "scans", tmp_path)
    stopped = checkpoint.read(run.logs / "checkpoint/last.pth")
    assert (stopped["format"], stopped["epoch"], stopped["step"]) == (1, 18, 1)
    run.train()
    expected = np.load(RELEASED / f"{model}_finished.npy")
    error = np.abs(flat(checkpoint.read(run.logs / "checkpoint/last.pth")) - expected)
    assert np.median(error) < 0.1 * np.median(np.abs(flat(stopped) - expected))
    assert run.test()["oa"] > 0.3


def test_without_a_list_of_training_scans_the_data_sets_are_compared(model, tmp_path):
    scans = shutil.copytree(RELEASED / "scans", tmp_path / "scans")
    shutil.copy(scans / "train/solids_001.ply", scans / "test/copy.ply")
    with pytest.raises(InputError, match=r"copy\.ply is the same as the training scan solids_001"):
        run_of(model, scans, tmp_path).test()
