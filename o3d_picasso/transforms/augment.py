"""Random changes to a prepared scan."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt
from scipy.spatial.transform import Rotation

from o3d_picasso.io import Scan

Fraction = Annotated[float, Field(ge=0, lt=1)]


@dataclass(frozen=True)
class Augmentation:
    """Lengths are in the prepared frame's units; docs/configuration.md explains each option."""

    rotate: Literal["none", "vertical", "any"] = "vertical"
    tilt: NonNegativeFloat = 0.0
    flip: bool = False
    stretch: Fraction = 0.0
    shift: NonNegativeFloat = 0.0
    jitter: NonNegativeFloat = 0.0
    color_shift: NonNegativeFloat = 0.0
    color_noise: NonNegativeFloat = 0.0
    signature_noise: NonNegativeFloat = 0.0
    drop: Fraction = 0.0
    max_vertices: PositiveInt | None = None


def augment(scan: Scan, settings: Augmentation, rng: np.random.Generator) -> Scan:
    """A training sample."""
    if settings.max_vertices and len(scan.points) > settings.max_vertices:
        scan = _crop(scan, settings.max_vertices, rng)
    if settings.drop and rng.random() < 0.5:
        kept = rng.random(len(scan.points)) >= settings.drop
        scan = scan.select(kept) if kept.any() else scan
    scan = reorient(scan, settings, rng)
    scan.points += rng.normal(0, settings.shift, 3).astype(np.float32)
    if settings.jitter:
        scan.points += settings.jitter * rng.standard_normal(scan.points.shape, np.float32)
    if scan.colors is not None and (settings.color_shift or settings.color_noise):
        shift = rng.uniform(-settings.color_shift, settings.color_shift, 3).astype(np.float32)
        noise = settings.color_noise * rng.standard_normal(scan.colors.shape, np.float32)
        scan.colors = (scan.colors + shift + noise).clip(0, 1)
    if scan.signatures is not None and settings.signature_noise:
        # Other proportions change a signature smoothly, both across the shape and across time.
        waves = np.sin(scan.points @ rng.normal(0, 5, (3, 2)) + rng.uniform(0, 2 * np.pi, 2))
        times = np.linspace([1, 0], [0, 1], scan.signatures.shape[1])
        gain = 1 + settings.signature_noise * (rng.normal(size=2) + waves) @ times.T
        scan.signatures = (scan.signatures * gain).astype(np.float32)
    return scan


def reorient(scan: Scan, settings: Augmentation, rng: np.random.Generator) -> Scan:
    """The same vertices under a random linear map: one view of a scan, to train on or to vote."""
    turn = Rotation.from_rotvec([*rng.normal(0, settings.tilt, 2), 0])
    if settings.rotate == "vertical":
        turn *= Rotation.from_rotvec([0, 0, rng.uniform(0, 2 * np.pi)])
    elif settings.rotate == "any":
        turn = Rotation.from_quat(rng.standard_normal(4))
    scales = rng.uniform(1 - settings.stretch, 1 + settings.stretch, 3)
    mirrored = settings.flip and rng.random() < 0.5
    scales[0] *= -1 if mirrored else 1
    matrix = (turn.as_matrix() * scales).astype(np.float32)
    faces = scan.faces
    if faces is not None:
        # Which corner comes first is arbitrary, but vertex2facet can see it.
        faces = np.roll(faces[:, ::-1] if mirrored else faces, rng.integers(3), 1)
    return replace(scan, points=scan.points @ matrix.T, faces=faces)


def _crop(scan: Scan, count: int, rng: np.random.Generator) -> Scan:
    """The square column around a random vertex that holds `count` vertices."""
    plan = scan.points[:, :2]
    reach = np.abs(plan - plan[rng.integers(len(plan))]).max(1)
    kept = np.zeros(len(plan), bool)
    kept[np.argpartition(reach, count)[:count]] = True
    return scan.select(kept)
