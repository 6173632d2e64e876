"""Random changes to a prepared scan."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from jaxtyping import Float
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt
from scipy.spatial.transform import Rotation

from o3d_picasso.data.attributes import with_turned_normals
from o3d_picasso.data.clutter import paste
from o3d_picasso.data.prepare import Prepared
from o3d_picasso.data.resample import merge_vertices
from o3d_picasso.data.signatures import eigenbasis, heat_signatures
from o3d_picasso.io import Scan
from o3d_picasso.nn.settings import Fraction
from o3d_picasso.threads import serial_blas

WAVES = 6  # in a random warp
RIPPLES = 16
MODES = 12  # eigenfunctions in a random growth
REMESHED = 0.2  # the share of samples


@dataclass(frozen=True)
class AugmentationSettings:
    """Lengths are in the prepared frame's units; docs/configuration.md explains each option."""

    rotate: Literal["none", "vertical", "any"] = "vertical"
    tilt: NonNegativeFloat = 0.0
    flip: bool = False
    stretch: Fraction = 0.0
    distort: NonNegativeFloat = 0.0
    warp: NonNegativeFloat = 0.0
    inflate: NonNegativeFloat = 0.0
    shift: NonNegativeFloat = 0.0
    jitter: NonNegativeFloat = 0.0
    ripple: NonNegativeFloat = 0.0
    color_shift: NonNegativeFloat = 0.0
    color_noise: NonNegativeFloat = 0.0
    heat_noise: NonNegativeFloat = 0.0
    drop_heat: Fraction = 0.0
    remesh: NonNegativeFloat = 0.0
    drop: Fraction = 0.0
    paste: NonNegativeInt = 0
    max_vertices: PositiveInt | None = None


@serial_blas()
def augment(
    sample: Prepared,
    settings: AugmentationSettings,
    rng: np.random.Generator,
    donor: Callable[[], Prepared] | None = None,
) -> Scan:
    """A training sample. Pasted objects come from what `donor` draws, or else from `sample`."""
    scan = sample.scan
    if settings.max_vertices and len(scan.points) > settings.max_vertices:
        scan = _crop(scan, settings.max_vertices, rng)
    if settings.paste:
        for _ in range(rng.integers(settings.paste + 1)):
            scan = paste(scan, sample.facing, donor() if donor else sample, rng)
    if settings.drop and rng.random() < 0.5:
        kept = rng.random(len(scan.points)) >= settings.drop
        scan = scan.select(kept) if kept.any() else scan
    if settings.remesh and rng.random() < REMESHED:
        cell = settings.remesh * rng.uniform(1 / 3, 1)
        scan = merge_vertices(scan, np.floor(scan.points / cell + rng.random(3)))[0]
        if scan.basis is not None:  # parts that touched have fused, as they do in real scans
            scan.basis = eigenbasis(scan)
    scan = vary(scan, settings, rng)
    if scan.signatures is not None and rng.random() < settings.drop_heat:
        scan.signatures = np.zeros_like(scan.signatures)  # so that the network heeds the shape too
    return scan


@serial_blas()
def vary(scan: Scan, settings: AugmentationSettings, rng: np.random.Generator) -> Scan:
    """The changes that keep every vertex: one view of a scan, to train on or to vote."""
    if settings.warp or settings.inflate:
        scan = _deform(scan, settings, rng)
    scan = _reorient(scan, settings, rng)
    scan.points += rng.normal(0, settings.shift, 3).astype(np.float32)
    if settings.jitter:
        scan.points += settings.jitter * rng.standard_normal(scan.points.shape, np.float32)
    if settings.ripple:
        scan.points += settings.ripple * _ripples(scan.points, rng)
    if scan.colors is not None and (settings.color_shift or settings.color_noise):
        shift = rng.uniform(-settings.color_shift, settings.color_shift, 3).astype(np.float32)
        noise = settings.color_noise * rng.standard_normal(scan.colors.shape, np.float32)
        scan.colors = (scan.colors + shift + noise).clip(0, 1)
    if scan.basis is not None:
        field = np.tanh(scan.basis[:, 1 : 1 + MODES] @ rng.normal(0, 0.5 / np.sqrt(MODES), MODES))
        growth = np.exp(settings.heat_noise * rng.random() * field)
        scan.signatures = heat_signatures(scan, scan.basis, growth)
    return scan


