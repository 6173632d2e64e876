"""A batch of triangle meshes, and what the operators derive from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from jaxtyping import Float, Int, Int32
from torch import Tensor
from torch.nn.functional import normalize

from cupy_kernels import facets as kernels
from o3d_picasso.ops.box_tree import BoxTree
from o3d_picasso.ops.graph import Graph, group_by
from o3d_picasso.ops.memory import empty
from o3d_picasso.ops.tensors import (
    MAX_INDEX,
    Sizes,
    arange,
    as_points,
    as_tensor,
    batch_sizes,
    check_extremes,
    check_shape,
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
    """A batch of triangle meshes, laid end to end.

    Normals, areas and adjacency are computed on first use and kept, so do not change the tensors
    afterwards.

    Args:
        vertices: [N, 3] Positions, as a tensor or a NumPy array. They get no gradient.
        faces: [M, 3] Vertex indices, counted across the whole batch.
        sizes: Each mesh's vertex count. By default there is one mesh.

    Raises:
        ValueError: A position is not finite, an index is out of range, or a face joins two meshes.
    """

    tidy = False  # known to have no collapsed facet, and no vertex without a facet

    def __init__(
        self,
        vertices: Float[Tensor, "N 3"],
        faces: Int[Tensor, "M 3"],
        sizes: Sequence[int] | None = None,
    ) -> None:
        self.vertices = as_points("vertices", vertices)
        self.sizes = batch_sizes("sizes", sizes, len(self.vertices))
        faces = _as_faces(as_tensor(faces), self.vertices)
        self._check_values(faces)
        self.faces = faces.int().contiguous()

    def _check_values(self, faces: Int[Tensor, "M 3"]) -> None:
        """Reads all that it needs at once, because each reading stalls a GPU."""
        count = len(self.vertices)
        readings = [*self.vertices.aminmax()] if count else [self.vertices.new_zeros(())] * 2
        readings[0] = readings[0].double()  # so that the stack holds every index exactly
        if len(faces):
            readings += faces.aminmax()
            if count and len(self.sizes) > 1:
                owners = self.sample.index_select(0, faces.clamp(0, count - 1).int().flatten())
                readings.append((owners.view(-1, 3) != owners[::3, None]).any())
        low, high, *rest = torch.stack(readings).tolist()
        check_extremes("vertices", low, high)
        for index in rest[:2]:
            if not 0 <= index < count:
                raise ValueError(f"face index {index:.0f} is out of range for {count} vertices")
        if any(rest[2:]):
            raise ValueError("faces must not join two meshes: they index the whole batch")

    @classmethod
    def unchecked(cls, vertices: Tensor, faces: Tensor, sizes: Sizes, tidy: bool = False) -> "Mesh":
        """For an operator's own output, where checking would only stall a GPU."""
        mesh = cls.__new__(cls)
        mesh.vertices, mesh.faces, mesh.sizes, mesh.tidy = vertices, faces, sizes, tidy
        return mesh

    @property
    def fine(self) -> "Mesh":
        """Where a convolution onto this reads, as for a `Decimation`."""
        return self

    @cached_property
    def sample(self) -> Int32[Tensor, "N"]:
        return sample_ids(self.sizes, self.vertices)

    @cached_property
    def box_tree(self) -> BoxTree:
        return BoxTree(self.vertices, self.sizes)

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
        """[M] Each facet's area."""
        return self._measures[0]

    @property
    def normals(self) -> Float[Tensor, "M 3"]:
        """[M, 3] Each facet's unit normal, or zero if it has no area."""
        return self._measures[1]

    @cached_property
    def vertex_normals(self) -> Float[Tensor, "N 3"]:
        """[N, 3] Unit normals, from each vertex's facets weighted by area; zero if it has none."""
        around = self.fans.touched[1]
        sums = around.sum(self.normals, self.areas.index_select(0, around.sources))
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
    def _subdivided(self) -> tuple[Float[Tensor, "M"], Float[Tensor, "M 2"]]:
        faces, areas = self.faces, self.areas
        if len(self.sizes) == 1 and len(faces):
            low, high = areas.aminmax(dim=0, keepdim=True)
        else:
            owner, blank = self.sample[faces[:, 0]].long(), areas.new_zeros(len(self.sizes))
            low = blank.scatter_reduce(0, owner, areas, "amin", include_self=False)
            high = blank.scatter_reduce(0, owner, areas, "amax")
        outputs = empty(faces, len(faces)), empty(faces, len(faces), 2)
        kernels.subdivide_facets(len(faces), faces, self.sample, areas, low, high, *outputs)
        return outputs

    @property
    def subdivisions(self) -> Float[Tensor, "M"]:
        """The paper's m: 1 for a mesh's smallest facets, up to 3 for its largest."""
        return self._subdivided[0]

    @property
    def corner_mix(self) -> Float[Tensor, "M 2"]:
        """a and b, with which a facet's barycentric samples average to a Σ wₛxₛ + b (Σ wₛ)(Σ xₛ)."""
        return self._subdivided[1]


def _as_faces(faces: Tensor, vertices: Tensor) -> Int[Tensor, "M 3"]:
    check_shape("faces", faces, "M", 3)
    if faces.is_floating_point() or faces.dtype == torch.bool:
        raise TypeError(f"faces must be integers, not {faces.dtype}")
    if faces.device != vertices.device:
        raise ValueError(f"vertices are on {vertices.device}, but faces on {faces.device}")
    if max(faces.numel(), len(vertices)) > MAX_INDEX:
        raise ValueError(f"a batch holds at most {MAX_INDEX} vertices and {MAX_INDEX // 3} faces")
    return faces if faces.dtype in (torch.int32, torch.int64) else faces.long()
