"""This module back-projects a depth image into points, after converting its units and resizing its colour image."""

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from position3d_ros.cloud.background import MAX_EXTENT
from position3d_ros.cloud.camera_info import resized
from position3d_ros.cloud.raw import RawCloud
from position3d_ros.errors import CloudError
from position3d_ros.geometry.camera import pixel_rays

_MAX_STRETCH = 0.02  # between the aspect ratios of a depth image and of a picture of the same view
_DISTINCT_SIZES = 1.2  # the ratio of two widths from which the principal point tells whose intrinsics are given


def back_project(depth: ArrayLike, intrinsics: ArrayLike, rgb: ArrayLike | None, scale: float | None) -> RawCloud:
    """Turn a depth image [H, W] into points [H, W, 3] in its optical frame, as `PointCloud.from_depth` describes."""
    metres, matrix = in_metres(np.asarray(depth), scale), np.asarray(intrinsics, dtype=float)
    if matrix.size != 9 or not np.isfinite(matrix).all() or abs(np.linalg.det(matrix.reshape(3, 3))) < 1e-9:
        raise CloudError("intrinsics must be the matrix [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]")
    matrix, picture = matrix.reshape(3, 3), None if rgb is None else np.asarray(rgb)
    if picture is not None and picture.shape[2:] == (3,) and picture.dtype == np.uint8:
        matrix, picture = depth_intrinsics(matrix, metres.shape, picture.shape), fit_picture(picture, metres.shape)
    return RawCloud(pixel_rays(matrix, *metres.shape) * metres[..., None], picture, np.zeros(3))


def check_scale(scale: float | None, name: str) -> None:
    if scale is not None and not 0 < scale < np.inf:
        raise CloudError(f"{name} must be a positive number of metres per unit, such as 0.001, not {scale:g}")


def in_metres(depth: np.ndarray, scale: float | None) -> np.ndarray:
    """Convert a depth image [H, W] to float32 metres, with NaN where there is no depth."""
    check_scale(scale, "depth_scale (--depth-scale)")
    if depth.dtype == np.uint8 and (depth.ndim == 3 or (depth.ndim == 2 and scale is None)):
        raise CloudError(
            "the depth image is an 8-bit picture of depth, which holds no distances: "
            "save the camera's own 16-bit or float values"
        )
    if depth.ndim != 2 or depth.dtype.kind not in "fiu":
        raise CloudError(f"a depth image must be numbers of shape [H, W], not {depth.dtype} {depth.shape}")
    integer = depth.dtype.kind != "f"
    known = (depth > 0) & (depth < (np.iinfo(depth.dtype).max if integer else np.inf))
    if scale is not None and scale > 1 and known.any() and float(np.median(depth[known])) * scale > MAX_EXTENT:
        raise CloudError(
            f"depth_scale (--depth-scale) is metres per unit, not Open3D's units per metre: "
            f"for {scale:g} units a metre, give {1 / scale:g}"
        )
    with np.errstate(over="ignore"):
        metres = np.where(known, depth, np.nan).astype(np.float32) * np.float32(scale or (0.001 if integer else 1))
    metres[metres == np.inf] = np.nan
    return metres


def same_aspect(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    """Whether images of these heights and widths can show the same view."""
    return abs(first[1] * second[0] - first[0] * second[1]) < _MAX_STRETCH * first[0] * second[1]


def fit_picture(rgb: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resize the colour image [h, w, 3] to the height and width of its depth image."""
    if rgb.shape[:2] == shape:
        return rgb
    if not same_aspect(rgb.shape, shape):
        raise CloudError(
            f"the picture ({rgb.shape[1]}x{rgb.shape[0]}) is not aligned with the depth image ({shape[1]}x{shape[0]}): "
            "they may differ in size, but must show the same view"
        )
    return np.asarray(Image.fromarray(rgb).resize((shape[1], shape[0]), Image.Resampling.BILINEAR))


def depth_intrinsics(intrinsics: np.ndarray, depth: tuple[int, ...], picture: tuple[int, ...]) -> np.ndarray:
    """Return the intrinsics of the depth image, given either its own or those of the colour image.

    Phones save those of the larger colour image. Their principal point then lies in the middle of that one.
    """
    own, other = np.array(depth[1::-1]), np.array(picture[1::-1])
    from_own, from_other = (np.abs(intrinsics[:2, 2] / size - 0.5).max() for size in (own, other))
    distinct = max(own[0], other[0]) > _DISTINCT_SIZES * min(own[0], other[0])
    return resized(intrinsics, own / other) if distinct and from_other < from_own / 2 else intrinsics
