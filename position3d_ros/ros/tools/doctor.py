"""This is the ROS half of `position3d doctor`. It only listens, as the node would, and prints its findings as JSON."""

import json
import os
import sys
import time
from collections.abc import Iterator

import rclpy
from rclpy.node import Node

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.ros.log_folder import ensure_log_folder
from position3d_ros.ros.node.inputs.cameras import UNUSABLE, Camera, CloudCamera, ImageCamera
from position3d_ros.ros.node.inputs.received import ReceivedCloud
from position3d_ros.ros.node.inputs.subscriptions import published_topics
from position3d_ros.ros.node.inputs.transforms import HAS_TF, WORLD_FRAMES, Transforms
from position3d_ros.ros.node.parameters import Settings
from position3d_ros.ros.node.refusal import Refusal

Finding = tuple[str, str, str]
_DISCOVERY, _LISTENING = 2.5, 3.0  # s
_MAX_TOPICS = 6
_LOSSY_POINTS = 50_000


def examine(node: Node, topic: str | None) -> Iterator[Finding]:
    settings = Settings(node, lambda _: None)
    transforms = Transforms(node, settings)
    _listen(node, _DISCOVERY, [])
    yield "ok", "ROS", f"{rclpy.get_rmw_implementation_identifier()}, domain {os.environ.get('ROS_DOMAIN_ID', 0)}"
    if not HAS_TF:
        yield (
            "warn",
            "TF",
            "tf2_ros is not installed, so answers stay in the cloud's frame: install ros-DISTRO-tf2-ros-py",
        )
    services = [name for name, _ in node.get_service_names_and_types() if name.endswith("/ground_object")]
    yield (
        ("ok", "node", ", ".join(services))
        if services
        else ("warn", "node", "none is ready: launch grounding.launch.py")
    )

    images = published_topics(node, "Image")
    topics = [node.resolve_topic_name(topic)] if topic else published_topics(node, "PointCloud2")
    topics = topics or [name for name in images if "depth" in name]
    if not topics:
        yield "FAIL", "topics", "nothing publishes a cloud or a depth image: start the camera, with this ROS_DOMAIN_ID"
    for name in topics[:_MAX_TOPICS]:
        camera = (
            ImageCamera(node, settings, _ignore, name, "")
            if name in images
            else CloudCamera(node, settings, _ignore, name)
        )
        _listen(node, _LISTENING, [camera])
        try:
            received = camera.current()
            yield from _cloud(camera, received, settings.now.max_points)
        except UNUSABLE as error:
            yield "FAIL", name, str(error)
        else:
            _listen(node, settings.now.transform_wait, [])
            yield from _frames(transforms, received) if HAS_TF else ()
        for subscription in camera.subscriptions:
            subscription.close()


def _cloud(camera: Camera, received: ReceivedCloud, max_points: int) -> Iterator[Finding]:
    cloud = received.decode(max_points)
    assert isinstance(cloud, PointCloud)
    cloud.check()
    size, pace = "x".join(map(str, cloud.shape[::-1])), "latched" if received.latched else f"{camera.rate():.1f} Hz"
    yield "ok", camera.topic, f"{size} points in {received.header.frame_id!r}, {pace}"
    if isinstance(camera, ImageCamera):
        yield "warn", camera.topic, "it is a depth image: name it in depth_topics, and its picture in color_topics"
    elif cloud.rgb is None:
        yield "warn", camera.topic, "it has no colour, so answers are much weaker: have the driver colour its cloud"
    if not camera.subscriptions[0].reliable and len(cloud) > _LOSSY_POINTS:
        advice = "have the driver publish reliably, or give it the Fast DDS profile (see docs/robot.md)"
        yield "warn", camera.topic, f"it is best effort, which loses large clouds: {advice}"


def _frames(transforms: Transforms, received: ReceivedCloud) -> Iterator[Finding]:
    frame = received.header.frame_id
    world = transforms.world_of(frame)
    try:
        placed = transforms.place(received, world, can_wait=True)
    except Refusal as refusal:
        yield "FAIL", "TF", f"{refusal}; publish it more often, on the camera's clock, or raise transform_wait"
        return
    if placed.up is None:
        advice = "publish the camera's pose, or set world_frame"
        yield "warn", "TF", f"nothing links {frame!r} to {', '.join(WORLD_FRAMES)}, so up is estimated: {advice}"
    else:
        yield "ok", "TF", f"{frame!r} is placed in {world!r}"


def _ignore(_: bool) -> None:
    pass


def _listen(node: Node, seconds: float, cameras: list[Camera]) -> None:
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        rclpy.spin_once(node, timeout_sec=0.1)
        for camera in cameras:
            camera.match_publishers()


if __name__ == "__main__":
    ensure_log_folder()
    rclpy.init(args=[])
    print(json.dumps(list(examine(rclpy.create_node("position3d_doctor"), next(iter(sys.argv[1:]), None)))))
