"""Modelled furniture, from Sweet Home 3D's libraries.

`library.csv` lists the models that are used. Their classes are model-labelled from their names.
"""

import csv
import re
from dataclasses import dataclass
from functools import cache, cached_property
from io import BytesIO
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np
from jaxtyping import Float, Float32
from numpy.random import Generator

from o3d_picasso.errors import InputError
from o3d_picasso.rooms.solids import SPACING, Surface, Thing

CATALOGUE = "PluginFurnitureCatalog.properties"
MODELLED = 0.55  # the share of furniture that comes from the library, where it has that kind
SWELLING = 0.03  # metres that scanning adds to a model's size
MOST_SAMPLES = 400_000
ANY = (0.0, np.inf)

Range = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Model:
    name: str  # of its class
    archive: Path
    member: str
    size: Float[np.ndarray, "3"]  # width, depth and height, in metres
    elevation: float  # above the floor, if it hangs
    rotation: Float[np.ndarray, "3 3"]

    @cached_property
    def points(self) -> Float32[np.ndarray, "N 3"]:
        """Its surface, standing at the origin with its front towards +y."""
        import trimesh  # slow to import

        with ZipFile(self.archive) as archive:
            file = BytesIO(archive.read(self.member))
        mesh = trimesh.load_mesh(file, "obj", process=False, skip_materials=True)
        # The models have y up and their front towards +z.
        vertices = (mesh.vertices @ self.rotation.T)[:, [0, 2, 1]] * [-1, 1, 1]
        share = (vertices - vertices.min(0)) / np.ptp(vertices, axis=0) - [0.5, 0.5, 0]
        mesh = trimesh.Trimesh(share * (self.size - SWELLING).clip(0.01), mesh.faces, process=False)
        count = min(int(5 * mesh.area / SPACING**2) + 100, MOST_SAMPLES)
        points = trimesh.sample.sample_surface(mesh, count, seed=0)[0].astype(np.float32)
        cells = np.floor(points / SPACING).astype(np.int64) @ [1 << 40, 1 << 20, 1]
        return points[np.unique(cells, return_index=True)[1]]


@dataclass(frozen=True)
class Library:
    models: tuple[Model, ...] = ()

    def pick(
        self,
        rng: Generator,
        name: str,
        width: Range = ANY,
        height: Range = ANY,
        elevation: Range = (0, 0.3),
    ) -> Thing | None:
        """A stretched model of the class `name` and of such a size; None leaves it to the caller."""
        low, high = np.transpose([width, height, elevation])
        fitting = [
            model
            for model in self.models
            if model.name == name
            and all(low <= (sizes := (max(model.size[:2]), model.size[2], model.elevation)))
            and all(sizes <= high)
        ]
        if not fitting or rng.random() > MODELLED:
            return None
        model = fitting[rng.integers(len(fitting))]
        scales = 1 + rng.uniform(-1, 1, 3) * [0.15, 0.12, 0.08]
        scales[0] *= rng.choice([-1, 1])
        return Thing(name, [Surface(model.points, np.diag(scales)).moved(z=model.elevation)])


@cache
def read_library(folder: Path) -> Library:
    """The listed models in the `.sh3f` files of `folder`."""
    with Path(__file__).with_name("library.csv").open() as file:
        classes = {row["model"]: row["class"] for row in csv.DictReader(file)}
    models = [
        Model(
            classes[entry["model"]],
            path,
            entry["model"].lstrip("/"),
            np.array([entry["width"], entry["depth"], entry["height"]], float) / 100,
            float(entry.get("elevation", 0)) / 100,
            np.array(entry.get("modelRotation", "1 0 0 0 1 0 0 0 1").split(), float).reshape(3, 3),
        )
        for path in sorted(folder.glob("*.sh3f"))
        for entry in _catalogue(path)
        if entry.get("model") in classes
    ]
    if not models:
        raise InputError(
            f"{folder} holds none of Sweet Home 3D's furniture libraries (*.sh3f):"
            " install them with sudo apt-get install sweethome3d-furniture"
        )
    return Library(tuple(models))


def _catalogue(path: Path) -> list[dict[str, str]]:
    try:
        with ZipFile(path) as archive:
            text = archive.read(CATALOGUE).decode("latin-1")
    except (BadZipFile, KeyError):
        raise InputError(f"{path} is damaged, or is not a furniture library") from None
    entries: dict[str, dict[str, str]] = {}
    for key, number, value in re.findall(r"(?m)^(\w+)#(\d+)=(.*?)\s*$", text):
        entries.setdefault(number, {})[key] = value
    return list(entries.values())
