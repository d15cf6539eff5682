"""What the tagger and Position3D's modules of `position3d-open` learn from."""

import random
from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from position3d_ros.errors import DataError
from position3d_ros.geometry.sampling import take
from position3d_ros.models.open.features import Geometry, describe_layout
from position3d_ros.models.open.network import OpenConfig, OpenNetwork
from position3d_ros.models.open.phrases import CHANNELS, Span, channels_of, fill_channels, mark_words
from position3d_ros.models.position3d.losses import LossWeights, Targets, position3d_losses
from position3d_ros.models.position3d.query_generation import Words
from position3d_ros.nn.devices import encoder_dtype
from position3d_ros.nn.losses import masked_mean
from position3d_ros.nn.text_encoder import TextEncoder
from position3d_ros.scene.colours import COLOUR_NAMES
from position3d_ros.training.loop import Lesson
from position3d_ros.training.retelling import Example, Stage, retell
from position3d_ros.training.schedule import Schedule
from position3d_ros.training.simulated_matches import simulate_matches

SCHEDULE = Schedule(steps=24_000, rate=2e-3)
# Negatives weigh in full, so that a confidence is a probability.
_WEIGHTS = LossWeights(mask=0.3, confidence=10.0, centre=0.1, contrastive=0.005, negative=1.0)
_BATCH = 48
_ROUND = 50  # batches that are made together, so that each can hold examples of like size
_PASSES = 3  # over a round, with new matches each time: making sentences costs as much as learning from them
_WORD_NOISE = 0.25


class Batch(NamedTuple):
    geometry: Geometry
    words: Words
    tags: Tensor  # [B, T]
    marks: Tensor  # [B, T]
    targets: Targets  # of a query seeded at each token
    candidates: Tensor  # [B, N]: the token is the main piece of a thing that the target's phrase names
    colours: Tensor  # [B, C], the term that each channel's phrase names
    several: Tensor  # [B]


MatchedBatch = tuple[Batch, Tensor, Tensor]  # with the matches and the channels in use


def decoder_lesson(stages: list[Stage], held_out: list[Stage]) -> Lesson:
    torch.manual_seed(0)
    network, cpu = OpenNetwork(OpenConfig()), torch.device("cpu")
    encoder = TextEncoder(cpu, encoder_dtype(cpu))
    batches, checks = _batches(stages, encoder), _batches(held_out, encoder)
    return Lesson(network, batches, partial(decoder_losses, network), checks, _ROUND * bool(held_out), workers=False)


