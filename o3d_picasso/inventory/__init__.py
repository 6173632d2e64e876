"""What a labelled scan holds: its objects with their boxes, and each class's area."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float64

from o3d_picasso.errors import InputError
from o3d_picasso.inventory.areas import is_too_sparse, surface_patches
from o3d_picasso.inventory.boxes import upright_box
from o3d_picasso.inventory.standing import Standing
from o3d_picasso.io.palette import class_names_of
from o3d_picasso.io.parts import NO_LABEL, Groups, members

BOX = ("x", "y", "z", "length", "width", "height", "yaw")
COLUMNS = ("instance", "class", "confidence", *BOX)
NO_AREAS = "The classes' areas are left out: much of this cloud has points over 10 cm apart."


@dataclass(frozen=True, eq=False)
class Inventory:
    """Lengths are in metres, angles in degrees, and areas in square metres."""

    objects: list[dict[str, Any]]  # each has `COLUMNS`, and `storey` where there are several
    areas: list[dict[str, float]]  # for each storey, by class name; empty for a sparse cloud
    floors: list[float]  # each storey's height
    footprints: list[float | None]  # each storey's area in plan, if it has a floor

    @classmethod
    def of(cls, standing: Standing) -> "Inventory":
        from o3d_picasso.inventory.footprint import footprints  # too slow to import for `predict`

        scan = standing.scan
        if scan.labels is None and scan.face_labels is None:
            raise InputError(
                f"{scan.name} has no labels: give a result of predict, in any format but GLB"
            )
        floors = standing.in_file(np.outer(standing.floors, [0, 0, 1]))[:, 2]
        return cls(
            objects_of(standing, Groups.of(scan)),
            _areas(standing),
            floors.round(3).tolist(),
            footprints(standing),
        )

    def summary(self, storey: int | None = None) -> dict[str, Any]:
        """`counts` and `areas` by class name, and the `footprint`: of one storey from 0, or of all."""
        objects = [each for each in self.objects if storey in (None, each.get("storey", 1) - 1)]
        totals: dict[str, float] = {}
        for areas in self.areas if storey is None else [self.areas[storey]]:
            totals |= {name: totals.get(name, 0) + area for name, area in areas.items()}
        plans = self.footprints if storey is None else [self.footprints[storey]]
        return {
            "counts": dict(Counter(each["class"] for each in objects).most_common()),
            "areas": {
                name: round(totals[name], 4)
                for name in sorted(totals, key=lambda name: -totals[name])
            },
            "footprint": round(sum(filter(None, plans)), 2) or None,
        }

    def as_json(self) -> dict[str, Any]:
        storeys = [
            {"storey": number + 1, "floor": floor, **self.summary(number)}
            for number, floor in enumerate(self.floors)
        ]
        return {"objects": self.objects, **self.summary(), "storeys": storeys}


def boxes_of(standing: Standing, groups: Groups) -> Float64[np.ndarray, "P 7"]:
    """A box for each of the groups that are objects, which come first."""
    vertices = members(groups.of_vertex, len(groups.labels))[: (groups.instances >= 0).sum()]
    return np.reshape([upright_box(standing.scan.points[each]) for each in vertices], (-1, 7))


def objects_of(standing: Standing, groups: Groups) -> list[dict[str, Any]]:
    """A row for each object. Its confidence is None if the scan is no prediction."""
    boxes, sure = boxes_of(standing, groups), standing.scan.confidences
    storeys = standing.storeys(boxes[:, :3])
    boxes[:, :3] = standing.in_file(boxes[:, :3])
    sizes = np.bincount(groups.of_vertex).clip(min=1)
    means = (
        np.full(len(boxes), np.nan) if sure is None else np.bincount(groups.of_vertex, sure) / sizes
    )
    rows = []
    for group, (*lengths, yaw) in enumerate(boxes.tolist()):
        confidence = None if np.isnan(means[group]) else round(float(means[group]), 3)
        box = [*(round(each, 3) + 0.0 for each in lengths), round(yaw, 1) + 0.0]
        values = int(groups.instances[group]), groups.classes[group], confidence, *box
        rows.append(dict(zip(COLUMNS, values, strict=True)))
        if len(standing.floors) > 1:
            rows[-1]["storey"] = int(storeys[group]) + 1
    return rows


def cells_of(row: dict[str, Any]) -> list[str]:
    """An object's row as people read it: to the centimetre, and to the degree."""

    def cell(key: str, value: Any) -> str:
        if isinstance(value, float):
            return f"{value:z.0f}" if key == "yaw" else f"{value:z.2f}"
        return "" if value is None else str(value)

    return [cell(key, value) for key, value in row.items()]


def _areas(standing: Standing) -> list[dict[str, float]]:
    areas, labels, places = surface_patches(standing.scan)
    if not len(standing.scan.triangles) and is_too_sparse(areas):
        return [{} for _ in standing.floors]
    names = [*class_names_of(standing.scan), NO_LABEL]
    cells = standing.storeys(places) * len(names) + labels.clip(min=-1) % len(names)
    table = np.bincount(cells, areas, len(standing.floors) * len(names)).reshape(-1, len(names))
    return [{names[i]: float(row[i]) for i in np.flatnonzero(row)} for row in table]
