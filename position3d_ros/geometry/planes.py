"""This module fits planes to points, by RANSAC or by least squares."""

import numpy as np

from position3d_ros.geometry.neighbours import dot, unit

_TRIALS = 128
_SLAB, _LEVEL_SHARE = 0.02, 0.15  # m, and the share of a view that a table fills at least


def largest_plane(xyz: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """A point on, and the normal of, the plane that holds most of `xyz` [N, 3] within `tolerance`."""
    a, b, c = xyz[np.random.default_rng(0).integers(len(xyz), size=(3, _TRIALS))]
    normals = unit(np.cross(b - a, c - a))
    inliers = (np.abs(xyz @ normals.T - dot(a, normals)) < tolerance) & normals.any(1)
    best = inliers[:, inliers.sum(0).argmax()]
    return fit_plane(xyz[best] if best.any() else xyz)


def has_level_surface(xyz: np.ndarray, up: np.ndarray) -> bool:
    """Whether many of the points [N, 3] lie at one height, below the origin."""
    heights = np.sort(xyz @ up)
    counts = np.searchsorted(heights, heights + _SLAB) - np.arange(len(heights))
    return bool(counts[heights < -_SLAB].max(initial=0) > _LEVEL_SHARE * len(heights))


def fit_plane(xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the normal of the least-squares plane through `xyz` [N, 3]."""
    mean = xyz.mean(0)
    return mean, np.linalg.eigh((xyz - mean).T @ (xyz - mean))[1][:, 0]
