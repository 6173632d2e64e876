"""The scanned office of PyViz3D's examples, with model-labelled classes for some of its colours."""

import numpy as np

from o3d_picasso import Scan, read_scan

COLORS = {
    "floor": [0xAEC7E8],
    "wall": [0x1F77B4, 0xD62728],
    "ceiling": [0xC83683],
    "table": [0xBCBD22, 0xF7B6D2, 0x2CA02C],
    "chair": [0x17BECF, 0xFF7F0E, 0x42BC66, 0x8C9965, 0xFF9896, 0x98DF8A, 0x9EDAE5, 0x99629C],
}


def load_office(path):
    """The scan, welded and without colours; each class's mask; and each chair's."""
    raw = read_scan(path)
    points, first, index = np.unique(raw.points, axis=0, return_index=True, return_inverse=True)
    codes = (raw.colors[first] * 255).round().astype(int) @ [1 << 16, 1 << 8, 1]
    truth = {name: np.isin(codes, colors) for name, colors in COLORS.items()}
    return Scan(points, index[raw.faces]), truth, [codes == color for color in COLORS["chair"]]


def iou(a, b):
    return (a & b).sum() / (a | b).sum()


def mean_iou(result, truth):
    known, names = np.any(list(truth.values()), 0), np.array(result.class_names)[result.labels]
    return np.mean([iou(mask, known & (names == name)) for name, mask in truth.items()])


def chairs_found(result, chairs):
    numbers = np.flatnonzero(result.instance_labels == result.class_names.index("chair"))
    return sum(any(iou(chair, result.instances == i) > 0.5 for i in numbers) for chair in chairs)
