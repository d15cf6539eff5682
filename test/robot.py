"""The rest of the robot, for tests of the node: a camera, a client and listeners, in a namespace."""

import contextlib
import signal
import subprocess
import time
from pathlib import Path

import rclpy
from ament_index_python.packages import get_package_prefix
from geometry_msgs.msg import PointStamped
from position3d_ros.srv import GroundObject
from rclpy.duration import Duration
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header
from visualization_msgs.msg import MarkerArray

from position3d_ros.ros.messages import cloud_message

EXECUTABLE = Path(get_package_prefix("position3d_ros")) / "lib" / "position3d_ros" / "grounding_node"
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
RELIABLE = QoSProfile(depth=1)
PATIENCE = 240  # s


def xyz(point):
    return [point.x, point.y, point.z]


@contextlib.contextmanager
def grounding_node(namespace, *parameters, **options):
    arguments = [word for parameter in parameters for word in ("-p", parameter)]
    with subprocess.Popen([EXECUTABLE, "--ros-args", "-r", f"__ns:=/{namespace}", *arguments], **options) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)
            try:
                process.wait(60)
            finally:
                process.kill()


class Robot:
    def __init__(self, namespace):
        self.context = rclpy.Context()
        self.context.init()
        self.node = rclpy.create_node("robot", namespace=namespace, context=self.context)
        self.executor = SingleThreadedExecutor(context=self.context)
        self.executor.add_node(self.node)
        self.client = self.node.create_client(GroundObject, "ground_object", qos_profile=QoSProfile(depth=200))
        self.camera, self.qos = None, None
        self.centroids = self.listen(PointStamped, "object_centroid", 100)
        self.clouds = self.listen(PointCloud2, "object_cloud", LATCHED)
        self.markers = self.listen(MarkerArray, "markers", LATCHED)

    def __enter__(self):
        self.until(self.client.service_is_ready)
        self.pause(1)  # for discovery in the other direction
        return self

    def __exit__(self, *_):
        self.executor.shutdown()
        self.node.destroy_node()
        self.context.shutdown()

    def listen(self, kind, topic, qos):
        heard = []
        self.node.create_subscription(kind, f"grounding_node/{topic}", heard.append, qos)
        return heard

    def until(self, done):
        deadline = time.monotonic() + PATIENCE
        while not done():
            assert time.monotonic() < deadline, "the node went silent"
            self.executor.spin_once(timeout_sec=0.02)

    def pause(self, seconds):
        end = time.monotonic() + seconds
        self.until(lambda: time.monotonic() > end)

    def stamp(self, age=0.0):
        return (self.node.get_clock().now() - Duration(seconds=age)).to_msg()

    def start_camera(self, qos=RELIABLE):
        if qos is not self.qos:
            if self.camera:
                self.node.destroy_publisher(self.camera)
            self.camera, self.qos = self.node.create_publisher(PointCloud2, "points", qos), qos
            self.pause(1)
            self.until(self.camera.get_subscription_count)

    def publish(self, cloud, age=0.0):
        """A PointCloud, or a message. Returns its stamp."""
        message = cloud if isinstance(cloud, PointCloud2) else cloud_message(cloud, Header(frame_id="camera"))
        message.header.stamp = self.stamp(age)
        self.camera.publish(message)
        return message.header.stamp

    def send(self, text, **fields):
        return self.client.call_async(GroundObject.Request(text=text, **{"timeout": float(PATIENCE)} | fields))

    def ask(self, text, **fields):
        call = self.send(text, **fields)
        self.until(call.done)
        self.pause(0.3)  # for the topics
        return call.result()

    def ask_about(self, cloud, text, **fields):
        """Publish until the node has answered about that cloud."""
        call = self.send(text, not_before=self.stamp(), **fields)
        while not call.done():
            self.publish(cloud)
            end = time.monotonic() + 0.5
            self.until(lambda end=end: call.done() or time.monotonic() > end)
        self.pause(0.3)
        return call.result()
