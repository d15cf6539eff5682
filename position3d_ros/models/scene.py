"""A cloud, or a list of boxes, as it is kept between sentences."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from position3d_ros.cloud.bounds import Volume
from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.geometry.boxes import Box
from position3d_ros.tracking.signature import VoxelSignature

_STRAY_REACH = 0.03  # m


@dataclass(frozen=True, eq=False)
class Scene:
    """Positions and directions are in the cloud's frame.

    A token is what a model's masks are made of: a segment, a superpoint, a voxel, or one of a detector's boxes.
    """

    cloud: PointCloud | None  # None for boxes
    viewpoint: np.ndarray  # [3]
    axes: np.ndarray  # [3, 3]; the rows are the viewer's right, ahead and up
    point_tokens: np.ndarray  # [N], flat; -1 where there is none
    truncated: np.ndarray  # [S]: the edge of the view cuts the token off
    box: Callable[[np.ndarray, np.ndarray], Box]  # of the thing made of some tokens, given those and their points
    encoding: Any  # the model's own
    timings: dict[str, float] = field(default_factory=dict)  # seconds, by stage
    grain: float | None = None  # m, a voxel's edge; None where tokens are whole things, or nearly
    sensor: np.ndarray | None = None  # [3]; it differs from the viewpoint if "left" is another's

    @property
    def up(self) -> np.ndarray:
        return self.axes[2]

    @property
    def token_count(self) -> int:
        return len(self.truncated)

    @cached_property
    def sizes(self) -> np.ndarray:
        """How many points [S] each token has."""
        return np.diff(self._members.indptr)

    @cached_property
    def sketch(self) -> VoxelSignature:
        assert self.cloud is not None and self.sensor is not None
        return VoxelSignature(self.cloud, self.sensor, self.point_tokens)

    def points_of(self, tokens: np.ndarray) -> np.ndarray:
        """Ascending indices into the flattened cloud."""
        return np.sort(self._members[tokens].indices).astype(np.int64, copy=False)

    def surroundings(self, indices: np.ndarray, box: Box) -> PointCloud:
        """The cloud without the object that has these points and this box, and without the stray depth around it."""
        assert self.cloud is not None
        kept = self.cloud.valid()
        loose = np.flatnonzero(kept & (self.point_tokens < 0))
        kept[indices] = kept[loose[Volume(box, _STRAY_REACH).contains(self.cloud.select(loose).xyz)]] = False
        return self.cloud.select(kept)

    @cached_property
    def _members(self) -> csr_array:
        points = np.flatnonzero(self.point_tokens >= 0)
        shape = (self.token_count, max(len(self.point_tokens), 1))
        return csr_array((np.ones(len(points), bool), (self.point_tokens[points], points)), shape)
