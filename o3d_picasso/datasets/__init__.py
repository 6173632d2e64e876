"""Data sets for Open3D-ML's registry."""

from o3d_picasso.datasets.scan_folder import ScanFolder

__all__ = ["ScanFolder"]
