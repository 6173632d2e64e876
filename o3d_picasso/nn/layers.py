"""Picasso's separable layers: depthwise, pointwise, then bias or norm around the activation."""

import math
from typing import Any, Literal

import torch
from jaxtyping import Float
from torch import Tensor, nn

from o3d_picasso import ops
from o3d_picasso.ops.norm import Rectifier, Statistics

Activation = Literal["elu", "relu"]
ACTIVATIONS = {"elu": nn.ELU, "relu": nn.ReLU}


class Norm(nn.BatchNorm1d):
    """Batch norm over all rows. It means what its base class means, so that may replace it."""

    def __init__(self, width: int, eps: float, affine: bool = True) -> None:
        super().__init__(width, eps, affine=affine)

    def forward(
        self,
        x: Float[Tensor, "N C"],
        relu: Rectifier = "none",
        scratch: bool = False,
        dtype: torch.dtype | None = None,
    ) -> Float[Tensor, "N C"]:
        """`relu`, `scratch` and `dtype` are as in `ops.batch_norm`."""
        mean, variance, count = self.running_mean, self.running_var, self.num_batches_tracked
        assert mean is not None and variance is not None and count is not None
        momentum = self.momentum if self.training else None
        if self.training and momentum is None and len(x) > 1:  # asks for the mean of all batches
            momentum = 1 / float(count.add_(1))
        affine = (
            (self.weight, self.bias)
            if self.affine
            else (torch.ones_like(mean), torch.zeros_like(mean))
        )
        return ops.batch_norm(
            x, *affine, Statistics(mean, variance, momentum, self.eps), relu, scratch, dtype
        )


class NormReLU(nn.Sequential):
    """Batch norm and then ReLU: in one pass, unless `convert_sync_batchnorm` has replaced the norm.

    Args:
        width: The number of channels, C.
        eps: Is added to the variance.
    """

    def __init__(self, width: int, eps: float = 1e-4) -> None:
        super().__init__(Norm(width, eps), nn.ReLU())

    def forward(
        self, x: Float[Tensor, "N C"], scratch: bool = False, dtype: torch.dtype | None = None
    ) -> Float[Tensor, "N C"]:
        """Normalises over all the rows.

        Args:
            x: [N, C]
            scratch: Allows `x` to be overwritten, when gradients are off.
            dtype: The result's. By default as for `ops.batch_norm`.

        Returns:
            [N, C]
        """
        if isinstance(self[0], Norm):
            return self[0](x, "after", scratch, dtype)
        return super().forward(x).to(dtype)


class Standardise(nn.Module):
    """Gives each input channel mean 0 and variance 1, so that its unit does not matter.

    It is a batch norm without a learned scale and shift.

    Args:
        width: The number of channels, C.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width, self.norm = width, Norm(width, affine=False, eps=1e-8)

    def forward(self, *parts: Float[Tensor, "N _"]) -> Float[Tensor, "N C"]:
        """Concatenates its inputs, and standardises them.

        Args:
            *parts: Tensors of N rows, with C columns between them.

        Returns:
            [N, C]
        """
        x = torch.cat(parts, 1)
        return self.norm(x, scratch=True) if isinstance(self.norm, Norm) else self.norm(x)


class Pointwise(nn.Sequential):
    """A linear layer, an activation and a batch norm, in that order.

    Args:
        inputs: The input channels, C.
        outputs: The output channels, D.
        activation: "elu" or "relu".
        norm: If false, the linear layer has a bias and there is no norm. The layers that produce
            features on facets are built so.
    """

    def __init__(
        self, inputs: int, outputs: int, activation: Activation = "elu", norm: bool = True
    ) -> None:
        linear = nn.Linear(inputs, outputs, bias=not norm)
        nn.init.xavier_normal_(linear.weight)
        tail = [Norm(outputs, 1e-3)] if norm else []
        super().__init__(linear, ACTIVATIONS[activation](inplace=True), *tail)

    def forward(self, *parts: Float[Tensor, "N _"]) -> Float[Tensor, "N D"]:
        """Applies the layer to its inputs side by side.

        Args:
            *parts: Tensors of N rows, with C columns between them.

        Returns:
            [N, D]
        """
        linear: Any = self[0]
        return self._finish(ops.linear(parts, linear.weight, linear.bias))

    def unpooled(
        self, coarse: Float[Tensor, "K C"], decimation: ops.Decimation, skip: Float[Tensor, "N S"]
    ) -> Float[Tensor, "N D"]:
        """`self(mesh_unpool(coarse), skip)`, with the coarse rows' product taken while they are few."""
        linear: Any = self[0]
        above, beside = linear.weight.split([coarse.shape[1], skip.shape[1]], 1)
        residual = ops.mesh_unpool(ops.linear([coarse], above, linear.bias), decimation)
        return self._finish(ops.linear([skip], beside, residual))

    def _finish(self, x: Float[Tensor, "N D"]) -> Float[Tensor, "N D"]:
        _, activate, *norm = self
        if not norm:
            return activate(x)
        if not isinstance(norm[0], Norm):  # `convert_sync_batchnorm` has replaced it
            return norm[0](activate(x))
        if isinstance(activate, nn.ReLU):
            return norm[0](x, "before", scratch=True)
        return norm[0](activate(x), scratch=True)


