"""End to end, with the shipped weights."""

import numpy as np
import pytest
from support import iou, known_failure

from position3d_ros import CloudError, PointCloud, Status, TextError
from position3d_ros.cloud.viewpoint import find_viewpoint
from position3d_ros.data.dataset import LabelledScene
from position3d_ros.data.samples import Tabletop, real_view
from position3d_ros.evaluation.cloud_forms import in_form
from position3d_ros.segmentation.truncation import at_edge

BOXES = (
    ["mug", "kettle", "mug", "book", "apple"],
    [[-0.25, 0, 0.05], [0, 0, 0.1], [0.25, 0, 0.05], [0, 0.35, 0.02], [0, 0.35, 0.08]],
    [[0.1, 0.08, 0.1], [0.16, 0.2, 0.2], [0.1, 0.08, 0.1], [0.22, 0.15, 0.04], [0.08, 0.08, 0.08]],
    [[200, 30, 30], [130, 130, 130], [30, 60, 190], [240, 240, 240], [60, 160, 60]],
)


@pytest.mark.parametrize(
    ("text", "things"),
    [
        ("the banana", ["yellow banana"]),
        ("Please hand me the white mug.", ["white mug"]),
        ("the mug left of the bowl", ["red mug"]),
        ("the mug to the right of the bowl", ["white mug"]),
        ("the thing in front of the bowl", ["yellow banana"]),
        ("the rightmost mug", ["white mug"]),
        ("the tallest object", ["green bottle"]),
        ("the mug that is not red", ["white mug"]),
        ("both mugs", ["red mug", "white mug"]),
        ("the table", ["brown table"]),
    ],
)
def test_finds_what_is_meant(grounder, scene, tabletop, text, things):
    result = grounder.ground(scene, text)
    assert result.status is Status.FOUND
    assert len(result.objects) == len(things)
    assert iou(result.mask, np.any([tabletop.masks[thing] for thing in things], axis=0)) > 0.85


@pytest.mark.parametrize("text", ["the scissors", "the purple mug", "the banana on top of the bottle"])
def test_refuses_what_is_not_there(grounder, scene, text):
    result = grounder.ground(scene, text)
    assert (result.status, result.objects, result.mask.any()) == (Status.NOT_FOUND, [], False)


def test_two_mugs_make_the_mug_ambiguous(grounder, scene, tabletop):
    result = grounder.ground(scene, "the mug")
    assert (result.status, result.objects) == (Status.AMBIGUOUS, [])
    assert iou(result.mask_of(result.alternatives[:2]), tabletop.masks["red mug"] | tabletop.masks["white mug"]) > 0.85


def test_the_centroid_and_the_box(grounder, scene, tabletop):
    (found,) = grounder.ground(scene, "the banana").objects
    assert np.allclose(found.centroid, tabletop.cloud.xyz[tabletop.masks["yellow banana"]].mean(0), atol=0.005)
    assert np.allclose(found.box.rotation[:, 2], [0, 0, 1], atol=0.02)
    assert np.linalg.det(found.box.rotation) == pytest.approx(1)
    assert abs(found.box.rotation[1, 0]) > 0.9  # it lies across the view
    assert found.box.center[2] - found.box.size[2] / 2 == pytest.approx(0, abs=0.005)
    assert not found.truncated


def test_an_object_at_the_edge_is_truncated(grounder, tabletop):
    edge = int(np.nonzero(tabletop.masks["white mug"])[1].mean()) + 15
    scene = grounder.encode(PointCloud(tabletop.cloud.xyz[:, :edge], tabletop.cloud.rgb[:, :edge]))
    assert grounder.ground(scene, "the white mug").objects[0].truncated


@pytest.mark.parametrize("form", ["organised", "loose", "loose with x forward"])
@pytest.mark.parametrize("strays", [1, 12])
def test_strays_beyond_the_edge_do_not_hide_that_it_cuts_an_object(form, strays):
    frame = Tabletop().photograph(width=320)
    xyz, mug, banana = frame.xyz.copy(), frame.instance == 3, frame.instance == 4
    edge = int(np.nonzero(mug)[1].mean()) + 6
    beyond = np.argwhere(np.isfinite(xyz[:, edge + 10 :, 0])) + np.array([0, edge + 10])
    rows, columns = np.random.default_rng(0).choice(beyond, strays).T
    xyz[:, edge:] = np.nan
    xyz[rows, columns] = frame.xyz[rows, columns]
    cloud = PointCloud(xyz[..., [2, 0, 1]] * [1, -1, -1] if "forward" in form else xyz)
    seen = cloud.valid()
    cloud, kept = (cloud, slice(None)) if form == "organised" else (cloud.select(seen), seen)
    valid, viewer = np.flatnonzero(cloud.valid()), find_viewpoint(cloud)
    cut = at_edge(cloud, viewer, valid, viewer.relative(cloud.select(valid).xyz), np.arange(len(valid)))
    assert cut[mug.ravel()[kept]].any() and not cut[banana.ravel()[kept]].any()


