"""Answers, and the one step that turns any model's prediction into one."""

from dataclasses import dataclass
from enum import Enum

import numpy as np

from position3d_ros.geometry.boxes import Box, upright_box
from position3d_ros.models.model import Prediction
from position3d_ros.scene.scene import Scene

FOUND_SCORE = 0.5  # the least that an arm may act on; if the best and its rivals together fall short, nothing fits
RIVAL_RATIO = 0.5  # a second candidate with this share of the best one's score is as good
MAX_ALTERNATIVES = 5
_CANDIDATE_SCORE = 0.01


class Status(Enum):
    FOUND = "FOUND"
    NOT_FOUND = "NOT_FOUND"
    AMBIGUOUS = "AMBIGUOUS"


@dataclass(frozen=True, eq=False)
class GroundedObject:
    """In the cloud's frame."""

    id: int  # the same for every sentence on one scene; for boxes, the index in their list
    score: float  # 0 to 1
    indices: np.ndarray  # into the flattened cloud
    centroid: np.ndarray  # [3], the mean of those points
    box: Box
    truncated: bool  # the edge of the view cuts it off, so its centroid and box are unreliable


@dataclass(frozen=True, eq=False)
class Result:
    status: Status
    objects: list[GroundedObject]  # empty unless FOUND
    alternatives: list[GroundedObject]  # the other candidates, best first
    message: str
    shape: tuple[int, ...]  # of the cloud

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
    candidates = _merge(prediction)
    scores = [score for score, _ in candidates]
    best, second = [*scores, 0.0, 0.0][:2]
    count = 0
    if sum(score for score in scores if score >= RIVAL_RATIO * best) < FOUND_SCORE:
        status, message = (
            Status.NOT_FOUND,
            "nothing in view fits the sentence; describe it another way, or look elsewhere",
        )
    elif prediction.several and best >= FOUND_SCORE:
        count = sum(score >= FOUND_SCORE for score in scores)
        status, message = Status.FOUND, f"found {count} object{'s' * (count > 1)}"
    elif second >= RIVAL_RATIO * best:
        rivals = sum(score >= RIVAL_RATIO * best for score in scores)
        status, message = (
            Status.AMBIGUOUS,
            f"{rivals} objects fit about equally well; say which one, by its colour or place",
        )
    else:
        status, message, count = Status.FOUND, "found 1 object", 1
    if scene.cloud is not None and scene.cloud.rgb is None:
        message += " (the cloud has no colour, so answers are weaker)"
    described = [_describe(scene, score, tokens) for score, tokens in candidates[: count + MAX_ALTERNATIVES]]
    return Result(
        status, described[:count], described[count:], message, (0,) if scene.cloud is None else scene.cloud.shape
    )


def _merge(prediction: Prediction) -> list[tuple[float, np.ndarray]]:
    """Disjoint sets of tokens with their scores, best first. Queries that overlap mean the same thing."""
    taken = np.zeros(prediction.masks.shape[1], bool)
    candidates: list[tuple[float, np.ndarray]] = []
    for query in np.argsort(-prediction.confidence, kind="stable"):
        score, mask = float(prediction.confidence[query]), prediction.masks[query] > 0.5
        if score < _CANDIDATE_SCORE and candidates:
            break
        if mask.any() and not taken[mask].any():
            taken |= mask
            candidates.append((score, np.flatnonzero(mask)))
    return candidates


def _describe(scene: Scene, score: float, tokens: np.ndarray) -> GroundedObject:
    main = int(max(tokens, key=lambda token: len(scene.members[token])))
    indices, box = np.sort(np.concatenate([scene.members[token] for token in tokens])), scene.boxes[main]
    if scene.cloud is None:
        return GroundedObject(main, score, indices, box.center, box, False)
    points = scene.cloud.xyz.reshape(-1, 3)[indices].astype(np.float64)
    if len(tokens) > 1:
        bottom = min(scene.boxes[token].center @ scene.up - scene.boxes[token].size[2] / 2 for token in tokens)
        box = upright_box(points @ scene.axes.T).reaching_down_to(bottom).transformed(scene.axes.T, np.zeros(3))
    return GroundedObject(main, score, indices, points.mean(0), box, bool(scene.truncated[tokens].any()))
