"""`position3d bench` runs this to time the service. It takes the repeats and any NAME:=VALUE, and prints JSON."""

import json
import subprocess
import sys
from collections.abc import Iterable, Sequence
from statistics import median
from time import perf_counter

import numpy as np
import psutil

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.data.generator.language.vocabulary import NOUNS
from position3d_ros.data.samples import Tabletop
from position3d_ros.evaluation.memory import peak_memory
from position3d_ros.evaluation.workloads import ADJECTIVES
from position3d_ros.ros.node.refusal import ANSWERED
from position3d_ros.ros.tools.harness import Harness
from position3d_ros.ros.tools.isolation import isolate
from position3d_ros.ros.tools.stress.fixtures import NAMESPACE, Metrics, noisy_frames, running_node

Clips = Sequence[Sequence[PointCloud]]  # two, which differ in where one object is
_LATER = 3  # s, in which the node encodes ahead
_IDLE = 2.0  # s for each repeat
_BARE_SUBSCRIBER = f"""
import rclpy, sensor_msgs.msg
rclpy.init()
node = rclpy.create_node("bare")
node.create_subscription(sensor_msgs.msg.PointCloud2, "/{NAMESPACE}/points", lambda _: None, 1)
rclpy.spin(node)
"""


def time_service(scenes: Iterable[Clips], repeats: int, parameters: list[str]) -> Metrics:
    """Measure the median latencies that a client sees on a 30 Hz stream of each scene, and then the node's load."""
    with running_node(parameters) as (harness, node):
        seconds = [_time_scene(harness, clips, repeats, number) for number, clips in enumerate(scenes)]
        loads = {"idle node": _load(harness, node, repeats)}
        peak = peak_memory(node.pid) // 10**6
        with subprocess.Popen([sys.executable, "-c", _BARE_SUBSCRIBER]) as bare:
            harness.pause(3)
            loads["receiving alone"] = _load(harness, psutil.Process(bare.pid), repeats)
            bare.kill()
    return {"seconds": seconds, "percent of a core": loads, "peak memory (MB)": peak}


def _time_scene(harness: Harness, clips: Clips, repeats: int, number: int) -> dict[str, float]:
    """Each scene has nouns of its own, so that no new sentence has a phrase that is remembered."""
    still, moved = (f"the {{}} {noun}" for noun in NOUNS[2 * number : 2 * number + 2])
    harness.stream(clips[0])
    harness.pause(1)
    _call(harness, "the thing")
    seconds = {
        "a still scene, a new sentence": median(
            _call(harness, still.format(word)) for word in ADJECTIVES[: 2 * repeats]
        ),
        "a still scene, the same sentence": median(
            _call(harness, still.format(ADJECTIVES[0])) for _ in range(2 * repeats)
        ),
    }
    moves = []
    for turn, quality in enumerate(ADJECTIVES[: 2 * repeats], 1):
        harness.stream(clips[turn % 2])
        moves.append(_call(harness, moved.format(quality)))
    harness.stream(clips[1])
    harness.pause(_LATER)
    later = _call(harness, moved.format(ADJECTIVES[-1]))
    return seconds | {"one object has just moved": median(moves), f"one object moved {_LATER} s ago": later}


def _call(harness: Harness, text: str) -> float:
    harness.pause(0.2)
    began = perf_counter()
    response = harness.ask(text)
    if response.status not in ANSWERED:
        sys.exit(f"{text!r} got no answer: {response.message}")
    return perf_counter() - began


def _load(harness: Harness, process: psutil.Process, repeats: int) -> float:
    process.cpu_percent()
    harness.pause(_IDLE * repeats)
    return float(process.cpu_percent())


if __name__ == "__main__":
    isolate()
    rng, table = np.random.default_rng(0), Tabletop()
    before = noisy_frames(table, rng, 8)
    table.put("green bottle", 0.82, 0.2)
    print(json.dumps(time_service([[before, noisy_frames(table, rng, 8)]], int(sys.argv[1]), sys.argv[2:])))
