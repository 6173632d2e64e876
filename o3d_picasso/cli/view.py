"""`o3d-picasso view`."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from o3d_picasso.console import say
from o3d_picasso.data.datasets.scan_folder import FOLDERS
from o3d_picasso.errors import InputError
from o3d_picasso.io import Scan, read_class_names, read_scan, scans_in
from o3d_picasso.options import suggestion
from o3d_picasso.vis.display import require_window
from o3d_picasso.vis.layers import Layers, layers_of

Scans = dict[str, Callable[[], Scan]]
PICTURED = ("colour", "classes", "instances", "errors")


def run(flags: Namespace) -> int:
    scans = find(flags.path, flags)
    if flags.scan:
        if flags.scan not in scans:
            raise InputError(
                f"{flags.path} has no scan {flags.scan}. {suggestion(flags.scan, list(scans))}"
            )
        scans = {flags.scan: scans[flags.scan]}
    truths = find(flags.truth, flags) if flags.truth else {}

    def layers(name: str) -> Layers:
        matches = [key for key in truths if f"/{key}".endswith(f"/{name}") or len(truths) == 1]
        matches = [key for key in matches if key.startswith("test/")] or matches
        if truths and len(matches) != 1:
            raise InputError(f"--truth {flags.truth} has {len(matches)} scans named {name}")
        return layers_of(scans[name](), truths[matches[0]]() if truths else None)

    if flags.png:
        _save(layers(next(iter(scans))), flags.layers, flags.png)
    elif flags.ml:
        from o3d_picasso.open3d_ml.visualizer import MOST_SCANS, Visualizer

        shown = islice(scans.items(), MOST_SCANS)
        Visualizer().visualize_scans(replace(read(), name=name) for name, read in shown)
    else:
        from o3d_picasso.vis.viewer import Viewer

        require_window()
        Viewer({name: partial(layers, name) for name in scans}, *(flags.layers or [])[:1]).run()
    return 0


def _save(layers: Layers, names: list[str] | None, path: Path) -> None:
    from o3d_picasso.vis.picture import save_picture

    if path.suffix.lower() != ".png":
        raise InputError(f"--png {path} must end in .png")
    names = names or [name for name in PICTURED if name in layers]
    for name in set(names) - set(layers):
        raise InputError(f"this scan has no layer {name}. It has {', '.join(layers)}")
    save_picture(path, {name: layers[name]() for name in names})
    say(f"Picture: {path}")


def find(path: Path, flags: Namespace) -> Scans:
    """A file, a download of ScanNet or S3DIS, or any folder of scans."""
    read = partial(read_scan, units=flags.units, up=flags.up)
    names = _listed_classes(path)

    def named(file: Path) -> Scan:
        scan = read(file)
        return replace(scan, class_names=scan.class_names or names)

    if not path.is_dir():
        return {path.stem: partial(named, path)}
    if scans := _benchmark(path):
        return scans
    if not (files := scans_in(path)):
        raise InputError(f"{path} holds no scans")
    return {
        file.relative_to(path).with_suffix("").as_posix(): partial(named, file) for file in files
    }


def _listed_classes(path: Path) -> tuple[str, ...]:
    """The names in the classes.txt of the data set that holds `path`, for files that have none."""
    places = [path.resolve(), *path.resolve().parents]
    splits = {name for names in FOLDERS.values() for name in names}
    for folder in places[0], *(place.parent for place in places if place.name.lower() in splits):
        for listing in folder.glob("[Cc][Ll][Aa][Ss][Ss][Ee][Ss].[Tt][Xx][Tt]"):
            return read_class_names(listing)
    return ()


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
