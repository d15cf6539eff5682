"""This module builds Position3D's sparse U-Net, with the parameter names of SPFormer's and SSTNet's checkpoints."""

from collections import OrderedDict

import torch
from torch import Tensor, nn

from position3d_ros.nn.sparse.grid import Grid
from position3d_ros.nn.sparse.layers import (
    BatchNorm,
    InverseConv,
    SparseModule,
    SparseSequential,
    StridedConv,
    SubmanifoldConv,
)


def _activation(width: int) -> tuple[nn.Module, nn.Module]:
    return BatchNorm(width, eps=1e-4), nn.ReLU(inplace=True)


class _PreActivationBlock(SparseModule):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.i_branch = SparseSequential(nn.Identity() if inputs == outputs else SubmanifoldConv(inputs, outputs, 1))
        self.conv_branch = SparseSequential(
            *_activation(inputs),
            SubmanifoldConv(inputs, outputs),
            *_activation(outputs),
            SubmanifoldConv(outputs, outputs),
        )

    def forward(self, features: Tensor, grid: Grid) -> Tensor:
        return self.conv_branch(features, grid) + self.i_branch(features, grid)


def _blocks(inputs: int, width: int, count: int) -> SparseSequential:
    blocks: OrderedDict[str, nn.Module] = OrderedDict(
        (f"block{i}", _PreActivationBlock(width if i else inputs, width)) for i in range(count)
    )
    return SparseSequential(blocks)


class _Level(nn.Module):
    """One level, with all the coarser ones inside it."""

    def __init__(self, widths: tuple[int, ...], blocks: int) -> None:
        super().__init__()
        width, *inner = widths
        self.blocks = _blocks(width, width, blocks)
        self.u = _Level(widths[1:], blocks) if inner else None
        if inner:
            self.conv = SparseSequential(*_activation(width), StridedConv(width, inner[0]))
            self.deconv = SparseSequential(*_activation(inner[0]), InverseConv(inner[0], width))
            self.blocks_tail = _blocks(2 * width, width, blocks)

    def forward(self, features: Tensor, grid: Grid) -> Tensor:
        features = self.blocks(features, grid)
        if self.u is None:
            return features
        context = self.deconv(self.u(self.conv(features, grid), grid.coarser), grid)
        return self.blocks_tail(torch.cat([features, context], 1), grid)


class SparseUNet(nn.Module):
    """Maps voxel features [N, inputs] to [N, widths[0]]."""

    def __init__(self, inputs: int = 6, widths: tuple[int, ...] = (32, 64, 96, 128, 160), blocks: int = 2) -> None:
        super().__init__()
        self.input_conv = SparseSequential(SubmanifoldConv(inputs, widths[0]))
        self.unet = _Level(widths, blocks)
        self.output_layer = SparseSequential(*_activation(widths[0]))

    def forward(self, features: Tensor, grid: Grid) -> Tensor:
        return self.output_layer(self.unet(self.input_conv(features, grid), grid), grid)
