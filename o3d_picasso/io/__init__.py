"""Scans, and the files that hold them."""

from o3d_picasso.io.files import (
    read_class_names,
    read_classes,
    replacing,
    write_instances,
    write_json,
)
from o3d_picasso.io.formats import read_scan, scans_in
from o3d_picasso.io.scan import Scan
from o3d_picasso.io.writers import write_scan

__all__ = [
    "Scan",
    "read_class_names",
    "read_classes",
    "read_scan",
    "replacing",
    "scans_in",
    "write_instances",
    "write_json",
    "write_scan",
]
