"""The papers' protocols score a model's own masks over the original points, and ignore the status."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from tqdm import tqdm

from position3d_ros.data.benchmarks import Benchmark
from position3d_ros.errors import DataError
from position3d_ros.grounder import Grounder
from position3d_ros.models.model import Prediction

THRESHOLDS = (0.25, 0.5)
OVERALL = "overall"


@dataclass(frozen=True)
class ProtocolScore:
    scene: str
    text: str
    kind: str  # its groups, with ", " between them
    iou: float
    box_iou: float | None  # for a sentence with one target


def score_by_protocol(grounder: Grounder, benchmark: Benchmark, shuffled: bool = False) -> list[ProtocolScore]:
    """Score each sentence. `shuffled` deals the texts out at random, which shows what chance scores."""
    if benchmark.format == "layouts":
        raise DataError("the papers score masks, and layouts have no points")
    asked = [sentence for name in benchmark.names for sentence in benchmark.sentences_of(name)]
    if not asked:
        raise DataError(f"{benchmark.folder} has no sentences to score")
    any_number = benchmark.source == "multi3drefer" or any(len(sentence.targets) != 1 for sentence in asked)
    order = np.random.default_rng(0).permutation(len(asked)) if shuffled else range(len(asked))
    texts, rows = (asked[i].text for i in order), []
    for name in tqdm(benchmark.names, "scenes"):
        labelled = benchmark.scene(name)
        scene, valid = grounder.encode(labelled.cloud, labelled.frames, labelled.superpoints), labelled.cloud.valid()
        xyz = labelled.cloud.select(valid).xyz
        for sentence, text in zip(labelled.sentences, texts, strict=False):
            guess = np.zeros(len(valid), bool)
            guess[scene.masks.union(np.flatnonzero(chosen_tokens(grounder.predict(scene, text), any_number)))] = True
            guess, truth = guess[valid], np.isin(labelled.labels_for(sentence)[valid], sentence.targets)
            iou = np.sum(guess & truth) / max(np.sum(guess | truth), 1) if sentence.targets else not guess.any()
            boxed = box_iou(xyz[guess], xyz[truth]) if len(sentence.targets) == 1 else None
            rows.append(ProtocolScore(name, text, sentence.kind, float(iou), boxed))
    return rows


def chosen_tokens(prediction: Prediction, any_number: bool) -> np.ndarray:
    """Return the mask [S] of the most confident query or, with `any_number` of targets, of all positive ones."""
    chosen = prediction.confidence > prediction.positive_above if any_number else [prediction.confidence.argmax()]
    return prediction.masks[chosen].max(0, initial=0) > 0.5


def box_iou(first: np.ndarray, second: np.ndarray) -> float:
    """Return the IoU of the axis-aligned boxes around two sets of points [N, 3]."""
    if not len(first) or not len(second):
        return 0.0
    shared = (np.minimum(first.max(0), second.max(0)) - np.maximum(first.min(0), second.min(0))).clip(0).prod()
    return float(shared / max(np.ptp(first, axis=0).prod() + np.ptp(second, axis=0).prod() - shared, 1e-12))


def summarise(rows: list[ProtocolScore]) -> dict[str, dict[str, Any]]:
    """Return the metrics of each group, and overall. An accuracy counts IoUs strictly above its threshold."""
    groups = sorted({group for row in rows for group in row.kind.split(", ")} - {OVERALL})
    summary = {}
    for group in (*groups, OVERALL):
        members = [row for row in rows if group in (OVERALL, *row.kind.split(", "))]
        ious, boxes = (
            np.array([row.iou for row in members]),
            np.array([r.box_iou for r in members if r.box_iou is not None]),
        )
        summary[group] = {
            "sentences": len(members),
            **{f"acc@{k}": float(np.mean(ious > k)) for k in THRESHOLDS},
            "miou": float(ious.mean()),
            **{f"box_acc@{k}": float(np.mean(boxes > k)) if len(boxes) else None for k in THRESHOLDS},
        }
    return summary
