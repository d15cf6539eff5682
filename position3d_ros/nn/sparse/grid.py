"""A grid holds the occupied voxels of a batch of scenes, and the kernel maps between them.

A kernel map is a table [K, outputs]: the input that each of the kernel's K cells reads for each output, or -1.
The cells are in the order of a dense kernel's, x slowest.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

MAX_CELL = 65_000  # along each axis; the rest of its 16 bits is a margin, so that no kernel wraps around
_BITS = 16


def pack(coordinates: Tensor) -> Tensor:
    """Keys [N] that sort as the rows (scene, x, y, z) of `coordinates` [N, 4] do."""
    scene, x, y, z = coordinates.long().unbind(1)
    return (scene << 3 * _BITS) + (x << 2 * _BITS) + (y << _BITS) + z


class Grid:
    """Voxels in the order of their keys. Each map is built on first use, and kept."""

    def __init__(self, keys: Tensor) -> None:
        self.keys = keys
        self.spconv_state: dict[Any, Any] = {}
        self._neighbours: dict[int, Tensor] = {}

    @classmethod
    def of(cls, coordinates: Tensor) -> tuple["Grid", Tensor]:
        """The grid that holds rows (scene, x, y, z) [P, 4], each from 0 to MAX_CELL, and each row's voxel [P]."""
        keys, voxel = pack(coordinates).unique(return_inverse=True)
        return cls(keys), voxel

    @classmethod
    def stack(cls, scenes: Sequence[Tensor]) -> "Grid":
        """The grid of several scenes, from the keys that each has as scene 0."""
        return cls(torch.cat([keys + (number << 3 * _BITS) for number, keys in enumerate(scenes)]))

    def repeated(self, counts: list[int]) -> "Grid":
        """A grid with each scene as many times as `counts` says."""
        return self if max(counts) == 1 else _RepeatedGrid(self, counts)

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def coordinates(self) -> Tensor:
        """Each voxel's scene, x, y and z, [N, 4]."""
        return (self.keys[:, None] >> _BITS * torch.arange(3, -1, -1, device=self.keys.device)) & (2**_BITS - 1)

    @cached_property
    def sizes(self) -> list[int]:
        """How many voxels each scene has. A scene's voxels are consecutive."""
        return self.coordinates[:, 0].bincount().tolist()

    def neighbours(self, size: int) -> Tensor:
        """The map [size ** 3, N] of a submanifold convolution."""
        if size not in self._neighbours:
            steps = torch.arange(size, device=self.keys.device) - size // 2
            columns = ((steps[:, None] << 2 * _BITS) + (steps << _BITS)).flatten()
            # Voxels above one another have consecutive keys, so one search serves a column of the kernel.
            wanted = self.keys + (columns + steps[0])[:, None]
            at = torch.searchsorted(self.keys, wanted, out_int32=True)
            keys = torch.cat([self.keys, self.keys.new_tensor([torch.iinfo(torch.int64).max])])
            table = at.new_empty(len(columns), size, len(self))
            for height in range(size):
                hit = keys.index_select(0, at.flatten()).view_as(at) == wanted
                table[:, height] = torch.where(hit, at, -1)
                at += hit
                wanted += 1
            self._neighbours[size] = table.flatten(0, 1)
        return self._neighbours[size]

    @property
    def coarser(self) -> "Grid":
        """The grid of twice the voxel size."""
        return self._halved[0]

    @property
    def parent(self) -> Tensor:
        """Each voxel's index [N] in the coarser grid."""
        return self._halved[1]

    @cached_property
    def down(self) -> Tensor:
        """The map [8, coarser N] of a convolution with kernel 2 and stride 2."""
        return self._map(len(self.coarser), self.parent, torch.arange(len(self), device=self.keys.device))

    @cached_property
    def up(self) -> Tensor:
        """The map [8, N] of its inverse."""
        return self._map(len(self), torch.arange(len(self), device=self.keys.device), self.parent)

    def levels(self, count: int) -> list["Grid"]:
        """This grid, and the next `count` - 1 coarser ones."""
        return [self, *self.coarser.levels(count - 1)] if count > 1 else [self]

    @cached_property
    def _halved(self) -> tuple["Grid", Tensor]:
        return Grid.of(self.coordinates >> self.keys.new_tensor([0, 1, 1, 1]))

    def _map(self, count: int, outputs: Tensor, inputs: Tensor) -> Tensor:
        _, x, y, z = (self.coordinates & 1).unbind(1)
        table = self.keys.new_full((8, count), -1, dtype=torch.int32)
        table[4 * x + 2 * y + z, outputs] = inputs.int()
        return table


class _RepeatedGrid(Grid):
    """Shifts its source's maps, which costs less than searching anew."""

    def __init__(self, source: Grid, counts: list[int]) -> None:
        self.source, self.counts = source, counts
        scenes = (source.keys & (2 ** (3 * _BITS) - 1)).split(source.sizes)
        copies = [keys for keys, count in zip(scenes, counts, strict=True) for _ in range(count)]
        super().__init__(Grid.stack(copies).keys)

    def neighbours(self, size: int) -> Tensor:
        if size not in self._neighbours:
            self._neighbours[size] = self._copied(self.source.neighbours(size), self.source.sizes)
        return self._neighbours[size]

    @cached_property
    def _halved(self) -> tuple[Grid, Tensor]:
        coarser = self.source.coarser
        return coarser.repeated(self.counts), self._copied(self.source.parent, coarser.sizes)

    def _copied(self, table: Tensor, sizes: list[int]) -> Tensor:
        """`table` [..., source N] holds indices into scenes of `sizes`, or -1."""
        copies, shift = [], 0
        for part, size, count in zip(table.split(self.source.sizes, -1), sizes, self.counts, strict=True):
            real = (part >= 0).to(part.dtype)
            copies += [part.add(real, alpha=shift + copy * size) for copy in range(count)]
            shift += (count - 1) * size
        return torch.cat(copies, -1)
