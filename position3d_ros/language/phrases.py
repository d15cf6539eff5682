"""Phrases are the stretches of a sentence that name things. A tagger marks them, and gives each a role."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

PHRASE_ROLES = ("target", "anchor", "excluded", "place", "view")
TAGS = 1 + 2 * len(PHRASE_ROLES)  # outside, then "begins" and "continues" for each role
# A role's phrases take its match channels in turn, and its last channel holds all the later ones.
CHANNELS = ("target", "anchor", "anchor", "anchor", "view", "target", "excluded", "place")


class Span(NamedTuple):
    start: int  # in characters
    end: int
    role: str


def channels_of(spans: Sequence[Span]) -> list[int]:
    """The match channel of each span."""
    channels: list[int] = []
    for span in spans:
        own = [channel for channel, role in enumerate(CHANNELS) if role == span.role]
        channels.append(next((channel for channel in own if channel not in channels), own[-1]))
    return channels


def mark_words(spans: Sequence[Span], offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For word pieces at character `offsets` [T, 2]: their tags, and their match channels plus one (0 outside)."""
    tags, marks = np.zeros((2, len(offsets)), np.int64)
    for span, channel in zip(spans, channels_of(spans), strict=True):
        inside = np.flatnonzero((offsets[:, 1] > span.start) & (offsets[:, 0] < span.end))
        tags[inside] = 2 + 2 * PHRASE_ROLES.index(span.role)
        tags[inside[:1]] -= 1
        marks[inside] = channel + 1
    return tags, marks


def read_spans(log_probabilities: np.ndarray, offsets: np.ndarray, word_ids: Sequence[int | None]) -> list[Span]:
    """The likeliest spans (Viterbi) under tag scores [T, TAGS]. A span holds whole words."""
    tag = np.arange(TAGS)
    continues = (tag[:, None] > 0) & (tag == 2 * ((tag[:, None] + 1) // 2))  # [previous, next]
    between_words = continues | (tag == 0) | (tag % 2 == 1)
    within_word = continues | ((tag[:, None] == 0) & (tag == 0))
    pieces = [i for i, word in enumerate(word_ids) if word is not None]
    score, steps = np.where(tag == 0, 0.0, -np.inf), []
    for i in pieces:
        options = np.where(within_word if word_ids[i] == word_ids[i - 1] else between_words, score[:, None], -np.inf)
        steps.append(options.argmax(0))
        score = options.max(0) + log_probabilities[i]
    spans: list[Span] = []
    current, end = int(score.argmax()), None
    for i, step in zip(reversed(pieces), reversed(steps), strict=True):
        if current > 0 and end is None:
            end = int(offsets[i, 1])
        if current % 2 == 1 and end is not None:
            spans.append(Span(int(offsets[i, 0]), end, PHRASE_ROLES[current // 2]))
            end = None
        current = int(step[current])
    return spans[::-1]


def fill_channels(spans: Sequence[Span], matches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From each span's match logits [P, S] to the channels' logits [S, C], and which channels are in use [C]."""
    logits = np.full((matches.shape[1], len(CHANNELS)), -np.inf, np.float32)
    for channel, row in zip(channels_of(spans), matches, strict=True):
        logits[:, channel] = np.maximum(logits[:, channel], row)
    used = np.isfinite(logits[0])
    return np.where(used, logits, np.float32(0)), used
