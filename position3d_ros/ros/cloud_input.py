"""The newest cloud, received with the QoS that its publisher offers, and whether it may still be used."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from builtin_interfaces.msg import Time
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription
from sensor_msgs.msg import PointCloud2

from position3d_ros.cloud.pointcloud2 import decode, view_records
from position3d_ros.ros.parameters import Parameters
from position3d_ros.ros.refusal import Refusal
from position3d_ros.srv import GroundObject

TOPIC = "points"
_QUICK_POINTS = 1_000_000  # few enough to check in a callback
_CLOCKS_APART = 86_400.0  # s; an offset this large means two different clocks
# Some camera drivers latch too. Whatever sends this many clouds in this many seconds is a camera, not a map.
_STREAM_CLOUDS, _STREAM_SECONDS = 10, 2.5


def nanoseconds(stamp: Time) -> int:
    return stamp.sec * 1_000_000_000 + stamp.nanosec


@dataclass(frozen=True, eq=False)
class Received:
    message: PointCloud2
    arrival: float  # on the steady clock
    latched: bool  # a map, which does not age


class CloudInput:
    def __init__(self, node: Node, settings: Parameters, on_cloud: Callable[[], None]) -> None:
        self._node, self._on_cloud = node, on_cloud
        self._max_age, self._max_points = settings.max_cloud_age, settings.max_points
        self.newest: Received | None = None
        self._arrivals: deque[float] = deque(maxlen=_STREAM_CLOUDS)
        self._subscribe(reliable=True, latched=False)

    def match_publishers(self) -> None:
        """A reliable subscriber hears no best-effort publisher, and a best-effort one loses large clouds."""
        offers = [info.qos_profile for info in self._node.get_publishers_info_by_topic(self._subscription.topic_name)]
        reliable = all(qos.reliability == ReliabilityPolicy.RELIABLE for qos in offers)
        latched = all(qos.durability == DurabilityPolicy.TRANSIENT_LOCAL for qos in offers)
        if not offers:
            self._streaming = False
            self._arrivals.clear()
        elif (reliable, latched) != (self._reliable, self._latched):
            self._node.destroy_subscription(self._subscription)
            self._subscribe(reliable, latched)

    def _subscribe(self, reliable: bool, latched: bool) -> None:
        self._reliable, self._latched, self._streaming = reliable, latched, False
        self._arrivals.clear()
        qos = QoSProfile(
            depth=1,
            reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
        )
        self._subscription: Subscription = self._node.create_subscription(PointCloud2, TOPIC, self._receive, qos)

    def _receive(self, message: PointCloud2) -> None:
        now = time.monotonic()
        self._arrivals.append(now)
        self._streaming |= len(self._arrivals) == _STREAM_CLOUDS and now - self._arrivals[0] < _STREAM_SECONDS
        self.newest = Received(message, now, self._latched and not self._streaming)
        self._on_cloud()

    def stamp_age(self, received: Received) -> float:
        """Seconds, on the node's clock."""
        return (self._node.get_clock().now().nanoseconds - nanoseconds(received.message.header.stamp)) / 1e9

    def current(self) -> Received:
        """The newest cloud. Raises a Refusal or a CloudError if there is none, or it is malformed or too old."""
        received, topic = self.newest, self._subscription.topic_name
        if received is None:
            heard = (
                "it has a publisher, but no cloud has come yet"
                if self._node.count_publishers(topic)
                else "nothing publishes there"
            )
            raise Refusal(
                GroundObject.Response.NO_CLOUD, f"no cloud on {topic}: {heard}; check the camera, or remap `{TOPIC}`"
            )
        records = view_records(received.message, self._max_points)
        if received.latched:
            return received
        silence, offset, limit = (
            time.monotonic() - received.arrival,
            self.stamp_age(received),
            f"the limit is {self._max_age:g} s",
        )
        if silence > self._max_age:
            message = (
                f"the last cloud on {topic} arrived {silence:.1f} s ago ({limit}); check that the camera is running"
            )
        elif abs(offset) > self._max_age:
            side = "behind" if offset > 0 else "ahead of"
            message = f"the cloud's stamp is {abs(offset):.1f} s {side} the node's clock ({limit}); "
            message += self._clock_advice(offset)
        else:
            return received
        if records.size <= _QUICK_POINTS:  # a bad cloud stays bad as it ages
            decode(received.message).check()
        raise Refusal(GroundObject.Response.STALE_CLOUD, message)

    def _clock_advice(self, offset: float) -> str:
        if self._node.get_parameter("use_sim_time").value:
            return "use_sim_time is true, so check that /clock is published and that the camera follows it"
        if offset > _CLOCKS_APART:
            return "for a simulator or a bag, set use_sim_time to true; otherwise make the driver stamp its clouds"
        return "synchronise the camera's clock with this machine's, or shorten the delay"
