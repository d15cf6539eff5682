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


@pytest.mark.parametrize(
    ("scale", "cause"), [(0, "positive"), (-1, "positive"), (np.nan, "positive"), (5000, "0.0002")]
)
def test_a_nonsense_depth_scale_is_refused(scale, cause):
    with pytest.raises(CloudError, match=cause):
        PointCloud.from_depth(np.full((2, 2), 4000, np.uint16), K, depth_scale=scale)


@pytest.mark.parametrize("intrinsics", [[[50, 0, 19.5], [0, 50, 14.5]], [[200, 0, 79.5], [0, 200, 59.5]]])
def test_a_larger_picture_is_reduced_whichever_intrinsics_are_given(intrinsics):
    rgb = np.dstack([*np.indices((120, 160)), np.zeros((120, 160))]).astype(np.uint8)
    cloud = PointCloud.from_depth(np.ones((30, 40)), [*intrinsics, [0, 0, 1]], rgb)
    assert np.allclose(cloud.xyz[10, 30], [0.21, -0.09, 1])
    assert np.allclose(cloud.rgb[10, 30], [41.5, 121.5, 0], atol=1)
    with pytest.raises(CloudError, match="not aligned"):
        PointCloud.from_depth(np.ones((30, 30)), K, rgb)


def view_against(far):
    """A table that fills the lower third of a wide picture, and the depth `far` everywhere else."""
    rows = np.indices((90, 120))[0]
    depth = np.where(rows >= 60, 25 / (rows - 30.5), far)
    return PointCloud.from_depth(np.ones((90, 120)), [[60, 0, 60], [0, 60, 45], [0, 0, 1]]).xyz * depth[..., None]


@pytest.mark.parametrize(("far", "shift"), [(10, 0), (25, 0), (65.535, 0), (100, 5000), (1000, 0), (1000, 200)])
def test_a_far_background_is_ignored(far, shift):
    xyz = view_against(far) + shift
    for cloud in (PointCloud(xyz), PointCloud(xyz.reshape(-1, 3))):
        cloud.check()
        assert np.array_equal(cloud.valid(), np.arange(90 * 120) >= 60 * 120)
    assert np.isfinite(xyz).all()


@pytest.mark.parametrize("units", [100, 1000])
def test_other_units_are_not_taken_for_a_background(tabletop, units):
    xyz = units * (tabletop.cloud.xyz - tabletop.cloud.xyz[tabletop.masks["red mug"]].mean(0))
    with pytest.raises(CloudError, match=r"extent.*--scale.*depth_scale"):
        PointCloud(xyz).check()


def test_a_laser_scan_that_thins_out_is_kept_whole():
    rng = np.random.default_rng(0)
    ranges, angles = 1 / rng.uniform(1 / 45, 1, 5000), rng.uniform(0, 2 * np.pi, 5000)
    assert PointCloud(np.column_stack([ranges * np.cos(angles), ranges * np.sin(angles), 0 * ranges - 1])).valid().all()


def test_a_distant_part_of_a_map_is_not_dropped():
    assert PointCloud(np.vstack([POINTS, POINTS + 50])).valid().all()


@pytest.mark.parametrize("stored", [np.float32, np.float64])
def test_coordinates_that_float32_has_rounded_are_refused(stored):
    utm = POINTS + np.array([512345, 5412345, 300])
    PointCloud(utm).check()
    with pytest.raises(CloudError, match=r"float32 has a precision of only 0\.5 m"):
        PointCloud(utm.astype(np.float32).astype(stored)).check()
