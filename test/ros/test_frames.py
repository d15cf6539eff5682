"""With tf2."""

import re

import numpy as np
import pytest
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PointStamped, Quaternion, Transform, TransformStamped, Vector3
from rclpy.time import Time
from robot import xyz
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from position3d_ros import PointCloud
from position3d_ros.cloud.messages.pointcloud2 import decode
from position3d_ros.data.samples import EYE, Tabletop
from position3d_ros.geometry.boxes import yaw_rotation
from position3d_ros.geometry.poses import moved, pose_of
from position3d_ros.ros.messages import box_of, cloud_message
from position3d_ros.ros.node.refusal import Status
from position3d_ros.ros.tools.harness import LATCHED

tf2_ros = pytest.importorskip("tf2_ros", reason="needs tf2_ros, from a system install of ROS 2")
MUG, BOWL, BANANA = [0.58, 0.2], [0.6, 0.0], [0.42, -0.02]


def link(parent, child, pose, stamp):
    x, y, z = pose[:3, 3].tolist()
    rotation = Quaternion(**dict(zip("xyzw", Rotation.from_matrix(pose[:3, :3]).as_quat().tolist(), strict=True)))
    transform = Transform(translation=Vector3(x=x, y=y, z=z), rotation=rotation)
    return TransformStamped(header=Header(stamp=stamp, frame_id=parent), child_frame_id=child, transform=transform)


class Arm:
    """Publishes `poses` under odom at 50 Hz, and a camera of the test's own name."""

    def __init__(self, robot, table, name):
        self.robot, self.table, self.name, self.poses = robot, table, name, {}
        # As on a robot, transforms do not share a participant with the camera, whose clouds would overwrite them.
        self.context = rclpy.Context()
        self.context.init()
        self.node = rclpy.create_node("joints", context=self.context)
        self.broadcaster = tf2_ros.TransformBroadcaster(self.node)
        self.timer = robot.node.create_timer(0.02, self.send)

    def send(self):
        poses = {child: pose() if callable(pose) else pose for child, pose in self.poses.items()}
        self.broadcaster.sendTransform([link("odom", child, pose, self.robot.stamp()) for child, pose in poses.items()])

    def look(self, seconds=0.0, **view):
        """Swing the camera there, blind, in so many seconds."""
        shot = self.table.photograph(width=400, **view)
        self.robot.stream([])
        start = self.poses.get(self.name, shot.pose)
        turn = Rotation.from_matrix(shot.pose[:3, :3] @ start[:3, :3].T).as_rotvec()
        for part in np.linspace(0, 1, round(seconds / 0.02) + 2)[1:]:
            rotation = Rotation.from_rotvec(part * turn).as_matrix() @ start[:3, :3]
            self.poses[self.name] = pose_of(rotation, start[:3, 3] + part * (shot.eye - start[:3, 3]))
            self.robot.pause(0.02)
        self.robot.pause(0.3)
        # A live camera never sends the same bytes twice in a row.
        self.message, other = (
            cloud_message(PointCloud(shot.xyz, shot.rgb ^ np.uint8(bit)), Header(frame_id=self.name)) for bit in (0, 1)
        )
        self.robot.stream([self.message, other], 10)

    def ask(self, text, **fields):
        return self.robot.ask(text, **{"not_before": self.robot.stamp(), "target_frame": "odom"} | fields)


@pytest.fixture
def arm(robot, table, request):
    arm = Arm(robot, table, re.sub(r"\W", "_", request.node.name[5:]))
    robot.until(arm.broadcaster.pub_tf.get_subscription_count)
    robot.pause(0.5)
    yield arm
    robot.node.destroy_timer(arm.timer)
    arm.node.destroy_node()
    arm.context.shutdown()


def place(response):
    return xyz(response.objects[0].pose.position)[:2]


def test_an_answer_in_another_frame_is_upright_there_and_has_a_frame(arm, robot):
    buffer = tf2_ros.Buffer()
    listener = tf2_ros.TransformListener(buffer, robot.node)
    arm.look()
    response = arm.ask("the banana", with_clouds=True)
    (found,) = response.objects
    assert response.header.frame_id == found.cloud.header.frame_id == "odom"
    for point in (xyz(found.centroid), xyz(found.pose.position), decode(found.cloud).xyz.mean(0)):
        assert np.allclose(point[:2], BANANA, atol=0.03)
    assert np.allclose(box_of(found).rotation[:, 2], [0, 0, 1], atol=1e-6)  # from TF, with no world_frame set
    robot.until(lambda: buffer.can_transform("odom", "main/grounded_object", Time()))
    sent = buffer.lookup_transform("odom", "main/grounded_object", Time())
    assert np.allclose(xyz(sent.transform.translation), xyz(found.pose.position))
    arm.ask("the scissors")
    last = buffer.lookup_transform("odom", "main/grounded_object", Time()).header.stamp
    robot.pause(0.5)
    assert buffer.lookup_transform("odom", "main/grounded_object", Time()).header.stamp == last
    listener.unregister()


