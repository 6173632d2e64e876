"""S3DIS, as downloaded or as Open3D-ML's conversion leaves it."""

import pickle
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from jaxtyping import Float64
from pydantic import Field

from o3d_picasso import ops
from o3d_picasso.console import warn
from o3d_picasso.data.datasets.base import DatasetSettings, ScanDataset
from o3d_picasso.errors import InputError
from o3d_picasso.io import Scan, read_scan, scans_in
from o3d_picasso.io.formats import reading
from o3d_picasso.io.text import table

AREAS = range(1, 7)
ROOMS = 272
CLASS_NAMES = (
    *("ceiling", "floor", "wall", "beam", "column", "window", "door"),
    *("table", "chair", "sofa", "bookcase", "board", "clutter"),
)
COLUMNS = 6
LABEL_REACH = 0.12  # metres from a mesh's vertex to the point that labels it
STRAY = re.compile(rb"[^-+.\de \t\r\n]+")


@dataclass(frozen=True)
class S3DISSettings(DatasetSettings):
    test_area_idx: Annotated[int, Field(ge=AREAS[0], le=AREAS[-1])] = 5
    mesh_path: str | None = None


class S3DISMesh(ScanDataset):
    """A room's path is its `Annotations` folder, or else its file in `original_pkl`."""

    Settings = S3DISSettings
    settings: S3DISSettings
    expected = "Area_1/office_1/Annotations/*.txt, or Open3D-ML's original_pkl/Area_1_office_1.pkl"
    class_names = CLASS_NAMES

    def __init__(self, **given: Any) -> None:
        super().__init__(**given)
        # The raw files come last and so win: they have instances. The zip unpacks into a folder.
        found = [*self.root.glob("original_pkl/Area_[1-6]_*.pkl")]
        found += self.root.glob("Area_[1-6]/*/Annotations")
        releases = sorted({path.parent for path in self.root.glob("Stanford3dDataset*/Area_[1-6]")})
        if not found and len(releases) > 1:
            raise InputError(
                f"{self.root} holds several releases: give one, such as {releases[-1]}"
            )
        if not found and releases:
            found += releases[0].glob("Area_[1-6]/*/Annotations")
        self.rooms = {self.name_of(path): path for path in found if self._own_files(path)}
        if not self.rooms:
            raise InputError(f"{self.root} holds no room of S3DIS: expected {self.expected}")
        if len(self.rooms) < ROOMS:
            warn(f"{self.root} lacks {ROOMS - len(self.rooms)} of S3DIS's {ROOMS} rooms.")
        self.meshes = (
            self._find_meshes(Path(path).expanduser()) if (path := self.settings.mesh_path) else {}
        )

    def name_of(self, path: Path) -> str:
        return path.stem if path.suffix == ".pkl" else "_".join(path.parts[-3:-1])

    def paths(self, split: str) -> list[Path]:
        """There is no validation split: the test area must never serve as one."""
        tested = f"Area_{self.settings.test_area_idx}_"
        names = sorted(name for name in self.rooms if name.startswith(tested) == (split == "test"))
        return [self.rooms[name] for name in names if split != "val"]

    def missing(self, split: str) -> str:
        areas = ", ".join(sorted({name[:6] for name in self.rooms}))
        return f"it holds {areas}, and dataset.test_area_idx is {self.settings.test_area_idx}"

    def reading(self) -> dict[str, Any]:
        return {"mesh_path": self.settings.mesh_path}

    def scan_folders(self) -> list[Path]:
        meshes = {path.parent for path in self.meshes.values()}
        return [
            *{path.parent if path.is_file() else path.parents[1] for path in self.rooms.values()},
            *meshes,
        ]

    def sources_of(self, path: Path) -> list[Path]:
        mesh = self.meshes.get(self.name_of(path))
        return self._own_files(path) + ([mesh] if mesh else [])

    def read(self, path: Path) -> Scan:
        cloud = _read_pickle(path) if path.is_file() else _read_annotations(self._own_files(path))
        cloud.name = str(path)
        scan = _label_mesh(self.meshes[self.name_of(path)], cloud) if self.meshes else cloud
        return replace(scan, up="z", unit=1.0)

    @staticmethod
    def _own_files(path: Path) -> list[Path]:
        return [path] if path.is_file() else sorted(path.glob("[!.]*_*.txt"))

    def _find_meshes(self, folder: Path) -> dict[str, Path]:
        files = scans_in(folder)
        meshes = {"_".join(path.relative_to(folder).with_suffix("").parts): path for path in files}
        if absent := sorted(set(self.rooms) - set(meshes)):
            raise InputError(
                f"dataset.mesh_path: {folder} lacks {len(absent)} rooms, such as {absent[0]}.ply"
            )
        return meshes


