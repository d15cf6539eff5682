import numpy as np
import pytest

from position3d_ros import GroundedObject, PointCloud, PosedFrame, Result, Status
from position3d_ros.data.dataset import LabelledScene
from position3d_ros.evaluation.stability import Jittered, with_jitter


def test_noise_is_seeded_and_lies_along_the_line_of_sight():
    depth, intrinsics = np.ones((60, 80), np.float32), np.array([[40.0, 0, 40], [0, 40, 30], [0, 0, 1]])
    depth[0] = 0
    eye = np.array([1.0, 2, 3])
    cloud = PointCloud(PointCloud.from_depth(depth, intrinsics).xyz + eye)
    frame = PosedFrame(np.zeros((60, 80, 3), np.uint8), depth, intrinsics, np.eye(4))
    scene = LabelledScene("wall", cloud, np.zeros((60, 80), int), [], [], frames=[frame])
    noisy, again = (with_jitter(scene, eye, 0.001) for _ in range(2))
    assert np.array_equal(noisy.cloud.xyz, again.cloud.xyz, equal_nan=True)
    assert np.array_equal(noisy.cloud.valid(), cloud.valid()) and not noisy.frames[0].depth[0].any()
    rays, steps = cloud.xyz[1:] - eye, (noisy.cloud.xyz - cloud.xyz)[1:]
    assert np.abs(np.cross(rays, steps)).max() < 1e-5
    for lengths in (np.linalg.norm(steps, axis=2), (noisy.frames[0].depth[1:] - 1) * np.linalg.norm(rays, axis=2)):
        assert np.sqrt(np.mean(lengths**2)) == pytest.approx(0.001, rel=0.05)


@pytest.mark.parametrize(
    ("before", "after", "shift"), [([0], [0.02], 0.02), ([0, 1], [1.01, 0], 0.01), ([0], [0, 1], 1), ([0], [], None)]
)
def test_the_shift_ignores_the_order_of_objects(before, after, shift):
    def result(xs):
        objects = [GroundedObject(0, 1, None, np.array([x, 0, 0]), None, False) for x in xs]
        return Result(Status.FOUND if xs else Status.NOT_FOUND, objects, [], "", ())

    assert Jittered.of(result(before), result(after)).shift == pytest.approx(shift)
