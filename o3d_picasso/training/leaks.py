"""Keeps what a model was trained on out of its scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from o3d_picasso.data.datasets import ScanDataset
from o3d_picasso.data.fingerprints import Fingerprint, KnownScans, fingerprint_of
from o3d_picasso.data.loader import in_workers, workers_for
from o3d_picasso.errors import InputError
from o3d_picasso.training.display import progress_bar


def check_unseen(training: KnownScans, name: str, fingerprint: Fingerprint, role: str) -> None:
    """Raises if a validation or test scan, as `role` says, is among the training scans."""
    if (twin := training.twin_of(fingerprint)) is not None:
        raise InputError(
            f"the {role} scan {name} is the same as the training scan {twin}, so its scores would"
            " mean nothing: remove one of them"
        )


def read_fingerprints(
    dataset: ScanDataset, paths: Sequence[Path], parallel: bool
) -> dict[str, Fingerprint]:
    """Of those scans that can be read, by name. Whatever uses the others will report them."""
    workers = workers_for(len(paths)) if parallel else 0
    with progress_bar() as bar:
        work = in_workers(_Reader(dataset), paths, workers)
        found = list(bar.track(work, len(paths), description="Looking for repeated scans"))
    return {dataset.name_of(path): each for path, each in zip(paths, found, strict=True) if each}


@dataclass
class _Reader:
    dataset: ScanDataset

    def __getitem__(self, path: Path) -> Fingerprint | None:
        try:
            return fingerprint_of(self.dataset.read(path))
        except InputError:
            return None
