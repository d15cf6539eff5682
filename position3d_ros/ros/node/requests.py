"""Sentences arrive by service or by topic, and their answers are published from here."""

import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.qos import QoSProfile
from std_msgs.msg import Header, String

from position3d_ros.errors import TextError
from position3d_ros.limits import check_text
from position3d_ros.msg import Answer
from position3d_ros.ros.messages import seconds
from position3d_ros.ros.node.outputs.topics import Outputs, Reply
from position3d_ros.ros.node.parameters import MAX_TIMEOUT, Settings
from position3d_ros.ros.node.refusal import Refusal, Status
from position3d_ros.ros.node.work_queue import Job, Observation, WorkQueue
from position3d_ros.srv import GroundObject

if TYPE_CHECKING:
    from position3d_ros.ros.node.answering import Answerer

_QUEUE = QoSProfile(depth=2000)  # the default of 10 silently loses requests in a flood
_MAX_FRAME_NAME = 256


def check_frame(name: str) -> None:
    if len(name) > _MAX_FRAME_NAME:
        raise Refusal(Status.INVALID_REQUEST, f"target_frame is longer than {_MAX_FRAME_NAME} characters")


class Requests:
    """This serves `ground_object` and `~/sentence`, and calls `on_response` with each response."""

    def __init__(
        self,
        node: Node,
        settings: Settings,
        queue: WorkQueue,
        outputs: Outputs,
        model: Callable[[], "Answerer"],
        on_response: Callable[[GroundObject.Response], None],
    ) -> None:
        self._node, self._settings, self._queue, self._outputs = node, settings, queue, outputs
        self._model, self._on_response, self._group = model, on_response, ReentrantCallbackGroup()
        self._answers = node.create_publisher(Answer, "~/answer", _QUEUE.depth)
        node.create_subscription(String, "~/sentence", self._on_sentence, _QUEUE, callback_group=self._group)

    def advertise(self) -> None:
        self._node.create_service(
            GroundObject, "ground_object", self._serve, qos_profile=_QUEUE, callback_group=self._group
        )

    async def _serve(self, request: GroundObject.Request, _: GroundObject.Response) -> GroundObject.Response:
        response = await self.ask(request)
        if not request.dry_run and response.status != Status.TIMEOUT:
            self._publish_answer(request.text, response)
        return response

    async def _on_sentence(self, sentence: String) -> None:
        request = GroundObject.Request(text=sentence.data, target_frame=self._settings.now.world_frame)
        self._publish_answer(sentence.data, await self.ask(request))

    async def ask(self, request: GroundObject.Request) -> GroundObject.Response:
        """Answer a request. Any error fails this request, never the node."""
        answer = partial(self._answer, request, self._outputs.wants_surroundings and not request.dry_run)
        job = Job(
            answer, request.target_frame, request.timeout or self._settings.now.timeout, seconds(request.not_before)
        )
        try:
            self._check(request)
            reply = await self._queue.execute(job)
        except (Refusal, TextError) as error:
            header = job.received.header if job.received else Header()
            reply = Reply(GroundObject.Response(status=Refusal.of(error).status, message=str(error), header=header))
        response = reply.response
        response.success = response.status == Status.FOUND
        self._publish(request, reply)
        response.elapsed = Duration(seconds=time.monotonic() - job.started).to_msg()
        self._node.get_logger().info(f"{request.text[:80]!r}: {response.message}", throttle_duration_sec=0.05)
        self._on_response(response)
        return response

    def _answer(self, request: GroundObject.Request, with_surroundings: bool, observation: Observation) -> Reply:
        return self._model().answer(request, with_surroundings, observation)

    def _check(self, request: GroundObject.Request) -> None:
        check_text(request.text, self._settings.now.max_characters)
        check_frame(request.target_frame)
        if not 0 <= request.timeout <= MAX_TIMEOUT:
            raise Refusal(
                Status.INVALID_REQUEST, f"timeout must be 0 to {MAX_TIMEOUT:g} seconds, not {request.timeout:g}"
            )

    def _publish(self, request: GroundObject.Request, reply: Reply) -> None:
        # A topic has no field that could say that the object is cut off.
        safe = reply.best is not None and not reply.best.found.truncated and not request.dry_run
        if safe and reply.surroundings:
            self._outputs.publish_surroundings(reply.surroundings)
        if reply.points:
            self._outputs.show(request.text, reply.response.objects, reply.points)
        elif reply.response.status != Status.TIMEOUT:
            self._outputs.clear(reply.response.header)
        if safe:
            self._outputs.publish_target(request.text, reply)
        elif not request.dry_run:  # an arm must not take the last object for this one
            self._outputs.frame.stop()

    def _publish_answer(self, text: str, response: GroundObject.Response) -> None:
        shared = {name: getattr(response, name) for name in Answer.get_fields_and_field_types() if name != "text"}
        self._answers.publish(Answer(text=text[: self._settings.now.max_characters], **shared))
