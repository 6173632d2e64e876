"""Picasso's separable layers: depthwise, pointwise, then bias or norm around the activation."""

import math
from typing import Literal

import torch
from jaxtyping import Float
from torch import Tensor, nn

from o3d_picasso import ops

Activation = Literal["elu", "relu"]
ACTIVATIONS = {"elu": nn.ELU, "relu": nn.ReLU}


class Norm(nn.BatchNorm1d):
    """Batch norm over all rows. Fewer than two rows have no variance, and use the running one."""

    def forward(self, x: Float[Tensor, "N C"]) -> Float[Tensor, "N C"]:
        if len(x) > 1:
            return super().forward(x)
        return nn.functional.batch_norm(
            x, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps
        )


class Pointwise(nn.Sequential):
    """Layers that produce vertices have a norm and no bias; those that produce facets the reverse."""

    def __init__(
        self, inputs: int, outputs: int, activation: Activation = "elu", norm: bool = True
    ) -> None:
        linear = nn.Linear(inputs, outputs, bias=not norm)
        nn.init.xavier_normal_(linear.weight)
        tail = [Norm(outputs, eps=1e-3)] if norm else []
        super().__init__(linear, ACTIVATIONS[activation](inplace=True), *tail)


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
        mesh = onto.fine if isinstance(onto, ops.Decimation) else onto
        return self.to_vertices(self.to_facets(x, mesh), coefficients, onto)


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
