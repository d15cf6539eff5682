"""This module crops clouds to a workspace, and removes the robot's own body from them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.geometry.boxes import Box
from position3d_ros.geometry.camera import look_at

_TOUCHING = 0.008  # m


@dataclass(frozen=True, eq=False)
class Volume:
    """A box that is inflated by `radius`, which makes spheres and capsules too."""

    core: Box
    radius: float = 0.0

    @classmethod
    def between(cls, low: ArrayLike, high: ArrayLike, padding: float = 0.0) -> "Volume":
        """The axis-aligned box with these opposite corners."""
        low, high = np.asarray(low, float), np.asarray(high, float)
        return cls(Box((low + high) / 2, np.abs(high - low), np.eye(3)), padding)

    @classmethod
    def capsule(cls, start: ArrayLike, end: ArrayLike, radius: float) -> "Volume":
        """The capsule between two points, which is a sphere if they are the same."""
        start, end = np.asarray(start, float), np.asarray(end, float)
        length = float(np.linalg.norm(end - start))
        rotation = look_at(end - start, np.array([0.0, 0, 1])).T if length > 1e-6 else np.eye(3)
        return cls(Box((start + end) / 2, np.array([0, 0, length]), rotation), radius)

    def moved(self, pose: np.ndarray) -> "Volume":
        return Volume(self.core.moved(pose), self.radius)

    def contains(self, xyz: np.ndarray, margin: float = 0.0) -> np.ndarray:
        """Which of the points [N, 3] lie inside it, once it has grown by `margin`."""
        box, kind = self.core, xyz.dtype
        beyond = np.abs(box.rotation.T.astype(kind) @ xyz.T - (box.center @ box.rotation).astype(kind)[:, None])
        beyond -= (box.size / 2 + min(self.radius + margin, 0)).astype(kind)[:, None]
        return np.square(np.maximum(beyond, 0)).sum(0) <= max(self.radius + margin, 0) ** 2


@dataclass(frozen=True, eq=False)
class Bounds:
    """Keeps the points inside the `workspace`, if there is one, and outside the volumes of the `robot`."""

    workspace: Volume | None = None
    robot: Sequence[Volume] = ()

    def moved(self, pose: np.ndarray) -> "Bounds":
        return Bounds(self.workspace and self.workspace.moved(pose), [volume.moved(pose) for volume in self.robot])

    def keeps(self, xyz: np.ndarray, margin: float = 0.0) -> np.ndarray:
        """Which of the points [N, 3] are kept, with `margin` to spare."""
        kept = np.ones(len(xyz), bool) if self.workspace is None else self.workspace.contains(xyz, -margin)
        for volume in self.robot:
            kept &= ~volume.contains(xyz, margin)
        return kept

    def cuts(self, xyz: np.ndarray) -> bool:
        """Whether the object with these points touches the bounds, and so may be cut off by them."""
        return not self.keeps(xyz, _TOUCHING).all()

    def crop(self, cloud: PointCloud) -> PointCloud:
        """The cloud in its own shape, with no depth at the points that are not kept."""
        if self.workspace is None and not self.robot:
            return cloud
        kept = self.keeps(cloud.xyz.reshape(-1, 3)).reshape(*cloud.shape, 1)
        return cloud.replaced(xyz=np.where(kept, cloud.xyz, np.nan))
