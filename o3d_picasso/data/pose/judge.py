"""Judges, from its shape alone, whether a scan is an upright room and how high that room is.

A small network reads the profile of the surface from the floor to the top, which has no unit.
`tools/train_pose_judge.py` trains it on generated rooms.
"""

from functools import cache
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float, Float32
from torch import Tensor, nn

from o3d_picasso.data.pose.floors import lowest_plane, span
from o3d_picasso.data.pose.surfels import FEWEST, Surfels

WEIGHTS = Path(__file__).with_name("judge.pth")
SLICES, GRID = 24, 10  # of the height, and of each side of the plan
FEATURES = 9 * (SLICES + 3) + 2
RIM = 0.1  # of the plan's width


def ways_up(axes: Float[np.ndarray, "3 3"]) -> Float[np.ndarray, "6 3 3"]:
    """The rotations that make each of the rows `axes`, and then its opposite, the z axis."""
    rolled = [np.roll(axes, shift, 0) for shift in range(3)]
    return np.array([each * [[1], [sign], [sign]] for each in rolled for sign in (1, -1)])


def profile(surfels: Surfels) -> tuple[Float32[np.ndarray, "features"], float]:
    """How each kind of surface is spread along z, and the height from the floor to the top."""
    points, is_level = surfels.points[:FEWEST], surfels.is_level[:FEWEST]
    z = points[:, 2]
    floor, top = lowest_plane(z, is_level), -lowest_plane(-z, is_level)
    low, high = np.transpose([span(points[:, axis], 0.01) for axis in (0, 1)])
    least = 1e-3 * (high - low).max() + 1e-30
    height, sides = max(top - floor, least), np.maximum(high - low, least)
    # The floor and the top each have a slice, and so has what lies beyond them.
    slices = ((z - floor) / height * SLICES + 1.5).clip(0, SLICES + 2).astype(int)
    plan = ((points[:, :2] - low) / sides).clip(0, 0.999)
    columns = GRID * (plan[:, 0] * GRID).astype(int) + (plan[:, 1] * GRID).astype(int)
    occupied = np.zeros((GRID * GRID, SLICES + 3), bool)
    occupied[columns, slices] = True
    is_lowest = slices <= occupied.argmax(1)[columns] + 1
    is_highest = slices >= SLICES + 1 - occupied[:, ::-1].argmax(1)[columns]
    is_upright = np.abs(surfels.normals[:FEWEST, 2]) < 0.3
    on_rim = np.maximum(*np.abs(plan.T - 0.5)) > 0.5 - RIM
    kinds = is_level, is_upright, ~is_level & ~is_upright
    parts = [kind & where for kind in kinds for where in (on_rim, ~on_rim)]
    parts += [is_level & is_lowest, is_level & is_highest]
    shares = [np.bincount(slices[part], minlength=SLICES + 3) / len(z) for part in parts]
    spread = [*(5 * np.sqrt(shares)), occupied.mean(0), np.log(np.sort(sides) / height).clip(-3, 3)]
    return np.concatenate(spread, dtype=np.float32), float(height)


class Judge(nn.Sequential):
    def __init__(self) -> None:
        hidden = nn.Linear(FEATURES, 128), nn.GELU(), nn.Dropout(0.1), nn.Linear(128, 64), nn.GELU()
        super().__init__(*hidden, nn.Linear(64, 3))

    def verdict(
        self, profiles: Float[Tensor, "*B features"]
    ) -> tuple[Float[Tensor, "*B"], torch.distributions.StudentT]:
        """The log odds of an upright room against no room, and the logarithm of its height."""
        odds, mean, spread = self(profiles).unbind(-1)
        return odds, torch.distributions.StudentT(5.0, mean, spread.exp() * 0.2 + 0.05)


@cache
def trained_judge() -> Judge:
    with torch.random.fork_rng([]):
        judge = Judge()
    judge.load_state_dict(torch.load(WEIGHTS, weights_only=True))
    return judge.eval().requires_grad_(False)
