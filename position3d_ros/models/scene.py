"""A Scene is a cloud, or a list of boxes, as it is kept between sentences. No sentence changes what it answers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar
from uuid import uuid4

import numpy as np

from position3d_ros.appearance.embeddings import Embeddings
from position3d_ros.cloud.bounds import Volume
from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.geometry.boxes import Box
from position3d_ros.geometry.masks import Masks
from position3d_ros.segmentation.candidates import ViewFrame

_STRAY_REACH = 0.03  # m
Encoding = TypeVar("Encoding")


@dataclass(frozen=True, eq=False)
class Scene(Generic[Encoding]):
    """Positions and directions are in the cloud's frame.

    A token is what a model's masks are made of: a candidate, a superpoint or a voxel.
    """

    cloud: PointCloud | None  # None for boxes
    frame: ViewFrame
    masks: Masks  # the points of each token
    truncated: np.ndarray  # [S]: the edge of the view cuts the token off
    is_object: np.ndarray  # [S]: it is not known to be a support or a structure
    box: Callable[[np.ndarray, np.ndarray], Box]  # of the thing made of some tokens, given those and their points
    encoding: Encoding  # the model's own
    timings: dict[str, float] = field(default_factory=dict)  # seconds, by stage
    embeddings: Embeddings = field(default_factory=dict)  # which a later scene may reuse
    serial: int = field(default_factory=lambda: uuid4().int)  # scenes that share it have the same tokens
    parents: np.ndarray | None = None  # [S], the token that each is a part of, or -1

    @property
    def viewpoint(self) -> np.ndarray:
        return self.frame.origin

    @property
    def axes(self) -> np.ndarray:
        """The rows are the viewer's right, ahead and up."""
        return self.frame.axes

    @property
    def up(self) -> np.ndarray:
        return self.axes[2]

    @property
    def token_count(self) -> int:
        return len(self.masks)

    @property
    def point_tokens(self) -> np.ndarray:
        """The token of each point [N], or -1. Where tokens overlap, it is that of the leading segmenter."""
        return self.masks.labels

    def surroundings(self, indices: np.ndarray, box: Box) -> PointCloud:
        """The cloud without the object that has these points and this box, and without the stray depth around it."""
        assert self.cloud is not None
        kept = self.cloud.valid()
        loose = np.flatnonzero(kept & (self.point_tokens < 0))
        kept[indices] = kept[loose[Volume(box, _STRAY_REACH).contains(self.cloud.select(loose).xyz)]] = False
        return self.cloud.select(kept)
