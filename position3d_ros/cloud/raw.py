"""Readers and decoders return a cloud as plain arrays, from which `PointCloud.from_raw` makes a PointCloud."""

from typing import NamedTuple

import numpy as np

from position3d_ros.cloud.background import find_foreground, sample_indices
from position3d_ros.compiled import kernel

MIN_POINTS = 30
MAX_COORDINATE = 1e8  # m; beyond any map, so a driver's mark for "no depth"


class RawCloud(NamedTuple):
    """Holds what a file or a message stores, before any check."""

    xyz: np.ndarray  # [N, 3] or [H, W, 3]
    rgb: np.ndarray | None = None
    viewpoint: np.ndarray | None = None

    def scaled(self, scale: float | None) -> "RawCloud":
        """Convert to metres, given the metres per unit."""
        if scale is None:
            return self
        with np.errstate(over="ignore", invalid="ignore"):
            return RawCloud(self.xyz * scale, self.rgb, None if self.viewpoint is None else self.viewpoint * scale)


def as_floats(xyz: np.ndarray) -> np.ndarray:
    """Convert to float32, or to float64 from a type that is wider than that."""
    return xyz.astype(np.float64 if xyz.dtype.itemsize > 4 else np.float32, copy=False)


def without_background(xyz: np.ndarray) -> np.ndarray:
    """Return floats [..., 3] as they are, or a copy in which the points far behind the scene are NaN."""
    with np.errstate(invalid="ignore"):
        sample = xyz[np.unravel_index(sample_indices(xyz.size // 3), xyz.shape[:-1])].astype(np.float64)
    if foreground := find_foreground(sample[has_depth(sample)]):
        centre, radius = foreground
        with np.errstate(over="ignore", invalid="ignore"):
            offsets = xyz - centre.astype(xyz.dtype)
            beyond = np.einsum("...i,...i", offsets, offsets) > radius**2
        xyz = xyz.copy()
        xyz[beyond] = np.nan
    return xyz


def has_real_colour(xyz: np.ndarray, rgb: np.ndarray | None) -> bool:
    """Whether the points with depth differ in colour. Drivers and exporters fill in one colour where they have none."""
    if rgb is None:
        return False
    xyz, rgb = xyz.reshape(-1, 3), rgb.reshape(-1, 3)
    for part in (sample_indices(len(xyz)), slice(None)):  # the sample settles it for nearly every cloud
        colours = rgb[part][has_depth(xyz[part])]
        if (colours != colours[:1]).any():
            return True
    return len(colours) < MIN_POINTS


@kernel("xyz: N 3")
def has_depth(xyz: np.ndarray) -> np.ndarray:
    """Which of the points [N, 3] are measurements, and not NaN, zero or huge."""
    valid = np.empty(len(xyz), np.bool_)
    for i in range(len(xyz)):
        valid[i] = 0 < abs(xyz[i, 0]) + abs(xyz[i, 1]) + abs(xyz[i, 2]) < MAX_COORDINATE
    return valid
