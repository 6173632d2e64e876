"""What the data sets share: splits of files that are read as `Scan`s."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, ClassVar

from platformdirs import user_cache_path

from o3d_picasso import options, registry
from o3d_picasso.errors import InputError
from o3d_picasso.io import Scan

SPLITS = ("train", "val", "test")


@dataclass(frozen=True)
class DatasetSettings:
    """A config's `dataset` section; docs/configuration.md explains each option."""

    dataset_path: str | None = None
    val_files: tuple[str, ...] = ()  # patterns of the training scans to validate on instead
    cache_dir: str | None = None
    test_result_folder: str | None = None


class ScanDataset(ABC):
    """The base of every data set. A subclass sets `class_names`, and defines `paths` and `read`.

    Args:
        dataset_path: The data set's folder, which becomes `root`.
        name: What log folders call the data set. By default, the name of the class.
        **given: The other options of a config's `dataset` section, which become `settings`.
    """

    Settings: ClassVar[type[DatasetSettings]] = DatasetSettings
    expected: ClassVar[str] = ""  # what `dataset_path` holds, for messages; empty if it needs none
    class_names: tuple[str, ...]
    class_groups: Mapping[str, Sequence[str]] = {}  # sets of classes that get a score of their own
    attributes: tuple[str, ...] = ()  # those that a model takes, unless its config says otherwise
    tests_on_validation = False
    may_repeat_scans = True  # so its splits are compared before a model is trained or scored

    def __init__(self, dataset_path: Any = None, name: str | None = None, **given: Any) -> None:
        if self.expected and dataset_path in (None, ""):
            raise InputError(f"give the data set's folder with --dataset_path: {self.expected}")
        self.name, self.root = (
            name or type(self).__name__,
            Path(str(dataset_path or "")).expanduser(),
        )
        given["dataset_path"] = str(dataset_path or "")
        self.settings = options.parse(self.Settings, given, "dataset")
        if self.expected and not self.root.is_dir():
            raise InputError(f"{self.root} is not a folder: --dataset_path needs {self.expected}")

    @abstractmethod
    def paths(self, split: str) -> list[Path]:
        """Lists a split's scans.

        Args:
            split: "train", "val" or "test".

        Returns:
            Their paths, in a fixed order.
        """

    @abstractmethod
    def read(self, path: Path) -> Scan:
        """Reads one scan.

        Args:
            path: One of those that `paths` lists.

        Returns:
            The scan, whose labels are indices into `class_names`, or -1 for none.
        """

    def name_of(self, path: Path) -> str:
        """What the scan's prediction is called."""
        return path.name

    def sources_of(self, path: Path) -> list[Path]:
        """Every file that `read` depends on."""
        return [path]

    def version_of(self, path: Path) -> Any:
        """A JSON value that changes whenever the stored scan does."""
        states = [(str(source.resolve()), source.stat()) for source in self.sources_of(path)]
        return [(name, each.st_size, each.st_mtime_ns, each.st_ctime_ns) for name, each in states]

    def reading(self) -> dict[str, Any]:
        """Every option that `read` depends on."""
        return {}

    def scan_folders(self) -> list[Path]:
        """Where nothing may be written."""
        return [self.root]

    def missing(self, split: str) -> str:
        """What to do about a split without scans."""
        return f"expected {self.expected}"

    def keep(self, path: Path, result: Any) -> None:  # noqa: B027
        """Is given each test scan's `Result`, for a data set that saves it in a way of its own."""

    def submit(self, predictions: Sequence[Path]) -> list[Path]:
        """Makes any benchmark submissions from the test split's saved predictions, in its order."""
        return []

    def split(self, split: str) -> list[Path]:
        """The scans of train, val, test or all, once `val_files` has moved some from train to val."""
        if split == "all":
            return list(dict.fromkeys(path for name in SPLITS for path in self.paths(name)))
        if split not in SPLITS:
            raise InputError(
                f"there is no split {split!r}. {options.suggestion(split, [*SPLITS, 'all'])}"
            )
        if split == "test":
            return self.paths("test")
        training, held_out = self.paths("train"), set()
        for pattern in self.settings.val_files:
            wanted = pattern.removesuffix(".ply")
            if not (matches := [path for path in training if fnmatch(self.name_of(path), wanted)]):
                raise InputError(f"dataset.val_files: {pattern!r} matches no training scan")
            held_out.update(matches)
        if split == "val":
            return self.paths("val") + sorted(held_out)
        return [path for path in training if path not in held_out]

    def checked(self, path: Path) -> Scan:
        """`read`, with the labels checked against the classes, and the classes' names."""
        scan, classes = self.read(path), len(self.class_names)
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
        default = user_cache_path("o3d-picasso") / "scans"
        return self._apart("cache_dir", self.settings.cache_dir or default)

    def result_folder(self, default: Path) -> Path:
        return self._apart("test_result_folder", self.settings.test_result_folder or default)

    def _apart(self, option: str, given: str | Path) -> Path:
        folder = Path(given).expanduser()
        for scans in self.scan_folders():
            if folder.resolve().is_relative_to(scans.resolve()):
                raise InputError(
                    f"dataset.{option} must lie outside {scans}, and {folder} does not"
                )
        return folder


def open_dataset(section: Mapping[str, Any]) -> ScanDataset:
    """The reader for a config's `dataset` section.

    Open3D-ML's Scannet and S3DIS get ours, on the same folder, with those options that ours has.
    """
    name = section["name"]
    if name not in registry.STOCK_DATASETS:
        return registry.resolve(registry.DATASETS[name])(**section)
    kind = registry.resolve(registry.DATASETS[registry.STOCK_DATASETS[name]])
    given = {"test_area_idx": 3, **section}  # Open3D-ML's default
    known = {"name", *(each.name for each in fields(kind.Settings))}
    return kind(**{key: value for key, value in given.items() if key in known})
