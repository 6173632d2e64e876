"""Turns the numbers in a file into labels: the classes 0, 1, 2, ..., and -1 for none."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Int32

from o3d_picasso.errors import InputError
from o3d_picasso.io import Scan

STRAY = 0.02  # the share of a class's vertices that may have been left out of its objects


def renumbered(scan: Scan, labels: Mapping[int, int], advice: str) -> Scan:
    """`scan` with each id replaced by its label. -1 stays, and any other id is an error."""
    ids, new = np.array(sorted({-1: -1, **labels}.items()), np.int64).T
    changes = {}
    for key in "labels", "face_labels":
        if (old := getattr(scan, key)) is not None:
            position = np.searchsorted(ids, old).clip(max=len(ids) - 1)
            if len(strays := old[ids[position] != old]):
                number = strays[0]
                name = (
                    f" ({scan.class_names[number]})" if 0 <= number < len(scan.class_names) else ""
                )
                raise InputError(f"{scan.name} has the label {number}{name}, but {advice}")
            changes[key] = new[position]
    return replace(scan, **changes)


def matching_labels(ours: Sequence[str], theirs: Sequence[str]) -> dict[int, int]:
    """For each of our labels, that of the class of the same name among theirs, if there is one."""
    known = {name.casefold(): label for label, name in enumerate(theirs)}
    exact = {name: label for label, name in enumerate(theirs)}
    return {
        label: exact.get(name, known[name.casefold()])
        for label, name in enumerate(ours)
        if name.casefold() in known
    }


def zero_is_no_instance(labels: Int32[np.ndarray, "N"], instances: Int32[np.ndarray, "N"]) -> bool:
    """Whether a scan gives the id 0, and not -1, to what is no object."""
    if instances.min() != 0:
        return False
    labels, instances = labels[labels >= 0], instances[labels >= 0]
    if not (instances == 0).any():
        return bool(len(labels))  # only what has no label has it
    sizes = np.bincount(labels)
    zeros = np.bincount(labels[instances == 0], minlength=len(sizes))
    has_others = zeros < sizes
    if has_others.any() and (zeros > STRAY * sizes)[has_others].all():
        return False  # every class counts its own objects from 0
    if np.count_nonzero(zeros) > 1:
        return True  # no object has several classes
    # It is the first object, unless it is a whole class and the largest part, as a floor is.
    largest = np.unique(instances, return_counts=True)[1].max()
    return bool(not has_others[zeros.argmax()] and zeros.max() == largest and has_others.any())
