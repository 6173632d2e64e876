"""AdamW and its schedule, which steps once an epoch as in Open3D-ML."""

import math

import torch

from o3d_picasso.training.settings import TrainingSettings


def build_optimizer(
    network: torch.nn.Module, settings: TrainingSettings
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
