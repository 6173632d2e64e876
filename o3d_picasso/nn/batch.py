"""The networks' input."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import torch
from jaxtyping import Float, Int32, Int64
from torch import Tensor

SIGNATURES = 16


@dataclass(frozen=True, eq=False)
class Batch:
    """A network's input: scans laid end to end, with N vertices and M faces in all.

    In the labels and instances, -1 means none. A field that the scans lack is None.

    Attributes:
        points: [N, 3] Positions, prepared and augmented.
        faces: [M, 3] Vertex indices, counted across the whole batch. M is 0 for clouds.
        sizes: Each scan's vertex count.
        colors: [N, 3] From 0 to 1.
        signatures: [N, 16] Heat kernel signatures, if the model asks for them.
        labels: [N] Each vertex's class.
        face_labels: [M] Each face's class.
        instances: [N] Each vertex's object, numbered across the batch.
        superpoints: [N] Each vertex's superpoint, numbered in ascending order from scan to scan.
        names: Each scan's name.
        attributes: The columns that `model.attributes` names, each [N], by lower-case name.
    """

    points: Float[Tensor, "N 3"]
    faces: Int32[Tensor, "M 3"]
    sizes: tuple[int, ...]
    colors: Float[Tensor, "N 3"] | None = None
    signatures: Float[Tensor, "N 16"] | None = None
    labels: Int64[Tensor, "N"] | None = None
    face_labels: Int64[Tensor, "M"] | None = None
    instances: Int64[Tensor, "N"] | None = None
    superpoints: Int32[Tensor, "N"] | None = None
    names: tuple[str, ...] = ()
    attributes: Mapping[str, Float[Tensor, "N"]] = field(default_factory=dict)

    def map(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        """This batch, with each of its tensors changed."""
        changed = {key: change(each) for key, each in vars(self).items() if torch.is_tensor(each)}
        attributes = {name: change(column) for name, column in self.attributes.items()}
        return replace(self, **changed, attributes=attributes)  # type: ignore[arg-type]

    def to(self, device: torch.device | str, non_blocking: bool = False) -> "Batch":
        """Moves the batch to a device.

        Args:
            device: Where to.
            non_blocking: As for `torch.Tensor.to`.

        Returns:
            A new batch.
        """
        return self.map(lambda tensor: tensor.to(device, non_blocking=non_blocking))

    def pin_memory(self) -> "Batch":
        """A `DataLoader` calls this, if told to pin."""
        return self.map(Tensor.pin_memory)

    def stacked(self, names: Sequence[str]) -> Float[Tensor, "N A"]:
        """Puts attributes side by side.

        Args:
            names: The names of A attributes.

        Returns:
            [N, A]
        """
        return torch.stack([self.attributes[name.lower()] for name in names], 1)

    def require(self, key: str) -> Tensor:
        if getattr(self, key) is None:
            raise ValueError(f"this network needs {key}, which the batch lacks")
        return getattr(self, key)
