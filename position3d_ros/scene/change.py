"""Whether two clouds show the same scene. When in doubt they do not, which only costs a new encoding."""

import numpy as np
from scipy.spatial import KDTree

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.geometry.voxels import group_mean, voxelise
from position3d_ros.scene.surface import VOXEL_GROWTH, VOXEL_SIZE

_MOVED = 1.2  # voxel edges from the other cloud's nearest voxel
_RECOLOURED = 30  # of 255, in any channel, from all the other cloud's voxels nearby
_NEARBY = 6
_PATCH = 6  # voxel edges; noise is scattered, but a real change fills a patch of this size
_PATCH_VOXELS = 8


class Sketch:
    """A cloud that has passed `check`, thinned for comparison."""

    def __init__(self, cloud: PointCloud, viewpoint: np.ndarray) -> None:
        points = cloud.select(cloud.valid())
        xyz = (points.xyz - viewpoint.astype(points.xyz.dtype)).astype(np.float32, copy=False)
        voxel, self.size = voxelise(xyz, VOXEL_SIZE, VOXEL_GROWTH)
        self.xyz = group_mean(xyz, voxel, len(self.size))
        self.rgb = np.zeros_like(self.xyz) if points.rgb is None else group_mean(points.rgb, voxel, len(self.size))
        self.tree = KDTree(self.xyz, balanced_tree=False, compact_nodes=False)

    def matches(self, other: "Sketch") -> bool:
        """Nothing has come, gone, moved or changed colour. Both must have been made from one viewpoint."""
        return self._within(other) and other._within(self)

    def _within(self, other: "Sketch") -> bool:
        distance, nearest = other.tree.query(self.xyz, workers=-1)
        changed = distance > _MOVED * self.size
        # At a colour's edge the nearest voxel may lie on the other side, so the doubtful ones ask a few more.
        doubtful = np.flatnonzero(~changed & (np.abs(other.rgb[nearest] - self.rgb).max(1) > _RECOLOURED))
        nearby = other.tree.query(self.xyz[doubtful], list(range(1, min(_NEARBY, len(other.xyz)) + 1)))[1]
        colours, own = other.rgb[nearby], self.rgb[doubtful]
        changed[doubtful] = (np.maximum(colours.min(1) - own, own - colours.max(1)) > _RECOLOURED).any(1)
        if changed.sum() < _PATCH_VOXELS:
            return True
        patch, _ = voxelise(self.xyz[changed], _PATCH * VOXEL_SIZE, _PATCH * VOXEL_GROWTH)
        return bool(np.bincount(patch).max() < _PATCH_VOXELS)
