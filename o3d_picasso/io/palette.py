"""The colours of classes and objects, which results, pictures and viewers share."""

import colorsys
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float32, Int

GREY = (0.78, 0.78, 0.78)
FAMILIAR = {
    **{"floor": "a9c7e4", "wall": "ddd3bf", "ceiling": "9fd8cb", "door": "8c564b"},
    **{"window": "17becf", "chair": "d62728", "table": "2ca02c", "sofa": "9467bd"},
    **{"bed": "e377c2", "cabinet": "ff7f0e", "shelf": "bcbd22", "clutter": "1f5fb4"},
}

Color = Sequence[float]


def _hue(number: int) -> Color:
    """Golden steps keep any few neighbouring numbers far apart."""
    return colorsys.hsv_to_rgb(
        number * 0.618034 % 1, (0.75, 0.5, 0.9)[number % 3], (0.9, 0.7)[number // 3 % 2]
    )


def class_colors(names: Sequence[str]) -> Float32[np.ndarray, "classes+1 3"]:
    """The last is for no label."""
    colors = [
        [byte / 255 for byte in bytes.fromhex(FAMILIAR[name])] if name in FAMILIAR else _hue(label)
        for label, name in enumerate(names)
    ]
    return np.array([*colors, GREY], np.float32)


def group_colors(ids: Int[np.ndarray, "N"]) -> Float32[np.ndarray, "N 3"]:
    distinct, index = np.unique(ids, return_inverse=True)
    return np.array(
        [GREY if number < 0 else _hue(number) for number in distinct.tolist()], np.float32
    ).reshape(-1, 3)[index]
