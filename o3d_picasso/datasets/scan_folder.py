"""A user's own labelled scans."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from o3d_picasso.datasets.base import DatasetOptions, ScanDataset
from o3d_picasso.errors import InputError
from o3d_picasso.io import Scan, read_class_names, read_scan, scans_in

FOLDERS = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation"),
    "test": ("test", "testing"),
}


@dataclass(frozen=True)
class FolderOptions(DatasetOptions):
    units: Literal["m", "cm", "mm", "ft", "in"] | None = None
    up: Literal["x", "y", "z", "-x", "-y", "-z"] | None = None


class ScanFolder(ScanDataset):
    Options = FolderOptions
    expected = "classes.txt, and scans such as train/*.ply and test/*.ply"

    def __init__(self, dataset_path: Any = None, **arguments: Any) -> None:
        super().__init__(dataset_path, **arguments)
        self._entries = {path.name.lower(): path for path in self.root.iterdir()}
        self.class_names = read_class_names(
            self._entries.get("classes.txt", self.root / "classes.txt")
        )

    def paths(self, split: str) -> list[Path]:
        named: dict[str, Path] = {}
        for path in (path for folder in self._folders(split) for path in scans_in(folder)):
            if (twin := named.setdefault(self.name_of(path), path)) != path:
                raise InputError(f"{twin} and {path} have the same name: remove or rename one")
        return sorted(named.values())

    def read(self, path: Path) -> Scan:
        return read_scan(path, **self.reading())

    def reading(self) -> dict[str, Any]:
        return {"units": self.options.units, "up": self.options.up}

    def name_of(self, path: Path) -> str:
        """The path within its split's folder, without the suffix."""
        return "/".join(path.relative_to(self.root).with_suffix("").parts[1:])

    def scan_folders(self) -> list[Path]:
        return [folder for split in FOLDERS for folder in self._folders(split)]

    def _folders(self, split: str) -> list[Path]:
        return [self._entries[name] for name in FOLDERS[split] if name in self._entries]
