"""A grounder is scored on a benchmark here, by its statuses as well as its masks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
from tqdm import tqdm

from position3d_ros.data.benchmarks import Benchmark
from position3d_ros.data.dataset import LabelledScene, Sentence
from position3d_ros.errors import DataError
from position3d_ros.evaluation.choices import FORMS
from position3d_ros.evaluation.cloud_forms import in_form
from position3d_ros.evaluation.error_causes import CAUSES, best_tokens, split_error
from position3d_ros.grounder import Grounder
from position3d_ros.models.result import GroundedObject, Result, Status
from position3d_ros.models.scene import Scene

RIGHT_IOU = 0.25
_OUTLIER_DISTANCE = 3.0  # times as far from the middle as the median point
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

    @classmethod
    def of(
        cls, scene: str, part: str, sentence: Sentence, result: Result, score: float, lost: dict[str, float]
    ) -> "Outcome":
        best = max((found.score for found in result.objects + result.alternatives), default=0.0)
        alone = result.status is Status.FOUND or (result.status is Status.AMBIGUOUS and result.contenders == 1)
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
        )

    @property
    def right(self) -> bool:
        """Whether an arm that acted on the best guess would take the right thing."""
        return self.answerable and self.score > RIGHT_IOU


@dataclass(frozen=True, eq=False)
class ScoredCase:
    """This is a scored sentence, with what it takes to draw it."""

    outcome: Outcome
    scene: Scene
    guess: list[GroundedObject]
    truth: np.ndarray  # flat mask


@dataclass
class Scores:
    """These are the scores on one form of the clouds."""

    outcomes: list[Outcome] = field(default_factory=list)
    segments: list[tuple[str, float]] = field(default_factory=list)  # each labelled object's part and best IoU

    def summary(self, part: str) -> dict[str, Any]:
        rows = [outcome for outcome in self.outcomes if part in ("all", outcome.part)]
        kinds = {kind: [row.score for row in rows if row.kind == kind] for kind in sorted({row.kind for row in rows})}
        errors = [row.centroid_error for row in rows if row.centroid_error is not None]
        return {
            "sentences": len(rows),
            "miou": _mean([row.score for row in rows]),
            "kinds": {kind: {"sentences": len(scores), "miou": _mean(scores)} for kind, scores in kinds.items()},
            "mean_over_kinds": _mean([float(np.mean(scores)) for scores in kinds.values()]),
            "relations_and_superlatives": _mean(kinds.get("relation", []) + kinds.get("superlative", [])),
            "segment_iou": _mean([iou for scene_part, iou in self.segments if part in ("all", scene_part)]),
            "found": _mean([row.status == Status.FOUND.name for row in rows if row.answerable]),
            "found_right": _mean([row.right for row in rows if row.status == Status.FOUND.name]),
            "centroid_error": float(np.median(errors)) if errors else None,
            "calibration_error": _mean([abs(score - right) for score, right, n in reliability(rows) for _ in range(n)]),
            **{f"lost_to_{cause}": _mean([row.lost[cause] for row in rows]) for cause in CAUSES},
        }

    def precision_by_coverage(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the scores in falling order, and the coverage and precision with each as the threshold for FOUND."""
        rows = sorted((row for row in self.outcomes if row.confidence), key=lambda row: -row.confidence)
        coverage = np.cumsum([row.answerable for row in rows]) / max(sum(row.answerable for row in self.outcomes), 1)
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


def part_of(names: list[str], name: str) -> str:
    """Every third scene, by name, is held out from all design choices."""
    return "held-out" if names.index(name) % 3 == 2 else "development"


