"""Wholeness is the logit that a candidate is just one whole thing: no scrap, no part, and no clump of several."""

from dataclasses import astuple

import numpy as np

from position3d_ros.calibration import WholenessWeights
from position3d_ros.segmentation.candidates import Candidates

_HELD, _SMALLER = 0.8, 0.7  # the share of a candidate that lies in another; and its size over that one's, at most
_LARGE_ANGLE, _MANY_POINTS = 0.08, 500  # radians and points, beyond which more size says nothing


def wholeness(candidates: Candidates, weights: WholenessWeights) -> np.ndarray:
    return wholeness_features(candidates) @ astuple(weights)


def wholeness_features(candidates: Candidates) -> np.ndarray:
    """[S, F], in the order of WholenessWeights."""
    assert candidates.evidence
    (source, quality, agreement), masks, layout = candidates.evidence, candidates.masks, candidates.layout
    outlined, ratio = source == "images", masks.sizes[:, None] / masks.sizes
    trust = np.where(outlined, quality * (0.6 + 0.4 * agreement), 0.9 * agreement**2)
    held, object_trust = (masks.shares > _HELD) & (ratio < _SMALLER), trust * candidates.is_object
    angle = layout.sizes.max(1) / np.linalg.norm(layout.centres, axis=1).clip(1e-6)
    return np.column_stack(
        [
            outlined,
            source == "tabletop",
            source == "room",
            quality,
            agreement * outlined,
            agreement * ~outlined,
            (held * object_trust * ratio**0.15).max(1),
            (held * object_trust[:, None] * ratio**0.3).max(0),
            np.log(np.minimum(angle, _LARGE_ANGLE) + 1e-3),
            np.log(np.minimum(masks.sizes, _MANY_POINTS)),
            layout.objectness,
            candidates.affinity.max(1),
            ((masks.ious - np.eye(len(masks))) * trust).max(1),
        ]
    )


def find_parents(candidates: Candidates, wholeness: np.ndarray) -> np.ndarray:
    """A part's parent [S] is the most whole of the objects that hold it, if that is surely whole and it is not."""
    masks = candidates.masks
    holds = (masks.shares > _HELD) & (masks.sizes[:, None] < masks.sizes / 2) & (candidates.is_object & (wholeness > 0))
    holds &= wholeness[:, None] < 0
    return np.where(holds.any(1), np.where(holds, wholeness, -np.inf).argmax(1), -1)
