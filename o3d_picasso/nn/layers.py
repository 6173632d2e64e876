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
        self, x: Float[Tensor, "N C"], relu: Rectifier = "none", scratch: bool = False
    ) -> Float[Tensor, "N C"]:
        """`relu` and `scratch` are as in `ops.batch_norm`."""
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
            x, *affine, Statistics(mean, variance, momentum, self.eps), relu, scratch
        )


class NormReLU(nn.Sequential):
    """Batch norm and then ReLU: in one pass, unless `convert_sync_batchnorm` has replaced the norm."""

    def __init__(self, width: int, eps: float = 1e-4) -> None:
        super().__init__(Norm(width, eps), nn.ReLU())

    def forward(self, x: Float[Tensor, "N C"]) -> Float[Tensor, "N C"]:
        return self[0](x, "after") if isinstance(self[0], Norm) else super().forward(x)


class Standardise(nn.Module):
    """Puts inputs side by side, with mean 0 and variance 1, so that their units do not matter."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width, self.norm = width, Norm(width, affine=False, eps=1e-8)

    def forward(self, *parts: Float[Tensor, "N _"]) -> Float[Tensor, "N C"]:
        x = torch.cat(parts, 1)
        return self.norm(x, scratch=True) if isinstance(self.norm, Norm) else self.norm(x)


class Pointwise(nn.Sequential):
    """Layers that produce vertices have a norm and no bias; those that produce facets the reverse."""

    def __init__(
        self, inputs: int, outputs: int, activation: Activation = "elu", norm: bool = True
    ) -> None:
        linear = nn.Linear(inputs, outputs, bias=not norm)
        nn.init.xavier_normal_(linear.weight)
        tail = [Norm(outputs, 1e-3)] if norm else []
        super().__init__(linear, ACTIVATIONS[activation](inplace=True), *tail)

    def forward(self, *parts: Float[Tensor, "N _"]) -> Float[Tensor, "N D"]:
        """Of `parts` side by side."""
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
    def __init__(
        self, inputs: int, outputs: int, multiplier: int = 1, activation: Activation = "elu"
    ) -> None:
        super().__init__(3, inputs, outputs, multiplier, activation, norm=False)

    def forward(self, moments: Float[Tensor, "M 3 C"]) -> Float[Tensor, "M D"]:
        return self.pointwise(ops.facet2facet(moments, self.weight))


class Vertex2Facet(Separable):
    def __init__(
        self, inputs: int, outputs: int, multiplier: int = 1, activation: Activation = "elu"
    ) -> None:
        super().__init__(3, inputs, outputs, multiplier, activation, norm=False)

    def forward(self, x: Float[Tensor, "N C"], mesh: ops.Mesh) -> Float[Tensor, "M D"]:
        return self.pointwise(ops.vertex2facet(x, self.weight, mesh))


class Facet2Vertex(Separable):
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
        return self.pointwise(ops.facet2vertex(x, self.weight, coefficients, onto))


class Vertex2Vertex(nn.Module):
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
        return self.to_vertices(self.to_facets(x, onto.fine), coefficients, onto)


class SphericalConv(Separable):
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
        return self.pointwise(ops.spherical_conv(x, self.weight, kernel))


class GaussianMixture(nn.Module):
    """Learned directions and widths, which share each facet among facet2vertex's filters.

    The directions start evenly spread, on a Fibonacci spiral, so the filters start distinct.
    """

    def __init__(self, components: int = 12) -> None:
        super().__init__()
        steps = torch.arange(components) + 0.5
        z, angle = 1 - 2 * steps / components, math.pi * (1 + math.sqrt(5)) * steps
        ring = (1 - z * z).sqrt()
        self.means = nn.Parameter(torch.stack([ring * angle.cos(), ring * angle.sin(), z], 1))
        self.sharpness = nn.Parameter(torch.full((components,), 3.0))

    def forward(self, normals: Float[Tensor, "M 3"]) -> Float[Tensor, "M T"]:
        return ops.gaussian_mixture(normals, self.means, self.sharpness)


class Harmonics(nn.Module):
    """The mixture's fixed alternative."""

    def forward(self, normals: Float[Tensor, "M 3"]) -> Float[Tensor, "M 16"]:
        return ops.spherical_harmonics(normals)
