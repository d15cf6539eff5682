"""A batch for the decoder has several sentences on each of some augmented scenes."""

import random
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from position3d_ros.cloud.colour_terms import COLOUR_NAMES
from position3d_ros.data.dataset import Sentence
from position3d_ros.encoders.text_encoder import Pieces, TextEncoder
from position3d_ros.errors import DataError
from position3d_ros.language.phrases import CHANNELS, Span, channels_of, fill_channels, mark_words
from position3d_ros.models.open.features import LayoutFeatures, layout_features
from position3d_ros.training.open.augmentation import AugmentedScene, augment_scene
from position3d_ros.training.open.segmented_scenes import SegmentedScene
from position3d_ros.training.open.simulated_matches import simulate_matches

SENTENCES = 12  # on each scene
_ROOM_SHARE = 0.42
_LABELLED_SHARES = (0.12, 0.62)  # of tabletops and of rooms, which come as a detector's boxes


class Labels(NamedTuple):
    """A detector's labels are matched by the text encoder itself."""

    strings: Pieces
    of_tokens: Tensor  # [L, N], indices into the strings
    phrases: Tensor  # [P, 3]: the sentence, the channel and the string


class Batch(NamedTuple):
    """L scenes of N tokens, and B = L * SENTENCES sentences."""

    geometry: LayoutFeatures
    owner: Tensor  # [L, N], the thing that a token is part of
    pieces: Pieces
    tags: Tensor  # [B, T]
    marks: Tensor  # [B, T]
    matches: Tensor  # [B, N, C]
    used: Tensor  # [B, C]
    labels: Labels
    answers: Tensor  # [B, N, 3]: the token is the main piece of a target, of the best guess, of a thing of that name
    colours: Tensor  # [B, C], the term that each channel's phrase names
    number: Tensor  # [B], of things asked for, as the network counts them


def make_batch(segmented_scenes: list[SegmentedScene], encoder: TextEncoder, scenes: int, number: int) -> Batch:
    rng, draws = random.Random(number), np.random.default_rng([2, number])
    kinds = [
        [segmented for segmented in segmented_scenes if segmented.room == room] or segmented_scenes
        for room in (False, True)
    ]
    chosen = (rng.choice(kinds[rng.random() < _ROOM_SHARE]) for _ in range(20 * scenes))
    drawn = (
        augment_scene(segmented, rng, SENTENCES, rng.random() < _LABELLED_SHARES[segmented.room])
        for segmented in chosen
    )
    augmented_scenes = list(islice(filter(None, drawn), scenes))
    if not augmented_scenes:
        raise DataError("the scenes show too few objects to make sentences about")
    sentences = [sentence for augmented in augmented_scenes for sentence in augmented.sentences]
    size = max(len(augmented.layout) for augmented in augmented_scenes)
    columns = zip(*(layout_features(augmented.layout) for augmented in augmented_scenes), strict=True)
    geometry = LayoutFeatures(
        *(
            _pad(list(rows), size * (name == "affinity"))
            for name, rows in zip(LayoutFeatures._fields, columns, strict=True)
        )
    )
    pieces, offsets, _ = encoder.split([sentence.text for sentence in sentences])
    marked = [mark_words(_spans(sentence), own) for sentence, own in zip(sentences, offsets, strict=True)]
    tags, marks = torch.from_numpy(np.array(marked)).unbind(1)
    logits, used = zip(
        *(channels for augmented in augmented_scenes for channels in _matches(augmented, draws)), strict=True
    )
    return Batch(
        geometry,
        _pad([augmented.purity.argmax(1) for augmented in augmented_scenes]),
        pieces,
        tags,
        marks,
        _pad(list(logits)),
        torch.from_numpy(np.array(used)),
        _labels(augmented_scenes, encoder),
        _pad([answers for augmented in augmented_scenes for answers in _answers(augmented)]),
        torch.tensor([_named_colours(sentence) for sentence in sentences]),
        torch.tensor([sentence.count or int(sentence.several) for sentence in sentences]),
    )


def _spans(sentence: Sentence) -> list[Span]:
    return [Span(phrase.start, phrase.end, phrase.role) for phrase in sentence.phrases]


def _pad(rows: list[np.ndarray] | list[Tensor], size: int = 0) -> Tensor:
    """Stack along a new first axis, padding the next one with zeros, and the last one to `size` if that is given."""
    tensors = [torch.as_tensor(row) for row in rows]
    return pad_sequence([F.pad(t, (0, size - t.shape[-1])) for t in tensors] if size else tensors, batch_first=True)


def _answers(augmented: AugmentedScene) -> list[np.ndarray]:
    # Only a thing's main piece answers for it; its mask takes in the other pieces.
    iou = 1 / (1 / augmented.purity.clip(1e-6) + 1 / augmented.coverage.clip(1e-6) - 1)
    main = (iou == iou.max(0)) & (iou > 0.25)
    anything = [i for i, thing in enumerate(augmented.instances) if thing.rests_on >= 0]
    rows = []
    for sentence in augmented.sentences:
        named = [phrase.fits for phrase in sentence.phrases if phrase.role == "target"]
        # Several names are a list of things, or else all are said of one.
        alike = set.union(*map(set, named)) if named and sentence.several else set(anything).intersection(*named)
        things = (sentence.targets, sentence.targets or sentence.nearest, {*alike, *sentence.targets})
        rows.append(np.column_stack([main[:, list(own)].any(1) for own in things]))
    return rows


def _named_colours(sentence: Sentence) -> list[int]:
    named = [len(COLOUR_NAMES)] * len(CHANNELS)
    for phrase, channel in zip(sentence.phrases, channels_of(_spans(sentence)), strict=True):
        named[channel] = min(named[channel], (*COLOUR_NAMES, None).index(phrase.colour))
    return named


def _matches(augmented: AugmentedScene, rng: np.random.Generator) -> list[tuple[np.ndarray, np.ndarray]]:
    phrases = [phrase for sentence in augmented.sentences for phrase in sentence.phrases]
    logits = (
        np.zeros((len(phrases), len(augmented.layout)))
        if augmented.labels
        else simulate_matches(augmented, phrases, rng)
    )
    parts = np.split(logits, np.cumsum([len(sentence.phrases) for sentence in augmented.sentences]))
    return [fill_channels(_spans(sentence), part) for sentence, part in zip(augmented.sentences, parts, strict=False)]


def _labels(augmented_scenes: list[AugmentedScene], encoder: TextEncoder) -> Labels:
    strings: dict[str, int] = {"": 0}

    def number(text: str) -> int:
        return strings.setdefault(text, len(strings))

    of_tokens = [
        np.array([number(label) for label in augmented.labels or [""] * len(augmented.layout)])
        for augmented in augmented_scenes
    ]
    phrases = [
        (SENTENCES * scene + row, channel, number(sentence.text[phrase.start : phrase.end]))
        for scene, augmented in enumerate(augmented_scenes)
        for row, sentence in enumerate(augmented.sentences if augmented.labels else ())
        for phrase, channel in zip(sentence.phrases, channels_of(_spans(sentence)), strict=True)
    ]
    return Labels(encoder.split(list(strings))[0], _pad(of_tokens), torch.tensor(phrases, dtype=torch.long).view(-1, 3))
