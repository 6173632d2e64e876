"""A user's own labelled scans."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from jaxtyping import Shaped

from o3d_picasso.data.datasets.base import DatasetSettings, ScanDataset
from o3d_picasso.data.labels import matching_labels, renumbered, zero_is_no_instance
from o3d_picasso.errors import InputError
from o3d_picasso.io import Scan, read_classes, read_scan, scans_in
from o3d_picasso.io.columns import ids, named
from o3d_picasso.io.scan import FILE_COLUMNS

FOLDERS = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation"),
    "test": ("test", "testing"),
}


@dataclass(frozen=True)
class FolderSettings(DatasetSettings):
    units: Literal["m", "cm", "mm", "ft", "in"] | None = None
    up: Literal["x", "y", "z", "-x", "-y", "-z"] | None = None
    columns: tuple[str, ...] | None = None  # the names of a text file's columns, from the left
    label_field: str | None = None  # the column of the classes, if it has no usual name
    instance_field: str | None = None
    label_ids: tuple[int, ...] | None = None  # each class's number in the files
    ignored_labels: tuple[str, ...] = ()  # numbers or class names that mean no label
    no_instance: int | None = None  # the id of what is no object; by default worked out


class ScanFolder(ScanDataset):
    Settings = FolderSettings
    settings: FolderSettings
    expected = "classes.txt, and scans such as train/*.ply and test/*.ply"

    def __init__(self, **given: Any) -> None:
        super().__init__(**given)
        self._entries = {path.name.lower(): path for path in self.root.iterdir()}
        listing = self._entries.get("classes.txt", self.root / "classes.txt")
        classes = read_classes(listing)
        if (numbers := self.settings.label_ids) is not None:
            if not len(numbers) == len(set(numbers)) == len(classes):
                raise InputError(
                    f"dataset.label_ids needs a different id for each of the {len(classes)}"
                    f" classes in {listing}"
                )
            classes = dict(zip(numbers, classes.values(), strict=True))
        ignored = self.settings.ignored_labels
        self._ignored_numbers = {int(each) for each in ignored if _is_number(each)}
        self._ignored_names = {each.casefold() for each in ignored if not _is_number(each)}
        self._ignored_names |= {classes[n].casefold() for n in self._ignored_numbers & set(classes)}
        self._listed = classes
        self.class_names = tuple(
            name for name in classes.values() if name.casefold() not in self._ignored_names
        )
        if not self.class_names:
            raise InputError(f"dataset.ignored_labels leaves none of the classes in {listing}")

    def paths(self, split: str) -> list[Path]:
        named: dict[str, Path] = {}
        for path in (path for folder in self._folders(split) for path in scans_in(folder)):
            if (twin := named.setdefault(self.name_of(path), path)) != path:
                raise InputError(f"{twin} and {path} have the same name: remove or rename one")
        return sorted(named.values())

    def read(self, path: Path) -> Scan:
        settings = self.settings
        scan = read_scan(path, settings.units, settings.up, settings.columns)
        if settings.label_field:
            is_test = path.relative_to(self.root).parts[0].lower() in FOLDERS["test"]
            labels = _column(scan, settings.label_field, "label_field", required=not is_test)
            if labels is not scan.labels:  # the header's names are those of another column
                scan = replace(scan, labels=labels, face_labels=None, class_names=())
        if settings.instance_field:
            required = scan.labels is not None
            instances = _column(scan, settings.instance_field, "instance_field", required)
            scan = replace(scan, instances=instances)
        scan = self._with_our_labels(scan)
        if scan.instances is not None and scan.labels is not None:
            none = settings.no_instance
            if none is None:
                none = 0 if zero_is_no_instance(scan.labels, scan.instances) else -1
            scan.instances = np.where(scan.instances == none, np.int32(-1), scan.instances)
        return scan

    def _with_our_labels(self, scan: Scan) -> Scan:
        meanings = self._meanings(scan.class_names)
        numbers, names = list(meanings), list(meanings.values())
        labels = dict.fromkeys(self._ignored_numbers - set(numbers), -1)
        labels |= {n: -1 for n, name in meanings.items() if name.casefold() in self._ignored_names}
        labels |= {
            numbers[i]: label for i, label in matching_labels(names, self.class_names).items()
        }
        listed = ", ".join(f"{number} {name}" for number, name in self._listed.items())
        return renumbered(
            scan,
            labels,
            f"the {len(self._listed)} classes are {listed}, and -1 means no label. Add it to"
            " classes.txt or to dataset.ignored_labels, or number the classes with dataset.label_ids",
        )

    def _meanings(self, header: tuple[str, ...]) -> dict[int, str]:
        """The class that each number stands for, in a file whose header lists these names."""
        # A class that the header lacks was added after the file was written.
        in_header = {name.casefold() for name in header}
        added = {n: name for n, name in self._listed.items() if name.casefold() not in in_header}
        meanings = added | dict(enumerate(header))
        if self.settings.label_ids is not None:  # which also says what became of a renamed class
            known = {name.casefold() for name in self._listed.values()} | self._ignored_names
            meanings |= {
                n: name for n, name in added.items() if meanings[n].casefold() not in known
            }
        return meanings

    def reading(self) -> dict[str, Any]:
        own = {each.name for each in fields(FolderSettings)} - vars(DatasetSettings()).keys()
        return {key: getattr(self.settings, key) for key in own} | {"classes": self._listed}

    def name_of(self, path: Path) -> str:
        """The path within its split's folder, without the suffix."""
        return "/".join(path.relative_to(self.root).with_suffix("").parts[1:])

    def scan_folders(self) -> list[Path]:
        return [folder for split in FOLDERS for folder in self._folders(split)]

    def _folders(self, split: str) -> list[Path]:
        return [self._entries[name] for name in FOLDERS[split] if name in self._entries]


def _is_number(text: str) -> bool:
    return text.removeprefix("-").isdecimal()


def _column(scan: Scan, name: str, option: str, required: bool) -> Shaped[np.ndarray, "N"] | None:
    """The ids in a file's column, with -1 for NaN."""
    columns = {
        FILE_COLUMNS[key]: each for key, each in scan.columns().items() if key in FILE_COLUMNS
    }
    columns |= scan.attributes
    column = named(columns, name.lower().removeprefix("scalar_"))
    if column is None and required:
        raise InputError(
            f"{scan.name} has no column {name}, which dataset.{option} names."
            f" Its columns besides positions and colours are: {', '.join(columns) or 'none'}"
        )
    return None if column is None else ids(column)
