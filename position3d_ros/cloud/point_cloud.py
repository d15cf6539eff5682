"""The cloud that everything else takes."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from position3d_ros.cloud.background import MAX_EXTENT, extent, find_foreground, sample_indices
from position3d_ros.cloud.depth import check_scale, depth_intrinsics, fit_picture, in_metres
from position3d_ros.cloud.io.files import is_bag, read_cloud
from position3d_ros.cloud.io.ply import write_ply
from position3d_ros.compiled import kernel
from position3d_ros.errors import CloudError
from position3d_ros.geometry.camera import pixel_rays
from position3d_ros.limits import MAX_POINTS

MIN_POINTS = 30
MIN_EXTENT = 0.01  # m
_MAX_ROUNDING = 0.002  # m, between neighbouring values of a coordinate; float32 is coarser beyond 33 km
_MAX_COORDINATE = 1e8  # m; beyond any map, so a driver's mark for "no depth"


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
        if foreground := find_foreground(self._sample()):
            centre, reach = foreground
            with np.errstate(over="ignore", invalid="ignore"):
                offsets = self.xyz - centre.astype(self.xyz.dtype)
                beyond = np.einsum("...i,...i", offsets, offsets) > reach**2
            self.xyz = self.xyz.copy()
            self.xyz[beyond] = np.nan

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
        self.xyz = points.astype(np.float64 if points.dtype.itemsize > 4 else np.float32, copy=False)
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
            from position3d_ros.cloud.io.bags import read_bag

            return read_bag(Path(path), max_points=max_points, scale=scale)
        return cls.from_recorded(*read_cloud(Path(path), max_points), scale=scale)

    @classmethod
    def from_recorded(
        cls, xyz: np.ndarray, rgb: np.ndarray | None, viewpoint: np.ndarray | None = None, scale: float | None = None
    ) -> "PointCloud":
        """What a file or a message holds, in metres. Drivers and exporters fill in one colour where they have none."""
        if scale is not None:
            with np.errstate(over="ignore", invalid="ignore"):
                xyz, viewpoint = xyz * scale, None if viewpoint is None else viewpoint * scale
        cloud = cls(xyz, rgb, viewpoint=viewpoint)
        return cloud.replaced(rgb=None) if cloud._has_one_colour() else cloud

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
        metres, matrix = in_metres(np.asarray(depth), depth_scale), np.asarray(intrinsics, dtype=float)
        if matrix.size != 9 or not np.isfinite(matrix).all() or abs(np.linalg.det(matrix.reshape(3, 3))) < 1e-9:
            raise CloudError("intrinsics must be the matrix [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]")
        matrix, picture = matrix.reshape(3, 3), None if rgb is None else np.asarray(rgb)
        if picture is not None and picture.shape[2:] == (3,) and picture.dtype == np.uint8:
            matrix, picture = depth_intrinsics(matrix, metres.shape, picture.shape), fit_picture(picture, metres.shape)
        xyz = pixel_rays(matrix, *metres.shape) * metres[..., None]
        return cls.from_recorded(xyz, picture, np.zeros(3)).replaced(up=up)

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

    def _sample(self) -> np.ndarray:
        """A few thousand of the points that have depth, as doubles."""
        with np.errstate(invalid="ignore"):
            sample = self.xyz[np.unravel_index(sample_indices(len(self)), self.shape)].astype(np.float64)
        return sample[_has_depth(sample)]

    def _has_one_colour(self) -> bool:
        """Whether all the points with depth have the same colour. A sample settles it for nearly every cloud."""
        if self.rgb is None:
            return False
        for part in (self.select(sample_indices(len(self))), self):
            colours = part.rgb_or_black().reshape(-1, 3)[part.valid()]
            if (colours != colours[:1]).any():
                return False
        return len(colours) >= MIN_POINTS


def _rounding(sample: np.ndarray) -> float:
    """The step between neighbouring coordinates, on the worst axis whose values have been rounded to float32."""
    single = sample.astype(np.float32)
    rounded = (single == sample).all(0)
    return float((np.spacing(np.median(np.abs(single), axis=0)) * rounded).max())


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
