"""PicassoNet (Lei et al., CVPR 2021): a U-Net of mesh and point convolutions, reconstructed."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from o3d_picasso import ops
from o3d_picasso.nn.batch import Batch
from o3d_picasso.nn.features import FacetFeature, Inputs, VertexFeature
from o3d_picasso.nn.layers import (
    Activation,
    Facet2Vertex,
    GaussianMixture,
    Harmonics,
    Pointwise,
    SphericalConv,
    Vertex2Facet,
    Vertex2Vertex,
)
from o3d_picasso.nn.settings import check_least, class_weights
from o3d_picasso.ops.decimation import Placement
from o3d_picasso.ops.filters import HARMONICS
from o3d_picasso.ops.pooling import MeshPooling

FEWEST_VERTICES = 12  # a level is not decimated below this, so that it keeps some facets


@dataclass(frozen=True)
class PicassoSettings:
    """docs/configuration.md explains each. `widths` has one entry more than the other lists."""

    depth: int = 2
    widths: tuple[int, ...] = (64, 128, 256, 256, 512)
    strides: tuple[float, ...] = (4, 4, 4, 4)
    radii: tuple[float, ...] = (0.1, 0.2, 0.4, 0.8)
    decoder_widths: tuple[int, ...] = (128, 128, 256, 256)
    decoder_depth: int = 0
    stem_width: int = 48
    vertex_features: tuple[VertexFeature, ...] = ("xyz",)
    facet_features: tuple[FacetFeature, ...] = ("shape", "bend", "normal", "color")
    facet_basis: Literal["mixture", "harmonics"] = "mixture"
    components: int = 12
    point_kernel: Literal["fuzzy", "hard", "harmonics"] = "fuzzy"
    point_bins: tuple[int, int, int] = (8, 2, 1)
    max_neighbours: int = 64
    pooling: MeshPooling = "max"
    placement: Placement = "mean"
    activation: Activation = "relu"
    label_smoothing: float = 0.0
    class_weights: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        for key in "strides", "radii", "decoder_widths":
            if len(getattr(self, key)) != len(self.widths) - 1:
                raise ValueError(
                    f"{key} needs one entry fewer than widths, which has {len(self.widths)}"
                )
        zero = dict.fromkeys(["radii", "decoder_depth", "label_smoothing", "class_weights"], 0)
        check_least(self, PicassoSettings, widths=2, **zero)
        if self.label_smoothing >= 1:
            raise ValueError(f"label_smoothing must be below 1, not {self.label_smoothing}")
        if not self.vertex_features and not self.facet_features:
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
        if settings.vertex_features:
            self.vertices = Inputs("vertex", settings.vertex_features)
            multiplier = 8 if self.vertices.width <= 8 else 2
            self.from_vertices = Vertex2Facet(self.vertices.width, width, multiplier, activation)
        if geometry := [name for name in settings.facet_features if name != "color"]:
            self.facets = Inputs("facet", geometry)
            self.from_facets = Pointwise(self.facets.width, width, activation, norm=False)
        if "color" in settings.facet_features:
            # facet2facet over colours that are interpolated from the corners is just this.
            self.texture = Vertex2Facet(3, width, 8, activation)
        self.to_vertices = Facet2Vertex(width, settings.widths[0], settings.filters, 2, activation)

    def forward(self, batch: Batch, mesh: ops.Mesh, coefficients: Tensor) -> Float[Tensor, "N C"]:
        terms = []
        if self.vertices:
            terms.append(self.from_vertices(self.vertices(batch, mesh), mesh))
        if self.facets:
            terms.append(self.from_facets(self.facets(batch, mesh)))
        if self.texture:
            terms.append(self.texture(batch.require("colors"), mesh))
        total = terms.pop()
        for term in terms:
            total = total + term if term.requires_grad else total.add_(term)
        return self.to_vertices(total, coefficients, mesh)


class DualBlock(nn.Module):
    """Mesh convolutions follow the surface, and a point convolution reaches across its gaps."""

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
        branches, along = [x], x
        for layer in self.mesh_branch:
            along = layer(along, coefficients, mesh)
        if self.mesh_branch:
            branches.append(along)
        if self.point_branch:
            branches.append(self.point_branch(x, kernel or self.kernel_on(mesh)))
        return self.project(*branches)


class PicassoNet(nn.Module):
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
        weights = class_weights(settings.class_weights, classes)
        self.register_buffer("class_weights", weights, persistent=False)
        # For each weight that has an entry for every class: the axis, and where those entries start.
        self.class_axes = {"classifier.weight": (0, [0]), "classifier.bias": (0, [0])}

    def forward(self, batch: Batch) -> Float[Tensor, "N classes"]:
        """Each vertex's logits."""
        mesh = ops.Mesh(batch.points, batch.faces, batch.sizes)
        coefficients = self.bases[0](mesh.normals)
        x = self.stem(batch, mesh, coefficients)
        skips = []
        for block, basis, stride in zip(
            self.encoder, self.bases[1:], self.settings.strides, strict=True
        ):
            targets = [max(int(size / stride), FEWEST_VERTICES) for size in mesh.sizes]
            decimation = ops.coarsen(mesh, targets, placement=self.settings.placement)
            skips.append((x, decimation, coefficients))
            mesh = decimation.mesh
            coefficients = basis(mesh.normals)
            x = block(ops.mesh_pool(x, decimation, self.settings.pooling), mesh, coefficients)
        for block in reversed(self.decoder):
            skip, decimation, coefficients = skips.pop()
            if self.settings.decoder_depth:
                x = torch.cat([ops.mesh_unpool(x, decimation), skip], 1)
                x = block(x, decimation.fine, coefficients)
            else:
                x = block.project.unpooled(x, decimation, skip)  # type: ignore[operator, union-attr]
        return ops.linear([x], self.classifier.weight, self.classifier.bias).float()

    def losses(self, batch: Batch, progress: float = 1.0) -> dict[str, Tensor]:
        return self.losses_of(self(batch), batch)

    def losses_of(self, logits: Float[Tensor, "N classes"], batch: Batch) -> dict[str, Tensor]:
        """Cross-entropy over labelled vertices and faces. A face's logits are its corners' mean."""
        rows, labels = [], []
        if batch.labels is not None:
            rows, labels = [logits], [batch.labels]
        if batch.face_labels is not None and (batch.face_labels >= 0).any():
            thirds = logits.new_full((3, logits.shape[1], 1), 1 / 3)
            mesh = ops.Mesh(batch.points, batch.faces)
            rows.append(ops.vertex2facet(logits, thirds, mesh, interpolate=False))
            labels.append(batch.face_labels)
        truth = torch.cat(labels)
        # Classes along the long axis: PyTorch's softmax is slow along a short last one.
        total = cross_entropy(
            torch.cat(rows).T[None],
            truth[None],
            self.class_weights,
            ignore_index=-1,
            reduction="none",
            label_smoothing=self.settings.label_smoothing,
        ).sum()
        return {
            "semantic": total / (self.class_weights[truth] * (truth >= 0)).sum().clamp(min=1e-9)
        }
