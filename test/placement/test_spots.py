from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.data.generator.camera import Renderer
from position3d_ros.data.generator.paint import Paint
from position3d_ros.data.generator.shapes import cuboid, cylinder, ellipsoid, vessel
from position3d_ros.data.generator.world import Body
from position3d_ros.geometry.boxes import Box, upright_box
from position3d_ros.geometry.masks import Masks
from position3d_ros.geometry.voxels import voxelise
from position3d_ros.models.result import describe
from position3d_ros.models.scene import Scene
from position3d_ros.placement.spots import RELATIONS, free_spot
from position3d_ros.segmentation.candidates import ViewFrame

EYE = np.array([0, -0.7, 0.6])
SIDES = {"left": (-1, 0), "right": (1, 0), "front": (0, -1), "behind": (0, 1)}
MESHES = {
    "table": cuboid([1.0, 0.8, 0.03]).moved([0, 0, -0.03]),
    "small table": cuboid([0.44, 0.4, 0.03]).moved([-0.12, -0.05, -0.03]),
    "block": cuboid([0.04, 0.04, 0.05]).moved([-0.25, -0.15, 0]),
    "slab": cuboid([0.12, 0.12, 0.03]).moved([-0.25, -0.15, 0]),
    "bowl": vessel(0.04, 0.1, 0.07, 0.55),
    "mug": vessel(0.045, 0.045, 0.11),
    "plate": vessel(0.07, 0.12, 0.02),
    "tray": vessel(0.14, 0.15, 0.05, squareness=12),
    "box": cuboid([0.1, 0.1, 0.06]),
    "ball": ellipsoid([0.12, 0.12, 0.12]),
    "filling": ellipsoid([0.1, 0.1, 0.07]).moved([0, 0, 0.005]),
    "content": cuboid([0.08, 0.08, 0.03]).moved([0, 0, 0.005]),
    "book": cuboid([0.28, 0.16, 0.03]),
    "can": cylinder(0.03, 0.06).moved([0.02, 0, 0.03]),
}


@cache
def photograph(names):
    paint = Paint(np.full(3, 128.0))
    bodies = [Body(name, MESHES[name], paint, np.zeros(3), np.eye(3)) for name in names]
    renderer = Renderer(bodies, np.array([0, 0, 2.0]), 0.5, np.ones(3))
    frame = renderer.photograph(np.random.default_rng(0), EYE, np.zeros(3), np.radians(60), 320, 0.3)
    xyz = frame.xyz @ frame.axes + frame.eye
    return xyz, np.where(np.isfinite(xyz[..., 0]), frame.instance, -1).ravel()


def scene_of(*names, rotation=None, shift=(0, 0, 0), voxel=None):
    """The bodies with their true masks, after a rigid motion. The first is the table."""
    xyz, labels = photograph(names)
    rotation, points = np.eye(3) if rotation is None else rotation, xyz.reshape(-1, 3)
    boxes = [upright_box(points[labels == i]) for i in range(len(names))]
    boxes[1:] = [
        box.reaching_down_to(MESHES[name].vertices[:, 2].min()) for box, name in zip(boxes[1:], names[1:], strict=True)
    ]
    if voxel:
        seen = np.flatnonzero(labels >= 0)
        kept = seen[np.unique(voxelise(points[seen], voxel)[0], return_index=True)[1]]
        xyz, labels = points[kept], labels[kept]
    eye, count = rotation @ EYE + shift, len(names)
    return Scene(
        PointCloud(xyz @ rotation.T + shift),
        ViewFrame(eye, eye, rotation.T, False),
        Masks.from_labels(labels, count),
        np.zeros(count, bool),
        np.arange(count) > 0,
        lambda tokens, _: boxes[tokens[0]].transformed(rotation, np.array(shift)),
        None,
    )


def boxes_scene(*boxes, room=False, eye=EYE):
    """Each box is the middle of its base and its size."""
    made = [Box(np.add(base, [0, 0, size[2] / 2]), np.array(size), np.eye(3)) for base, size in boxes]
    masks, frame = Masks.from_labels(np.zeros(0, int), len(made)), ViewFrame(eye, eye, np.eye(3), room)
    return Scene(None, frame, masks, np.zeros(len(made), bool), np.ones(len(made), bool), lambda t, _: made[t[0]], None)


def spot(scene, relation, things=(1,), place=2):
    *lifted, found = (describe(scene, 1.0, np.array([i])) for i in (*things, place))
    return free_spot(scene, lifted, found, relation)


@pytest.mark.parametrize("voxel", [None, 0.008])
@pytest.mark.parametrize("place", ["bowl", "mug", "tray"])
def test_in_is_on_the_inside_floor_even_if_that_is_hidden(place, voxel):
    x, y, z = spot(scene_of("table", "block", place, voxel=voxel), "in")
    assert np.hypot(x, y) < (0.1 if place == "tray" else 0.015)
    assert z == pytest.approx(0.007, abs=0.006)


@pytest.mark.parametrize(
    "names", [("block", "box"), ("block", "ball"), ("block", "book"), ("slab", "mug"), ("block", "bowl", "filling")]
)
def test_nothing_goes_in_what_is_solid_or_narrow_or_filled(names):
    assert spot(scene_of("table", *names), "in") is None


def test_nothing_goes_in_the_table_or_on_itself():
    scene = scene_of("table", "block", "box")
    assert spot(scene, "in", place=0) is None
    assert spot(scene, "on", things=(2,)) is None


