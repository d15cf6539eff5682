"""Timings use these generated tabletops and rooms, and these adjectives to keep sentences from repeating."""

from collections.abc import Callable
from functools import cache

import numpy as np

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.data.dataset import LabelledScene
from position3d_ros.data.generator.generate import make_scene
from position3d_ros.data.samples import generated_tabletop
from position3d_ros.evaluation.cloud_forms import in_form

ADJECTIVES = ("red", "small", "blue", "tall", "white", "old", "green", "round", "large", "yellow", "clean", "new")


def resampled(cloud: PointCloud, count: int, jitter: float) -> PointCloud:
    """Draw `count` of the cloud's points, and move each by about `jitter` metres."""
    rng = np.random.default_rng(0)
    points = cloud.select(rng.choice(np.flatnonzero(cloud.valid()), count))
    return points.replaced(xyz=points.xyz + rng.standard_normal((count, 3), np.float32) * np.float32(jitter))


def _fused() -> PointCloud:
    cloud = generated_tabletop().cloud
    return in_form(LabelledScene("tabletop", cloud, np.zeros(cloud.shape, np.int64), [], []), "fused")[0].cloud


@cache
def _room() -> PointCloud:
    return make_scene(0, 0, "room").cloud.replaced(up=None)


WORKLOADS: dict[str, Callable[[], PointCloud]] = {
    "320x240": lambda: generated_tabletop(width=320).cloud,
    "640x480": lambda: generated_tabletop().cloud,
    "1600x1200": lambda: generated_tabletop(width=1600).cloud,
    "fused table": _fused,
    "room": _room,
    "large room": lambda: resampled(_room(), 1_000_000, 0.008),
}