def _read_annotations(files: list[Path]) -> Scan:
    """Each file is an instance, named for its class. Any other, such as stairs, is clutter."""
    parts = [_read_instance(path) for path in files]
    names = [path.stem.rpartition("_")[0].lower() for path in files]
    labels = [CLASS_NAMES.index(name if name in CLASS_NAMES else "clutter") for name in names]
    sizes, rows = [part.shape[1] for part in parts], np.concatenate(parts, 1, dtype=np.float32)
    return Scan(
        points=np.stack(list(rows[:3]), 1),
        colors=np.stack(list(rows[3:] / 255), 1),
        labels=np.array(labels, np.int32).repeat(sizes),
        instances=np.arange(len(files), dtype=np.int32).repeat(sizes),
    )


def _read_instance(path: Path) -> Float64[np.ndarray, "6 N"]:
    with reading(path):
        content = path.read_bytes()
        try:
            return table(content, COLUMNS)
        except ValueError:
            return table(_repaired(content), COLUMNS)


def _repaired(content: bytes) -> bytes:
    """Each release has one file with one stray byte, in place of a space or of a zero."""
    strays = list(STRAY.finditer(content))
    if len(strays) != 1 or len(strays[0][0]) > 3:
        return content
    before, after = content[: strays[0].start()], content[strays[0].end() :]
    line = before.rpartition(b"\n")[2] + b"0" + after.partition(b"\n")[0]
    return before + (b"0" if len(line.split()) == COLUMNS else b" ") + after


class _ArraysOnly(pickle.Unpickler):
    """A pickle may name any function, and these need only NumPy's."""

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in (
            "_reconstruct",
            "_frombuffer",
            "ndarray",
            "dtype",
            "scalar",
        ):
            return super().find_class(module, name)
        raise ValueError(f"it holds {module}.{name}, which Open3D-ML does not put there")


def _read_pickle(path: Path) -> Scan:
    with reading(path), path.open("rb") as file:
        rows = np.asarray(_ArraysOnly(file).load()[0], np.float32)
        rows = rows[~np.isnan(rows).any(1)]
        return Scan(points=rows[:, :3], colors=rows[:, 3:6] / 255, labels=rows[:, 6])


def _label_mesh(path: Path, cloud: Scan) -> Scan:
    mesh = read_scan(path)
    mesh = Scan(mesh.upright().astype(np.float32), mesh.faces, mesh.colors, name=mesh.name)
    cloud, mesh = cloud.select(cloud.finite()), mesh.select(mesh.finite())
    near = ops.knn_search(torch.from_numpy(cloud.points), 1, torch.from_numpy(mesh.points))
    nearest, far = near.sources.numpy(), near.distances.numpy() > LABEL_REACH
    if far.mean() > 0.5:
        raise InputError(
            f"{path} does not lie on the points in {cloud.name}: give it the same origin, axes and units"
        )
    taken = {
        key: column[nearest] for key, column in cloud.columns().items() if key not in mesh.columns()
    }
    for key in taken.keys() & {"labels", "instances"}:
        taken[key][far] = -1
    return mesh.with_columns(taken)
