"""`o3d-picasso predict`."""

import re
from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from o3d_picasso import inference, ops, registry
from o3d_picasso.console import report_error, say, warn
from o3d_picasso.data.pose import find_pose
from o3d_picasso.errors import InputError
from o3d_picasso.inference.checkpoint import starter
from o3d_picasso.inference.device import choose_device
from o3d_picasso.inference.saving import FORMATS, check_format, check_replaceable
from o3d_picasso.inventory.areas import class_shares
from o3d_picasso.io import Scan, read_scan, scans_in
from o3d_picasso.io.formats import READERS
from o3d_picasso.io.writers import is_result

# An output that ends like this is meant as a file. Others, such as results.v2, are folders.
EXTENSION = re.compile(r"(?i)\.([a-z]{2,6}|e57|3ds|3dm|h5)")


def run(flags: Namespace) -> int:
    """A scan that fails does not stop the others."""
    jobs = plan(flags.scans, flags.output, flags.format)
    ops.keep_freed_memory()
    if flags.network:
        registry.import_source(flags.network)
    weights = flags.ckpt_path or flags.model
    segmenter = inference.load(weights, choose_device(flags.device))
    for target in () if flags.force else jobs.values():
        check_replaceable(target, segmenter.model.task == "instances")
    if flags.color == "instances" and segmenter.model.task != "instances":
        raise InputError(
            "--color instances needs a model that finds objects, as --model sstnet does"
        )
    if starter(weights):
        warn(
            f"Using {segmenter.model.name}'s starter weights, which have seen only generated rooms."
            " Fine-tune them for better labels."
        )
    labelled = [_label(segmenter, source, target, flags) for source, target in jobs.items()]
    return 0 if all(labelled) else 1


def _label(segmenter: inference.Segmenter, source: Path, target: Path, flags: Namespace) -> bool:
    """Labels one scan and saves its result, or reports why not."""
    try:
        scan = read_scan(source, flags.units, flags.up, flags.columns)
        given = {key: vars(flags)[key] for key in ("votes", "memory", "min_confidence")}
        result = segmenter.predict(scan, **{k: v for k, v in given.items() if v is not None})
        output = Path(flags.output)
        below = target.parent.relative_to(output) if target != output else ""
        parts = flags.parts and flags.parts / below
        result.save(target, force=flags.force, color=flags.color, parts=parts)
    except (InputError, OSError) as error:
        report_error(error)
    except MemoryError:
        report_error(f"{source} needs more memory than this machine has: try a lower --memory")
    except Exception as error:  # whatever it is, the other scans are still wanted
        report_error(f"{source} could not be labelled: {type(error).__name__}: {error}")
    else:
        if result.pose:
            say(f"{source} is taken to be {result.pose}.")
            _doubt_up(scan)
        say(f"{target}: {describe(result)}")
        return True
    return False


def _doubt_up(scan: Scan) -> None:
    """A stated axis always wins, but many programs write glTF with z up, against its standard."""
    with suppress(InputError):
        if scan.up and (free := find_pose(replace(scan, up=None))).is_room and free.up != scan.up:
            warn(f"{scan.name} looks as if {free.up} were up. If so, give --up={free.up}.")


def plan(scans: Sequence[Path], output: str, kind: str | None = None) -> dict[Path, Path]:
    """Where each scan's result goes. No two go to one place, and none over an input."""
    names: dict[Path, Path] = {}
    for path in scans:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        found = _inputs_in(path, Path(output)) if path.is_dir() else {path: Path(path.name)}
        if not found:
            raise InputError(f"{path} holds no scans: the formats are {' '.join(READERS)}")
        names |= found
    place = Path(output)
    if place.is_dir() or output.endswith("/") or not EXTENSION.fullmatch(place.suffix):
        if place.is_file():
            raise InputError(f"-o {output} must be a folder, or end in one of {' '.join(FORMATS)}")
        suffix = f".{kind or 'ply'}"
        jobs = {source: place / name.with_suffix(suffix) for source, name in names.items()}
    elif place.suffix.lower() not in FORMATS:
        raise InputError(
            f"-o {output} must end in one of {' '.join(FORMATS)}, or in / for a folder"
        )
    elif kind not in (None, place.suffix.lower()[1:]):
        raise InputError(f"-o {output} is not in --format {kind}, which is for a folder of results")
    elif len(names) > 1:
        raise InputError(f"-o {output} must be a folder, since there are {len(names)} scans")
    else:
        jobs = dict.fromkeys(names, place)

    inputs, taken = {_identity(source) for source in jobs}, dict[Path, Path]()
    for source, target in jobs.items():
        check_format(target)
        if target.exists() and _identity(target) in inputs:
            raise InputError(f"{target} is an input, which is never overwritten: choose another -o")
        if (other := taken.setdefault(target, source)) != source:
            raise InputError(f"{other} and {source} would both be written to {target}: rename one")
    return jobs


def _inputs_in(folder: Path, output: Path) -> dict[Path, Path]:
    """Its scans and their names within it, but for earlier results in an `output` folder there."""
    return {
        each: each.relative_to(folder)
        for each in scans_in(folder)
        if not (folder.resolve() in output.resolve().parents and _is_result_in(output, each))
    }


def _is_result_in(output: Path, file: Path) -> bool:
    return file.resolve().is_relative_to(output.resolve()) and is_result(file)


def _identity(path: Path) -> tuple[int, int]:
    state = path.stat()
    return state.st_dev, state.st_ino


def describe(result: inference.Result) -> str:
    """The number of each class's objects, or else each class's share of the surface."""
    names = result.class_names
    if result.instance_labels is not None:
        counts = np.bincount(result.instance_labels, minlength=len(names))
        parts = [
            f"{counts[label]} {names[label]}" for label in np.argsort(-counts) if counts[label]
        ]
    else:
        shares = class_shares(result.on())
        parts = [f"{shares[i]:.0%} {names[i]}" for i in np.argsort(-shares) if shares[i] >= 0.005]
        parts[:1] = [f"by area, {part}" for part in parts[:1]]
    doubtful = f"; {result.unlisted} more are below --min_confidence" * bool(result.unlisted)
    return f"{len(result.labels):,} vertices; {', '.join(parts) or 'no instances'}{doubtful}"
