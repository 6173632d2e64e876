"""Training batches. Workers import only this layer, and never Open3D."""

import os
import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from torch.utils.data import DataLoader, Dataset

from o3d_picasso.io import Scan
from o3d_picasso.nn import Batch
from o3d_picasso.transforms.augment import Augmentation, augment
from o3d_picasso.transforms.collate import collate
from o3d_picasso.transforms.prepare import Prepared


def _yield_to_training(_: int) -> None:
    """A worker that displaces one training thread stalls all the others at their next barrier."""
    if hasattr(os, "nice"):
        os.nice(19)


@dataclass
class Samples(Dataset[Scan]):
    """A draw depends on the seed, the epoch and the scan alone, whichever worker makes it."""

    files: list[Path]  # each a pickled `Prepared`
    augmentation: Augmentation
    seed: int

    def __getitem__(self, key: tuple[int, int]) -> Scan:
        epoch, index = key
        rng = np.random.default_rng([self.seed, epoch, index + 1])
        return augment(
            self._read(index),
            self.augmentation,
            rng,
            lambda: self._read(rng.integers(len(self.files))),
        )

    def _read(self, index: int | np.integer) -> Prepared:
        return pickle.loads(self.files[index].read_bytes())

    def steps_per_epoch(self, batch_size: int) -> int:
        return -(-len(self.files) // batch_size)

    def batches(self, epochs: range, batch_size: int, workers: int) -> Iterator[Batch]:
        """One stream over all `epochs`, so that workers start once and never wait for the next."""

        def keys() -> Iterator[list[tuple[int, int]]]:
            for epoch in epochs:
                order = np.random.default_rng([self.seed, epoch]).permutation(len(self.files))
                # Even batches: a last one of a single scan would upset the norms.
                for part in np.array_split(order, self.steps_per_epoch(batch_size)):
                    yield [(epoch, int(index)) for index in part]

        return iter(
            DataLoader(
                self,
                batch_sampler=keys(),
                num_workers=workers,
                collate_fn=collate,
                worker_init_fn=_yield_to_training,
            )
        )
