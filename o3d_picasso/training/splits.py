"""A split's scans, read, checked and prepared once, in parallel, into the cache."""

import hashlib
from collections.abc import Generator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from o3d_picasso.data import cache
from o3d_picasso.data.datasets import ScanDataset
from o3d_picasso.data.loader import in_workers, workers_for
from o3d_picasso.data.summary import Summary
from o3d_picasso.errors import InputError
from o3d_picasso.models import Preparer
from o3d_picasso.training.display import progress_bar

FETCHING = 0.01  # the work of fetching a scan from the cache, against that of preparing it


class PreparedSplit:
    """`entries` are the scans' places in the cache, and `fill` puts them there."""

    def __init__(self, dataset: ScanDataset, paths: Sequence[Path], preparer: Preparer) -> None:
        self.dataset, self.paths, self.preparer = dataset, paths, preparer
        how = repr(preparer), type(dataset).__name__, dataset.reading(), dataset.class_names
        folder, code = dataset.cache_folder(), cache.code_digest(type(preparer), type(dataset))
        places = [str(path.resolve() if dataset.expected else path) for path in paths]
        self.entries = [
            cache.entry_for(folder, [*how, place], [code, dataset.version_of(path)])
            for place, path in zip(places, paths, strict=True)
        ]
        self.summaries: list[Summary] = []

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Summary | InputError:
        """A scan's summary. The scan is prepared and stored first, unless the cache has it."""
        if found := cache.fetch(self.entries[index]):
            return found[1]
        try:
            scan = self.dataset.checked(self.paths[index])
            if not (scan.scored_labels() >= 0).any():
                raise InputError(
                    f"{scan.name} has no labels: it needs a `label` on vertices or faces"
                )
            prepared = self.preparer(scan)
        except InputError as error:
            return error
        summary = Summary.of(scan, prepared, len(self.dataset.class_names))
        cache.store(self.entries[index], prepared, summary)
        return summary

    def fill(self, title: str, parallel: bool, start: float = 0.0) -> "PreparedSplit":
        """Processes that share a cache do not repeat each other's work if each has its own `start`."""
        order = np.roll(np.arange(len(self)), -int(start * len(self))).tolist()
        with progress_bar() as bar, closing(self._work(order, parallel)) as work:
            found = dict(bar.track(work, len(self), description=title))
        self.summaries = [found[index] for index in range(len(self))]
        return self

    def _work(self, order: list[int], parallel: bool) -> Generator[tuple[int, Summary]]:
        effort = sum(FETCHING if entry.exists() else 1 for entry in self.entries)
        workers = workers_for(int(effort)) if parallel else 0
        # Workers take turns. Each gets a run of neighbours, which may be scans of the same room.
        run = -(-len(order) // max(workers, 1))
        rest = [index for turn in range(run) for index in order[1 + turn :: run]]
        # The first scan compiles the kernels, here and so only once.
        for part, count in (order[:1], 0), (rest, workers):
            with closing(in_workers(self, part, count)) as summaries:
                yield from zip(part, summaries, strict=True)

    @property
    def digest(self) -> str:
        """Of the scans' contents, in their order."""
        digests = "".join(each.digest for each in self.summaries)
        return hashlib.sha256(digests.encode()).hexdigest()[:12]
