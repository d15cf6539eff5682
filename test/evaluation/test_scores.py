import gzip
import json

import numpy as np
import pytest

from position3d_ros import DataError, GroundedObject, Result, Status
from position3d_ros.data.benchmarks import Benchmark
from position3d_ros.data.dataset import LabelledScene, Sentence
from position3d_ros.evaluation.cloud_forms import in_form
from position3d_ros.evaluation.outcomes import Outcome, Scores, reliability
from position3d_ros.evaluation.scores import evaluate, guess_of, part_of, score_of

GUESS = GroundedObject(0, 0.9, np.array([0, 1, 2]), np.zeros(3), None, False)
TRUTH = np.array([False, True, True, True, True])
HAS_DEPTH = np.array([1, 1, 1, 1, 0])


@pytest.mark.parametrize(
    ("status", "targets", "forced", "expected"),
    [
        (Status.FOUND, (1,), False, 0.5),
        (Status.AMBIGUOUS, (1,), False, 0.5),
        (Status.NOT_FOUND, (1,), False, 0),
        (Status.NOT_FOUND, (1,), True, 0.5),
        (Status.NOT_FOUND, (), False, 1),
        (Status.AMBIGUOUS, (), False, 0),
        (Status.FOUND, (), False, 0),
        (Status.AMBIGUOUS, (1, 2), False, 1),
        (Status.FOUND, (1, 2), False, 0),
    ],
)
def test_scoring_rules(status, targets, forced, expected):
    found = status is Status.FOUND
    result, sentence = Result(status, [GUESS] * found, [GUESS] * (not found), "", (5,)), Sentence("it", targets, "name")
    assert score_of(result, sentence, guess_of(result, sentence, forced), TRUTH, HAS_DEPTH) == expected


def test_precision_by_coverage():
    rows = [(0.6, True, 0.9), (0.9, True, 0.8), (0.7, False, 0.0), (0.0, True, 0.9)]
    scores = Scores([Outcome("", "", "", "", "", iou, answerable, sure, {}) for sure, answerable, iou in rows])
    assert np.allclose(scores.precision_by_coverage(), [[0.9, 0.7, 0.6], [1 / 3, 1 / 3, 2 / 3], [1, 1 / 2, 2 / 3]])


def test_every_third_scene_is_held_out():
    assert [name for name in "abcdefg" if part_of(list("abcdefg"), name) == "held-out"] == ["c", "f"]


def test_forms_keep_the_labels_with_their_points(tabletop):
    mask = tabletop.masks["blue bowl"]
    frame = LabelledScene("t", tabletop.cloud, mask.astype(int) - 1, [], [])
    distance = np.linalg.norm(tabletop.cloud.xyz[mask].mean(0) - tabletop.viewpoint)
    shuffled, _ = in_form(frame, "shuffled")
    assert shuffled.cloud.viewpoint is None
    assert np.array_equal(np.sort(shuffled.cloud.xyz[shuffled.instance == 0], 0), np.sort(tabletop.cloud.xyz[mask], 0))
    fused, weight = in_form(frame, "fused")
    bowl = fused.instance == 0
    assert weight.sum() == tabletop.cloud.valid().sum() > 2 * len(fused.cloud)
    centre = np.average(fused.cloud.xyz[bowl], 0, weight[bowl])
    assert np.linalg.norm(centre - fused.cloud.viewpoint) == pytest.approx(distance, abs=0.002)


def test_layouts_are_scored_by_id(grounder, tmp_path):
    boxes = [
        {"id": 7 + i, "label": label, "center": [i, 0, 0.4], "size": [0.5, 0.5, 0.8], "rgb": [9, 9, 9]}
        for i, label in enumerate(["chair", "lamp"])
    ]
    rows = [
        {"scene": "s", "text": "the lamp", "targets": [target], "source": source}
        for target, source in [(8, "right"), (7, "wrong")]
    ]
    (tmp_path / "boxes.json.gz").write_bytes(gzip.compress(json.dumps({"s": boxes}).encode()))
    (tmp_path / "expressions.jsonl.gz").write_bytes(gzip.compress("\n".join(map(json.dumps, rows)).encode()))
    kinds = evaluate(grounder, Benchmark(tmp_path))["given"].summary("all")["kinds"]
    assert (kinds["right"]["miou"], kinds["wrong"]["miou"]) == (1, 0)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "neither"),
        ("", "no sentences"),
        ("\n{}", "line 2"),
        ('{"scene": "s", "text": "a", "targets": []}', r"s\.npz"),
    ],
)
def test_broken_folders(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "expressions.jsonl").write_text(content)
    with pytest.raises(DataError, match=cause):
        Benchmark(tmp_path)


def test_reliability_holds_scores_against_the_share_that_is_right():
    def outcome(confidence, score):
        return Outcome("scene", "development", "the mug", "name", "FOUND", score, True, confidence, {})

    rows = [outcome(0.6, 0.9), outcome(0.7, 0.1), outcome(1.0, 0.8), outcome(0.0, 0.9)]
    assert np.allclose(reliability(rows), [(0.65, 0.5, 2), (1, 1, 1)])
