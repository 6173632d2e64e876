"""A checkpoint and a scan in, labels out, without Open3D-ML."""

from o3d_picasso.inference.checkpoint import load
from o3d_picasso.inference.result import Result
from o3d_picasso.inference.segmenter import Segmenter

__all__ = ["Result", "Segmenter", "load"]