def test_the_tallest_thing_is_not_cut_off_by_an_empty_background(grounder, scene):
    assert not grounder.ground(scene, "the green bottle").objects[0].truncated


@pytest.mark.parametrize("form", ["shuffled", "fused"])
def test_needs_no_image_grid(grounder, tabletop, form):
    labelled, _ = in_form(LabelledScene("t", tabletop.cloud, tabletop.masks["red mug"].astype(int), [], []), form)
    result = grounder.ground(grounder.encode(labelled.cloud), "the mug left of the bowl")
    assert iou(result.mask, labelled.instance == 1) > 0.8


def test_zeros_for_no_depth_and_far_off_doubles_change_nothing(grounder, scene, tabletop):
    xyz = np.nan_to_num(tabletop.cloud.xyz + np.array([4e5, 5e6, 0]))
    moved = grounder.ground(grounder.encode(PointCloud(xyz, tabletop.cloud.rgb)), "the mug left of the bowl")
    assert iou(moved.mask, grounder.ground(scene, "the mug left of the bowl").mask) > 0.95


def test_works_without_colour_and_says_so(grounder, tabletop):
    result = grounder.ground(grounder.encode(PointCloud(tabletop.cloud.xyz)), "the tallest thing")
    assert iou(result.mask, tabletop.masks["green bottle"]) > 0.8
    assert "no colour" in result.message


@pytest.fixture(scope="module")
def workshop(grounder):
    return grounder.encode(real_view().cloud)


def test_a_real_view(grounder, workshop):
    assert grounder.ground(workshop, "the wooden bench").mask[113, 130]
    assert grounder.ground(workshop, "the elephant").status is Status.NOT_FOUND


@known_failure("the answer's mask misses the middle of the motorcycle")
def test_finds_the_motorcycle_in_the_real_view(grounder, workshop):
    assert grounder.ground(workshop, "the motorcycle").mask[300, 380]


@pytest.mark.parametrize("spread", [(1, 1, 0), (1, 0, 0), (1, 1, 1)], ids=["plane", "line", "dust"])
def test_a_cloud_without_objects_finds_nothing(grounder, spread):
    xyz = np.random.default_rng(0).random((400, 3)) * spread + [0, 0, 1]
    scene = grounder.encode(PointCloud(xyz, np.full((400, 3), 120, np.uint8)))
    assert grounder.ground(scene, "the banana").status is Status.NOT_FOUND


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("the mug left of the kettle", [0]),
        ("the blue mug", [2]),
        ("the thing on the book", [4]),
        ("both mugs", [0, 2]),
        ("the drill", []),
        ("the mug", []),
    ],
)
def test_a_detectors_boxes(grounder, text, ids):
    assert sorted(found.id for found in grounder.ground(grounder.encode_objects(*BOXES), text).objects) == ids


def test_left_is_the_viewers(grounder):
    scene = grounder.encode_objects(*BOXES, viewpoint=(0, 1.2, 0.6))
    assert [found.id for found in grounder.ground(scene, "the mug left of the kettle").objects] == [2]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([], [], []), "1 to 1,000"),
        ((["a"], [[0, 0]], [[1, 1, 1]]), "centers must have shape"),
        ((["a"], [[0, 0, 0]], [[1, np.nan, 1]]), "finite"),
    ],
)
def test_bad_boxes(grounder, arguments, cause):
    with pytest.raises(CloudError, match=cause):
        grounder.encode_objects(*arguments)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "blank"),
        (" \t?", "blank"),
        ("mug " * 300, "1,200 characters"),
        ("a." * 400, "word pieces"),
        ("mug\udcff", "UTF-8"),
        (None, "string"),
    ],
)
def test_bad_text(grounder, scene, text, cause):
    with pytest.raises(TextError, match=cause):
        grounder.ground(scene, text)
