"""This module finds points far behind a scene, such as a depth camera's largest value or a simulator's far plane."""

import numpy as np
from scipy.spatial import KDTree

MAX_EXTENT = 30.0  # m; a mug in millimetres already spans more
_LEAST_FAR_PLANE = 8.0  # m; a nearer plane is taken for a wall
_SAMPLES = 3000
_LEAST_SHARE = 0.01  # of the points, for a background or for a scene
_NEIGHBOURS = 10
_MAX_SPACING = 0.5  # m, to the last of those neighbours in a scene's sample; one in centimetres has more
_SPARSER = 3.0  # how much wider a background's points are spaced than the scene's, at least
# Of the points within reach, a scene in metres has at least this share within a quarter of it. A surface in
# millimetres, or a floor that is too large, has a sixteenth.
_CORE_SHARE = 1 / 3


def sample_indices(count: int) -> np.ndarray:
    """A few thousand flat indices. They are scattered, since a fixed step could fall on one column of a picture."""
    if count <= _SAMPLES:
        return np.arange(count)
    return np.random.default_rng(0).integers(count, size=_SAMPLES)


def extent(sample: np.ndarray, outliers: float = 0.1) -> float:
    """The longest side of the box around points [N, 3], without this share of them at each end."""
    ordered, skipped = np.sort(sample, axis=0), int(outliers * len(sample))
    return float((ordered[-1 - skipped] - ordered[skipped]).max())


def find_foreground(sample: np.ndarray) -> tuple[np.ndarray, float] | None:
    """The centre and the radius of a ball that holds the scene but not its background. None if there is none.

    A sensor samples near things densely, so the scene lies around the densest of the points [N, 3], in any frame.
    """
    if len(sample) <= 3 * _NEIGHBOURS or extent(sample, _LEAST_SHARE / 2) < _LEAST_FAR_PLANE:
        return None
    spacing = KDTree(sample).query(sample, [_NEIGHBOURS])[0][:, 0]
    centre = sample[spacing.argmin()]
    offsets = sample - centre
    ranges = np.linalg.norm(offsets, axis=1)
    reach = min(MAX_EXTENT, *(_far_plane(depths) for depths in (offsets[:, 0], offsets[:, 2])))
    if extent(sample[ranges < reach]) > MAX_EXTENT:
        reach = MAX_EXTENT / 2
    near, core = ranges < reach, ranges < reach / 4
    if min(core.mean(), 1 - near.mean()) < _LEAST_SHARE or core.sum() < _CORE_SHARE * near.sum():
        return None
    # A laser scan only thins out with distance. Unless that makes it too large, all of it is kept.
    if np.sum(near & (ranges > reach / 2)) > np.sum(~near) and extent(sample) <= MAX_EXTENT:
        return None
    usual = np.median(spacing[core])
    return (centre, reach) if usual < min(_MAX_SPACING, np.median(spacing[~near]) / _SPARSER) else None


def _far_plane(depths: np.ndarray) -> float:
    """Just short of the greatest depth, if many points lie exactly there; else infinity."""
    farthest = float(depths.max())
    clipped = farthest > _LEAST_FAR_PLANE and np.mean(depths > 0.9999 * farthest) > _LEAST_SHARE
    return 0.99 * farthest if clipped else np.inf
