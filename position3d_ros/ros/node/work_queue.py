"""Work for the model. Each piece waits for a cloud, then for its transforms, then for the one worker thread."""

import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.task import Future as Reply

from position3d_ros.ros.node.inputs.received import Received
from position3d_ros.ros.node.inputs.sources import Claim, Source
from position3d_ros.ros.node.inputs.transforms import Placement, Transforms
from position3d_ros.ros.node.parameters import Settings
from position3d_ros.ros.node.refusal import Refusal, Status

STEADY = Clock(clock_type=ClockType.STEADY_TIME)  # for every timer, since simulated time may pause
_PERIOD = 0.02  # s, between looks at the deadlines and at tf2 while work is open


class Observation(NamedTuple):
    """All that the model is shown of the world."""

    received: Received
    placement: Placement
    epoch: int


@dataclass(eq=False)
class Work:
    run: Callable[[Observation], Any]  # on the worker thread
    target_frame: str
    timeout: float
    not_before: float = 0.0
    urgent: bool = True  # a request, which goes before all else
    quiet: bool = False  # the queue counts as idle since before it
    started: float = field(default_factory=time.monotonic)
    reply: Reply = field(default_factory=Reply)
    claim: Claim | None = None
    received: Received | None = None
    received_at: float = 0.0
    epoch: int = 0  # of the source, when it gave the cloud
    observation: Observation | None = None

    def start_again(self) -> None:
        self.claim = self.received = self.observation = None

    @property
    def waits_for(self) -> str:
        if self.received is None:
            return "the newest frame to be fused" if self.claim else "a cloud stamped at or after not_before"
        return "a transform" if self.observation is None else "the model"


class WorkQueue:
    def __init__(self, node: Node, settings: Settings, transforms: Transforms, source: Callable[[], Source]) -> None:
        self._node, self._settings, self._transforms, self._source = node, settings, transforms, source
        self.worker = ThreadPoolExecutor(1, "model")
        self._open: list[Work] = []
        self._running: tuple[Work, Future] | None = None
        self._refusal: str | None = "the node is starting"
        self._last_end = 0.0
        self._timer = node.create_timer(_PERIOD, self.advance, clock=STEADY)
        self._guard = node.create_guard_condition(self.advance)

    @property
    def active(self) -> bool:
        return self._refusal is None

    @property
    def idle_since(self) -> float | None:
        """On the steady clock; None while there is work, or none is taken."""
        return self._last_end if self.active and not (self._open or self._running) else None

    def open(self) -> None:
        self._refusal = None

    def close(self, reason: str) -> None:
        """All open work gets NOT_READY, and so does any later."""
        self._refusal = reason
        for work in list(self._open):
            self._fail(work, Refusal(Status.NOT_READY, reason))

    def wake(self) -> None:
        """From any thread."""
        if self.active:
            self._guard.trigger()

    async def do(self, work: Work) -> Any:
        """What `work.run` returns. Any error is raised as a Refusal."""
        if self._refusal:
            raise Refusal(Status.NOT_READY, self._refusal)
        waiting = sum(other.urgent for other in self._open)
        if work.urgent and waiting >= self._settings.now.max_waiting:
            raise Refusal(Status.BUSY, f"{waiting} requests are waiting already; try again when one is answered")
        while True:
            work.start_again()
            work.reply = reply = Reply()
            self._open.append(work)
            self._timer.reset()
            self.advance()
            outcome = await reply
            if self._refusal:
                raise Refusal(Status.NOT_READY, self._refusal)
            timed_out = isinstance(outcome, Refusal) and outcome.status == Status.TIMEOUT
            if work.observation and work.epoch != self._source().epoch and not timed_out:
                continue  # the scene was dropped while the model worked on it
            if isinstance(outcome, Refusal):
                raise Refusal.of(outcome)
            return outcome

    def advance(self) -> None:
        """Move everything as far as it can go now."""
        if self.active:
            self._source().advance()
        for work in list(self._open):
            try:
                self._prepare(work)
            except Exception as error:
                self._fail(work, error)
        if self._running and self._running[1].done():
            (work, future), self._running = self._running, None
            if work in self._open:  # else it has timed out
                failure = future.exception()
                self._fail(work, failure) if failure else self._finish(work, future.result())
        ready = [work for work in self._open if work.observation]
        if ready and self._running is None:
            work = max(ready, key=lambda work: work.urgent)
            assert work.observation
            self._running = (work, self.worker.submit(work.run, work.observation))
            self._running[1].add_done_callback(lambda _: self.wake())
            for other in self._open:
                if work.urgent and not other.urgent:  # tracking must not go back to an older cloud than the request's
                    other.start_again()
        if not self._open:
            self._timer.cancel()

    def _prepare(self, work: Work) -> None:
        now, source = time.monotonic(), self._source()
        if now - work.started > work.timeout:
            raise Refusal(Status.TIMEOUT, f"no answer within {work.timeout:g} s, while waiting for {work.waits_for}")
        if work.received and work.epoch != source.epoch and not (self._running and self._running[0] is work):
            work.start_again()
        if work.received is None:
            work.claim = work.claim or source.claim(work.not_before, work.started)
            work.received, work.received_at, work.epoch = work.claim and work.claim(), now, source.epoch
        if work.received and work.observation is None:
            patient = now - work.received_at < self._settings.now.transform_wait
            try:
                work.observation = Observation(
                    work.received, self._transforms.place(work.received, work.target_frame, patient), work.epoch
                )
            except Refusal:
                if not patient:
                    raise

    def restart(self) -> None:
        """What the open work was to be shown is void, so it starts again from the next cloud."""
        for work in self._open:
            if not (self._running and self._running[0] is work):
                work.start_again()

    def _fail(self, work: Work, error: BaseException) -> None:
        refusal = Refusal.of(error)
        if refusal.status == Status.INTERNAL_ERROR:
            self._node.get_logger().error("".join(traceback.format_exception(error)))
        self._finish(work, refusal)

    def _finish(self, work: Work, outcome: Any) -> None:
        self._open.remove(work)
        self._last_end = self._last_end if work.quiet else time.monotonic()
        work.reply.set_result(outcome)
