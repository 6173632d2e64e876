"""The residual U-Net of sparse convolutions that SSTNet uses twice."""

from collections.abc import Callable, Sequence

import torch
from jaxtyping import Float
from torch import Tensor, nn

from o3d_picasso import ops
from o3d_picasso.nn.layers import NormReLU
from o3d_picasso.ops.sparse_convolution import precision_of


class SparseConv(nn.Module):
    """A sparse convolution without a bias. Its weights are initialised like PyTorch's dense ones.

    Args:
        inputs: The input channels, C.
        outputs: The output channels, D.
        convolve: `ops.submanifold_conv`, `ops.strided_conv` or `ops.inverse_conv`.
    """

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
        """Calls `convolve` with this layer's weights.

        Args:
            x: [V, C] Features on the input's voxels.
            voxels: The occupied voxels. For a change of level, the finer of the two.
            **start: For a submanifold convolution, `start=` adds a bias [D] or a residual [V, D].

        Returns:
            [W, D] Features on the output's voxels.
        """
        return self.convolve(x, self.weight, voxels, **start)


class PreActivated(SparseConv):
    def __init__(
        self, inputs: int, outputs: int, convolve: Callable[..., Tensor] = ops.submanifold_conv
    ) -> None:
        super().__init__(inputs, outputs, convolve)
        self.activate = NormReLU(inputs)

    def forward(  # type: ignore[override]
        self,
        x: Float[Tensor, "V C"],
        voxels: ops.Voxels,
        scratch: bool = False,
        **start: Float[Tensor, "W D"],
    ) -> Float[Tensor, "W D"]:
        """`scratch` allows `x` to be overwritten, when gradients are off."""
        if x.is_cpu:  # the ReLU is free within the norm here, and within the convolution on a GPU
            return super().forward(self.activate(x, scratch, precision_of(x)), voxels, **start)
        return self.convolve(self.activate[0](x), self.weight, voxels, **start, relu=True)


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.inner, self.outer = PreActivated(inputs, outputs), PreActivated(outputs, outputs)
        self.skip = None if inputs == outputs else nn.Linear(inputs, outputs, bias=False)

    def forward(self, x: Float[Tensor, "V C"], voxels: ops.Voxels) -> Float[Tensor, "V D"]:
        skipped = x if self.skip is None else ops.linear([x], self.skip.weight)
        return self.outer(self.inner(x, voxels), voxels, scratch=True, start=skipped)


class SparseUNet(nn.Module):
    """A U-Net of residual sparse convolutions. Each level doubles the voxels' size.

    Args:
        widths: Each level's channels, from fine to coarse. The first is C.
        blocks: The residual blocks on each level, on the way down and again on the way up.
    """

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
        """Runs this level, and the coarser ones within it.

        Args:
            x: [V, C] Features on the voxels.
            voxels: The V occupied voxels.

        Returns:
            [V, C]
        """
        for block in self.encoder:
            x = block(x, voxels)
        if self.deeper:
            x = torch.cat(
                [x, self.up(self.deeper(self.down(x, voxels), voxels.coarser), voxels)], 1
            )
            for block in self.decoder:
                x = block(x, voxels)
        return x
