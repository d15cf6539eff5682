"""A cloud, or a list of boxes, as it is kept between sentences."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.geometry.boxes import Box


@dataclass(frozen=True, eq=False)
class Scene:
    """Positions and directions are in the cloud's frame. A token is a segment, or one of a detector's boxes."""

    cloud: PointCloud | None  # None for boxes
    viewpoint: np.ndarray  # [3]
    axes: np.ndarray  # [3, 3]; the rows are the viewer's right, ahead and up
    members: list[np.ndarray]  # each token's points, as indices into the flattened cloud
    boxes: list[Box]  # of each token
    truncated: np.ndarray  # [S]: the edge of the view cuts the token off
    encoding: Any  # the model's own
    timings: dict[str, float] = field(default_factory=dict)  # seconds, by stage

    @property
    def up(self) -> np.ndarray:
        return self.axes[2]

    def point_tokens(self) -> np.ndarray:
        """Each point's token, flat; -1 where there is none."""
        tokens = np.full(0 if self.cloud is None else len(self.cloud), -1)
        for token, indices in enumerate(self.members):
            tokens[indices] = token
        return tokens
