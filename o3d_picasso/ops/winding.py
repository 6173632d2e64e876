"""A consistent winding for the facets of a mesh."""

import torch
from jaxtyping import Int32
from torch import Tensor

from cupy_kernels import winding as kernels
from o3d_picasso.ops.mesh import Mesh
from o3d_picasso.ops.normals import singletons


def consistent_winding(mesh: Mesh) -> tuple[Int32[Tensor, "M"], Int32[Tensor, "M"]]:
    """Finds the pieces of `mesh` that hang together by edges of exactly two facets.

    Returns:
        For each facet, one facet that stands for its piece; and 1 if it is wound like that facet,
        or -1 if it is not.
    """
    faces, around = mesh.faces, mesh.fans.corners
    mates, relations = torch.empty_like(faces), torch.empty_like(faces)
    kernels.pair_facets(len(faces), faces, around.offsets, around.sources, mates, relations)
    mates, relations = mates.cpu(), relations.cpu()  # the sweep that follows is serial
    parent, size = singletons(mates, len(faces))
    sign, root = torch.ones_like(size), torch.empty_like(size)
    kernels.wind_pieces(1, mates, relations, parent, size, sign, root)
    return root.to(faces.device), sign.to(faces.device)
