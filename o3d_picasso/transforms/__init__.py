"""From a scan to a batch: preparation, which happens once, then augmentation and collation."""

from o3d_picasso.transforms.augment import Augmentation, augment, vary
from o3d_picasso.transforms.collate import collate
from o3d_picasso.transforms.prepare import Preparation, Prepared, prepare

__all__ = ["Augmentation", "Preparation", "Prepared", "augment", "collate", "prepare", "vary"]
