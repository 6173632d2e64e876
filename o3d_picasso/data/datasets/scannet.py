"""ScanNet v2 and ScanNet200, as downloaded or as Open3D-ML's preprocessing leaves it."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

import numpy as np
from jaxtyping import Float, Int, Int32

from o3d_picasso.data.datasets.base import DatasetSettings, ScanDataset
from o3d_picasso.data.datasets.scannet_classes import (
    CATEGORIES,
    SCANNET20,
    SCANNET200,
    STRUCTURE,
    category_ids,
    scannet200,
)
from o3d_picasso.data.datasets.submission import write_submission
from o3d_picasso.errors import InputError
from o3d_picasso.io import Scan, read_scan
from o3d_picasso.io.formats import reading

STRAY_IDS = (50, 149)  # three scenes of v2 have these, by mistake
MESH, LABELS, META = "_vh_clean_2.ply", "_vh_clean_2.labels.ply", ".txt"
SEGMENTS, OBJECTS = "_vh_clean_2.0.010000.segs.json", ".aggregation.json"
ARRAYS = ("_vert.npy", "_sem_label.npy", "_ins_label.npy")


@dataclass(frozen=True)
class ScannetSettings(DatasetSettings):
    test_split: Literal["test", "val"] = "test"
    align: bool = True
    benchmark: Literal["scannet", "scannet200"] = "scannet"


class ScannetMesh(ScanDataset):
    """A scan's path is what its files' names start with."""

    Settings = ScannetSettings
    settings: ScannetSettings
    expected = f"scans/scene0000_00/scene0000_00{MESH}, or Open3D-ML's scene0000_00{ARRAYS[0]}"

    def __init__(self, **given: Any) -> None:
        super().__init__(**given)
        self.tests_on_validation = self.settings.test_split == "val"
        self.scenes: dict[str, Path] = {}
        places = [self.root, self.root / "scans", self.root / "scans_test"]
        if self.root.resolve().name == "scans":
            places.append(self.root.resolve().with_name("scans_test"))
        # The raw files come last and so win: they have faces.
        for folder, ending in ("", ARRAYS[0]), ("scene*/", MESH):
            for path in (
                path for place in places for path in place.glob(f"{folder}scene*{ending}")
            ):
                name = path.name.removesuffix(ending)
                self.scenes[name] = path.with_name(name)
        if not self.scenes or not self.split("all"):
            raise InputError(f"{self.root} holds no scene of ScanNet: expected {self.expected}")
        self.is_200, self.classes = self.settings.benchmark == "scannet200", SCANNET20
        if self.is_200:
            self.classes = scannet200(self._official(CATEGORIES))
            self.class_groups = {
                group: [self.classes[number] for number in ids] for group, ids in SCANNET200.items()
            }
        self.class_names = tuple(self.classes.values())

    def paths(self, split: str) -> list[Path]:
        split = self.settings.test_split if split == "test" else split
        names = self._official(f"scannetv2_{split}.txt").read_text().split()
        return [self.scenes[name] for name in sorted(names) if name in self.scenes]

    def _official(self, name: str) -> Path:
        """One of ScanNet's own lists: the copy in the download, or else the one that Open3D ships."""
        places = [self.root, self.root.resolve().parent]
        if spec := find_spec("open3d"):  # which finds it without the seconds that importing takes
            places.append(
                Path(spec.origin or "").with_name("_ml3d") / "datasets/_resources/scannet"
            )
        for place in places:
            if (place / name).exists():
                return place / name
        raise InputError(f"{self.root} lacks ScanNet's {name}: put it there, or install Open3D")

    def missing(self, split: str) -> str:
        if split == "test" and not self.tests_on_validation:
            return (
                "download scans_test, or score the validation scenes with --dataset.test_split val"
            )
        return "none of its scenes is in that split's official list"

    def reading(self) -> dict[str, Any]:
        return {"align": self.settings.align}

    def scan_folders(self) -> list[Path]:
        return sorted(
            {scene.parents[_file(scene, MESH).exists()] for scene in self.scenes.values()}
        )

    def sources_of(self, path: Path) -> list[Path]:
        files = (_file(path, ending) for ending in (MESH, LABELS, META, SEGMENTS, OBJECTS, *ARRAYS))
        return [file for file in files if file.exists()]

    def read(self, path: Path) -> Scan:
        is_raw = _file(path, MESH).exists()
        if self.is_200 and not is_raw:
            raise InputError(
                f"{_file(path, ARRAYS[0])} has only NYU40 labels: ScanNet200 needs the raw download"
            )
        scan = self._read_raw(path) if is_raw else _read_arrays(path)
        scan.up, scan.unit = "z", 1.0
        if scan.labels is not None:
            if not self.is_200:
                _check_version(path, scan.labels)
            table = np.full(max(scan.labels.max(), *self.classes) + 1, -1, np.int32)
            table[list(self.classes)] = range(len(self.classes))
            scan.labels = table[scan.labels]
            if scan.instances is not None:
                structure = [self.class_names.index(name) for name in STRUCTURE]
                scan.instances[np.isin(scan.labels, structure)] = -1
        return scan

    def _read_raw(self, scene: Path) -> Scan:
        """Labels are still the benchmark's ids."""
        scan = read_scan(_file(scene, MESH))
        columns: dict[str, Any] = {}
        if (path := _file(scene, SEGMENTS)).exists():
            with reading(path):
                columns["superpoints"] = np.array(
                    json.loads(path.read_bytes())["segIndices"], np.int32
                )
            if (objects := _file(scene, OBJECTS)).exists():
                ids = category_ids(self._official(CATEGORIES), "id" if self.is_200 else "nyu40id")
                found = _objects(objects, columns["superpoints"], ids)
                columns["instances"], columns["labels"] = found
        if (path := _file(scene, LABELS)).exists():
            if not self.is_200:
                columns["labels"] = read_scan(path).labels
            elif "labels" not in columns:
                raise InputError(
                    f"ScanNet200's labels come from {_file(scene, OBJECTS)} and"
                    f" {_file(scene, SEGMENTS).name}: download both"
                )
        if self.settings.align and (matrix := _alignment(_file(scene, META))) is not None:
            columns["points"] = (scan.points @ matrix[:3, :3].T + matrix[:3, 3]).astype(np.float32)
        return Scan(**vars(scan) | columns)

    def submit(self, predictions: Sequence[Path]) -> list[Path]:
        return write_submission(
            predictions, {name: number for number, name in self.classes.items()}
        )


