"""The optimiser, and the schedule of its learning rate."""

import math

import torch

from o3d_picasso.training.muon import Muon
from o3d_picasso.training.settings import TrainingSettings


def rate_factor(settings: TrainingSettings, epochs: float) -> float:
    """The share of the learning rate to use after so many epochs, whole or not.

    Warm-up and the linear schedule move with each step. The others move once an epoch, as in
    Open3D-ML.
    """
    progress, stepped = (min(done / settings.max_epoch, 1) for done in (epochs, int(epochs)))
    decay = {
        "cosine": (1 + math.cos(math.pi * stepped)) / 2,
        "polynomial": (1 - stepped) ** 0.9,
        "exponential": settings.scheduler_gamma ** int(epochs),
        "linear": 1 - progress,
    }[settings.schedule]
    return decay * min(0.02 + progress / settings.warmup, 1) if settings.warmup else decay


def build_optimizer(
    network: torch.nn.Module, settings: TrainingSettings
) -> tuple[torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler]:
    """The optimiser, and a scheduler that gives its rate at the start of each epoch."""
    kind = Muon if settings.optimizer == "muon" else torch.optim.AdamW
    optimizer = kind(
        network.parameters(), settings.learning_rate, weight_decay=settings.weight_decay, fused=True
    )
    return optimizer, torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda epoch: rate_factor(settings, epoch)
    )
