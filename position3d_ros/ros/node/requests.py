"""Requests arrive by service or by topic, and their answers are published from here."""

import time
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, TypeAlias

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.qos import QoSProfile
from std_msgs.msg import Header, String

from position3d_ros.errors import TextError
from position3d_ros.limits import check_labels, check_text
from position3d_ros.msg import Answer
from position3d_ros.ros.messages import seconds
from position3d_ros.ros.node.conversations import Conversations
from position3d_ros.ros.node.outputs.topics import Outputs, Reply
from position3d_ros.ros.node.parameters import MAX_TIMEOUT, Settings
from position3d_ros.ros.node.refusal import Refusal, Status
from position3d_ros.ros.node.work_queue import Job, Observation, WorkQueue
from position3d_ros.srv import GroundObject, ListObjects

if TYPE_CHECKING:
    from position3d_ros.ros.node.answering import Answerer

_QUEUE = QoSProfile(depth=2000)  # the default of 10 silently loses requests in a flood
_MAX_NAME = 256  # characters, of a frame or a conversation
_TOPICS_CONVERSATION = object()  # no client's string equals it

Request: TypeAlias = GroundObject.Request | ListObjects.Request
Response: TypeAlias = GroundObject.Response | ListObjects.Response


def check_frame(name: str) -> None:
    _check_name("target_frame", name)


def _check_name(field: str, name: str) -> None:
    if len(name) > _MAX_NAME:
        raise Refusal(Status.INVALID_REQUEST, f"{field} is longer than {_MAX_NAME} characters")


class Requests:
    """This serves `ground_object`, `list_objects` and `~/sentence`, and calls `on_response` with each response."""

    def __init__(
        self,
        node: Node,
        settings: Settings,
        queue: WorkQueue,
        outputs: Outputs,
        model: Callable[[], "Answerer"],
        on_response: Callable[[Response], None],
    ) -> None:
        self._node, self._settings, self._queue, self._outputs = node, settings, queue, outputs
        self._model, self._on_response, self._group = model, on_response, ReentrantCallbackGroup()
        self._conversations = Conversations(settings)
        self._answers = node.create_publisher(Answer, "~/answer", _QUEUE.depth)
        node.create_subscription(String, "~/sentence", self._on_sentence, _QUEUE, callback_group=self._group)

    def advertise(self) -> None:
        services = ((ListObjects, "list_objects", self._list), (GroundObject, "ground_object", self._serve))
        for kind, name, callback in services:
            self._node.create_service(kind, name, callback, qos_profile=_QUEUE, callback_group=self._group)

    async def _serve(self, request: GroundObject.Request, _: GroundObject.Response) -> GroundObject.Response:
        response = await self.ask(request, request.conversation or None)
        if not request.dry_run and response.status != Status.TIMEOUT:
            self._publish_answer(request.text, response)
        return response

    async def _on_sentence(self, sentence: String) -> None:
        request = GroundObject.Request(text=sentence.data, target_frame=self._settings.now.world_frame)
        self._publish_answer(sentence.data, await self.ask(request, _TOPICS_CONVERSATION))

    async def ask(self, request: GroundObject.Request, conversation: Hashable = None) -> GroundObject.Response:
        """Answer a request. Any error fails this request, never the node."""
        with_surroundings = self._outputs.wants_surroundings and not request.dry_run

        def answer(observation: Observation) -> Reply:
            context = self._conversations.recall(conversation, observation.epoch)
            return self._model().answer(request, context, with_surroundings, observation)

        job = self._job(request, answer, conversation)
        try:
            check_text(request.text, self._settings.now.max_characters)
            _check_name("conversation", request.conversation)
            reply = await self._execute(request, job)
        except (Refusal, TextError) as error:
            reply = Reply(GroundObject.Response(**_refused(error, job)))
        if reply.context:  # only here, since the model's answer may yet be thrown away for a timeout or a restart
            self._conversations.remember(conversation, job.epoch, reply.context)
        self._publish(request, reply)
        return self._concluded(repr(request.text[:80]), reply.response, job)

    async def _list(self, request: ListObjects.Request, _: ListObjects.Response) -> ListObjects.Response:
        job = self._job(request, lambda observation: self._model().list_objects(request, observation))
        try:
            check_labels(request.labels or None, self._settings.now.max_characters)
            response = await self._execute(request, job)
        except (Refusal, TextError) as error:
            response = ListObjects.Response(**_refused(error, job))
        else:
            self._outputs.publish_listing(response.objects, response.header)
        return self._concluded("list_objects", response, job)

    def _job(self, request: Request, run: Callable[[Observation], Any], conversation: Hashable = None) -> Job:
        timeout = request.timeout or self._settings.now.timeout
        return Job(run, request.target_frame, timeout, seconds(request.not_before), conversation=conversation)

    async def _execute(self, request: Request, job: Job) -> Any:
        check_frame(request.target_frame)
        if not 0 <= request.timeout <= MAX_TIMEOUT:
            raise Refusal(
                Status.INVALID_REQUEST, f"timeout must be 0 to {MAX_TIMEOUT:g} seconds, not {request.timeout:g}"
            )
        return await self._queue.execute(job)

    def _concluded(self, asked: str, response: Response, job: Job) -> Response:
        response.success = response.status == Status.FOUND
        response.elapsed = Duration(seconds=time.monotonic() - job.started).to_msg()
        self._node.get_logger().info(f"{asked}: {response.message}", throttle_duration_sec=0.05)
        self._on_response(response)
        return response

    def _publish(self, request: GroundObject.Request, reply: Reply) -> None:
        safe = reply.is_safe and not request.dry_run
        if safe and reply.surroundings:
            self._outputs.publish_surroundings(reply.surroundings)
        if reply.points:
            self._outputs.show(request.text, reply.response.objects, reply.points, reply.spot)
        elif reply.response.status != Status.TIMEOUT:
            self._outputs.clear(reply.response.header)
        if safe:
            self._outputs.publish_target(request.text, reply)
        elif not request.dry_run:  # an arm must not take the last object for this one
            self._outputs.frame.stop()

    def _publish_answer(self, text: str, response: GroundObject.Response) -> None:
        shared = {name: getattr(response, name) for name in Answer.get_fields_and_field_types() if name != "text"}
        self._answers.publish(Answer(text=text[: self._settings.now.max_characters], **shared))


def _refused(error: Exception, job: Job) -> dict[str, Any]:
    """Return the fields of a response that has no answer from the model."""
    header = job.received.header if job.received else Header()
    return {"status": Refusal.of(error).status, "message": str(error), "header": header}
