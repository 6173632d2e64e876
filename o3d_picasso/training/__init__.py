"""The one loop that trains, validates and tests every model. It needs no Open3D."""

from o3d_picasso.training.model_state import ModelState
from o3d_picasso.training.run import Run
from o3d_picasso.training.settings import TrainingSettings

__all__ = ["ModelState", "Run", "TrainingSettings"]
