"""An evaluation's summaries are laid out as tables here, with a column for each form."""

from collections.abc import Iterator, Sequence
from typing import Any

from tabulate import tabulate

from position3d_ros.evaluation.error_causes import CAUSES
from position3d_ros.evaluation.outcomes import PART_GROUP, RIGHT_IOU
from position3d_ros.evaluation.stability import MOVED

Summary = dict[str, Any]  # as `Scores.summary` gives it
Row = tuple[str, int | None, Sequence[str | None]]  # a label, a number of sentences, and each form's figure

_DETAILS = {
    "mean_over_kinds": "mean over kinds",
    "relations_and_superlatives": "relations and superlatives",
    "segment_iou": "mean best IoU of the segments",
    "found": "answerable sentences that get FOUND",
    "found_right": f"FOUND answers over IoU {RIGHT_IOU}",
    "centroid_error": "median centroid error of those (m)",
    "calibration_error": "gap between score and share right",
    **{f"lost_to_{cause}": f"lost to {cause}" for cause in CAUSES},
}


def format_summaries(summaries: dict[str, dict[str, Summary]], metric: str) -> str:
    """Lay out summaries that are keyed by part and then by form. `metric` is what the mean score is called."""
    tables = []
    for part, by_form in summaries.items():
        forms = list(by_form.values())
        for title, rows in (
            (f"{part} scenes", _headline(forms, metric)),
            (f"{metric}, {part} scenes", _details(forms)),
        ):
            if cells := [[label, count, *figures] for label, count, figures in rows if any(figures)]:
                headers, alignment = [title, "sentences", *by_form], ["left", "right", *["right"] * len(forms)]
                tables.append(tabulate(cells, headers, disable_numparse=True, colalign=alignment))
    return "\n\n".join(tables)


def _headline(forms: list[Summary], metric: str) -> Iterator[Row]:
    yield from _figures("", forms, metric)
    if forms[0]["stability"]:
        noisy = [form["stability"] for form in forms]
        moved = [_count(form["moved_answers"], form["found_both_times"]) for form in noisy]
        yield f"under noise: FOUND centroids that move over {1000 * MOVED:.0f} mm", None, moved
        yield "under noise: statuses that change", None, _column(noisy, "status_changed")
    for group in forms[0]["groups"]:
        prefix = "parts, counted apart: " if group == PART_GROUP else f"{group} things: "
        yield from _figures(prefix, [form["groups"][group] for form in forms], metric)


def _figures(prefix: str, forms: list[Summary], metric: str) -> Iterator[Row]:
    if forms[0]["sentences"]:
        wrong = [_count(form["wrong_answers"], form["found_answers"]) for form in forms]
        yield f"{prefix}success", forms[0]["sentences"], _column(forms, "success")
        yield f"{prefix}wrong, of FOUND", None, wrong
        yield f"{prefix}{metric}", None, _column(forms, "miou")
        yield f"{prefix}best IoU of any candidate", None, _column(forms, "best_iou")


def _details(forms: list[Summary]) -> Iterator[Row]:
    for kind, figures in forms[0]["kinds"].items():
        yield kind, figures["sentences"], _column([form["kinds"][kind] for form in forms], "miou")
    yield "all", forms[0]["sentences"], _column(forms, "miou")
    for key, label in _DETAILS.items():
        yield label, None, _column(forms, key)


def _column(forms: list[Summary], key: str) -> list[str | None]:
    return [None if form[key] is None else f"{form[key]:.3f}" for form in forms]


def _count(some: int, total: int) -> str:
    return f"{some / total:.3f} ({some} of {total})" if total else "0 of 0"
