"""Scores, as fractions. A class that the data lacks is NaN, and is left out of the means."""

from o3d_picasso.metrics.average_precision import (
    AveragePrecision,
    average_precision,
    scannet_instance_ap,
)
from o3d_picasso.metrics.coverage import coverage
from o3d_picasso.metrics.overlaps import Overlaps
from o3d_picasso.metrics.semantic import ConfusionMatrix

__all__ = [
    "AveragePrecision",
    "ConfusionMatrix",
    "Overlaps",
    "average_precision",
    "coverage",
    "scannet_instance_ap",
]
