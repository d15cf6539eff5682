"""This module reads one cloud from a bag, without ROS. If the bag has several sensors, the caller must choose."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from position3d_ros.cloud.camera_info import pinhole
from position3d_ros.cloud.depth import check_scale
from position3d_ros.cloud.io.files import reading
from position3d_ros.cloud.io.storage import Bag, open_bag
from position3d_ros.cloud.messages.encodings import COLOUR_ENCODINGS, DEPTH_ENCODINGS, encoding_of, is_grey
from position3d_ros.cloud.messages.images import (
    SAME_MOMENT,
    base_topic,
    count_pixels,
    decode_images,
    info_topic,
    same_frame,
)
from position3d_ros.cloud.messages.pointcloud2 import decode
from position3d_ros.cloud.raw import RawCloud, as_floats, has_real_colour, without_background
from position3d_ros.errors import CloudError
from position3d_ros.limits import MAX_POINTS

_SECOND = 10**9
_SYNC_WINDOW = _SECOND  # of recording, in which a depth image's picture is looked for
# What tells apart the frames of one camera, as in camera_depth_optical_frame and camera_color_optical_frame.
_STREAM_WORDS = {"depth", "color", "colour", "rgb", "aligned", "to", "optical", "frame", "link", ""}
_SAME_VIEW = 0.03  # of the image's size, between two cameras' focal lengths and principal points


def read_bag(
    path: Path,
    topic: str | None = None,
    at: float = 0.0,
    max_points: int = MAX_POINTS,
    scale: float | None = None,
    depth_scale: float | None = None,
    colour_topic: str | None = None,
) -> RawCloud:
    """The first cloud from `at` seconds into a bag's folder, or into its .mcap, .db3 or ROS 1 .bag file.

    topic: has clouds or depth images. It is needed only if there are several sensors.
    scale, depth_scale: metres per unit. With `depth_scale` or a `colour_topic`, depth images are preferred to clouds.
    colour_topic: has the pictures, and is needed only if there are several. If it is "", none is used.
    """
    check_scale(scale, "scale (--scale)")
    check_scale(depth_scale, "depth_scale (--depth-scale)")
    if not math.isfinite(at):
        raise CloudError(f"--at must be a number of seconds, not {at}")
    with reading(path), open_bag(path) as bag:
        topics, unit = _Topics(bag, max_points), scale or depth_scale
        topic = topics.source(topic, prefer_depth=bool(depth_scale or colour_topic))
        start = bag.start + round(min(max(at * 1e9, 0), bag.duration))
        recorded, message = bag.first(topic, start)
        if message is None:
            raise CloudError(f"{topic} has no message from {at:g} s on; the bag lasts {bag.duration / 1e9:.1f} s")
        if topic in topics.clouds:
            if colour_topic:
                raise CloudError(f"--color-topic is for depth images, but {topic} has clouds")
            return decode(message, max_points, unit)
        picture, pictures = None, topics.picture(topic, colour_topic)
        info = topics.info(topic, pictures)
        if pictures:
            recorded, message, picture = _synchronised(bag, topic, pictures, recorded)
        # A driver may change its calibration in mid-recording, and may have sent it only once.
        calibration = bag.first(info, recorded - round(SAME_MOMENT * _SECOND))[1] or bag.first(info)[1]
        return decode_images(message, calibration, picture, max_points, unit, topic)


class _Topics:
    """Sorts a bag's topics into clouds, images and CameraInfos, and keeps the first message of each."""

    def __init__(self, bag: Bag, max_points: int) -> None:
        self._max_points = max_points
        self.clouds, self._images, self._infos = (
            {name: message for name in bag.topics(*kinds) if (message := bag.first(name)[1])}
            for kinds in (["PointCloud2"], ["Image", "CompressedImage"], ["CameraInfo"])
        )
        self._encodings = dict.fromkeys(self._images, "")
        for name, image in self._images.items():
            with suppress(CloudError):  # it is refused, with the cause, if it turns out to be needed
                self._encodings[name] = encoding_of(image)
        depths = [name for name, encoding in self._encodings.items() if encoding in DEPTH_ENCODINGS]
        # mono16 is also what infrared cameras send.
        certain = [name for name in depths if self._encodings[name] != "mono16" or "depth" in name.lower()]
        self._depths = _one_transport(certain or depths)

    def source(self, topic: str | None, prefer_depth: bool) -> str:
        """The topic of clouds or depth images to read."""
        sources = [*self.clouds, *self._depths]
        if topic is not None:
            return _named(topic, [*self.clouds, *self._images], f"(--topic) of its topics: {', '.join(sources)}")
        if not sources:
            seen = ", ".join(f"{name} is {encoding or 'unknown'}" for name, encoding in self._encodings.items())
            hint = f" ({seen[:300]}; an 8-bit picture of depth holds no distances)" if seen else ""
            raise CloudError(f"it holds no PointCloud2 and no depth image{hint}")
        clouds = [] if prefer_depth and self._depths else list(self.clouds)
        fitting = clouds + self._depths
        if len(fitting) > 1 and len(clouds) < 2 and len({self._sensor(name) for name in fitting}) == 1:
            # These are forms of one camera's view, so the one with colour is best.
            coloured = [name for name in clouds if self._has_colour(name)]
            fitting = coloured or [name for name in self._depths if self._in_colour(name)] or clouds or fitting
        if len(fitting) > 1:
            raise CloudError(f"choose one of its topics: {', '.join(sources)} (with --topic)")
        return fitting[0]

    def picture(self, depth: str, topic: str | None) -> str:
        """The topic of the pictures that go with these depth images, or "" if there are none."""
        if topic == "":
            return ""
        pictures = self._pictures(depth)
        if topic is not None:
            return _named(topic, self._images, f"(--color-topic) of its pictures: {', '.join(pictures)}")
        aligned = self._aligned(depth)
        if pictures and not aligned:
            try:
                count_pixels(self._images[depth], self._images[pictures[0]], self._max_points)
                cause = f"{depth} is not aligned with {pictures[0]}, whose CameraInfo shows another view"
            except CloudError as error:
                cause = str(error)
            raise CloudError(f'{cause}; or do without the picture, with --color-topic ""')
        fitting = self._in_colour(depth) or aligned
        if len(fitting) > 1:
            raise CloudError(f"choose one of its pictures: {', '.join(fitting)} (with --color-topic)")
        return fitting[0] if fitting else ""

    def info(self, depth: str, picture: str) -> str:
        """The topic of the depth images' CameraInfo. Aligned depth may share its picture's."""
        if info_topic(depth) in self._infos:
            return info_topic(depth)
        image = self._images[depth]
        shared = [name for name, info in self._infos.items() if info.header.frame_id and same_frame(info, image)]
        if info_topic(picture) in shared:
            return info_topic(picture)
        if len(shared) != 1:
            raise CloudError(f"the depth images on {depth} need {info_topic(depth)}, which was not recorded")
        return shared[0]

    def _has_colour(self, topic: str) -> bool:
        xyz, rgb, _ = decode(self.clouds[topic], self._max_points)
        return has_real_colour(without_background(as_floats(xyz)), rgb)

    def _sensor(self, topic: str) -> tuple[str, ...]:
        frame = (self.clouds.get(topic) or self._images[topic]).header.frame_id
        return tuple(word for word in re.split("[/_]", frame.lower()) if word not in _STREAM_WORDS)

    def _pictures(self, depth: str) -> list[str]:
        others = [name for name in self._images if base_topic(name) != base_topic(depth) and name not in self._depths]
        return _one_transport(
            name for name in others if self._encodings[name] not in DEPTH_ENCODINGS.keys() - {"mono16"}
        )

    def _in_colour(self, depth: str) -> list[str]:
        return [name for name in self._aligned(depth) if not is_grey(self._encodings[name])]

    def _aligned(self, depth: str) -> list[str]:
        """The pictures that can be decoded, and show the same view as the depth images."""
        aligned = []
        for name in self._pictures(depth):
            with suppress(CloudError):
                count_pixels(self._images[depth], self._images[name], self._max_points)
                infos = [self._infos.get(info_topic(topic)) for topic in (depth, name)]
                if self._encodings[name] in COLOUR_ENCODINGS and not (all(infos) and _other_views(*infos)):
                    aligned.append(name)
        return aligned


