"""This module builds, applies and compares rigid transforms, which are 4x4 matrices."""

import numpy as np
from numpy.typing import ArrayLike


def pose_of(rotation: ArrayLike, translation: ArrayLike) -> np.ndarray:
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = rotation, translation
    return pose


def moved(xyz: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """Points [..., 3] after the transform, in their own precision."""
    pose = pose.astype(xyz.dtype, copy=False)
    return xyz @ pose[:3, :3].T + pose[:3, 3]


def pose_distance(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """The distance between two poses, and the angle in radians."""
    sine = np.linalg.norm(first[:3, :3] - second[:3, :3]) / np.sqrt(8)  # unlike the trace, it bears rounded matrices
    return float(np.linalg.norm(first[:3, 3] - second[:3, 3])), 2 * float(np.arcsin(min(sine, 1)))
