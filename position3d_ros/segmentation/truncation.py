"""This module finds where the edge of the view cuts a cloud off."""

import numpy as np
from scipy import ndimage

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.cloud.viewpoint import Viewpoint
from position3d_ros.geometry.camera import look_at
from position3d_ros.geometry.visibility import OUTSIDE, RECOLOURED, SEEN

_BORDER = 0.008  # of the view's width
# Depth is counted in lines across the view. Strays fill too little of a line, or lie in a band with too few points.
_LEAST_LINE, _LEAST_BAND = 0.005, 0.01  # shares of the fullest line, and of all the points
_LEAST_POINTS = 3  # in a line, however small the picture
# Depth also ends where there is nothing to measure. That is no edge if it is far from the picture's, and narrow.
_NEAR_FRAME, _WIDE = 0.1, 0.25  # shares of the picture's side, and of the fullest line
_LINES = 125  # across a view that has no picture
_BODY_AXES = look_at(np.array([1.0, 0, 0]), np.array([0.0, 0, 1]))


def at_edge(
    cloud: PointCloud, viewpoint: Viewpoint, valid: np.ndarray, voxels: np.ndarray, point_voxel: np.ndarray
) -> np.ndarray:
    """Which points [N] reach the edge of the picture, of all the keyframes, or of the directions that hold points.

    The points at the flat indices `valid` lie in `voxels` [V, 3], which are relative to the viewer.
    """
    edge = np.zeros(len(cloud), bool)
    if viewpoint.has_picture:
        seen = cloud.valid().reshape(cloud.shape)
        return (seen & ~_interior(seen)).ravel()
    if viewpoint.frames:
        xyz, (outer, inner) = voxels + viewpoint.position, np.zeros((2, len(voxels)), bool)
        for frame in viewpoint.frames:
            verdicts, pixels = frame.visibility_of(xyz)
            inside = _interior(frame.depth > 0).ravel()[pixels] & (verdicts != OUTSIDE)
            outer |= ~inside & ((verdicts == SEEN) | (verdicts == RECOLOURED))
            inner |= inside
        edge[valid] = (outer & ~inner)[point_voxel]
    elif (axes := _camera_axes(viewpoint, voxels)) is not None:
        local = voxels @ axes.T
        slopes = (local[:, :2] / local[:, 2:].clip(1e-3)).T
        (left, right), (top, bottom) = map(_span, slopes)
        margin = _BORDER * (right - left)
        inside = ([left + margin, top + margin] < slopes.T) & ([right - margin, bottom - margin] > slopes.T)
        edge[valid] = ~inside.all(1)[point_voxel]
    return edge


def _camera_axes(viewpoint: Viewpoint, voxels: np.ndarray) -> np.ndarray | None:
    """The optical axes of the camera whose frame the cloud is in. None for a map, which has no edge of view."""
    if viewpoint.picture_up is not None:
        return look_at(viewpoint.gaze, viewpoint.picture_up)
    return (
        _BODY_AXES if not viewpoint.position.any() and viewpoint.gaze[0] > 0.85 and (voxels[:, 0] > 0).all() else None
    )


def _span(slopes: np.ndarray) -> tuple[float, float]:
    """The least and the greatest of the slopes [V] that are no strays."""
    low, high = np.percentile(slopes, [1, 99])
    lines = (((slopes - low) / max(high - low, 1e-6)).clip(-1, 2) * _LINES + _LINES).astype(int)
    first, last = _band(np.bincount(lines))
    kept = slopes[(lines >= first) & (lines <= last)]
    return kept.min(), kept.max()


def _band(counts: np.ndarray) -> tuple[int, int]:
    """The first and the last line that hold more than strays, given how many points each holds."""
    filled = counts >= min(max(_LEAST_LINE * counts.max(), _LEAST_POINTS), counts.max())
    band = ndimage.label(ndimage.binary_dilation(filled))[0]  # a sparse cloud skips lines
    weights = np.bincount(band, counts * filled)
    lines = np.flatnonzero(filled & (weights[band] >= min(_LEAST_BAND * counts.sum(), weights.max())))
    return int(lines[0]), int(lines[-1])


def _interior(seen: np.ndarray) -> np.ndarray:
    """The pixels [H, W] well within the view. Registered depth stops short of the picture's own edge."""
    margin, inside = max(1, round(_BORDER * seen.shape[1])), np.zeros_like(seen)

    def lines(counts: np.ndarray) -> slice:
        first, last = _band(counts)
        near, wide = _NEAR_FRAME * len(counts), _WIDE * counts.max()
        starts = first < near or counts[first : first + margin].max() > wide
        ends = len(counts) - last < near or counts[max(last + 1 - margin, 0) : last + 1].max() > wide
        return slice(first * starts + margin, max((last + 1 if ends else len(counts)) - margin, 0))

    inside[lines(seen.sum(1)), lines(seen.sum(0))] = True
    return inside
