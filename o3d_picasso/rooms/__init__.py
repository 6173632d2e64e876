"""Furnished rooms that look like scans: a floor plan is furnished, then seen from inside."""

from collections.abc import Sequence

import numpy as np

from o3d_picasso.io import Scan
from o3d_picasso.rooms.layout import furnish
from o3d_picasso.rooms.scanner import scan_room
from o3d_picasso.rooms.solids import CLASS_NAMES

__all__ = ["CLASS_NAMES", "RESOLUTION", "generate_room"]

RESOLUTION = 0.028


def generate_room(seed: int | Sequence[int], resolution: float = RESOLUTION) -> Scan:
    """A labelled mesh in metres, with z up. The scanner resolves about `resolution`."""
    rng = np.random.default_rng(seed)
    return scan_room(furnish(rng), resolution, rng)
