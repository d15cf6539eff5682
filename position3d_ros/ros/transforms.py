"""From the cloud's frame to the one that a request asks for."""

from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
from rclpy.node import Node
from rclpy.time import Time
from scipy.spatial.transform import Rotation

from position3d_ros.errors import first_line
from position3d_ros.ros.cloud_input import Received, nanoseconds
from position3d_ros.ros.refusal import Refusal
from position3d_ros.srv import GroundObject


class Transform(NamedTuple):
    """x -> rotation @ x + translation, which is in `frame`."""

    frame: str
    rotation: np.ndarray
    translation: np.ndarray

    def apply(self, xyz: np.ndarray) -> np.ndarray:
        return xyz @ self.rotation.T + self.translation


class Transforms:
    """tf2 is needed only for a frame other than the cloud's."""

    def __init__(self, node: Node) -> None:
        self._buffer = None
        if find_spec("tf2_ros"):
            from tf2_ros import Buffer, TransformException, TransformListener

            self._buffer, self._error = Buffer(), TransformException
            self._listener = TransformListener(self._buffer, node)

    def find(self, received: Received, target: str) -> Transform:
        """At the cloud's stamp, or for a map at the latest time. It never blocks: a Refusal says what is missing."""
        header = received.message.header
        if target in ("", header.frame_id):
            return Transform(header.frame_id, np.eye(3), np.zeros(3))
        problem = f"no transform from {header.frame_id!r} to {target!r}"
        if self._buffer is None:
            raise Refusal(
                GroundObject.Response.TRANSFORM_FAILED, f"{problem}: tf2_ros is not installed; leave target_frame empty"
            )
        stamp = Time(nanoseconds=0 if received.latched else max(0, nanoseconds(header.stamp)))
        try:
            found = self._buffer.lookup_transform(target, header.frame_id, stamp).transform
        except self._error as error:
            raise Refusal(GroundObject.Response.TRANSFORM_FAILED, f"{problem}: {first_line(error)}") from error
        q, t = found.rotation, found.translation
        return Transform(target, Rotation.from_quat([q.x, q.y, q.z, q.w]).as_matrix(), np.array([t.x, t.y, t.z]))
