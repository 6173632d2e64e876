"""A user's own labelled scans."""

from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from o3d_picasso import options
from o3d_picasso.errors import InputError
from o3d_picasso.io import read_class_names, read_scan, write_instances, write_scan
from o3d_picasso.open3d_ml import BaseDataset, BaseDatasetSplit, own_options, split_name, to_data

FOLDERS = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation"),
    "test": ("test", "testing"),
}


@dataclass(frozen=True)
class FolderOptions:
    dataset_path: str | None = None
    val_files: tuple[str, ...] = ()  # patterns of the training files to validate on instead
    test_result_folder: str | None = None


class ScanFolder(BaseDataset):
    """`classes.txt`, and PLY files under `train/`, `test/` and optionally `val/`."""

    def __init__(self, dataset_path: Any = None, **arguments: Any) -> None:
        if dataset_path in (None, ""):
            raise InputError("give the data set's folder with --dataset_path")
        given = own_options(arguments) | {"dataset_path": str(dataset_path)}
        self.options = options.parse(FolderOptions, given, "dataset")
        super().__init__(**{"name": "ScanFolder", **arguments, "dataset_path": str(dataset_path)})
        self.root = Path(str(dataset_path)).expanduser()
        if not self.root.is_dir():
            raise InputError(
                f"{self.root} is not a folder: --dataset_path needs classes.txt, train/ and test/"
            )
        self._entries = {path.name.lower(): path for path in self.root.iterdir()}
        names = read_class_names(self._entries.get("classes.txt", self.root / "classes.txt"))
        self.label_to_names = dict(enumerate(names))
        self.num_classes = len(names)
        self.test_result_folder = self.options.test_result_folder

    def get_label_to_names(self) -> dict[int, str]:
        return self.label_to_names

    def get_split(self, split: str) -> "ScanFolderSplit":
        return ScanFolderSplit(self, split)

    def get_split_list(self, split: str) -> list[Path]:
        split = split_name(split)
        if split == "all":
            return [path for name in FOLDERS for path in self._files(name)]
        if split not in FOLDERS:
            raise InputError(
                f"there is no split {split!r}. {options.suggestion(split, [*FOLDERS, 'all'])}"
            )
        if split == "test":
            return self._files("test")
        training, held_out = self._files("train"), set()
        for pattern in self.options.val_files:
            matches = [
                path
                for path in training
                if fnmatch(self.name_of(path), pattern.removesuffix(".ply"))
            ]
            if not matches:
                raise InputError(
                    f"dataset.val_files: {pattern!r} matches no file in {self.root / 'train'}"
                )
            held_out.update(matches)
        if split == "val":
            return self._files("val") + sorted(held_out)
        return [path for path in training if path not in held_out]

    def name_of(self, path: Path) -> str:
        """The path within its split's folder, without the suffix."""
        return "/".join(path.relative_to(self.root).with_suffix("").parts[1:])

    def is_tested(self, attr: Mapping[str, Any]) -> bool:
        return self._result_path(attr).exists()

    def save_test_result(self, results: Mapping[str, Any], attr: Mapping[str, Any]) -> None:
        """Writes the scan again, with the predicted labels in place of its own, and any instances."""
        scan, target = read_scan(attr["path"]), self._result_path(attr)
        scan.labels, scan.face_labels = (
            results["predict_labels"],
            results.get("predict_face_labels"),
        )
        scan.instances = results.get("predict_instances")
        names = list(self.label_to_names.values())
        write_scan(target, scan, names)
        if scan.instances is not None:
            found = (
                results[f"predict_{key}"] for key in ("instance_labels", "confidences", "boxes")
            )
            write_instances(target.with_suffix(".json"), names, *found)

    def _result_path(self, attr: Mapping[str, Any]) -> Path:
        folder = Path(self.test_result_folder or "predictions")
        for split in (
            path
            for names in FOLDERS.values()
            for name in names
            if (path := self._entries.get(name))
        ):
            if folder.resolve().is_relative_to(split.resolve()):
                raise InputError(f"dataset.test_result_folder must lie outside {split}")
        return folder / f"{attr['name']}.ply"

    def _files(self, split: str) -> list[Path]:
        folders = [self._entries[name] for name in FOLDERS[split] if name in self._entries]
        return sorted(
            path
            for folder in folders
            for path in folder.rglob("*")
            if path.suffix.lower() == ".ply" and not path.name.startswith(".")
        )


class ScanFolderSplit(BaseDatasetSplit):
    def __len__(self) -> int:
        return len(self.path_list)

    def get_data(self, idx: int) -> dict[str, Any]:
        return to_data(read_scan(self.path_list[idx]))

    def get_attr(self, idx: int) -> dict[str, Any]:
        path = self.path_list[idx]
        return {
            "idx": idx,
            "name": self.dataset.name_of(path),
            "path": str(path),
            "split": self.split,
        }
