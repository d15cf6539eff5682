"""The least score for FOUND is fitted here to labelled answers, so that a stated share of them is wrong."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from position3d_ros.errors import DataError
from position3d_ros.evaluation.outcomes import Outcome
from position3d_ros.models.result import Status

FOLDS = 5


class Tally(NamedTuple):
    sentences: int
    successes: int
    found: int
    wrong: int


def fit_threshold(outcomes: Sequence[Outcome], wrong_share: float, least: float) -> float | None:
    """Return the lowest threshold from `least` on that keeps to the share, or None. They were answered at `least`.

    One more wrong answer is counted than was seen, so that a few lucky ones do not vouch for a threshold.
    """
    found = [outcome for outcome in outcomes if outcome.status == Status.FOUND.name]
    scores, wrong = np.array([own.confidence for own in found]), np.array([not own.right for own in found], bool)
    for threshold in np.arange(np.ceil(1000 * least), 1000) / 1000:
        if wrong[scores >= threshold].sum() + 1 <= wrong_share * (np.sum(scores >= threshold) + 1):
            return float(threshold)
    return None


def tally(outcomes: Sequence[Outcome], thresholds: Sequence[float]) -> Tally:
    """Count what the answers would be if each had its threshold. One that falls short of it becomes AMBIGUOUS."""
    pairs = zip(outcomes, thresholds, strict=True)
    kept = [own for own, at in pairs if own.status == Status.FOUND.name and own.confidence >= at]
    others = [own for own in outcomes if own.status != Status.FOUND.name]
    successes = sum(own.success for own in kept + others)
    return Tally(len(outcomes), successes, len(kept), sum(not own.right for own in kept))


def cross_validated(outcomes: Sequence[Outcome], wrong_share: float, least: float) -> list[float]:
    """Give each answer the threshold that is fitted without its scene. If the other scenes allow none, that is 1."""
    scenes = sorted({outcome.scene for outcome in outcomes})
    if len(scenes) < 2:
        raise DataError("calibration needs at least two scenes, so that it can be checked on one that it has not seen")
    folds = [scenes.index(outcome.scene) % FOLDS for outcome in outcomes]
    rests = ([own for own, at in zip(outcomes, folds, strict=True) if at != fold] for fold in range(FOLDS))
    fitted = [fit_threshold(rest, wrong_share, least) or 1.0 for rest in rests]
    return [fitted[fold] for fold in folds]
