"""PicassoNet (Lei et al., CVPR 2021): a U-Net of mesh and point convolutions, reconstructed."""

import math
from dataclasses import dataclass
from itertools import compress
from typing import Annotated, Literal

import torch
from annotated_types import Ge
from jaxtyping import Float
from torch import Tensor, nn

from o3d_picasso import ops
from o3d_picasso.nn.batch import Batch
from o3d_picasso.nn.layers import (
    Activation,
    Facet2Vertex,
    GaussianMixture,
    Harmonics,
    Pointwise,
    SphericalConv,
    Standardise,
    Vertex2Facet,
    Vertex2Vertex,
)
from o3d_picasso.nn.losses import class_loss, iou_loss
from o3d_picasso.nn.picassonet.features import FacetFeature, VertexFeature, features_of, width_of
from o3d_picasso.nn.settings import ClassAxis, Count, Fraction, NetworkSettings, NonNegative
from o3d_picasso.ops.decimation import Placement
from o3d_picasso.ops.filters import HARMONICS
from o3d_picasso.ops.pooling import MeshPooling
from o3d_picasso.ops.search import range_searches

FEWEST_VERTICES = 12  # a level is not decimated below this, so that it keeps some facets


@dataclass(frozen=True)
class PicassoSettings(NetworkSettings):
    """PicassoNet's options, each of which docs/configuration.md explains.

    `widths` has an entry for each level. `strides`, `radii` and `decoder_widths` have one fewer.
    """

    depth: Count = 2
    widths: tuple[Annotated[int, Ge(2)], ...] = (64, 128, 256, 256, 512)
    strides: tuple[Annotated[float, Ge(1)], ...] = (4, 4, 4, 4)
    radii: tuple[NonNegative, ...] = (0.1, 0.2, 0.4, 0.8)
    decoder_widths: tuple[Count, ...] = (128, 128, 256, 256)
    decoder_depth: Annotated[int, Ge(0)] = 0
    stem_width: Count = 48
    vertex_features: tuple[VertexFeature, ...] = ("xyz",)
    facet_features: tuple[FacetFeature, ...] = ("shape", "bend", "normal", "color")
    facet_basis: Literal["mixture", "harmonics"] = "mixture"
    components: Count = 12
    point_kernel: Literal["fuzzy", "hard", "harmonics"] = "fuzzy"
    point_bins: tuple[Count, Count, Count] = (8, 2, 1)
    max_neighbours: Count = 64
    pooling: MeshPooling = "max"
    placement: Placement = "mean"
    activation: Activation = "relu"
    label_smoothing: Fraction = 0.0
    iou_weight: NonNegative = 0.0

    def __post_init__(self) -> None:
        for key in "strides", "radii", "decoder_widths":
            if len(getattr(self, key)) != len(self.widths) - 1:
                raise ValueError(
                    f"{key} needs one entry fewer than widths, which has {len(self.widths)}"
                )
        if not self.vertex_features and not self.facet_features and not self.attributes:
            raise ValueError("vertex_features and facet_features are both empty")

    @property
    def filters(self) -> int:
        return self.components if self.facet_basis == "mixture" else HARMONICS

    @property
    def point_filters(self) -> int:
        return 1 + (HARMONICS if self.point_kernel == "harmonics" else math.prod(self.point_bins))

    def kernel_on(self, near: ops.Neighbours) -> ops.SphericalKernel:
        if self.point_kernel == "harmonics":
            return ops.harmonic_kernel(near)
        binned = ops.fuzzy_kernel if self.point_kernel == "fuzzy" else ops.hard_kernel
        return binned(near, self.point_bins)


