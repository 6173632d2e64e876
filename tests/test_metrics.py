from pathlib import Path

import numpy as np
import pytest

from o3d_picasso import metrics

# Generated scenes, scored by ScanNet's own evaluate_semantic_instance.py.
CASES = np.load(Path(__file__).with_name("instance_ap.npz"))


def scenes_of(case):
    keys = "gt", "masks", "labels", "confidences"
    return [
        [CASES[f"{case}/{s}/{key}"] for key in keys] for s in range(CASES[f"{case}/num_scenes"])
    ]


@pytest.mark.parametrize("case", CASES["case_names"].tolist())
def test_average_precision_equals_the_official_script(case):
    result = metrics.scannet_instance_ap(scenes_of(case))
    for ours, key in (
        (result.table, "ap_table"),
        (result.per_class, "per_class"),
        (result.mean, "mean"),
    ):
        np.testing.assert_allclose(ours, CASES[f"{case}/{key}"], rtol=0, atol=1e-9)


def test_any_class_list():
    ids = CASES["class_ids"]
    renamed = [
        (np.where(gt > 0, gt + 50_000, 0), masks, labels + 50, scores)
        for gt, masks, labels, scores in scenes_of("random_mixed")
    ]
    result = metrics.scannet_instance_ap(renamed, ids[::-1] + 50)
    np.testing.assert_allclose(result.per_class[::-1], CASES["random_mixed/per_class"], atol=1e-9)


def test_predictions_that_are_all_ignored_score_zero():
    gt = np.repeat([3001, 0], 200)
    assert metrics.scannet_instance_ap(
        [(gt, [gt == 0], [3], [0.9]), (gt, [], [], [])]
    ).mean.tolist() == [0, 0, 0]
    assert np.isnan(metrics.scannet_instance_ap([]).mean).all()


def test_masks_of_the_wrong_length_are_an_error():
    with pytest.raises(ValueError, match="masks of shape"):
        metrics.scannet_instance_ap([(np.zeros(5, int), np.ones((1, 4), bool), [3], [1.0])])


def test_coverage_precision_and_recall_by_hand():
    def scene(truth, true_labels, predicted, labels):
        masks = np.array(predicted) == np.arange(len(labels))[:, None]
        return metrics.Overlaps.of(
            np.array(truth), np.array(true_labels), masks, labels, [1] * len(labels)
        )

    first = scene(
        [0] * 6 + [1] * 2 + [2] * 2, [0, 0, 1], [0] * 3 + [1] * 2 + [-1] * 3 + [2] * 2, [0, 0, 0]
    )
    second = scene([0] * 4, [0], [0] * 4, [0])
    table = metrics.coverage([first, second], [0, 1, 2])
    np.testing.assert_allclose(table[0], [(0.25 + 1) / 2, (0.375 + 1) / 2, 2 / 4, 2 / 3])
    assert table[1].tolist() == [0, 0, 0, 0] and np.isnan(table[2]).all()


def test_semantic_scores_match_scikit_learn():
    oracle = pytest.importorskip("sklearn.metrics")
    truth, predicted = np.random.default_rng(0).integers([[-1], [-1]], [[4], [5]], (2, 900))
    matrix = metrics.ConfusionMatrix(5)
    for part in slice(300), slice(300, None):
        matrix.add(truth[part], predicted[part])
    pair, present = (
        (truth[truth >= 0], predicted[truth >= 0]),
        {"labels": range(4), "average": "macro"},
    )
    expected = (
        oracle.accuracy_score(*pair),
        oracle.recall_score(*pair, **present),
        oracle.jaccard_score(*pair, **present),
    )
    assert tuple(matrix.summary().values()) == pytest.approx(expected)
    assert np.isnan(matrix.iou[4])
