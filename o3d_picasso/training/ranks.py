"""The processes that share a run. One process alone is the same thing, with nothing to exchange."""

import atexit
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch import Tensor


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    count: int = 1

    @classmethod
    def join(cls, device: torch.device) -> "Ranks":
        """The group that run_pipeline.py has made, or the one that torchrun has described."""
        if device.type == "cuda":
            torch.cuda.set_device(device)
        if not dist.is_initialized() and int(os.environ.get("WORLD_SIZE", 1)) > 1:
            dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
            atexit.register(lambda: dist.is_initialized() and dist.destroy_process_group())
        return cls(dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else cls()

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def share[Item](self, items: Sequence[Item]) -> Sequence[Item]:
        """This rank's part of `items`."""
        return items[self.rank :: self.count]

    def all_gather[Item](self, item: Item) -> list[Item]:
        """Every rank's `item`, in order."""
        items = [item] * self.count
        if self.count > 1:
            dist.all_gather_object(items, item)
        return items

    def all_reduce(self, tensors: Sequence[Tensor]) -> None:
        """Replaces each tensor by its sum over the ranks, in one exchange."""
        if self.count > 1:
            flat = torch.cat([tensor.flatten() for tensor in tensors])
            dist.all_reduce(flat)
            for tensor, part in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
                tensor.copy_(part.view_as(tensor))

    def broadcast(self, tensors: Iterable[Tensor]) -> None:
        """Gives every rank the leader's values, in those tensors that hold floats."""
        floats = [tensor for tensor in tensors if tensor.is_floating_point()]
        if floats:
            self.all_reduce(floats if self.leads else [tensor.zero_() for tensor in floats])
