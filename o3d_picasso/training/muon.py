"""Muon (Jordan et al. 2024), which steps along the orthogonalised momentum of each matrix.

PyTorch's own takes only 2-D weights, and works in bfloat16, which most processors emulate.
"""

from collections.abc import Iterable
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
        for weight in (each for each in group["params"] if each.grad is not None):
            state = self.state[weight]
            if not state:
                state.update(step=weight.new_zeros(()), momentum=torch.zeros_like(weight))
            state["momentum"].lerp_(weight.grad, 1 - MOMENTUM)
            update = orthogonalised(weight.grad.lerp(state["momentum"], MOMENTUM).flatten(0, -2))
            size = group["lr"] * ADAMW_RMS * max(update.shape) ** 0.5
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.sub_(update.reshape(weight.shape), alpha=size)
            weight.grad = None
        super().step()


def orthogonalised(matrix: Float[Tensor, "A B"]) -> Float[Tensor, "A B"]:
    """`matrix` with its singular values moved near to 1.

    The iteration runs on the small Gram matrix, so only two products touch the long side.
    """
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    a, b, c = NEWTON_SCHULZ
    gram = matrix @ matrix.T
    squared_norm = gram.trace() + 1e-20
    gram, product = gram / squared_norm, torch.diag(torch.ones_like(gram[0]))
    for _ in range(ITERATIONS):
        factor = torch.addmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal().add_(a)
        product, gram = factor @ product, factor @ gram @ factor
    return (product / squared_norm.sqrt()) @ matrix
