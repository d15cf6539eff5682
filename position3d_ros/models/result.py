"""This module turns any model's prediction into an answer with a status."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum

import numpy as np

from position3d_ros.geometry.boxes import Box
from position3d_ros.models.context import Context
from position3d_ros.models.model import Prediction
from position3d_ros.models.scene import Scene

MAX_ALTERNATIVES = 5
_CANDIDATE_SCORE = 0.01
_SAME_THING = 0.25  # two masks that share this much of the smaller one


class Status(Enum):
    FOUND = "FOUND"
    NOT_FOUND = "NOT_FOUND"
    AMBIGUOUS = "AMBIGUOUS"
    FULL = "FULL"  # only of a destination: it is found, but has no room for the thing


class LazyText:
    """Such a text takes several groundings to work out, so that waits until it is first read, or pickled."""

    def __init__(self, source: Callable[[], str] | str = "") -> None:
        self._source = source

    def __str__(self) -> str:
        if callable(self._source):
            self._source = self._source()
        return self._source

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return LazyText, (str(self),)


@dataclass(frozen=True, eq=False)
class GroundedObject:
    """Its positions are in the cloud's frame."""

    id: int  # its largest token, so the same for every sentence on one scene; for boxes, the index in their list
    score: float  # 0 to 1
    indices: np.ndarray  # into the flattened cloud
    centroid: np.ndarray  # [3], the mean of those points
    box: Box
    truncated: bool  # the edge of the view cuts it off, so its centroid and box are unreliable
    last_seen: float | None = None  # s; only a Watch knows it
    label: str = ""  # what it is, from `list_objects`
    tokens: tuple[int, ...] = ()  # that it is made of
    parent: "GroundedObject | None" = None  # for a part, the thing that it belongs to
    lazy_description: LazyText = field(default_factory=LazyText, repr=False)

    @property
    def description(self) -> str:
        """This short phrase grounds to this object in its scene. It is empty if none was found that does."""
        return str(self.lazy_description)


@dataclass(frozen=True, eq=False)
class Destination:
    """This is where a sentence wants its object put."""

    status: Status
    relation: str  # "in", "on", "beside", "left", "right", "front" or "behind"
    message: str
    object: GroundedObject | None = None  # on FOUND and on FULL
    position: np.ndarray | None = None  # [3], on FOUND: a free spot for the middle of the thing's base
    alternatives: list[GroundedObject] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Result:
    status: Status
    objects: list[GroundedObject]  # empty unless FOUND
    alternatives: list[GroundedObject]  # the other candidates, best first
    message: str
    shape: tuple[int, ...]  # of the cloud
    anchors: list[GroundedObject] = field(default_factory=list)  # what the sentence places the object by, if known
    contenders: int = 0  # how many of the first candidates fit about as well as the best, which is one of them
    destination: Destination | None = None  # if the object is FOUND, and the sentence says where it is to go
    context: Context = Context()  # what a reply needs to know
    lazy_question: LazyText = field(default_factory=LazyText, repr=False)

    @property
    def question(self) -> str:
        """This is what to ask back if the object or its destination is AMBIGUOUS. Otherwise it is empty."""
        return str(self.lazy_question)

    @property
    def mask(self) -> np.ndarray:
        """The objects' points: bool, [N] or [H, W]."""
        return self.mask_of(self.objects)

    def mask_of(self, objects: list[GroundedObject]) -> np.ndarray:
        mask = np.zeros(self.shape, bool)
        for found in objects:
            mask.ravel()[found.indices] = True
        return mask


