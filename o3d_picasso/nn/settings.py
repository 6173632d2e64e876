"""What both networks' settings share. `options.parse` checks the bounds that these types carry."""

from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

import torch
from annotated_types import Ge, Lt
from jaxtyping import Float
from torch import Tensor

from o3d_picasso.errors import InputError

Count = Annotated[int, Ge(1)]
NonNegative = Annotated[float, Ge(0)]
Fraction = Annotated[float, Ge(0), Lt(1)]


@dataclass(frozen=True)
class NetworkSettings:
    """The options of any network."""

    # A file's columns that are inputs too, such as intensity.
    attributes: tuple[str, ...] = field(default=(), kw_only=True)
    class_weights: tuple[NonNegative, ...] | None = field(default=None, kw_only=True)

    def weights_of(self, classes: int) -> Float[Tensor, "classes"]:
        """Each class's weight in the cross-entropy."""
        if self.class_weights is None:
            return torch.ones(classes)
        if len(self.class_weights) != classes:
            raise InputError(
                f"model.class_weights has {len(self.class_weights)} entries for {classes} classes"
            )
        return torch.tensor(self.class_weights, dtype=torch.float32)


class ClassAxis(NamedTuple):
    """Where a weight has an entry for each class, so that fine-tuning can keep those entries."""

    weight: Tensor
    axis: int = 0
    starts: tuple[int, ...] = (0,)  # of each run of entries along that axis, ascending
