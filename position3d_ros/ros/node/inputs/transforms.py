"""Every tf2 lookup of the node is made here. None blocks, and tf2 is needed only for a frame other than the cloud's."""

from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np
from builtin_interfaces.msg import Time as Stamp
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.time import Time
from scipy.spatial.transform import Rotation
from std_msgs.msg import Header

from position3d_ros.cloud.bounds import Bounds, Volume
from position3d_ros.errors import first_line
from position3d_ros.geometry.poses import pose_distance, pose_of
from position3d_ros.ros.node.inputs.received import ReceivedCloud, nanoseconds
from position3d_ros.ros.node.parameters import BodyPart, Settings
from position3d_ros.ros.node.refusal import Refusal, Status

HAS_TF = find_spec("tf2_ros") is not None
WORLD_FRAMES = ("odom", "world", "base_link")  # REP 105's and MoveIt's names, tried in this order
_FIXED_FRAMES = ("map", "odom", "world")  # a cloud in one of these needs no other
_HISTORY = 30.0  # s
_MOVED = (0.005, 0.01)  # m and radians; a camera that has moved by this much sees other bytes
_REPEAT = 250_000_000  # ns for which a driver may send one exposure again, as a fast one does for a slow sensor


def is_world(frame: str, world_frame: str) -> bool:
    """Return whether a frame is fixed in the world: the configured world frame, or one with a REP 105 name."""
    return frame == world_frame != "base_link" or frame.endswith(_FIXED_FRAMES)


@dataclass(frozen=True, eq=False)
class Placement:
    """This locates a cloud among the robot's frames. Poses lead from the cloud's frame, and the rest is in it."""

    target_frame: str
    to_target: np.ndarray
    world_frame: str
    to_world: np.ndarray
    up: np.ndarray | None
    up_is_trusted: bool  # the world frame was configured, not detected by its name
    observer: np.ndarray | None
    bounds: Bounds
    sensor: Header  # a frame whose origin is the camera, or else as near to it as is known
    to_sensor: np.ndarray


