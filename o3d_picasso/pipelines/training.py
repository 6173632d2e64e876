"""The training loop that both pipelines share."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch.optim.swa_utils import update_bn
from torch.utils.tensorboard import SummaryWriter

from o3d_picasso import options
from o3d_picasso.errors import InputError
from o3d_picasso.inference import checkpoint
from o3d_picasso.models import SegmentationModel
from o3d_picasso.models.optimizer import Optimization
from o3d_picasso.nn import Batch
from o3d_picasso.pipelines.display import headline, progress_bar, say
from o3d_picasso.transforms.loader import Samples

# Options that leave the weights as they are, and so may change when a run continues.
INCIDENTAL = ("main_log_dir", "num_workers", "val_every", "votes")


@dataclass(frozen=True)
class PipelineOptions(Optimization):
    """A config's `pipeline` section; docs/configuration.md explains each option."""

    batch_size: PositiveInt = 4
    num_workers: NonNegativeInt = 2
    settle_norms: bool = False
    val_every: PositiveInt = 1
    votes: PositiveInt = 1
    main_log_dir: str = "./logs"


def checkpoint_path(logs: Path, which: str) -> Path:
    return logs / "checkpoint" / f"{which}.pth"


def find_checkpoint(logs: Path, *preferred: str) -> Path | None:
    paths = (checkpoint_path(logs, which) for which in preferred)
    return next((path for path in paths if path.exists()), None)


class Trainer:
    """One run. Started again with the same settings and data, it continues from its last epoch."""

    def __init__(
        self,
        model: SegmentationModel,
        settings: PipelineOptions,
        logs: Path,
        origin: dict[str, Any],
    ) -> None:
        self.segmenter, self.settings, self.logs = model.segmenter, settings, logs
        self.network = self.segmenter.network
        self.optimizer, self.scheduler = model.get_optimizer(settings)
        self.identity = {
            "model": options.plain(self.segmenter.settings),
            "pipeline": {k: v for k, v in options.plain(settings).items() if k not in INCIDENTAL},
            "classes": list(self.segmenter.class_names),
            **origin,
        }
        self.epoch, self.best = 0, -1.0
        if earlier := find_checkpoint(logs, "last", "best"):
            self._resume(checkpoint.read(earlier))

    def fit(
        self,
        samples: Samples,
        validate: Callable[[], dict[str, Any]] | None,
        decisive: str,
        notes: dict[str, str],
    ) -> None:
        settings = self.settings
        epochs = range(self.epoch, settings.max_epoch)
        if not epochs:
            return
        steps = samples.steps_per_epoch(settings.batch_size)
        passes = range(epochs.start, epochs.stop + settings.settle_norms)
        batches = samples.batches(passes, settings.batch_size, settings.num_workers)
        with SummaryWriter(self.logs / "tensorboard") as writer, progress_bar() as bar:
            for title, text in notes.items():
                writer.add_text(title, "\n".join(f"    {line}" for line in text.splitlines()))
            task = bar.add_task(
                "Training", total=settings.max_epoch * steps, completed=self.epoch * steps
            )
            for _ in epochs:
                started = time.perf_counter()
                losses = self._epoch(batches, steps, partial(bar.advance, task))
                is_last = self.epoch == settings.max_epoch
                curves = {f"loss/{name}": value for name, value in losses.items()}
                curves["learning_rate"] = float(self.scheduler.get_last_lr()[0])
                self.scheduler.step()
                if settings.settle_norms and is_last:
                    # Running statistics remember only the last few batches: average a whole pass.
                    update_bn(batches, self.network, next(self.network.parameters()).device)

                line = f"Epoch {self.epoch}/{settings.max_epoch}  loss {sum(losses.values()):.4f}"
                if validate and (self.epoch % settings.val_every == 0 or is_last):
                    scores = validate()
                    curves |= {f"val/{k}": v for k, v in scores.items() if isinstance(v, float)}
                    line += f"  validation: {headline(scores)}"
                    if (scores[decisive] or 0.0) >= self.best:
                        self.best = scores[decisive] or 0.0
                        self._save("best")
                self._save("last")
                for name, value in curves.items():
                    writer.add_scalar(name, value, self.epoch)
                say(f"{line}  ({time.perf_counter() - started:.1f} s)")

    def _epoch(
        self, batches: Iterator[Batch], steps: int, advance: Callable[[], None]
    ) -> dict[str, float]:
        """Trains on the next `steps` batches, and returns each loss term's mean."""
        self.network.train()
        losses: dict[str, float] = defaultdict(float)
        for step, batch in enumerate(islice(batches, steps)):
            progress = (self.epoch + step / steps) / self.settings.max_epoch
            for name, value in self._step(batch, progress).items():
                losses[name] += value / steps
            advance()
        self.epoch += 1
        return losses

    def _step(self, batch: Batch, progress: float) -> dict[str, float]:
        parameters = self.optimizer.param_groups[0]["params"]
        losses = self.network.losses(batch.to(parameters[0].device), progress)
        self.optimizer.zero_grad()
        torch.stack([*losses.values()]).sum().backward()
        size = torch.nn.utils.get_total_norm([p.grad for p in parameters if p.grad is not None])
        values = torch.stack([*losses.values(), size]).detach().cpu()
        if not values.isfinite().all():
            raise InputError(
                f"the loss or its gradient is not finite on {', '.join(batch.names)}."
                " Check these scans, or lower pipeline.learning_rate"
            )
        self.optimizer.step()
        return dict(zip(losses, values.tolist(), strict=False))

    def _save(self, which: str) -> None:
        checkpoint.save(
            checkpoint_path(self.logs, which),
            self.segmenter,
            epoch=self.epoch,
            best=self.best,
            run=self.identity,
            optimizer_state_dict=self.optimizer.state_dict(),
            scheduler_state_dict=self.scheduler.state_dict(),
        )

    def _resume(self, state: dict[str, Any]) -> None:
        # Reading the settings back gives those added since the run started their defaults.
        settings = options.parse(type(self.segmenter.settings), state["settings"], "model")
        earlier = state["run"] | {"model": options.plain(settings)}
        if changes := options.differences(earlier, self.identity):
            raise InputError(
                f"{self.logs} holds another run: {'; '.join(changes)}."
                " Choose another --main_log_dir, or remove that folder"
            )
        self.network.load_state_dict(state["model_state_dict"])
        self.optimizer.load_state_dict(state["optimizer_state_dict"])
        self.scheduler.load_state_dict(state["scheduler_state_dict"])
        self.epoch, self.best = state["epoch"], state["best"]
        say(f"{self.logs} has trained {self.epoch} of {self.settings.max_epoch} epochs already.")
