"""While the node is idle, it encodes a scene that has stopped changing, so that the next answer is quick."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node

from position3d_ros.ros.node.parameters import Settings
from position3d_ros.ros.node.refusal import Refusal
from position3d_ros.ros.node.work_queue import STEADY, Job, WorkQueue

if TYPE_CHECKING:
    from position3d_ros.ros.node.answering import Answerer

_IDLE_DELAY = 1.0  # s without a request or a tracking step, which it would hold up
# The period between polls of a still scene, and of a changing one: the least seconds, and a multiple of a poll's cost.
_AT_REST, _CHANGING = (1.0, 40), (0.3, 15)


class IdleEncoder:
    def __init__(self, node: Node, settings: Settings, queue: WorkQueue, model: Callable[[], "Answerer"]) -> None:
        self._settings, self._queue, self._model = settings, queue, model
        self._timer = node.create_timer(_IDLE_DELAY / 2, self._poll, ReentrantCallbackGroup(), clock=STEADY)
        self._last_poll_end = 0.0

    async def _poll(self) -> None:
        now, idle_since = self._settings.now, self._queue.idle_since
        if not now.encode_ahead or idle_since is None:
            return
        if idle_since != self._last_poll_end and time.monotonic() - idle_since < _IDLE_DELAY:
            return
        self._timer.cancel()
        changing, cost = False, 0.0
        try:
            job = Job(lambda observation: self._model().encode_ahead(observation), "", now.timeout, urgent=False)
            changing, cost = await self._queue.execute(job)
        except Refusal:
            pass  # a request will be told what is wrong
        finally:
            self._last_poll_end = self._queue.idle_since or 0.0
            least, times = _CHANGING if changing else _AT_REST
            self._timer.timer_period_ns = int(1e9 * max(least, times * cost))
            self._timer.reset()
