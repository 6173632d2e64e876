"""Finds the labelled scans that `view`, `report`, `export` and `evaluate` are given."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from o3d_picasso.data.datasets.scan_folder import FOLDERS
from o3d_picasso.errors import InputError
from o3d_picasso.io import Scan, read_classes, read_scan, scans_in
from o3d_picasso.io.palette import MOST_CLASSES

Scans = dict[str, Callable[[], Scan]]
SPLITS = {name for names in FOLDERS.values() for name in names}


def read_labelled(path: Path, flags: Namespace, names: tuple[str, ...] | None = None) -> Scan:
    """A file with no class names of its own takes `names`, or else those of its data set."""
    if path.is_dir():
        raise InputError(f"{path} is a folder: name one scan in it")
    scan = read_scan(path, flags.units, flags.up, flags.columns)
    return scan if scan.class_names else replace(scan, class_names=names or listed_classes(path))


def find(path: Path, flags: Namespace) -> Scans:
    """A file, a download of ScanNet or S3DIS, or any folder of scans; by their names."""
    if not path.is_dir():
        return {path.stem: partial(read_labelled, path, flags)}
    if scans := _benchmark(path):
        return scans
    # Of room.ply and the room.csv or room.glb that were made from it, the PLY counts.
    files = sorted(scans_in(path), key=lambda file: file.suffix.lower() == ".ply")
    if not files:
        raise InputError(f"{path} holds no scans")
    named = {file.relative_to(path).with_suffix("").as_posix(): file for file in files}
    names = listed_classes(path)
    return {name: partial(read_labelled, named[name], flags, names) for name in sorted(named)}


def truth_for(name: str, truths: Scans, place: Path, any_will_do: bool) -> Scan | None:
    """The scan of that name among `truths`, at any depth and from the test split if there are two."""
    matches = [key for key in truths if f"/{key}".endswith(f"/{name}") or name.endswith(f"/{key}")]
    matches = [key for key in matches if key == name] or matches
    matches = [key for key in matches if key.startswith("test/")] or matches
    matches = list(truths) if any_will_do and len(truths) == 1 else matches
    if len(matches) > 1:
        raise InputError(f"--truth {place} has {len(matches)} scans named {name}")
    return truths[matches[0]]() if matches else None


def class_list(path: Path) -> Path | None:
    """The classes.txt of the data set that holds `path`."""
    places = [path.resolve(), *path.resolve().parents]
    roots = [place.parent for place in places if place.name.lower() in SPLITS]
    for folder in places[1 if path.is_file() else 0], *roots:
        for listing in folder.glob("[Cc][Ll][Aa][Ss][Ss][Ee][Ss].[Tt][Xx][Tt]"):
            return listing
    return None


def listed_classes(path: Path) -> tuple[str, ...]:
    """The names in that list by label, with "class 7" and so on in any gaps."""
    classes = read_classes(listing) if (listing := class_list(path)) else {}
    count = min(max(classes, default=-1) + 1, MOST_CLASSES)
    return tuple(classes.get(label, f"class {label}") for label in range(count))


def _benchmark(folder: Path) -> Scans:
    signs = {
        "ScannetMesh": (
            "scans*/scene*/*_vh_clean_2.ply",
            "scene*/*_vh_clean_2.ply",
            "scene*_vert.npy",
        ),
        "S3DISMesh": ("Area_*/*/Annotations", "Stanford3dDataset*/Area_*", "original_pkl"),
    }
    for kind, patterns in signs.items():
        if any(any(folder.glob(pattern)) for pattern in patterns):
            from o3d_picasso.data.datasets import open_dataset

            data = open_dataset({"name": kind, "dataset_path": folder})
            return {data.name_of(path): partial(data.checked, path) for path in data.split("all")}
    return {}
