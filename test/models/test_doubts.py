"""Nothing that could fit a sentence is left out, and nothing is FOUND at an absurd size."""

from dataclasses import replace

import numpy as np
import pytest

from position3d_ros import PointCloud, Status
from position3d_ros.appearance.lengths import LENGTHS
from position3d_ros.data.generator.camera import Renderer
from position3d_ros.data.generator.paint import Paint
from position3d_ros.data.generator.shapes import cuboid
from position3d_ros.data.generator.world import Body, make_object
from position3d_ros.data.samples import Tabletop
from position3d_ros.geometry.poses import moved
from position3d_ros.models.result import decide
from position3d_ros.segmentation.clustering import ClusteringConfig

ABSENT = "pen fork spoon knife drill hammer apple lemon phone book plate sponge key".split()  # noqa: SIM905


def on_a_long_table(things, eye, aim):
    top = cuboid([3, 2, 0.03]).moved([1.5, 0, -0.03])
    table = Body("table", top, Paint(np.array([185.0, 160, 130])), np.zeros(3), np.eye(3), "support")
    renderer = Renderer([table, *things], np.array([-0.4, 1, 2]), 0.55, np.ones(3))
    frame = renderer.photograph(np.random.default_rng(0), np.array(eye), np.array(aim), np.radians(65), 640, 0.4)
    return PointCloud(moved(frame.xyz, frame.pose), frame.rgb)


def test_a_far_twin_counts(grounder):
    table = Tabletop()
    table.put("twin", 2.0, -0.3, like="red mug")
    scene = grounder.encode(on_a_long_table(table.things.values(), (0, 0, 0.45), (1.0, 0, 0)))
    assert grounder.ground(scene, "the red mug").status is Status.AMBIGUOUS
    for text, x in (("the farthest red mug", 2.0), ("the nearest red mug", 0.58)):
        assert grounder.ground(scene, text).objects[0].centroid[0] == pytest.approx(x, abs=0.04)


def test_all_of_54_cans_are_found(grounder):
    can, others = make_object(np.random.default_rng(1), "can", "blue", plain=True), Tabletop().things
    things = [can] * 54 + [others["red mug"], others["orange ball"]]
    places = [np.array([0.45 + 0.13 * i, 0.13 * j - 0.45, 0]) for i in range(7) for j in range(8)]
    placed = [replace(thing, position=place) for thing, place in zip(things[::-1], places, strict=True)]
    scene = grounder.encode(on_a_long_table(placed, (0.3, 0, 1.2), (0.8, 0, 0)))
    assert len(grounder.ground(scene, "all the blue cans").objects) == 54


def test_all_of_a_detectors_many_boxes_are_found(grounder):
    places = [[x / 5, y / 5, 0.05] for x in range(10) for y in range(7)]
    scene = grounder.encode_objects(["can"] * 60 + ["apple"] * 10, places, np.full((70, 3), 0.08))
    assert sorted(found.id for found in grounder.ground(scene, "all the cans").objects) == list(range(60))


def test_with_more_objects_than_the_limit_nothing_is_found(grounder, tabletop, monkeypatch):
    segmenter = grounder.model.pool.segmenters[0]
    monkeypatch.setattr(segmenter, "config", replace(segmenter.config, clustering=ClusteringConfig(max_segments=5)))
    scene = grounder.encode(tabletop.cloud)
    for thing in ("the bowl", "the banana", "the red mug"):
        result = grounder.ground(scene, thing)
        assert result.status is not Status.FOUND and "not looked at" in result.message


def test_a_phrase_after_the_twelfth_is_heard(grounder, scene, tabletop):
    text = f"the mug that is {', '.join(f'not the {noun}' for noun in ABSENT)}, and not the red mug"
    (found,) = grounder.ground(scene, text).objects  # the reader hands each exception to the decoder by itself
    assert tabletop.masks["white mug"].ravel()[found.indices].mean() > 0.9
    result = decide(scene, grounder.predict(scene, text))
    assert result.status is Status.AMBIGUOUS and "15 phrases" in result.message
    best, *others = result.alternatives
    assert tabletop.masks["white mug"].ravel()[best.indices].mean() > 0.9
    assert all(other.score < 0.2 for other in others)


@pytest.mark.parametrize(("factor", "alone"), [(5, False), (10, False), (10, True)])
def test_a_giant_mug_is_not_found_and_the_scale_is_named(grounder, factor, alone):
    table = Tabletop()
    table.things = {"red mug": table.things["red mug"]} if alone else table.things
    frame = table.photograph(width=400)
    result = grounder.ground(grounder.encode(PointCloud(frame.xyz * factor, frame.rgb)), "the red mug")
    assert result.status is not Status.FOUND and "scale" in result.message


def test_a_small_thing_may_be_a_toy_and_a_large_one_another_kind(grounder, scene):
    check = scene.encoding.appearance.scale
    assert not any(check.doubt(*case) for case in [("toy car", 0.05), ("chair", 0.06), ("garbage can", 0.9)])
    assert check.doubt("blue cans", 0.9)
    assert LENGTHS.keys() <= set(grounder.model.encoders.nouns)
