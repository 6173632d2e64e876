"""PicassoNet's input features, by the names that a config gives them."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn

from o3d_picasso.nn.batch import SIGNATURES, Batch
from o3d_picasso.nn.layers import Norm
from o3d_picasso.ops import Mesh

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


class Inputs(nn.Module):
    """Features side by side, standardised so that their units do not matter."""

    def __init__(self, site: Literal["vertex", "facet"], names: Sequence[str]) -> None:
        super().__init__()
        self.site, self.names = site, names
        self.width = sum(FEATURES[site][name].width for name in names)
        self.norm = Norm(self.width, affine=False, eps=1e-8)

    def forward(self, batch: Batch, mesh: Mesh) -> Float[Tensor, "rows C"]:
        columns = [FEATURES[self.site][name].compute(batch, mesh) for name in self.names]
        return self.norm(torch.cat(columns, 1), scratch=True)
