"""This module wraps sparse convolutions as torch modules. The back ends share weights, so a checkpoint suits both.

Features are [N, C], a row for each voxel. A strided convolution and its inverse both take the finer of their two grids.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from position3d_ros.errors import ModelError
from position3d_ros.nn.sparse.grid import Grid

BACKEND_VARIABLE = "POSITION3D_SPARSE_BACKEND"
_in_torch = ContextVar("in_torch", default=False)


def backend(device: torch.device) -> ModuleType:
    """spconv on CUDA where a CUDA build of it is installed, else torch, unless BACKEND_VARIABLE names one."""
    asked = "torch" if _in_torch.get() else os.environ.get(BACKEND_VARIABLE)
    name = asked or ("spconv" if device.type == "cuda" and has_cuda_spconv() else "torch")
    if name not in ("torch", "spconv"):
        raise ModelError(f"{BACKEND_VARIABLE} must be torch or spconv, not {name!r}")
    if name == "spconv" and not find_spec("spconv"):
        raise ModelError(f"{BACKEND_VARIABLE} asks for spconv, which is not installed")
    if name == "spconv" and device.type == "cpu" and torch.get_num_threads() > 1:
        raise ModelError("on a CPU, spconv gives wrong results with more than one thread; set OMP_NUM_THREADS=1")
    return import_module(f"position3d_ros.nn.sparse.{name}_backend")


@contextmanager
def torch_backend_only() -> Iterator[None]:
    """Use the torch back end in this thread until the block ends, whatever BACKEND_VARIABLE says."""
    token = _in_torch.set(True)
    try:
        yield
    finally:
        _in_torch.reset(token)


@cache
def has_cuda_spconv() -> bool:
    return bool(find_spec("spconv")) and not import_module("spconv.cppconstants").CPU_ONLY_BUILD


class SparseModule(nn.Module):
    """A module that takes a grid after its features."""


class SparseConv(SparseModule):
    def __init__(self, inputs: int, outputs: int, size: int) -> None:
        super().__init__()
        # Half of the variance is common to all cells. With independent cells, which neighbours happen to be occupied
        # would scramble a voxel's colour, and a network would need long to find it again.
        weight = torch.randn(outputs, size, size, size, inputs) + torch.randn(outputs, 1, 1, 1, inputs)
        self.weight = nn.Parameter(weight / (6 * size**3 * inputs) ** 0.5)


class SubmanifoldConv(SparseConv):
    """Outputs only where there are inputs. `size` is odd."""

    def __init__(self, inputs: int, outputs: int, size: int = 3) -> None:
        super().__init__(inputs, outputs, size)

    def forward(self, features: Tensor, grid: Grid) -> Tensor:
        if self.weight.shape[1] == 1:
            return F.linear(features, self.weight.flatten(1))
        return backend(features.device).submanifold(features, self.weight, grid)


class StridedConv(SparseConv):
    """Kernel 2 and stride 2, from `grid` to `grid.coarser`."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 2)

    def forward(self, features: Tensor, grid: Grid) -> Tensor:
        return backend(features.device).strided(features, self.weight, grid)


class InverseConv(SparseConv):
    """The transposed StridedConv, from `grid.coarser` back to `grid`."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 2)

    def forward(self, features: Tensor, grid: Grid) -> Tensor:
        return backend(features.device).inverse(features, self.weight, grid)


class BatchNorm(nn.BatchNorm1d):
    """Batch normalisation that uses its running statistics for a single voxel, which has no variance."""

    def forward(self, features: Tensor) -> Tensor:
        if len(features) > 1:
            return super().forward(features)
        return F.batch_norm(features, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps)


class SparseSequential(nn.Sequential, SparseModule):
    """Sparse modules and plain ones in a row."""

    def forward(self, features: Tensor, grid: Grid) -> Tensor:  # type: ignore[override]
        for module in self:
            features = module(features, grid) if isinstance(module, SparseModule) else module(features)
        return features
