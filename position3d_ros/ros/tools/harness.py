"""The test harness plays a camera and a client in a namespace, to exercise the real node over DDS."""

import contextlib
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

import rclpy
from ament_index_python.packages import get_package_prefix
from builtin_interfaces.msg import Time
from rclpy.duration import Duration
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.task import Future
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.ros.messages import cloud_message
from position3d_ros.ros.node.parameters import TOPIC
from position3d_ros.srv import GroundObject

EXECUTABLES = Path(get_package_prefix("position3d_ros")) / "lib" / "position3d_ros"
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
RELIABLE = QoSProfile(depth=1)
PATIENCE = 240.0  # s
FRAME = "camera"


@contextlib.contextmanager
def grounding_node(
    namespace: str, *parameters: str, log_level: str = "info", **options: Any
) -> Iterator[subprocess.Popen]:
    """Run the node in a process of its own. `parameters` are NAME:=VALUE, and `options` go to Popen."""
    arguments = ["--ros-args", "-r", f"__ns:=/{namespace}", "--log-level", log_level]
    arguments += [word for parameter in parameters for word in ("-p", parameter)]
    with subprocess.Popen([EXECUTABLES / "grounding_node", *arguments], **options) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)
            try:
                process.wait(60)
            finally:
                process.kill()


class Harness:
    """Entering it waits for the node. Given the node's `process`, it stops waiting when that ends."""

    def __init__(self, namespace: str, process: subprocess.Popen | None = None) -> None:
        self._process, self.context = process, rclpy.Context()
        self.context.init()
        self.node = rclpy.create_node("harness", namespace=namespace, context=self.context)
        self.executor = SingleThreadedExecutor(context=self.context)
        self.executor.add_node(self.node)
        self.client = self.new_client()
        self.camera: Any = None
        self._qos, self._timer = None, None
        self.published = 0

    def __enter__(self) -> "Harness":
        self.until(self.client.service_is_ready)
        self.pause(1)  # for discovery in the other direction
        return self

    def __exit__(self, *_: object) -> None:
        self.executor.shutdown()
        self.node.destroy_node()
        self.context.shutdown()

    def new_client(self) -> Any:
        return self.node.create_client(GroundObject, "ground_object", qos_profile=QoSProfile(depth=2000))

    def until(self, done: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE
        while not done():
            if time.monotonic() > deadline:
                raise TimeoutError("the node went silent")
            if self._process and self._process.poll() is not None:
                sys.exit("grounding_node has stopped")
            self.executor.spin_once(timeout_sec=0.02)

    def pause(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        self.until(lambda: time.monotonic() > end)

    def wait(self, future: Future) -> Any:
        self.until(future.done)
        return future.result()

    def stamp(self, age: float = 0.0) -> Time:
        return (self.node.get_clock().now() - Duration(seconds=age)).to_msg()

    def start_camera(self, qos: QoSProfile = RELIABLE) -> None:
        if qos is not self._qos:
            if self.camera:
                self.node.destroy_publisher(self.camera)
            self.camera, self._qos = self.node.create_publisher(PointCloud2, TOPIC, qos), qos
            self.pause(1)
            self.until(self.camera.get_subscription_count)

    def publish(self, cloud: PointCloud | PointCloud2, age: float = 0.0) -> Time:
        """Publish a cloud, and return its stamp."""
        message = _message(cloud)
        message.header.stamp = self.stamp(age)
        self.camera.publish(message)
        self.published += 1
        return message.header.stamp

    def stream(self, clouds: Sequence[PointCloud | PointCloud2], rate: float = 30.0, age: float = 0.0) -> None:
        """Publish these in turn whenever the harness spins, in place of any others."""
        if self._timer:
            self.node.destroy_timer(self._timer)
        messages = cycle([_message(cloud) for cloud in clouds])
        self._timer = self.node.create_timer(1 / rate, lambda: self.publish(next(messages), age)) if clouds else None

    def send(self, text: str, **fields: Any) -> Future:
        return self.client.call_async(GroundObject.Request(text=text, **{"timeout": PATIENCE} | fields))

    def ask(self, text: str, **fields: Any) -> GroundObject.Response:
        return self.wait(self.send(text, **fields))

    def ask_about(self, cloud: PointCloud | PointCloud2, text: str, **fields: Any) -> GroundObject.Response:
        """Publish until the node has answered about that cloud."""
        since = self.publish(cloud)
        self.stream([cloud], 2)
        response = self.ask(text, not_before=since, **fields)
        self.stream([])
        return response


def _message(cloud: PointCloud | PointCloud2) -> PointCloud2:
    return cloud_message(cloud, Header(frame_id=FRAME)) if isinstance(cloud, PointCloud) else cloud
