"""What our data sets share: Open3D-ML's interface over files that are read as `Scan`s."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, ClassVar

from platformdirs import user_cache_path

from o3d_picasso import options
from o3d_picasso.errors import InputError
from o3d_picasso.io import Scan
from o3d_picasso.open3d_ml import (
    BaseDataset,
    BaseDatasetSplit,
    own_options,
    split_name,
    to_data,
    to_result,
)

SPLITS = ("train", "val", "test")


@dataclass(frozen=True)
class DatasetOptions:
    dataset_path: str | None = None
    val_files: tuple[str, ...] = ()  # patterns of the training scans to validate on instead
    cache_dir: str | None = None
    test_result_folder: str | None = None


class ScanDataset(BaseDataset):
    Options: ClassVar[Any] = DatasetOptions
    expected: ClassVar[str] = (
        ""  # what `dataset_path` holds, for messages; empty if it is not needed
    )
    class_names: tuple[str, ...]
    tests_on_validation = False

    def __init__(self, dataset_path: Any = None, **arguments: Any) -> None:
        if self.expected and dataset_path in (None, ""):
            raise InputError(f"give the data set's folder with --dataset_path: {self.expected}")
        path = {"dataset_path": str(dataset_path or "")}
        self.options = options.parse(self.Options, own_options(arguments) | path, "dataset")
        # Not super(): Open3D-ML's own loaders would try to convert the folder.
        BaseDataset.__init__(self, **{"name": type(self).__name__, **arguments, **path})
        self.root = Path(path["dataset_path"]).expanduser()
        if self.expected and not self.root.is_dir():
            raise InputError(f"{self.root} is not a folder: --dataset_path needs {self.expected}")
        self.test_result_folder = self.options.test_result_folder

    @abstractmethod
    def paths(self, split: str) -> list[Path]:
        """The scans of train, val or test, in a fixed order."""

    @abstractmethod
    def read(self, path: Path) -> Scan: ...

    def name_of(self, path: Path) -> str:
        return path.name

    def sources_of(self, path: Path) -> list[Path]:
        """Every file that `read` depends on."""
        return [path]

    def reading(self) -> dict[str, Any]:
        """Every option that `read` depends on."""
        return {}

    def scan_folders(self) -> list[Path]:
        """Where nothing may be written."""
        return [self.root]

    def missing(self, split: str) -> str:
        """What to do about a split without scans."""
        return f"expected {self.expected}"

    def submit(self, paths: Sequence[Path]) -> list[Path]:
        """Makes any benchmark submissions from the saved predictions for `paths`."""
        return []

    @property
    def label_to_names(self) -> dict[int, str]:
        return dict(enumerate(self.class_names))

    @property
    def num_classes(self) -> int:
        return len(self.class_names)

    def get_label_to_names(self) -> dict[int, str]:
        return self.label_to_names

    def get_split(self, split: str) -> "ScanSplit":
        return ScanSplit(self, split)

    def get_split_list(self, split: str) -> list[Path]:
        split = split_name(split)
        if split == "all":
            return list(dict.fromkeys(path for name in SPLITS for path in self.paths(name)))
        if split not in SPLITS:
            raise InputError(
                f"there is no split {split!r}. {options.suggestion(split, [*SPLITS, 'all'])}"
            )
        if split == "test":
            return self.paths("test")
        training, held_out = self.paths("train"), set()
        for pattern in self.options.val_files:
            wanted = pattern.removesuffix(".ply")
            if not (matches := [path for path in training if fnmatch(self.name_of(path), wanted)]):
                raise InputError(f"dataset.val_files: {pattern!r} matches no training scan")
            held_out.update(matches)
        if split == "val":
            return self.paths("val") + sorted(held_out)
        return [path for path in training if path not in held_out]

    def checked(self, path: Path) -> Scan:
        """`read`, with the labels checked against the classes."""
        scan, classes = self.read(path), self.num_classes
        if scan.labels is not None:
            scan.face_labels = None
        labels = scan.scored_labels()
        if len(strays := labels[(labels < -1) | (labels >= classes)]):
            raise InputError(
                f"{scan.name} has the label {strays[0]}, but the {classes} classes are"
                f" 0 to {classes - 1}, and -1 means no label"
            )
        scan.class_names = self.class_names
        return scan

    def cache_folder(self) -> Path:
        return self._apart(
            "cache_dir", self.options.cache_dir or user_cache_path("o3d-picasso") / "scans"
        )

    def result_path(self, name: str) -> Path:
        return (
            self._apart("test_result_folder", self.test_result_folder or "predictions")
            / f"{name}.ply"
        )

    def _apart(self, option: str, given: str | Path) -> Path:
        folder = Path(given).expanduser()
        for scans in self.scan_folders():
            if folder.resolve().is_relative_to(scans.resolve()):
                raise InputError(
                    f"dataset.{option} must lie outside {scans}, and {folder} does not"
                )
        return folder

    def is_tested(self, attr: Mapping[str, Any]) -> bool:
        return self.result_path(attr["name"]).exists()

    def save_test_result(self, results: Mapping[str, Any], attr: Mapping[str, Any]) -> None:
        """Writes the scan again, with the predicted labels in place of its own, and any instances."""
        result = to_result(results, self.class_names)
        result.save(self.result_path(attr["name"]), self.checked(Path(attr["path"])))


class ScanSplit(BaseDatasetSplit):
    def __len__(self) -> int:
        return len(self.path_list)

    def get_data(self, idx: int) -> dict[str, Any]:
        return to_data(self.dataset.checked(self.path_list[idx]))

    def get_attr(self, idx: int) -> dict[str, Any]:
        path = self.path_list[idx]
        return {
            "idx": idx,
            "name": self.dataset.name_of(path),
            "path": str(path),
            "split": self.split,
        }
