from functools import partial

import numpy as np
import pytest

from position3d_ros import PointCloud, Scene, Status
from position3d_ros.calibration import StatusThresholds
from position3d_ros.geometry.boxes import upright_box
from position3d_ros.geometry.masks import Masks
from position3d_ros.models.model import Prediction
from position3d_ros.models.result import decide
from position3d_ros.models.voxel.components import split_mask
from position3d_ros.segmentation.box_fitting import joined_box, resting_box
from position3d_ros.segmentation.candidates import ViewFrame

XYZ = np.random.default_rng(0).random((2, 6, 3))
MEMBERS = list(np.arange(12).reshape(3, 4))
BOXES = [upright_box(XYZ.reshape(-1, 3)[indices]) for indices in MEMBERS]
TOKENS, TRUNCATED = np.arange(12) // 4, np.array([False, True, False])


def scene_of(xyz, masks, box, truncated=None):
    truncated = np.zeros(len(masks), bool) if truncated is None else truncated
    frame = ViewFrame(np.zeros(3), np.zeros(3), np.eye(3), room=False)
    return Scene(PointCloud(xyz), frame, masks, truncated, np.ones(len(masks), bool), box, None)


SCENE = scene_of(XYZ, Masks.from_labels(TOKENS, 3), partial(joined_box, BOXES, np.eye(3)), TRUNCATED)


def answer(confidence, several=False, masks=None):
    masks = np.eye(3) if masks is None else np.array(masks)
    return decide(SCENE, Prediction(masks, np.array(confidence), several))


@pytest.mark.parametrize(
    ("confidence", "several", "status", "objects", "alternatives"),
    [
        ([0.1, 0.9, 0.2], False, Status.FOUND, [1], [2, 0]),
        ([0.1, 0.55, 0.2], False, Status.AMBIGUOUS, [], [1, 2, 0]),
        ([0.9, 0.0, 0.91], False, Status.AMBIGUOUS, [], [2, 0]),
        ([0.3, 0.33, 0.32], False, Status.AMBIGUOUS, [], [1, 2, 0]),
        ([0.9, 0.1, 0.8], True, Status.FOUND, [0, 2], [1]),
        ([0.02, 0.1, 0.03], False, Status.NOT_FOUND, [], [1, 2, 0]),
        ([0.02, 0.1, 0.03], True, Status.NOT_FOUND, [], [1, 2, 0]),
        ([0, 0, 0], False, Status.NOT_FOUND, [], [0]),
    ],
)
def test_status(confidence, several, status, objects, alternatives):
    result = answer(confidence, several)
    assert result.status is status
    assert [found.id for found in result.objects] == objects
    assert [found.id for found in result.alternatives] == alternatives
    assert result.mask.shape == (2, 6)
    assert result.mask.sum() == 4 * len(objects)


@pytest.mark.parametrize(
    ("confidence", "count", "objects"),
    [([0.9, 0.05, 0.35], 2, [0, 2]), ([0.9, 0.05, 0.9], 3, []), ([0.9, 0.85, 0.8], 2, []), ([0.9, 0.9, 0.9], 4, [])],
)
def test_a_stated_count_must_be_met(confidence, count, objects):
    result = decide(SCENE, Prediction(np.eye(3), np.array(confidence), True, count=count))
    assert result.status is (Status.FOUND if objects else Status.AMBIGUOUS)
    assert [found.id for found in result.objects] == objects
    assert str(count) in result.message


def test_a_model_may_raise_the_bar():
    assert (
        decide(
            SCENE, Prediction(np.eye(3), np.array([0.8, 0, 0]), False, thresholds=StatusThresholds(found=0.85))
        ).objects
        == []
    )


def test_queries_that_share_a_mask_are_one_object():
    result = answer([0.9, 0.88, 0.1], masks=[[1, 1, 0], [1, 1, 0], [0, 0, 1]])
    (found,) = result.objects
    points = XYZ.reshape(-1, 3)[:8]
    assert found.indices.tolist() == list(range(8))
    assert found.truncated
    assert np.allclose(found.centroid, points.mean(0))
    assert np.all(np.abs((points - found.box.center) @ found.box.rotation) <= found.box.size / 2 + 1e-9)
    assert "no colour" in result.message


def test_rivals_whose_masks_touch_stay_rivals():
    scene = scene_of(XYZ, Masks.from_labels(np.arange(12), 12), lambda *_: BOXES[0])
    result = decide(scene, Prediction(np.array([np.arange(12) <= 6, np.arange(12) >= 6]), np.array([0.9, 0.8]), False))
    assert result.status is Status.AMBIGUOUS
    assert [found.indices.tolist() for found in result.alternatives] == [list(range(7)), list(range(7, 12))]


@pytest.mark.parametrize("several", [False, True])
def test_a_mask_over_two_things_is_never_one_object(several):
    cube = np.mgrid[:5, :5, :5].reshape(3, -1).T * 0.02 + 1
    xyz = np.vstack([cube, cube + np.array([0.3, 0, 0]), [[1, 1.3, 1]]])
    tokens, box = np.arange(251), partial(resting_box, xyz, np.eye(3))
    scene = scene_of(xyz, Masks.from_labels(tokens, 251), box)
    result = decide(
        scene, Prediction(np.ones((1, 251)), np.array([0.99]), several, split=partial(split_mask, scene, 0.02))
    )
    assert result.status is (Status.FOUND if several else Status.AMBIGUOUS)
    assert [found.centroid[0] for found in result.objects + result.alternatives] == pytest.approx([1.04, 1.34])


@pytest.mark.parametrize(("confidence", "best"), [([0.9, 0.8, 0.1], 0), ([0.8, 0.9, 0.1], 1)])
def test_a_thing_and_its_own_part_are_not_rivals(confidence, best):
    masks = Masks.from_indices([np.arange(8), np.arange(2), np.arange(8, 12)], 12)
    result = decide(scene_of(XYZ, masks, lambda *_: BOXES[0]), Prediction(np.eye(3), np.array(confidence), False))
    assert [found.indices.tolist() for found in result.objects] == [masks[best].tolist()]
    assert [found.id for found in result.alternatives] == [2]


@pytest.mark.parametrize(("fit", "status"), [(0.9, Status.FOUND), (0.3, Status.AMBIGUOUS), (0.02, Status.NOT_FOUND)])
def test_an_answer_is_no_surer_than_its_anchor(fit, status):
    result = decide(SCENE, Prediction(np.eye(3), np.array([0.99, 0, 0]), False, weakest_anchor=("kettle", fit)))
    assert result.status is status
    assert ("kettle" in result.message) == (status is not Status.FOUND)
