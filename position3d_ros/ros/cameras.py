"""A camera's newest cloud, and whether it may still be used. Nothing is decoded until it is needed."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product

from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from std_msgs.msg import Header

from position3d_ros.cloud.fusion import FusedMap
from position3d_ros.cloud.images import SAME_MOMENT, count_pixels, decode_images
from position3d_ros.cloud.motion import TIME_JUMP
from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.cloud.pointcloud2 import decode, view_records
from position3d_ros.errors import CloudError
from position3d_ros.ros.messages import seconds
from position3d_ros.ros.parameters import TOPIC, Settings
from position3d_ros.ros.refusal import Refusal, Status
from position3d_ros.ros.subscriptions import MatchedSubscription, published_topics

_QUICK_POINTS = 1_000_000  # few enough to check in a callback
_CLOCKS_APART = 86_400.0  # s; an offset this large means two different clocks
# Some camera drivers latch too. Whatever sends this many clouds in this many seconds is a camera, not a map.
_STREAM_CLOUDS, _STREAM_SECONDS = 10, 2.5
_WAITING_IMAGES = 8


@dataclass(frozen=True, eq=False)
class Received:
    header: Header
    arrival: float  # on the steady clock
    latched: bool  # a map, which does not age
    decode: Callable[[int], PointCloud | FusedMap]  # given the most points that it may have
    note: str = ""  # for the answer's message

    @property
    def stamp(self) -> float:
        return seconds(self.header.stamp)


class Camera:
    """`on_cloud` is told whether time has jumped back."""

    def __init__(self, node: Node, settings: Settings, on_cloud: Callable[[bool], None]) -> None:
        self._node, self._settings, self._on_cloud = node, settings, on_cloud
        self.newest: Received | None = None
        self.subscriptions: list[MatchedSubscription] = []
        self._count_points: Callable[[int], int] = int
        self._arrivals: deque[float] = deque(maxlen=_STREAM_CLOUDS)
        self._streaming = False

    @property
    def topic(self) -> str:
        return self.subscriptions[0].topic

    def match_publishers(self) -> None:
        if not all([subscription.match() for subscription in self.subscriptions]):  # noqa: C419
            self._streaming = False
            self._arrivals.clear()

    def drop_the_future(self) -> None:
        """Once the clock has jumped back, a live cloud from before is stamped ahead of it."""
        if self.newest and not self.newest.latched and self.stamp_age(self.newest) < -TIME_JUMP:
            self.newest = None

    def rate(self) -> float:
        """Clouds a second, of late."""
        if len(self._arrivals) < 2:
            return 0.0
        span, silence = self._arrivals[-1] - self._arrivals[0], time.monotonic() - self._arrivals[-1]
        return (len(self._arrivals) - 1) / max(span, silence, 1e-6)

    def stamp_age(self, received: Received) -> float:
        """Seconds, on the node's clock."""
        return self._node.get_clock().now().nanoseconds / 1e9 - received.stamp

    def current(self, thorough: bool = True) -> Received:
        """The newest cloud. Raises a Refusal or a CloudError if there is none, or it is malformed or too old."""
        received, now = self.newest, self._settings.now
        if received is None:
            raise Refusal(Status.NO_CLOUD, f"no cloud on {self.topic}: {self._why_none()}")
        count = self._count_points(now.max_points)
        silence, offset = time.monotonic() - received.arrival, self.stamp_age(received)
        limit = f"the limit is {now.max_cloud_age:g} s"
        if received.latched or max(silence, abs(offset)) <= now.max_cloud_age:
            return received
        if silence > now.max_cloud_age / 2 > abs(offset - silence) or silence > now.max_cloud_age:  # it came on time
            message = f"the last cloud on {self.topic} arrived {silence:.1f} s ago ({limit}); "
            message += "check that the camera is running"
        else:
            side = "behind" if offset > 0 else "ahead of"
            message = f"the cloud's stamp is {abs(offset):.1f} s {side} the node's clock ({limit}); "
            message += self._clock_advice(offset)
        if thorough and count <= _QUICK_POINTS and isinstance(cloud := received.decode(count), PointCloud):
            cloud.check()  # a bad cloud stays bad as it ages
        raise Refusal(Status.STALE_CLOUD, message)

    def _take(self, header: Header, decode: Callable[[int], PointCloud], count_points: Callable[[int], int]) -> None:
        now, last = time.monotonic(), self.newest
        self._arrivals.append(now)
        self._streaming |= len(self._arrivals) == _STREAM_CLOUDS and now - self._arrivals[0] < _STREAM_SECONDS
        latched = self.subscriptions[0].latched and not self._streaming
        self.newest, self._count_points = Received(header, now, latched, decode), count_points
        self._on_cloud(last is not None and self.newest.stamp < last.stamp - TIME_JUMP)

    def _why_none(self) -> str:
        raise NotImplementedError

    def _clock_advice(self, offset: float) -> str:
        if self._node.get_parameter("use_sim_time").value:
            return "use_sim_time is true, so check that /clock is published and that the camera follows it"
        if offset > _CLOCKS_APART:
            return "for a simulator or a bag, set use_sim_time to true; otherwise make the driver stamp its clouds"
        return "synchronise the camera's clock with this machine's, or shorten the delay"


