import numpy as np
import pytest

from position3d_ros import PointCloud
from position3d_ros.cloud.viewpoint import find_viewpoint
from position3d_ros.geometry.camera import look_at

UP = np.array([0.0, 0, 1])
GAZE = np.array([0.62, 0, -0.45])
OPTICAL = look_at(GAZE, UP)
FRAMES = {"optical": OPTICAL, "body": np.array([OPTICAL[2], -OPTICAL[0], -OPTICAL[1]])}


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize("organised", [True, False])
def test_a_cloud_in_a_camera_frame_is_seen_from_the_origin(tabletop, frame, organised):
    axes = FRAMES[frame]
    cloud = PointCloud((tabletop.cloud.xyz - tabletop.viewpoint) @ axes.T)
    viewer = find_viewpoint(cloud if organised else cloud.select(cloud.valid()))
    assert not viewer.position.any()
    assert viewer.has_picture == organised
    assert viewer.level_axes(axes @ UP)[0] @ axes @ [0, -1, 0] > 0.99


def test_a_moved_picture_shows_its_camera(tabletop):
    assert np.allclose(find_viewpoint(tabletop.cloud).position, tabletop.viewpoint, atol=1e-3)


@pytest.mark.parametrize("table_height", [0, 0.75])
def test_a_map_is_seen_from_above_and_from_the_scanned_side(tabletop, table_height):
    points = tabletop.cloud.select(tabletop.cloud.valid())
    viewer = find_viewpoint(PointCloud(points.xyz + table_height * UP))
    assert np.array_equal(viewer.up, UP)
    assert viewer.position[2] > table_height + 0.2
    assert viewer.level_axes(UP)[1] @ [1, 0, 0] > 0.95


def test_a_camera_that_looks_straight_down_takes_left_from_its_picture():
    x, y = np.mgrid[-0.3:0.3:0.01, -0.2:0.25:0.01].reshape(2, -1)
    viewer = find_viewpoint(PointCloud(np.column_stack([x, y, 0.7 - 0.05 * (np.hypot(x, y) < 0.08)])))
    assert np.allclose(viewer.level_axes(-UP)[0], [1, 0, 0])


def test_a_camera_above_a_large_box_is_not_taken_for_a_base_under_a_table():
    x, y = np.random.default_rng(0).uniform(-0.4, 0.4, (2, 20_000))
    depth = np.where(np.maximum(np.abs(x), np.abs(y)) < 0.35, 0.7, 0.78)
    xyz = (
        np.column_stack([x, y, np.ones_like(x)])
        * depth[:, None]
        @ look_at(np.array([0, 0.05, 1]), np.array([0, -1.0, 0]))
    )
    assert not find_viewpoint(PointCloud(xyz)).position.any()