class Separable(nn.Module):
    def __init__(
        self,
        filters: int,
        inputs: int,
        outputs: int,
        multiplier: int,
        activation: Activation,
        norm: bool,
    ) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(filters, inputs, multiplier) / math.sqrt(filters))
        self.pointwise = Pointwise(inputs * multiplier, outputs, activation, norm)


class Facet2Facet(Separable):
    """`ops.facet2facet`, followed by a `Pointwise` layer without a norm.

    Args:
        inputs: The texture's channels, C.
        outputs: The output channels, D.
        multiplier: The depthwise outputs for each input channel, λ.
        activation: "elu" or "relu".
    """

    def __init__(
        self, inputs: int, outputs: int, multiplier: int = 1, activation: Activation = "elu"
    ) -> None:
        super().__init__(3, inputs, outputs, multiplier, activation, norm=False)

    def forward(self, moments: Float[Tensor, "M 3 C"]) -> Float[Tensor, "M D"]:
        """Convolves each facet's texture.

        Args:
            moments: [M, 3, C] From `ops.texture_moments`.

        Returns:
            [M, D] Features on the facets.
        """
        return self.pointwise(ops.facet2facet(moments, self.weight))


class Vertex2Facet(Separable):
    """`ops.vertex2facet`, followed by a `Pointwise` layer without a norm.

    Args:
        inputs: The input channels, C.
        outputs: The output channels, D.
        multiplier: The depthwise outputs for each input channel, λ.
        activation: "elu" or "relu".
    """

    def __init__(
        self, inputs: int, outputs: int, multiplier: int = 1, activation: Activation = "elu"
    ) -> None:
        super().__init__(3, inputs, outputs, multiplier, activation, norm=False)

    def forward(self, x: Float[Tensor, "N C"], mesh: ops.Mesh) -> Float[Tensor, "M D"]:
        """Passes features from the vertices to the facets.

        Args:
            x: [N, C] Features on the vertices.
            mesh: The N vertices and M facets.

        Returns:
            [M, D] Features on the facets.
        """
        return self.pointwise(ops.vertex2facet(x, self.weight, mesh))


