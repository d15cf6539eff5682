from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from support import rngs

from position3d_ros import GroundedObject, Result, Status
from position3d_ros.data.dataset import Sentence
from position3d_ros.evaluation.error_causes import best_tokens, split_error


@given(rngs)
def test_no_set_of_tokens_beats_the_best(rng):
    sizes = rng.integers(0, 20, 6)
    inside = rng.integers(0, sizes + 1)
    total = inside.sum() + 3

    def iou(tokens):
        return inside[tokens].sum() / (sizes[tokens].sum() + total - inside[tokens].sum())

    tokens, best = best_tokens(inside, sizes, total)
    assert best == pytest.approx(iou(tokens))
    assert best == pytest.approx(max(iou(list(some)) for n in range(1, 7) for some in combinations(range(6), n)))


@pytest.mark.parametrize(
    ("targets", "status", "first", "score", "fit", "expected"),
    [
        ((5,), Status.FOUND, 0, 0.6, [0.9, 0.9], {"segments": 0.4}),
        ((5,), Status.FOUND, 1, 0, [0.9, 0.8], {"segments": 0.2, "choice": 0.8}),
        ((5,), Status.FOUND, 1, 0, [0.1, 0.8], {"segments": 0.2, "names": 0.8}),
        ((5,), Status.NOT_FOUND, 0, 0, [0.3, 0.1], {"segments": 0.2, "rejection": 0.8}),
        ((), Status.FOUND, 0, 0, [0.9, 0.1], {"rejection": 1}),
    ],
)
def test_each_loss_has_its_cause(targets, status, first, score, fit, expected):
    found = [GroundedObject(first, 0.9, None, None, None, False)]
    guess = found * (status is Status.FOUND)
    result = Result(status, guess, found * (not guess), "", ())
    lost = split_error(Sentence("it", targets, ""), result, guess, score, (np.array([0]), 0.8), np.array(fit))
    assert {cause: share for cause, share in lost.items() if share} == pytest.approx(expected)
