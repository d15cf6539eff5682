"""Points to a network's input."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from position3d_ros.errors import CloudError
from position3d_ros.geometry.voxels import group_mean
from position3d_ros.models.voxel.network import VoxelConfig, VoxelInput
from position3d_ros.nn.sparse.grid import MAX_CELL, pack
from position3d_ros.scene.scan import Superpoints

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
) -> Voxelised:
    """The tokens are the `superpoints`, or without them the voxels. `warp` [N, 3] displaces points, in voxels."""
    origin = xyz.mean(0, dtype=np.float64)
    xyz = (xyz - origin).astype(np.float32)
    cells = xyz / config.voxel_size + warp
    cells = np.pad((cells - cells.min(0)).astype(np.int32), ((0, 0), (1, 0)))
    keys, point_voxel = np.unique(pack(torch.from_numpy(cells)).numpy(), return_inverse=True)
    if len(keys) > MAX_VOXELS:
        raise CloudError(
            f"the cloud fills {len(keys):,} voxels of {config.voxel_size} m, over the limit of {MAX_VOXELS:,}: crop it"
        )
    xyz /= config.unit
    features = _tensor(group_mean(np.hstack([colours, xyz]), point_voxel, len(keys)))
    if superpoints is None:
        scene = VoxelInput(torch.from_numpy(keys), features, features[:, 3:])
        return Voxelised(scene, point_voxel, point_voxel, origin)
    sizes = np.bincount(superpoints.index)
    pairs, counts = np.unique(superpoints.index.astype(np.int64) * len(keys) + point_voxel, return_counts=True)
    token, voxel = np.divmod(pairs, len(keys))
    scene = VoxelInput(
        torch.from_numpy(keys),
        features,
        _tensor(group_mean(xyz, superpoints.index, len(sizes))),
        (torch.from_numpy(token), torch.from_numpy(voxel), _tensor(counts / sizes[token])),
        None if superpoints.image_features is None else _tensor(superpoints.image_features),
    )
    return Voxelised(scene, point_voxel, superpoints.index, origin)


def _tensor(values: np.ndarray) -> Tensor:
    return torch.from_numpy(values.astype(np.float32))
