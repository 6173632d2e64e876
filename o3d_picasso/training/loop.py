"""The training loop that every model shares."""

import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import asdict, dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.optim.swa_utils import update_bn
from torch.utils.tensorboard import SummaryWriter

from o3d_picasso import options
from o3d_picasso.console import say
from o3d_picasso.data.loader import Draw, Samples
from o3d_picasso.errors import InputError
from o3d_picasso.inference import Segmenter, checkpoint
from o3d_picasso.nn import Batch
from o3d_picasso.training.display import headline, progress_bar
from o3d_picasso.training.folder import checkpoint_path, deferred_signals, earlier_state
from o3d_picasso.training.optimizer import build_optimizer, rate_factor
from o3d_picasso.training.ranks import Ranks
from o3d_picasso.training.settings import TrainingSettings, decisive
from o3d_picasso.training.step import Stepper

PATIENCE = 10  # steps in a row that may be skipped

Step = Sequence[Sequence[Draw]]  # the batches of all ranks
Validation = Callable[[SummaryWriter | None, int], dict[str, Any]]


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
        segmenter: Segmenter,
        settings: TrainingSettings,
        samples: Samples,
        logs: Path,
        ranks: Ranks,
        origin: dict[str, Any],
    ) -> None:
        self.segmenter, self.settings, self.samples = segmenter, settings, samples
        self.network, self.logs, self.ranks = self.segmenter.network, logs, ranks
        self.optimizer, self.scheduler = build_optimizer(self.network, settings)
        self.stepper = Stepper(
            segmenter, self.optimizer, ranks, settings.precision, settings.clip_norm
        )
        self.identity = {
            "model": options.plain(segmenter.model),
            "pipeline": decisive(settings),
            "classes": list(self.segmenter.class_names),
            "the number of processes": ranks.count,
            **origin,
        }
        if changes := options.differences(ranks.all_gather(self.identity)[0], self.identity):
            raise InputError(f"rank {ranks.rank} differs from rank 0: {'; '.join(changes)}")
        self.at, self.saved_at = Position(), time.monotonic()
        kind = type(segmenter.model)
        if state := ranks.all_gather(ranks.leads and earlier_state(logs, self.identity, kind))[0]:
            self._resume(state)

    def fit(self, validate: Validation | None, criterion: str, notes: dict[str, str]) -> None:
        """Trains to the last epoch. The validation score `criterion` picks the best checkpoint."""
        settings, at, device = self.settings, self.at, self.stepper.device
        if at.epoch == settings.max_epoch:
            return
        plan = self._own_batches(at.epoch, at.step)
        stream = self.samples.batches(plan, settings.num_workers, device)
        with (
            torch.random.fork_rng([device] if device.type == "cuda" else []),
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
                line = self._end_epoch(batches, validate if due else None, criterion, writer)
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
        for group in self.optimizer.param_groups:
            factor = rate_factor(self.settings, at.epoch + at.step / steps)
            group["lr"] = self.settings.learning_rate * factor
        losses = self.stepper.step(self._seeded(islice(batches, len(own))), len(step), progress)
        at.step += 1
        at.skipped = at.skipped + 1 if losses is None else 0
        if losses is None:
            fault = f"the loss or its gradient is not finite on {self._culprits(own, progress)}"
            if at.skipped >= min(PATIENCE, steps):
                raise InputError(f"{fault}. Check these scans, or lower pipeline.learning_rate")
            say(f"Skipping a step: {fault}.")
        for name, share in (losses or {}).items():
            at.losses[name] = at.losses.get(name, 0.0) + share * len(step) / len(own) / steps

    def _seeded(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        """Seeds PyTorch for each batch, so that dropout draws the same in a run that continues."""
        for number, batch in enumerate(batches):
            place = [self.at.epoch, self.at.step, self.ranks.rank + number * self.ranks.count]
            torch.manual_seed(np.random.default_rng([self.samples.seed, *place]).integers(2**63))
            yield batch

    def _culprits(self, own: Step, progress: float) -> str:
        """The scans that fail alone too, or else all of the step's."""
        alone = (self.samples.batch([draw]) for draws in own for draw in draws)
        tried = [(batch.names[0], self.stepper.is_finite(batch, progress)) for batch in alone]
        verdicts = [verdict for each in self.ranks.all_gather(tried) for verdict in each]
        failing = [name for name, is_finite in verdicts if not is_finite]
        return ", ".join(failing or [name for name, _ in verdicts])

    def _attend(self, heard: list[int]) -> None:
        """Between steps: saves if it is time to, and stops if any rank was told to."""
        signals = torch.tensor(
            [float(number in heard) for number in (signal.SIGINT, signal.SIGTERM)]
        )
        if self.ranks.count > 1:
            self.ranks.all_reduce([signals := signals.to(self.stepper.device)])
        interrupted, terminated = signals.tolist()
        due = self.at.step and time.monotonic() - self.saved_at > 60 * self.settings.save_minutes
        if interrupted or terminated or due:
            self._save("last")
        if interrupted or terminated:
            say(f"Saved {checkpoint_path(self.logs, 'last')}. The same command continues the run.")
            self.ranks.all_gather(None)  # a launcher ends every rank once one has gone
            raise KeyboardInterrupt if interrupted else SystemExit(128 + signal.SIGTERM)

    def _end_epoch(
        self,
        batches: Iterator[Batch],
        validate: Validation | None,
        criterion: str,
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
        self.ranks.broadcast(self.network.buffers())
        if validate:
            scores = validate(writer, at.epoch)
            curves |= {f"val/{k}": v for k, v in scores.items() if isinstance(v, float)}
            for name, row in scores["per_class"].items():
                defined = [key for key in ("iou", "ap") if row.get(key) is not None]
                curves |= {f"val_{key}/{name}": row[key] for key in defined}
            line += f"  validation: {headline(scores)}"
            if (scores[criterion] or 0.0) >= at.best:
                at.best = scores[criterion] or 0.0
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
