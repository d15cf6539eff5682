"""The TF frame of the last object that an arm may act on. It is stamped "now", so it must keep up with the object."""

import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from geometry_msgs.msg import Transform, TransformStamped, Vector3
from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.node import Node
from std_msgs.msg import Header

from position3d_ros.cloud.bounds import Volume
from position3d_ros.geometry.boxes import Box
from position3d_ros.msg import GroundedObject
from position3d_ros.ros.messages import pose_message
from position3d_ros.ros.node.inputs.transforms import HAS_TF
from position3d_ros.ros.node.parameters import Settings
from position3d_ros.ros.node.refusal import Refusal, Status
from position3d_ros.ros.node.work_queue import STEADY, Observation, Work, WorkQueue

if TYPE_CHECKING:
    from position3d_ros.ros.node.answering import Answerer

_PERIOD, _CHECK_PERIOD = 0.05, 0.3  # s, between broadcasts, and between looks at whether the object is still there
_SAME_PLACE = 0.01  # m


class Sighting(NamedTuple):
    header: Header
    found: GroundedObject
    world_frame: str
    in_world: Box


class ObjectFrame:
    """A frame under the world's. It is sent for max_object_age after the last answer or tracking step."""

    def __init__(self, node: Node, settings: Settings) -> None:
        self._node, self._settings = node, settings
        self.sighting: Sighting | None = None
        self._since, self._paused = 0.0, False
        self._timer = node.create_timer(_PERIOD, self._send, clock=STEADY)
        if HAS_TF:
            from tf2_ros import TransformBroadcaster

            self._broadcaster = TransformBroadcaster(node)

    def start(self, sighting: Sighting) -> None:
        if HAS_TF and self._settings.now.object_frame and sighting.world_frame:
            self.sighting, self._since, self._paused = sighting, time.monotonic(), False
            self._timer.reset()
            self._send()

    def follow(self, sighting: Sighting, renew: bool) -> None:
        """Move the frame, if it is this object's. A part of the object only tells whether it is still in its place."""
        if self.sighting is None or self.sighting.found.id != sighting.found.id:
            return
        if sighting.found.truncated:
            self._paused = not Volume(self.sighting.in_world, _SAME_PLACE).contains(sighting.in_world.center[None])[0]
        else:
            self.sighting, self._paused = sighting, False
        self._since = time.monotonic() if renew else self._since

    def pause(self, id: int) -> None:
        """Until the object is seen again."""
        self._paused |= self.sighting is not None and self.sighting.found.id == id

    def stop(self, id: int | None = None) -> None:
        if self.sighting and id in (None, self.sighting.found.id):
            self.sighting = None

    def _send(self) -> None:
        now = self._settings.now
        if self.sighting is None or not now.object_frame or time.monotonic() - self._since > now.max_object_age:
            self.sighting = None
            self._timer.cancel()
        elif not self._paused:
            pose = pose_message(self.sighting.in_world)
            position = Vector3(x=pose.position.x, y=pose.position.y, z=pose.position.z)
            link = TransformStamped(
                header=Header(stamp=self._node.get_clock().now().to_msg(), frame_id=self.sighting.world_frame),
                child_frame_id=f"{self._node.get_namespace()}/{now.object_frame}".lstrip("/"),
                transform=Transform(translation=position, rotation=pose.orientation),
            )
            self._broadcaster.sendTransform(link)


class FrameGuard:
    """Looks for the object while its frame is sent."""

    def __init__(
        self, node: Node, settings: Settings, queue: WorkQueue, frame: ObjectFrame, model: Callable[[], "Answerer"]
    ) -> None:
        self._settings, self._queue, self._frame, self._model = settings, queue, frame, model
        self._timer = node.create_timer(_CHECK_PERIOD, self._check, MutuallyExclusiveCallbackGroup(), clock=STEADY)

    async def _check(self) -> None:
        if self._frame.sighting is None:
            return
        id = self._frame.sighting.found.id
        try:
            work = Work(partial(self._look, id), "", self._settings.now.timeout, urgent=False, quiet=True)
            sighting, gone = await self._queue.do(work)
        except Refusal as refusal:  # a camera that fails says nothing of the object
            sighting, gone = None, refusal.status == Status.NOT_FOUND
        if sighting:
            self._frame.follow(sighting, renew=False)
        elif gone:
            self._frame.pause(id)
        self._timer.reset()  # so that a slow look leaves the model some rest

    def _look(self, id: int, observation: Observation) -> tuple[Sighting | None, bool]:
        return self._model().find(id, observation), self._model().is_gone(id)
