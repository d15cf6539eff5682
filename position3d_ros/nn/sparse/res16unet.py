"""This module builds Res16UNet (Choy et al., CVPR 2019) in two halves, so RefMask3D can cache the first per scene."""

import torch
from torch import Tensor, nn

from position3d_ros.nn.sparse.grid import Grid
from position3d_ros.nn.sparse.layers import (
    BatchNorm,
    InverseConv,
    SparseConv,
    SparseModule,
    SparseSequential,
    StridedConv,
    SubmanifoldConv,
)

LEVELS = 5
_MOMENTUM = 0.02  # Mask3D's


def _normalised(convolution: SparseConv, activated: bool = True) -> SparseSequential:
    norm = BatchNorm(len(convolution.weight), momentum=_MOMENTUM)
    return SparseSequential(convolution, norm, nn.ReLU(inplace=True) if activated else nn.Identity())


class _BasicBlock(SparseModule):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first = _normalised(SubmanifoldConv(inputs, outputs))
        self.second = _normalised(SubmanifoldConv(outputs, outputs), activated=False)
        self.shortcut = (
            SparseSequential() if inputs == outputs else _normalised(SubmanifoldConv(inputs, outputs, 1), False)
        )

    def forward(self, features: Tensor, grid: Grid) -> Tensor:
        return (self.second(self.first(features, grid), grid) + self.shortcut(features, grid)).relu_()


def _blocks(inputs: int, width: int, count: int) -> SparseSequential:
    return SparseSequential(*(_BasicBlock(width if i else inputs, width) for i in range(count)))


class Res16UNet(nn.Module):
    """`widths` and `blocks` are of four stages down and four up. Level 0 is the finest, and level 4 the coarsest."""

    def __init__(
        self, inputs: int, stem: int, stem_size: int, widths: tuple[int, ...], blocks: tuple[int, ...]
    ) -> None:
        super().__init__()
        skips = (stem, *widths[:3])
        self.widths = widths[:2:-1]  # of each level on the way up
        self.stem = _normalised(SubmanifoldConv(inputs, stem, stem_size))
        self.strided = nn.ModuleList(_normalised(StridedConv(width, width)) for width in skips)
        self.down_blocks = nn.ModuleList(_blocks(skips[i], widths[i], blocks[i]) for i in range(4))
        self.inverse = nn.ModuleList(_normalised(InverseConv(self.widths[i + 1], self.widths[i])) for i in range(4))
        self.up_blocks = nn.ModuleList(
            _blocks(self.widths[i] + skips[i], self.widths[i], blocks[7 - i]) for i in range(4)
        )

    def down(self, features: Tensor, grid: Grid) -> list[Tensor]:
        """The downsampling path: the features of each level."""
        levels = [self.stem(features, grid)]
        for strided, blocks, finer in zip(self.strided, self.down_blocks, grid.levels(LEVELS - 1), strict=True):
            levels.append(blocks(strided(levels[-1], finer), finer.coarser))
        return levels

    def up(self, level: int, coarser: Tensor, skip: Tensor, grid: Grid) -> Tensor:
        """One stage of the upsampling path, onto `grid` of `level`."""
        return self.up_blocks[level](torch.cat([self.inverse[level](coarser, grid), skip], 1), grid)
