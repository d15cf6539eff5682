import numpy as np
import pytest

from position3d_ros import CloudError, PointCloud

POINTS = np.random.default_rng(0).uniform(0.5, 1.5, (500, 3))
K = [[2, 0, 1], [0, 4, 0], [0, 0, 1]]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((POINTS[:, :2],), r"shape \[N, 3\]"),
        ((POINTS, POINTS), "uint8"),
        ((POINTS, np.zeros((3, 3), np.uint8)), "rgb has shape"),
        ((POINTS, None, (0, 0, 0)), "direction"),
        ((POINTS, None, None, (0, np.nan, 0)), "viewpoint must be three finite"),
        ((POINTS[:0],), "empty"),
        ((POINTS * np.nan,), "NaN"),
        ((POINTS * 0,), "zero"),
        ((POINTS[:5],), "only 5"),
        ((POINTS * 1000,), r"extent is \d+ m.*millimetres"),
        ((POINTS / 1000,), "extent is only"),
    ],
)
def test_bad_clouds_name_the_cause(arguments, cause):
    with pytest.raises(CloudError, match=cause):
        PointCloud(*arguments).check()


def test_a_few_wild_points_do_not_condemn_a_cloud():
    cloud = PointCloud(np.vstack([POINTS, [[65, 0, 0], [np.inf, 0, 0], [3e38, 1, 1]]]))
    cloud.check()
    assert cloud.valid()[-3:].tolist() == [True, False, False]


@pytest.mark.parametrize(
    "depth", [np.array([[2000, 0], [65535, 1000]], np.uint16), np.array([[2, np.nan], [np.inf, 1]])]
)
def test_depth_images(depth):
    cloud = PointCloud.from_depth(depth, K)
    assert cloud.valid().tolist() == [True, False, False, True]
    assert np.allclose(cloud.xyz[[0, 1], [0, 1]], [[-1, 0, 2], [0, 0.25, 1]])


def test_bad_intrinsics():
    with pytest.raises(CloudError, match="intrinsics"):
        PointCloud.from_depth(np.ones((2, 2)), np.zeros(9))
