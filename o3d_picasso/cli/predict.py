"""`o3d-picasso predict`."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from o3d_picasso import inference, ops, registry
from o3d_picasso.console import report_error, say, warn
from o3d_picasso.errors import InputError
from o3d_picasso.inference.checkpoint import starter
from o3d_picasso.inference.device import choose_device
from o3d_picasso.inference.result import check_replaceable
from o3d_picasso.io import read_scan, scans_in
from o3d_picasso.io.formats import READERS


def run(flags: Namespace) -> int:
    """A scan that fails does not stop the others."""
    jobs = plan(flags.scans, flags.output)
    ops.keep_freed_memory()
    if flags.network:
        registry.import_source(flags.network)
    weights = flags.ckpt_path or flags.model
    segmenter = inference.load(weights, choose_device(flags.device))
    for target in () if flags.force else jobs.values():
        check_replaceable(target, segmenter.model.task == "instances")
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
        scan = read_scan(source, flags.units, flags.up)
        given = {key: vars(flags)[key] for key in ("votes", "memory", "min_confidence")}
        result = segmenter.predict(scan, **{k: v for k, v in given.items() if v is not None})
        result.save(target, force=flags.force)
    except (InputError, OSError) as error:
        report_error(error)
    except MemoryError:
        report_error(f"{source} needs more memory than this machine has: try a lower --memory")
    except Exception as error:  # whatever it is, the other scans are still wanted
        report_error(f"{source} could not be labelled: {type(error).__name__}: {error}")
    else:
        if result.pose:
            say(f"{source} is taken to be {result.pose}.")
        say(f"{target}: {describe(result)}")
        return True
    return False


def plan(scans: Sequence[Path], output: str) -> dict[Path, Path]:
    """Where each scan's result goes. No two go to one place, and none over an input."""
    names: dict[Path, Path] = {}
    for path in scans:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        found = (
            {each: each.relative_to(path) for each in scans_in(path)}
            if path.is_dir()
            else {path: Path(path.name)}
        )
        if not found:
            raise InputError(f"{path} holds no scans: the formats are {' '.join(READERS)}")
        names |= found
    place = Path(output)
    if place.is_dir() or output.endswith("/") or place.suffix.lower() not in READERS:
        if place.is_file():
            raise InputError(f"-o {output} must be a folder, or end in .ply")
        jobs = {source: place / name.with_suffix(".ply") for source, name in names.items()}
    elif place.suffix.lower() != ".ply":
        raise InputError(
            f"-o {output} must end in .ply, or be a folder: results are written as PLY"
        )
    elif len(names) > 1:
        raise InputError(f"-o {output} must be a folder, since there are {len(names)} scans")
    else:
        jobs = dict.fromkeys(names, place)

    inputs, taken = {_identity(source) for source in jobs}, dict[Path, Path]()
    for source, target in jobs.items():
        if target.exists() and _identity(target) in inputs:
            raise InputError(f"{target} is an input, which is never overwritten: choose another -o")
        if (other := taken.setdefault(target, source)) != source:
            raise InputError(f"{other} and {source} would both be written to {target}: rename one")
    return jobs


def _identity(path: Path) -> tuple[int, int]:
    state = path.stat()
    return state.st_dev, state.st_ino


def describe(result: inference.Result) -> str:
    names = result.class_names
    if result.instance_labels is not None:
        counts = np.bincount(result.instance_labels, minlength=len(names))
        parts = [
            f"{counts[label]} {names[label]}" for label in np.argsort(-counts) if counts[label]
        ]
    else:
        shares = np.bincount(result.labels + 1, minlength=len(names) + 1)[1:] / len(result.labels)
        parts = [f"{shares[i]:.0%} {names[i]}" for i in np.argsort(-shares) if shares[i] >= 0.005]
    return f"{len(result.labels):,} vertices; {', '.join(parts) or 'no instances'}"
