"""Lays scans end to end."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from jaxtyping import Int32

from o3d_picasso.io import Scan
from o3d_picasso.nn.batch import Batch

GROUPS = ("instances", "superpoints")


def join(scans: Sequence[Scan]) -> Scan:
    """One scan, in which instances and superpoints stay distinct. Missing labels become -1."""
    starts = np.cumsum([0, *(len(scan.points) for scan in scans[:-1])], dtype=np.int32)
    parts = [_unlabelled(scan) | scan.columns() for scan in scans]
    columns = {
        key: (_distinct if key in GROUPS else np.concatenate)([part[key] for part in parts])
        for key in parts[0]
        if all(key in part for part in parts)
    }
    faces = [scan.triangles + start for scan, start in zip(scans, starts, strict=True)]
    face_labels = [
        np.full(len(scan.triangles), -1, np.int32) if scan.face_labels is None else scan.face_labels
        for scan in scans
    ]
    return Scan(columns["points"], name=scans[0].name).with_columns(
        columns, faces=np.concatenate(faces), face_labels=np.concatenate(face_labels)
    )


def _unlabelled(scan: Scan) -> dict[str, Int32[np.ndarray, "N"]]:
    return dict.fromkeys(["labels", "instances"], np.full(len(scan.points), -1, np.int32))


def _distinct(columns: Sequence[np.ndarray]) -> Int32[np.ndarray, "N"]:
    """Shifts each column's ids past those before it. Preparation has made them small."""
    starts = np.cumsum([0, *(column.max(initial=-1) + 1 for column in columns)], dtype=np.int32)
    return np.concatenate(
        [np.where(ids < 0, ids, ids + start) for ids, start in zip(columns, starts, strict=False)]
    )


def collate(scans: Sequence[Scan]) -> Batch:
    """The networks' input, from prepared scans."""
    joined = join([replace(scan, basis=None, confidences=None) for scan in scans])
    arrays = {key: value for key, value in vars(joined).items() if isinstance(value, np.ndarray)}
    tensors: dict[str, Any] = {key: torch.from_numpy(value) for key, value in arrays.items()}
    tensors |= {key: tensors[key].long() for key in ("labels", "face_labels", "instances")}
    if not (arrays["face_labels"] >= 0).any():  # asked here, because asking a GPU stalls it
        tensors["face_labels"] = None
    tensors["points"] = tensors["points"].float()
    sizes, names = tuple(len(scan.points) for scan in scans), tuple(scan.name for scan in scans)
    attributes = {name: torch.from_numpy(each).float() for name, each in joined.attributes.items()}
    return Batch(**tensors, sizes=sizes, names=names, attributes=attributes)