class CloudCamera(Camera):
    def __init__(self, node: Node, settings: Settings, on_cloud: Callable[[bool], None], topic: str) -> None:
        super().__init__(node, settings, on_cloud)
        self.subscriptions = [MatchedSubscription(node, PointCloud2, topic, self._receive)]

    def _receive(self, message: PointCloud2) -> None:
        self._take(message.header, partial(decode, message), lambda most: view_records(message, most).size)

    def _why_none(self) -> str:
        if self._node.count_publishers(self.topic):
            lossy = "" if self.subscriptions[0].reliable else " (it is best effort, which loses large clouds)"
            return f"it has a publisher, but no cloud has come yet{lossy}; check the camera"
        if others := published_topics(self._node, "PointCloud2"):
            return f"nothing publishes there; remap `{TOPIC}` to one of {', '.join(others[:20])}"
        if depths := [topic for topic in published_topics(self._node, "Image") if "depth" in topic]:
            return f"nothing publishes any cloud; depth_topics could name {', '.join(depths[:20])}"
        return "nothing publishes any cloud; check that the camera is running, in this ROS domain"


class ImageCamera(Camera):
    """A depth image, the CameraInfo beside it, and the picture of the same moment unless `colour_topic` is empty."""

    def __init__(
        self, node: Node, settings: Settings, on_cloud: Callable[[bool], None], topic: str, colour_topic: str
    ) -> None:
        super().__init__(node, settings, on_cloud)
        self._depths: deque[Image] = deque(maxlen=_WAITING_IMAGES)
        self._colours: deque[Image] = deque(maxlen=_WAITING_IMAGES)
        self._infos: deque[CameraInfo] = deque(maxlen=1)
        info_topic = "".join(topic.rpartition("/")[:2]) + "camera_info"
        wanted = [
            (Image, topic, self._depths),
            (CameraInfo, info_topic, self._infos),
            (Image, colour_topic, self._colours),
        ]
        self._queues = [queue for _, name, queue in wanted if name]
        self.subscriptions = [
            MatchedSubscription(node, kind, name, partial(self._receive, queue)) for kind, name, queue in wanted if name
        ]

    def _receive(self, queue: deque, message: Image | CameraInfo) -> None:
        queue.append(message)
        if not all(self._queues):
            return
        depth, colour = self._depths[-1], None
        if self._colours:
            # The newest pair. Exact stamps come first, so that a depth image does not take the picture before its own.
            pairs = [(_apart(*pair), *pair) for pair in product(self._depths, self._colours)]
            apart, depth, colour = min(reversed(pairs), key=lambda pair: round(pair[0], 3))
            if apart > SAME_MOMENT or (apart > SAME_MOMENT / 3 and min(len(self._depths), len(self._colours)) < 2):
                return
            while self._colours.popleft() is not colour:
                pass
        while self._depths.popleft() is not depth:
            pass
        whole = partial(decode_images, depth, self._infos[-1], colour)
        self._take(depth.header, whole, lambda most: count_pixels(depth, colour, most))

    def _why_none(self) -> str:
        silent = [own.topic for own, queue in zip(self.subscriptions, self._queues, strict=True) if not queue]
        if not silent:
            return f"its stamps and the picture's are over {SAME_MOMENT:g} s apart; have the driver synchronise them"
        images = ", ".join(published_topics(self._node, "Image")[:20]) or "none"
        return f"nothing has come on {' or '.join(silent)}; the image topics are: {images}"


def _apart(first: Image, second: Image) -> float:
    return abs(seconds(first.header.stamp) - seconds(second.header.stamp))


def open_cameras(node: Node, settings: Settings, on_cloud: Callable[[bool], None]) -> list[Camera]:
    return [
        CloudCamera(node, settings, on_cloud, topic)
        if colour is None
        else ImageCamera(node, settings, on_cloud, topic, colour)
        for topic, colour in settings.now.cameras
    ]


UNUSABLE = (Refusal, CloudError)  # what `Camera.current` raises
