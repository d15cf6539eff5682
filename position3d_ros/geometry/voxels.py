"""Voxel grids, and sums over groups of points."""

import numpy as np

from position3d_ros.geometry.neighbours import unit

_AXIS_BITS = 18
_CONE = 0.03  # radians
_LEVEL_RATIO = 2 ** (1 / 3)  # between the voxel sizes of neighbouring shells


def voxelise(xyz: np.ndarray, size: float, growth: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """Assign points [N, 3] to voxels whose edge is about max(size, growth * distance from the origin).

    Returns each point's voxel [N] and each voxel's edge [V]. Voxels are numbered by position, so the
    order of the points changes nothing. Points may lie up to 2**17 voxels from the origin.
    """
    wanted = np.maximum(np.sqrt(np.einsum("ij,ij->i", xyz, xyz)) * (growth / size), 1)
    keys = np.rint(np.log(wanted) / np.log(_LEVEL_RATIO)).astype(np.int64)
    edges = size * _LEVEL_RATIO ** np.arange(keys.max() + 1)
    per_metre = (1 / edges).astype(xyz.dtype)[keys]
    for axis in range(3):
        keys <<= _AXIS_BITS
        keys += np.floor(xyz[:, axis] * per_metre).astype(np.int64) + (1 << (_AXIS_BITS - 1))
    unique, index = np.unique(keys, return_inverse=True)
    return index, edges[unique >> (3 * _AXIS_BITS)]


def group_sum(values: np.ndarray, group: np.ndarray, count: int) -> np.ndarray:
    """Sum the rows of `values` [N, C] by `group` [N], giving [count, C]."""
    return np.stack([np.bincount(group, column, count) for column in values.T], axis=1)


def group_mean(values: np.ndarray, group: np.ndarray, count: int) -> np.ndarray:
    """Average the rows of `values` [N, C] by `group` [N]; an empty group gives zeros."""
    return group_sum(values, group, count) / np.maximum(np.bincount(group, minlength=count), 1)[:, None]


def view_samples(xyz: np.ndarray) -> np.ndarray:
    """One mean point for each small cone from the origin that holds any of `xyz` [N, 3].

    Statistics of these are the same for a picture, whose points crowd near the camera, and for the map fused from it.
    """
    cone, sizes = voxelise(unit(xyz), _CONE)
    return group_mean(xyz, cone, len(sizes))


def group_members(group: np.ndarray, count: int) -> list[np.ndarray]:
    """The ascending indices of each group's members. Group -1 is left out."""
    members = np.flatnonzero(group >= 0)
    members = members[np.argsort(group[members], kind="stable")]
    return np.split(members, np.cumsum(np.bincount(group[members], minlength=count)))[:count]


def overlap(first: np.ndarray, second: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """How many points each pair of groups shares, [rows, columns]. Group -1 is left out."""
    both = (first >= 0) & (second >= 0)
    pairs = first[both].astype(np.int64) * columns + second[both]
    return np.bincount(pairs, minlength=rows * columns).reshape(rows, columns)
