"""A camera keeps its newest cloud and judges whether it is still usable. Clouds are decoded only on demand."""

import time
import zlib
from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, PointCloud2

from position3d_ros.cloud.fusion.motion import TIME_JUMP
from position3d_ros.cloud.messages.images import SAME_MOMENT, count_pixels, decode_images, info_topic
from position3d_ros.cloud.messages.pointcloud2 import decode, view_records
from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.errors import CloudError
from position3d_ros.ros.messages import seconds
from position3d_ros.ros.node.inputs.received import Capture, ReceivedCloud, nanoseconds
from position3d_ros.ros.node.inputs.subscriptions import MatchedSubscription, published_topics
from position3d_ros.ros.node.inputs.transforms import is_world
from position3d_ros.ros.node.parameters import TOPIC, Settings
from position3d_ros.ros.node.refusal import Refusal, Status

_MAX_CHECKED_POINTS = 1_000_000  # few enough to check in a callback
_CLOCKS_APART = 86_400.0  # s; an offset this large means two different clocks
_STREAM_CLOUDS, _STREAM_SECONDS = 10, 2.5  # no map is published so many times in so many seconds
_BYTE_STEP = 61  # a sensor's noise shows in any sample of its bytes
_IMAGES = (Image, CompressedImage)
_WAITING_IMAGES = 8


class Camera:
    """This is the base of both kinds of camera. It calls `on_cloud` for each cloud, with whether time jumped back."""

    def __init__(self, node: Node, settings: Settings, on_cloud: Callable[[bool], None]) -> None:
        self._node, self._settings, self._on_cloud = node, settings, on_cloud
        self.newest: ReceivedCloud | None = None
        self.subscriptions: list[MatchedSubscription] = []
        self._count_points: Callable[[int], int] = int
        self._arrivals: deque[float] = deque(maxlen=_STREAM_CLOUDS)
        self._streaming, self._checksum = False, 0

    @property
    def topic(self) -> str:
        return self.subscriptions[0].topic

    def match_publishers(self) -> None:
        for subscription in self.subscriptions:
            subscription.match()

    def drop_future_cloud(self) -> None:
        """Drop a live cloud that is stamped ahead of the clock, as it is after the clock has jumped back."""
        if self.newest and not self.newest.latched and self.stamp_age(self.newest) < -TIME_JUMP:
            self.newest = None

    def rate(self) -> float:
        """Return the recent rate of clouds, in Hz."""
        if len(self._arrivals) < 2:
            return 0.0
        span, silence = self._arrivals[-1] - self._arrivals[0], time.monotonic() - self._arrivals[-1]
        return (len(self._arrivals) - 1) / max(span, silence, 1e-6)

    def stamp_age(self, received: ReceivedCloud) -> float:
        """Return how many seconds the cloud's stamp is behind the node's clock."""
        return self._node.get_clock().now().nanoseconds / 1e9 - received.stamp

    def must_wait(self, not_before: float, since: float) -> bool:
        """Return whether a request that began at `since`, on the steady clock, must wait for a newer cloud.

        A map that no update follows within max_cloud_age has not changed.
        """
        if not_before <= 0 or self.newest is None:
            return not_before > 0
        due = self._node.get_clock().now().nanoseconds / 1e9 >= not_before
        unchanged = self.newest.latched and due and time.monotonic() - since > self._settings.now.max_cloud_age
        return self.newest.stamp < not_before and not unchanged

    def current(self, check_points: bool = True) -> ReceivedCloud:
        """Return the newest cloud. Raise a Refusal or a CloudError if there is none, or it is malformed or too old."""
        received, now = self.newest, self._settings.now
        if received is None:
            raise Refusal(Status.NO_CLOUD, f"no cloud on {self.topic}: {self._explain_no_cloud()}")
        count = self._count_points(now.max_points)
        silence, offset = time.monotonic() - received.arrival, self.stamp_age(received)
        limit = f"the limit is {now.max_cloud_age:g} s"
        if received.capture.fault and silence <= now.max_cloud_age:
            raise Refusal(Status.STALE_CLOUD, received.capture.fault)
        if received.latched or max(silence, abs(offset)) <= now.max_cloud_age:
            return received
        if silence > now.max_cloud_age / 2 > abs(offset - silence) or silence > now.max_cloud_age:  # it came on time
            message = f"the last cloud on {self.topic} arrived {silence:.1f} s ago ({limit}); "
            message += "check that the camera is running"
        else:
            side = "behind" if offset > 0 else "ahead of"
            message = f"the cloud's stamp is {abs(offset):.1f} s {side} the node's clock ({limit}); "
            message += self._clock_advice(offset)
        if check_points and count <= _MAX_CHECKED_POINTS and isinstance(cloud := received.decode(count), PointCloud):
            cloud.check()  # a bad cloud stays bad as it ages
        raise Refusal(Status.STALE_CLOUD, message)

    def _store(
        self, message: Any, organised: bool, decode: Callable[[int], PointCloud], count_points: Callable[[int], int]
    ) -> None:
        """`message` is the cloud or the depth image."""
        header, last = message.header, self.newest
        self._arrivals.append(time.monotonic())
        latched = self._is_map(header.frame_id, organised)
        jumped = last is not None and seconds(header.stamp) < last.stamp - TIME_JUMP
        sample = np.frombuffer(message.data, np.uint8)[::_BYTE_STEP].tobytes()
        before, self._checksum = self._checksum, zlib.crc32(sample + header.frame_id.encode())
        repeated = before == self._checksum and not (jumped or latched)
        capture = last.capture if last and repeated else Capture(self.topic, nanoseconds(header.stamp))
        self.newest, self._count_points = (
            ReceivedCloud(header, self._arrivals[-1], latched, decode, capture),
            count_points,
        )
        self._on_cloud(jumped)

    def _is_map(self, frame: str, organised: bool) -> bool:
        """Whether the newest cloud is a latched map or file. Some camera drivers latch too, at any rate."""
        subscription, arrivals = self.subscriptions[0], self._arrivals
        if subscription.sequence_number <= 1:  # a new publisher
            self._streaming = False
            while len(arrivals) > 1:
                arrivals.popleft()
        self._streaming |= len(arrivals) == _STREAM_CLOUDS and arrivals[-1] - arrivals[0] < _STREAM_SECONDS
        like_a_map = not (organised or self._streaming) and is_world(frame, self._settings.now.world_frame)
        return subscription.latched and (subscription.sequence_number <= 1 or like_a_map)

    def _explain_no_cloud(self) -> str:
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
        self.subscriptions = [MatchedSubscription(node, (PointCloud2,), topic, self._receive)]

    def _receive(self, message: PointCloud2) -> None:
        self._store(
            message, message.height > 1, partial(self._decode, message), lambda most: view_records(message, most).size
        )

    def _decode(self, message: PointCloud2, max_points: int) -> PointCloud:
        scale = self._settings.now.cloud_scale
        return PointCloud.from_raw(decode(message, max_points, None if scale == 1 else scale))

    def _explain_no_cloud(self) -> str:
        if self._node.count_publishers(self.topic):
            lossy = "" if self.subscriptions[0].reliable else " (it is best effort, which loses large clouds)"
            return f"it has a publisher, but no cloud has come yet{lossy}; check the camera"
        if others := published_topics(self._node, "PointCloud2"):
            return f"nothing publishes there; remap `{TOPIC}` to one of {', '.join(others[:20])}"
        if depths := [topic for topic in published_topics(self._node, "Image") if "depth" in topic]:
            return f"nothing publishes any cloud; depth_topics could name {', '.join(depths[:20])}"
        return "nothing publishes any cloud; check that the camera is running, in this ROS domain"


