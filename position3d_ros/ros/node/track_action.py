"""The TrackObject action follows an object through later clouds, and reports its pose as feedback."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from rclpy.action import ActionServer, CancelResponse
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.task import Future

from position3d_ros.action import TrackObject
from position3d_ros.ros.node.outputs.object_frame import ObjectFrame
from position3d_ros.ros.node.parameters import Settings
from position3d_ros.ros.node.refusal import Refusal, Status
from position3d_ros.ros.node.requests import Requests, check_frame
from position3d_ros.ros.node.work_queue import STEADY, Job, WorkQueue
from position3d_ros.srv import GroundObject

if TYPE_CHECKING:
    from position3d_ros.ros.node.answering import Answerer

_NAME = "track_object"
_MAX_TRACKS = 8
_CLIENT_TIMEOUT = 5.0  # s without any client, after which tracking stops
_RESULTS_KEPT = 60  # s
_FINAL = (Status.NOT_FOUND, Status.NOT_READY)  # any other refusal may pass, as a late transform does


class TrackActionServer:
    def __init__(
        self,
        node: Node,
        settings: Settings,
        queue: WorkQueue,
        requests: Requests,
        frame: ObjectFrame,
        model: Callable[[], "Answerer"],
    ) -> None:
        self._node, self._settings, self._queue = node, settings, queue
        self._requests, self._frame, self._model = requests, frame, model
        self._tracks = 0
        self._tick: Future | None = None
        self._timer = node.create_timer(1.0, self.wake, clock=STEADY)

    def advertise(self) -> None:
        self._server = ActionServer(
            self._node,
            TrackObject,
            _NAME,
            self._track,
            callback_group=ReentrantCallbackGroup(),
            cancel_callback=lambda _: CancelResponse.ACCEPT,
            result_timeout=_RESULTS_KEPT,
        )

    def wake(self) -> None:
        """Start the next step of all tracks at once, so that they share one cloud."""
        tick, self._tick = self._tick, None
        self._timer.cancel()
        if tick:
            tick.set_result(None)

    def _next_tick(self) -> Future:
        if self._tick is None:
            self._tick, self._timer.timer_period_ns = Future(), int(1e9 / self._settings.now.update_rate)
            self._timer.reset()
        return self._tick

    async def _track(self, goal: Any) -> TrackObject.Result:
        result = TrackObject.Result(status=Status.FOUND, message="the object was followed to the end")
        self._tracks += 1
        try:
            id = await self._start(goal.request, result)
            await self._follow(goal, id, result)
        except Refusal as refusal:
            result.status, result.message = refusal.status, str(refusal)
        finally:
            self._tracks -= 1
        if goal.is_cancel_requested:
            goal.canceled()
        elif result.status == Status.FOUND:
            goal.succeed()
        else:
            goal.abort()
        return result

    async def _start(self, request: TrackObject.Goal, result: TrackObject.Result) -> int:
        check_frame(request.target_frame)
        if bool(request.text) == bool(request.id) or not request.duration >= 0:
            raise Refusal(Status.INVALID_REQUEST, "give either text or id, and a duration of 0 or more")
        if self._tracks > _MAX_TRACKS:
            raise Refusal(Status.BUSY, f"{_MAX_TRACKS} objects are being tracked already")
        if request.id:
            return int(request.id)
        response = await self._requests.ask(GroundObject.Request(text=request.text, target_frame=request.target_frame))
        if not response.success:
            raise Refusal(response.status, response.message)
        if len(response.objects) > 1:
            raise Refusal(Status.AMBIGUOUS, f"the sentence means {len(response.objects)} objects; track each by its id")
        result.header, result.object = response.header, response.objects[0]
        return int(result.object.id)

    async def _follow(self, goal: Any, id: int, result: TrackObject.Result) -> None:
        """Track until the goal ends, or a Refusal says why the object is lost. `result` holds it as last seen."""
        started = client_seen = time.monotonic()
        unseen_since, duration = None, goal.request.duration or float("inf")
        while not goal.is_cancel_requested:
            now, failure = self._settings.now, Refusal(Status.NOT_FOUND, f"object {id} is hidden or out of view")
            step = Job(
                lambda observation: self._model().find(id, observation),
                goal.request.target_frame,
                now.timeout,
                urgent=False,
            )
            try:
                located, final = await self._queue.execute(step), False
            except Refusal as refusal:
                located, failure, final = None, refusal, refusal.status in _FINAL
            clock = time.monotonic()
            unseen_since, over = None if located else unseen_since or clock, clock - started >= duration
            if unseen_since and (final or over or clock - unseen_since >= now.track_patience):
                result.lost = True
                self._frame.stop(id)
                raise failure
            if located:
                result.header, result.object = located.header, located.found
                self._frame.follow(located, renew=True)
            goal.publish_feedback(
                TrackObject.Feedback(header=result.header, object=result.object, visible=bool(located))
            )
            client_seen = (
                clock
                if self._node.count_subscribers(self._node.resolve_topic_name(f"{_NAME}/_action/feedback"))
                else client_seen
            )
            if over or clock - client_seen > _CLIENT_TIMEOUT:
                return
            await self._next_tick()
