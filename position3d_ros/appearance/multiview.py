"""Multi-view 2D features are an image encoder's patches, carried onto the points that they show."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.sparse import coo_array

from position3d_ros.cloud.frames import PosedFrame
from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.encoders.patch_encoder import PatchEncoder


def multiview_features(
    encoder: PatchEncoder, cloud: PointCloud, frames: Iterable[PosedFrame], superpoint: np.ndarray
) -> np.ndarray:
    """[S, C]: averaged for each point, with zero where no frame shows it, and then for each superpoint.

    `superpoint` [N] is -1 for points to leave out. A cloud that is a camera's grid is a frame of its own.
    """
    views, counts = [], np.zeros(len(cloud))
    for picture, points, places in _sightings(cloud, frames, np.flatnonzero(superpoint >= 0)):
        if len(points):
            grid = encoder(picture).numpy()
            columns, rows = (places * grid.shape[1::-1]).astype(np.int32).T
            views.append((grid.reshape(-1, encoder.width).astype(np.float16), points, rows * grid.shape[1] + columns))
            counts[points] += 1
    sizes = np.bincount(superpoint[superpoint >= 0])
    total = np.zeros((len(sizes), encoder.width), np.float32)
    for patches, points, patch in views:
        total += coo_array(
            (1 / counts[points], (superpoint[points], patch)), (len(sizes), len(patches))
        ) @ patches.astype(np.float32)
    return total / sizes[:, None].astype(np.float32)


def _sightings(
    cloud: PointCloud, frames: Iterable[PosedFrame], points: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Each picture, those of `points` that it shows, and where."""
    if cloud.rgb is not None and cloud.rgb.ndim == 3 and min(cloud.shape) > 1:
        rows, columns = np.divmod(points, cloud.shape[1])
        yield cloud.rgb, points, (np.column_stack([columns, rows]) + 0.5) / cloud.shape[::-1]
    xyz = cloud.select(points).xyz
    for frame in frames:
        seen, places = frame.project_visible(xyz)
        yield frame.rgb, points[seen], places