def _batches(stages: list[Stage], encoder: TextEncoder) -> Callable[[int], MatchedBatch]:
    @lru_cache(maxsize=1)
    def examples(number: int) -> list[list[Example]]:
        collated.clear()
        return make_round(stages, random.Random(number))

    def batch(number: int) -> MatchedBatch:
        group, index = examples(number // (_ROUND * _PASSES)), number % _ROUND
        if index not in collated:
            collated[index] = collate(group[index], encoder)
        return collated[index], *_matches(group[index], np.random.default_rng([2, number]))

    collated: dict[int, Batch] = {}
    return batch


def make_round(stages: list[Stage], rng: random.Random) -> list[list[Example]]:
    examples: list[Example] = []
    for _ in range(_ROUND * _BATCH * 10):
        examples += retell(rng.choice(stages), rng, 6)
        if len(examples) >= _ROUND * _BATCH:
            break
    else:
        raise DataError("the scenes show too few objects to make sentences about")
    # Ten bands by the number of tokens, each sorted by length.
    examples = sorted(examples[: _ROUND * _BATCH], key=lambda example: len(example.layout) + 3 * rng.random())
    band = len(examples) // 10
    examples = [
        e
        for at in range(0, len(examples), band)
        for e in sorted(examples[at : at + band], key=lambda e: len(e.sentence.text) * rng.uniform(0.7, 1.4))
    ]
    groups = [examples[at : at + _BATCH] for at in range(0, len(examples), _BATCH)]
    return rng.sample(groups, len(groups))


def _spans(example: Example) -> list[Span]:
    return [Span(phrase.start, phrase.end, phrase.role) for phrase in example.sentence.phrases]


def _pad(rows: list[np.ndarray] | list[Tensor], size: int = 0) -> Tensor:
    """Stack along a new first axis, padding the next one with zeros, and the last one to `size` if that is given."""
    tensors = [torch.as_tensor(row) for row in rows]
    return pad_sequence([F.pad(t, (0, size - t.shape[-1])) for t in tensors] if size else tensors, batch_first=True)


def _labels(example: Example) -> tuple[np.ndarray, ...]:
    """For each token: whether it is a target, which tokens are of its thing, and whether it is a candidate."""
    iou = 1 / (1 / example.purity.clip(1e-6) + 1 / example.coverage.clip(1e-6) - 1)
    main = (iou == iou.max(0)) & (iou > 0.25)
    owner = example.purity.argmax(1)
    named = [phrase.fits for phrase in example.sentence.phrases if phrase.role == "target"]
    candidates = (
        [i for fits in named for i in fits]
        if named
        else [i for i, thing in enumerate(example.instances) if thing.rests_on >= 0]
    )
    # Only a thing's main piece answers for it; its mask takes in the other pieces.
    return main[:, list(example.sentence.targets)].any(1), owner[:, None] == owner, main[:, candidates].any(1)


def _named_colours(example: Example) -> list[int]:
    named = [len(COLOUR_NAMES)] * len(CHANNELS)
    for phrase, channel in zip(example.sentence.phrases, channels_of(_spans(example)), strict=True):
        named[channel] = (*COLOUR_NAMES, None).index(phrase.colour)
    return named


def collate(examples: list[Example], encoder: TextEncoder) -> Batch:
    size = max(len(example.layout) for example in examples)
    columns = zip(*(describe_layout(example.layout) for example in examples), strict=True)
    geometry = Geometry(
        *(_pad(list(rows), size * (name == "affinity")) for name, rows in zip(Geometry._fields, columns, strict=True))
    )
    text = encoder([example.sentence.text for example in examples])
    marked = [mark_words(_spans(example), offsets) for example, offsets in zip(examples, text.offsets, strict=True)]
    tags, marks = torch.from_numpy(np.array(marked)).unbind(1)
    positive, same, candidates = (list(rows) for rows in zip(*map(_labels, examples), strict=True))
    together = _pad(same, size)
    volume = together * geometry.extents.prod(-1)[:, None] + 1e-9 * torch.eye(size)
    span = torch.tensor([False, *(role == "target" for role in CHANNELS)])[marks]
    targets = Targets(_pad(positive), together, volume @ geometry.positions / volume.sum(-1, keepdim=True), span)
    colours = torch.tensor([_named_colours(example) for example in examples])
    several = torch.tensor([float(example.sentence.several) for example in examples])
    return Batch(geometry, Words(text.features, text.valid), tags, marks, targets, _pad(candidates), colours, several)


def _matches(examples: list[Example], rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    channels = []
    for example in examples:
        matches = [simulate_matches(example, phrase, rng) for phrase in example.sentence.phrases]
        channels.append(fill_channels(_spans(example), np.reshape(matches, (-1, len(example.layout)))))
    logits, used = (_pad(list(rows)) for rows in zip(*channels, strict=True))
    return logits, used


def decoder_losses(network: OpenNetwork, matched: MatchedBatch) -> dict[str, Tensor]:
    batch, logits, used = matched
    # Noise on the words makes their neighbours in meaning, which the generator lacks, read alike.
    features = batch.words.features
    noise = _WORD_NOISE * (torch.randn_like(features[0]) + torch.randn_like(features[:, :1]))
    words, tags = network.read(Words(features + noise, batch.words.valid))
    scene = network.encode(batch.geometry)
    decoded = network.decode(scene, words, batch.marks, logits, used)
    candidates = take(batch.candidates, scene.proxies.seeds).float()
    relevance = F.binary_cross_entropy_with_logits(decoded.relevance, candidates, reduction="none")
    targets = Targets._make(
        [*(take(values, decoded.queries.seeds) for values in batch.targets[:3]), batch.targets.span]
    )
    return position3d_losses(decoded.layers, decoded.queries, scene.tokens, decoded.words, targets, _WEIGHTS) | {
        "selection": 2 * masked_mean(relevance, scene.proxies.valid),
        "tags": 2 * masked_mean(F.cross_entropy(tags.mT, batch.tags, reduction="none"), batch.words.valid),
        "colours": 0.5 * masked_mean(F.cross_entropy(decoded.colours.mT, batch.colours, reduction="none"), used),
        "several": 0.3 * F.binary_cross_entropy_with_logits(decoded.several, batch.several),
    }