class Facet2Vertex(Separable):
    """`ops.facet2vertex`, followed by a `Pointwise` layer.

    Args:
        inputs: The input channels, C.
        outputs: The output channels, D.
        filters: The number of filters, T, which must match the coefficients.
        multiplier: The depthwise outputs for each input channel, λ.
        activation: "elu" or "relu".
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        filters: int = 12,
        multiplier: int = 1,
        activation: Activation = "elu",
    ) -> None:
        super().__init__(filters, inputs, outputs, multiplier, activation, norm=True)

    def forward(
        self,
        x: Float[Tensor, "M C"],
        coefficients: Float[Tensor, "M T"],
        onto: ops.Mesh | ops.Decimation,
    ) -> Float[Tensor, "N D"]:
        """Passes features from the facets to the vertices.

        Args:
            x: [M, C] Features on the facets.
            coefficients: [M, T] From a `GaussianMixture`, or `ops.spherical_harmonics`.
            onto: The mesh, or a decimation of it for a strided convolution.

        Returns:
            [N, D], or [K, D] onto a decimation.
        """
        return self.pointwise(ops.facet2vertex(x, self.weight, coefficients, onto))


class Vertex2Vertex(nn.Module):
    """The usual mesh convolution: a `Vertex2Facet` layer, and then a `Facet2Vertex` layer.

    Args:
        inputs: The input channels, C.
        outputs: The output channels of both layers, D.
        filters: The number of filters, T, which must match the coefficients.
        multiplier: The depthwise outputs for each input channel, λ.
        activation: "elu" or "relu".
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        filters: int = 12,
        multiplier: int = 1,
        activation: Activation = "elu",
    ) -> None:
        super().__init__()
        self.to_facets = Vertex2Facet(inputs, outputs, multiplier, activation)
        self.to_vertices = Facet2Vertex(outputs, outputs, filters, multiplier, activation)

    def forward(
        self,
        x: Float[Tensor, "N C"],
        coefficients: Float[Tensor, "M T"],
        onto: ops.Mesh | ops.Decimation,
    ) -> Float[Tensor, "N D"]:
        """Mixes each vertex's features with those of the vertices that share a facet with it.

        Args:
            x: [N, C] Features on the vertices.
            coefficients: [M, T] From a `GaussianMixture`, or `ops.spherical_harmonics`.
            onto: The mesh, or a decimation of it for a strided convolution.

        Returns:
            [N, D], or [K, D] onto a decimation.
        """
        return self.to_vertices(self.to_facets(x, onto.fine), coefficients, onto)


class SphericalConv(Separable):
    """`ops.spherical_conv`, followed by a `Pointwise` layer.

    Args:
        inputs: The input channels, C.
        outputs: The output channels, D.
        filters: The kernel's `size`, T. It is 17 for each kind of kernel, by default.
        multiplier: The depthwise outputs for each input channel, λ.
        activation: "elu" or "relu".
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        filters: int = 17,
        multiplier: int = 1,
        activation: Activation = "elu",
    ) -> None:
        super().__init__(filters, inputs, outputs, multiplier, activation, norm=True)

    def forward(self, x: Float[Tensor, "N C"], kernel: ops.SphericalKernel) -> Float[Tensor, "Q D"]:
        """Mixes the features of each query's neighbours.

        Args:
            x: [N, C] Features on the points that were searched.
            kernel: From `ops.hard_kernel`, `ops.fuzzy_kernel` or `ops.harmonic_kernel`.

        Returns:
            [Q, D] Features on the queries.
        """
        return self.pointwise(ops.spherical_conv(x, self.weight, kernel))


class GaussianMixture(nn.Module):
    """`ops.gaussian_mixture`, with learned directions and widths.

    The directions start evenly spread, on a Fibonacci spiral, so that the filters start distinct.

    Args:
        components: The number of Gaussians, T: one for each filter.
    """

    def __init__(self, components: int = 12) -> None:
        super().__init__()
        steps = torch.arange(components) + 0.5
        z, angle = 1 - 2 * steps / components, math.pi * (1 + math.sqrt(5)) * steps
        ring = (1 - z * z).sqrt()
        self.means = nn.Parameter(torch.stack([ring * angle.cos(), ring * angle.sin(), z], 1))
        self.sharpness = nn.Parameter(torch.full((components,), 3.0))

    def forward(self, normals: Float[Tensor, "M 3"]) -> Float[Tensor, "M T"]:
        """Shares each facet among the filters.

        Args:
            normals: [M, 3] The facets' normals.

        Returns:
            [M, T] Coefficients for `Facet2Vertex` and `Vertex2Vertex`.
        """
        return ops.gaussian_mixture(normals, self.means, self.sharpness)


class Harmonics(nn.Module):
    """The mixture's fixed alternative."""

    def forward(self, normals: Float[Tensor, "M 3"]) -> Float[Tensor, "M 16"]:
        return ops.spherical_harmonics(normals)
