import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from support import rngs

from position3d_ros import DataError, Grounder
from position3d_ros.cli.main import main
from position3d_ros.evaluation.outcomes import Outcome
from position3d_ros.evaluation.thresholds import cross_validated, fit_threshold, tally


def found(confidence, right, scene="a"):
    return Outcome(scene, "development", "the mug", "name", "FOUND", float(right), True, float(confidence), {})


@given(rngs)
def test_the_threshold_is_the_lowest_that_keeps_to_the_share(rng):
    outcomes = [found(score, rng.random() < score or score > 0.8) for score in rng.uniform(0.3, 1, 200)]
    threshold = fit_threshold(outcomes, 0.1, 0.3)
    at, below = (tally(outcomes, [value] * 200) for value in (threshold, threshold - 0.001))
    assert at.wrong < 0.1 * at.found and at.successes == at.found - at.wrong
    assert threshold == 0.3 or below.wrong + 1 > 0.1 * (below.found + 1)


def test_a_few_right_answers_vouch_for_no_threshold():
    assert fit_threshold([found(0.9, True)] * 23, 0.04, 0.3) is None
    assert fit_threshold([found(0.9, True)] * 24, 0.04, 0.3) == 0.3


def test_a_rightly_refused_sentence_stays_a_success():
    absent = replace(found(0, True), status="NOT_FOUND", answerable=False)
    assert tally([absent, found(0.5, True), found(0.9, False)], [0.6] * 3) == (3, 1, 1, 1)


def test_no_scene_is_judged_by_a_threshold_that_it_helped_to_fit():
    outcomes = [found(0.9, True, "a")] * 10 + [found(0.9, True, "b")] * 10 + [found(0.5, False, "b")] * 10
    assert np.unique(cross_validated(outcomes, 0.2, 0.3)[:10]) == [0.501]
    assert np.unique(cross_validated(outcomes, 0.2, 0.3)[10:]) == [0.3]
    with pytest.raises(DataError, match="two scenes"):
        cross_validated(outcomes[:10], 0.2, 0.3)


def test_the_command_writes_a_run_that_serves_and_leaves_its_source_alone(geometric_run, plain, tmp_path, capsys):
    before = {path: path.read_bytes() for path in geometric_run.iterdir()}
    command = ["calibrate", str(plain), "--model", str(geometric_run), "--out", str(tmp_path / "run"), "--json"]
    assert main([*command, "--wrong", "0.001"]) == 1
    assert "give more scenes" in capsys.readouterr().err and not list(tmp_path.iterdir())
    assert main([*command, "--wrong", "0.2"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert Grounder(tmp_path / "run", "cpu").calibration.status.found == report["found"] != report["before"]
    assert report["found"] > 0.5  # the most that an answer scores if it is only put up for confirmation
    assert next(iter(report["sets"].values()))["cross-validated"]["found"] > 0
    assert main(command) == 1 and "exists" in capsys.readouterr().err
    assert before == {path: path.read_bytes() for path in geometric_run.iterdir()}
