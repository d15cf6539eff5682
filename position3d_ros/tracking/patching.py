"""A kept cloud is brought up to date only where it has changed.

Sensor noise alone regroups clutter differently in each frame. With its old points, what has not changed keeps its
segments, and so its appearance and its id.
"""

from itertools import product

import numpy as np

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.compiled import kernel
from position3d_ros.geometry.hashing import number_keys

_CONES = 50  # to a radian, about
_SIDE = 2 * _CONES + 4  # of the cube that holds the sphere of directions, with a margin. Cell 0 is no direction
_AROUND = np.array(list(product((-1, 0, 1), repeat=3))) @ [_SIDE**2, _SIDE, 1]
_MOST = 0.5  # of the points; a larger change is not worth a patch


def patched(old: PointCloud, new: PointCloud, sensor: np.ndarray, changes: np.ndarray) -> PointCloud:
    """`new` in and around the directions from the sensor to the points `changes` [N, 3], and `old` elsewhere."""
    if old.shape[1:] != new.shape[1:] or (old.rgb is None) != (new.rgb is None) or old.xyz.dtype != new.xyz.dtype:
        return new
    changed = np.zeros(_SIDE**3, bool)
    changed[number_keys(_cones(changes, sensor))[0][:, None] + _AROUND] = True
    stale, fresh = (changed[_cones(cloud.xyz.reshape(-1, 3), sensor)] for cloud in (old, new))
    if np.count_nonzero(fresh) > _MOST * np.count_nonzero(new.valid()):
        return new
    if new.xyz.ndim == 2:
        parts = old.select(~stale), new.select(fresh)
        rgb = None if new.rgb is None else np.concatenate([part.rgb_or_black() for part in parts])
        return new.replaced(xyz=np.concatenate([part.xyz for part in parts]), rgb=rgb)
    if old.shape != new.shape:
        return new
    # A picture also shows what has no depth, such as glass.
    replaced, repainted = np.flatnonzero(stale | fresh), np.flatnonzero(stale | fresh | ~old.valid())
    rgb = None if new.rgb is None else _with_rows(old.rgb_or_black(), new.rgb, repainted)
    return new.replaced(xyz=_with_rows(old.xyz, new.xyz, replaced), rgb=rgb)


def _with_rows(old: np.ndarray, new: np.ndarray, rows: np.ndarray) -> np.ndarray:
    result = old.copy()
    result.reshape(-1, 3)[rows] = new.reshape(-1, 3).take(rows, 0)
    return result


@kernel("xyz: N 3, sensor: 3", error_model="numpy")
def _cones(xyz: np.ndarray, sensor: np.ndarray) -> np.ndarray:
    cones, middle = np.zeros(len(xyz), np.int64), _SIDE // 2
    for i in range(len(xyz)):
        x, y, z = xyz[i, 0] - sensor[0], xyz[i, 1] - sensor[1], xyz[i, 2] - sensor[2]
        distance = np.sqrt(x * x + y * y + z * z)
        if 0 < distance < np.inf:
            scale = _CONES / distance
            cones[i] = (int(x * scale + middle) * _SIDE + int(y * scale + middle)) * _SIDE + int(z * scale + middle)
    return cones
