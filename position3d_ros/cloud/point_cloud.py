"""The cloud that everything else takes."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from position3d_ros.cloud.files import is_bag, read_cloud
from position3d_ros.cloud.ply import write_ply
from position3d_ros.compiled import kernel
from position3d_ros.errors import CloudError
from position3d_ros.geometry.camera import pixel_rays
from position3d_ros.limits import MAX_POINTS

MIN_POINTS = 30
MIN_EXTENT = 0.01  # m
MAX_EXTENT = 30.0  # m; a mug in millimetres already spans more
_MAX_COORDINATE = 1e8  # m; beyond any map, so a driver's mark for "no depth"


class PointCloud:
    """Points in metres, with optional colours.

    xyz: [N, 3], or [H, W, 3] for a camera's grid. NaN or (0, 0, 0) means no depth.
    rgb: uint8 of the same shape, or None.
    up, viewpoint: a direction and a position in the cloud's frame; estimated when None.
    observer: a position and a direction [2, 3], if "left" is not the camera's but, say, that of the robot's base.
    """

    def __init__(
        self,
        xyz: ArrayLike,
        rgb: ArrayLike | None = None,
        up: ArrayLike | None = None,
        viewpoint: ArrayLike | None = None,
        observer: ArrayLike | None = None,
    ) -> None:
        points = np.asarray(xyz)
        if points.ndim not in (2, 3) or points.shape[-1] != 3 or points.dtype.kind not in "fiu":
            raise CloudError(f"xyz must be numbers of shape [N, 3] or [H, W, 3], not {points.dtype} {points.shape}")
        self.xyz: np.ndarray = points.astype(np.float64 if points.dtype.itemsize > 4 else np.float32, copy=False)
        self.rgb: np.ndarray | None = None if rgb is None else np.asarray(rgb)
        if self.rgb is not None and self.rgb.shape != points.shape:
            raise CloudError(f"rgb has shape {self.rgb.shape}, but xyz has {points.shape}")
        if self.rgb is not None and self.rgb.dtype != np.uint8:
            raise CloudError(f"rgb must be uint8 (0 to 255), not {self.rgb.dtype}")
        self.viewpoint = _vector(viewpoint, "viewpoint")
        self.observer = None if observer is None else np.asarray(observer, float)
        if self.observer is not None and (self.observer.shape != (2, 3) or not np.isfinite(self.observer).all()):
            raise CloudError("observer must be a position and a direction, each three finite numbers")
        self.up = _vector(up, "up")
        if self.up is not None:
            if not self.up.any():
                raise CloudError("up must be a direction, not (0, 0, 0)")
            self.up = self.up / np.linalg.norm(self.up)

    @classmethod
    def read(cls, path: str | PathLike[str], max_points: int = MAX_POINTS) -> "PointCloud":
        """Read a PCD or PLY file, or the first cloud of a rosbag2 recording."""
        if is_bag(Path(path)):
            from position3d_ros.cloud.bags import read_bag

            return read_bag(Path(path), max_points=max_points)
        xyz, rgb, viewpoint = read_cloud(Path(path), max_points)
        return cls(xyz, rgb, viewpoint=viewpoint)

    @classmethod
    def from_depth(
        cls,
        depth: ArrayLike,
        intrinsics: ArrayLike,
        rgb: ArrayLike | None = None,
        depth_scale: float | None = None,
        up: ArrayLike | None = None,
    ) -> "PointCloud":
        """Back-project a depth image [H, W] into the optical frame of a camera with the 3x3 matrix `intrinsics`.

        `depth_scale` is metres per unit. As in REP 118, integers are millimetres and floats are metres by
        default. Zero, NaN and an integer type's largest value mean no depth.
        """
        image, matrix = np.asarray(depth), np.asarray(intrinsics, dtype=float)
        if image.ndim != 2 or image.dtype.kind not in "fiu":
            raise CloudError(f"a depth image must be numbers of shape [H, W], not {image.dtype} {image.shape}")
        if matrix.size != 9 or not np.isfinite(matrix).all() or abs(np.linalg.det(matrix.reshape(3, 3))) < 1e-9:
            raise CloudError("intrinsics must be the matrix [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]")
        integer = image.dtype.kind != "f"
        known = (image > 0) & (image < (np.iinfo(image.dtype).max if integer else np.inf))
        metres = np.where(known, image, np.nan).astype(np.float32) * (depth_scale or (0.001 if integer else 1.0))
        return cls(pixel_rays(matrix.reshape(3, 3), *image.shape) * metres[..., None], rgb, up, viewpoint=(0, 0, 0))

    def write(self, path: str | PathLike[str]) -> None:
        """Save the points that have depth as a binary PLY file."""
        points = self.select(self.valid())
        with open(path, "wb") as file:
            write_ply(file, points.xyz, points.rgb)

    @property
    def shape(self) -> tuple[int, ...]:
        """(N,) or (H, W)."""
        return self.xyz.shape[:-1]

    def __len__(self) -> int:
        return self.xyz.size // 3

    def valid(self) -> np.ndarray:
        """Which points have depth; flat, [N]."""
        return _has_depth(self.xyz.reshape(-1, 3))

    def select(self, index: np.ndarray) -> "PointCloud":
        """The points at flat indices, or under a flat mask, as an unorganised cloud."""
        index = np.flatnonzero(index) if index.dtype == bool else index
        rgb = None if self.rgb is None else self.rgb.reshape(-1, 3).take(index, 0)
        return self.replaced(xyz=self.xyz.reshape(-1, 3).take(index, 0), rgb=rgb)

    def replaced(self, **changes: Any) -> "PointCloud":
        """This cloud with some of the constructor's arguments changed."""
        return PointCloud(**vars(self) | changes)

    def rgb_or_black(self) -> np.ndarray:
        return np.zeros(self.xyz.shape, np.uint8) if self.rgb is None else self.rgb

    def check(self) -> None:
        """Raise CloudError unless this looks like a scene, in metres."""
        if len(self) == 0:
            raise CloudError("the cloud is empty")
        valid = np.flatnonzero(self.valid())
        if len(valid) == 0:
            raise CloudError(f"none of the cloud's {len(self):,} points has depth: all are NaN, infinite or zero")
        if len(valid) < MIN_POINTS:
            raise CloudError(f"only {len(valid)} of the cloud's points have depth; at least {MIN_POINTS} are needed")
        low, high = np.percentile(self.xyz.reshape(-1, 3)[valid[:: 1 + len(valid) // 5000]], [10, 90], axis=0)
        extent = float((high - low).max())
        if extent > MAX_EXTENT:
            raise CloudError(
                f"the scene's extent is {extent:,.0f} m, over the limit of {MAX_EXTENT:.0f} m: "
                "if it is in millimetres, scale it to metres; if not, crop it"
            )
        if extent < MIN_EXTENT:
            raise CloudError(f"the scene's extent is only {extent:.2g} m: check that the cloud is scaled to metres")


@kernel("xyz: N 3")
def _has_depth(xyz: np.ndarray) -> np.ndarray:
    valid = np.empty(len(xyz), np.bool_)
    for i in range(len(xyz)):
        valid[i] = 0 < abs(xyz[i, 0]) + abs(xyz[i, 1]) + abs(xyz[i, 2]) < _MAX_COORDINATE
    return valid


def _vector(value: ArrayLike | None, name: str) -> np.ndarray | None:
    if value is None:
        return None
    vector = np.asarray(value, dtype=float)
    if vector.shape != (3,) or not (np.abs(vector) < _MAX_COORDINATE).all():
        raise CloudError(f"{name} must be three finite numbers, not {np.array2string(vector.ravel()[:6])}")
    return vector
