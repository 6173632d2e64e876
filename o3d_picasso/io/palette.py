"""The colours of classes and objects, and painting a scan with them.

Paint would hand a network the labels, so it must never be read back as a scan's colours. Other
programs drop a header's comments when they save a file again, so the mark is in the paint itself:
the lowest three bits of every palette colour are `MARK`.
"""

import colorsys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, get_args

import numpy as np
from jaxtyping import Float32, Int

from o3d_picasso.errors import InputError
from o3d_picasso.io.columns import RGB, byte_colors
from o3d_picasso.io.scan import Scan

Paint = Literal["scan", "classes", "instances"]
Color = Sequence[float]

MARK = (1, 6, 3)  # no grey, black or white has it, and other colours by a chance of 1 in 512
KEPT = tuple(f"scan_{name}" for name in RGB)  # the attributes that keep the colours under the paint
MOST_CLASSES = 2**16
STRUCTURE = ("floor", "wall", "ceiling")  # the familiar classes that are no objects
FAMILIAR = {
    **{"floor": "a9c7e4", "wall": "ddd3bf", "ceiling": "9fd8cb", "door": "8c564b"},
    **{"window": "17becf", "chair": "d62728", "table": "2ca02c", "sofa": "9467bd"},
    **{"bed": "e377c2", "cabinet": "ff7f0e", "shelf": "bcbd22", "clutter": "1f5fb4"},
    **{"toilet": "ffd92f", "sink": "00796b", "bathtub": "5e35b1", "refrigerator": "455a64"},
    "curtain": "ff9896",
}


def marked(colors: Any) -> Float32[np.ndarray, "*N 3"]:
    """Nearly the same colours, with the mark of paint."""
    return ((byte_colors(np.asarray(colors)) & 0xF8 | MARK) / 255).astype(np.float32)


GREY: Color = marked([0.78, 0.78, 0.78]).tolist()


def _hue(number: int) -> Color:
    """Golden steps keep any few neighbouring numbers far apart."""
    return colorsys.hsv_to_rgb(
        number * 0.618034 % 1, (0.75, 0.5, 0.9)[number % 3], (0.9, 0.7)[number // 3 % 2]
    )


def class_colors(names: Sequence[str]) -> Float32[np.ndarray, "classes+1 3"]:
    """Each class's colour, which for a familiar name is always the same. The last is for no label."""
    codes = [FAMILIAR.get(name.casefold()) for name in names]
    colors = [
        [byte / 255 for byte in bytes.fromhex(code)] if code else _hue(label)
        for label, code in enumerate(codes)
    ]
    return marked([*colors, GREY])


def group_colors(ids: Int[np.ndarray, "N"]) -> Float32[np.ndarray, "N 3"]:
    """A colour for each object or superpoint, and grey for a negative id."""
    distinct, index = np.unique(ids, return_inverse=True)
    colors = [GREY if number < 0 else _hue(number) for number in distinct.tolist()]
    return marked(np.reshape(colors, (-1, 3)))[index]


def class_names_of(scan: Scan) -> list[str]:
    """The scan's class names, with "class 7" and so on for labels that have none."""
    columns = (each for each in (scan.labels, scan.face_labels) if each is not None)
    highest = max((each.max(initial=-1) for each in columns), default=-1)
    if highest >= MOST_CLASSES:
        raise InputError(
            f"{scan.name} has the label {highest}: labels must be below {MOST_CLASSES}"
        )
    return [*scan.class_names, *(f"class {n}" for n in range(len(scan.class_names), highest + 1))]


def painted(scan: Scan, by: Paint) -> Scan:
    """`scan` in the colours of its classes or its instances. Its own are kept as attributes."""
    if by not in get_args(Paint):
        raise InputError(f"the colour must be one of {', '.join(get_args(Paint))}, not {by}")
    if by == "scan":
        return scan
    if by == "classes":
        colors = class_colors(class_names_of(scan))[scan.vertex_labels().clip(min=-1)]
    elif (instances := scan.distinct_instances()) is not None:
        colors = group_colors(instances)
    else:
        raise InputError(f"{scan.name} has no instances to colour by: those come from SSTNet")
    kept = {}
    if scan.colors is not None:
        deep = (np.nan_to_num(scan.colors).clip(0, 1) * 65535).round().astype(np.uint16)
        channels = deep if (deep % 257).any() else (deep // 257).astype(np.uint8)
        kept = dict(zip(KEPT, channels.T, strict=True))
    return scan.with_columns({"colors": colors} | kept)


def is_painted(scan: Scan) -> bool:
    """Whether nearly all of its colours bear the mark."""
    if scan.colors is None or not len(scan.colors):
        return False
    sample = byte_colors(scan.colors[:: 1 + len(scan.colors) // 10_000])
    return bool((sample & 7 == MARK).all(1).mean() >= 0.9)


def without_paint(scan: Scan) -> Scan:
    """`scan` with the colours that it had before `painted`, or with none if those are lost."""
    if not is_painted(scan):
        return scan
    attributes, colors = dict(scan.attributes), None
    if all(name in attributes for name in KEPT):
        channels = np.column_stack([attributes.pop(name) for name in KEPT])
        is_deep = channels.dtype == np.uint16 or channels.max() > 255
        colors = channels / np.float32(65535 if is_deep else 255)
    return replace(scan, colors=colors, attributes=attributes)
