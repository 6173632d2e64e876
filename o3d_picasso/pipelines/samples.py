"""A split's scans, read, checked and prepared once, in parallel, into the cache."""

import hashlib
import os
from collections.abc import Generator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from o3d_picasso.datasets import ScanDataset
from o3d_picasso.errors import InputError
from o3d_picasso.inference import Segmenter
from o3d_picasso.pipelines.display import progress_bar
from o3d_picasso.transforms import cache
from o3d_picasso.transforms.loader import in_workers
from o3d_picasso.transforms.summary import Summary

MOST_WORKERS = 16  # each may hold a scan of millions of points
SCANS_PER_WORKER = 4  # fewer do not repay starting one


class PreparedSplit:
    def __init__(
        self, dataset: ScanDataset, paths: Sequence[Path], kind: type[Segmenter], settings: Any
    ) -> None:
        self.dataset, self.paths = dataset, paths
        self.prepare, self.preparation = kind.prepare, kind.preparation(settings)
        how = kind.name, repr(self.preparation), type(dataset).__name__, dataset.reading()
        folder = dataset.cache_folder()
        keys = (
            [*how, dataset.class_names, str(path.resolve() if dataset.expected else path)]
            for path in paths
        )
        self.entries = [
            cache.entry_for(folder, key, dataset.sources_of(path))
            for key, path in zip(keys, paths, strict=True)
        ]
        self.summaries: list[Summary] = []

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Summary | InputError:
        """Makes sure of one entry."""
        if found := cache.fetch(self.entries[index]):
            return found[1]
        try:
            scan = self.dataset.checked(self.paths[index])
            if not (scan.scored_labels() >= 0).any():
                raise InputError(
                    f"{scan.name} has no labels: it needs a `label` on vertices or faces"
                )
            prepared = self.prepare(scan, *self.preparation)
        except InputError as error:
            return error
        summary = Summary.of(scan, len(prepared.scan.points), self.dataset.num_classes)
        cache.store(self.entries[index], prepared, summary)
        return summary

    def fill(self, title: str, parallel: bool, start: float = 0.0) -> "PreparedSplit":
        """Processes that share a cache do not repeat each other's work if each has its own `start`."""
        order = [(index + int(start * len(self))) % len(self) for index in range(len(self))]
        with progress_bar() as bar, closing(self._work(order, parallel)) as work:
            found = dict(zip(order, bar.track(work, len(self), description=title), strict=True))
        self.summaries = [found[index] for index in range(len(self))]
        return self

    def _work(self, order: list[int], parallel: bool) -> Generator[Summary]:
        # The first scan compiles the kernels, here and so only once.
        yield from in_workers(self, order[:1], 0)
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        absent = sum(not entry.exists() for entry in self.entries)
        workers = min(cores or 1, MOST_WORKERS, absent // SCANS_PER_WORKER)
        yield from in_workers(self, order[1:], workers if parallel and workers > 1 else 0)

    @property
    def digest(self) -> str:
        return hashlib.sha256("".join(each.digest for each in self.summaries).encode()).hexdigest()[
            :12
        ]
