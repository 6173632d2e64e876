"""Prepared scans on disk.

An entry's folder is named for its source and options, and its file for the state of that source.
So a changed source replaces its entry. An entry is a zip, whose checksums reveal any damage.
"""

import hashlib
import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from o3d_picasso.errors import InputError
from o3d_picasso.io import Scan, replacing
from o3d_picasso.transforms.prepare import Prepared
from o3d_picasso.transforms.summary import Summary


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


@cache
def _code_digest() -> str:
    """Any release may prepare scans differently."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def entry_for(root: Path, key: Any, sources: Iterable[Path]) -> Path:
    states = [(str(path.resolve()), path.stat()) for path in sources]
    stamps = [(path, state.st_size, state.st_mtime_ns, state.st_ctime_ns) for path, state in states]
    return root / _digest(key) / f"{_digest([_code_digest(), stamps])}.npz"


def store(entry: Path, prepared: Prepared, summary: Summary) -> None:
    arrays = {key: a for key, a in vars(prepared.scan).items() if isinstance(a, np.ndarray)}
    arrays |= {"source": prepared.source, "facing": prepared.facing}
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
        source, facing = arrays.pop("source"), arrays.pop("facing")
        return Prepared(Scan(**arrays, name=summary.name), source, facing), summary
    except Exception:  # the zip reader raises whatever the damage leads it into
        return None


def load(entry: Path) -> Prepared:
    if not (found := fetch(entry)):
        raise InputError(
            f"{entry} was removed or damaged during the run: start it again to continue"
        )
    return found[0]
