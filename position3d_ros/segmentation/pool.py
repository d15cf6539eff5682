"""The candidate pool asks each segmenter that suits a scene, and merges what they propose into one set."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from scipy.spatial.distance import cdist

from position3d_ros.calibration import Cuts, Probability
from position3d_ros.errors import ModelError
from position3d_ros.geometry.masks import Masks
from position3d_ros.segmentation.candidates import Candidates, CloudView, Segmenter, is_object
from position3d_ros.segmentation.detections import Detections
from position3d_ros.segmentation.images.segmenter import ImageSegmenter
from position3d_ros.segmentation.rooms.frame import RoomTestConfig, is_room, scales_of
from position3d_ros.stopwatch import Stopwatch

_ARRAYS, _LISTS = ("colours", "roles", "truncated"), ("visible_boxes", "boxes")


@dataclass(frozen=True)
class PoolConfig:
    name: Literal["pool"] = "pool"
    room_test: RoomTestConfig = RoomTestConfig()
    duplicate_iou: Probability = 0.9  # a candidate with more IoU than this with an earlier one is dropped
    part_share: Probability = 0.9  # a candidate with more than this share of its points in a larger one is its part
    all_scales: bool = True  # whether the segmenter of the other scale adds its objects, in a scene that has both


class CandidatePool:
    def __init__(
        self, config: PoolConfig, segmenters: Sequence[Segmenter[Any]], images: ImageSegmenter | None = None
    ) -> None:
        self.config, self.segmenters, self.images = config, segmenters, images

    def lead(self, source: CloudView | Detections, cuts: Cuts, stopwatch: Stopwatch, kind: str = "") -> Candidates:
        """The first segmenter that suits the scene sets its frame. Without `kind`, that is judged from the source."""
        kind = kind or self._kind_of(source)
        for segmenter in self.segmenters:
            if segmenter.kind == kind:
                return segmenter.segment(source, cuts, stopwatch)
        raise ModelError(f"the run's run.json names no segmenter for a scene of the kind {kind!r}")

    def widened(self, lead: Candidates, cuts: Cuts, stopwatch: Stopwatch) -> Candidates:
        """Add what the other segmenters find."""
        if lead.view is None:
            return lead
        (cloud, viewpoint, valid), up = lead.view, lead.frame.axes[2]
        level = CloudView(cloud.replaced(up=up), replace(viewpoint, up=up), valid)
        kinds = {lead.kind}
        if self.config.all_scales:
            kinds |= scales_of(cloud, viewpoint, self.config.room_test)
        others = [own for own in self.segmenters if own.kind in kinds]
        others.remove(next(own for own in others if own.kind == lead.kind))
        proposals = [own.segment(level, cuts, Stopwatch()) for own in others]
        stopwatch.lap("other scales")
        if self.images and (outlined := self.images.segment(lead, stopwatch)):
            proposals.insert(0, outlined)
        merged = merge(lead, proposals, self.config) if proposals else lead
        stopwatch.lap("merging")
        return merged

    def _kind_of(self, source: CloudView | Detections) -> str:
        if isinstance(source, Detections):
            return "boxes"
        return "room" if is_room(source.cloud, source.viewpoint, self.config.room_test) else "tabletop"


def merge(lead: Candidates, others: Sequence[Candidates], config: PoolConfig) -> Candidates:
    """The leading candidates keep their places. Of the others, those are added that are objects and no duplicates."""
    proposals, first = [lead, *others], len(lead)
    masks = Masks.from_indices([own.masks[i] for own in proposals for i in range(len(own))], len(lead.masks.labels))
    rows = {name: np.concatenate([getattr(own, name) for own in proposals]) for name in _ARRAYS}
    shared, sizes = masks.intersections, masks.sizes
    iou = shared / (sizes[:, None] + sizes - shared).clip(1)
    source = np.repeat(np.arange(len(proposals)), [len(own) for own in proposals])
    kept = list(range(first))
    for i in range(first, len(masks)):
        if is_object(rows["roles"][[i]])[0] and iou[i, kept].max(initial=0) <= config.duplicate_iou:
            kept.append(i)

    quality = np.concatenate([np.full(len(own), np.nan) if own.quality is None else own.quality for own in proposals])
    agreement = np.where(source[:, None] != source, iou, 0).max(1)
    shared, sizes = shared[np.ix_(kept, kept)], sizes[kept]
    holds = (shared > config.part_share * sizes[:, None]) & (sizes > sizes[:, None])
    boxes = {name: [box for own in proposals for box in getattr(own, name)] for name in _LISTS}
    centres = np.array([boxes["visible_boxes"][i].center for i in kept])
    # What the leading segmenter alone knows is taken from its candidate that shares most, or else is nearest.
    host = np.where(shared[:, :first].any(1), shared[:, :first].argmax(1), cdist(centres, centres[:first]).argmin(1))
    return replace(
        lead,
        masks=replace(Masks.from_indices([masks[i] for i in kept], len(masks.labels)), labels=lead.masks.labels),
        affinity=np.pad(lead.affinity, (0, len(kept) - first)),
        remoteness=lead.remoteness[host],
        semantics=None if lead.semantics is None else lead.semantics[host],
        parents=np.where(holds.any(1), np.where(holds, sizes, np.inf).argmin(1), -1),
        quality=quality[kept],
        agreement=agreement[kept],
        source=np.array([own.kind for own in proposals])[source[kept]],
        leading=first,
        pictures=[view for own in others for view in own.pictures],
        **{name: values[kept] for name, values in rows.items()},
        **{name: [values[i] for i in kept] for name, values in boxes.items()},
    )
