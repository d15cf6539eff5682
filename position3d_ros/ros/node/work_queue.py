"""Jobs for the model queue here. Each waits for a cloud, then for its transforms, then for the one worker thread."""

import time
import traceback
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.task import Future as Reply

from position3d_ros.ros.node.inputs.received import ReceivedCloud
from position3d_ros.ros.node.inputs.sources import PendingCloud, Source
from position3d_ros.ros.node.inputs.transforms import Placement, Transforms
from position3d_ros.ros.node.parameters import Settings
from position3d_ros.ros.node.refusal import Refusal, Status

STEADY = Clock(clock_type=ClockType.STEADY_TIME)  # for every timer, since simulated time may pause
_PERIOD = 0.02  # s, between looks at the deadlines and at tf2 while a job is open


class Observation(NamedTuple):
    """This is all that the model is given of the world: a cloud, its transforms, and the source's epoch."""

    received: ReceivedCloud
    placement: Placement
    epoch: int


@dataclass(eq=False)
class Job:
    run: Callable[[Observation], Any]  # on the worker thread
    target_frame: str
    timeout: float
    not_before: float = 0.0
    urgent: bool = True  # a request, which goes before all else
    keeps_idle: bool = False  # it does not change `idle_since`
    conversation: Hashable = None  # the jobs of one conversation run in the order in which they came
    started: float = field(default_factory=time.monotonic)
    reply: Reply = field(default_factory=Reply)
    pending_cloud: PendingCloud | None = None
    received: ReceivedCloud | None = None
    received_at: float = 0.0
    epoch: int = 0  # of the source, when it gave the cloud
    observation: Observation | None = None

    def start_again(self) -> None:
        self.pending_cloud = self.received = self.observation = None

    @property
    def waits_for(self) -> str:
        if self.received is None:
            return "the newest frame to be fused" if self.pending_cloud else "a cloud stamped at or after not_before"
        return "a transform" if self.observation is None else "the model"


class WorkQueue:
    def __init__(self, node: Node, settings: Settings, transforms: Transforms, source: Callable[[], Source]) -> None:
        self._node, self._settings, self._transforms, self._source = node, settings, transforms, source
        self.worker = ThreadPoolExecutor(1, "model")
        self._open: list[Job] = []
        self._conversing: list[Job] = []  # unlike the open ones, these keep their places until `execute` returns
        self._running: tuple[Job, Future] | None = None
        self._refusal: str | None = "the node is starting"
        self._last_end = 0.0
        self._timer = node.create_timer(_PERIOD, self.advance, clock=STEADY)
        self._guard = node.create_guard_condition(self.advance)

    @property
    def active(self) -> bool:
        return self._refusal is None

    @property
    def idle_since(self) -> float | None:
        """This is when the last job ended, on the steady clock; None while the queue is busy or closed."""
        return self._last_end if self.active and not (self._open or self._running) else None

    def open(self) -> None:
        self._refusal = None

    def close(self, reason: str) -> None:
        """Refuse all open jobs, and any later one, with NOT_READY."""
        self._refusal = reason
        for job in list(self._open):
            self._fail(job, Refusal(Status.NOT_READY, reason))

    def wake(self) -> None:
        """Have the executor call `advance`. Any thread may call this."""
        if self.active:
            self._guard.trigger()

    async def execute(self, job: Job) -> Any:
        """Queue the job, and return what `job.run` returns. Any error is raised as a Refusal.

        The next job of its conversation does not start before the caller next awaits something or returns.
        """
        if self._refusal:
            raise Refusal(Status.NOT_READY, self._refusal)
        waiting = sum(other.urgent for other in self._open)
        if job.urgent and waiting >= self._settings.now.max_waiting:
            raise Refusal(Status.BUSY, f"{waiting} requests are waiting already; try again when one is answered")
        if job.conversation is None:
            return await self._outcome(job)
        self._conversing.append(job)
        try:
            return await self._outcome(job)
        finally:
            self._conversing.remove(job)
            self.wake()

    async def _outcome(self, job: Job) -> Any:
        while True:
            job.start_again()
            job.reply = reply = Reply()
            self._open.append(job)
            self._timer.reset()
            self.advance()
            outcome = await reply
            if self._refusal:
                raise Refusal(Status.NOT_READY, self._refusal)
            timed_out = isinstance(outcome, Refusal) and outcome.status == Status.TIMEOUT
            if job.observation and job.epoch != self._source().epoch and not timed_out:
                continue  # the scene was dropped while the model worked on it
            if isinstance(outcome, Refusal):
                raise Refusal.of(outcome)
            return outcome

    def advance(self) -> None:
        """Move everything as far as it can go now."""
        if self.active:
            self._source().advance()
        for job in list(self._open):
            try:
                self._prepare(job)
            except Exception as error:
                self._fail(job, error)
        if self._running and self._running[1].done():
            (job, future), self._running = self._running, None
            if job in self._open:  # else it has timed out
                failure = future.exception()
                self._fail(job, failure) if failure else self._finish(job, future.result())
        ready = [job for job in self._open if job.observation]
        if ready and self._running is None:
            job = max(ready, key=lambda job: job.urgent)
            assert job.observation
            self._running = (job, self.worker.submit(job.run, job.observation))
            self._running[1].add_done_callback(lambda _: self.wake())
            for other in self._open:
                if job.urgent and not other.urgent:  # tracking must not go back to an older cloud than the request's
                    other.start_again()
        if not self._open:
            self._timer.cancel()

    def _prepare(self, job: Job) -> None:
        now, source = time.monotonic(), self._source()
        has_turn = job is next((other for other in self._conversing if other.conversation == job.conversation), job)
        if now - job.started > job.timeout:
            waits_for = job.waits_for if has_turn else "an earlier request of its conversation"
            raise Refusal(Status.TIMEOUT, f"no answer within {job.timeout:g} s, while waiting for {waits_for}")
        if not has_turn:
            return
        if job.received and job.epoch != source.epoch and not (self._running and self._running[0] is job):
            job.start_again()
        if job.received is None:
            job.pending_cloud = job.pending_cloud or source.request_cloud(job.not_before, job.started)
            job.received, job.received_at, job.epoch = job.pending_cloud and job.pending_cloud(), now, source.epoch
        if job.received and job.observation is None:
            can_wait = now - job.received_at < self._settings.now.transform_wait
            try:
                job.observation = Observation(
                    job.received, self._transforms.place(job.received, job.target_frame, can_wait), job.epoch
                )
            except Refusal:
                if not can_wait:
                    raise

    def restart(self) -> None:
        """Make the waiting jobs start again from the next cloud, because the scene was dropped."""
        for job in self._open:
            if not (self._running and self._running[0] is job):
                job.start_again()

    def _fail(self, job: Job, error: BaseException) -> None:
        refusal = Refusal.of(error)
        if refusal.status == Status.INTERNAL_ERROR:
            self._node.get_logger().error("".join(traceback.format_exception(error)))
        self._finish(job, refusal)

    def _finish(self, job: Job, outcome: Any) -> None:
        self._open.remove(job)
        self._last_end = self._last_end if job.keeps_idle else time.monotonic()
        job.reply.set_result(outcome)
