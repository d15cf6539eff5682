"""Pinhole cameras. Optical axes: x right, y down, z forward."""

import numpy as np

from position3d_ros.geometry.neighbours import unit

_MAX_REPROJECTION_ERROR = 0.01  # of the picture's width


def pixel_rays(intrinsics: np.ndarray, height: int, width: int) -> np.ndarray:
    """The point at depth 1 behind each pixel, [H, W, 3]."""
    columns, rows = np.meshgrid(np.arange(width), np.arange(height))
    return (np.stack([columns, rows, np.ones_like(rows)], axis=-1) @ np.linalg.inv(intrinsics).T).astype(np.float32)


def perpendicular(direction: np.ndarray, axis: np.ndarray) -> np.ndarray:
    """The unit vector at right angles to the unit `axis` that is nearest `direction`, or any if they are parallel."""
    if np.linalg.norm(np.cross(unit(direction), axis)) < 1e-6:
        direction = np.eye(3)[np.argmin(np.abs(axis))]
    return unit(direction - axis * (direction @ axis))


def look_at(direction: np.ndarray, up: np.ndarray) -> np.ndarray:
    """The optical axes, as rows, of a level camera that looks along `direction`."""
    forward = unit(direction)
    down = perpendicular(-up, forward)
    return np.stack([np.cross(down, forward), down, forward])


def fit_camera(xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The centre and optical axes (rows) of the pinhole camera that took `xyz` [H, W, 3], NaN where it saw nothing.

    None if no such camera explains the grid: a spinning lidar, points in no order, or a single plane.
    """
    step = max(1, int(np.sqrt(xyz.shape[0] * xyz.shape[1] / 4000)))
    rows, columns = np.nonzero(np.isfinite(xyz[::step, ::step]).all(-1))
    if len(rows) < 20:
        return None
    points = xyz[rows * step, columns * step].astype(np.float64)
    middle = np.median(points, axis=0)
    spread = np.median(np.linalg.norm(points - middle, axis=1)) + 1e-9
    world = np.column_stack([(points - middle) / spread, np.ones(len(points))])
    pixels = (np.column_stack([columns, rows]) * step - np.array(xyz.shape[1::-1]) / 2) / xyz.shape[1]
    zero = np.zeros_like(world)
    system = np.block([[world, zero, -pixels[:, :1] * world], [zero, world, -pixels[:, 1:] * world]])
    projection = np.linalg.svd(system, full_matrices=False)[2][-1].reshape(3, 4)
    seen = world @ projection.T
    if np.linalg.cond(projection[:, :3]) > 1e3 or not np.all(seen[:, 2]):
        return None
    if np.median(np.abs(seen[:, :2] / seen[:, 2:] - pixels)) > _MAX_REPROJECTION_ERROR:
        return None
    projection *= np.sign(np.median(seen[:, 2]))
    centre = middle - spread * np.linalg.solve(projection[:, :3], projection[:, 3])
    return centre, look_at(projection[2, :3], -projection[1, :3])
