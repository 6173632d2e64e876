"""From a data set to a batch: reading, preparation and its cache, augmentation and collation."""

from o3d_picasso.data.augment import AugmentationSettings, augment, vary
from o3d_picasso.data.collate import collate
from o3d_picasso.data.prepare import PreparationSettings, Prepared, prepare

__all__ = [
    "AugmentationSettings",
    "PreparationSettings",
    "Prepared",
    "augment",
    "collate",
    "prepare",
    "vary",
]
