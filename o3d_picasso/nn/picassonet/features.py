"""PicassoNet's input features, by the names that a config gives them."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from jaxtyping import Float
from torch import Tensor

from o3d_picasso.nn.batch import SIGNATURES, Batch
from o3d_picasso.ops import Mesh

Site = Literal["vertex", "facet"]
VertexFeature = Literal["xyz", "height", "normal", "color", "heat"]
FacetFeature = Literal["shape", "bend", "normal", "height", "color"]


class Feature(NamedTuple):
    width: int
    compute: Callable[[Batch, Mesh], Tensor]


FEATURES = {
    "vertex": {
        "xyz": Feature(3, lambda batch, _: batch.points),
        "height": Feature(1, lambda batch, _: batch.points[:, 2:]),
        "normal": Feature(3, lambda _, mesh: mesh.vertex_normals),
        "color": Feature(3, lambda batch, _: batch.require("colors")),
        "heat": Feature(SIGNATURES, lambda batch, _: batch.require("signatures")),
    },
    "facet": {  # and "color", which goes through facet2facet instead
        "shape": Feature(6, lambda _, mesh: mesh.shapes()),
        "bend": Feature(6, lambda _, mesh: mesh.bends()),
        "normal": Feature(3, lambda _, mesh: mesh.normals),
        "height": Feature(3, lambda batch, mesh: mesh.at_corners(batch.points[:, 2:])[:, :, 0]),
    },
}


def width_of(site: Site, names: Sequence[str]) -> int:
    return sum(FEATURES[site][name].width for name in names)


def features_of(
    site: Site, names: Sequence[str], batch: Batch, mesh: Mesh
) -> list[Float[Tensor, "rows _"]]:
    return [FEATURES[site][name].compute(batch, mesh) for name in names]
