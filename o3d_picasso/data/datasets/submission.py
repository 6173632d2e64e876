"""Zip files for ScanNet's semantic and instance benchmarks."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
from jaxtyping import Int

from o3d_picasso.io import Scan, read_scan, replacing

Members = Iterator[tuple[str, bytes]]


def write_submission(predictions: Sequence[Path], ids: Mapping[str, int]) -> list[Path]:
    """From saved predictions, into their folder. `ids` has each class's id in the benchmark."""
    kinds: dict[str, Callable[[Path, Scan, Sequence[int]], Members]] = {"semantic": _semantic}
    if read_scan(predictions[0]).instances is not None:
        kinds["instance"] = _instance
    targets = [predictions[0].with_name(f"submission_{kind}.zip") for kind in kinds]
    for target, members in zip(targets, kinds.values(), strict=True):
        with (
            replacing(target) as file,
            ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as archive,
        ):
            for path in predictions:
                scan = read_scan(path)
                for name, content in members(path, scan, [ids[each] for each in scan.class_names]):
                    archive.writestr(name, content)
    return targets


def _semantic(path: Path, scan: Scan, ids: Sequence[int]) -> Members:
    yield f"{path.stem}.txt", _lines(scan.scored_labels(), [*ids, 0])  # the last is for -1


def _instance(path: Path, scan: Scan, ids: Sequence[int]) -> Members:
    lines = []
    for entry in json.loads(path.with_suffix(".json").read_bytes()):
        mask = f"predicted_masks/{path.stem}_{entry['instance']:03}.txt"
        lines.append(f"{mask} {ids[entry['label']]} {entry['confidence']}\n")
        yield mask, _lines(np.equal(scan.instances, entry["instance"]).view(np.uint8), [0, 1])  # type: ignore[arg-type]
    yield f"{path.stem}.txt", "".join(lines).encode()


def _lines(index: Int[np.ndarray, "N"], values: Sequence[int]) -> bytes:
    return np.array([b"%d\n" % value for value in values])[index].tobytes().replace(b"\0", b"")
