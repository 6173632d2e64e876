"""Training batches. They are made in worker processes, from the cache."""

import os
import signal
import sys
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from o3d_picasso.data import cache
from o3d_picasso.data.augment import AugmentationSettings, augment
from o3d_picasso.data.collate import collate
from o3d_picasso.data.prepare import Prepared
from o3d_picasso.errors import InputError
from o3d_picasso.io import Scan
from o3d_picasso.nn import Batch

type Draw = tuple[int, int]  # an epoch and a scan

MOST_WORKERS = 16  # each may hold a scan of millions of points
SCANS_PER_WORKER = 4  # fewer do not repay starting one
# With Python's default, each worker would import PyTorch and run the user's script again.
START_METHOD = "fork" if sys.platform == "linux" else None


def workers_for(scans: int) -> int:
    """How many processes should read this many scans, where 0 leaves them to the caller's."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    workers = min(cores or 1, MOST_WORKERS, scans // SCANS_PER_WORKER)
    return workers if workers > 1 else 0


def in_workers(work: Any, keys: Iterable[Any], workers: int, **options: Any) -> Generator[Any]:
    """`work[key]` for each key, in order. It returns any `InputError`, to be raised here intact."""
    loader = DataLoader(
        work,
        batch_size=None,
        sampler=keys,
        num_workers=workers,
        collate_fn=_unchanged,
        multiprocessing_context=START_METHOD if workers else None,
        generator=torch.Generator(),  # or it would draw from the caller's
        **options,
    )
    for result in loader:
        if isinstance(result, InputError):
            raise result
        yield result


def _unchanged(result: Any) -> Any:
    return result


def _serve_training(_: int) -> None:
    # The trainer hears these signals too, and needs its workers until it has saved.
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.SIG_IGN)
    # A worker that displaces one training thread stalls all the others at their next barrier.
    if hasattr(os, "nice"):
        os.nice(19)


@dataclass
class Samples(Dataset[Batch | InputError]):
    """A draw depends on the seed, the epoch and the scan alone, whichever worker makes it."""

    entries: list[Path]  # in the cache
    sizes: list[int]
    augmentation: AugmentationSettings
    seed: int

    def __getitem__(self, draws: Sequence[Draw]) -> Batch | InputError:
        try:
            return self.batch(draws)
        except InputError as error:
            return error

    def batch(self, draws: Sequence[Draw]) -> Batch:
        return collate([self._sample(*draw) for draw in draws])

    def _sample(self, epoch: int, index: int) -> Scan:
        rng = np.random.default_rng([self.seed, epoch, index + 1])

        def donor() -> Prepared:
            return cache.load(self.entries[rng.integers(len(self.entries))])

        return augment(cache.load(self.entries[index]), self.augmentation, rng, donor)

    def plan(self, epoch: int, batch_size: int, vertices: int | None = None) -> list[list[Draw]]:
        """An epoch's batches. Each holds at most `vertices`, unless one scan alone has more."""
        order = np.random.default_rng([self.seed, epoch]).permutation(len(self.entries))
        batches: list[list[Draw]] = []
        # Even batches: a last one of a single scan would upset the norms.
        for part in np.array_split(order, -(-len(order) // batch_size)):
            sizes = np.minimum(np.take(self.sizes, part), self.augmentation.max_vertices or np.inf)
            for count in range(1, len(part) + 1):
                if max(map(sum, np.array_split(sizes, count))) <= (vertices or np.inf):
                    break
            batches += [[(epoch, int(i)) for i in piece] for piece in np.array_split(part, count)]
        return batches

    def batches(
        self, plan: Iterable[Sequence[Draw]], workers: int, device: torch.device | None = None
    ) -> Generator[Batch]:
        """One stream for a whole run, so that workers start once and never wait for the next epoch.

        If `device` is a GPU, the batches arrive there.
        """
        on_gpu = device is not None and device.type == "cuda"
        made = in_workers(self, plan, workers, worker_init_fn=_serve_training, pin_memory=on_gpu)
        return copied_ahead(made, device) if device and on_gpu else made


def copied_ahead(batches: Generator[Batch], device: torch.device) -> Generator[Batch]:
    """Copies each pinned batch to a GPU on a stream of its own, while the one before is in use."""
    copying, computing = torch.cuda.Stream(device), torch.cuda.current_stream(device)

    def lend(tensor: torch.Tensor) -> torch.Tensor:
        tensor.record_stream(computing)  # or a later copy could take its memory while it is in use
        return tensor

    with closing(batches):
        ready = None
        for batch in chain(batches, [None]):
            computing.wait_stream(copying)  # for `ready` alone, since the next copy has not begun
            with torch.cuda.stream(copying):
                upcoming = batch and batch.to(device, non_blocking=True)
            if ready:
                yield ready.map(lend)
            ready = upcoming
