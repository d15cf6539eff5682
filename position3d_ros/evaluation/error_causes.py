"""The score that a sentence lost is attributed to segmentation, naming, the choice of object, or rejection."""

import numpy as np

from position3d_ros.data.dataset import Sentence
from position3d_ros.models.result import GroundedObject, Result

CAUSES = ("segments", "names", "choice", "rejection")
_MIN_NAME_FIT = 0.5  # of the best fit; a target that fits its phrase less was not recognised


def best_tokens(inside: np.ndarray, sizes: np.ndarray, total: float) -> tuple[np.ndarray, float]:
    """Return the set of disjoint tokens with the best IoU, and that IoU.

    Of each token's `sizes` [S] points, `inside` [S] are among the target's `total`.
    """
    order = np.argsort(-inside / sizes.clip(1), kind="stable")
    shared = inside[order].cumsum()
    ious = shared / (sizes[order].cumsum() + total - shared).clip(1)
    return (order[: ious.argmax() + 1], float(ious.max())) if shared.any() else (order[:0], 0.0)


def split_error(
    sentence: Sentence,
    result: Result,
    guess: list[GroundedObject],
    score: float,
    best: tuple[np.ndarray, float],
    fit: np.ndarray | None,
) -> dict[str, float]:
    """Split 1 - `score` by cause. `best` comes from `best_tokens`, and `fit` from the prediction."""
    lost = dict.fromkeys(CAUSES, 0.0)
    if not sentence.answerable:
        return lost | {"rejection": 1 - score}
    target_tokens, ceiling = best
    lost["segments"] = 1 - max(ceiling, score)
    if not guess and result.alternatives and result.alternatives[0].id in target_tokens:
        cause = "rejection"
    elif len(guess) == len(sentence.targets) and all(found.id in target_tokens for found in guess):
        cause = "segments"  # the right things, with pieces missing or added
    elif fit is not None and len(target_tokens) and fit[target_tokens].max() < _MIN_NAME_FIT * fit.max():
        cause = "names"
    else:
        cause = "choice"
    lost[cause] += max(ceiling - score, 0)
    return lost
