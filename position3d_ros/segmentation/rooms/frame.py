"""Whether a cloud is a room, and where one stands in it."""

import numpy as np
from scipy.spatial import KDTree

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.cloud.viewpoint import Viewpoint, view_overlap
from position3d_ros.geometry.boxes import upright_box
from position3d_ros.geometry.neighbours import unit
from position3d_ros.geometry.voxels import view_samples, voxelise

EYE_HEIGHT = 1.5  # m
_SAMPLES = 30_000
_CELL, _LEAST_AREA = 0.15, 8.0  # m, and square metres of such cells
_ONE_WAY = 0.7  # the length of the mean direction to what a camera sees, at least
_SENSOR_RANGE = 7.0  # m; from farther off, anything seems free of overlap
_ONE_VIEW = 0.15  # the overlap of a single view, at most
# A scan of a workspace is this fine, and has so many of its points near its middle, or within the camera's reach.
_FINE, _CLOSE_SHARE, _CLOSE, _REACH = 0.015, 0.25, 0.8, 1.5


def is_room(cloud: PointCloud, viewer: Viewpoint) -> bool:
    """A camera's view is none, nor is a close scan of a workspace, nor a map whose camera now looks at one."""
    if viewer.has_picture or (viewer.frames and _is_close_up(viewer.frames[-1].depth)):
        return False
    valid = np.flatnonzero(cloud.valid())
    chosen = np.random.default_rng(0).choice(valid, min(len(valid), _SAMPLES), replace=False)
    sample = viewer.relative(cloud.select(chosen).xyz)
    if np.sum(np.bincount(voxelise(sample, _CELL)[0]) > 1) * _CELL**2 < _LEAST_AREA:
        return False
    guessed = cloud.viewpoint is None and viewer.position.any()
    one_way = not guessed and np.linalg.norm(unit(view_samples(sample)).mean(0)) > _ONE_WAY
    in_range = np.median(np.linalg.norm(sample, axis=1)) < _SENSOR_RANGE
    if one_way and in_range and view_overlap(sample[:6000], np.zeros(3)) < _ONE_VIEW:
        return False
    # On a surface, the spacing falls with the root of the number of points.
    spacing = 1.4 * np.median(KDTree(sample).query(sample[::30], [3])[0]) * np.sqrt(len(sample) / len(valid))
    close = np.linalg.norm(sample - np.median(sample, axis=0), axis=1) < _CLOSE
    close |= one_way & (np.linalg.norm(sample, axis=1) < _REACH)
    return bool(spacing > _FINE or close.mean() < _CLOSE_SHARE)


def _is_close_up(depth: np.ndarray) -> bool:
    return bool(np.sum((depth > 0) & (depth < _REACH)) > _CLOSE_SHARE * np.sum(depth > 0))


def room_frame(xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For a room's points [N, 3] with z up: its middle at eye height, and axes along its walls, as rows."""
    axes = upright_box(xyz).rotation.T
    low, high = np.percentile(xyz[:: 1 + len(xyz) // _SAMPLES] @ axes.T, [1, 99], axis=0)
    return np.append((low + high)[:2] / 2, low[2] + EYE_HEIGHT) @ axes, axes
