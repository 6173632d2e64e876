"""The residual U-Net of sparse convolutions that SSTNet uses twice."""

from collections.abc import Callable, Sequence

import torch
from jaxtyping import Float
from torch import Tensor, nn

from o3d_picasso import ops
from o3d_picasso.nn.layers import NormReLU


class SparseConv(nn.Module):
    """The weights of one of the three sparse convolutions, started as PyTorch starts a dense one."""

    def __init__(
        self, inputs: int, outputs: int, convolve: Callable[..., Tensor] = ops.submanifold_conv
    ) -> None:
        super().__init__()
        size = 3 if convolve is ops.submanifold_conv else 2
        bound = (size**3 * inputs) ** -0.5
        self.weight = nn.Parameter(
            torch.empty(size, size, size, inputs, outputs).uniform_(-bound, bound)
        )
        self.convolve = convolve

    def forward(
        self, x: Float[Tensor, "V C"], voxels: ops.Voxels, **start: Float[Tensor, "W D"]
    ) -> Float[Tensor, "W D"]:
        return self.convolve(x, self.weight, voxels, **start)


class PreActivated(SparseConv):
    def __init__(
        self, inputs: int, outputs: int, convolve: Callable[..., Tensor] = ops.submanifold_conv
    ) -> None:
        super().__init__(inputs, outputs, convolve)
        self.activate = NormReLU(inputs)

    def forward(
        self, x: Float[Tensor, "V C"], voxels: ops.Voxels, **start: Float[Tensor, "W D"]
    ) -> Float[Tensor, "W D"]:
        if x.is_cpu:  # the ReLU is free within the norm here, and within the convolution on a GPU
            return super().forward(self.activate(x), voxels, **start)
        return self.convolve(self.activate[0](x), self.weight, voxels, **start, relu=True)


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.inner, self.outer = PreActivated(inputs, outputs), PreActivated(outputs, outputs)
        self.skip = None if inputs == outputs else nn.Linear(inputs, outputs, bias=False)

    def forward(self, x: Float[Tensor, "V C"], voxels: ops.Voxels) -> Float[Tensor, "V D"]:
        skipped = x if self.skip is None else ops.linear([x], self.skip.weight)
        return self.outer(self.inner(x, voxels), voxels, start=skipped)


class SparseUNet(nn.Module):
    """One level, of width `widths[0]`, around the U-Net of the remaining widths."""

    def __init__(self, widths: Sequence[int], blocks: int = 2) -> None:
        super().__init__()
        width, *deeper = widths
        self.encoder = nn.ModuleList(Residual(width, width) for _ in range(blocks))
        self.deeper = SparseUNet(deeper, blocks) if deeper else None
        if deeper:
            self.down = PreActivated(width, deeper[0], ops.strided_conv)
            self.up = PreActivated(deeper[0], width, ops.inverse_conv)
            self.decoder = nn.ModuleList(
                Residual(width if i else 2 * width, width) for i in range(blocks)
            )

    def forward(self, x: Float[Tensor, "V C"], voxels: ops.Voxels) -> Float[Tensor, "V C"]:
        for block in self.encoder:
            x = block(x, voxels)
        if self.deeper:
            x = torch.cat(
                [x, self.up(self.deeper(self.down(x, voxels), voxels.coarser), voxels)], 1
            )
            for block in self.decoder:
                x = block(x, voxels)
        return x
