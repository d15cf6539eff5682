"""Candidates overlap, and the decoder weighs things that do not. So each phrase first settles the extents it means."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from position3d_ros.calibration import ExtentCalibration
from position3d_ros.language.phrases import Span
from position3d_ros.segmentation.candidates import Candidates

_SAME_IOU, _ALIKE_IOU = 0.5, 0.6  # of two phrases' extents of one thing; and of extents that share their best match
_REPLACED_SHARE, _REPLACED_IOU = 0.5, 0.3  # of a leading candidate that a settled extent stands in for
_OUTVOTED = -5.0  # the logit that is left to an extent that has lost
_QUALITY_WEIGHT, _NO_PART = 3.0, -10.0  # of an image mask that may be a part; and the logit of all else
_FIRST = 100.0  # logits


class Extents(NamedTuple):
    chosen: np.ndarray  # the candidates that the decoder is to weigh
    matches: np.ndarray  # [P, S]
    certainty: np.ndarray  # [S], the probability that a chosen one has about the extent that the target means


def extent_prior(candidates: Candidates, among: np.ndarray, part: bool) -> np.ndarray:
    """The logit [S] that a candidate is the kind of extent that is asked for: a whole thing, or a part `among` some."""
    if candidates.wholeness is None or candidates.evidence is None:
        return np.zeros(len(candidates))
    if not part:
        return candidates.wholeness
    source, quality, _ = candidates.evidence
    return np.where(among, np.where(source == "images", _QUALITY_WEIGHT * (quality - 0.6), -1), _NO_PART)


def settle_extents(
    spans: Sequence[Span],
    matches: np.ndarray,
    candidates: Candidates,
    context: np.ndarray,
    among: np.ndarray,
    wholeness: np.ndarray,
    calibration: ExtentCalibration,
) -> Extents:
    """Of the overlapping candidates that a phrase fits, keep the one that is best matched and most whole.

    `context` are the leading candidates that would be weighed otherwise. Those stay that nothing stands in for.
    """
    masks = candidates.masks
    matches = matches + calibration.scrap_penalty * np.minimum(wholeness, 0) * candidates.is_object
    # Among so many, the best match is higher than any that the decoder has learned from.
    matches -= calibration.squeeze * (matches.max(1, keepdims=True) - calibration.usual_match).clip(0)
    prior, certainty = wholeness + calibration.size_weight * np.log(masks.sizes), np.ones(len(candidates))
    settled: list[int] = []
    for p in sorted(range(len(spans)), key=lambda p: spans[p].role != "target"):
        row, role = matches[p], spans[p].role
        if role == "place":
            continue
        named = np.flatnonzero(
            row > max(min(row.max() - calibration.margin, 0), min(calibration.floor, row.max() - 0.5))
        )
        merit, own = row + prior + _FIRST * (among & (role == "target")), []
        for i in masks.distinct(named[np.argsort(-merit[named], kind="stable")]):
            if role == "target":
                rivals = named[masks.conflicts[i, named]]
                certainty[i] = softmax(merit[rivals]) @ (masks.ious[i, rivals] > _SAME_IOU)
            same = next((j for j in settled if masks.ious[i, j] > _SAME_IOU), i)
            row[same] = max(row[same], row[masks.ious[i] > _ALIKE_IOU].max())
            own.append(same)
        lost = masks.conflicts[own].any(0)
        lost[own] = False
        row[lost] = np.minimum(row[lost], _OUTVOTED)
        settled += own * (role != "excluded")
    replaced = (masks.shares[:, settled] > _REPLACED_SHARE).any(1) & candidates.is_object
    replaced |= (masks.ious[:, settled] > _REPLACED_IOU).any(1)
    return Extents(np.union1d(context[~replaced[context]], np.array(settled, int)), matches, certainty)