def decide(scene: Scene, prediction: Prediction) -> Result:
    """Merge the queries that share a mask, and choose the status."""
    candidates = _merge(scene, prediction)
    scores = [score for score, _ in candidates]
    best = max(scores, default=0.0)
    least = prediction.thresholds
    anchor, anchor_fit = prediction.weakest_anchor
    count, sure = 0, best >= least.found and anchor_fit >= least.anchor_found
    rivals = sum(score >= least.rival_ratio * best for score in scores)
    if sum(scores[:rivals]) < least.fits:
        status, message = (
            Status.NOT_FOUND,
            "nothing in view fits the sentence; describe it another way, or look elsewhere",
        )
    elif anchor_fit < least.anchor_fits:
        status, message = (
            Status.NOT_FOUND,
            f"nothing in view fits {anchor[:60]!r}, which the sentence places it by",
        )
    elif prediction.any_will_do and sure:
        whole = (i for i in range(rivals) if scores[i] >= least.found and not scene.truncated[candidates[i][1]].any())
        candidates.insert(0, candidates.pop(next(whole, 0)))
        status, message, count = Status.FOUND, "found 1 object that will do", 1
    elif prediction.count and sure:
        last, beyond = [*scores, *[0.0] * (prediction.count + 1)][prediction.count - 1 : prediction.count + 1]
        if last >= least.counted and beyond < least.rival_ratio * last:
            status, message, count = Status.FOUND, f"found {prediction.count} objects", prediction.count
        else:
            fitting = sum(score >= least.member for score in scores)
            status = Status.AMBIGUOUS
            message = f"the sentence asks for {prediction.count} objects, and {fitting} clearly fit; say which ones"
    elif prediction.several and sure:
        count = sum(score >= least.member for score in scores)
        status, message = Status.FOUND, f"found {count} object{'s' * (count > 1)}"
    elif rivals > 1:
        status, message = (
            Status.AMBIGUOUS,
            f"{rivals} objects fit about equally well; say which one, by its colour or place",
        )
    elif not sure:
        status, message = (
            Status.AMBIGUOUS,
            "one object may fit, but not surely enough to act on; confirm it, or say more",
        )
    else:
        status, message, count = Status.FOUND, "found 1 object", 1
    if status is Status.AMBIGUOUS and anchor_fit < least.anchor_found:
        message += f" ({anchor[:60]!r} may not be in view)"
    if prediction.doubt and count:
        status, message, count = Status.AMBIGUOUS, prediction.doubt, 0
    elif prediction.doubt:
        message += f" ({prediction.doubt})"
    if scene.cloud is not None and scene.cloud.rgb is None:
        message += " (the cloud has no colour, so answers are weaker)"
    described = [
        describe(scene, score, tokens, prediction.parents) for score, tokens in candidates[: count + MAX_ALTERNATIVES]
    ]
    anchors = [describe(scene, fit, np.array([token])) for token, fit in prediction.anchors.items()] if count else []
    if any(found.truncated for found in described[:count]):
        message += " (truncated: part of it is cut off, so its centroid and box are unreliable)"
    shape = (0,) if scene.cloud is None else scene.cloud.shape
    return Result(status, described[:count], described[count:], message, shape, anchors, rivals)


def _merge(scene: Scene, prediction: Prediction) -> list[tuple[float, np.ndarray]]:
    """Disjoint sets of tokens with their scores, best first. Queries that overlap much mean the same thing."""
    sizes = scene.masks.sizes.clip(1)
    holder = np.zeros(len(sizes), np.int64)  # a candidate's number, from 1
    held: list[float] = []
    candidates: list[tuple[float, np.ndarray]] = []
    for query in np.argsort(-prediction.confidence, kind="stable"):
        score, tokens = float(prediction.confidence[query]), np.flatnonzero(prediction.masks[query] > 0.5)
        if score < _CANDIDATE_SCORE and candidates:
            break
        free, *shared = parts = np.bincount(holder[tokens], sizes[tokens], len(held) + 1)
        if free and (shared < _SAME_THING * np.minimum(held, parts.sum())).all():
            for piece in prediction.split(tokens[holder[tokens] == 0]):
                held.append(sizes[piece].sum())
                covered = scene.masks.overlapping(piece, _SAME_THING)  # a thing is no rival of its own part
                holder[covered[holder[covered] == 0]] = len(held)
                candidates.append((score, piece))
    return candidates


def describe(scene: Scene, score: float, tokens: np.ndarray, parents: np.ndarray | None = None) -> GroundedObject:
    """`parents` [S] take the place of the scene's own."""
    main, indices = int(tokens[scene.masks.sizes[tokens].argmax()]), scene.masks.union(tokens)
    points = (
        np.zeros((0, 3)) if scene.cloud is None else scene.cloud.xyz.reshape(-1, 3).take(indices, 0).astype(np.float64)
    )
    box = scene.box(tokens, points)
    centroid = np.full(len(points), 1 / len(points)) @ points if len(points) else box.center
    if parents is None and len(tokens) == 1:
        parents = scene.parents
    whole = -1 if parents is None else parents[main]
    parent, truncated = describe(scene, score, np.array([whole])) if whole >= 0 else None, scene.truncated[tokens].any()
    return GroundedObject(
        main, score, indices, centroid, box, bool(truncated), tokens=tuple(tokens.tolist()), parent=parent
    )