def _reorient(scan: Scan, settings: AugmentationSettings, rng: np.random.Generator) -> Scan:
    turn = Rotation.from_rotvec([*rng.normal(0, settings.tilt, 2), 0])
    if settings.rotate == "vertical":
        turn *= Rotation.from_rotvec([0, 0, rng.uniform(0, 2 * np.pi)])
    elif settings.rotate == "any":
        turn = Rotation.from_quat(rng.standard_normal(4))
    scales = rng.uniform(1 - settings.stretch, 1 + settings.stretch, 3)
    scales[0] *= -1 if settings.flip and rng.random() < 0.5 else 1
    matrix = (
        turn.as_matrix() @ (np.diag(scales) + rng.normal(0, settings.distort, (3, 3)))
    ).astype(np.float32)
    mirrored = np.linalg.det(matrix) < 0
    faces = scan.faces
    if faces is not None:
        # Which corner comes first is arbitrary, but vertex2facet can see it.
        faces = np.roll(faces[:, ::-1] if mirrored else faces, rng.integers(3), 1)
    return replace(with_turned_normals(scan, matrix), points=scan.points @ matrix.T, faces=faces)


def _deform(scan: Scan, settings: AugmentationSettings, rng: np.random.Generator) -> Scan:
    """Changes a shape's proportions: its parts' lengths by a smooth warp, and their girth."""
    points = scan.points.astype(np.float64)
    size = np.sqrt(points.var(0).sum()) + 1e-12
    waves = np.sin(
        points @ rng.normal(0, 1.5 / size, (3, WAVES)) + rng.uniform(0, 2 * np.pi, WAVES)
    )
    fields = waves @ rng.normal(0, np.sqrt(2 / WAVES), (WAVES, 4))
    normals = np.zeros_like(points)
    np.add.at(normals, scan.triangles, scan.area_vectors()[:, None])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-30
    # Thin parts can grow much more than they can shrink.
    growth = np.maximum(fields[:, 3:], fields[:, 3:] / 3)
    points += settings.warp * fields[:, :3] + settings.inflate * growth * normals
    return replace(scan, points=points.astype(np.float32))


def _ripples(
    points: Float[np.ndarray, "N 3"], rng: np.random.Generator
) -> Float[np.ndarray, "N 3"]:
    """A depth sensor's errors in metres: patches of short waves, which often form upright bands."""
    waves = rng.standard_normal((3, RIPPLES + 1)) * rng.uniform(4, 25, RIPPLES + 1)
    waves[2] *= rng.random() ** 2
    waves[:, 0] = rng.standard_normal(3)  # this long one makes the patches
    phases = rng.uniform(0, 2 * np.pi, RIPPLES + 1).astype(np.float32)
    fields = np.sin(points @ waves.astype(np.float32) + phases)
    directions = (
        rng.normal(0, np.sqrt(2 / RIPPLES), (RIPPLES, 3)) * [1, 1, 0.4] * rng.random() ** 1.5
    )
    return (1 + 0.7 * fields[:, :1]) * (fields[:, 1:] @ directions.astype(np.float32))


def _crop(scan: Scan, count: int, rng: np.random.Generator) -> Scan:
    """The square column of `count` vertices around a random one, which is usually on an object."""
    centres = np.arange(len(scan.points))
    if scan.instances is not None and (scan.instances >= 0).any() and rng.random() < 0.8:
        centres = centres[scan.instances >= 0]
    x, y = np.abs(scan.points[:, :2] - scan.points[rng.choice(centres), :2]).T
    reach = np.maximum(x, y)
    kept = np.zeros(len(reach), bool)
    kept[np.argpartition(reach, count)[:count]] = True
    return scan.select(kept)
