"""`o3d-picasso view`."""

from argparse import Namespace
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from o3d_picasso.cli.sources import SPLITS, Scans, class_list, find, listed_classes, truth_for
from o3d_picasso.console import say, warn
from o3d_picasso.data.labels import matching_labels
from o3d_picasso.data.renaming import in_classes, parse_renames, renamed
from o3d_picasso.errors import InputError
from o3d_picasso.io import Scan, read_classes, replacing
from o3d_picasso.io.palette import class_names_of
from o3d_picasso.options import suggestion
from o3d_picasso.vis.corrections import Corrections, check_target
from o3d_picasso.vis.display import require_window
from o3d_picasso.vis.layers import Layers, layers_of

PICTURED = ("colour", "classes", "instances", "errors")


def run(flags: Namespace) -> int:
    if (flags.size or flags.camera) and not flags.png:
        raise InputError("--size and --camera are for a picture: add --png picture.png")
    scans, renames = find(flags.path, flags), parse_renames(flags.map)
    if flags.scan:
        if flags.scan not in scans:
            raise InputError(
                f"{flags.path} has no scan {flags.scan}. {suggestion(flags.scan, list(scans))}"
            )
        scans = {flags.scan: scans[flags.scan]}
    truths = find(flags.truth, flags) if flags.truth else {}

    def layers(name: str) -> Layers:
        truth = truth_for(name, truths, flags.truth, any_will_do=True) if truths else None
        if truths and truth is None:
            raise InputError(f"--truth {flags.truth} has no scan named {name}")
        return layers_of(scans[name](), truth, renames)

    if flags.png:
        _save(layers(next(iter(scans))), flags)
    elif flags.edit:
        _edit(scans, flags.edit, renames)
    elif flags.ml:
        from o3d_picasso.open3d_ml.visualizer import MOST_SCANS, Visualizer

        shown = islice(scans.items(), MOST_SCANS)
        Visualizer().visualize_scans(replace(read(), name=name) for name, read in shown)
    else:
        from o3d_picasso.vis.viewer import Viewer

        require_window()
        Viewer({name: partial(layers, name) for name in scans}, *(flags.layers or [])[:1]).run()
    return 0


def _save(layers: Layers, flags: Namespace) -> None:
    from o3d_picasso.vis.picture import save_picture

    if flags.png.suffix.lower() != ".png":
        raise InputError(f"--png {flags.png} must end in .png")
    names = flags.layers or [name for name in PICTURED if name in layers]
    for name in set(names) - set(layers):
        raise InputError(f"this scan has no layer {name}. It has {', '.join(layers)}")
    save_picture(
        flags.png, {name: layers[name]() for name in names}, flags.size, flags.camera or "corner"
    )
    say(f"Picture: {flags.png}")


def _edit(scans: Scans, folder: Path, renames: Mapping[str, str]) -> None:
    from o3d_picasso.vis.editor import Editor

    if folder.is_file() or (folder.suffix.lower() == ".ply" and not folder.is_dir()):
        raise InputError(f"--edit {folder} must be a folder, such as my_scans/train")
    require_window()

    def opened(name: str) -> Corrections:
        return open_for_correcting(scans[name](), folder / f"{name}.ply", renames)

    Editor({name: partial(opened, name) for name in scans}).run()


def open_for_correcting(scan: Scan, target: Path, renames: Mapping[str, str]) -> Corrections:
    """In the classes of the data set that `target` is in. One that lists none gets the scan's."""
    if earlier := check_target(target, scan):
        say(f"Continuing from {target}")
        scan, renames = earlier, {}
    listing = class_list(target.parent)
    if listing and not scan.class_names:  # then its labels are those of the list
        scan = replace(scan, class_names=listed_classes(listing))
    own = renamed(class_names_of(scan), renames)
    names = list(read_classes(listing).values() if listing else dict.fromkeys(filter(None, own)))
    if not names:
        raise InputError(
            f"{scan.name} has no classes: list them in classes.txt, in {target.parent}"
        )
    split = next((place for place in target.parents[:2] if place.name.lower() in SPLITS), None)
    if split and not listing:
        with replacing(split.parent / "classes.txt") as file:
            file.write("".join(f"{label} {name}\n" for label, name in enumerate(names)).encode())
    labels, known = scan.vertex_labels(), matching_labels(own, names)
    if lost := [own[i] for i in np.unique(labels[labels >= 0]) if own[i] and i not in known]:
        warn(f"{listing} lacks {', '.join(lost)}: those start with no label. --map renames them.")
    work = Corrections(in_classes(scan, names, renames), target)
    if not work.is_saved:
        say(f"Unsaved corrections of {scan.name} have been restored.")
    return work
