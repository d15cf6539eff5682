import numpy as np

from position3d_ros.data.dataset import read_scene
from position3d_ros.geometry.voxels import overlap
from position3d_ros.segmentation.box_fitting import resting_box
from position3d_ros.segmentation.superpoints import SuperpointConfig, point_superpoints
from position3d_ros.segmentation.surface import SurfaceConfig


def test_superpoints_keep_to_one_object(plain):
    scene = read_scene(plain, "scene000000")
    index = point_superpoints(
        scene.cloud.xyz - scene.cloud.viewpoint, scene.cloud.rgb, SuperpointConfig(SurfaceConfig(0.01))
    )
    shared = overlap(index, scene.instance, index.max() + 1, len(scene.instances))
    assert len(scene.instances) <= len(shared) < 300
    assert shared.sum(1).all()
    assert shared.max(1).sum() > 0.97 * shared.sum()


def test_a_box_reaches_down_to_its_support():
    table = np.mgrid[-0.3:0.3:0.02, -0.3:0.3:0.02, 0:1].reshape(3, -1).T + np.array([0, 0, 0.7])
    lid = np.mgrid[0:0.1:0.01, 0:0.05:0.01, 0.76:0.8:0.01].reshape(3, -1).T
    box = resting_box(np.vstack([table, lid]), np.eye(3), None, lid)
    assert np.isclose(box.center[2] - box.size[2] / 2, 0.7)
