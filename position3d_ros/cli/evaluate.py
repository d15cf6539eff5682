"""`position3d evaluate` scores a model on labelled data."""

import json
from argparse import Namespace
from dataclasses import asdict
from typing import Any

from tabulate import tabulate

from position3d_ros.cli.outputs import PICTURES, check_output
from position3d_ros.data.benchmarks import Benchmark
from position3d_ros.errors import DataError
from position3d_ros.evaluation.choices import FORMS, PARTS
from position3d_ros.evaluation.error_causes import CAUSES
from position3d_ros.evaluation.protocols import OVERALL, score_by_protocol, summarise
from position3d_ros.evaluation.scores import RIGHT_IOU, evaluate
from position3d_ros.evaluation.tables import format_tables
from position3d_ros.grounder import Grounder

_ROWS = {
    "miou": "all",
    "mean_over_kinds": "mean over kinds",
    "relations_and_superlatives": "relations and superlatives",
    "segment_iou": "mean best IoU of the segments",
    "found": "answerable sentences that get FOUND",
    "found_right": f"FOUND answers over IoU {RIGHT_IOU}",
    "centroid_error": "median centroid error of those (m)",
    "calibration_error": "gap between score and share right",
    **{f"lost_to_{cause}": f"lost to {cause}" for cause in CAUSES},
}


def run(options: Namespace) -> None:
    for picture in (options.failures, options.trust):
        check_output(picture, PICTURES)
    benchmark, sheet = Benchmark(options.data), None
    if options.failures:
        from position3d_ros.plots.failures import FailureSheet

        sheet = FailureSheet()
    if options.failures and benchmark.format == "layouts":
        raise DataError("layouts have no points to draw; leave out --failures")
    as_served = options.failures or options.trust or options.form or options.part != "all"
    if options.protocol or options.shuffled or (benchmark.format == "prepared" and not as_served):
        if as_served:
            raise DataError("the papers' protocol takes no --part, --form, --failures or --trust")
        _by_protocol(options, benchmark)
        return
    forms = (options.form,) if options.form else FORMS
    grounder = Grounder(options.model, options.device)
    scores = evaluate(grounder, benchmark, options.part, forms, None if sheet is None else sheet.add)
    parts = PARTS if options.part == "all" else (options.part,)
    summaries = {part: {form: scores[form].summary(part) for form in scores} for part in parts}
    if options.json:
        outcomes = {form: [asdict(outcome) for outcome in scores[form].outcomes] for form in scores}
        first = next(iter(summaries[parts[0]].values()))
        print(json.dumps({"format": benchmark.format, "miou": first["miou"], "parts": summaries, "outcomes": outcomes}))
    else:
        metric = "accuracy" if benchmark.format == "layouts" else "mIoU"
        print("\n\n".join(_table(f"{metric}, {part} scenes", by_form) for part, by_form in summaries.items()))
    if sheet:
        sheet.save(options.failures)
    if options.trust:
        from position3d_ros.plots.calibration import save_calibration

        save_calibration(scores, grounder.calibration.status.found, options.trust)


def _by_protocol(options: Namespace, benchmark: Benchmark) -> None:
    rows = score_by_protocol(Grounder(options.model, options.device), benchmark, options.shuffled)
    groups = summarise(rows)
    if options.json:
        facts = {"format": benchmark.format, "source": benchmark.source, "miou": groups[OVERALL]["miou"]}
        print(json.dumps(facts | {"groups": groups, "outcomes": [asdict(row) for row in rows]}))
    else:
        print(format_tables(benchmark.source, groups, "sentences shuffled" if options.shuffled else "this model"))


def _table(title: str, by_form: dict[str, dict[str, Any]]) -> str:
    first = next(iter(by_form.values()))
    rows = [
        [kind, row["sentences"], *(form["kinds"][kind]["miou"] for form in by_form.values())]
        for kind, row in first["kinds"].items()
    ]
    for key, label in _ROWS.items():
        if first[key] is not None:
            rows.append(
                [label, first["sentences"] if key == "miou" else None, *(form[key] for form in by_form.values())]
            )
    return str(tabulate(rows, [title, "sentences", *by_form], floatfmt=".3f"))
