"""The networks' input."""

from dataclasses import dataclass, replace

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

    def to(self, device: torch.device | str) -> "Batch":
        tensors = {key: value for key, value in vars(self).items() if isinstance(value, Tensor)}
        return replace(self, **{key: value.to(device) for key, value in tensors.items()})  # type: ignore[arg-type]

    def require(self, key: str) -> Tensor:
        if getattr(self, key) is None:
            raise ValueError(f"this network needs {key}, which the batch lacks")
        return getattr(self, key)
