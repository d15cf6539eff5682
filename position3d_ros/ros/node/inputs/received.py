"""These types hold a cloud as it arrived, before it is decoded or transformed."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from builtin_interfaces.msg import Time
from std_msgs.msg import Header

from position3d_ros.cloud.fusion.voxel_map import FusedMap
from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.ros.messages import seconds


def nanoseconds(stamp: Time) -> int:
    return max(0, stamp.sec * 1_000_000_000 + stamp.nanosec)


@dataclass(eq=False)
class Capture:
    """This is one exposure of a camera. Consecutive messages with the same bytes share it, whatever their stamps."""

    topic: str = ""
    stamp: int = 0  # ns, of the first of them
    poses: dict[str, np.ndarray] = field(default_factory=dict)  # where the camera was then, by world frame
    fault: str = ""  # why it must not be used, once the camera has moved on


@dataclass(frozen=True, eq=False)
class ReceivedCloud:
    header: Header
    arrival: float  # on the steady clock
    latched: bool  # a map or a file, which does not age
    decode: Callable[[int], PointCloud | FusedMap]  # given the most points that it may have
    capture: Capture = field(default_factory=Capture)
    camera: tuple[Header, np.ndarray] | None = None  # of a fused map: the newest frame's header, and its pose there
    note: str = ""  # for the answer's message

    @property
    def stamp(self) -> float:
        return seconds(self.header.stamp)