def _file(scene: Path, ending: str) -> Path:
    return scene.with_name(scene.name + ending)


def _check_version(scene: Path, labels: Int[np.ndarray, "N"]) -> None:
    if len(strays := np.setdiff1d(labels[(labels > 40) | (labels < 0)], STRAY_IDS)):
        raise InputError(
            f"{scene} has the label {strays[-1]}, which is no NYU40 id: this is ScanNet v1."
            " Download v2"
        )


def _objects(
    path: Path, segments: Int[np.ndarray, "N"], class_ids: Mapping[str, int]
) -> tuple[Int32[np.ndarray, "N"], Int32[np.ndarray, "N"]]:
    """Each vertex's object and its class's id. A segment that is listed twice goes to the later."""
    ids, position = np.unique(segments, return_inverse=True)
    found = np.full((len(ids), 2), [-1, 0], np.int32)
    with reading(path):
        for group in json.loads(path.read_bytes())["segGroups"]:
            found[np.isin(ids, group["segments"])] = (
                group["objectId"],
                class_ids.get(group["label"], 0),
            )
    return found[position, 0], found[position, 1]


def _alignment(path: Path) -> Float[np.ndarray, "4 4"] | None:
    with reading(path):
        found = re.search(r"axisAlignment\s*=(.*)", path.read_text()) if path.exists() else None
        return np.array(found[1].split(), float).reshape(4, 4) if found else None


def _read_arrays(scene: Path) -> Scan:
    arrays = []
    for ending in ARRAYS:
        with reading(path := _file(scene, ending)):
            arrays.append(np.load(path) if path.exists() else None)
    vertices, labels, instances = arrays
    with reading(_file(scene, ARRAYS[0])):
        assert vertices is not None
        return Scan(
            points=vertices[:, :3],
            colors=vertices[:, 3:6] / 255,
            labels=labels,
            instances=None if instances is None else instances.astype(np.int64) - 1,  # 0 is none
            name=str(_file(scene, ARRAYS[0])),
        )
