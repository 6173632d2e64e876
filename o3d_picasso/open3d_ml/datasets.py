"""Our data sets, as Open3D-ML's script, models and pipelines take them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from open3d.ml.utils import DATASET

from o3d_picasso import registry
from o3d_picasso.console import warn
from o3d_picasso.data.datasets import ScanDataset, open_dataset
from o3d_picasso.errors import InputError
from o3d_picasso.open3d_ml.bases import BaseDataset, BaseDatasetSplit, own_options, stock_datasets
from o3d_picasso.open3d_ml.conversions import to_data, to_result
from o3d_picasso.open3d_ml.foreign import ForeignDataset

SPLIT_NAMES = {"training": "train", "validation": "val", "testing": "test"}
# What Open3D-ML's own pipeline reads from a data set's section.
STOCK_OPTIONS = (
    *("use_cache", "class_weights", "sampler", "steps_per_epoch_train", "steps_per_epoch_valid"),
    *("num_points", "prepro_grid_size", "ignored_label_inds"),
)


class Dataset(BaseDataset):
    """One of our data sets, with the interface of Open3D-ML's.

    Args:
        dataset_path: The data set's folder.
        **arguments: The other options of a config's `dataset` section.
    """

    kind: ClassVar[str | None] = None

    def __init__(self, dataset_path: Any = None, **arguments: Any) -> None:
        name = arguments.get("name", type(self).__name__)
        given = own_options(arguments)
        self.stock_options = {key: given.pop(key) for key in STOCK_OPTIONS if key in given}
        reader = registry.resolve(registry.DATASETS[self.kind or name])
        self.reader: ScanDataset = reader(dataset_path=dataset_path, name=name, **given)
        defaults = {"name": name, "use_cache": False, "cache_dir": "./logs/cache"}
        # Not super(): Open3D-ML's own loaders would try to convert the folder.
        BaseDataset.__init__(self, **defaults | arguments, dataset_path=str(dataset_path or ""))

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.reader.class_names

    @property
    def label_to_names(self) -> dict[int, str]:
        return dict(enumerate(self.class_names))

    @property
    def num_classes(self) -> int:
        return len(self.class_names)

    def get_label_to_names(self) -> dict[int, str]:
        return self.label_to_names

    def get_split(self, split: str) -> "Split":
        """Opens a split.

        Args:
            split: "train", "val", "test" or "all". Open3D-ML's longer names work too.

        Returns:
            Its scans, each of which `get_data(index)` reads as a dictionary of arrays.
        """
        return Split(self, split)

    def get_split_list(self, split: str) -> list[Path]:
        return self.reader.split(SPLIT_NAMES.get(split, split))

    def is_tested(self, attr: Mapping[str, Any]) -> bool:
        return self._result_path(attr).exists()

    def save_test_result(self, results: Mapping[str, Any], attr: Mapping[str, Any]) -> None:
        """Writes a scan as a PLY in `test_result_folder`, with predicted labels in place of its own.

        Args:
            results: `predict_labels` [N], and any other arrays that `run_inference` returns.
            attr: The scan's `name` and `path`, from its split's `get_attr`.
        """
        result = to_result(results, self.class_names)
        result.save(self._result_path(attr), self.reader.checked(Path(attr["path"])))

    def _result_path(self, attr: Mapping[str, Any]) -> Path:
        return self.reader.result_folder(Path("predictions")) / f"{attr['name']}.ply"


class Split(BaseDatasetSplit):
    def __len__(self) -> int:
        return len(self.path_list)

    def get_data(self, idx: int) -> dict[str, Any]:
        return to_data(self.dataset.reader.checked(self.path_list[idx]))

    def get_attr(self, idx: int) -> dict[str, Any]:
        path = self.path_list[idx]
        name = self.dataset.reader.name_of(path)
        return {"idx": idx, "name": name, "path": str(path), "split": self.split}


class ScanFolder(Dataset):
    """A user's own labelled scans: classes.txt, and the folders train, val and test."""

    kind = "ScanFolder"


class ScannetMesh(Dataset, stock_datasets.Scannet):
    """ScanNet v2 or ScanNet200, as downloaded or as Open3D-ML's preprocessing leaves it."""

    kind = "ScannetMesh"


class S3DISMesh(Dataset, stock_datasets.S3DIS):
    """S3DIS, as downloaded or as Open3D-ML's conversion leaves it."""

    kind = "S3DISMesh"


class GeneratedRooms(Dataset):
    """Generated rooms, which need no files."""

    kind = "GeneratedRooms"


def reader_of(dataset: Any) -> ScanDataset:
    """What our training loop reads in place of an Open3D-ML data set."""
    if isinstance(dataset, ScanDataset):
        return dataset
    if isinstance(dataset, Dataset):
        for key in dataset.stock_options:
            warn(f"dataset.{key} has no effect here: it is for Open3D-ML's own pipeline.")
        return dataset.reader
    for name in registry.STOCK_DATASETS:
        if type(dataset) is getattr(stock_datasets, name):
            return open_dataset(dataset.cfg.cfg_dict | {"name": name})
    if not hasattr(dataset, "get_split"):
        raise InputError(f"{type(dataset).__name__} is not an Open3D-ML data set")
    return ForeignDataset(dataset)


def stock_names() -> list[str]:
    """The names in Open3D-ML's own registry of data sets."""
    return list(DATASET.module_dict)


def open_foreign(kind: str | type, section: Mapping[str, Any]) -> ScanDataset:
    """A reader for an Open3D-ML data set, from its class or name and a config's `dataset` section."""
    found = DATASET.module_dict[kind] if isinstance(kind, str) else kind
    if not section.get("dataset_path"):
        raise InputError("give the data set's folder with --dataset_path")
    given = {**section, "name": found.__name__, "dataset_path": str(section["dataset_path"])}
    try:
        return reader_of(found(**given))
    except (AttributeError, KeyError, TypeError) as error:  # how they report a missing option
        raise InputError(
            f"{found.__name__} cannot be opened with these options: {error}"
        ) from error
