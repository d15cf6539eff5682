"""This module turns a CameraInfo into the pinhole model of one image and undoes lens distortion, following REP 104."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from position3d_ros.errors import CloudError

_COEFFICIENTS = {"plumb_bob": 8, "rational_polynomial": 8, "equidistant": 4}  # how many each model has, at most
_MAX_SLOPE = 1.75  # of the rays that are kept; a pinhole camera cannot show all that a fisheye lens does
_NEWTON_STEPS = 30


class Pinhole(NamedTuple):
    intrinsics: np.ndarray  # [3, 3]
    # [H, W]. If the image must be undistorted first, this is each new pixel's flat index in it, or -1 for none.
    source: np.ndarray | None = None


@dataclass(frozen=True)
class Lens:
    """A distortion model, in OpenCV's order of coefficients. Slopes [..., 2] are a ray's x / z and y / z."""

    model: str
    coefficients: tuple[float, ...]

    def __post_init__(self) -> None:
        if any(self.coefficients[_COEFFICIENTS.get(self.model, 0) :]) or not np.isfinite(self.coefficients).all():
            raise CloudError(
                f"the CameraInfo's distortion ({self.model[:40]!r}, {len(self.coefficients)} coefficients) cannot be "
                f"undone: use rectified images, or calibrate with one of {', '.join(_COEFFICIENTS)}"
            )

    def distort(self, slopes: np.ndarray) -> np.ndarray:
        x, y, padded = slopes[..., 0], slopes[..., 1], (*self.coefficients, *[0.0] * 8)
        square = x * x + y * y
        if self.model == "equidistant":
            radius = np.sqrt(square).clip(1e-9)
            angle = np.arctan(radius)
            return slopes * (angle * np.polyval([*padded[3::-1], 1], angle**2) / radius)[..., None]
        k1, k2, p1, p2, k3, k4, k5, k6 = padded[:8]
        radial = np.polyval([k3, k2, k1, 1], square) / np.polyval([k6, k5, k4, 1], square)
        across = x * radial + 2 * p1 * x * y + p2 * (square + 2 * x * x)
        down = y * radial + 2 * p2 * x * y + p1 * (square + 2 * y * y)
        return np.stack([across, down], axis=-1)

    def undistort(self, distorted: np.ndarray) -> np.ndarray:
        """The inverse of `distort`, by Newton's method. It is NaN where the model has no inverse."""
        slopes, nudge = distorted.copy(), 1e-6
        with np.errstate(all="ignore"):
            for _ in range(_NEWTON_STEPS):
                here = self.distort(slopes)
                gains = [(self.distort(slopes + step) - here)[..., i] for i, step in enumerate(nudge * np.eye(2))]
                slopes -= (nudge * (here - distorted) / np.stack(gains, axis=-1)).clip(-0.2, 0.2)
            solved = (np.abs(self.distort(slopes) - distorted) < 1e-4) & (np.stack(gains, axis=-1) > 0)
        return np.where(solved.all(-1, keepdims=True), slopes, np.nan)


def is_raw(topic: str) -> bool:
    """A CameraInfo describes both the raw and the rectified image, so only the topic's name tells which one this is.

    As in depth_image_proc, depth is rectified unless it is called raw. RealSense's `image_rect_raw` is rectified.
    """
    words = re.split("[/_]", topic.lower())
    return "raw" in words and not any(word.startswith(("rect", "undistort")) for word in words)


def pinhole(info: Any, height: int, width: int, raw: bool) -> Pinhole:
    """The camera of an image of this size. A raw image with distortion is described by K and D, and any other by P."""
    k, p, d = (_field(info, name) for name in "kpd")
    camera, projection = k.reshape(3, 3), p.reshape(3, 4)[:, :3]
    # An equidistant lens bends rays even if all its coefficients are zero.
    raw = raw and bool(d.any() or info.distortion_model == "equidistant")
    matrix = camera if raw or not _has_focal_length(projection) else projection
    if not _has_focal_length(matrix):
        raise CloudError("the CameraInfo has no focal length: calibrate the camera")

    roi, size = info.roi, np.array([width, height])
    binning = np.array([info.binning_x or 1, info.binning_y or 1])
    whole = np.array([info.width, info.height])
    corner, span = np.array([roi.x_offset, roi.y_offset]), np.array([roi.width, roi.height])
    span = np.where(span > 0, span, np.where(whole > 0, whole - corner, size * binning))
    if (span <= 0).any():
        raise CloudError(f"the CameraInfo's roi lies outside its {info.width}x{info.height} pixels")
    intrinsics = np.vstack([matrix[:2], [0, 0, 1]])
    # image_geometry shifts P by the raw region, whatever `do_rectify` says, and so does every image that it rectifies.
    intrinsics[:2, 2] -= corner
    if (binning > 1).any() and np.array_equal(span // binning, size):
        intrinsics[:2] /= binning[:, None]
    else:
        intrinsics = resized(intrinsics, size / span)
    if not raw:
        return Pinhole(intrinsics)
    return _undistorted(Lens(info.distortion_model, tuple(d)), tuple(intrinsics.ravel()), height, width)


def resized(intrinsics: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """The intrinsics of an image whose width and height have been multiplied by `scale` [2]."""
    matrix = intrinsics * np.append(scale, 1)[:, None]
    matrix[:2, 2] += (scale - 1) / 2
    return matrix


def _field(info: Any, name: str) -> np.ndarray:
    """ROS 1 spells the matrices' names in capitals."""
    return np.array(getattr(info, name if hasattr(info, name) else name.upper()), float)


def _has_focal_length(matrix: np.ndarray) -> bool:
    return bool(np.isfinite(matrix).all() and min(matrix[0, 0], matrix[1, 1]) > 0)


@lru_cache(maxsize=8)
def _undistorted(lens: Lens, matrix: tuple[float, ...], height: int, width: int) -> Pinhole:
    """The widest pinhole view, of the same size, that the raw image fills. Its edge is then the edge of the data."""
    raw, size = np.reshape(matrix, (3, 3)), np.array([width, height])
    focal, centre = raw.diagonal()[:2], raw[:2, 2]
    pixels = np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1)
    sides = [pixels[:, 0], pixels[0], pixels[:, -1], pixels[-1]]
    left, top, right, bottom = (lens.undistort((side - centre) / focal) for side in sides)
    low = np.array([np.nanmax([*left[:, 0], -_MAX_SLOPE]), np.nanmax([*top[:, 1], -_MAX_SLOPE])])
    high = np.array([np.nanmin([*right[:, 0], _MAX_SLOPE]), np.nanmin([*bottom[:, 1], _MAX_SLOPE])])
    if (high <= low).any() or min(height, width) < 2:
        raise CloudError("the CameraInfo's distortion does not fit its image: calibrate the camera again")
    pitch = (high - low) / (size - 1)
    slopes = low + pixels * pitch
    with np.errstate(all="ignore"):
        distorted = lens.distort(slopes)
        places = np.rint(distorted * focal + centre)
        # Beyond the range that it was fitted on, a polynomial may fold back into the image.
        unfolded = ((lens.distort(1.001 * slopes) - distorted) * slopes).sum(-1) >= 0
        unfolded &= (distorted * slopes).sum(-1) >= 0
        inside = unfolded & ((places >= 0) & (places < size)).all(-1)
        source = np.where(inside, places @ [1, width], -1).astype(np.intp)
    intrinsics = np.eye(3)
    intrinsics[[0, 1], [0, 1]], intrinsics[:2, 2] = 1 / pitch, -low / pitch
    return Pinhole(intrinsics, source)
