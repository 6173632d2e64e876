"""AdamW and its schedule, which steps once an epoch as in Open3D-ML."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt


@dataclass(frozen=True)
class Optimization:
    max_epoch: PositiveInt = 100
    learning_rate: PositiveFloat = 1e-3
    weight_decay: NonNegativeFloat = 0.0
    schedule: Literal["cosine", "exponential", "polynomial"] = "cosine"
    scheduler_gamma: PositiveFloat = 0.98  # for each epoch of the exponential schedule


def build_optimizer(
    network: torch.nn.Module, settings: Optimization
) -> tuple[torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler]:
    def factor(epoch: int) -> float:
        progress = min(epoch / settings.max_epoch, 1)
        if settings.schedule == "cosine":
            return (1 + math.cos(math.pi * progress)) / 2
        if settings.schedule == "polynomial":
            return (1 - progress) ** 0.9
        return settings.scheduler_gamma**epoch

    optimizer = torch.optim.AdamW(
        network.parameters(), settings.learning_rate, weight_decay=settings.weight_decay, fused=True
    )
    return optimizer, torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
