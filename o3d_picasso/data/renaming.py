"""Carries labels from one list of classes to another, by name."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from o3d_picasso.data.labels import matching_labels
from o3d_picasso.errors import InputError
from o3d_picasso.io import Scan
from o3d_picasso.io.formats import reading
from o3d_picasso.io.palette import class_names_of


def parse_renames(words: Sequence[str]) -> dict[str, str]:
    """From words such as `shelf=storage`, or files with one on each line. The keys are in lower case.

    `shelf=` leaves that class out. A label that has no name goes by its number, as in `255=`.
    """
    renames = {}
    for word in words:
        if "=" in word or not Path(word).exists():
            pairs = word.split(",") if word.count("=") > 1 else [word]
        else:
            with reading(path := Path(word)):
                pairs = path.read_text(encoding="utf-8-sig").splitlines()
        for pair in filter(None, (pair.partition("#")[0].strip() for pair in pairs)):
            old, sign, new = (part.strip() for part in pair.partition("="))
            if not old or not sign:
                raise InputError(
                    f"--map takes pairs such as shelf=storage, or a file of them, and not {pair!r}"
                )
            renames[f"class {old}" if old.isdecimal() else old.casefold()] = new
    return renames


def renamed(names: Sequence[str], renames: Mapping[str, str]) -> list[str]:
    return [renames.get(name.casefold(), name) for name in names]


def in_classes(scan: Scan, names: Sequence[str], renames: Mapping[str, str] | None = None) -> Scan:
    """`scan` with the labels of `names`. Those of its classes that they lack become -1."""
    own = renamed(class_names_of(scan), renames or {})
    matches = matching_labels(own, names)
    table = np.array([*(matches.get(label, -1) for label in range(len(own))), -1], np.int32)
    labels, face_labels = (
        None if old is None else table[old.clip(min=-1)] for old in (scan.labels, scan.face_labels)
    )
    return replace(scan, labels=labels, face_labels=face_labels, class_names=tuple(names))
