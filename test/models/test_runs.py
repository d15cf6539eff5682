"""A run names its parts and holds its calibration, and a version 1 run is served as it was."""

import json
import shutil

import numpy as np
import pytest
from support import iou

from position3d_ros import Grounder, ModelError, Status
from position3d_ros.calibration import Calibration, OpenCalibration, StatusThresholds
from position3d_ros.models.open.parts import OpenParts
from position3d_ros.models.runs import SHIPPED_FOLDER, read_calibration, read_parts

STATUS_OF_VERSION_1 = {"found": 0.6, "fits": 0.33, "rival_ratio": 0.4, "member": 0.5, "counted": 0.25}


@pytest.fixture
def run(tmp_path, grounder, monkeypatch):
    monkeypatch.setattr("position3d_ros.models.open.model.Encoders", lambda *_: grounder.model.encoders)
    return shutil.copytree(SHIPPED_FOLDER, tmp_path / "run")


def edit(path, change):
    values = json.loads(path.read_text())
    change(values)
    path.write_text(json.dumps(values))


def test_a_version_1_run_gets_the_values_that_it_was_released_with(run, tabletop):
    (run / "run.json").write_text('{"version": 1, "model": "position3d-open"}')
    (run / "calibration.json").unlink()
    before = {path: path.read_bytes() for path in run.iterdir()}
    calibration, parts = read_calibration(run, OpenCalibration), read_parts(run, OpenParts)
    assert calibration.status == StatusThresholds(**STATUS_OF_VERSION_1)
    assert (calibration.cuts.tabletop, calibration.cuts.room, calibration.rooms.found) == (0.85, 0.65, 0.85)
    assert (calibration.crops.midpoint, calibration.crops.slope, calibration.labels.slope) == (0.02, 42, 14)
    assert [segmenter.name for segmenter in parts.segmenters] == ["tabletop", "room", "boxes"] and parts.images is None
    grounder = Grounder(run, "cpu")
    result = grounder.ground(grounder.encode(tabletop.cloud), "the mug left of the bowl")
    assert iou(result.mask, tabletop.masks["red mug"]) > 0.85
    assert before == {path: path.read_bytes() for path in run.iterdir()}


def test_a_papers_version_1_run_gets_only_the_thresholds(tmp_path):
    (tmp_path / "run.json").write_text('{"version": 1, "model": "refmask3d", "data": {}, "settings": {}}')
    assert read_calibration(tmp_path, Calibration) == Calibration(StatusThresholds(**STATUS_OF_VERSION_1))


def test_a_run_is_served_with_its_own_calibration(run, grounder):
    boxes = ["mug", "kettle"], [[0, 0, 0], [0.3, 0, 0]], np.full((2, 3), 0.1)
    assert grounder.ground(grounder.encode_objects(*boxes), "the mug").status is Status.FOUND
    edit(run / "calibration.json", lambda values: values["status"].update(found=1.0))
    strict = Grounder(run, "cpu")
    assert strict.ground(strict.encode_objects(*boxes), "the mug").status is Status.AMBIGUOUS


def test_two_segmenters_give_overlapping_candidates_and_still_one_answer(run, tabletop):
    def add_a_coarser_one(values):
        segmenters = values["parts"]["segmenters"]
        segmenters.append(json.loads(json.dumps(segmenters[0])))
        segmenters[-1]["superpoints"]["surface"]["voxel_size"] = 0.006
        values["parts"]["candidates"]["duplicate_iou"] = 0.995

    edit(run / "run.json", add_a_coarser_one)
    grounder = Grounder(run, "cpu")
    scene = grounder.encode(tabletop.cloud)
    assert not scene.masks.disjoint
    result = grounder.ground(scene, "the banana")
    assert iou(result.mask_of((result.objects + result.alternatives)[:1]), tabletop.masks["yellow banana"]) > 0.85
    assert result.contenders == 1


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("run.json", lambda run: run.update(version=3), "version 3 run"),
        ("run.json", lambda run: run.update(model="later"), "a run of later"),
        ("run.json", lambda run: run["parts"]["segmenters"][0].update(name="sam"), "segmenters.0: .*'sam'"),
        ("run.json", lambda run: run["parts"]["decoder"].update(max_frases=3), "decoder.max_frases"),
        ("run.json", lambda run: run["parts"]["appearance"].pop(), "no appearance model .* 'boxes'"),
        ("calibration.json", lambda values: values["status"].update(found=60), "status.found: .* less than"),
    ],
)
def test_a_mistake_in_a_run_is_named(run, name, change, cause):
    edit(run / name, change)
    with pytest.raises(ModelError, match=cause):
        Grounder(run, "cpu")


def test_a_lost_calibration_is_not_made_up(run):
    (run / "calibration.json").unlink()
    with pytest.raises(ModelError, match=r"cannot read .*calibration\.json"):
        Grounder(run, "cpu")


def test_no_sentence_changes_a_scene(grounder, tabletop):
    scene = grounder.segment(tabletop.cloud)
    assert grounder.ground(scene, "the banana").status is Status.FOUND
    assert (scene.encoding.appearance, scene.embeddings) == (None, {})