class Stem(nn.Module):
    """Adds up what vertices, facet geometry and texture say of each facet, and passes it to vertices."""

    def __init__(self, settings: PicassoSettings) -> None:
        super().__init__()
        width, activation = settings.stem_width, settings.activation
        self.vertices = self.facets = self.texture = None
        self.settings = settings
        self.geometry = [name for name in settings.facet_features if name != "color"]
        if inputs := width_of("vertex", settings.vertex_features) + len(settings.attributes):
            self.vertices = Standardise(inputs)
            multiplier = 8 if self.vertices.width <= 8 else 2
            self.from_vertices = Vertex2Facet(self.vertices.width, width, multiplier, activation)
        if self.geometry:
            self.facets = Standardise(width_of("facet", self.geometry))
            self.from_facets = Pointwise(self.facets.width, width, activation, norm=False)
        if "color" in settings.facet_features:
            # facet2facet over colours that are interpolated from the corners is just this.
            self.texture = Vertex2Facet(3, width, 8, activation)
        self.to_vertices = Facet2Vertex(width, settings.widths[0], settings.filters, 2, activation)

    def forward(self, batch: Batch, mesh: ops.Mesh, coefficients: Tensor) -> Float[Tensor, "N C"]:
        terms = []
        if self.vertices:
            inputs = features_of("vertex", self.settings.vertex_features, batch, mesh)
            if self.settings.attributes:
                inputs.append(batch.stacked(self.settings.attributes))
            terms.append(self.from_vertices(self.vertices(*inputs), mesh))
        if self.facets:
            inputs = features_of("facet", self.geometry, batch, mesh)
            terms.append(self.from_facets(self.facets(*inputs)))
        if self.texture:
            terms.append(self.texture(batch.require("colors"), mesh))
        total = terms.pop()
        for term in terms:
            total = total + term if term.requires_grad else total.add_(term)
        return self.to_vertices(total, coefficients, mesh)


class DualBlock(nn.Module):
    """Mesh convolutions that follow the surface, beside a point convolution that crosses its gaps.

    Each branch gives D / 2 channels. A `Pointwise` layer joins them with the block's input.

    Args:
        inputs: The input channels, C.
        outputs: The output channels, D.
        depth: The `Vertex2Vertex` layers in the mesh branch. 0 leaves the branch out.
        radius: The point convolution's radius. 0 leaves that branch out.
        settings: Gives the filters, the kind of point kernel and the activation.
    """

    def __init__(
        self, inputs: int, outputs: int, depth: int, radius: float, settings: PicassoSettings
    ) -> None:
        super().__init__()
        self.radius, self.settings = radius, settings
        half, activation = outputs // 2, settings.activation
        self.mesh_branch = nn.ModuleList(
            Vertex2Vertex(half if layer else inputs, half, settings.filters, 1, activation)
            for layer in range(depth)
        )
        self.point_branch = (
            SphericalConv(inputs, half, settings.point_filters, 2, activation) if radius else None
        )
        self.project = Pointwise(inputs + half * (bool(depth) + bool(radius)), outputs, activation)

    def kernel_on(self, mesh: ops.Mesh) -> ops.SphericalKernel | None:
        if not self.radius:
            return None
        limit = self.settings.max_neighbours
        return self.settings.kernel_on(
            ops.range_search(mesh.vertices, self.radius, limit=limit, sizes=mesh.sizes)
        )

    def forward(
        self,
        x: Float[Tensor, "N C"],
        mesh: ops.Mesh,
        coefficients: Float[Tensor, "M T"],
        kernel: ops.SphericalKernel | None = None,
    ) -> Float[Tensor, "N D"]:
        """Runs both branches, and joins them.

        Args:
            x: [N, C] Features on the vertices.
            mesh: The N vertices and M facets.
            coefficients: [M, T] Each facet's blend of the filters.
            kernel: The point convolution's kernel. By default it is built from `mesh`.

        Returns:
            [N, D]
        """
        branches, along = [x], x
        for layer in self.mesh_branch:
            along = layer(along, coefficients, mesh)
        if self.mesh_branch:
            branches.append(along)
        if self.point_branch:
            branches.append(self.point_branch(x, kernel or self.kernel_on(mesh)))
        return self.project(*branches)


