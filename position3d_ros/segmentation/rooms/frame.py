"""This module decides whether a cloud is a room, and where a viewer stands in one."""

from dataclasses import dataclass

import numpy as np
from pydantic import PositiveFloat

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.cloud.rendering import surface_spacing
from position3d_ros.cloud.viewpoint import Viewpoint, view_overlap
from position3d_ros.geometry.boxes import upright_box
from position3d_ros.geometry.neighbours import unit
from position3d_ros.geometry.voxels import angular_downsample, voxelise

EYE_HEIGHT = 1.5  # m
_SAMPLES = 30_000


@dataclass(frozen=True)
class RoomTestConfig:
    """These thresholds tell a room from a workspace."""

    cell: PositiveFloat = 0.15  # m; area is counted in such cells
    min_area: PositiveFloat = 8.0  # square metres
    furniture_area: PositiveFloat = 4.0  # square metres, from which a cloud may hold furniture
    coarse_spacing: PositiveFloat = 0.02  # m, from which a cloud shows no small things
    one_way: float = 0.7  # the length of the mean direction to what one camera sees, at least
    sensor_range: PositiveFloat = 7.0  # m; from farther off, anything seems free of overlap
    max_view_overlap: float = 0.15  # of a single view
    # A scan of a workspace is this fine, and has this share of its points near its middle or within the camera's reach.
    fine_spacing: PositiveFloat = 0.015  # m
    close_share: float = 0.25
    close: PositiveFloat = 0.8  # m
    reach: PositiveFloat = 1.5  # m


def is_room(cloud: PointCloud, viewpoint: Viewpoint, config: RoomTestConfig) -> bool:
    """A camera's view is none, nor is a close scan of a workspace, nor a map whose camera now looks at one."""
    if viewpoint.has_picture or (viewpoint.frames and _is_close_up(viewpoint.frames[-1].depth, config)):
        return False
    sample, count = _sample(cloud, viewpoint)
    if _area(sample, config) < config.min_area:
        return False
    guessed = cloud.viewpoint is None and viewpoint.position.any()
    one_way = not guessed and np.linalg.norm(unit(angular_downsample(sample)).mean(0)) > config.one_way
    in_range = np.median(np.linalg.norm(sample, axis=1)) < config.sensor_range
    if one_way and in_range and view_overlap(sample[:6000], np.zeros(3)) < config.max_view_overlap:
        return False
    spacing = surface_spacing(sample, count)
    close = np.linalg.norm(sample - np.median(sample, axis=0), axis=1) < config.close
    close |= one_way & (np.linalg.norm(sample, axis=1) < config.reach)
    return bool(spacing > config.fine_spacing or close.mean() < config.close_share)


def scales_of(cloud: PointCloud, viewpoint: Viewpoint, config: RoomTestConfig) -> set[str]:
    """A cloud is fine enough for the things on a table, or large enough for furniture, or both."""
    sample, count = _sample(cloud, viewpoint)
    fine, large = surface_spacing(sample, count) < config.coarse_spacing, _area(sample, config) > config.furniture_area
    return {kind for kind, holds in (("tabletop", fine), ("room", large)) if holds}


def _sample(cloud: PointCloud, viewpoint: Viewpoint) -> tuple[np.ndarray, int]:
    """Some random points, relative to the viewpoint, and how many there are in all."""
    valid = np.flatnonzero(cloud.valid())
    chosen = np.random.default_rng(0).choice(valid, min(len(valid), _SAMPLES), replace=False)
    return viewpoint.relative(cloud.select(chosen).xyz), len(valid)


def _area(sample: np.ndarray, config: RoomTestConfig) -> float:
    return float(np.sum(np.bincount(voxelise(sample, config.cell)[0]) > 1) * config.cell**2)


def _is_close_up(depth: np.ndarray, config: RoomTestConfig) -> bool:
    return bool(np.sum((depth > 0) & (depth < config.reach)) > config.close_share * np.sum(depth > 0))


def room_frame(xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For a room's points [N, 3] with z up: its middle at eye height, and axes along its walls, as rows."""
    axes = upright_box(xyz).rotation.T
    low, high = np.percentile(xyz[:: 1 + len(xyz) // _SAMPLES] @ axes.T, [1, 99], axis=0)
    return np.append((low + high)[:2] / 2, low[2] + EYE_HEIGHT) @ axes, axes
