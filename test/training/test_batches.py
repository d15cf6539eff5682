from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from support import rngs

from position3d_ros.data.dataset import Phrase, Sentence, read_index, read_scene
from position3d_ros.encoders.word_encoder import Splitter
from position3d_ros.training.papers.augmentation import augment, mirrored
from position3d_ros.training.papers.batches import Batches, label, target_spans
from position3d_ros.training.papers.recipes import Recipe, settings


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Left of the leftmost bright mug, on the RIGHT", "Right of the rightmost bright mug, on the LEFT"),
        ("the upright mug right next to the left-hand box", "the upright mug right next to the right-hand box"),
        ("on the right next to leftovers is a mug", "on the left next to leftovers is a mug"),
    ],
)
def test_a_mirror_swaps_the_sides_and_keeps_the_span(text, expected):
    start = text.index("mug")
    result = mirrored(Sentence(text, (0,), "", phrases=(Phrase(start, start + 3, "target", (0,)),)))
    assert result.text == expected
    assert result.text[result.phrases[0].start : result.phrases[0].end] == "mug"


@given(rngs)
def test_an_augmented_sentence_stays_true(rng):
    xyz, sentence = np.array([[-1, 0, 0], [1, 0, 0.0]], np.float32), Sentence("on the left", (0,), "")
    seen = augment(rng, xyz, 0 * xyz, [sentence], Recipe(), 0.02, turn=False)
    assert ("left" in seen.sentences[0].text) == (seen.xyz[0, 0] < seen.xyz[1, 0])
    assert 0 < np.abs(seen.warp).max() < 150


def test_labels_follow_the_majority_and_keep_a_tiny_target():
    instance, tokens = np.array([4, 4, 7, 9, 9, 9, -1]), np.array([0, 0, 0, 1, 1, 2, 2])
    sentences = [Sentence("", targets, "") for targets in [(9, 4), (7,), (), (5,)]]
    both, tiny, absent, unseen = label(sentences, instance, tokens, np.arange(21.0).reshape(7, 3))
    assert [values.tolist() for values in both[::3]] == [[0, 1, -1], [2, 2, 1]]
    assert both[1][:, 0].tolist() == [1.5, 12]
    assert tiny[0].tolist() == [0, -1, -1]
    assert not absent[2].any() and not unseen[2].any()


def test_a_span_covers_its_pieces(text_encoder):
    sentences = [
        Sentence("the red mug left", (0,), "", phrases=(Phrase(4, 11, "target", (0,)),)),
        Sentence("box", (), ""),
    ]
    spans = target_spans(sentences, Splitter(text_encoder)([sentence.text for sentence in sentences]))
    assert spans.int().tolist() == [[0, 0, 1, 1, 0, 0], [0, 1, 0, 0, 0, 0]]


def test_an_epoch_shows_each_sentence_once(plain, text_encoder):
    config, recipe = settings("refmask3d", "small", {}, {"sentences": "7", "flip": "false"})
    counts, shown, split = read_index(plain)["train"], [], Splitter(text_encoder)
    batches = Batches(plain, counts, lambda texts: shown.extend(texts) or split(texts), config, recipe, True)
    for number in range(len(batches), 2 * len(batches)):
        batches(number)
    assert Counter(shown) == Counter(s.text for name in counts for s in read_scene(plain, name).sentences)
