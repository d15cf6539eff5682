"""`position3d evaluate` scores a model on labelled data."""

import json
from argparse import Namespace
from dataclasses import asdict

from position3d_ros.cli.outputs import PICTURES, check_output
from position3d_ros.data.benchmarks import Benchmark
from position3d_ros.errors import DataError
from position3d_ros.evaluation.choices import PARTS
from position3d_ros.evaluation.protocols import OVERALL, score_by_protocol, summarise
from position3d_ros.evaluation.report import format_summaries
from position3d_ros.evaluation.scores import evaluate, forms_of
from position3d_ros.evaluation.tables import format_tables
from position3d_ros.grounder import Grounder

_HEADLINE = ("success", "wrong", "wrong_answers", "found_answers", "miou")  # of the first form, atop the JSON


def run(options: Namespace) -> None:
    for picture in (options.failures, options.trust):
        check_output(picture, PICTURES)
    benchmark, sheet = Benchmark(options.data), None
    if options.failures:
        from position3d_ros.plots.failures import FailureSheet

        sheet = FailureSheet()
    if options.failures and benchmark.format == "layouts":
        raise DataError("layouts have no points to draw; leave out --failures")
    as_served = options.failures or options.trust or options.form or options.jitter or options.part != "all"
    if options.protocol or options.shuffled or (benchmark.format == "prepared" and not as_served):
        if as_served:
            raise DataError("the papers' protocol takes no --part, --form, --jitter, --failures or --trust")
        _by_protocol(options, benchmark)
        return
    forms = forms_of(benchmark, (options.form,) if options.form else None)
    grounder = Grounder(options.model, options.device)
    scores = evaluate(grounder, benchmark, options.part, forms, None if sheet is None else sheet.add, options.jitter)
    parts = PARTS if options.part == "all" else (options.part,)
    summaries = {part: {form: scores[form].summary(part) for form in scores} for part in parts}
    if options.json:
        outcomes = {form: [asdict(outcome) for outcome in scores[form].outcomes] for form in scores}
        first = next(iter(summaries[parts[0]].values()))
        facts = {"format": benchmark.format, "jitter": options.jitter, "parts": summaries, "outcomes": outcomes}
        print(json.dumps({key: first[key] for key in _HEADLINE} | facts))
    else:
        metric = "accuracy" if benchmark.format == "layouts" else "mIoU"
        print(format_summaries(summaries, metric))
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
