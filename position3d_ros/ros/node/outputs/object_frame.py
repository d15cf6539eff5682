"""The last object that an arm may act on gets a TF frame. It is stamped "now", so it must keep up with the object."""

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
from position3d_ros.ros.node.work_queue import STEADY, Job, Observation, WorkQueue

if TYPE_CHECKING:
    from position3d_ros.ros.node.answering import Answerer

_PERIOD, _CHECK_PERIOD = 0.05, 0.3  # s, between broadcasts, and between checks that the object is still there
_SAME_PLACE = 0.01  # m


class LocatedObject(NamedTuple):
    """This is an object as one cloud showed it, with its box in the world frame."""

    header: Header
    found: GroundedObject
    world_frame: str
    in_world: Box


class ObjectFrame:
    """The frame is a child of the world frame, sent for max_object_age after the last answer or tracking step."""

    def __init__(self, node: Node, settings: Settings) -> None:
        self._node, self._settings = node, settings
        self.located: LocatedObject | None = None
        self._since, self._paused = 0.0, False
        self._timer = node.create_timer(_PERIOD, self._send, clock=STEADY)
        if HAS_TF:
            from tf2_ros import TransformBroadcaster

            self._broadcaster = TransformBroadcaster(node)

    def start(self, located: LocatedObject) -> None:
        if HAS_TF and self._settings.now.object_frame and located.world_frame:
            self.located, self._since, self._paused = located, time.monotonic(), False
            self._timer.reset()
            self._send()

    def follow(self, located: LocatedObject, renew: bool) -> None:
        """Move the frame, if it is this object's. A truncated view only tells whether the object is still in place."""
        if self.located is None or self.located.found.id != located.found.id:
            return
        if located.found.truncated:
            self._paused = not Volume(self.located.in_world, _SAME_PLACE).contains(located.in_world.center[None])[0]
        else:
            self.located, self._paused = located, False
        self._since = time.monotonic() if renew else self._since

    def pause(self, id: int) -> None:
        """Stop broadcasting until the object is seen again."""
        self._paused |= self.located is not None and self.located.found.id == id

    def stop(self, id: int | None = None) -> None:
        if self.located and id in (None, self.located.found.id):
            self.located = None

    def _send(self) -> None:
        now = self._settings.now
        if self.located is None or not now.object_frame or time.monotonic() - self._since > now.max_object_age:
            self.located = None
            self._timer.cancel()
        elif not self._paused:
            pose = pose_message(self.located.in_world)
            position = Vector3(x=pose.position.x, y=pose.position.y, z=pose.position.z)
            link = TransformStamped(
                header=Header(stamp=self._node.get_clock().now().to_msg(), frame_id=self.located.world_frame),
                child_frame_id=f"{self._node.get_namespace()}/{now.object_frame}".lstrip("/"),
                transform=Transform(translation=position, rotation=pose.orientation),
            )
            self._broadcaster.sendTransform(link)


class ObjectFrameMonitor:
    """While the frame is broadcast, this checks that its object is still there, and moves or pauses the frame."""

    def __init__(
        self, node: Node, settings: Settings, queue: WorkQueue, frame: ObjectFrame, model: Callable[[], "Answerer"]
    ) -> None:
        self._settings, self._queue, self._frame, self._model = settings, queue, frame, model
        self._timer = node.create_timer(_CHECK_PERIOD, self._check, MutuallyExclusiveCallbackGroup(), clock=STEADY)

    async def _check(self) -> None:
        if self._frame.located is None:
            return
        id = self._frame.located.found.id
        try:
            job = Job(partial(self._locate, id), "", self._settings.now.timeout, urgent=False, keeps_idle=True)
            located, gone = await self._queue.execute(job)
        except Refusal as refusal:  # a camera that fails says nothing of the object
            located, gone = None, refusal.status == Status.NOT_FOUND
        if located:
            self._frame.follow(located, renew=False)
        elif gone:
            self._frame.pause(id)
        self._timer.reset()  # so that a slow check leaves the model some rest

    def _locate(self, id: int, observation: Observation) -> tuple[LocatedObject | None, bool]:
        return self._model().find(id, observation), self._model().is_gone(id)
