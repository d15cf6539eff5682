"""Images, several cameras and fusion, as far as they need no TF."""

import array

import imagecodecs
import numpy as np
from robot import xyz
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, PointCloud2
from std_msgs.msg import Header
from std_srvs.srv import Trigger

from position3d_ros import PointCloud, PosedFrame
from position3d_ros.cloud.messages.pointcloud2 import decode
from position3d_ros.geometry.poses import moved
from position3d_ros.ros.messages import cloud_message
from position3d_ros.ros.node.refusal import Status


def in_base(shot):
    return PointCloud(moved(shot.xyz, shot.pose), shot.rgb)


def test_colour_and_depth_images_serve_as_a_camera(robot, table):
    shot = table.photograph(width=320)
    frame = PosedFrame.from_cloud(PointCloud(shot.xyz, shot.rgb), np.eye(4))
    size = {"height": 240, "width": 320}
    messages = {
        "depth/image": Image(
            encoding="16UC1", step=640, data=array.array("B", (frame.depth * 1000).astype("<u2").tobytes()), **size
        ),
        "depth/camera_info": CameraInfo(k=frame.intrinsics.ravel(), **size),
        "colour": Image(encoding="bgr8", step=960, data=array.array("B", shot.rgb[..., ::-1].tobytes()), **size),
    }
    publishers = {topic: robot.node.create_publisher(type(message), topic, 1) for topic, message in messages.items()}
    topics = ["depth/image", "depth/camera_info"]

    def publish():
        header = Header(stamp=robot.stamp(), frame_id="optical")
        for topic in topics:
            messages[topic].header = header
            publishers[topic].publish(messages[topic])

    assert not robot.set(depth_topics=["depth/image"], color_topics=["colour"])
    timer = robot.node.create_timer(0.1, publish)
    robot.pause(1.5)
    assert "nothing has come on /main/colour" in robot.ask("the banana").message
    topics.append("colour")
    response = robot.ask("the yellow thing", not_before=robot.stamp())
    robot.node.destroy_timer(timer)
    assert response.header.frame_id == "optical"
    assert np.allclose(moved(np.array(xyz(response.objects[0].centroid)), shot.pose)[:2], [0.42, -0.02], atol=0.03)


def test_compressed_images_in_tenths_of_a_millimetre_serve_too(robot, table):
    shot = table.photograph(width=320)
    frame = PosedFrame.from_cloud(PointCloud(shot.xyz, shot.rgb), np.eye(4))
    depth = bytes(12) + imagecodecs.png_encode((frame.depth * 10_000).astype("u2"))
    messages = {
        "packed/image/compressedDepth": CompressedImage(
            format="16UC1; compressedDepth png", data=array.array("B", depth)
        ),
        "packed/camera_info": CameraInfo(k=frame.intrinsics.ravel(), height=240, width=320),
        "picture/compressed": CompressedImage(
            format="rgb8; jpeg compressed bgr8", data=array.array("B", imagecodecs.jpeg_encode(shot.rgb))
        ),
    }
    publishers = {topic: robot.node.create_publisher(type(message), topic, 1) for topic, message in messages.items()}

    def publish():
        header = Header(stamp=robot.stamp(), frame_id="optical")
        for topic, message in messages.items():
            message.header = header
            publishers[topic].publish(message)

    timer = robot.node.create_timer(0.1, publish)
    assert not robot.set(depth_topics=["packed/image/compressedDepth"], color_topics=["absent|picture/compressed"])
    unscaled = robot.ask("the red mug", not_before=robot.stamp())
    assert not robot.set(depth_scale=0.0001)
    response = robot.ask("the red mug", not_before=robot.stamp())
    robot.node.destroy_timer(timer)
    assert not unscaled.success and "depth_scale" in unscaled.message
    assert np.allclose(moved(np.array(xyz(response.objects[0].centroid)), shot.pose)[:2], [0.58, 0.2], atol=0.03)


def test_two_cameras_are_fused_cleared_aged_and_reset(robot, table):
    assert not robot.set(fuse=True, cloud_topics=["points", "other"], max_cloud_age=1.5)
    other, views = (
        robot.node.create_publisher(PointCloud2, "other", 1),
        ({"aim": (0.42, 0.5, 0)}, {"aim": (0.45, -0.2, 0)}),
    )
    message = cloud_message(in_base(table.photograph(width=400, **views[1])), Header(frame_id="camera"))

    def publish():
        message.header.stamp = robot.stamp()
        other.publish(message)

    timer = robot.node.create_timer(0.2, publish)
    robot.stream([in_base(table.photograph(width=400, **views[0]))], 5)
    robot.pause(1.5)
    assert robot.ask("the mug", not_before=robot.stamp()).success
    (banana,) = robot.ask("the banana").objects
    del table.things["red mug"]
    robot.stream([in_base(table.photograph(width=400, **views[0]))], 5)
    assert robot.ask("the mug", not_before=robot.stamp()).status == Status.NOT_FOUND

    robot.node.destroy_timer(timer)
    robot.pause(2)
    remembered = robot.ask("the banana")
    assert remembered.objects[0].id == banana.id and "one camera is left out" in remembered.message
    assert remembered.objects[0].last_seen.sec < remembered.header.stamp.sec
    assert not robot.set(max_object_age=1)
    stale = robot.ask("the banana")
    assert stale.status == Status.STALE_CLOUD and "look at it again" in stale.message
    assert robot.call(Trigger, "reset").success
    assert robot.ask("the banana").status == Status.NOT_FOUND


def test_the_robots_body_and_the_workspace_apply_to_one_camera_too(robot, table):
    cloud = in_base(table.photograph(width=320))
    assert not robot.set(robot_volumes=["box camera 0.35 -0.12 0.01 0.48 0.1 0.1"], robot_padding=0.0)
    assert robot.ask_about(cloud, "the banana").status == Status.NOT_FOUND
    assert not robot.set(robot_volumes=[""], workspace=[0.0, -0.5, -0.1, 1.0, 0.11, 1.0], workspace_frame="camera")
    assert robot.ask_about(cloud, "the banana").success
    assert robot.ask_about(cloud, "the red mug").status == Status.NOT_FOUND
    for values in ({"robot_volumes": ["sphere hand 0.1"]}, {"robot_volumes": [""], "world_frame": "hand"}):
        assert not robot.set(**values)
        response = robot.ask_about(cloud, "the banana")
        assert (
            response.status == Status.TRANSFORM_FAILED
            and "'hand'" in response.message
            and "'camera'" in response.message
        )


def test_the_scene_comes_without_the_target(robot, table):
    cloud, heard = in_base(table.photograph(width=320)), robot.listen(PointCloud2, "scene_cloud", 1)
    robot.pause(0.5)
    response = robot.ask_about(cloud, "the mug", with_scene=True, with_clouds=True, dry_run=True)
    (found,), rest = response.objects, decode(response.scene).xyz
    assert not heard
    assert found.supported and np.allclose(found.support, [0, 0, 1, 0], atol=0.015)
    assert len(rest) + found.cloud.width > 0.99 * cloud.valid().sum()
    assert np.sum((np.linalg.norm(rest[:, :2] - [0.58, 0.2], axis=1) < 0.05) & (rest[:, 2] > 0.015)) == 0
    robot.ask_about(cloud, "the mug")
    robot.until(lambda: heard)
    assert np.array_equal(decode(heard[0]).xyz, rest)
    robot.until(lambda: robot.centroids and min(len(robot.markers), len(robot.clouds)) >= 2)
    robot.node.destroy_subscription(next(own for own in robot.node.subscriptions if "scene_cloud" in own.topic_name))
