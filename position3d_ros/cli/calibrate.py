"""`position3d calibrate` copies a run, and fits the copy's least score for FOUND to labelled scenes."""

import json
import math
import shutil
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from tabulate import tabulate

from position3d_ros.calibration import Calibration, OpenCalibration
from position3d_ros.data.benchmarks import Benchmark
from position3d_ros.errors import DataError, ModelError
from position3d_ros.evaluation.outcomes import Outcome
from position3d_ros.evaluation.scores import evaluate, forms_of
from position3d_ros.evaluation.thresholds import cross_validated, fit_threshold, tally
from position3d_ros.grounder import Grounder
from position3d_ros.models.loading import run_folder
from position3d_ros.models.runs import NAME, read_calibration, read_run, write_run

_LEAST_THRESHOLD = 0.55  # what is only put up for confirmation scores up to 0.5, and must never be FOUND
_ONLY_FOR_TRAINING = shutil.ignore_patterns("graphs", "tensorboard", "*.state", ".lock")


def run(options: Namespace) -> None:
    source, benchmarks = run_folder(options.model), [Benchmark(folder) for folder in options.data]
    if options.out.exists():
        raise ModelError(f"{options.out} exists; choose a new folder for the calibrated run")
    if options.out.resolve().is_relative_to(source.resolve()):
        raise ModelError(f"{options.out} lies within the run; choose a folder outside it")
    facts = read_run(source)
    before = read_calibration(source, OpenCalibration if facts["model"] == NAME else Calibration)
    least = min(_LEAST_THRESHOLD, before.status.found)
    with TemporaryDirectory(dir=options.out.parent) as scratch:  # so that the run appears whole, or not at all
        copy = shutil.copytree(source, Path(scratch) / "run", ignore=_ONLY_FOR_TRAINING, copy_function=shutil.copyfile)
        write_run(copy, facts, _with_threshold(before, least))
        sets = _outcomes(Grounder(copy, options.device), benchmarks, options.part)
        outcomes = [outcome for own in sets.values() for outcome in own]
        unseen = iter(cross_validated(outcomes, options.wrong, least))
        if (threshold := fit_threshold(outcomes, options.wrong, least)) is None:
            raise DataError(
                f"no threshold keeps wrong answers to {options.wrong:.1%}, which takes "
                f"{math.ceil(1 / options.wrong) - 1} right ones that score above any wrong one; "
                "give more scenes, or a larger --wrong"
            )
        write_run(copy, facts, _with_threshold(before, threshold))
        copy.rename(options.out)
    rows = {
        name: {
            "before": tally(own, [before.status.found] * len(own)),
            "cross-validated": tally(own, [next(unseen) for _ in own]),
        }
        for name, own in sets.items()
    }
    if options.json:
        counts = {name: {when: own._asdict() for when, own in row.items()} for name, row in rows.items()}
        print(json.dumps({"before": before.status.found, "found": threshold, "sets": counts}))
        return
    table = [
        [name, when, own.successes / max(own.sentences, 1), f"{own.wrong} of {own.found}"]
        for name, row in rows.items()
        for when, own in row.items()
    ]
    print(tabulate(table, ["set", "threshold", "success", "wrong"], floatfmt=".3f"))
    print(f"\nFOUND now needs a score of {threshold}, not {before.status.found}. Serve it with --model {options.out}")


def _with_threshold(calibration: Calibration, found: float) -> Calibration:
    return replace(calibration, status=replace(calibration.status, found=found))


def _outcomes(grounder: Grounder, benchmarks: list[Benchmark], part: str) -> dict[str, list[Outcome]]:
    """They are keyed by folder. Each scene is taken as it was recorded, which is its first form."""
    sets = {}
    for benchmark in benchmarks:
        (scores,) = evaluate(grounder, benchmark, part, forms_of(benchmark)[:1]).values()
        sets[str(benchmark.folder)] = [replace(own, scene=f"{benchmark.folder}/{own.scene}") for own in scores.outcomes]
    return sets