class PicassoNet(nn.Module):
    """A U-Net over decimated meshes, which gives each vertex a class.

    Args:
        classes: The number of classes.
        settings: The network's options. The defaults need colours.
    """

    def __init__(self, classes: int, settings: PicassoSettings | None = None) -> None:
        super().__init__()
        self.settings = settings = settings or PicassoSettings()
        widths = settings.widths
        rising = (*settings.decoder_widths, widths[-1])
        self.bases = nn.ModuleList(
            GaussianMixture(settings.components)
            if settings.facet_basis == "mixture"
            else Harmonics()
            for _ in widths
        )
        self.stem = Stem(settings)
        self.encoder = nn.ModuleList(
            DualBlock(widths[level], widths[level + 1], settings.depth, radius, settings)
            for level, radius in enumerate(settings.radii)
        )
        self.decoder = nn.ModuleList(
            DualBlock(
                rising[level + 1] + widths[level],
                rising[level],
                settings.decoder_depth,
                0,
                settings,
            )
            for level in range(len(widths) - 1)
        )
        self.classifier = nn.Linear(rising[0], classes)
        self.class_weights: Float[Tensor, "classes"]
        self.register_buffer("class_weights", settings.weights_of(classes), persistent=False)

    def class_axes(self) -> list[ClassAxis]:
        return [ClassAxis(self.classifier.weight), ClassAxis(self.classifier.bias)]

    def forward(self, batch: Batch) -> Float[Tensor, "N classes"]:
        """Classifies each vertex.

        Args:
            batch: Meshes, with N vertices in all.

        Returns:
            [N, classes] Logits.
        """
        mesh = ops.Mesh(batch.points, batch.faces, batch.sizes)
        levels, kernels = self.hierarchy(mesh)
        coefficients = self.bases[0](mesh.normals)
        x = self.stem(batch, mesh, coefficients)
        skips = []
        for block, basis, decimation, kernel in zip(
            self.encoder, self.bases[1:], levels, kernels, strict=True
        ):
            skips.append((x, decimation, coefficients))
            coefficients = basis(decimation.mesh.normals)
            pooled = ops.mesh_pool(x, decimation, self.settings.pooling)
            x = block(pooled, decimation.mesh, coefficients, kernel)
        for block in reversed(self.decoder):
            skip, decimation, coefficients = skips.pop()
            if self.settings.decoder_depth:
                x = torch.cat([ops.mesh_unpool(x, decimation), skip], 1)
                x = block(x, decimation.fine, coefficients)
            else:
                x = block.project.unpooled(x, decimation, skip)  # type: ignore[operator, union-attr]
        return ops.linear([x], self.classifier.weight, self.classifier.bias).float()

    def hierarchy(
        self, mesh: ops.Mesh
    ) -> tuple[list[ops.Decimation], list[ops.SphericalKernel | None]]:
        """Each coarser level, and its point kernel.

        Only this work waits for a GPU, so doing it first lets the host run ahead of the layers.
        """
        settings, levels = self.settings, []
        for stride in settings.strides:
            targets = [max(int(size / stride), FEWEST_VERTICES) for size in mesh.sizes]
            levels.append(ops.coarsen(mesh, targets, placement=settings.placement))
            mesh = levels[-1].mesh
        trees = [level.mesh.box_tree for level in compress(levels, settings.radii)]
        radii = [radius for radius in settings.radii if radius]
        found = iter(range_searches(trees, radii, settings.max_neighbours))
        return levels, [settings.kernel_on(next(found)) if r else None for r in settings.radii]

    def losses(self, batch: Batch, progress: float = 1.0) -> dict[str, Tensor]:
        """Runs the network, and compares it with the batch's labels.

        Args:
            batch: Meshes with labels on their vertices or faces.
            progress: The share of training that is done, which this network ignores.

        Returns:
            Scalar terms to sum: "semantic", and "iou" if `iou_weight` is set.
        """
        return self.losses_of(self(batch), batch)

    def losses_of(self, logits: Float[Tensor, "N classes"], batch: Batch) -> dict[str, Tensor]:
        smoothing = self.settings.label_smoothing
        terms = {"semantic": class_loss(logits, batch, self.class_weights, smoothing)}
        if self.settings.iou_weight and batch.labels is not None:
            terms["iou"] = self.settings.iou_weight * iou_loss(logits, batch.labels)
        return terms
