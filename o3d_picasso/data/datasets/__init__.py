"""A reader for each layout of data set. `registry.DATASETS` lists them."""

from o3d_picasso.data.datasets.base import SPLITS, DatasetSettings, ScanDataset, open_dataset

__all__ = ["SPLITS", "DatasetSettings", "ScanDataset", "open_dataset"]
