"""The candidates that other segmenters add are named all at once, and only a phrase's shortlist of them is cropped."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from position3d_ros.appearance.crops import Crop
from position3d_ros.appearance.embeddings import Embeddings, SegmentEmbedding, embed
from position3d_ros.appearance.matching import CropMatcher, Matcher, TwinMatcher
from position3d_ros.calibration import OpenCalibration
from position3d_ros.encoders.bundle import Encoders
from position3d_ros.segmentation.candidates import Candidates

_SAME_IOU = 0.6
_UNSEEN, _NOT_LISTED = -8.0, -6.0  # logits, of what no view shows and of what is not on the shortlist


class ShortlistMatcher:
    """`lead` matches the leading candidates, which have the `embeddings`. All have `pooled` ones, and a `crop`.

    A shortlist depends on its phrase alone, so an answer is the same whichever crops have been kept.
    """

    def __init__(
        self,
        candidates: Candidates,
        lead: Matcher,
        embeddings: Embeddings,
        pooled: Tensor,
        crop: Callable[[int], Crop],
        encoders: Encoders,
        calibration: OpenCalibration,
    ) -> None:
        self._candidates, self._lead, self._crop = candidates, lead, crop
        self._encoders, self._calibration = encoders, calibration
        self._kept: dict[int, SegmentEmbedding] = dict(embeddings)
        self.rendered = any(view.rendered for view in candidates.pictures)
        self.pooled, self.seen = self._matcher(pooled), pooled.any(1).cpu().numpy()

    def match(self, phrases: list[str]) -> np.ndarray:
        """These logits [P, S] need no new crop."""
        matches = self._rough(phrases)
        matches[:, : self._candidates.leading] = self._lead.match(phrases)
        return matches

    def look(self, phrases: list[str], among: np.ndarray, wholeness: np.ndarray) -> np.ndarray:
        """These logits [P, S] are surer. If the mask `among` [S] holds only a few candidates, each is cropped."""
        candidates, config, first = self._candidates, self._calibration.shortlist, self._candidates.leading
        rough, few = self._rough(phrases), np.flatnonzero(among & (among.sum() <= config.length))
        lists = [np.union1d(self._shortlist(row, wholeness), few[few >= first]) for row in rough]
        self._kept.update(
            embed(self._encoders.image, self._crop, np.unique(np.concatenate(lists)).tolist(), self._kept)
        )
        matches, room = np.minimum(rough, _NOT_LISTED), candidates.kind == "room"
        if room:  # its leading candidates are not matched by their crops alone
            matches[:, :first] = self._lead.match(phrases)
        share = config.rendered_pooled_share if self.rendered else config.pooled_share
        for phrase, row, pooled, listed in zip(phrases, matches, rough, lists, strict=True):
            if len(cropped := listed if room else np.append(np.arange(first), listed)):
                crops = self._matcher(torch.stack([self._kept[i].vector for i in cropped.tolist()]))
                (close,), twins = crops.match([phrase]), TwinMatcher(crops, candidates.layout.take(cropped))
                mixed = (close + share * (pooled[cropped] - close) * self.seen[cropped]) @ twins.shares
                row[cropped] = config.room_weight * mixed + config.room_bias if room else mixed
            row[listed] += config.rendered_bias * self.rendered
        return matches

    def _shortlist(self, rough: np.ndarray, wholeness: np.ndarray) -> np.ndarray:
        config, first = self._calibration.shortlist, self._candidates.leading
        promise = rough + np.minimum(wholeness, 1)
        listed = (promise > promise.max() - config.margin) & (wholeness > config.least_wholeness)
        order = first + np.argsort(-promise[first:], kind="stable")
        order, masks = order[listed[order]], self._candidates.masks
        # However many things fit, none that is whole or fits well is left out, unless a leading one stands for it.
        close = (rough > max(rough.max() - config.close_margin, 0)) & (wholeness > config.least_wholeness)
        others = masks.distinct(np.append(order, first + np.flatnonzero((close & ~listed)[first:])))
        others = others[((wholeness > 0) | close)[others] & (masks.ious[others, :first].max(1) < _SAME_IOU)]
        return np.union1d(order[: config.length], others)

    def _rough(self, phrases: list[str]) -> np.ndarray:
        return np.where(self.seen, self.pooled.match(phrases), _UNSEEN)

    def _matcher(self, vectors: Tensor) -> CropMatcher:
        return CropMatcher(self._encoders.image, self._encoders.noun_embeddings, vectors, self._calibration.crops)
