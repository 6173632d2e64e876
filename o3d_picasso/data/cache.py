"""Prepared scans on disk.

An entry's folder is named for its source and options, and its file for the state of that source.
So a changed source replaces its entry. An entry is a zip, whose checksums reveal any damage.
"""

import hashlib
import inspect
import json
from pathlib import Path
from typing import Any

import numpy as np

import cupy_kernels
from o3d_picasso.data.prepare import Prepared
from o3d_picasso.data.summary import Summary
from o3d_picasso.errors import InputError
from o3d_picasso.io import Scan, replacing

PREPARING = ("ops", "io", "rooms", "data")  # the packages whose code decides an entry
SOURCES = (".py", ".pth", ".csv")
MAPS = ("source", "facing", "interiors", "storeys")  # the arrays of a `Prepared`
ATTRIBUTE = "attribute "  # starts the names of those arrays in an entry


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


def code_digest(*classes: type) -> str:
    """Of the code that reads and prepares scans: the kernels and so on, and that of `classes`."""
    package = Path(__file__).parents[1]
    folders = [Path(cupy_kernels.__file__).parent, *(package / name for name in PREPARING)]
    sources = sorted(
        path for folder in folders for path in folder.rglob("*") if path.suffix in SOURCES
    )
    modules = {inspect.getmodule(base) for each in classes for base in each.__mro__}
    sources += sorted(Path(path) for each in modules if (path := getattr(each, "__file__", None)))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def entry_for(root: Path, key: Any, version: Any) -> Path:
    """Where a scan is kept. `key` says which scan and options, and `version` what may change."""
    return root / _digest(key) / f"{_digest(version)}.npz"


def store(entry: Path, prepared: Prepared, summary: Summary) -> None:
    arrays = {key: a for key, a in vars(prepared.scan).items() if isinstance(a, np.ndarray)}
    arrays |= {ATTRIBUTE + name: column for name, column in prepared.scan.attributes.items()}
    arrays |= {key: array for key in MAPS if (array := getattr(prepared, key)) is not None}
    with replacing(entry) as file:
        np.savez(file, summary=json.dumps(vars(summary)).encode(), allow_pickle=False, **arrays)
    for outdated in set(entry.parent.glob("*.npz")) - {entry}:
        outdated.unlink(missing_ok=True)


def fetch(entry: Path) -> tuple[Prepared, Summary] | None:
    """None if the entry is missing or damaged."""
    try:
        with entry.open("rb") as file:
            arrays = dict(np.load(file))
        summary = Summary(**json.loads(arrays.pop("summary").item()))
        maps = {key: arrays.pop(key) for key in MAPS if key in arrays}
        keys = [key for key in arrays if key.startswith(ATTRIBUTE)]
        attributes = {key.removeprefix(ATTRIBUTE): arrays.pop(key) for key in keys}
        scan = Scan(**arrays, attributes=attributes, name=summary.name)
        return Prepared(scan, **maps), summary
    except Exception:  # the zip reader raises whatever the damage leads it into
        return None


def load(entry: Path) -> Prepared:
    if not (found := fetch(entry)):
        raise InputError(
            f"{entry} was removed or damaged during the run: start it again to continue"
        )
    return found[0]
