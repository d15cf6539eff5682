"""Fused rooms, end to end, with the shipped weights."""

import numpy as np
import pytest
from support import iou, random_rotation

from position3d_ros import PointCloud, Status
from position3d_ros.cloud.viewpoint import find_viewpoint
from position3d_ros.data.generator.generate import make_scene
from position3d_ros.evaluation.cloud_forms import in_form
from position3d_ros.evaluation.scores import best_segment_ious
from position3d_ros.segmentation.candidates import CloudView
from position3d_ros.segmentation.rooms.frame import RoomTestConfig, is_room


@pytest.fixture(scope="module")
def room():
    scenes = (make_scene(77, number, "room") for number in range(20))
    return next(scene for scene in scenes if [thing.name for thing in scene.instances].count("bed") == 1)


@pytest.fixture(scope="module")
def encoded(grounder, room):
    return grounder.encode(room.cloud)


def taken_for_a_room(cloud):
    return is_room(cloud, find_viewpoint(cloud), RoomTestConfig())


def test_furniture_comes_whole(encoded, room):
    assert np.median(best_segment_ious(encoded, room, np.ones(len(room.cloud)))) > 0.75


def test_finds_the_bed_and_no_elephant(grounder, encoded, room):
    bed = room.instance == [thing.name for thing in room.instances].index("bed")
    result = grounder.ground(encoded, "the bed")
    assert iou(result.mask, bed) > 0.7
    assert np.allclose(result.objects[0].box.rotation[:, 2], [0, 0, 1])
    assert np.linalg.norm(result.objects[0].box.center - room.cloud.xyz[bed].mean(0)) < 0.5
    assert grounder.ground(encoded, "the elephant").status is Status.NOT_FOUND


def test_the_viewer_stands_in_the_middle(encoded, room):
    assert np.linalg.norm(encoded.viewpoint[:2] - np.median(room.cloud.xyz[:, :2], axis=0)) < 1
    assert np.linalg.det(encoded.axes) == pytest.approx(1)


def test_up_is_found_in_any_orientation(grounder, room):
    rotation = random_rotation(np.random.default_rng(0))
    turned = PointCloud(room.cloud.xyz @ rotation + [40, -7, 3], room.cloud.rgb)
    assert taken_for_a_room(turned)
    assert grounder.model.pool.segmenters[1].find_up(CloudView.of(turned)) @ rotation[2] > 0.999


def test_a_room_without_colour_is_still_segmented(grounder, room):
    scene = grounder.encode(PointCloud(room.cloud.xyz, up=(0, 0, 1)))
    assert np.median(best_segment_ious(scene, room, np.ones(len(room.cloud)))) > 0.6
    assert "no colour" in grounder.ground(scene, "the bed").message


def test_a_room_is_one_from_any_viewpoint(room):
    xyz = room.cloud.xyz
    for viewpoint in ([*np.median(xyz[:, :2], axis=0), 1.3], [*xyz[:, :2].min(0), 1.3], [*xyz[:, :2].max(0) + 4, 5]):
        assert taken_for_a_room(PointCloud(xyz, viewpoint=viewpoint))


@pytest.mark.parametrize("number", range(4))
def test_a_tabletop_is_none_in_any_form(number):
    scene = make_scene(79, number)
    shuffled = in_form(scene, "shuffled")[0].cloud
    assert not taken_for_a_room(scene.cloud)
    assert not taken_for_a_room(PointCloud(shuffled.xyz, viewpoint=scene.cloud.viewpoint))


@pytest.mark.parametrize("spread", [(6, 6, 0), (5, 5, 3)], ids=["floor", "dust"])
def test_a_large_cloud_without_furniture_finds_nothing(grounder, spread):
    xyz = (np.random.default_rng(0).random((20_000, 3)) - 0.5) * spread
    cloud = PointCloud(xyz, up=(0, 0, 1), viewpoint=(0, 0, 1.2))
    assert taken_for_a_room(cloud)
    assert grounder.ground(grounder.encode(cloud), "the sofa").status is not Status.FOUND
