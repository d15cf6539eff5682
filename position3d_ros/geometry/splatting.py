"""This module renders points into an image by splatting."""

import numpy as np
from numba.extending import register_jitable

from position3d_ros.compiled import kernel


@kernel("xyz: N 3, axes: 3 3")
def project(
    xyz: np.ndarray, axes: np.ndarray, focal: float, width: int, height: int, near: float
) -> tuple[np.ndarray, np.ndarray]:
    """The points of `xyz` [N, 3] that a camera at the origin sees beyond `near`, and their column, row and depth."""
    index = np.empty(len(xyz), np.int64)
    projected = np.empty((len(xyz), 3), np.float32)
    count = 0
    for i in range(len(xyz)):
        x, y, z = xyz[i, 0], xyz[i, 1], xyz[i, 2]
        depth = axes[2, 0] * x + axes[2, 1] * y + axes[2, 2] * z
        across = focal * (axes[0, 0] * x + axes[0, 1] * y + axes[0, 2] * z)
        down = focal * (axes[1, 0] * x + axes[1, 1] * y + axes[1, 2] * z)
        if depth > near and abs(across) < 0.55 * width * depth and abs(down) < 0.55 * height * depth:
            index[count] = i
            projected[count, 0] = across / depth + (width - 1) / 2
            projected[count, 1] = down / depth + (height - 1) / 2
            projected[count, 2] = depth
            count += 1
    return index[:count], projected[:count]


@register_jitable
def splat_radii(spacing: float) -> tuple[float, float, float]:
    """In pixels: within which a point hides others, and within which it blends; and how fast its weight falls."""
    return 0.7 * spacing + 0.2, 1.6 * spacing + 0.5, 1 / (2 * (0.23 * spacing + 0.1) ** 2)


@kernel("projected: N 3, values: N C")
def splat(
    projected: np.ndarray, values: np.ndarray, width: int, height: int, spacing: float, thickness: float
) -> tuple[np.ndarray, np.ndarray]:
    """Blend `values` [N, C] of projected points into a picture [H, W, C], and say which pixels [H, W] got any.

    `spacing` is the distance between neighbouring points, in pixels. Points more than `thickness` behind the
    nearest surface are hidden.
    """
    solid, reach, sharpness = splat_radii(spacing)
    nearest = np.full((height, width), np.inf, np.float32)
    picture = np.zeros((height, width, values.shape[1]), np.float32)
    total = np.zeros((height, width), np.float32)
    for blending in (False, True):
        radius = reach if blending else solid
        for i in range(len(projected)):
            x, y, depth = projected[i, 0], projected[i, 1], projected[i, 2]
            # A point is hidden or seen as a whole, so that outlines blend instead of fraying.
            own_row, own_column = min(max(round(y), 0), height - 1), min(max(round(x), 0), width - 1)
            if blending and depth > nearest[own_row, own_column] + thickness:
                continue
            for row in range(max(0, int(np.ceil(y - radius))), min(height, int(np.floor(y + radius)) + 1)):
                for column in range(max(0, int(np.ceil(x - radius))), min(width, int(np.floor(x + radius)) + 1)):
                    squared = (column - x) ** 2 + (row - y) ** 2
                    if squared > radius * radius:
                        continue
                    if not blending:
                        nearest[row, column] = min(nearest[row, column], depth)
                    else:
                        weight = np.exp(-squared * sharpness)
                        total[row, column] += weight
                        for channel in range(values.shape[1]):
                            picture[row, column, channel] += weight * values[i, channel]
    return picture / np.maximum(total, np.float32(1e-12)).reshape(height, width, 1), total > 0
