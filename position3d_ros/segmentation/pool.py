"""The candidate pool asks each segmenter that suits a scene, and merges what they propose into one set."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from pydantic import PositiveFloat
from scipy.spatial.distance import cdist

from position3d_ros.calibration import Cuts, OpenCalibration, Probability
from position3d_ros.errors import ModelError
from position3d_ros.geometry.masks import Masks
from position3d_ros.segmentation.candidates import Candidates, CloudView, Evidence, Segmenter
from position3d_ros.segmentation.detections import Detections
from position3d_ros.segmentation.images.segmenter import ImageSegmenter
from position3d_ros.segmentation.rooms.frame import RoomTestConfig, is_room, scales_of
from position3d_ros.segmentation.wholeness import find_parents, wholeness
from position3d_ros.stopwatch import Stopwatch

_ARRAYS, _LISTS = ("colours", "roles", "truncated"), ("visible_boxes", "boxes")


@dataclass(frozen=True)
class PoolConfig:
    name: Literal["pool"] = "pool"
    room_test: RoomTestConfig = RoomTestConfig()
    duplicate_iou: Probability = 0.9  # a candidate with more IoU than this with an earlier one is dropped
    table_range: PositiveFloat = 1.5  # m, within which most things are in a view of one table


class CandidatePool:
    """One geometric segmenter leads. It is quick, sets the scene's frame, and gives the things that are tracked."""

    def __init__(
        self, config: PoolConfig, segmenters: Sequence[Segmenter[Any]], images: ImageSegmenter | None = None
    ) -> None:
        self.config, self.segmenters, self.images = config, segmenters, images

    def propose(self, source: CloudView | Detections, cuts: Cuts, stopwatch: Stopwatch, kind: str = "") -> Candidates:
        """Return the leading segmenter's candidates. Without `kind`, the kind of scene is judged from the source."""
        return self._leader(kind or self._kind_of(source)).segment(source, cuts, stopwatch)

    def widen(self, lead: Candidates, calibration: OpenCalibration, stopwatch: Stopwatch) -> Candidates:
        """Add the candidates of the other scale and of the image segmenter. Without pictures to name them, add none."""
        if not self.images or not lead.view or lead.view.cloud.rgb is None:
            return lead
        (cloud, viewpoint, valid), up = lead.view, lead.frame.axes[2]
        scales = scales_of(cloud, viewpoint, self.config.room_test)
        if "tabletop" not in scales or not (outlined := self.images.segment(lead, stopwatch)):
            return lead
        level = CloudView(cloud.replaced(up=up), replace(viewpoint, up=up), valid)
        suited = (own for own in self.segmenters if own.kind in scales and own is not self._leader(lead.kind))
        others = [own.segment(level, calibration.cuts, Stopwatch()) for own in suited]
        stopwatch.lap("other scale")
        merged = merge(lead, [outlined, *others], self.config)
        whole = wholeness(merged, calibration.wholeness)
        # A view of a room has no one table, and what is off the largest is as likely to be meant.
        close = np.median(np.linalg.norm(lead.layout.centres[: lead.salient], axis=1)) < self.config.table_range
        merged = replace(
            merged, wholeness=whole, parents=find_parents(merged, whole), remoteness=merged.remoteness * close
        )
        stopwatch.lap("merging")
        return merged

    def _leader(self, kind: str) -> Segmenter[Any]:
        for segmenter in self.segmenters:
            if segmenter.kind == kind:
                return segmenter
        raise ModelError(f"the run's run.json names no segmenter for a scene of the kind {kind!r}")

    def _kind_of(self, source: CloudView | Detections) -> str:
        if isinstance(source, Detections):
            return "boxes"
        return "room" if is_room(source.cloud, source.viewpoint, self.config.room_test) else "tabletop"


def merge(lead: Candidates, others: Sequence[Candidates], config: PoolConfig) -> Candidates:
    """The leading candidates keep their places and labels. The others' objects follow, less duplicates."""
    proposals, first, labels = [lead, *others], len(lead), lead.masks.labels
    masks = Masks.from_indices([own.masks[i] for own in proposals for i in range(len(own))], len(labels))
    kept = list(range(first))
    for i in (first + np.flatnonzero(np.concatenate([own.is_object for own in others]))).tolist():
        if masks.ious[i, kept].max() <= config.duplicate_iou:
            kept.append(i)

    source = np.repeat([own.kind for own in proposals], [len(own) for own in proposals])
    quality = np.concatenate([own.evidence.quality if own.evidence else np.zeros(len(own)) for own in proposals])
    agreement = np.where(source[:, None] != source, masks.ious, 0).max(1)
    rows: dict[str, Any] = {name: [row for own in proposals for row in getattr(own, name)] for name in _ARRAYS + _LISTS}
    rows = {name: (np.array if name in _ARRAYS else list)([values[i] for i in kept]) for name, values in rows.items()}
    # What only the leading segmenter knows is taken from its candidate that shares most, or else is nearest.
    shared, centres = masks.intersections[kept, :first], [box.center for box in rows["visible_boxes"]]
    host = np.where(shared.any(1), shared.argmax(1), cdist(centres, centres[:first]).argmin(1))
    return replace(
        lead,
        masks=replace(Masks.from_indices([masks[i] for i in kept], len(labels)), labels=labels),
        affinity=np.pad(lead.affinity, (0, len(kept) - first)),
        remoteness=lead.remoteness[host],
        semantics=None,
        parents=np.full(len(kept), -1),
        added=len(kept) - first,
        evidence=Evidence(source[kept], quality[kept], agreement[kept]),
        pictures=[view for own in others for view in own.pictures],
        **rows,
    )
