"""The trials share a running node, and noisy frames of a tabletop to send it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import psutil

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.data.samples import Tabletop, flickering
from position3d_ros.ros.tools.harness import Harness, grounding_node

Metrics = dict[str, Any]
NAMESPACE = "stress"


@contextmanager
def running_node(parameters: list[str]) -> Iterator[tuple[Harness, psutil.Process]]:
    with grounding_node(NAMESPACE, *parameters, log_level="warn") as process, Harness(NAMESPACE) as harness:
        harness.start_camera()
        yield harness, psutil.Process(process.pid)


def noisy_frames(table: Tabletop, rng: np.random.Generator, frames: int) -> list[PointCloud]:
    """Return frames of 640x480 from a still camera, each with its own noise."""
    shot = table.photograph()
    return [flickering(PointCloud(shot.xyz, shot.rgb), rng) for _ in range(frames)]
