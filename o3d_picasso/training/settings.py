"""The options of a run."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from o3d_picasso import options
from o3d_picasso.nn.settings import Fraction

# Options that leave the weights as they are, and so may change when a run continues.
INCIDENTAL = ("main_log_dir", "num_workers", "val_every", "save_minutes", "votes", "force")


@dataclass(frozen=True)
class TrainingSettings:
    """A config's `pipeline` section; docs/configuration.md explains each option."""

    max_epoch: PositiveInt = 100
    learning_rate: PositiveFloat = 1e-3
    weight_decay: NonNegativeFloat = 0.0
    schedule: Literal["cosine", "exponential", "polynomial", "linear"] = "cosine"
    scheduler_gamma: PositiveFloat = 0.98  # for each epoch of the exponential schedule
    warmup: Fraction = 0.0  # the share of training over which the learning rate rises
    optimizer: Literal["adamw", "muon"] = "adamw"
    clip_norm: PositiveFloat | None = None  # of the whole gradient
    repeats: PositiveInt = 1
    batch_size: PositiveInt = 4
    batch_vertices: PositiveInt | None = None
    accumulate: PositiveInt = 1
    precision: Literal["float32", "bfloat16"] = "float32"
    num_workers: NonNegativeInt = 2
    settle_norms: bool = False
    val_every: PositiveInt = 1
    save_minutes: NonNegativeFloat = 10.0
    votes: PositiveInt = 1
    main_log_dir: str = "./logs"
    force: bool = False  # whether predictions may replace files that are not earlier results


def decisive(settings: TrainingSettings) -> dict[str, Any]:
    """The options that decide a run's weights."""
    return {key: value for key, value in options.plain(settings).items() if key not in INCIDENTAL}
