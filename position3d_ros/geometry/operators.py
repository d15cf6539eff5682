"""This module picks the implementation of the per-point operators: compiled loops on a CPU, or torch on a GPU."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from position3d_ros.geometry import neighbours, splatting, voxels

if TYPE_CHECKING:
    import torch


class Operators(NamedTuple):
    """One device's operators. `put` moves an array to that device, and `get` brings a result back."""

    put: Callable[[np.ndarray], Any]
    get: Callable[[Any], np.ndarray]
    voxelise: Callable[..., tuple[Any, Any]]
    group_mean: Callable[..., Any]
    nearest: Callable[..., tuple[Any, Any]]
    normals: Callable[..., Any]
    splat: Callable[..., tuple[Any, Any]]


COMPILED = Operators(
    np.asarray,
    np.ascontiguousarray,
    voxels.voxelise,
    voxels.group_mean,
    neighbours.nearest,
    neighbours.normals,
    splatting.splat,
)


def operators_on(device: "torch.device") -> Operators:
    return COMPILED if device.type == "cpu" else in_torch(device)


def in_torch(device: "torch.device") -> Operators:
    import torch

    from position3d_ros.geometry import tensors

    return Operators(
        lambda array: torch.from_numpy(np.require(array, requirements=["C", "W"])).to(device),
        lambda tensor: tensor.contiguous().cpu().numpy(),
        tensors.voxelise,
        tensors.group_mean,
        tensors.nearest,
        tensors.normals,
        tensors.splat,
    )
