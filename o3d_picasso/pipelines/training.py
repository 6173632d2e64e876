"""The training loop that both pipelines share."""

import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import asdict, dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt
from torch.optim.swa_utils import update_bn
from torch.utils.tensorboard import SummaryWriter

from o3d_picasso import options
from o3d_picasso.errors import InputError
from o3d_picasso.inference import checkpoint
from o3d_picasso.models import SegmentationModel
from o3d_picasso.models.optimizer import Optimization
from o3d_picasso.nn import Batch
from o3d_picasso.pipelines.display import headline, progress_bar, say
from o3d_picasso.pipelines.ranks import Ranks
from o3d_picasso.pipelines.run import checkpoint_path, deferred_signals, earlier_state
from o3d_picasso.pipelines.step import Stepper
from o3d_picasso.transforms.loader import Draw, Samples

# Options that leave the weights as they are, and so may change when a run continues.
INCIDENTAL = ("main_log_dir", "num_workers", "val_every", "save_minutes", "votes")
PATIENCE = 10  # steps in a row that may be skipped

Step = Sequence[Sequence[Draw]]  # the batches of all ranks
Validation = Callable[[SummaryWriter | None, int], dict[str, Any]]


@dataclass(frozen=True)
class PipelineOptions(Optimization):
    """A config's `pipeline` section; docs/configuration.md explains each option."""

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


@dataclass
class Position:
    """How far a run has come. Its random draws follow from this and its seed."""

    epoch: int = 0  # those that are complete
    step: int = 0  # likewise, within the next
    skipped: int = 0  # steps in a row
    best: float = -1.0
    losses: dict[str, float] = field(default_factory=dict)  # the leader's, so far in the epoch


