from itertools import pairwise, product

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from support import rngs

from position3d_ros.language.phrases import TAGS, Span, fill_channels, mark_words, read_spans
from position3d_ros.models.open.ranks import soft_ranks

# [CLS] red mug by the ket ##tle [SEP]
OFFSETS = np.array([(0, 0), (0, 3), (4, 7), (8, 10), (11, 14), (15, 18), (18, 21), (0, 0)])
WORD_IDS = [None, 0, 1, 2, 3, 4, 4, None]


def test_spans_survive_tagging():
    spans = [Span(0, 7, "target"), Span(15, 21, "anchor")]
    tags, marks = mark_words(spans, OFFSETS)
    assert marks.tolist() == [0, 1, 1, 0, 0, 2, 2, 0]
    assert read_spans(np.eye(TAGS)[tags], OFFSETS, WORD_IDS) == spans


@settings(max_examples=10)
@given(rngs)
def test_viterbi_matches_exhaustive_search(rng):
    offsets, scores = OFFSETS[[0, 3, 4, 5, 6, 7]], rng.normal(size=(6, TAGS))

    def allowed(tags):
        follows = all(b == 0 or b % 2 or a in (b - 1, b) for a, b in pairwise((0, *tags)))
        return follows and tags[3] == tags[2] + tags[2] % 2

    best = max(filter(allowed, product(range(TAGS), repeat=4)), key=lambda tags: scores[range(1, 5), tags].sum())
    spans = read_spans(scores, offsets, [None, 0, 1, 2, 2, None])
    assert tuple(mark_words(spans, offsets)[0][1:5]) == best


def test_later_phrases_of_a_role_share_its_last_channel():
    spans = [Span(2 * i, 2 * i + 1, "target" if i == 1 else "anchor") for i in range(5)]
    logits, used = fill_channels(spans, np.array([[1, 2], [3, 4], [7, 8], [5, -1], [-2, 6]]))
    assert logits.T.tolist() == [[3, 4], [1, 2], [7, 8], [5, 6]] + [[0, 0]] * 4
    assert used.tolist() == [True] * 4 + [False] * 4


@given(rngs)
def test_sharp_soft_ranks_count_the_candidates(rng):
    values, weight = rng.permutation(7), rng.integers(0, 2, 7)
    ranks = soft_ranks(
        torch.tensor(values)[None, :, None].float(), torch.tensor([0.01]), torch.tensor(weight)[None].float()
    )
    assert np.allclose(ranks[0], [[weight[values < value].sum(), weight[values > value].sum()] for value in values])


def test_only_slips_are_respelled(grounder):
    respelled = grounder.model.decoder.speller
    assert respelled("the botle behnid the Ketle, lfet") == "the bottle behind the kettle, left"
    for text in (
        "the Clorox and the Pringles",
        "two cashews by the clamps",
        "a trowel or a spanner",
        "the zorblax",
        "mugs, cans",
    ):
        assert respelled(text) == text


@pytest.mark.parametrize("beside", range(12))
def test_any_of_a_dozen_like_things_can_be_the_anchor(grounder, beside):
    balls = np.array([[x / 2, y / 2, 0.04] for x in range(4) for y in range(3)])
    mugs = [balls[beside] + [0.1, 0, 0], [0.25, 0.75, 0.04], [1.25, 0.25, 0.04]]
    scene = grounder.encode_objects(["mug"] * 3 + ["ball"] * 12, [*mugs, *balls], np.full((15, 3), 0.08))
    assert [found.id for found in grounder.ground(scene, "the mug next to the ball").objects] == [0]
