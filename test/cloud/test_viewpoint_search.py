import numpy as np
import pytest

from position3d_ros import PointCloud
from position3d_ros.cloud.viewpoint import find_viewpoint
from position3d_ros.geometry.camera import look_at
from position3d_ros.geometry.neighbours import unit

UP = np.array([0.0, 0, 1])
AXES = {
    "z up": np.eye(3),
    "y up": np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]]),
    "optical": look_at(np.array([0.62, 0, -0.45]), UP),
}


@pytest.mark.parametrize("frame", AXES)
@pytest.mark.parametrize("shift", [(-2.8, 2.8, 0.7), (0, -40, -3), (512345, 5412345, 300)])
def test_a_cloud_far_from_its_origin_is_seen_from_near_its_camera(tabletop, frame, shift):
    axes, xyz = AXES[frame], tabletop.cloud.select(tabletop.cloud.valid()).xyz.astype(float)
    viewer = find_viewpoint(PointCloud(xyz @ axes.T + shift))
    middle = np.median(xyz, axis=0)
    guessed, true = (viewer.position - shift) @ axes - middle, tabletop.viewpoint - middle
    assert unit(guessed) @ unit(true) > 0.95
    assert 0.5 < np.linalg.norm(guessed) / np.linalg.norm(true) < 2
    assert np.array_equal(viewer.up, UP) if frame == "z up" else viewer.up is None
