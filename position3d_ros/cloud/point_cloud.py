"""PointCloud is the input of every model. It is made from arrays, a file, a bag or a depth image."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from position3d_ros.cloud.background import MAX_EXTENT, extent, sample_indices
from position3d_ros.cloud.depth import back_project, check_scale
from position3d_ros.cloud.io.bags import read_bag
from position3d_ros.cloud.io.files import is_bag, read_cloud
from position3d_ros.cloud.io.ply import write_ply
from position3d_ros.cloud.raw import (
    MAX_COORDINATE,
    MIN_POINTS,
    RawCloud,
    as_floats,
    has_depth,
    has_real_colour,
    without_background,
)
from position3d_ros.errors import CloudError
from position3d_ros.limits import MAX_POINTS

MIN_EXTENT = 0.01  # m
_MAX_ROUNDING = 0.002  # m, between neighbouring values of a coordinate; float32 is coarser beyond 33 km


class PointCloud:
    """Points in metres, with optional colours.

    xyz: [N, 3], or [H, W, 3] for a camera's grid. NaN or (0, 0, 0) means no depth.
    rgb: uint8 of the same shape, or None.
    up, viewpoint: a direction and a position in the cloud's frame; estimated when None.
    observer: a position and a direction [2, 3], if "left" is not the camera's but, say, that of the robot's base.

    A background far behind the scene, such as a simulator's far plane, becomes NaN in a copy of `xyz`.
    """

    xyz: np.ndarray

    def __init__(
        self,
        xyz: ArrayLike,
        rgb: ArrayLike | None = None,
        up: ArrayLike | None = None,
        viewpoint: ArrayLike | None = None,
        observer: ArrayLike | None = None,
    ) -> None:
        self._assign(xyz, rgb, up, viewpoint, observer)
        self.xyz = without_background(self.xyz)

    def _assign(
        self,
        xyz: ArrayLike,
        rgb: ArrayLike | None,
        up: ArrayLike | None,
        viewpoint: ArrayLike | None,
        observer: ArrayLike | None,
    ) -> None:
        points = np.asarray(xyz)
        if points.ndim not in (2, 3) or points.shape[-1] != 3 or points.dtype.kind not in "fiu":
            raise CloudError(f"xyz must be numbers of shape [N, 3] or [H, W, 3], not {points.dtype} {points.shape}")
        self.xyz = as_floats(points)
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
    def read(cls, path: str | PathLike[str], max_points: int = MAX_POINTS, scale: float | None = None) -> "PointCloud":
        """Read a cloud or a mesh file, or the first cloud of a bag. `scale` is metres per unit."""
        check_scale(scale, "scale (--scale)")
        if is_bag(Path(path)):
            return cls.from_raw(read_bag(Path(path), max_points=max_points, scale=scale))
        return cls.from_raw(read_cloud(Path(path), max_points).scaled(scale))

    @classmethod
    def from_raw(cls, raw: RawCloud) -> "PointCloud":
        """Make a cloud of a reader's or a decoder's arrays. A colour that all the points share counts as none."""
        cloud = cls(raw.xyz, raw.rgb, viewpoint=raw.viewpoint)
        return cloud if has_real_colour(cloud.xyz, cloud.rgb) else cloud.replaced(rgb=None)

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
        default. Zero, NaN and an integer type's largest value mean no depth. `rgb` may show the same view at another
        resolution, and `intrinsics` may then be those of either image.
        """
        return cls.from_raw(back_project(depth, intrinsics, rgb, depth_scale)).replaced(up=up)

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
        return has_depth(self.xyz.reshape(-1, 3))

    def select(self, index: np.ndarray) -> "PointCloud":
        """The points at flat indices, or under a flat mask, as an unorganised cloud."""
        index = np.flatnonzero(index) if index.dtype == bool else index
        rgb = None if self.rgb is None else self.rgb.reshape(-1, 3).take(index, 0)
        return self.replaced(xyz=self.xyz.reshape(-1, 3).take(index, 0), rgb=rgb)

    def replaced(self, **changes: Any) -> "PointCloud":
        """This cloud with some of the constructor's arguments changed. No further background is looked for."""
        cloud = PointCloud.__new__(PointCloud)
        cloud._assign(**vars(self) | changes)
        return cloud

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
        sample = self.xyz.reshape(-1, 3)[valid[sample_indices(len(valid))]]
        size = extent(sample)
        advice = "give the metres per unit as --scale (cloud_scale), or for depth as depth_scale (--depth-scale)"
        if size > MAX_EXTENT:
            raise CloudError(
                f"the scene's extent is {size:,.0f} m, over the limit of {MAX_EXTENT:.0f} m: "
                f"if it is in millimetres, {advice}, which is then 0.001; if it is in metres, crop it"
            )
        if (rounding := _rounding(sample)) > _MAX_ROUNDING:
            raise CloudError(
                f"the cloud lies so far from its origin that float32 has a precision of only {rounding:.2g} m: "
                "export it again as doubles, or shifted to a nearby origin"
            )
        if size < MIN_EXTENT:
            raise CloudError(f"the scene's extent is only {size:.2g} m: if it is not in metres, {advice}")


def _rounding(sample: np.ndarray) -> float:
    """The step between neighbouring coordinates, on the worst axis whose values have been rounded to float32."""
    single = sample.astype(np.float32)
    rounded = (single == sample).all(0)
    return float((np.spacing(np.median(np.abs(single), axis=0)) * rounded).max())


def _vector(value: ArrayLike | None, name: str) -> np.ndarray | None:
    if value is None:
        return None
    vector = np.asarray(value, dtype=float)
    if vector.shape != (3,) or not (np.abs(vector) < MAX_COORDINATE).all():
        raise CloudError(f"{name} must be three finite numbers, not {np.array2string(vector.ravel()[:6])}")
    return vector