def test_in_a_tray_keeps_clear_of_its_contents():
    x, y, _ = spot(scene_of("table", "block", "tray", "content"), "in")
    assert 0.06 < max(abs(x), abs(y)) < 0.12


@pytest.mark.parametrize(
    ("thing", "place", "top"), [("block", "box", 0.06), ("slab", "box", 0.06), ("block", "plate", 0.005)]
)
def test_on_is_the_middle_of_the_top(thing, place, top):
    found = spot(scene_of("table", thing, place), "on")
    assert np.hypot(*found[:2]) < 0.015
    assert found[2] == pytest.approx(top, abs=0.004)


@pytest.mark.parametrize("place", ["ball", "mug"])
def test_nothing_stands_on_a_round_or_open_top(place):
    assert spot(scene_of("table", "block", place), "on") is None


def test_on_keeps_clear_of_what_is_there_unless_that_is_lifted_too():
    scene = scene_of("table", "block", "book", "can")
    x, _, z = spot(scene, "on")
    assert -0.12 < x < -0.03 or 0.07 < x < 0.12
    assert z == pytest.approx(0.03, abs=0.004)
    assert spot(scene_of("table", "slab", "book", "can"), "on", things=(1, 3)) is not None


def test_on_the_table_is_clear_of_objects_and_edges():
    x, y, z = spot(scene_of("table", "slab", "box"), "on", place=0)
    assert max(abs(x), abs(y)) > 0.11 and abs(x) < 0.44 and abs(y) < 0.34 and abs(z) < 0.004


@pytest.mark.parametrize("relation", ["beside", *SIDES])
def test_beside_is_near_on_its_side_and_in_view(relation):
    x, y, z = spot(scene_of("table", "block", "box"), relation)
    assert 0.078 < max(abs(x), abs(y)) < 0.2 and abs(z) < 0.004
    if relation == "beside":
        assert y < 0.02 and np.hypot(x, y) < 0.12
    else:
        assert np.dot([x, y], SIDES[relation]) > 0.75 * np.hypot(x, y)
    if relation == "behind":
        assert y > 0.13 or abs(x) > 0.07  # the box hides the table up to there


def test_beside_stays_on_the_book_that_the_place_stands_on():
    x, y, z = spot(scene_of("table", "block", "can", "book"), "left")
    assert -0.12 < x < -0.03 and abs(y) < 0.06
    assert z == pytest.approx(0.03, abs=0.004)


def test_no_spot_is_past_the_edge_of_the_table():
    scene = scene_of("small table", "slab", "box")
    assert spot(scene, "right") is None
    x, y, _ = spot(scene, "beside")
    assert -0.28 < x < 0.04 and -0.19 < y < 0.09


@pytest.mark.parametrize("relation", RELATIONS)
def test_a_rigid_motion_far_from_the_origin_moves_the_spot_with_it(relation):
    names = ("table", "block", "bowl" if relation == "in" else "box")
    rotation, shift = Rotation.from_rotvec([0.7, -1.9, 0.4]).as_matrix(), np.array([4e5, 5e6, 120])
    moved = spot(scene_of(*names, rotation=rotation, shift=shift), relation)
    assert (moved - shift) @ rotation == pytest.approx(spot(scene_of(*names), relation), abs=0.006)


def test_boxes_are_solid_except_the_place_for_in():
    table, thing = ((0, 0, 0), (0.7, 0.6, 0.7)), ((-0.2, -0.2, 0.7), (0.05, 0.05, 0.1))
    place = ((0.2, 0, 0.7), (0.2, 0.2, 0.1))
    scene = boxes_scene(table, thing, place)
    assert spot(scene, "on") == pytest.approx([0.2, 0, 0.8], abs=0.006)
    assert spot(scene, "in") == pytest.approx([0.2, 0, 0.708], abs=0.006)
    assert spot(scene, "left") == pytest.approx([0.05, 0, 0.7], abs=0.01)
    assert spot(scene, "right") is None
    assert spot(boxes_scene(table, thing, place, ((0.2, 0, 0.71), (0.15, 0.15, 0.05))), "in") is None
    assert spot(boxes_scene(table, thing, place, ((-0.13, 0, 0.7), (0.44, 0.6, 0.3))), "left") is None


def test_without_a_box_beneath_the_bottom_of_the_place_is_the_support():
    scene = boxes_scene(((1, 1, 0), (0.05, 0.05, 0.1)), ((0, 0, 0.4), (0.2, 0.2, 0.1)))
    assert spot(scene, "right", things=(0,), place=1) == pytest.approx([0.15, 0, 0.4], abs=0.01)


def test_in_a_room_the_viewer_turns_to_the_place():
    scene = boxes_scene(((0, 2, 0), (0.5, 0.5, 0.9)), ((3, 0, 0), (1, 1, 0.7)), room=True, eye=np.array([0, 0, 1.5]))
    assert spot(scene, "left", things=(0,), place=1) == pytest.approx([3, 0.78, 0], abs=0.03)
    unturned = replace(scene, frame=scene.frame._replace(room=False))
    assert spot(unturned, "left", things=(0,), place=1) == pytest.approx([2.22, 0, 0], abs=0.03)


def test_an_unknown_relation_is_refused():
    with pytest.raises(ValueError, match="relation must be"):
        spot(scene_of("table", "block", "box"), "under")
