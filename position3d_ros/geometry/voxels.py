"""This module assigns points to voxels, and sums or averages values over groups of points."""

import numpy as np

from position3d_ros.compiled import kernel
from position3d_ros.geometry.hashing import sorted_numbers
from position3d_ros.geometry.neighbours import unit

AXIS_BITS, LEVELS = 18, 128
_STEPS = 8  # to a doubling
_CONE = 0.03  # radians
LEVEL_RATIO = 2 ** (1 / 3)  # between the voxel sizes of neighbouring shells


def voxelise(xyz: np.ndarray, size: float, growth: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """Assign points [N, 3] to voxels whose edge is about max(size, growth * distance from the origin).

    Returns each point's voxel [N] and each voxel's edge [V]. Voxels are numbered by position, so the
    order of the points changes nothing. Points may lie up to 2**17 voxels from the origin.
    """
    distinct, index = sorted_numbers(_keys(xyz, size, growth))
    return index, (size * LEVEL_RATIO ** np.arange(LEVELS))[distinct >> 3 * AXIS_BITS]


def quantise_scale(factor: float) -> float:
    """Round a scale to an eighth of an octave, so that a grid stays the same when its cloud changes a little."""
    return float(2 ** (np.rint(_STEPS * np.log2(factor)) / _STEPS))


@kernel("xyz: N 3")
def _keys(xyz: np.ndarray, size: float, growth: float) -> np.ndarray:
    """Pack each point's distance shell and its three voxel coordinates into one integer."""
    keys, per_metre = (
        np.empty(len(xyz), np.int64),
        (LEVEL_RATIO ** -np.arange(float(LEVELS)) / size).astype(xyz.dtype),
    )
    ends = LEVEL_RATIO ** (2.0 * np.arange(LEVELS) + 1)  # of the shells, squared, in voxels wanted
    level = 0
    for i in range(len(xyz)):
        wanted = (xyz[i, 0] ** 2 + xyz[i, 1] ** 2 + xyz[i, 2] ** 2) * (growth / size) ** 2
        while level > 0 and wanted < ends[level - 1]:
            level -= 1
        while level < LEVELS - 1 and wanted > ends[level]:
            level += 1
        key = level
        for axis in range(3):
            place = int(np.floor(xyz[i, axis] * per_metre[level])) + (1 << AXIS_BITS - 1)
            key = key << AXIS_BITS | place & (1 << AXIS_BITS) - 1
        keys[i] = key
    return keys


@kernel("values: N C, group: N")
def group_sum(values: np.ndarray, group: np.ndarray, count: int) -> np.ndarray:
    """Sum the rows of `values` [N, C] by `group` [N], giving [count, C]."""
    if len(group) and (group.min() < 0 or group.max() >= count):
        raise ValueError("each row needs a group, from 0 to count - 1")
    sums = np.zeros((count, values.shape[1]))
    for i in range(len(group)):
        for column in range(values.shape[1]):
            sums[group[i], column] += values[i, column]
    return sums


def group_mean(values: np.ndarray, group: np.ndarray, count: int) -> np.ndarray:
    """Average the rows of `values` [N, C] by `group` [N]; an empty group gives zeros."""
    return group_sum(values, group, count) / np.maximum(np.bincount(group, minlength=count), 1)[:, None]


def angular_downsample(xyz: np.ndarray) -> np.ndarray:
    """One mean point for each small cone from the origin that holds any of `xyz` [N, 3].

    Statistics of these are the same for a picture, whose points crowd near the camera, and for the map fused from it.
    """
    cone, sizes = voxelise(unit(xyz), _CONE)
    return group_mean(xyz, cone, len(sizes))


def group_members(group: np.ndarray, count: int) -> list[np.ndarray]:
    """The ascending indices of each group's members. Group -1 is left out."""
    members, ends = sort_by_group(group.astype(np.int64, copy=False), count)
    return np.split(members, ends)[:count]


@kernel("group: N", boundscheck=True)
def sort_by_group(group: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """A counting sort, and where each group ends in it."""
    starts = np.zeros(count + 1, np.int64)
    for own in group:
        starts[own + 1] += own >= 0
    starts = np.cumsum(starts)
    members = np.empty(starts[-1], np.int64)
    for i, own in enumerate(group):
        if own >= 0:
            members[starts[own]] = i
            starts[own] += 1
    return members, starts[:-1]


def overlap(first: np.ndarray, second: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """How many points each pair of groups shares, [rows, columns]. Group -1 is left out."""
    both = (first >= 0) & (second >= 0)
    pairs = first[both].astype(np.int64) * columns + second[both]
    return np.bincount(pairs, minlength=rows * columns).reshape(rows, columns)
