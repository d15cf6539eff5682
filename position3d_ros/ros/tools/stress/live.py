"""These trials query the node while it receives 640x480 clouds at 30 Hz."""

import sys
import time
from collections import Counter
from itertools import cycle

import numpy as np
from std_msgs.msg import Header
from tqdm import trange

from position3d_ros.data.samples import Tabletop
from position3d_ros.geometry.poses import moved
from position3d_ros.msg import GroundedObject
from position3d_ros.ros.messages import cloud_message, seconds
from position3d_ros.ros.node.refusal import ANSWERED, STATUS_NAMES
from position3d_ros.ros.tools.harness import FRAME, Harness
from position3d_ros.ros.tools.stress.fixtures import Metrics, noisy_frames, running_node
from position3d_ros.srv import GroundObject

_SOAK, _PERIODS, _WARM_UP = 1800.0, 90, 9  # s; the scene changes once in each period, of which the first warm up
_CLIENTS, _THINK_TIME = 4, 0.5  # s between an answer and that client's next request
_MAX_MEMORY_SPREAD = 0.05
_SENTENCES = ("the banana", "the mug left of the bowl", "both mugs", "the scissors", "the bottle behind the bowl")
_MOVES = 200
# Each thing's patch of the table, on which it meets no other.
_PATCHES = {
    "yellow banana": ([0.39, -0.1], [0.45, 0.08]),
    "green bottle": ([0.76, 0.04], [0.88, 0.26]),
    "orange ball": ([0.76, -0.28], [0.88, -0.08]),
}
_STEPS = (0.015, 0.15)  # m, the least and the most that a thing is moved


def soak(scale: float, parameters: list[str]) -> Metrics:
    """Each request must be answered, and memory stay flat. Mapped files do not count: the kernel evicts them."""
    rng, table, clips = np.random.default_rng(0), Tabletop(), []
    for name in _PATCHES:
        table.put(name, *_next_place(rng, table, name))
        clips.append([cloud_message(cloud, Header(frame_id=FRAME)) for cloud in noisy_frames(table, rng, 8)])
    with running_node(parameters) as (harness, process):
        harness.stream(clips[0])
        harness.pause(1)
        clients, memory, started = [_Client(harness, i) for i in range(_CLIENTS)], [], time.monotonic()
        for period in trange(_PERIODS, desc="soak"):
            harness.stream(clips[period % len(clips)])
            samples = []
            for _ in range(10):
                harness.pause(_SOAK * scale / _PERIODS / 10)
                used = process.memory_info()
                samples.append((used.rss - used.shared) / 1e6)
            memory.append(np.median(samples))
        elapsed = time.monotonic() - started
        for client in clients:
            client.stop()
    responses, warm = [response for client in clients for response in client.responses], memory[_WARM_UP:]
    latencies, spread = [seconds(response.elapsed) for response in responses], max(warm) / min(warm) - 1
    answered = sum(response.status in ANSWERED for response in responses)
    return {
        "passed": bool(answered == sum(client.sent for client in clients) and spread < _MAX_MEMORY_SPREAD),
        "minutes": round(elapsed / 60, 1),
        "clouds a second": round(harness.published / elapsed, 1),
        "memory by period (MB)": [round(x) for x in memory],
        "requests": sum(client.sent for client in clients),
        "statuses": Counter(STATUS_NAMES[response.status] for response in responses),
        "latency: median, 99%, longest (s)": np.percentile(latencies, [50, 99, 100]).round(3).tolist(),
        "memory after warm-up: first, least, most, last (MB)": [
            round(x) for x in (warm[0], min(warm), max(warm), warm[-1])
        ],
    }


class _Client:
    def __init__(self, harness: Harness, number: int) -> None:
        self._harness, self._client, self._sentences = (
            harness,
            harness.new_client(),
            cycle(np.roll(_SENTENCES, number).tolist()),
        )
        self._timer = harness.node.create_timer(_THINK_TIME, self._send)
        self.sent, self._stopped = 0, False
        self.responses: list[GroundObject.Response] = []

    def _send(self) -> None:
        self._timer.cancel()
        if not self._stopped:
            self.sent += 1
            self._client.call_async(GroundObject.Request(text=next(self._sentences))).add_done_callback(self._receive)

    def _receive(self, call: object) -> None:
        self.responses.append(call.result())  # type: ignore[attr-defined]
        self._timer.reset()

    def stop(self) -> None:
        self._stopped = True
        self._harness.until(lambda: len(self.responses) == self.sent)


def moves(scale: float, parameters: list[str]) -> Metrics:
    """A thing is moved, or taken away, between two requests. The second answer must not be the old scene's."""
    rng, table, counts = np.random.default_rng(1), Tabletop(), Counter[str]()
    pose = table.photograph(width=40).pose
    with running_node(parameters) as (harness, _):

        def locate(name: str) -> tuple[int, np.ndarray] | None:
            """The thing's id and its place on the table. No `not_before` helps the node."""
            harness.stream(noisy_frames(table, rng, 2))
            shown = seconds(harness.stamp())
            harness.pause(0.3)
            response = harness.ask(f"the {name}")
            counts["the new cloud had not arrived"] += seconds(response.header.stamp) < shown
            counts["refused"] += response.status not in ANSWERED
            return next(((found.id, moved(_centroid(found), pose)[:2]) for found in response.objects), None)

        for turn in trange(max(1, round(_MOVES * scale)), desc="moves"):
            name = list(_PATCHES)[turn % len(_PATCHES)]
            before, body = locate(name), table.things[name]
            if rng.random() < 0.3:
                del table.things[name]
                after = locate(name)
                table.things[name] = body
                counts["removed"] += 1
                old: object = after is not None and np.linalg.norm(after[1] - body.position[:2]) < 0.05
                counts["another thing was found"] += after is not None and not old
            else:
                table.put(name, *_next_place(rng, table, name))
                after, step = locate(name), (table.things[name].position - body.position)[:2]
                counts["moved"] += 1
                old = (
                    before
                    and after
                    and np.linalg.norm(after[1] - before[1]) < np.linalg.norm(after[1] - before[1] - step)
                )
                counts["moved, and found both times"] += bool(before and after)
                counts["moved, and kept its id"] += bool(before and after and before[0] == after[0])
            counts["old scene"] += bool(old)
            if old:
                print(f"turn {turn}, the {name}: {before}, then {after}", file=sys.stderr)
    return {"passed": not counts["old scene"] and not counts["refused"], **counts}


def _centroid(found: GroundedObject) -> np.ndarray:
    return np.array([found.centroid.x, found.centroid.y, found.centroid.z])


def _next_place(rng: np.random.Generator, table: Tabletop, name: str) -> np.ndarray:
    """Small steps are as likely as large ones."""
    low, high = _PATCHES[name]
    while True:
        angle, step = rng.uniform(0, 2 * np.pi), np.exp(rng.uniform(*np.log(_STEPS)))
        place = table.things[name].position[:2] + step * np.array([np.cos(angle), np.sin(angle)])
        if (place > low).all() and (place < high).all():
            return place
