"""This back end runs sparse convolution on any device, with nothing to build. Weights are (out, k, k, k, in)."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from position3d_ros.nn.sparse import cpu_kernel
from position3d_ros.nn.sparse.grid import Grid

_GATHERED = 2**27  # numbers at once
_WORDS = {2: torch.int16, 4: torch.int32, 8: torch.int64, 16: torch.complex128}  # by their bytes


def submanifold(features: Tensor, weight: Tensor, grid: Grid) -> Tensor:
    return _convolve(features, weight, grid.neighbours(weight.shape[1]), None)


def strided(features: Tensor, weight: Tensor, grid: Grid) -> Tensor:
    return _convolve(features, weight, grid.down, grid.up)


def inverse(features: Tensor, weight: Tensor, grid: Grid) -> Tensor:
    return _convolve(features, weight, grid.up, grid.down)


def _convolve(features: Tensor, weight: Tensor, table: Tensor, reverse: Tensor | None) -> Tensor:
    device, dtype = features.device.type, weight.dtype
    if device != "cpu" and torch.is_autocast_enabled(device):
        dtype = torch.get_autocast_dtype(device)
    with torch.autocast(device, enabled=False):
        return _Convolution.apply(features.to(dtype), weight.flatten(1, 3).permute(1, 2, 0).to(dtype), table, reverse)


class _Convolution(torch.autograd.Function):
    """Keeps only its input for the backward pass, where autograd would keep a gathered copy for each kernel cell.

    `reverse` is the map from the outputs back to the inputs; None if that is `table` with its kernel mirrored.
    """

    @staticmethod
    def forward(context: Any, features: Tensor, kernel: Tensor, table: Tensor, reverse: Tensor | None) -> Tensor:
        context.save_for_backward(features, kernel, table, reverse)
        return _multiply(features, kernel, table)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None, None, None]:
        features, kernel, table, reverse = context.saved_tensors
        if reverse is None:
            kernel, reverse = kernel.flip(0), table
        return (
            _multiply(gradient, kernel.mT, reverse) if context.needs_input_grad[0] else None,
            _kernel_gradient(features, gradient, table) if context.needs_input_grad[1] else None,
            None,
            None,
        )


def _is_compiled(features: Tensor) -> bool:
    return features.is_cpu and features.dtype == torch.float32


def _multiply(features: Tensor, kernel: Tensor, table: Tensor) -> Tensor:
    if _is_compiled(features):
        return cpu_kernel.multiply(features, kernel, table)
    matrix = kernel.flatten(0, 1)
    return torch.cat([columns @ matrix for columns in _gathered(features, table)])


def _kernel_gradient(features: Tensor, gradient: Tensor, table: Tensor) -> Tensor:
    if _is_compiled(features):
        return cpu_kernel.kernel_gradient(features, gradient, table)
    rows = zip(_gathered(features, table), gradient.split(_rows(features, table)), strict=True)
    return torch.stack([columns.T @ part for columns, part in rows]).sum(0).unflatten(0, (len(table), -1))


def _gathered(features: Tensor, table: Tensor) -> Iterator[Tensor]:
    """What each output reads, [outputs, K * C], some outputs at a time.

    A missing neighbour reads a row of zeros. That wastes products, but needs no atomics and no synchronisation.
    """
    # CUDA spends a block of threads on each whole row that it gathers, however short. Wide words go many times faster.
    word = _WORDS[math.gcd(features.shape[1] * features.element_size(), 16)]
    padded = F.pad(features, (0, 0, 1, 0)).contiguous().view(word)
    columns = torch.arange(padded.shape[1], device=padded.device)
    for cells in (table.T + 1).long().contiguous().split(_rows(features, table)):
        yield padded[cells[..., None], columns].flatten(1).contiguous().view(features.dtype)


def _rows(features: Tensor, table: Tensor) -> int:
    return _GATHERED // (len(table) * features.shape[1]) + 1