def test_destinations_and_lists_arrive_in_the_target_frame_and_a_non_request_stops_the_frame(arm, robot):
    def in_odom(*points):
        return moved(np.array([xyz(point) for point in points]), arm.poses["base"])

    def last_sent():
        robot.pause(0.5)
        return Time.from_msg(buffer.lookup_transform("odom", "main/grounded_object", Time()).header.stamp)

    assert not robot.set(max_object_age=1000)
    buffer = tf2_ros.Buffer()
    listener = tf2_ros.TransformListener(buffer, robot.node)
    arm.poses["base"] = pose_of(yaw_rotation(1.0), [1, 2, 3])
    arm.table.things["orange ball"] = Tabletop().things["orange ball"]
    arm.look()
    response = arm.ask("put the ball in the bowl", target_frame="base")
    destination = response.destination
    assert (response.header.frame_id, destination.status) == ("base", destination.FOUND), response.message
    position, bowl = in_odom(destination.position, destination.object.centroid)
    assert np.allclose(position, [*BOWL, 0.02], atol=0.04) and np.allclose(bowl[:2], BOWL, atol=0.03)
    robot.until(lambda: robot.destinations)
    assert robot.destinations == [PointStamped(header=response.header, point=destination.position)]

    listed = robot.list_objects(labels=["mug", "bowl", "banana", "ball"], target_frame="base")
    assert listed.success and listed.header.frame_id == "base"
    by_label = {found.label: found for found in listed.objects}
    for label, expected in (("mug", MUG), ("bowl", BOWL), ("banana", BANANA)):
        points = in_odom(by_label[label].centroid, by_label[label].pose.position)
        assert np.allclose(points[:, :2], expected, atol=0.03), label

    robot.until(lambda: buffer.can_transform("odom", "main/grounded_object", Time()))
    assert last_sent() < last_sent()
    assert not arm.ask("stop").success
    assert last_sent() == last_sent()
    listener.unregister()


def test_a_careless_transform_does_not_tip_the_scene(arm):
    arm.look()
    up, arm.poses[arm.name] = arm.poses[arm.name][2, :3], np.eye(4)
    arm.robot.pause(0.2)
    assert box_of(arm.ask("the banana").objects[0]).rotation[:, 2] @ up > 0.99


def test_the_stamp_counts_and_a_late_transform_is_waited_for(arm, robot):
    assert not robot.set(transform_wait=30, max_cloud_age=30)
    arm.look()
    robot.stream([])
    arm.timer.cancel()
    robot.pause(0.1)
    stamp = robot.publish(arm.message)
    call = robot.send("the banana", not_before=stamp, target_frame="odom")
    robot.pause(0.7)
    assert not call.done()
    pose = arm.poses[arm.name]
    arm.broadcaster.sendTransform(
        [link("odom", arm.name, pose, stamp), link("odom", arm.name, np.eye(4), robot.stamp())]
    )
    assert np.allclose(place(robot.wait(call)), BANANA, atol=0.03)


def test_a_latched_map_takes_the_latest_transform(arm, robot):
    robot.start_camera(LATCHED)
    arm.look()
    robot.stream([])
    robot.publish(arm.message, age=500)
    robot.pause(0.7)
    assert np.allclose(place(robot.ask("the banana", target_frame="odom")), BANANA, atol=0.03)


def shift(arm, x):
    """Carry the camera that far in a second."""
    start = arm.poses[arm.name]
    for part in np.linspace(0, x, 25):
        arm.poses[arm.name] = pose_of(np.eye(3), [part, 0, 0]) @ start
        arm.robot.pause(0.04)
    arm.robot.pause(0.4)


def test_a_view_that_was_published_once_stays_where_it_was_taken(arm, robot):
    robot.start_camera(LATCHED)
    arm.look()
    robot.stream([])
    robot.publish(arm.message)
    shift(arm, 0.3)
    assert np.allclose(place(robot.ask("the banana", target_frame="odom")), BANANA, atol=0.03)


