"""`evaluate`, against scores that are worked out by hand."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from boxed_room import NAMES, boxed_room, predicted_room
from PIL import Image

from o3d_picasso import Result, write_scan
from o3d_picasso.cli import main
from o3d_picasso.inference.scores import ClassScores
from o3d_picasso.training.scoring import SemanticScorer

TRUTH, RESULT = boxed_room(), predicted_room()
SIZES = np.bincount(TRUTH.labels)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    """The truth numbers its classes backwards, and calls cabinets storage. In b, one is a table."""
    monkeypatch.chdir(tmp_path)
    for name in "ab":
        write_scan(f"data/test/{name}.ply", replace(TRUTH, labels=4 - TRUTH.labels, class_names=()))
    Path("data/classes.txt").write_text("storage\nTable\nceiling\nwall\nfloor")
    write_scan("results/a.ply", RESULT)
    write_scan("results/b.ply", replace(RESULT, labels=RESULT.labels.clip(max=3)))


def scores(*options, results="results", truth="data"):
    assert main(["evaluate", results, "--truth", truth, "-o", "m.json", *options]) == 0
    return json.loads(Path("m.json").read_text())


def test_classes_are_matched_by_name_and_through_a_map(capsys):
    write_scan("results/c.ply", RESULT)
    assert scores()["per_class"]["storage"]["iou"] == 0
    notices = capsys.readouterr().err
    assert "no class storage" in notices and "no labels for c," in notices
    found = scores("--map", "cabinet=storage")
    table = 2 * SIZES[3] / (2 * SIZES[3] + SIZES[4])
    assert found["miou"] == pytest.approx((0.5 + table + 3) / 5)
    assert found["per_class"]["storage"]["rec"] == 0.5 and found["per_class"]["wall"]["ap"] is None
    assert [(each["scan"], each["ap50"] < 1) for each in found["per_scan"]] == [
        ("b", True),
        ("a", False),
    ]
    assert found["confusion"]["true"][:2] == ["storage", "Table"]
    assert found["confusion"]["counts"][0] == [SIZES[4], SIZES[4], 0, 0, 0, 0]
    red = np.asarray(Image.open("m_confusion.png")).astype(int) @ [1, -1, 0] > 60
    assert red.sum() == pytest.approx(35 * 35, rel=0.15)  # one cell is off the diagonal
    Path("map.txt").write_text("# ours = theirs\nCabinet = storage\n")
    assert scores("--map", "map.txt") == found


@pytest.mark.parametrize("suffix", ["laz", "csv"])
def test_any_format_that_names_its_classes_is_scored(suffix):
    write_scan(f"other.{suffix}", RESULT)
    found = scores("--map", "storage=cabinet", results=f"other.{suffix}", truth="data/test/a.ply")
    assert found["miou"] == found["ap"] == 1


def test_a_truth_on_faces_is_scored_on_faces():
    write_scan(
        "faces.ply",
        replace(TRUTH, labels=None, instances=None, face_labels=TRUTH.labels[TRUTH.faces[:, 0]]),
    )
    found = scores(results="results/b.ply", truth="faces.ply")
    assert found["oa"] == pytest.approx((TRUTH.labels[TRUTH.faces[:, 0]] != 4).mean())


@pytest.mark.parametrize(
    ("truth", "message"),
    [
        (replace(TRUTH, points=TRUTH.points[::-1]), "same vertices"),
        (replace(TRUTH, labels=None), "has no labels"),
        (replace(TRUTH, class_names=()), "does not name its classes"),
        (replace(TRUTH, class_names=tuple("abcde")), "share no name"),
        (replace(TRUTH, class_names=NAMES[:4]), "give --map 4="),
    ],
)
def test_what_cannot_be_compared_is_refused(capsys, truth, message):
    write_scan("truth.ply", truth)
    assert main(["evaluate", "results/a.ply", "--truth", "truth.ply"]) == 1
    assert message in capsys.readouterr().err


def test_the_validation_loss_is_the_cross_entropy():
    logits, scorer = torch.randn(len(TRUTH.points), len(NAMES)), SemanticScorer(NAMES)
    truth = replace(TRUTH, labels=TRUTH.labels - 1)
    table = ClassScores.from_probabilities(logits.softmax(1).numpy())
    scorer.add(truth, Result(NAMES, table.labels(), table))
    expected = torch.nn.functional.cross_entropy(
        logits, torch.tensor(truth.labels).long(), ignore_index=-1
    )
    assert scorer.loss == pytest.approx(expected.item(), rel=1e-5)


def test_a_mistyped_map_is_named(capsys):
    scores("--map", "cabinets=storage", "table=table")
    assert "--map names cabinets, but" in capsys.readouterr().err
    assert main(["evaluate", "results", "--truth", "data", "--map", "cabinet", "storage"]) == 1
    assert "pairs such as" in capsys.readouterr().err
