from functools import cache

import numpy as np
import open3d as o3d
import pytest
from hypothesis import given
from scipy.spatial import KDTree
from support import random_rotation, rngs

from position3d_ros import Bounds, CloudError, Fusion, FusionConfig, PointCloud, PosedFrame, Volume
from position3d_ros.cloud.fusion.voxel_map import Fused
from position3d_ros.data.samples import EYE, Tabletop
from position3d_ros.geometry.poses import moved, pose_of

BEHIND, SIDE = (1.3, 0.1, 0.5), (0.55, -0.65, 0.5)
BOTTLE = Volume.between([0.74, 0.06, 0.015], [0.86, 0.18, 0.4])


@cache
def shot(eye=EYE, without="", aim=(0.62, 0, 0.05)):
    table = Tabletop()
    table.things.pop(without, None)
    return table.photograph(eye, aim, width=320)


def posed(*arguments, **options):
    frame = shot(*arguments, **options)
    return PosedFrame.from_cloud(PointCloud(frame.xyz, frame.rgb), frame.pose)


def fused(*frames, **config):
    fusion = Fusion(FusionConfig(**config))
    assert [fusion.add(frame, 10.0 * i) for i, frame in enumerate(frames)] == [Fused.ADDED] * len(frames)
    return fusion


def test_a_frame_is_downsampled_as_open3d_does_it():
    frame = posed()
    xyz, rgb = frame.points(FusionConfig.max_range)
    points = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(xyz.astype(float)))
    points.colors = o3d.utility.Vector3dVector(rgb.astype(float))
    expected, cloud = points.voxel_down_sample(0.01), fused(frame, voxel_size=0.01).map().cloud
    distances, twins = KDTree(moved(np.asarray(expected.points), frame.pose)).query(cloud.xyz)
    assert len(cloud) == len(expected.points) and distances.max() < 1e-6
    assert np.array_equal(cloud.rgb, np.rint(expected.colors)[twins])


def test_a_frame_that_lies_outside_the_workspace_adds_nothing():
    fusion = Fusion()
    fusion.add(posed(), 0.0, bounds=Bounds(Volume.between([9, 9, 9], [10, 10, 10])))
    assert len(fusion.map().cloud) == 0


def count_in(volume, fusion):
    return volume.contains(fusion.map().cloud.xyz).sum()


@pytest.mark.parametrize("form", ["organised", "body frame", "loose", "loose in a body frame", "no colour"])
def test_any_camera_cloud_gives_its_frame_back(form):
    frame = shot()
    body = pose_of([[0, 0, 1], [-1, 0, 0], [0, -1, 0]], [0, 0, 0]) if "body" in form else np.eye(4)
    cloud = PointCloud(moved(frame.xyz, body), None if form == "no colour" else frame.rgb)
    cloud = cloud.select(cloud.valid()) if "loose" in form else cloud
    world = fused(PosedFrame.from_cloud(cloud, frame.pose @ np.linalg.inv(body))).map().cloud
    truth = moved(frame.xyz[np.isfinite(frame.xyz[..., 0])], frame.pose)
    assert np.percentile(KDTree(truth).query(world.xyz)[0], 95) < 0.005
    assert np.percentile(KDTree(world.xyz).query(truth)[0], 95) < 0.01
    assert (world.rgb is None) == (form == "no colour")


def test_views_add_up_and_repeats_do_not():
    one, two = fused(posed()), fused(posed(), posed(BEHIND))
    assert count_in(BOTTLE, two) > 1.4 * count_in(BOTTLE, one)
    again = fused(*[posed(), posed(BEHIND)] * 4).map()
    assert len(again.cloud) < 1.02 * len(two.map().cloud)
    assert len(again.frames) == 2


def test_one_frame_clears_what_was_taken_from_all_sides():
    fusion = fused(posed(BEHIND), posed(SIDE), posed())
    before = fusion.map()
    fusion.add(posed(without="green bottle"), 30)
    assert count_in(BOTTLE, fusion) < 0.01 * BOTTLE.contains(before.cloud.xyz).sum()


