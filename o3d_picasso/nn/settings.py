"""The checks that both networks' settings share."""

import math
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from o3d_picasso.errors import InputError


def check_least(settings: Any, kind: type, **least: float) -> None:
    """Every number that the dataclass `kind` declares is finite, and at least 1 or its `least`."""
    for key in kind.__annotations__:
        value = getattr(settings, key)
        for number in value if isinstance(value, tuple) else (value,):
            if type(number) in (int, float) and not least.get(key, 1) <= number < math.inf:
                raise ValueError(f"{key} must be at least {least.get(key, 1)}, not {number}")


def class_weights(weights: tuple[float, ...] | None, classes: int) -> Float[Tensor, "classes"]:
    if weights is not None and len(weights) != classes:
        raise InputError(f"model.class_weights has {len(weights)} entries for {classes} classes")
    return torch.ones(classes) if weights is None else torch.tensor(weights, dtype=torch.float32)
