"""This module makes pictures of a cloud that has none: it restores a camera's photograph, or renders the points."""

import numpy as np
from PIL import Image
from scipy import ndimage
from scipy.spatial import KDTree

from position3d_ros.cloud.frames import PosedFrame
from position3d_ros.compiled import kernel
from position3d_ros.geometry.splatting import project

_NEAR = 0.15  # m
_MAX_RADIUS = 12.0  # pixels


def restore_photograph(rows: np.ndarray, columns: np.ndarray, rgb: np.ndarray) -> Image.Image:
    """Rebuild a photograph from the colours of the pixels that have depth."""
    covered = np.zeros((rows.max() + 1, columns.max() + 1), bool)
    picture = np.zeros((*covered.shape, 3), np.uint8)
    covered[rows, columns], picture[rows, columns] = True, rgb
    return filled(picture, covered, 0.003 * covered.shape[1])


def filled(picture: np.ndarray, covered: np.ndarray, blur: float) -> Image.Image:
    """Holes take the colours around them, blurred so that they show no edges of their own."""
    nearest = ndimage.distance_transform_edt(~covered, return_distances=False, return_indices=True)
    spread = picture[tuple(nearest)]
    spread = np.where(covered[..., None], spread, ndimage.gaussian_filter(spread, (blur, blur, 0)))
    return Image.fromarray(spread.round().astype(np.uint8))


def whole_picture(rgb: np.ndarray) -> Image.Image:
    """Fill a picture that was made from a cloud, and so is black where that had no point."""
    covered = rgb.max(-1) > 0
    return filled(rgb, covered, 0.003 * rgb.shape[1]) if 0 < covered.mean() <= 0.99 else Image.fromarray(rgb)


def surface_spacing(sample: np.ndarray, count: int | None = None) -> float:
    """The usual distance between neighbours among `count` points, from a random sample [N, 3] or from all of them.

    On a surface, it falls with the root of their number.
    """
    third = KDTree(sample).query(sample[::30], [min(3, len(sample))])[0]
    return float(1.4 * np.median(third) * np.sqrt(len(sample) / (count or len(sample))))


def render_frame(
    xyz: np.ndarray, rgb: np.ndarray, spacing: float, pose: np.ndarray, focal: float, size: tuple[int, int]
) -> PosedFrame:
    """Render points as discs, for a camera at `pose` whose picture has this width and height. Holes stay black."""
    (width, height), relative = size, (xyz - pose[:3, 3]).astype(np.float32)
    index, projected = project(relative, np.ascontiguousarray(pose[:3, :3].T), focal, width, height, _NEAR)
    shown = _front_points(projected, width, height, focal * spacing, 3 * spacing)
    picture, depth = np.vstack([rgb[index], np.zeros(3, np.uint8)])[shown], np.append(projected[:, 2], 0)[shown]
    intrinsics = np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]])
    return PosedFrame(picture, depth.astype(np.float32), intrinsics, pose)


@kernel("projected: N 3")
def _front_points(projected: np.ndarray, width: int, height: int, reach: float, thickness: float) -> np.ndarray:
    """The point [H, W] that each pixel shows, or -1: the closest to it of those on the nearest surface.

    A point's disc has a radius of `reach` over its depth.
    """
    front, closest = np.full((height, width), np.inf), np.full((height, width), np.inf)
    shown = np.full((height, width), -1)
    for choosing in (False, True):
        for i in range(len(projected)):
            x, y, depth = projected[i, 0], projected[i, 1], projected[i, 2]
            radius = min((1.3 if choosing else 0.75) * reach / depth, _MAX_RADIUS) + 0.4
            for row in range(max(0, int(np.ceil(y - radius))), min(height, int(np.floor(y + radius)) + 1)):
                for column in range(max(0, int(np.ceil(x - radius))), min(width, int(np.floor(x + radius)) + 1)):
                    squared = (column - x) ** 2 + (row - y) ** 2
                    if squared > radius * radius:
                        continue
                    if not choosing:
                        front[row, column] = min(front[row, column], depth)
                    elif depth < front[row, column] + thickness and squared < closest[row, column]:
                        closest[row, column], shown[row, column] = squared, i
    return shown
