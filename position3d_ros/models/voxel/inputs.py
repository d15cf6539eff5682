"""This module turns points into the input of a paper's network."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from position3d_ros.errors import CloudError
from position3d_ros.geometry import tensors
from position3d_ros.geometry.hashing import sorted_numbers
from position3d_ros.geometry.voxels import group_mean
from position3d_ros.models.voxel.network import VoxelConfig, VoxelInput
from position3d_ros.nn.sparse.grid import MAX_CELL, pack
from position3d_ros.segmentation.superpoints import Superpoints

MAX_VOXELS = 1_500_000


class Voxelised(NamedTuple):
    input: VoxelInput
    point_voxel: np.ndarray  # [N]
    point_token: np.ndarray  # [N]
    origin: np.ndarray  # [3]; a position p of the network's is origin + p * config.unit


def within_reach(xyz: np.ndarray, config: VoxelConfig) -> np.ndarray:
    """Which points [N] the grid has room for, with some to spare for augmentation. Only strays lie so far out."""
    middle = np.median(xyz[:: 1 + len(xyz) // 5000], axis=0)
    return (np.abs(xyz - middle) < MAX_CELL / 8 * config.voxel_size).all(1)


def colours_of(rgb: np.ndarray | None, count: int) -> np.ndarray:
    """[N, 3] from -1 to 1; grey where there is none."""
    return np.zeros((count, 3), np.float32) if rgb is None else rgb.astype(np.float32) / 127.5 - 1


def voxelised(
    xyz: np.ndarray,
    colours: np.ndarray,
    superpoints: Superpoints | None,
    config: VoxelConfig,
    warp: np.ndarray | float = 0.0,
    device: torch.device | str = "cpu",
) -> Voxelised:
    """The tokens are the `superpoints`, or without them the voxels. `warp` [N, 3] displaces points, in voxels."""
    origin = xyz.mean(0, dtype=np.float64)
    points = _tensor(xyz - origin, device)
    cells = points / config.voxel_size + _tensor(np.asarray(warp), device)
    keys, point_voxel = _numbered(pack(F.pad((cells - cells.amin(0)).int(), (1, 0))))
    if len(keys) > MAX_VOXELS:
        raise CloudError(
            f"the cloud fills {len(keys):,} voxels of {config.voxel_size} m, over the limit of {MAX_VOXELS:,}: crop it"
        )
    points, voxels = points / config.unit, point_voxel.cpu().numpy()
    features = torch.cat([_means(values, point_voxel, len(keys)) for values in (_tensor(colours, device), points)], 1)
    if superpoints is None:
        return Voxelised(VoxelInput(keys, features, features[:, 3:]), voxels, voxels, origin)
    index = torch.from_numpy(superpoints.index.astype(np.int64)).to(device)
    sizes, (pairs, pair) = index.bincount(), _numbered(index * len(keys) + point_voxel)
    token = pairs // len(keys)
    scene = VoxelInput(
        keys,
        features,
        _means(points, index, len(sizes)),
        (token, pairs % len(keys), pair.bincount() / sizes[token]),
        None if superpoints.image_features is None else _tensor(superpoints.image_features, device),
    )
    return Voxelised(scene, voxels, superpoints.index, origin)


def _numbered(keys: Tensor) -> tuple[Tensor, ...]:
    """The distinct ones, and each one's index among those. On a CPU, torch takes several times as long."""
    return (
        tuple(map(torch.from_numpy, sorted_numbers(keys.numpy()))) if keys.is_cpu else keys.unique(return_inverse=True)
    )


def _means(values: Tensor, group: Tensor, count: int) -> Tensor:
    if values.is_cpu:
        return torch.from_numpy(group_mean(values.numpy(), group.numpy(), count)).float()
    return tensors.group_mean(values, group, count).float()


def _tensor(values: np.ndarray, device: torch.device | str) -> Tensor:
    return torch.from_numpy(values.astype(np.float32)).to(device)