class Transforms:
    def __init__(self, node: Node, settings: Settings) -> None:
        self._settings, self._buffer = settings, None
        if HAS_TF:
            from tf2_ros import Buffer, TransformException, TransformListener

            self._buffer, self._error = Buffer(Duration(seconds=_HISTORY)), TransformException
            self._listener = TransformListener(self._buffer, node)

    def forget(self) -> None:
        """Clear all but static transforms. After time has jumped back, tf2 would drop new ones as too old."""
        if self._buffer is not None:
            self._buffer.clear()

    def place(self, received: ReceivedCloud, target: str, can_wait: bool) -> Placement:
        """Look up a cloud's transforms, or raise a Refusal that says which is missing.

        Unless the caller `can_wait`, a world frame that was detected and not configured is dropped when its transform
        is missing.
        """
        frame, at, now = received.header.frame_id, self.time_of(received), self._settings.now
        world = self.world_of(frame)
        try:
            to_world = self.pose_in(world, received)
        except Refusal as refusal:
            if can_wait or now.world_frame or refusal.status == Status.STALE_CLOUD:
                raise
            world, to_world = frame, np.eye(4)
        # A view that was published once stays where it was taken, while the robot's frames move on.
        base, to_base = (world, to_world) if received.latched else (frame, np.eye(4))
        from_base = np.linalg.inv(to_base)
        to_target = self.pose(base, target, at) @ to_base if target and target != frame else np.eye(4)
        up = to_world[2, :3] if now.world_frame or world in WORLD_FRAMES + _FIXED_FRAMES else None
        observer = (from_base @ self.pose(now.viewpoint_frame, base, at))[:3, [3, 0]].T if now.viewpoint_frame else None
        bounds, sensor = self.bounds(base, at).moved(from_base), self._sensor(received)
        return Placement(
            target or frame, to_target, world, to_world, up, bool(now.world_frame), observer, bounds, *sensor
        )

    def pose_in(self, world: str, received: ReceivedCloud) -> np.ndarray:
        """Return the pose of a cloud's frame in `world`. Raise STALE_CLOUD if a moved camera repeats its data."""
        frame, capture = received.header.frame_id, received.capture
        if is_world(frame, self._settings.now.world_frame):
            return self.pose(frame, world, self.time_of(received))
        if world not in capture.poses:
            with suppress(Refusal):
                capture.poses[world] = self.pose(frame, world, capture.stamp)
        if received.latched:
            return capture.poses[world] if world in capture.poses else self.pose(frame, world, 0)
        pose = self.pose(frame, world, self.time_of(received))
        if np.greater(pose_distance(capture.poses.setdefault(world, pose), pose), _MOVED).any():
            capture.fault = (
                f"the camera on {capture.topic} has moved, but sends the same data under new stamps; restart its driver"
            )
            raise Refusal(Status.STALE_CLOUD, capture.fault)
        capture.fault = ""
        return pose

    def follow(self, received: ReceivedCloud) -> None:
        """Record the camera's pose while tf2 still has it, and any fault. The cloud's transform must have arrived."""
        with suppress(Refusal):
            self.pose_in(self.world_of(received.header.frame_id), received)

    @staticmethod
    def time_of(received: ReceivedCloud) -> int:
        """Return the lookup time in nanoseconds: when a cloud was taken, or for a map zero, which means the latest."""
        stamp, first = nanoseconds(received.header.stamp), received.capture.stamp
        return 0 if received.latched else first if 0 < stamp - first < _REPEAT else stamp

    def _sensor(self, received: ReceivedCloud) -> tuple[Header, np.ndarray]:
        """An octomap casts its rays from a cloud's origin, so for a map with no camera that is the robot."""
        header, pose = received.camera or (received.header, np.eye(4))
        now = self._settings.now
        if is_world(header.frame_id, now.world_frame):
            for robot in filter(None, [now.viewpoint_frame, "base_link"]):
                with suppress(Refusal):
                    to_robot, stamp = self._look_up(received.header.frame_id, robot, self.time_of(received))
                    return Header(stamp=stamp if nanoseconds(stamp) else header.stamp, frame_id=robot), to_robot
        return header, np.linalg.inv(pose)

    def world_of(self, frame: str) -> str:
        """Return the configured or detected world frame, or `frame` itself if there is none."""
        if self._settings.now.world_frame:
            return self._settings.now.world_frame
        for world in WORLD_FRAMES if frame not in _FIXED_FRAMES else ():
            try:
                self.pose(frame, world, 0)
            except Refusal:
                continue
            return world
        return frame

    def bounds(self, frame: str, at: int) -> Bounds:
        now, workspace = self._settings.now, None
        if any(now.workspace):
            pose = self.pose(now.workspace_frame or now.world_frame, frame, at)
            workspace = Volume.between(now.workspace[:3], now.workspace[3:]).moved(pose)
        return Bounds(workspace, [self._volume(part, frame, at, now.robot_padding) for part in now.body])

    def _volume(self, part: BodyPart, frame: str, at: int, padding: float) -> Volume:
        poses = [self.pose(link, frame, at) for link in part.frames]
        if part.shape == "box":
            return Volume.between(part.numbers[:3], part.numbers[3:], padding).moved(poses[0])
        return Volume.capsule(poses[0][:3, 3], poses[-1][:3, 3], part.numbers[0] + padding)

    def pose(self, source: str, target: str, at: int) -> np.ndarray:
        """Return the transform [4, 4] from `source` to `target`, at a time in nanoseconds."""
        return np.eye(4) if source == target else self._look_up(source, target, at)[0]

    def _look_up(self, source: str, target: str, at: int) -> tuple[np.ndarray, Stamp]:
        problem = f"no transform from {source!r} to {target!r}"
        if self._buffer is None:
            raise Refusal(Status.TRANSFORM_FAILED, f"{problem}: tf2_ros is not installed")
        try:
            # Some drivers still name their frames in ROS 1's way, which tf2 refuses.
            found = self._buffer.lookup_transform_core(target.lstrip("/"), source.lstrip("/"), Time(nanoseconds=at))
        except (self._error, ValueError) as error:
            raise Refusal(Status.TRANSFORM_FAILED, f"{problem}: {first_line(error)}") from error
        q, t = found.transform.rotation, found.transform.translation
        return pose_of(Rotation.from_quat([q.x, q.y, q.z, q.w]).as_matrix(), [t.x, t.y, t.z]), found.header.stamp
