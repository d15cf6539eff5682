"""This module lists a scene's whole objects, each with a label."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from scipy.special import expit, softmax

from position3d_ros.encoders.labels import vocabulary
from position3d_ros.models.model import Inventory
from position3d_ros.models.result import GroundedObject, describe
from position3d_ros.models.scene import Scene
from position3d_ros.segmentation.candidates import Candidates

_SURE_OBJECT = 0.8  # a probability; shadows and the edges of supports fall short of it
_JOINED = 0.75  # the affinity above which two pieces are one thing
_SMALL_PIECE, _SMALL_JOINED = 0.25, 0.45  # a piece under this share of another's points joins it at this affinity
_RECOGNISED = 0.1  # the least score of a label in a scanned room, whose scraps look like nothing in particular
_ON_SUPPORT = 0.15  # m of remoteness
_WRONG_SIZE = 3.0  # logits that a noun loses for each factor of e by which a thing's length is unusual for it


def list_objects(scene: Scene, inventory: Inventory, labels: Sequence[str] | None) -> list[GroundedObject]:
    """Each object's `score` is its label's. With `labels`, an object that none of them fits is left out."""
    things = _in_order(inventory.candidates, whole_things(inventory.candidates))
    if labels is None:
        named = everyday_labels(inventory, things)
        kept = [score > _RECOGNISED or inventory.candidates.kind != "room" for _, score in named]
    else:
        matches = match_things(inventory, list(labels), things)
        named = [(labels[row.argmax()], float(expit(row.max()))) for row in matches.T]
        kept = (matches.max(0) > inventory.present).tolist()
    return [
        replace(describe(scene, score, tokens), label=label)
        for tokens, (label, score) in compress(zip(things, named, strict=True), kept)
    ]


def whole_things(candidates: Candidates) -> list[np.ndarray]:
    """Return each whole object's tokens, the largest first. They are the leading segmenter's, or their parents."""
    sizes, affinity = candidates.masks.sizes, candidates.affinity
    sure = np.flatnonzero(candidates.layout.objectness[: candidates.leading] > _SURE_OBJECT)
    parents = candidates.parents[sure]
    wholes = candidates.masks.distinct(np.unique(parents[parents >= candidates.leading]))
    covered = candidates.masks.covered(np.isin(np.arange(len(candidates)), wholes))
    sure = np.append(sure[(parents < 0) & ~covered[sure]], wholes)
    order = sure[np.argsort(-sizes[sure], kind="stable")]
    owner = np.arange(len(candidates))
    for rank, piece in enumerate(order[1:], 1):
        host = order[affinity[piece, order[:rank]].argmax()]
        if affinity[piece, host] > (_SMALL_JOINED if sizes[piece] < _SMALL_PIECE * sizes[host] else _JOINED):
            owner[piece] = owner[host]
    return [order[owner[order] == main] for main in sure if owner[main] == main]


def match_things(inventory: Inventory, phrases: list[str], things: Sequence[np.ndarray]) -> np.ndarray:
    """Return the logits [P, T] that phrases describe things, each of whose pieces counts by its points."""
    weights = np.zeros((len(inventory.candidates), len(things)))
    for column, tokens in enumerate(things):
        weights[tokens, column] = inventory.candidates.masks.sizes[tokens].clip(1)
    return inventory.match(phrases) @ (weights / weights.sum(0))


def everyday_labels(inventory: Inventory, things: Sequence[np.ndarray]) -> list[tuple[str, float]]:
    """Return each thing's noun from the vocabulary, with its share of the probability. A detector's label stands."""
    candidates, (nouns, usual) = inventory.candidates, vocabulary()
    if candidates.labels is not None:
        return [(candidates.labels[tokens[0]], 1.0) for tokens in things]
    lengths = np.array([candidates.layout.sizes[tokens].max() for tokens in things]).clip(1e-3)
    unusual = np.abs(np.log(lengths / lengths.clip(usual[:, :1], usual[:, 1:])))
    shares = softmax(match_things(inventory, nouns, things) - _WRONG_SIZE * unusual, axis=0)
    return [(nouns[row.argmax()], float(row.max())) for row in shares.T]


def _in_order(candidates: Candidates, things: list[np.ndarray]) -> list[np.ndarray]:
    """Boxes keep their order, and a room's things go by size. A table's go from left to right, before those off it."""
    layout = candidates.layout
    if candidates.labels is not None:
        return things
    if layout.room:
        return sorted(things, key=lambda tokens: -candidates.masks.sizes[tokens].sum())
    return sorted(things, key=lambda own: (layout.remoteness[own[0]] > _ON_SUPPORT, layout.azimuths[own[0]]))
