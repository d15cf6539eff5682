"""This module models pinhole cameras and fits them to points. Optical axes are x right, y down and z forward."""

import numpy as np

from position3d_ros.geometry.neighbours import unit

_MAX_REPROJECTION_ERROR = 0.01  # of the picture's width
_GRID_SAMPLES = 20_000
_LEAST_STEP = 5e-5  # between the slopes of neighbouring pixels; less is rounding
_LEAST_LINES, _LEAST_FILL = 30, 0.05  # of a grid: rows or columns, and the share of pixels with a point


def pixel_rays(intrinsics: np.ndarray, height: int, width: int) -> np.ndarray:
    """The point at depth 1 behind each pixel, [H, W, 3]."""
    across, down, corner = np.linalg.inv(intrinsics).T
    rows = (np.arange(height)[:, None] * down + corner).astype(np.float32)
    return rows[:, None] + (np.arange(width)[:, None] * across).astype(np.float32)


def fit_projection(xyz: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The intrinsics that best take points [N, 3] of an optical frame to their pixels."""
    sample = slice(None, None, 1 + len(xyz) // 5000)
    slopes = np.column_stack([xyz[sample, :2] / xyz[sample, 2:], np.ones(len(xyz[sample]))])
    return np.vstack(
        [np.linalg.lstsq(slopes, np.column_stack([columns[sample], rows[sample]]), rcond=None)[0].T, [0, 0, 1]]
    )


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


def fit_camera(xyz: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The centre and optical axes (rows) of the pinhole camera that took the `valid` points of `xyz` [H, W, 3].

    None if no such camera explains the grid: a spinning lidar, points in no order, or a single plane.
    """
    step = max(1, int(np.sqrt(xyz.shape[0] * xyz.shape[1] / 4000)))
    rows, columns = np.nonzero(valid.reshape(xyz.shape[:2])[::step, ::step])
    if len(rows) < 20:
        return None
    points = xyz[rows * step, columns * step].astype(np.float64)
    middle = np.median(points, axis=0)
    spread = np.median(np.linalg.norm(points - middle, axis=1)) + 1e-9
    world = np.column_stack([(points - middle) / spread, np.ones(len(points))])
    pixels = (np.column_stack([columns, rows]) * step - np.array(xyz.shape[1::-1]) / 2) / xyz.shape[1]
    zero = np.zeros_like(world)
    system = np.block([[world, zero, -pixels[:, :1] * world], [zero, world, -pixels[:, 1:] * world]])
    projection = np.linalg.eigh(system.T @ system)[1][:, 0].reshape(3, 4)
    seen = world @ projection.T
    if np.linalg.cond(projection[:, :3]) > 1e3 or not np.all(seen[:, 2]):
        return None
    if np.median(np.abs(seen[:, :2] / seen[:, 2:] - pixels)) > _MAX_REPROJECTION_ERROR:
        return None
    projection *= np.sign(np.median(seen[:, 2]))
    centre = middle - spread * np.linalg.solve(projection[:, :3], projection[:, 3])
    return centre, look_at(projection[2, :3], -projection[1, :3])


def pixel_grid(xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The row and the column [N] of each of a pinhole camera's points, in its optical frame and in any order.

    None if they lie on no such grid.
    """
    if xyz[:, 2].min() <= 0:
        return None
    indices = []
    for axis in (1, 0):
        slopes = xyz[:, axis].astype(np.float64) / xyz[:, 2]
        steps = np.diff(np.sort(np.random.default_rng(0).choice(slopes, _GRID_SAMPLES)))
        steps, span = steps[steps > _LEAST_STEP], np.ptp(slopes)
        if len(steps) < _LEAST_LINES:
            return None
        places = (slopes - slopes.min()) * (np.rint(span / np.median(steps)) / span)
        if np.abs(places - np.rint(places)).max() > 0.2:
            return None
        indices.append(np.rint(places).astype(np.int64))
    rows, columns = indices
    return (rows, columns) if (rows.max() + 1) * (columns.max() + 1) * _LEAST_FILL < len(xyz) else None
