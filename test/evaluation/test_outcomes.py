import pytest

from position3d_ros.evaluation.error_causes import CAUSES
from position3d_ros.evaluation.outcomes import Outcome, Scores
from position3d_ros.evaluation.report import format_summaries
from position3d_ros.evaluation.stability import Jittered


def outcome(status, score, answerable=True, **others):
    return Outcome("s", "development", "it", "name", status, score, answerable, 0, dict.fromkeys(CAUSES, 0), **others)


@pytest.mark.parametrize(
    ("status", "score", "answerable", "success", "wrong"),
    [
        ("FOUND", 0.5, True, 1, 0),
        ("FOUND", 0.49, True, 0, 0),
        ("FOUND", 0.25, True, 0, 1),
        ("FOUND", 0, False, 0, 1),
        ("AMBIGUOUS", 0.9, True, 0, None),
        ("NOT_FOUND", 0.9, True, 0, None),
        ("NOT_FOUND", 1, False, 1, None),
    ],
)
def test_success_and_wrong(status, score, answerable, success, wrong):
    summary = Scores([outcome(status, score, answerable)]).summary("all")
    assert (summary["success"], summary["wrong"], summary["stability"]) == (success, wrong, None)


def test_parts_and_sizes_are_reported_apart():
    rows = [
        outcome("FOUND", 0.8, group="small", best_iou=0.9),
        outcome("FOUND", 0.2, group="large", best_iou=0.5),
        outcome("FOUND", 0.0, group="parts", best_iou=0.1),
    ]
    summary = Scores(rows).summary("all")
    keys = ("sentences", "success", "wrong_answers", "found_answers", "miou", "best_iou")
    assert [summary[key] for key in keys] == pytest.approx([2, 0.5, 1, 2, 0.5, 0.7])
    assert {
        name: (group["success"], group["miou"], group["best_iou"]) for name, group in summary["groups"].items()
    } == {
        "small": (1, 0.8, 0.9),
        "large": (0, 0.2, 0.5),
        "parts": (0, 0, 0.1),
    }
    text = format_summaries({part: {"given": Scores(rows).summary(part)} for part in ("all", "held-out")}, "mIoU")
    assert [line.split()[0] for line in text.splitlines()[2:5]] == ["success", "wrong,", "mIoU"]
    assert "0.500 (1 of 2)" in text and "held-out" not in text


def test_only_answers_found_both_times_can_move():
    changes = [("FOUND", "FOUND", 0.016), ("FOUND", "FOUND", 0.0), ("FOUND", "AMBIGUOUS", None)]
    rows = [outcome(before, 1, jittered=Jittered(after, shift)) for before, after, shift in changes]
    expected = {"moved": 0.5, "moved_answers": 1, "found_both_times": 2, "status_changed": 1 / 3}
    assert Scores(rows).summary("all")["stability"] == expected
