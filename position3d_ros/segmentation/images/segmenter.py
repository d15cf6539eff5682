"""The image segmenter adds what geometry cannot tell: flat things, things that touch, whole furniture, and parts."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
import torch
from cachetools import LRUCache
from pydantic import PositiveFloat
from skimage.color import rgb2lab

from position3d_ros.calibration import Probability
from position3d_ros.cloud.colour_terms import colour_shares
from position3d_ros.encoders.segment_anything import SegmentAnything
from position3d_ros.geometry.boxes import Box, upright_box
from position3d_ros.geometry.masks import Masks
from position3d_ros.geometry.voxels import group_mean
from position3d_ros.segmentation.box_fitting import BoxFitConfig, rest_on_support
from position3d_ros.segmentation.candidates import KEPT_KEYFRAMES, Candidates, Evidence, View
from position3d_ros.segmentation.images.lifting import lift, merge_views, with_unseen
from position3d_ros.segmentation.images.prompting import PictureMasks, PromptConfig, segment_picture
from position3d_ros.segmentation.images.views import ViewConfig, choose_views
from position3d_ros.segmentation.layout import ROLES
from position3d_ros.stopwatch import Stopwatch

_SAMPLES, _LEVEL_SAMPLES = 500, 20_000  # points of a mask, and of the supports
_TRIMMED = 1.0  # per cent of a mask's points, that may lie outside its box on each side
_OBJECT = np.where(np.array(ROLES) == "object", 0.96, 0.02)


@dataclass(frozen=True)
class ImageSegmenterConfig:
    name: Literal["images"] = "images"
    views: ViewConfig = ViewConfig()
    prompts: PromptConfig = PromptConfig()
    boxes: BoxFitConfig = BoxFitConfig()
    unseen_reach: PositiveFloat = 0.04  # m, within which a point that no view shows follows one that a view does
    background_share: Probability = 0.3  # of a support or a wall; a mask that holds more of it is no object


class ImageSegmenter:
    def __init__(self, config: ImageSegmenterConfig, device: torch.device) -> None:
        self.config, self.sam = config, SegmentAnything(device)
        self._known: LRUCache[bytes, PictureMasks] = LRUCache(KEPT_KEYFRAMES)

    def segment(self, lead: Candidates, stopwatch: Stopwatch) -> Candidates | None:
        """`lead` are geometry's candidates, which set the frame. It is None if no picture shows anything."""
        assert lead.view and lead.surface
        views = choose_views(lead, self.config.views)
        stopwatch.lap("views")
        outlines = [self._outlines(view) for view in views]
        stopwatch.lap("masks")
        masks, quality = merge_views(views, list(map(lift, views, outlines)), len(lead.view.cloud))
        if not len(masks):
            return None
        masks = with_unseen(masks, views, lead.view, self.config.unseen_reach)
        count, roles = len(masks), self._roles(masks, lead)
        samples = [lead.view.cloud.select(masks[i][:: 1 + masks.sizes[i] // _SAMPLES]) for i in range(count)]
        seen, resting = self._boxes([points.xyz for points in samples], lead)
        shares = colour_shares(rgb2lab(np.concatenate([points.rgb_or_black() for points in samples]) / 255))
        found = replace(
            lead,
            kind="images",
            masks=masks,
            visible_boxes=seen,
            boxes=resting,
            colours=group_mean(shares, np.repeat(np.arange(count), [len(points) for points in samples]), count),
            roles=roles,
            affinity=np.zeros((count, count)),
            remoteness=np.zeros(count),
            truncated=np.array([lead.edge is not None and lead.edge[masks[i]].any() for i in range(count)]),
            parents=np.full(count, -1),
            evidence=Evidence(np.full(count, "images"), quality, np.zeros(count)),
            salient=0,
            semantics=None,
            pictures=views,
        )
        stopwatch.lap("lifting")
        return found

    def _outlines(self, view: View) -> PictureMasks:
        return view.once(self._known, partial(segment_picture, self.sam, view.rgb, view.depth, self.config.prompts))

    def _roles(self, masks: Masks, lead: Candidates) -> np.ndarray:
        """A mask is an object, unless it is mostly a large share of what geometry takes for a support or a wall."""
        shared = masks.shared_with(lead.masks)
        main = shared.argmax(1)
        most = shared.max(1)
        background = (most > masks.sizes / 2) & (most > self.config.background_share * lead.masks.sizes[main])
        return np.where((background & ~lead.is_object[main])[:, None], lead.roles[main], _OBJECT)

    def _boxes(self, samples: list[np.ndarray], lead: Candidates) -> tuple[list[Box], list[Box]]:
        assert lead.view
        _, origin, axes, _ = lead.frame
        seen = [_trimmed_box((xyz - origin) @ axes.T) for xyz in samples]
        supports = np.flatnonzero(np.append(lead.roles[:, ROLES.index("support")] > 0.5, False)[lead.masks.labels])
        level = (lead.view.cloud.select(supports[:: 1 + len(supports) // _LEVEL_SAMPLES]).xyz - origin) @ axes.T
        others = [box for box, is_object in zip(lead.boxes_in_view, lead.is_object, strict=True) if is_object]
        resting = [rest_on_support(box, level, others, self.config.boxes, 1.0) for box in seen]
        return [box.transformed(axes.T, origin) for box in seen], [box.transformed(axes.T, origin) for box in resting]


def _trimmed_box(xyz: np.ndarray) -> Box:
    low, high = np.percentile(xyz, [_TRIMMED, 100 - _TRIMMED], axis=0)
    slack = 0.05 * (high - low)
    return upright_box(xyz[((xyz >= low - slack) & (xyz <= high + slack)).all(1)])
