"""The grounding node. Its callbacks share one thread and never block; one worker thread runs the model."""

import time
import traceback
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeAlias

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.clock import Clock, ClockType
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.qos import QoSProfile
from rclpy.task import Future as Reply
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from position3d_ros.errors import TextError
from position3d_ros.limits import check_text
from position3d_ros.ros.answering import Answerer
from position3d_ros.ros.cloud_input import CloudInput, Received, nanoseconds
from position3d_ros.ros.outputs import Outputs
from position3d_ros.ros.parameters import MAX_TIMEOUT, declare_parameters
from position3d_ros.ros.refusal import Refusal
from position3d_ros.ros.transforms import Transform, Transforms
from position3d_ros.srv import GroundObject

Response: TypeAlias = GroundObject.Response
_MATCH_PERIOD = 0.1  # s, between looks at the publishers' QoS
_DEADLINE_PERIOD = 0.02  # s, between looks at the deadlines while requests are open
_SERVICE_QUEUE = 2000  # the default of 10 silently loses requests in a flood
_MAX_FRAME_NAME = 256


@dataclass(eq=False)
class _Call:
    """An open request. It waits for a cloud, then for a transform, then for the model."""

    request: GroundObject.Request
    timeout: float
    started: float = field(default_factory=time.monotonic)
    reply: Reply = field(default_factory=Reply)
    cloud: Received | None = None
    cloud_since: float = 0.0
    transform: Transform | None = None

    @property
    def waits_for(self) -> str:
        if self.cloud is None:
            return "a cloud stamped at or after not_before"
        return f"the transform to {self.request.target_frame!r}" if self.transform is None else "the model"


class GroundingNode(Node):
    def __init__(self) -> None:
        super().__init__("grounding_node")
        self._settings = declare_parameters(self)
        self._calls: list[_Call] = []
        self._running: tuple[_Call, Future] | None = None
        self._answerer: Answerer | None = None
        self._closed = False
        self._input = CloudInput(self, self._settings, self._advance)
        self._outputs, self._transforms = Outputs(self), Transforms(self)
        # Simulated time may pause, so the timers follow the steady clock.
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self.create_timer(_MATCH_PERIOD, self._input.match_publishers, clock=steady)
        self._deadlines = self.create_timer(_DEADLINE_PERIOD, self._advance, clock=steady)
        self._worker_done = self.create_guard_condition(self._advance)
        self._worker = ThreadPoolExecutor(1, "model")
        self.get_logger().info(f"loading {self._settings.model}")
        self._loading = self._worker.submit(Answerer, self._settings)

    def close(self) -> None:
        """Refuse all open requests, and any later one."""
        self._closed = True
        for call in list(self._calls):
            self._refuse(call, Refusal(Response.NOT_READY, "the node is shutting down"))

    async def _serve(self, request: GroundObject.Request, _: Response) -> Response:
        call = _Call(request, request.timeout or self._settings.timeout)
        try:
            self._admit(request)
        except (Refusal, TextError) as error:
            self._refuse(call, error)
        else:
            self._calls.append(call)
            self._deadlines.reset()
            self._advance()
        return await call.reply

    def _admit(self, request: GroundObject.Request) -> None:
        check_text(request.text, self._settings.max_characters)
        if not 0 <= request.timeout <= MAX_TIMEOUT:
            raise Refusal(
                Response.INVALID_REQUEST, f"timeout must be 0 to {MAX_TIMEOUT:g} seconds, not {request.timeout:g}"
            )
        if len(request.target_frame) > _MAX_FRAME_NAME:
            raise Refusal(Response.INVALID_REQUEST, f"target_frame is longer than {_MAX_FRAME_NAME} characters")
        if self._closed:
            raise Refusal(Response.NOT_READY, "the node is shutting down")
        if len(self._calls) >= self._settings.max_waiting:
            raise Refusal(
                Response.BUSY, f"{len(self._calls)} requests are waiting already; try again when one is answered"
            )

    def _advance(self) -> None:
        """Move every open request as far as it can go now."""
        if self._answerer is None:
            self._offer_service()
            return
        for call in list(self._calls):
            try:
                self._prepare(call)
            except Exception as error:
                self._refuse(call, error)
        if self._running and self._running[1].done():
            (call, work), self._running = self._running, None
            if call in self._calls:  # else it timed out, and must publish nothing
                self._deliver(call, work)
        for call in self._calls:
            if self._running is None and call.cloud and call.transform:
                work = self._worker.submit(self._answerer.answer, call.request, call.cloud.message, call.transform)
                self._running = (call, work)
                work.add_done_callback(lambda _: self._closed or self._worker_done.trigger())
        if not self._calls:
            self._deadlines.cancel()

    def _offer_service(self) -> None:
        """Once the model has loaded. If it could not, its error ends the node."""
        if self._loading.done():
            self._answerer = self._loading.result()
            qos, group = QoSProfile(depth=_SERVICE_QUEUE), ReentrantCallbackGroup()
            self.create_service(GroundObject, "ground_object", self._serve, qos_profile=qos, callback_group=group)
            self.get_logger().info(
                f"ready on {self._answerer.grounder.device}: call {self.resolve_service_name('ground_object')}"
            )

    def _prepare(self, call: _Call) -> None:
        now = time.monotonic()
        if now - call.started > call.timeout:
            raise Refusal(Response.TIMEOUT, f"no answer within {call.timeout:g} s, while waiting for {call.waits_for}")
        if call.cloud is None:
            newest, not_before = self._input.newest, nanoseconds(call.request.not_before)
            if not_before > 0 and (newest is None or nanoseconds(newest.message.header.stamp) < not_before):
                return
            call.cloud, call.cloud_since = self._input.current(), now
        if call.transform is None:
            try:
                call.transform = self._transforms.find(call.cloud, call.request.target_frame)
            except Refusal:
                if now - call.cloud_since >= self._settings.transform_wait:
                    raise

    def _deliver(self, call: _Call, work: Future) -> None:
        try:
            response, points = work.result()
        except Exception as error:
            self._refuse(call, error)
        else:
            if call.cloud and call.cloud.latched:
                response.message += f" (from a latched map that is {self._input.stamp_age(call.cloud):.1f} s old)"
            self._finish(call, response, points)

    def _refuse(self, call: _Call, error: Exception) -> None:
        """Any error fails one request, never the node."""
        refusal = Refusal.of(error)
        if refusal.status == Response.INTERNAL_ERROR:
            self.get_logger().error("".join(traceback.format_exception(error)))
        header = call.cloud.message.header if call.cloud else Header()
        self._finish(call, Response(status=refusal.status, message=str(refusal), header=header), None)

    def _finish(self, call: _Call, response: Response, points: PointCloud2 | None) -> None:
        if call in self._calls:
            self._calls.remove(call)
        response.success = response.status == Response.FOUND
        if response.success:
            self._outputs.show(call.request.text, response.objects, points)
            if not call.request.dry_run:
                self._outputs.command(response.objects[0], response.header)
        elif response.status != Response.TIMEOUT:
            self._outputs.clear(response.header)
        response.elapsed = Duration(seconds=time.monotonic() - call.started).to_msg()
        self.get_logger().info(f"{call.request.text[:80]!r}: {response.message}", throttle_duration_sec=0.05)
        call.reply.set_result(response)