@pytest.mark.parametrize("fuse", [False, True])
def test_a_camera_that_moves_and_repeats_its_bytes_is_stale(arm, robot, fuse):
    assert not robot.set(fuse=fuse)
    arm.look()
    robot.stream([arm.message], 10)
    assert arm.ask("the banana").success
    shift(arm, 0.1)
    response = arm.ask("the banana")
    assert response.status == Status.STALE_CLOUD and "same data" in response.message
    heard = robot.listen(DiagnosticArray, "/diagnostics", 10)
    robot.until(lambda: any(array.status[1].message == response.message for array in heard))
    arm.look(eye=np.add(EYE, [0.1, 0, 0]))
    assert np.allclose(place(arm.ask("the banana")), BANANA, atol=0.03)


def test_the_frame_follows_its_object_and_stops_when_that_is_gone(arm, robot):
    assert not robot.set(max_object_age=1000, encode_ahead=False)
    heard = robot.listen(tf2_ros.TFMessage, "/tf", 100)

    def sent(seconds=0.6):
        heard.clear()
        robot.pause(seconds)
        own = [link for message in heard for link in message.transforms if link.child_frame_id.endswith("_object")]
        return xyz(own[-1].transform.translation)[:2] if own else None

    arm.look()
    assert arm.ask("the mug").success and np.allclose(sent(), MUG, atol=0.03)
    arm.table.put("red mug", 0.68, 0.2)
    arm.look()
    robot.until(lambda: np.allclose(sent() or 0, [0.68, 0.2], atol=0.03))
    del arm.table.things["red mug"]
    arm.look()
    robot.until(lambda: sent() is None)
    arm.look(aim=(0.5, -0.35, 0))
    assert arm.ask("the bowl").objects[0].truncated and sent() is None
    robot.node.destroy_subscription([own for own in robot.node.subscriptions if own.topic_name == "/tf"][-1])


@pytest.mark.parametrize("fuse", [True, False], ids=["fused", "a latched map"])
def test_the_scene_cloud_has_its_origin_on_the_robot(arm, robot, fuse):
    assert not robot.set(fuse=fuse, world_frame="odom", viewpoint_frame="base")
    arm.poses["base"], heard = pose_of(np.eye(3), [0.1, 0, 0]), robot.listen(PointCloud2, "scene_cloud", 1)
    arm.look()
    if not fuse:
        robot.stream([])
        robot.start_camera(LATCHED)
        view = PointCloud.from_raw(decode(arm.message))
        world = view.replaced(xyz=moved(view.xyz, arm.poses[arm.name])).select(view.valid())
        robot.publish(cloud_message(world, Header(frame_id="odom")))
    response = arm.ask("the banana", with_scene=True)
    robot.until(lambda: heard)
    frame = heard[0].header.frame_id
    assert frame == (arm.name if fuse else "base")
    assert np.allclose(moved(decode(heard[0]).xyz, arm.poses[frame]), decode(response.scene).xyz, atol=1e-4)
    robot.node.destroy_subscription(next(own for own in robot.node.subscriptions if "scene_cloud" in own.topic_name))


def test_left_is_the_viewpoint_frames(arm, robot):
    arm.table.put("twin", 0.58, -0.19, like="red mug")
    arm.poses["base"] = np.eye(4)
    arm.look(eye=(1.25, 0, 0.5), aim=(0.55, 0, 0))
    assert np.allclose(place(arm.ask("the mug on the left")), [0.58, -0.19], atol=0.03)
    assert not robot.set(viewpoint_frame="base")
    assert np.allclose(place(arm.ask("the mug on the left")), MUG, atol=0.03)


def test_a_wrist_camera_builds_a_map_without_the_hand(arm, robot):
    arm.table.put("hand", 0.8, -0.1, like="red mug")
    arm.poses |= {"palm": pose_of(np.eye(3), [0.8, -0.1, 0]), "wrist": pose_of(np.eye(3), [0.8, -0.1, 0.3])}
    assert not robot.set(fuse=True, world_frame="odom", robot_volumes=["capsule palm wrist 0.08"])
    arm.look()
    first = arm.ask("the mug", target_frame="")
    assert first.header.frame_id == "odom" and np.allclose(place(first), MUG, atol=0.03)
    arm.look(1.0, eye=np.add(EYE, [0.1, -0.1, 0]), aim=(0.5, -0.5, 0))
    assert arm.ask("the mug").objects[0].id == first.objects[0].id

    still = arm.poses[arm.name]
    arm.poses[arm.name] = lambda: (
        pose_of(yaw_rotation(robot.node.get_clock().now().nanoseconds / 1e9), [0, 0, 0]) @ still
    )
    robot.pause(0.5)
    moving = arm.ask("the mug")
    assert moving.status == Status.STALE_CLOUD and "too fast" in moving.message
    arm.poses[arm.name] = still  # a jump, after which the map holds only this view
    robot.pause(0.5)
    assert arm.ask("the mug").status == Status.NOT_FOUND