class Trainer:
    """One run. Started again with the same settings and data, it continues from its last checkpoint."""

    def __init__(
        self,
        model: SegmentationModel,
        settings: PipelineOptions,
        samples: Samples,
        logs: Path,
        ranks: Ranks,
        origin: dict[str, Any],
    ) -> None:
        self.segmenter, self.settings, self.samples = model.segmenter, settings, samples
        self.network, self.logs, self.ranks = self.segmenter.network, logs, ranks
        self.optimizer, self.scheduler = model.get_optimizer(settings)
        self.stepper = Stepper(self.network, self.optimizer, ranks, settings.precision)
        self.identity = {
            "model": options.plain(self.segmenter.settings),
            "pipeline": {k: v for k, v in options.plain(settings).items() if k not in INCIDENTAL},
            "classes": list(self.segmenter.class_names),
            "the number of processes": ranks.count,
            **origin,
        }
        if changes := options.differences(ranks.gather(self.identity)[0], self.identity):
            raise InputError(f"rank {ranks.rank} differs from rank 0: {'; '.join(changes)}")
        self.at, self.saved_at = Position(), time.monotonic()
        recipe = type(self.segmenter.settings)
        if state := ranks.gather(ranks.leads and earlier_state(logs, self.identity, recipe))[0]:
            self._resume(state)

    def fit(self, validate: Validation | None, decisive: str, notes: dict[str, str]) -> None:
        settings, at = self.settings, self.at
        if at.epoch == settings.max_epoch:
            return
        stream = self.samples.batches(self._own_batches(at.epoch, at.step), settings.num_workers)
        with (
            deferred_signals() as heard,
            progress_bar() as bar,
            closing(stream) as batches,
            self._curves(notes) if self.ranks.leads else nullcontext() as writer,
        ):
            task = bar.add_task("")
            while at.epoch < settings.max_epoch:
                started, steps = time.perf_counter(), self._steps(at.epoch)
                bar.reset(
                    task, total=len(steps), completed=at.step, description=f"Epoch {at.epoch + 1}"
                )
                self.network.train()
                for step in steps[at.step :]:
                    self._attend(heard)
                    self._take(step, len(steps), batches)
                    bar.advance(task)
                due = (at.epoch + 1) % settings.val_every == 0 or at.epoch + 1 == settings.max_epoch
                if validate and due:  # which may outlast the grace that follows a SIGTERM
                    self._save("last")
                line = self._end_epoch(batches, validate if due else None, decisive, writer)
                say(f"{line}  ({time.perf_counter() - started:.1f} s)")
            self._attend(heard)

    def _curves(self, notes: dict[str, str]) -> SummaryWriter:
        writer = SummaryWriter(self.logs / "tensorboard", purge_step=self.at.epoch + 1)
        for title, text in notes.items():
            writer.add_text(title, "\n".join(f"    {line}" for line in text.splitlines()))
        return writer

    def _steps(self, epoch: int) -> list[Step]:
        batches = self.samples.plan(epoch, self.settings.batch_size, self.settings.batch_vertices)
        size = self.ranks.count * self.settings.accumulate
        return [batches[start : start + size] for start in range(0, len(batches), size)]

    def _own_batches(self, first: int, done: int) -> Iterator[Sequence[Draw]]:
        for epoch in range(first, self.settings.max_epoch + self.settings.settle_norms):
            for step in self._steps(epoch)[done if epoch == first else 0 :]:
                yield from self.ranks.share(step)

    def _take(self, step: Step, steps: int, batches: Iterator[Batch]) -> None:
        at, own = self.at, self.ranks.share(step)
        progress = (at.epoch + at.step / steps) / self.settings.max_epoch
        losses = self.stepper.step(islice(batches, len(own)), len(step), progress)
        at.step, at.skipped = at.step + 1, (at.skipped + 1) * (losses is None)
        if losses is None:
            fault = f"the loss or its gradient is not finite on {self._culprits(own, progress)}"
            if at.skipped >= min(PATIENCE, steps):
                raise InputError(f"{fault}. Check these scans, or lower pipeline.learning_rate")
            say(f"Skipping a step: {fault}.")
        for name, share in (losses or {}).items():
            at.losses[name] = at.losses.get(name, 0.0) + share * len(step) / len(own) / steps

    def _culprits(self, own: Step, progress: float) -> str:
        """The scans that fail alone too, or else all of the step's."""
        alone = (self.samples.batch([draw]) for draws in own for draw in draws)
        tried = [(batch.names[0], self.stepper.is_finite(batch, progress)) for batch in alone]
        verdicts = [verdict for each in self.ranks.gather(tried) for verdict in each]
        failing = [name for name, is_finite in verdicts if not is_finite]
        return ", ".join(failing or [name for name, _ in verdicts])

    def _attend(self, heard: list[int]) -> None:
        """Between steps: saves if it is time to, and stops if any rank was told to."""
        signals = torch.tensor(
            [float(number in heard) for number in (signal.SIGINT, signal.SIGTERM)]
        )
        if self.ranks.count > 1:
            self.ranks.add_up([signals := signals.to(self.stepper.device)])
        interrupted, terminated = signals.tolist()
        due = self.at.step and time.monotonic() - self.saved_at > 60 * self.settings.save_minutes
        if interrupted or terminated or due:
            self._save("last")
        if interrupted or terminated:
            say(f"Saved {checkpoint_path(self.logs, 'last')}. The same command continues the run.")
            self.ranks.gather(None)  # a launcher ends every rank once one has gone
            raise KeyboardInterrupt if interrupted else SystemExit(128 + signal.SIGTERM)

    def _end_epoch(
        self,
        batches: Iterator[Batch],
        validate: Validation | None,
        decisive: str,
        writer: SummaryWriter | None,
    ) -> str:
        at, settings = self.at, self.settings
        curves = {f"loss/{name}": value for name, value in at.losses.items()}
        curves["learning_rate"] = float(self.scheduler.get_last_lr()[0])
        line = f"Epoch {at.epoch + 1}/{settings.max_epoch}  loss {sum(at.losses.values()):.4f}"
        at.epoch, at.step, at.losses = at.epoch + 1, 0, {}
        self.scheduler.step()
        if settings.settle_norms and at.epoch == settings.max_epoch:
            # Running statistics remember only the last few batches: average a whole pass.
            update_bn(batches, self.network, self.stepper.device)
        self.ranks.copy_leader(self.network.buffers())
        if validate:
            scores = validate(writer, at.epoch)
            curves |= {f"val/{k}": v for k, v in scores.items() if isinstance(v, float)}
            line += f"  validation: {headline(scores)}"
            if (scores[decisive] or 0.0) >= at.best:
                at.best = scores[decisive] or 0.0
                self._save("best")
        self._save("last")
        for name, value in curves.items() if writer else ():
            writer.add_scalar(name, value, at.epoch)  # type: ignore[union-attr]
        return line

    def _save(self, which: str) -> None:
        if self.ranks.leads:
            checkpoint.save(
                checkpoint_path(self.logs, which),
                self.segmenter,
                **asdict(self.at),
                run=self.identity,
                optimizer_state_dict=self.optimizer.state_dict(),
                scheduler_state_dict=self.scheduler.state_dict(),
            )
        self.saved_at = time.monotonic()

    def _resume(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["model_state_dict"])
        self.optimizer.load_state_dict(state["optimizer_state_dict"])
        self.scheduler.load_state_dict(state["scheduler_state_dict"])
        self.at = Position(**{key: state[key] for key in asdict(self.at)})
        if not checkpoint_path(self.logs, "last").exists():
            self._save("last")
        say(f"{self.logs} has trained {self.at.epoch} of {self.settings.max_epoch} epochs already.")
