"""The outcomes of an evaluation's sentences are summed up here, as the figures that docs/benchmarks.md defines."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from position3d_ros.data.benchmarks import SIZES, SizedSentence
from position3d_ros.data.dataset import Sentence
from position3d_ros.evaluation.error_causes import CAUSES
from position3d_ros.evaluation.stability import MOVED, Jittered
from position3d_ros.models.result import Result, Status

RIGHT_IOU = 0.25  # a FOUND answer with no more than this is wrong
SUCCESS_IOU = 0.5
PART_GROUP = "parts"
_BANDS = (0, 0.55, 0.75, 0.9, 0.97, 1)


@dataclass(frozen=True)
class Outcome:
    scene: str
    part: str
    text: str
    kind: str
    status: str
    score: float  # IoU; for layouts, 1 if the best guess is a target
    answerable: bool  # whether the right status is FOUND
    confidence: float  # the best candidate's score; 0 if it was refused, or has a rival
    lost: dict[str, float]  # 1 - score, by cause
    centroid_error: float | None = None  # m, if one object is rightly found
    best_iou: float | None = None  # of any one candidate; for several targets, the mean of each one's
    group: str | None = None  # PART_GROUP, or else the thing's size if that is known
    jittered: Jittered | None = None  # the answer under noise, if that was measured

    @classmethod
    def of(
        cls, scene: str, part: str, sentence: Sentence, result: Result, score: float, lost: dict[str, float]
    ) -> "Outcome":
        best = max((found.score for found in result.objects + result.alternatives), default=0.0)
        alone = result.status is Status.FOUND or (result.status is Status.AMBIGUOUS and result.contenders == 1)
        size = sentence.size if isinstance(sentence, SizedSentence) else None
        return cls(
            scene,
            part,
            sentence.text,
            sentence.kind,
            result.status.name,
            score,
            sentence.answerable,
            best * alone,
            lost,
            group=PART_GROUP if sentence.about_part else size,
        )

    @property
    def right(self) -> bool:
        """Whether an arm that acted on the best guess would take the right thing."""
        return self.answerable and self.score > RIGHT_IOU

    @property
    def success(self) -> bool:
        """Whether it is FOUND with a good mask. Where FOUND is not the right status, only the right one scores."""
        return self.score >= SUCCESS_IOU and (self.status == Status.FOUND.name or not self.answerable)


@dataclass
class Scores:
    """These are the scores on one form of the clouds."""

    outcomes: list[Outcome] = field(default_factory=list)
    segments: list[tuple[str, float]] = field(default_factory=list)  # each labelled object's part and best IoU

    @property
    def headline(self) -> list[Outcome]:
        """The outcomes that headline figures count: all but those of sentences about the parts of things."""
        return [row for row in self.outcomes if row.group != PART_GROUP]

    def summary(self, part: str) -> dict[str, Any]:
        """Return the figures of the scenes in one of PARTS. Only "groups" counts the sentences about parts."""
        rows, every = ([row for row in some if part in ("all", row.part)] for some in (self.headline, self.outcomes))
        groups = {group: [row for row in every if row.group == group] for group in (*SIZES, PART_GROUP)}
        kinds = {kind: [row for row in rows if row.kind == kind] for kind in sorted({row.kind for row in rows})}
        errors = [row.centroid_error for row in rows if row.centroid_error is not None]
        return {
            **_figures(rows),
            "groups": {group: _figures(members) for group, members in groups.items() if members},
            "stability": _stability(rows),
            "kinds": {kind: _figures(members) for kind, members in kinds.items()},
            "mean_over_kinds": _mean([float(np.mean([row.score for row in members])) for members in kinds.values()]),
            "relations_and_superlatives": _mean([row.score for row in rows if row.kind in ("relation", "superlative")]),
            "segment_iou": _mean([iou for scene_part, iou in self.segments if part in ("all", scene_part)]),
            "found": _mean([row.status == Status.FOUND.name for row in rows if row.answerable]),
            "found_right": _mean([row.right for row in rows if row.status == Status.FOUND.name]),
            "centroid_error": float(np.median(errors)) if errors else None,
            "calibration_error": _mean([abs(score - right) for score, right, n in reliability(rows) for _ in range(n)]),
            **{f"lost_to_{cause}": _mean([row.lost[cause] for row in rows]) for cause in CAUSES},
        }

    def precision_by_coverage(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the scores in falling order, and the coverage and precision with each as the threshold for FOUND."""
        rows = sorted((row for row in self.headline if row.confidence), key=lambda row: -row.confidence)
        coverage = np.cumsum([row.answerable for row in rows]) / max(sum(row.answerable for row in self.headline), 1)
        precision = np.cumsum([row.right for row in rows]) / np.arange(1, len(rows) + 1)
        return np.array([row.confidence for row in rows]), coverage, precision


def reliability(outcomes: list[Outcome]) -> list[tuple[float, float, int]]:
    """Bin the answers without a rival by score. Return each bin's mean score, share of right answers, and count."""
    bands = ([row for row in outcomes if low < row.confidence <= high] for low, high in pairwise(_BANDS))
    return [
        (float(np.mean([row.confidence for row in rows])), float(np.mean([row.right for row in rows])), len(rows))
        for rows in bands
        if rows
    ]


def _figures(rows: list[Outcome]) -> dict[str, Any]:
    wrong = [not row.right for row in rows if row.status == Status.FOUND.name]
    return {
        "success": _mean([row.success for row in rows]),
        "wrong": _mean(wrong),
        "wrong_answers": sum(wrong),
        "found_answers": len(wrong),
        "miou": _mean([row.score for row in rows]),
        "best_iou": _mean([row.best_iou for row in rows if row.best_iou is not None]),
        "sentences": len(rows),
    }


def _stability(rows: list[Outcome]) -> dict[str, Any] | None:
    pairs = [(row.status, row.jittered) for row in rows if row.jittered]
    if not pairs:
        return None
    moved = [jittered.shift > MOVED for _, jittered in pairs if jittered.shift is not None]
    return {
        "moved": _mean(moved),
        "moved_answers": sum(moved),
        "found_both_times": len(moved),
        "status_changed": _mean([status != jittered.status for status, jittered in pairs]),
    }


def _mean(values: list[float] | list[bool]) -> float | None:
    return float(np.mean(values)) if values else None
