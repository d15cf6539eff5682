"""The candidate pool asks each segmenter that suits a scene, and merges what they propose into one set."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from scipy.linalg import block_diag

from position3d_ros.calibration import Cuts, Probability
from position3d_ros.errors import ModelError
from position3d_ros.geometry.masks import Masks
from position3d_ros.segmentation.candidates import Candidates, CloudView, Segmenter
from position3d_ros.segmentation.detections import Detections
from position3d_ros.segmentation.rooms.frame import RoomTestConfig, is_room
from position3d_ros.stopwatch import Stopwatch

_ARRAYS, _LISTS = ("colours", "roles", "remoteness", "truncated", "semantics"), ("visible_boxes", "boxes", "labels")


@dataclass(frozen=True)
class PoolConfig:
    name: Literal["pool"] = "pool"
    room_test: RoomTestConfig = RoomTestConfig()
    duplicate_iou: Probability = 0.9  # a candidate with more IoU than this with an earlier one is dropped
    part_share: Probability = 0.9  # a candidate with more than this share of its points in a larger one is its part


class CandidatePool:
    def __init__(self, config: PoolConfig, segmenters: Sequence[Segmenter[Any]]) -> None:
        self.config, self.segmenters = config, segmenters

    def propose(self, source: CloudView | Detections, cuts: Cuts, stopwatch: Stopwatch, kind: str = "") -> Candidates:
        """Without `kind`, the kind of scene is judged from the source."""
        kind = kind or self._kind_of(source)
        proposals = [own.segment(source, cuts, stopwatch) for own in self.segmenters if own.kind == kind]
        if not proposals:
            raise ModelError(f"the run's run.json names no segmenter for a scene of the kind {kind!r}")
        return proposals[0] if len(proposals) == 1 else merge(proposals, self.config)

    def _kind_of(self, source: CloudView | Detections) -> str:
        if isinstance(source, Detections):
            return "boxes"
        return "room" if is_room(source.cloud, source.viewpoint, self.config.room_test) else "tabletop"


def merge(proposals: Sequence[Candidates], config: PoolConfig) -> Candidates:
    """Drop duplicates, and link each part to the smallest thing that holds it. The first proposal sets the frame."""
    first, point_count = proposals[0], len(proposals[0].masks.labels)
    masks = Masks.from_indices([own.masks[i] for own in proposals for i in range(len(own))], point_count)
    shared, sizes = masks.intersections, masks.sizes
    duplicates = shared > config.duplicate_iou * (sizes[:, None] + sizes - shared)
    salient = np.concatenate([np.arange(len(own)) < own.salient for own in proposals])
    kept: list[int] = []
    for i in np.argsort(~salient, kind="stable").tolist():
        if not duplicates[i, kept].any():
            kept.append(i)

    shared, sizes = shared[np.ix_(kept, kept)], sizes[kept]
    holds = (shared > config.part_share * sizes[:, None]) & (sizes > sizes[:, None])
    rows: dict[str, Any] = dict.fromkeys(_ARRAYS + _LISTS)
    for name in rows:
        if all(getattr(own, name) is not None for own in proposals):
            joined = [row for own in proposals for row in getattr(own, name)]
            rows[name] = (np.array if name in _ARRAYS else list)([joined[i] for i in kept])
    return replace(
        first,
        masks=Masks.from_indices([masks[i] for i in kept], point_count),
        affinity=block_diag(*(own.affinity for own in proposals))[np.ix_(kept, kept)],
        parents=np.where(holds.any(1), np.where(holds, sizes, np.inf).argmin(1), -1),
        salient=int(salient[kept].sum()),
        overlooked=max(own.overlooked for own in proposals),
        **rows,
    )
