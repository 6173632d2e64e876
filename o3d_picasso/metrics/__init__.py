"""Scores, as fractions. A class that the data lacks is NaN, and is left out of the means."""

from o3d_picasso.metrics.semantic import ConfusionMatrix

__all__ = ["ConfusionMatrix"]
