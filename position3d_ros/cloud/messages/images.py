"""This module makes a cloud of depth, colour and CameraInfo messages, or of any objects with their attributes."""

import re
from typing import Any

import numpy as np

from position3d_ros.cloud.camera_info import is_raw, pinhole
from position3d_ros.cloud.depth import back_project, fit_picture, same_aspect
from position3d_ros.cloud.messages.encodings import colour_pixels, depth_pixels, image_size
from position3d_ros.cloud.raw import RawCloud
from position3d_ros.errors import CloudError
from position3d_ros.limits import MAX_POINTS

SAME_MOMENT = 0.05  # s, between the stamps of a depth image and its picture, at most


def decode_images(
    depth: Any,
    info: Any,
    colour: Any = None,
    max_points: int = MAX_POINTS,
    depth_scale: float | None = None,
    topic: str = "",
) -> RawCloud:
    """An organised cloud in the camera's optical frame. Each image is an Image or a CompressedImage.

    info: the depth image's CameraInfo, which may be of the same view at another resolution.
    depth_scale: metres per unit; by default integers are millimetres and floats are metres.
    topic: the depth image's. If its name calls the image raw, the lens's distortion is undone in both images.
    """
    count_pixels(depth, colour, max_points)
    distances = depth_pixels(depth)
    picture = None if colour is None else fit_picture(colour_pixels(colour), distances.shape)
    intrinsics, source = pinhole(info, distances.shape[0], distances.shape[1], is_raw(topic))
    if source is not None:
        # The nearest pixel is taken, because a blend across an object's edge would float in the air.
        distances = distances.take(source)
        distances[source < 0] = 0
        picture = None if picture is None else np.reshape(picture, (-1, 3)).take(source, 0)
    return back_project(distances, intrinsics, picture, depth_scale)


def count_pixels(depth: Any, colour: Any, max_points: int) -> int:
    """The depth image's number of pixels. It checks the layouts of both images, and decodes no pixel."""
    size = image_size(depth, "depth", max_points)
    if colour is not None:
        other = image_size(colour, "colour", max_points)
        if not same_frame(depth, colour) or not same_aspect(size, other):
            both = (f"{w}x{h} in {image.header.frame_id[:80]!r}" for image, (h, w) in ((depth, size), (colour, other)))
            raise CloudError("depth ({}) is not aligned with colour ({}): have the driver align it".format(*both))
    return size[0] * size[1]


def same_frame(first: Any, second: Any) -> bool:
    """Whether two messages have the same frame_id, apart from the leading slash that ROS 1 allows."""
    return bool(first.header.frame_id.lstrip("/") == second.header.frame_id.lstrip("/"))


def base_topic(topic: str) -> str:
    """An image topic without the suffix of its transport."""
    return re.sub(r"/(compressed|compressedDepth)$", "", topic)


def info_topic(depth_topic: str) -> str:
    """The camera_info beside an image topic."""
    return "".join(base_topic(depth_topic).rpartition("/")[:2]) + "camera_info"