def _other_views(first: Any, second: Any) -> bool:
    """Whether two CameraInfos differ by more than their resolution. One that is not calibrated says nothing."""
    with suppress(CloudError):
        one, other = (pinhole(info, 1, 1, raw=False).intrinsics for info in (first, second))
        return bool(first.width and second.width and np.abs(one - other).max() > _SAME_VIEW)
    return False


def _one_transport(topics: Iterable[str]) -> list[str]:
    """One topic for each image: the raw one, or else compressedDepth, which loses less than compressed."""
    ranked = sorted(topics, key=lambda name: (name == base_topic(name), name.endswith("Depth")))
    return sorted({base_topic(name): name for name in ranked}.values())


def _named(topic: str, topics: Iterable[str], choices: str) -> str:
    """The topic of this name, or else one of its compressed forms."""
    names, wanted = list(topics), topic.strip("/")
    exact = [name for name in names if name.strip("/") == wanted]
    fitting = exact or _one_transport(name for name in names if base_topic(name).strip("/") == wanted)
    if not fitting:
        raise CloudError(f"it has nothing to read on {topic}; choose one {choices}")
    return fitting[0]


def _synchronised(bag: Bag, depths: str, pictures: str, start: int) -> tuple[int, Any, Any]:
    """The first depth image from `start` on that has a picture of the same moment, with its time and that picture."""
    start = max(start, bag.first(pictures, start - _SYNC_WINDOW)[0] - _SYNC_WINDOW)
    depth_times = _stamps(bag, depths, start, start + 3 * _SYNC_WINDOW)
    picture_times = _stamps(bag, pictures, start - _SYNC_WINDOW, start + 4 * _SYNC_WINDOW)
    apart = np.abs(depth_times[:, None, 1] - picture_times[:, 1]) / _SECOND
    for row, gaps in enumerate(apart):
        # A picture belongs to the depth image that is nearest to it.
        if gaps.min(initial=np.inf) <= SAME_MOMENT and apart[:, gaps.argmin()].argmin() == row:
            recorded = int(depth_times[row, 0])
            picture = _stamped(bag, pictures, *picture_times[gaps.argmin()])
            return recorded, _stamped(bag, depths, *depth_times[row]), picture
    raise CloudError(
        f"no picture on {pictures} was taken within {SAME_MOMENT:g} s of a depth image; "
        'try another time with --at, or do without the picture, with --color-topic ""'
    )


def _stamps(bag: Bag, topic: str, start: int, stop: int) -> np.ndarray:
    """When each message was recorded and when it was stamped, [N, 2]."""
    times = [(recorded, _stamp(message)) for recorded, message in bag.messages(topic, start, stop)]
    return np.array(times, np.int64).reshape(-1, 2)


def _stamped(bag: Bag, topic: str, recorded: int, stamp: int) -> Any:
    return next(message for _, message in bag.messages(topic, int(recorded)) if _stamp(message) == stamp)


def _stamp(message: Any) -> int:
    return int(message.header.stamp.sec * _SECOND + message.header.stamp.nanosec)