class ImageCamera(Camera):
    """Clouds are made from a depth image, its CameraInfo, and the synchronised image on `colour_topic`, if any."""

    def __init__(
        self, node: Node, settings: Settings, on_cloud: Callable[[bool], None], topic: str, colour_topic: str
    ) -> None:
        super().__init__(node, settings, on_cloud)
        self._depths: deque[Image] = deque(maxlen=_WAITING_IMAGES)
        self._colours: deque[Image] = deque(maxlen=_WAITING_IMAGES)
        self._infos: deque[CameraInfo] = deque(maxlen=1)
        wanted = [
            (_IMAGES, topic, self._depths),
            ((CameraInfo,), info_topic(topic), self._infos),
            (_IMAGES, colour_topic, self._colours),
        ]
        self._queues = [queue for _, name, queue in wanted if name]
        self.subscriptions = [
            MatchedSubscription(node, kinds, name, partial(self._receive, queue))
            for kinds, name, queue in wanted
            if name
        ]

    def _receive(self, queue: deque, message: Image | CameraInfo) -> None:
        queue.append(message)
        if not all(self._queues):
            return
        depth, colour = self._depths[-1], None
        if self._colours:
            # The newest pair. Exact stamps come first, so that a depth image does not take the picture before its own.
            pairs = [(_stamp_gap(*pair), *pair) for pair in product(self._depths, self._colours)]
            apart, depth, colour = min(reversed(pairs), key=lambda pair: round(pair[0], 3))
            if apart > SAME_MOMENT or (apart > SAME_MOMENT / 3 and min(len(self._depths), len(self._colours)) < 2):
                return
            while self._colours.popleft() is not colour:
                pass
        while self._depths.popleft() is not depth:
            pass
        self._store(
            depth, True, partial(self._decode, depth, self._infos[-1], colour), partial(count_pixels, depth, colour)
        )

    def _decode(self, depth: Image, info: CameraInfo, colour: Image | None, max_points: int) -> PointCloud:
        scale = self._settings.now.depth_scale or None
        return PointCloud.from_raw(decode_images(depth, info, colour, max_points, scale, self.topic))

    def _explain_no_cloud(self) -> str:
        silent = [
            subscription.topic
            for subscription, queue in zip(self.subscriptions, self._queues, strict=True)
            if not queue
        ]
        if not silent:
            return f"its stamps and the picture's are over {SAME_MOMENT:g} s apart; have the driver synchronise them"
        topics = published_topics(self._node, "Image") + published_topics(self._node, "CompressedImage")
        images = ", ".join(topics[:20]) or "none"
        return f"nothing has come on {' or '.join(silent)}; the image topics are: {images}"


def _stamp_gap(first: Image, second: Image) -> float:
    return abs(seconds(first.header.stamp) - seconds(second.header.stamp))


def open_cameras(node: Node, settings: Settings, on_cloud: Callable[[bool], None]) -> list[Camera]:
    return [
        CloudCamera(node, settings, on_cloud, topic)
        if colour is None
        else ImageCamera(node, settings, on_cloud, topic, colour)
        for topic, colour in settings.now.cameras
    ]


UNUSABLE = (Refusal, CloudError)  # what `Camera.current` raises
