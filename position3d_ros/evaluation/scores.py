"""A grounder is scored on a benchmark here, by its statuses as well as its masks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from tqdm import tqdm

from position3d_ros.cloud.viewpoint import find_viewpoint
from position3d_ros.data.benchmarks import Benchmark
from position3d_ros.data.dataset import LabelledScene, Sentence
from position3d_ros.errors import DataError
from position3d_ros.evaluation.choices import FRAME_FORMS, FUSED_FORMS
from position3d_ros.evaluation.cloud_forms import in_form
from position3d_ros.evaluation.error_causes import split_error
from position3d_ros.evaluation.outcomes import Outcome, Scores
from position3d_ros.evaluation.overlaps import Overlaps
from position3d_ros.evaluation.stability import Jittered, with_jitter
from position3d_ros.grounder import Grounder
from position3d_ros.models.result import GroundedObject, Result, Status
from position3d_ros.models.scene import Scene

_OUTLIER_DISTANCE = 3.0  # times as far from the middle as the median point
_FORMS = {"frames": FRAME_FORMS, "fused": FUSED_FORMS}  # by format


@dataclass(frozen=True, eq=False)
class ScoredCase:
    """This is a scored sentence, with what it takes to draw it."""

    outcome: Outcome
    scene: Scene
    guess: list[GroundedObject]
    truth: np.ndarray  # flat mask


def part_of(names: list[str], name: str) -> str:
    """Every third scene, by name, is held out from all design choices."""
    return "held-out" if names.index(name) % 3 == 2 else "development"


def evaluate(
    grounder: Grounder,
    benchmark: Benchmark,
    part: str = "all",
    forms: tuple[str, ...] | None = None,
    on_case: Callable[[ScoredCase], None] | None = None,
    jitter: float | None = None,
) -> dict[str, Scores]:
    """Return the scores by form. Camera frames and fused scenes have several, and all else the one form "given".

    forms: by default all that the benchmark has. on_case: called with each sentence of the first form.
    jitter: metres of noise, with which each scene is encoded a second time to measure its stability.
    """
    names = [name for name in benchmark.names if part in ("all", part_of(benchmark.names, name))]
    if not names:
        raise DataError(f"{benchmark.folder} has no scenes in the part {part!r}")
    if jitter and benchmark.format == "layouts":
        raise DataError("layouts have no points to add noise to; leave out --jitter")
    scores = {form: Scores() for form in forms_of(benchmark, forms)}
    for name in tqdm(names, "scenes"):
        scene_part = part_of(benchmark.names, name)
        if benchmark.format == "layouts":
            scores["given"].outcomes += _score_layout(grounder, benchmark, name, scene_part)
            continue
        original = benchmark.scene(name)
        for form, collected in scores.items():
            labelled, weight = in_form(original, form)
            noisy = _encode(grounder, with_jitter(labelled, _eye(labelled, original), jitter)) if jitter else None
            scorer = _SceneScorer(grounder, labelled, weight, scene_part, forced=benchmark.format == "rooms")
            collected.segments += [(scene_part, iou) for iou in best_segment_ious(scorer.scene, labelled, weight)]
            for sentence in labelled.sentences:
                case = scorer.score(sentence, noisy)
                collected.outcomes.append(case.outcome)
                if on_case and form == next(iter(scores)):
                    on_case(case)
    return scores


def forms_of(benchmark: Benchmark, wanted: tuple[str, ...] | None = None) -> tuple[str, ...]:
    """Return the forms to score a benchmark in. One that has only the form "given" is always scored in that."""
    if not (forms := _FORMS.get(benchmark.format)):
        return ("given",)
    if unknown := [form for form in wanted or () if form not in forms]:
        raise DataError(f"{benchmark.folder} has no form {unknown[0]!r}; its forms are {', '.join(forms)}")
    return wanted or forms


class _SceneScorer:
    """This encodes one form of a scene, and scores sentences on it."""

    def __init__(
        self, grounder: Grounder, labelled: LabelledScene, weight: np.ndarray, part: str, forced: bool
    ) -> None:
        self.grounder, self.labelled, self.weight, self.part, self.forced = grounder, labelled, weight, part, forced
        self.scene = _encode(grounder, labelled)
        self.overlaps = Overlaps(self.scene.masks, weight)

    def score(self, sentence: Sentence, noisy: Scene | None) -> ScoredCase:
        result, prediction = self.grounder.answer(self.scene, sentence.text)
        guess, labels = guess_of(result, sentence, self.forced), self.labelled.labels_for(sentence)
        truth = np.isin(labels, sentence.targets)
        score = score_of(result, sentence, guess, truth, self.weight)
        best = self.overlaps.best_tokens(truth)
        lost = split_error(sentence, result, guess, score, best, prediction.fit if prediction else None)
        outcome = Outcome.of(self.labelled.name, self.part, sentence, result, score, lost)
        if sentence.targets:
            ious = [self.overlaps.best_iou(labels == target) for target in sentence.targets]
            outcome = replace(outcome, best_iou=float(np.mean(ious)))
        if outcome.right and len(result.objects) == len(sentence.targets) == 1:
            found, meant = (
                self.labelled.cloud.select(mask & (self.weight > 0)).xyz for mask in (result.mask.ravel(), truth)
            )
            outcome = replace(outcome, centroid_error=float(np.linalg.norm(_centroid(found) - _centroid(meant))))
        if noisy is not None:
            outcome = replace(outcome, jittered=Jittered.of(result, self.grounder.ground(noisy, sentence.text)))
        return ScoredCase(outcome, self.scene, guess, truth)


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
    """Return, for each labelled object with points, the IoU of the one candidate that fits it best."""
    overlaps, instance = Overlaps(scene.masks, weight), labelled.instance.ravel()
    return [
        overlaps.best_iou(instance == label)
        for label in np.unique(instance[(instance >= 0) & (weight > 0)])
        if not labelled.instances or labelled.instances[label].role == "object"
    ]


def _encode(grounder: Grounder, labelled: LabelledScene) -> Scene:
    return grounder.encode(labelled.cloud, labelled.frames, labelled.superpoints)


def _eye(labelled: LabelledScene, original: LabelledScene) -> np.ndarray:
    """Where the lines of sight start. A form without a viewpoint is in the frame of the original."""
    given = labelled.cloud.viewpoint
    return find_viewpoint(original.cloud).position if given is None else given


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