def evaluate(
    grounder: Grounder,
    benchmark: Benchmark,
    part: str = "all",
    forms: tuple[str, ...] = FORMS,
    on_case: Callable[[ScoredCase], None] | None = None,
) -> dict[str, Scores]:
    """Return the scores by form. Only camera frames have several; everything else has the one form "given"."""
    names = [name for name in benchmark.names if part in ("all", part_of(benchmark.names, name))]
    if not names:
        raise DataError(f"{benchmark.folder} has no scenes in the part {part!r}")
    scores = {form: Scores() for form in (forms if benchmark.format == "frames" else ("given",))}
    for name in tqdm(names, "scenes"):
        scene_part = part_of(benchmark.names, name)
        if benchmark.format == "layouts":
            scores["given"].outcomes += _score_layout(grounder, benchmark, name, scene_part)
            continue
        original = benchmark.scene(name)
        for form, collected in scores.items():
            labelled, weight = in_form(original, "organised" if form == "given" else form)
            scene = grounder.encode(labelled.cloud, superpoints=labelled.superpoints)
            collected.segments += [(scene_part, iou) for iou in best_segment_ious(scene, labelled, weight)]
            sizes = np.bincount(scene.point_tokens + 1, weight, scene.token_count + 1)[1:]
            for sentence in labelled.sentences:
                result, prediction = grounder.answer(scene, sentence.text)
                guess = guess_of(result, sentence, forced=benchmark.format == "rooms")
                truth = np.isin(labelled.instance.ravel(), sentence.targets)
                score = score_of(result, sentence, guess, truth, weight)
                inside = np.bincount(scene.point_tokens[truth] + 1, weight[truth], scene.token_count + 1)
                best = best_tokens(inside[1:], sizes, inside.sum())
                lost = split_error(sentence, result, guess, score, best, prediction.fit if prediction else None)
                outcome = Outcome.of(name, scene_part, sentence, result, score, lost)
                if outcome.right and len(result.objects) == len(sentence.targets) == 1:
                    found, meant = (
                        labelled.cloud.select(mask & (weight > 0)).xyz for mask in (result.mask.ravel(), truth)
                    )
                    outcome = replace(
                        outcome, centroid_error=float(np.linalg.norm(_centroid(found) - _centroid(meant)))
                    )
                collected.outcomes.append(outcome)
                if on_case and form == next(iter(scores)):
                    on_case(ScoredCase(collected.outcomes[-1], scene, guess, truth))
    return scores


def guess_of(result: Result, sentence: Sentence, forced: bool) -> list[GroundedObject]:
    """Return the objects, or the first alternative for AMBIGUOUS, and for NOT_FOUND if a guess is `forced`."""
    if result.status is Status.AMBIGUOUS or (result.status is Status.NOT_FOUND and forced and sentence.targets):
        return result.alternatives[:1]
    return result.objects


def score_of(
    result: Result, sentence: Sentence, guess: list[GroundedObject], truth: np.ndarray, weight: np.ndarray
) -> float:
    """Return the IoU over points. An absent object scores 1 only for NOT_FOUND, an ambiguous one for AMBIGUOUS."""
    if not sentence.targets:
        return float(result.status is Status.NOT_FOUND)
    if not sentence.answerable:
        return float(result.status is Status.AMBIGUOUS)
    mask = result.mask_of(guess).ravel()
    return float(weight[mask & truth].sum() / max(weight[mask | truth].sum(), 1))


def best_segment_ious(scene: Scene, labelled: LabelledScene, weight: np.ndarray) -> list[float]:
    """Return, for each labelled object with points, the IoU of the one segment that fits it best."""
    tokens, instance = scene.point_tokens, labelled.instance.ravel()
    sizes = np.bincount(tokens + 1, weight)
    ious = []
    for label in np.unique(instance[(instance >= 0) & (weight > 0)]):
        if not labelled.instances or labelled.instances[label].role == "object":
            shared = np.bincount(tokens[instance == label] + 1, weight[instance == label], len(sizes))
            ious.append(float((shared / (sizes + shared.sum() - shared))[1:].max(initial=0)))
    return ious


def _score_layout(grounder: Grounder, benchmark: Benchmark, name: str, part: str) -> Iterator[Outcome]:
    boxes = benchmark.boxes(name)
    scene = grounder.encode_objects(boxes["label"], boxes["center"], boxes["size"], boxes["rgb"])
    for sentence in benchmark.sentences[name]:
        result, prediction = grounder.answer(scene, sentence.text)
        guess = guess_of(result, sentence, forced=True)
        right = boxes["id"][guess[0].id] in sentence.targets if guess else not sentence.targets
        best = np.flatnonzero(np.isin(boxes["id"], sentence.targets)), 1.0
        lost = split_error(sentence, result, guess, float(right), best, prediction.fit if prediction else None)
        yield Outcome.of(name, part, sentence, result, float(right), lost)


def _centroid(xyz: np.ndarray) -> np.ndarray:
    """Without stray depth."""
    distances = np.linalg.norm(xyz - np.median(xyz, axis=0), axis=1)
    return xyz[distances <= _OUTLIER_DISTANCE * np.median(distances)].mean(0)


def _mean(values: list[float] | list[bool]) -> float | None:
    return float(np.mean(values)) if values else None
