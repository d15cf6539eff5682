"""These functions relate a sentence's phrases to a scene's candidates, before and after the decoder."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from position3d_ros.language.phrases import Span
from position3d_ros.segmentation.layout import Layout

_NO_MATCH = -8.0  # a logit


def resolve_place(span: Span, matches: np.ndarray, layout: Layout, place_share: float) -> Span:
    """A place is what everything stands on, and tells nothing apart. Only the scene shows if "the tray" is one.

    If it names one piece of a room's furniture, or one of the things on a table, it is an anchor.
    """
    best = matches.argmax()
    small = layout.sizes[best, :2].prod() < place_share * np.ptp(layout.outline[:, :2], axis=0).prod()
    among_them = matches[best] > 0 and layout.objectness[best] > 0.5 and small
    return span._replace(role="anchor") if span.role == "place" and (layout.room or among_them) else span


def shortlist(spans: Sequence[Span], matches: np.ndarray, salient: int, margin: float) -> np.ndarray:
    """Choose the candidates that the decoder weighs: the first `salient`, and any other that a phrase may mean.

    The decoder has learned from salient segments, and a crowd of scraps that no phrase means would only mislead it.
    """
    named = matches[[span.role in ("target", "anchor", "view") for span in spans]]
    chosen = (named > np.minimum(named.max(1, keepdims=True) - margin, 0)).any(0)
    chosen[: salient if any(span.role == "target" for span in spans) else None] = True
    return np.flatnonzero(chosen)


def find_anchors(
    spans: Sequence[Span], matches: np.ndarray, layout: Layout, target: int, margin: float
) -> dict[int, float]:
    """Find what each anchor's phrase means, and its fit: the nearest within `margin` logits of the best match."""
    distances, anchors = np.linalg.norm(layout.centres - layout.centres[target], axis=1), {}
    for span, row in zip(spans, matches, strict=True):
        if span.role in ("anchor", "view") and len(row) > 1:
            row = np.where(np.arange(len(row)) == target, -np.inf, row)
            token = int(np.where(row > row.max() - margin, distances, np.inf).argmin())
            anchors[token] = float(expit(row[token]))
    return anchors


def weakest_anchor(spans: Sequence[Span], phrases: list[str], matches: np.ndarray, target: int) -> tuple[str, float]:
    """Return the anchor's phrase whose best fit to anything but the target is the least, and that probability."""
    fits = expit(np.delete(matches, target, 1).max(1, initial=-np.inf)).tolist()
    anchors = [(phrase, fit) for span, phrase, fit in zip(spans, phrases, fits, strict=True) if span.role == "anchor"]
    return min(anchors, key=lambda anchor: anchor[1], default=("", 1.0))


def restricted(matches: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Hide the matches [P, S] of the candidates outside `among`, for each phrase that fits one within it.

    A phrase that fits none of them keeps its matches. The network goes by which fits best, and would take one anyway.
    """
    fits = matches[:, among].max(1, keepdims=True) > 0
    return np.where(fits & ~among, _NO_MATCH, matches)
