"""Phrases: the stretches of a sentence that name things, and the tags that mark them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from position3d_ros.segmentation.layout import Layout

PHRASE_ROLES = ("target", "anchor", "excluded", "place", "view")
TAGS = 1 + 2 * len(PHRASE_ROLES)  # outside, then "begins" and "continues" for each role
# A role's phrases take its match channels in turn, and its last channel holds all the later ones.
CHANNELS = ("target", "anchor", "anchor", "anchor", "view", "target", "excluded", "place")
_PLACE_SHARE = 0.6  # of the area that the objects cover, at the least
_AS_GOOD, _MAY_MEAN = 1.0, 2.0  # logits below the best match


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


def as_meant(span: Span, matches: np.ndarray, layout: Layout) -> Span:
    """A place is what everything stands on, and tells nothing apart. Only the scene shows if "the tray" is one.

    If it names one piece of a room's furniture, or one of the things on a table, it is an anchor.
    """
    best = matches.argmax()
    small = layout.sizes[best, :2].prod() < _PLACE_SHARE * np.ptp(layout.outline[:, :2], axis=0).prod()
    among_them = matches[best] > 0 and layout.objectness[best] > 0.5 and small
    return span._replace(role="anchor") if span.role == "place" and (layout.room or among_them) else span


def shortlist(spans: Sequence[Span], matches: np.ndarray, salient: int) -> np.ndarray:
    """The tokens that the decoder weighs: the first `salient`, and any other that a phrase may mean.

    The decoder has learned from salient segments, and a crowd of scraps that no phrase means would only mislead it.
    """
    named = matches[[span.role in ("target", "anchor", "view") for span in spans]]
    chosen = (named > np.minimum(named.max(1, keepdims=True) - _MAY_MEAN, 0)).any(0)
    chosen[: salient if any(span.role == "target" for span in spans) else None] = True
    return np.flatnonzero(chosen)


def find_anchors(spans: Sequence[Span], matches: np.ndarray, layout: Layout, target: int) -> dict[int, float]:
    """The thing that each anchor's phrase means, and its fit. Of those that fit about equally, it is the nearest."""
    distances, anchors = np.linalg.norm(layout.centres - layout.centres[target], axis=1), {}
    for span, row in zip(spans, matches, strict=True):
        if span.role in ("anchor", "view") and len(row) > 1:
            row = np.where(np.arange(len(row)) == target, -np.inf, row)
            token = int(np.where(row > row.max() - _AS_GOOD, distances, np.inf).argmin())
            anchors[token] = float(expit(row[token]))
    return anchors


def fill_channels(spans: Sequence[Span], matches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From each span's match logits [P, S] to the channels' logits [S, C], and which channels are in use [C]."""
    logits = np.full((matches.shape[1], len(CHANNELS)), -np.inf, np.float32)
    for channel, row in zip(channels_of(spans), matches, strict=True):
        logits[:, channel] = np.maximum(logits[:, channel], row)
    used = np.isfinite(logits[0])
    return np.where(used, logits, np.float32(0)), used
