"""A file for each model, behind one protocol. `registry.MODELS` lists them."""

from o3d_picasso.models.base import InstanceModel, Model, Preparer, find_model
from o3d_picasso.models.own_network import register_network
from o3d_picasso.models.prediction import Instances, Prediction

__all__ = [
    "InstanceModel",
    "Instances",
    "Model",
    "Prediction",
    "Preparer",
    "find_model",
    "register_network",
]
