"""One optimiser step, over the batches of every rank."""

from collections.abc import Iterable

import torch
from torch import Tensor

from o3d_picasso.inference import Segmenter
from o3d_picasso.nn import Batch
from o3d_picasso.ops.tensors import upload
from o3d_picasso.training.ranks import Ranks


def _copy(targets: list[Tensor], sources: list[Tensor]) -> None:
    if targets:  # a network may have no buffers
        torch._foreach_copy_(targets, sources)


class Stepper:
    """Gradients are summed here, and not by DistributedDataParallel.

    Which of SSTNet's parts get any depends on the batch, and a rank may have no batch at all.
    """

    def __init__(
        self,
        segmenter: Segmenter,
        optimizer: torch.optim.Optimizer,
        ranks: Ranks,
        precision: str,
        clip_norm: float | None = None,
    ) -> None:
        self.model, self.network = segmenter.model, segmenter.network
        self.optimizer, self.ranks, self.clip_norm = optimizer, ranks, clip_norm
        self.parameters = list(self.network.parameters())
        self.device, self.mixed = self.parameters[0].device, precision == "bfloat16"
        self.statistics = list(self.network.buffers())
        self.saved = [buffer.clone() for buffer in self.statistics]

    def step(
        self, batches: Iterable[Batch], total: int, progress: float
    ) -> dict[str, float] | None:
        """This rank's share of the mean losses over `total` batches. None if anything is not finite.

        The network is then as it was before.
        """
        _copy(self.saved, self.statistics)
        losses = self._backward(batches, total, progress)
        values = torch.stack([*losses.values(), torch.zeros((), device=self.device)])
        overall = values.sum()
        if self.ranks.count > 1:
            self._share_gradients(overall)
        norm = self._gradient_norm()
        *terms, _, size = torch.cat([values, (overall + norm)[None]]).tolist()
        if not abs(size) < torch.inf:
            _copy(self.statistics, self.saved)
            return None
        if self.clip_norm:
            torch.nn.utils.clip_grads_with_norm_(self.parameters, self.clip_norm, norm)
        self.optimizer.step()
        return dict(zip(losses, terms, strict=True))

    def is_finite(self, batch: Batch, progress: float) -> bool:
        """Tries a batch on this rank alone, and changes nothing."""
        _copy(self.saved, self.statistics)
        total = sum(self._backward([batch], 1, progress).values()) + self._gradient_norm()
        _copy(self.statistics, self.saved)
        return bool(total.isfinite())

    def _backward(self, batches: Iterable[Batch], total: int, progress: float) -> dict[str, Tensor]:
        self.optimizer.zero_grad()
        sums: dict[str, Tensor] = {}
        for batch in batches:
            with torch.autocast(self.device.type, torch.bfloat16, enabled=self.mixed):
                losses = self.model.losses(self.network, batch.to(self.device), progress)
            shares = torch.stack([*losses.values()]) / total
            shares.sum().backward()
            for name, share in zip(losses, shares.detach(), strict=True):
                sums[name] = sums[name] + share if name in sums else share
        return sums

    def _gradient_norm(self) -> Tensor:
        gradients = [p.grad for p in self.parameters if p.grad is not None]
        norms = (
            torch._foreach_norm(gradients) if gradients else [torch.zeros((), device=self.device)]
        )
        return torch.stack(norms).norm()

    def _share_gradients(self, loss: Tensor) -> None:
        used = upload([p.grad is not None for p in self.parameters], loss, loss.dtype)
        gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in self.parameters]
        self.ranks.all_reduce([loss, used, *gradients])
        for parameter, gradient, users in zip(
            self.parameters, gradients, used.tolist(), strict=True
        ):
            parameter.grad = gradient if users else None
