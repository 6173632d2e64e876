"""The networks' input."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import torch
from jaxtyping import Float, Int32, Int64
from torch import Tensor

SIGNATURES = 16


@dataclass(frozen=True, eq=False)
class Batch:
    """Scans laid end to end. `faces` index the whole batch, and -1 means no label or instance."""

    points: Float[Tensor, "N 3"]
    faces: Int32[Tensor, "M 3"]
    sizes: tuple[int, ...]  # vertices of each scan
    colors: Float[Tensor, "N 3"] | None = None  # 0 to 1
    signatures: Float[Tensor, "N 16"] | None = None
    labels: Int64[Tensor, "N"] | None = None
    face_labels: Int64[Tensor, "M"] | None = None
    instances: Int64[Tensor, "N"] | None = None  # numbered across the batch
    superpoints: Int32[Tensor, "N"] | None = None  # likewise, and ascending from scan to scan
    names: tuple[str, ...] = ()
    attributes: Mapping[str, Float[Tensor, "N"]] = field(default_factory=dict)  # by lower-case name

    def map(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        """This batch, with each of its tensors changed."""
        changed = {key: change(each) for key, each in vars(self).items() if torch.is_tensor(each)}
        attributes = {name: change(column) for name, column in self.attributes.items()}
        return replace(self, **changed, attributes=attributes)  # type: ignore[arg-type]

    def to(self, device: torch.device | str, non_blocking: bool = False) -> "Batch":
        return self.map(lambda tensor: tensor.to(device, non_blocking=non_blocking))

    def pin_memory(self) -> "Batch":
        """A `DataLoader` calls this, if told to pin."""
        return self.map(Tensor.pin_memory)

    def stacked(self, names: Sequence[str]) -> Float[Tensor, "N A"]:
        """The attributes of these names, side by side."""
        return torch.stack([self.attributes[name.lower()] for name in names], 1)

    def require(self, key: str) -> Tensor:
        if getattr(self, key) is None:
            raise ValueError(f"this network needs {key}, which the batch lacks")
        return getattr(self, key)
