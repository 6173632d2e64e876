"""A storey's floor area in plan, with the floor that furniture hid from the scanner."""

import numpy as np
from jaxtyping import Bool, Float
from PIL import Image, ImageDraw
from scipy import ndimage

from o3d_picasso.inventory.standing import Standing
from o3d_picasso.io import Scan
from o3d_picasso.io.palette import class_names_of

CELL, MOST_CELLS = 0.02, 2000  # metres, and cells along the plan's side
SKIRTING = 0.5  # metres of a wall's height that count
GAP = 0.5  # metres: narrower gaps in the outline are closed
SPUR = 0.4  # narrower parts, such as a wall that runs on or a window's reveal, are left out


def footprints(standing: Standing) -> list[float | None]:
    """Each storey's, in square metres. None where nothing is labelled as floor."""
    scan, names = standing.scan, np.char.lower([*class_names_of(standing.scan), ""])
    labels, storeys = scan.vertex_labels().clip(min=-1), standing.storeys(scan.points)
    is_high = scan.points[:, 2] > np.take(standing.floors, storeys) + SKIRTING
    # Through an opening the scanner sees past the room. Walls still mark its outline at their feet.
    counts = ~np.isin(names, ("door", "window"))[labels] & ~((names == "wall")[labels] & is_high)
    bare, is_floor = Scan(scan.points, scan.faces), (names == "floor")[labels]
    return [
        _outlined(bare.select(counts & (storeys == each)))
        if is_floor[storeys == each].any()
        else None
        for each in range(len(standing.floors))
    ]


def _outlined(storey: Scan) -> float:
    """The square metres inside the outline of a storey's plan."""
    plan = storey.points[:, :2].astype(float)
    cell = max(CELL, np.ptp(plan, axis=0).max() / MOST_CELLS)
    plan = (plan - plan.min(0) + GAP) / cell
    covered = _covered(plan, storey.triangles, round(GAP / cell) + 2)
    closed = _shrunk(ndimage.binary_fill_holes(~_shrunk(~covered, GAP / 2 / cell)), GAP / 2 / cell)
    inside = closed & ~_shrunk(~_shrunk(closed, SPUR / 2 / cell), 1.42 * SPUR / 2 / cell)
    # On average, the outline runs through the middle of the cells at the rim.
    return float((inside.sum() + ndimage.binary_erosion(inside).sum()) / 2 * cell**2)


def _covered(
    plan: Float[np.ndarray, "N 2"], faces: np.ndarray, margin: int
) -> Bool[np.ndarray, "H W"]:
    """The cells that have a vertex, or lie under a face too large for its corners to stand for it."""
    image = Image.new("1", tuple((plan.max(0) + margin).astype(int).tolist()))
    a, b, c = (plan.take(corner, 0) for corner in faces.T)
    is_large = np.maximum(np.abs(a - b), np.abs(a - c)).max(1, initial=0) > margin / 4
    pen = ImageDraw.Draw(image)
    for corners in plan[faces[is_large]].astype(int).reshape(-1, 6).tolist():
        pen.polygon(corners, 1)
    covered = np.array(image)
    covered[tuple(plan.astype(int).T[::-1])] = True
    return covered


def _shrunk(cells: Bool[np.ndarray, "H W"], radius: float) -> Bool[np.ndarray, "H W"]:
    return ndimage.distance_transform_edt(cells) > radius
