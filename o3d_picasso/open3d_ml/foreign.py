"""Any of Open3D-ML's segmentation data sets, or a user's subclass, as one of ours."""

import hashlib
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

from o3d_picasso.data.datasets import ScanDataset
from o3d_picasso.data.labels import renumbered, zero_is_no_instance
from o3d_picasso.errors import InputError
from o3d_picasso.inference import Result
from o3d_picasso.io import Scan
from o3d_picasso.open3d_ml.bases import stock_datasets
from o3d_picasso.open3d_ml.conversions import features_of, to_results, to_scan

SPLIT_NAMES = {"train": "train", "val": "validation", "test": "test"}  # as its own pipeline asks


class ForeignDataset(ScanDataset):
    """A scan's path is its split and its name, since it need not be a file.

    The classes are those of `get_label_to_names`, less the config's `ignored_label_inds`.
    """

    def __init__(self, dataset: Any) -> None:
        config = dataset.cfg.cfg_dict
        folders = {key: config.get(key) for key in ("cache_dir", "test_result_folder")}
        if folders["test_result_folder"] == "./test":  # Open3D-ML's default, which all runs share
            folders["test_result_folder"] = None
        given = {key: str(folder) for key, folder in folders.items() if folder}
        super().__init__(config["dataset_path"], dataset.name, **given)
        self.dataset = dataset
        ignored = [int(number) for number in config.get("ignored_label_inds") or ()]
        names = {int(number): str(name) for number, name in dataset.get_label_to_names().items()}
        numbers = sorted(number for number in names if number not in ignored and number >= 0)
        self.class_names = tuple(names[number] for number in numbers)
        self._labels = {number: label for label, number in enumerate(numbers)}
        self._labels |= dict.fromkeys(ignored, -1)
        self._scans: dict[str, dict[Path, tuple[Any, int]]] = {}
        self._coloured, self.attributes = self._inputs()

    @property
    def tests_on_validation(self) -> bool:  # type: ignore[override]
        validation, test = (
            {self._attr(path).get("path", path.name) for path in self.paths(split)}
            for split in ("val", "test")
        )
        return bool(validation & test)

    def paths(self, split: str) -> list[Path]:
        if split not in self._scans:
            self._scans[split] = self._listed(split)
        return sorted(self._scans[split])

    def _listed(self, split: str) -> dict[Path, tuple[Any, int]]:
        try:
            theirs = self.dataset.get_split(SPLIT_NAMES[split])
        except FileNotFoundError:
            if split == "train":
                raise
            return {}  # the split was not downloaded
        if hasattr(theirs, "path_list"):  # some data sets shuffle their lists at every request
            theirs.path_list = copy(theirs.path_list)
        scans = {}
        for index in range(len(theirs)):
            name = "_".join(Path(str(theirs.get_attr(index)["name"]).removesuffix(".ply")).parts)
            path = Path(split, name.lstrip("/"))
            scans[path.with_name(f"{path.name}_{index}") if path in scans else path] = theirs, index
        return scans

    def _data(self, path: Path) -> dict[str, Any]:
        theirs, index = self._scans[path.parts[0]][path]
        data = theirs.get_data(index)
        if "point" not in data or ("label" not in data and path.parts[0] != "test"):
            raise InputError(
                f"{self.name} is not a segmentation data set: its scans need `point` and `label`"
            )
        return data

    def _attr(self, path: Path) -> dict[str, Any]:
        theirs, index = self._scans[path.parts[0]][path]
        return theirs.get_attr(index)

    def _inputs(self) -> tuple[bool, tuple[str, ...]]:
        """Whether `feat` starts with colours from 0 to 255, and the names of its other columns."""
        if not (paths := self.paths("train") or self.paths("test")):
            return False, ()
        feat = features_of(self._data(paths[0]))
        first = feat[:, :3]
        coloured = first.shape[1] == 3 and first.min() >= 0 and 1 < first.max() <= 255
        return coloured, tuple(f"feat_{i}" for i in range(3 if coloured else 0, feat.shape[1]))

    def read(self, path: Path) -> Scan:
        name = str(self._attr(path).get("path", path))
        scan = to_scan(self._data(path), name, self._coloured)
        if path.parts[0] == "test" and scan.labels is not None and not scan.labels.any():
            scan = replace(scan, labels=None)  # Open3D-ML fills in zeros for a test scan's labels
        advice = f"{self.name} has no such class, in get_label_to_names or ignored_label_inds"
        scan = renumbered(scan, self._labels, advice)
        if scan.labels is not None and scan.instances is not None:  # noqa: SIM102
            if zero_is_no_instance(scan.labels, scan.instances):
                scan.instances = scan.instances - 1
        return scan

    def version_of(self, path: Path) -> str:
        """A digest of the scan itself, since only its data set knows which files it comes from."""
        scan, digest = self.read(path), hashlib.sha256()
        for array in *scan.columns().values(), scan.triangles, scan.scored_labels():
            digest.update(array.data)
        return digest.hexdigest()

    def reading(self) -> dict[str, Any]:
        return {"class": type(self.dataset).__name__, "folder": str(self.root.resolve())}

    def scan_folders(self) -> list[Path]:
        return []

    def missing(self, split: str) -> str:
        return f"{self.name}.get_split({SPLIT_NAMES[split]!r}) is empty"

    def keep(self, path: Path, result: Result) -> None:
        """Has the data set save the labels in its own format too, which is its benchmark's."""
        # Custom3D's way of saving raises a TypeError whatever it is given.
        if type(self.dataset).save_test_result is not stock_datasets.Custom3D.save_test_result:
            results = to_results(result) | {
                "predict_labels": result.labels.copy()
            }  # it may edit them
            self.dataset.save_test_result(results, self._attr(path))
