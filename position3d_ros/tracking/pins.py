"""Only geometry's things are followed as they move. Any other answer, such as a picture or a handle, is pinned.

A pinned object keeps its id for as long as the newest cloud still shows it in its place.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.cloud.rendering import surface_spacing
from position3d_ros.geometry.poses import moved
from position3d_ros.geometry.visibility import COLOUR_TOLERANCE
from position3d_ros.models.result import GroundedObject

_SAMPLES = 4000
_NOISE = 0.005  # m
_STILL_THERE = 0.85  # the share of an object's points that must be found again


@dataclass(frozen=True, eq=False)
class Pin:
    found: GroundedObject  # as it was answered
    pose: np.ndarray  # from that cloud's frame to the one that stands still
    xyz: np.ndarray  # some of its points, in that cloud's frame
    rgb: np.ndarray

    @classmethod
    def of(cls, found: GroundedObject, cloud: PointCloud, pose: np.ndarray) -> "Pin":
        points = cloud.select(found.indices[:: 1 + len(found.indices) // _SAMPLES])
        return cls(found, pose, points.xyz.astype(float), points.rgb_or_black().astype(int))

    def find_in(self, cloud: PointCloud, pose: np.ndarray) -> GroundedObject | None:
        """Return the object with its points in a later cloud, and no tokens. It is None if it has moved or changed."""
        change = np.linalg.inv(pose) @ self.pose
        xyz, reach = moved(self.xyz, change), _NOISE + surface_spacing(self.xyz)
        flat = cloud.xyz.reshape(-1, 3)
        near = np.flatnonzero(((flat > xyz.min(0) - reach) & (flat < xyz.max(0) + reach)).all(1))
        if not len(near):
            return None
        points = cloud.select(near)
        gaps, twins = KDTree(points.xyz).query(xyz)
        alike = np.abs(points.rgb_or_black()[twins] - self.rgb).max(1) <= COLOUR_TOLERANCE
        if np.mean((gaps < reach) & alike) < _STILL_THERE:
            return None
        indices = near[KDTree(xyz).query(points.xyz, distance_upper_bound=reach)[0] < reach]
        centroid, box = moved(self.found.centroid, change), self.found.box.moved(change)
        return replace(self.found, indices=indices, centroid=centroid, box=box, tokens=(), parent=None)
