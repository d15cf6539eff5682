"""One cloud from a rosbag2 recording, without ROS."""

from pathlib import Path
from typing import Any

from position3d_ros.cloud.encodings import COLOUR_ENCODINGS, DEPTH_ENCODINGS
from position3d_ros.cloud.images import SAME_MOMENT, decode_images
from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.cloud.pointcloud2 import decode
from position3d_ros.errors import CloudError, first_line, require
from position3d_ros.limits import MAX_POINTS

_CLOUD, _IMAGE, _INFO = (f"sensor_msgs/msg/{name}" for name in ("PointCloud2", "Image", "CameraInfo"))
_AROUND = 1.0  # s of recording, in which a depth image's picture is looked for


def read_bag(path: Path, topic: str | None = None, at: float = 0.0, max_points: int = MAX_POINTS) -> PointCloud:
    """The first cloud from `at` seconds into a bag's folder, or into its .mcap or .db3 file.

    `topic` has clouds or depth images. It is needed only if there are several.
    """
    require("rosbags")
    from rosbags.highlevel import AnyReader
    from rosbags.typesys import Stores, get_typestore

    try:
        # Bags from before Iron carry no definitions of their types.
        with AnyReader([path], default_typestore=get_typestore(Stores.ROS2_HUMBLE)) as bag:
            return _read(bag, _choose(bag, topic), at, max_points)
    except Exception as error:  # rosbags lets the errors of SQLite, YAML and its decompressors through
        raise CloudError(f"cannot read {path}: {first_line(error)}") from error


def _read(bag: Any, topic: str, at: float, max_points: int) -> PointCloud:
    recorded, message = _first(bag, topic, bag.start_time + round(at * 1e9))
    if message is None:
        raise CloudError(f"{topic} has no message from {at:g} s on; the bag lasts {bag.duration / 1e9:.1f} s")
    if bag.topics[topic].msgtype == _CLOUD:
        return decode(message, max_points)
    info_topic = topic.rpartition("/")[0] + "/camera_info"
    if info_topic not in _topics(bag, _INFO):
        raise CloudError(f"the depth images on {topic} need {info_topic}, which was not recorded")
    picture = _picture(bag, message, recorded)
    return decode_images(message, _first(bag, info_topic)[1], picture, max_points)


def _choose(bag: Any, topic: str | None) -> str:
    clouds = _topics(bag, _CLOUD)
    depths = [name for name in _topics(bag, _IMAGE) if _first(bag, name)[1].encoding in DEPTH_ENCODINGS]
    if not clouds + depths:
        raise CloudError("it holds no PointCloud2 and no depth image")
    fitting = (
        (clouds or depths)
        if topic is None
        else [name for name in clouds + depths if name.strip("/") == topic.strip("/")]
    )
    if len(fitting) != 1:
        raise CloudError(f"choose one of its topics: {', '.join(clouds + depths)}")
    return fitting[0]


def _topics(bag: Any, kind: str) -> list[str]:
    return sorted(name for name, topic in bag.topics.items() if topic.msgtype == kind and topic.msgcount)


def _first(bag: Any, topic: str, start: int | None = None) -> tuple[int, Any]:
    """When the message was recorded, and the message, or None."""
    for connection, recorded, data in bag.messages(bag.topics[topic].connections, start):
        return recorded, bag.deserialize(data, connection.msgtype)
    return 0, None


def _picture(bag: Any, depth: Any, recorded: int) -> Any:
    """The colour image of the same frame and moment. One of another frame is returned to be refused as unaligned."""

    def misfit(image: Any) -> tuple[bool, bool, float]:
        own, other = image.header.stamp, depth.header.stamp
        apart = abs(own.sec - other.sec + (own.nanosec - other.nanosec) / 1e9)
        return apart > SAME_MOMENT or image.header.frame_id != depth.header.frame_id, image.encoding == "mono8", apart

    topics = [name for name in _topics(bag, _IMAGE) if _first(bag, name)[1].encoding in COLOUR_ENCODINGS]
    if not topics:
        return None
    connections = [connection for name in topics for connection in bag.topics[name].connections]
    around = bag.messages(connections, recorded - round(_AROUND * 1e9), recorded + round(_AROUND * 1e9))
    best = min((bag.deserialize(data, _IMAGE) for _, _, data in around), key=misfit, default=None)
    if best is None or misfit(best)[2] > SAME_MOMENT:
        raise CloudError(f"no picture on {', '.join(topics)} was taken with that depth image; try a later time")
    return best
