"""Muon (Jordan et al. 2024), which steps along the orthogonalised momentum of each matrix.

PyTorch's own takes only 2-D weights, and works in bfloat16, which most processors emulate.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

MOMENTUM = 0.9
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
ITERATIONS = 5
NARROWEST = 24  # leaves the first and last layers, with few inputs or classes, to AdamW
ADAMW_RMS = 0.2  # the usual size of AdamW's update, so that both take one learning rate


class Muon(torch.optim.AdamW):
    """Muon for the hidden matrices and sparse convolutions, and AdamW for all other weights."""

    def __init__(self, parameters: Iterable[Tensor], lr: float, **adamw: Any) -> None:
        matrices, others = list[Tensor](), list[Tensor]()
        for weight in parameters:
            is_matrix = weight.ndim in (2, 5) and min(weight.shape[-2:]) >= NARROWEST
            (matrices if is_matrix else others).append(weight)
        super().__init__([{"params": others}, {"params": matrices}], lr, **adamw)

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        """Leaves the matrices without gradients, which is how AdamW knows to skip them."""
        group = self.param_groups[1]
        if weights := [each for each in group["params"] if each.grad is not None]:
            for weight in (each for each in weights if not self.state[each]):
                self.state[weight].update(
                    step=weight.new_zeros(()), momentum=torch.zeros_like(weight)
                )
            gradients: Any = [weight.grad for weight in weights]
            momenta = [self.state[weight]["momentum"] for weight in weights]
            torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
            torch._foreach_lerp_(gradients, momenta, MOMENTUM)
            updates = orthogonalised([each.flatten(0, -2) for each in gradients])
            torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
            for weight, update in zip(weights, updates, strict=True):
                size = group["lr"] * ADAMW_RMS * max(update.shape) ** 0.5
                weight.sub_(update.view_as(weight), alpha=size)
                weight.grad = None
        super().step()


def orthogonalised(matrices: Sequence[Float[Tensor, "_ _"]]) -> list[Float[Tensor, "_ _"]]:
    """Each matrix with its singular values moved near to 1.

    The iteration runs on the Gram matrices of the short sides, and on all of one size at once.
    """
    grams = [m @ m.T if len(m) < m.shape[1] else m.T @ m for m in matrices]
    roots = {
        size: iter(_inverse_roots(torch.stack([gram for gram in grams if len(gram) == size])))
        for size in {*map(len, grams)}
    }
    return [
        next(roots[len(m)]) @ m if len(m) < m.shape[1] else m @ next(roots[m.shape[1]]).T
        for m in matrices
    ]


def _inverse_roots(gram: Float[Tensor, "B N N"]) -> Float[Tensor, "B N N"]:
    """Roughly, by the Newton-Schulz iteration."""
    a, b, c = NEWTON_SCHULZ
    squared_norm = gram.diagonal(0, 1, 2).sum(1)[:, None, None] + 1e-20
    gram, product = gram / squared_norm, torch.diag_embed(torch.ones_like(gram[:, 0]))
    for _ in range(ITERATIONS):
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal(0, 1, 2).add_(a)
        product, gram = factor.bmm(product), factor.bmm(gram).bmm(factor)
    return product / squared_norm.sqrt()
