import numpy as np
import pytest
from hypothesis import given
from support import rngs

from position3d_ros.evaluation.overlaps import Overlaps
from position3d_ros.geometry.masks import Masks

POINTS = np.arange(100)


def overlaps_of(*spans):
    return Overlaps(Masks.from_indices([POINTS[start:end] for start, end in spans], 100), np.ones(100, int))


@given(rngs)
def test_ious_match_those_of_dense_masks(rng):
    dense, truth, weight = rng.random((6, 40)) < 0.3, rng.random(40) < 0.4, rng.integers(0, 4, 40)

    def iou(mask):
        return weight[mask & truth].sum() / max(weight[mask | truth].sum(), 1)

    overlaps = Overlaps(Masks.from_indices([np.flatnonzero(mask) for mask in dense], 40), weight)
    best = max(map(iou, dense))
    unions = [iou(dense[[bool(bits >> i & 1) for i in range(6)]].any(0)) for bits in range(64)]
    ceiling = overlaps.best_tokens(truth)[1]
    assert overlaps.best_iou(truth) == pytest.approx(best)
    assert ceiling >= best - 1e-9 and np.isclose(unions, ceiling).any()


@pytest.mark.parametrize(
    ("spans", "target", "tokens", "ceiling"),
    [
        ([(0, 50), (40, 50)], (40, 50), [1], 1),  # a handle, inside its mug
        ([(0, 5), (0, 50), (0, 100)], (0, 40), [1], 0.8),  # the mug, and neither its handle nor its table
        ([(0, 50), (0, 48), (60, 70)], (0, 50), [0, 1], 1),  # a duplicate
        ([(0, 30), (20, 50), (45, 100)], (0, 50), [0, 1], 1),  # shared points count once
        ([(0, 20), (20, 40), (40, 90)], (0, 50), [0, 1], 0.8),  # disjoint
        ([(0, 50), (40, 50)], (60, 70), [], 0),
        ([], (0, 10), [], 0),
    ],
)
def test_the_tokens_that_stand_for_a_target(spans, target, tokens, ceiling):
    found, iou = overlaps_of(*spans).best_tokens(np.isin(POINTS, range(*target)))
    assert (sorted(found), iou) == (tokens, pytest.approx(ceiling))
