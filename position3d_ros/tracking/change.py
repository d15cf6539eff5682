"""Whether a stream of clouds has come to rest."""

import numpy as np

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.tracking.signature import VoxelSignature
from position3d_ros.tracking.watch import same_outlook


class SettleDetector:
    """`changing` says whether the last cloud differed from the one before it."""

    def __init__(self) -> None:
        self.changing = False
        self._last: tuple[PointCloud, VoxelSignature] | None = None

    def has_settled(self, cloud: PointCloud) -> bool:
        """Take in the next cloud. True for the first that is like its predecessor, after each change."""
        last, was_changing = self._last, self.changing
        sensor = np.zeros(3) if cloud.viewpoint is None else cloud.viewpoint
        self._last = cloud.select(np.arange(0)), VoxelSignature(cloud, sensor)  # its outlook, without its points
        self.changing = last is None or not same_outlook(last[0], cloud) or last[1].compare(self._last[1]).real
        return was_changing and not self.changing
