"""Between our records and Open3D-ML's dictionaries."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from o3d_picasso.errors import InputError
from o3d_picasso.inference import Result
from o3d_picasso.inference.scores import ClassScores
from o3d_picasso.io import Scan

RESULT_ARRAYS = (
    "labels",
    "scores",
    "face_labels",
    "instances",
    "instance_labels",
    "confidences",
    "boxes",
)


def to_data(scan: Scan) -> dict[str, Any]:
    """A scan under Open3D-ML's keys."""
    no_instances = np.full(len(scan.points), -1, np.int32)
    return {
        "point": scan.points,
        "feat": None if scan.colors is None else scan.colors * 255,
        "label": scan.vertex_labels(),
        "instance": no_instances if scan.instances is None else scan.instances,
        "faces": scan.faces,
        "face_label": scan.face_labels if scan.labels is None else None,
        "superpoint": scan.superpoints,
        "attributes": scan.attributes,
        "up": scan.up,
        "unit": scan.unit,
    }


def features_of(data: Mapping[str, Any]) -> np.ndarray:
    """`feat` as [N, F], where F may be 0."""
    if data.get("feat") is None:
        return np.empty((len(data["point"]), 0), np.float32)
    feat = np.asarray(data["feat"])
    return feat[:, None] if feat.ndim == 1 else feat


def to_scan(data: Mapping[str, Any], name: str = "the scan", coloured: bool = True) -> Scan:
    """Column i of `feat` becomes the attribute `feat_i`. If `coloured`, the first three are 0 to 255."""
    feat, face_labels = features_of(data), data.get("face_label")
    labels, instances = data.get("label") if face_labels is None else None, data.get("instance")
    if instances is not None and "calib" in data:  # Open3D-ML's own Scannet, where 0 means none
        instances = np.asarray(instances, np.int64) - 1
    return Scan(
        points=np.asarray(data["point"])[:, :3],
        faces=data.get("faces"),
        colors=feat[:, :3] / 255 if coloured and feat.shape[1] >= 3 else None,
        labels=None if labels is None else np.ravel(labels),
        face_labels=face_labels,
        instances=None if instances is None else np.ravel(instances),
        superpoints=data.get("superpoint"),
        name=name,
        up=data.get("up"),
        unit=data.get("unit"),
        attributes=data.get("attributes", {f"feat_{i}": column for i, column in enumerate(feat.T)}),
    )


def to_results(result: Result) -> dict[str, Any]:
    """Open3D-ML's `predict_labels` and `predict_scores`, and the other arrays likewise."""
    arrays = {f"predict_{key}": getattr(result, key) for key in RESULT_ARRAYS}
    return {key: array for key, array in arrays.items() if array is not None}


def to_result(results: Mapping[str, Any], class_names: tuple[str, ...]) -> Result:
    """Labels that come without scores count as certain."""
    fields: dict[str, Any] = {
        key: np.asarray(results[f"predict_{key}"])
        for key in RESULT_ARRAYS
        if f"predict_{key}" in results
    }
    if (scores := fields.pop("scores", None)) is not None:
        if scores.shape[1] != len(class_names):
            raise InputError(
                f"the model has {scores.shape[1]} classes, but the data set has {len(class_names)}:"
                f" set model.num_classes to {len(class_names)}, and model.ignored_label_inds to [-1]"
            )
        fields["class_scores"] = ClassScores.from_probabilities(scores)
    return Result(class_names, **fields)
