"""A batch of triangle meshes, and what the operators derive from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from jaxtyping import Float, Int, Int32
from torch import Tensor
from torch.nn.functional import normalize

from cupy_kernels import facets as kernels
from cupy_kernels.pooling import weighted_sum
from o3d_picasso.ops.graph import Graph, group_by
from o3d_picasso.ops.memory import empty
from o3d_picasso.ops.tensors import (
    MAX_INDEX,
    Sizes,
    arange,
    as_tensor,
    batch_sizes,
    check_shape,
    coordinates,
    offsets_of,
    sample_ids,
)

TINY = 1e-30


@dataclass(frozen=True, eq=False)
class Fans:
    """The facets around the vertices at which facet2vertex is evaluated."""

    corners: Graph  # each output row's corners, as 3 * facet + position
    rows: Int32[Tensor, "M 3"]  # each corner's output row, or -1

    @cached_property
    def touched(self) -> tuple[Int32[Tensor, "U"], Graph]:
        """The facets that any output row reads, and each row's places in that list."""
        around, facets = self.corners, self.corners.sources.div(3, rounding_mode="trunc")
        if len(facets) == self.rows.numel():
            return arange(facets, len(self.rows)), Graph(around.offsets, facets, len(self.rows))
        read = self.rows.amax(1) >= 0
        listed = read.nonzero()[:, 0].int()
        return listed, Graph(around.offsets, offsets_of(read).index_select(0, facets), len(listed))


class Mesh:
    """Meshes laid end to end: `sizes` counts each one's vertices, and `faces` index the whole batch.

    Derived values are computed once, so do not change the tensors afterwards.
    """

    def __init__(
        self,
        vertices: Float[Tensor, "N 3"],
        faces: Int[Tensor, "M 3"],
        sizes: Sequence[int] | None = None,
    ) -> None:
        self.vertices = coordinates("vertices", vertices)
        self.sizes = batch_sizes("sizes", sizes, len(self.vertices))
        self.faces = _checked_faces(as_tensor(faces), self.vertices)
        if len(self.sizes) > 1:
            owners = self.sample.index_select(0, self.faces.view(-1)).view(-1, 3)
            if (owners != owners[:, :1]).any():
                raise ValueError("faces must not join two meshes: they index the whole batch")

    @classmethod
    def unchecked(cls, vertices: Tensor, faces: Tensor, sizes: Sizes) -> "Mesh":
        """For an operator's own output, where checking would only stall a GPU."""
        mesh = cls.__new__(cls)
        mesh.vertices, mesh.faces, mesh.sizes = vertices, faces, sizes
        return mesh

    @property
    def fine(self) -> "Mesh":
        """Where a convolution onto this reads, as for a `Decimation`."""
        return self

    @cached_property
    def sample(self) -> Int32[Tensor, "N"]:
        return sample_ids(self.sizes, self.vertices)

    @cached_property
    def fans(self) -> Fans:
        return Fans(group_by(self.faces.view(-1), len(self.vertices)), self.faces)

    def at_corners(self, values: Float[Tensor, "N C"]) -> Float[Tensor, "M 3 C"]:
        return values.index_select(0, self.faces.view(-1)).unflatten(0, (len(self.faces), 3))

    @cached_property
    def _measures(self) -> tuple[Float[Tensor, "M"], Float[Tensor, "M 3"]]:
        areas, normals = empty(self.faces, len(self.faces)), empty(self.faces, len(self.faces), 3)
        kernels.measure_facets(len(areas), self.vertices, self.faces, areas, normals)
        return areas, normals

    @property
    def areas(self) -> Float[Tensor, "M"]:
        return self._measures[0]

    @property
    def normals(self) -> Float[Tensor, "M 3"]:
        """Unit length, or zero for a facet without area."""
        return self._measures[1]

    @cached_property
    def vertex_normals(self) -> Float[Tensor, "N 3"]:
        """Area-weighted, or zero for a vertex without facets."""
        around, sums = self.fans.touched[1], empty(self.faces, len(self.vertices), 3)
        weights = self.areas.index_select(0, around.sources)
        weighted_sum(len(sums), around.offsets, around.sources, weights, self.normals, sums)
        return normalize(sums, dim=1, eps=TINY)

    def shapes(self) -> Float[Tensor, "M 6"]:
        """Edge lengths and corner cosines."""
        out = empty(self.faces, len(self.faces), 6)
        kernels.facet_shapes(len(out), self.vertices, self.faces, out)
        return out

    def bends(self) -> Float[Tensor, "M 6"]:
        """How each corner's normal leaves the facet's, and how the normal turns along each edge."""
        out = empty(self.faces, len(self.faces), 6)
        kernels.facet_bends(
            len(out), self.vertices, self.faces, self.normals, self.vertex_normals, out
        )
        return out

    @cached_property
    def subdivisions(self) -> Float[Tensor, "M"]:
        """The paper's m: 1 for a mesh's smallest facets, up to 3 for its largest."""
        if len(self.sizes) == 1 and len(self.faces):
            low, high = self.areas.aminmax()
        else:
            owner = self.sample.index_select(0, self.faces[:, 0]).long()
            blank = self.areas.new_zeros(len(self.sizes))
            low = blank.scatter_reduce(0, owner, self.areas, "amin", include_self=False)[owner]
            high = blank.scatter_reduce(0, owner, self.areas, "amax")[owner]
        # Areas that differ only by rounding count as equal.
        span = torch.where(high - low > 1e-4 * high, high - low, torch.inf)
        return 1 + (2 * (self.areas - low) / span).floor()

    @cached_property
    def corner_mix(self) -> Float[Tensor, "M 2"]:
        """a and b, with which a facet's barycentric samples average to a Σ wₛxₛ + b (Σ wₛ)(Σ xₛ)."""
        m = self.subdivisions
        return torch.stack([(m + 3) / (12 * m), (m - 1) / (12 * m)], 1)


def _checked_faces(faces: Tensor, vertices: Tensor) -> Int32[Tensor, "M 3"]:
    check_shape("faces", faces, "M", 3)
    if faces.is_floating_point() or faces.dtype == torch.bool:
        raise TypeError(f"faces must be integers, not {faces.dtype}")
    if faces.device != vertices.device:
        raise ValueError(f"vertices are on {vertices.device}, but faces on {faces.device}")
    if max(faces.numel(), len(vertices)) > MAX_INDEX:
        raise ValueError(f"a batch holds at most {MAX_INDEX} vertices and {MAX_INDEX // 3} faces")
    if not faces.dtype.is_signed:
        faces = faces.long()
    for index in torch.stack(faces.aminmax()).tolist() if len(faces) else ():
        if not 0 <= index < len(vertices):
            raise ValueError(f"face index {index} is out of range for {len(vertices)} vertices")
    return faces.int().contiguous()
