"""Encoding a scene that has come to rest, before anyone asks about it."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node

from position3d_ros.ros.node.parameters import Settings
from position3d_ros.ros.node.refusal import Refusal
from position3d_ros.ros.node.work_queue import STEADY, Work, WorkQueue

if TYPE_CHECKING:
    from position3d_ros.ros.node.answering import Answerer

_QUIET = 1.0  # s without a request or a tracking step, which it would hold up
# Between glances at a scene that rests, and at one that changes: seconds, and at least so many times a glance's cost.
_AT_REST, _CHANGING = (1.0, 40), (0.3, 15)


class IdleEncoder:
    def __init__(self, node: Node, settings: Settings, queue: WorkQueue, model: Callable[[], "Answerer"]) -> None:
        self._settings, self._queue, self._model = settings, queue, model
        self._timer = node.create_timer(_QUIET / 2, self._glance, ReentrantCallbackGroup(), clock=STEADY)
        self._own_end = 0.0

    async def _glance(self) -> None:
        now, idle_since = self._settings.now, self._queue.idle_since
        if not now.encode_ahead or idle_since is None:
            return
        if idle_since != self._own_end and time.monotonic() - idle_since < _QUIET:
            return
        self._timer.cancel()
        changing, cost = False, 0.0
        try:
            work = Work(lambda observation: self._model().look_ahead(observation), "", now.timeout, urgent=False)
            changing, cost = await self._queue.do(work)
        except Refusal:
            pass  # a request will be told what is wrong
        finally:
            self._own_end = self._queue.idle_since or 0.0
            least, times = _CHANGING if changing else _AT_REST
            self._timer.timer_period_ns = int(1e9 * max(least, times * cost))
            self._timer.reset()
