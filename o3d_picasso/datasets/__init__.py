"""Data sets for Open3D-ML's registry."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from o3d_picasso.datasets.base import ScanDataset
from o3d_picasso.datasets.generated_rooms import GeneratedRooms
from o3d_picasso.datasets.s3dis import S3DISMesh
from o3d_picasso.datasets.scan_folder import ScanFolder
from o3d_picasso.datasets.scannet import ScannetMesh
from o3d_picasso.errors import InputError
from o3d_picasso.open3d_ml import StockS3DIS, StockScannet

__all__ = ["GeneratedRooms", "S3DISMesh", "ScanDataset", "ScanFolder", "ScannetMesh", "adapted"]


STOCK = {"Scannet": (StockScannet, ScannetMesh), "S3DIS": (StockS3DIS, S3DISMesh)}


def from_stock(kind: str, config: Mapping[str, Any]) -> ScanDataset:
    """Our reader in place of one of Open3D-ML's, on the same folder and with the same options."""
    ours, given = STOCK[kind][1], {"test_area_idx": 3, **config}  # Open3D-ML's default
    names = {"name", *(field.name for field in fields(ours.Options))}
    return ours(**{key: value for key, value in given.items() if key in names})


def adapted(dataset: Any) -> ScanDataset:
    if isinstance(dataset, ScanDataset):
        return dataset
    for kind, (stock, _) in STOCK.items():
        if isinstance(dataset, stock):
            return from_stock(kind, dataset.cfg.cfg_dict)
    raise InputError(
        f"the pipeline cannot read {type(dataset).__name__}: save its scans as a ScanFolder"
    )
