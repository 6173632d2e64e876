"""Cuts a scan that is too large for the memory budget into overlapping tiles, and rejoins instances."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Int

from o3d_picasso.io import Scan
from o3d_picasso.models import Instances

WIDEST_OVERLAP = 0.2  # of a tile's own size, or the tiles of a dense scan would never get smaller
FEWEST_VERTICES = 1000
SAME_INSTANCE = 0.4  # the IoU, where two tiles overlap


@dataclass(frozen=True, eq=False)
class Tile:
    scan: Scan
    index: Int[np.ndarray, "K"]  # of its vertices in the whole scan
    core: Bool[np.ndarray, "K"]  # those that it answers for; every vertex is in one tile's core


def tiles_of(
    scan: Scan,
    fits: Callable[[Scan], bool],
    overlap: float,
    storeys: Int[np.ndarray, "N"] | None = None,
) -> Iterator[Tile]:
    """One storey that fits is its own tile. Others are centred in x and y, like rooms of their own."""
    count = len(scan.points)
    pending = [Tile(scan, np.arange(count), np.ones(count, bool))]
    if storeys is not None:
        masks = (storeys == storey for storey in np.unique(storeys))
        pending = [Tile(scan.select(own), np.flatnonzero(own), own[own]) for own in masks]
    while pending:
        tile = pending.pop()
        if len(tile.index) > FEWEST_VERTICES and tile.core.sum() > 1 and not fits(tile.scan):
            pending += _halves(tile, overlap)
        elif tile.scan is scan:
            yield tile
        else:
            centre = np.median(tile.scan.points, axis=0) * np.array([1, 1, 0], np.float32)
            yield replace(tile, scan=replace(tile.scan, points=tile.scan.points - centre))


def _halves(tile: Tile, overlap: float) -> Iterator[Tile]:
    columns = np.ascontiguousarray(tile.scan.points.T)
    own = columns[:, tile.core]
    along = own.std(1).argmax()
    lower = np.zeros_like(tile.core)
    half = own.shape[1] // 2
    lower[np.flatnonzero(tile.core)[own[along].argpartition(half)[:half]]] = True
    for core in lower, tile.core & ~lower:
        low, high = (end(columns[:, core], 1, keepdims=True) for end in (np.min, np.max))
        margin = min(overlap, WIDEST_OVERLAP * (high - low).max())
        near = ((columns >= low - margin) & (columns <= high + margin)).all(0)
        yield Tile(tile.scan.select(near), tile.index[near], core[near])


def stitch(
    parts: Sequence[tuple[Int[np.ndarray, "K"], Bool[np.ndarray, "K"], Instances]],
) -> Instances:
    """From each tile's index, core and instances. Those that agree in an overlap become one."""
    from scipy import sparse  # slow to import, and most scans are one tile

    count = sum(int(core.sum()) for _, core, _ in parts)
    starts = np.cumsum([0, *(len(found.labels) for *_, found in parts)])
    total = starts[-1]
    pieces = [
        np.where(found.of_vertex < 0, total, found.of_vertex + start)  # `total` means none
        for (*_, found), start in zip(parts, starts, strict=False)
    ]
    piece, owner = np.empty(count, np.int64), np.empty(count, np.int64)
    for number, ((index, core, _), own) in enumerate(zip(parts, pieces, strict=True)):
        piece[index[core]], owner[index[core]] = own[core], number

    links = [np.empty((0, 2), np.int64)]
    for (index, core, _), own in zip(parts, pieces, strict=True):
        for other in np.unique(owner[index[~core]]):
            shared = owner[index] == other
            ours, theirs = own[shared], piece[index[shared]]
            pairs, common = np.unique(ours * (total + 1) + theirs, return_counts=True)
            a, b = np.divmod(pairs, total + 1)
            iou = common / (np.bincount(ours)[a] + np.bincount(theirs)[b] - common)
            links.append(np.column_stack([a, b])[(iou > SAME_INSTANCE) & (a < total) & (b < total)])
    a, b = np.concatenate(links).T
    groups, group = sparse.csgraph.connected_components(
        sparse.coo_array((np.ones(len(a)), (a, b)), (total, total)), directed=False
    )

    sizes = np.bincount(piece, minlength=total + 1)[:total]
    labels, confidences = (
        np.concatenate([getattr(found, key) for *_, found in parts])
        for key in ("labels", "confidences")
    )
    votes = np.zeros((groups, labels.max(initial=0) + 1))
    np.add.at(votes, (group, labels), sizes)
    mean = np.bincount(group, sizes * confidences) / votes.sum(1).clip(min=1)
    return Instances(
        np.append(group, -1)[piece].astype(np.int32),
        votes.argmax(1).astype(np.int32),
        mean.astype(np.float32),
    )