def test_what_is_out_of_view_stays_and_ages():
    world = fused(posed(), posed(aim=(0.4, -0.6, 0))).map()
    assert world.last_seen(world.cloud.xyz[BOTTLE.contains(world.cloud.xyz)]) == 0
    assert world.last_seen(world.cloud.xyz[-100:]) == 10
    assert world.last_seen(np.array([[9.0, 9, 9]])) == -np.inf


def test_memory_is_bounded():
    world = fused(posed(), posed(SIDE), posed(BEHIND), max_voxels=20_000, max_keyframes=2).map()
    assert (len(world.cloud), len(world.frames), world.stamps.min()) == (20_000, 2, 20)


def test_the_workspace_and_the_robot_are_left_out():
    workspace, arm = (
        Volume.between([0.3, -0.3, -0.1], [0.9, 0.3, 0.5]),
        Volume.capsule([0.8, 0.12, 0], [0.8, 0.12, 0.4], 0.07),
    )
    fusion = Fusion()
    fusion.add(posed(), 0, bounds=Bounds(workspace, [arm]))
    xyz = fusion.map().cloud.xyz
    assert len(xyz) > 5000 and workspace.contains(xyz, 1e-4).all() and count_in(BOTTLE, fusion) == 0


def test_fast_motion_is_skipped_and_a_jump_starts_over():
    fusion, frame = fused(posed(BEHIND), posed()), posed()

    def shifted(y):
        return PosedFrame(frame.rgb, frame.depth, frame.intrinsics, pose_of(np.eye(3), [0, y, 0]) @ frame.pose)

    assert fusion.add(shifted(0.06), 10.1) is Fused.TOO_FAST
    assert fusion.map().stamps.max() == 10
    fusion.move(shifted(0.36).pose, 10.13)
    assert fusion.add(shifted(0.36), 10.3) is Fused.STARTED_OVER
    assert set(fusion.map().stamps) == {10.3}
    assert fusion.add(shifted(0.36), 2.0) is Fused.STARTED_OVER  # a bag loops
    fusion.reset()
    with pytest.raises(CloudError, match="no frame"):
        fusion.map()


@pytest.mark.parametrize("rise", [-0.1, 0.1])
def test_a_pose_that_the_view_contradicts_starts_over(rise):
    frame = posed()
    wrong = PosedFrame(frame.rgb, frame.depth, frame.intrinsics, pose_of(np.eye(3), [0, 0, rise]) @ frame.pose)
    assert fused(frame).add(wrong, 100) is Fused.STARTED_OVER


def test_a_pose_that_a_file_has_rounded_is_no_motion():
    frame = posed()
    assert Fusion().add(PosedFrame(frame.rgb, frame.depth, frame.intrinsics, frame.pose.round(3)), 0) is Fused.ADDED


def test_two_cameras_are_no_jump():
    fusion = Fusion()
    outcomes = {fusion.add(posed(eye), i / 30, name) for i in range(2) for name, eye in (("a", EYE), ("b", BEHIND))}
    assert outcomes == {Fused.ADDED}
    assert np.allclose(fusion.map().cloud.viewpoint, EYE)


@given(rngs)
def test_a_capsule_holds_what_is_near_its_axis(rng):
    start, end, xyz, pose = (
        *rng.normal(size=(2, 3)),
        rng.normal(size=(200, 3)),
        pose_of(random_rotation(rng), [1, 2, 3]),
    )
    along = ((xyz - start) @ (end - start) / np.sum((end - start) ** 2)).clip(0, 1)
    near = np.linalg.norm(start + along[:, None] * (end - start) - xyz, axis=1) < 0.8
    assert np.array_equal(Volume.capsule(start, end, 0.8).moved(pose).contains(moved(xyz, pose)), near)
