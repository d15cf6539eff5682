"""A scene is given a little depth noise here, to measure whether the same scene gets the same answer."""

import zlib
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

from position3d_ros.cloud.frames import PosedFrame
from position3d_ros.data.dataset import LabelledScene
from position3d_ros.models.result import Result, Status

MOVED = 0.015  # m; a centroid that shifts further has moved


@dataclass(frozen=True)
class Jittered:
    """This is what became of an answer under noise."""

    status: str
    shift: float | None  # m, if it is FOUND both times

    @classmethod
    def of(cls, before: Result, after: Result) -> "Jittered":
        """Of several objects, the shift is the furthest that one lies from its nearest in the other answer."""
        if not (before.status is after.status is Status.FOUND):
            return cls(after.status.name, None)
        distances = cdist(*([found.centroid for found in result.objects] for result in (before, after)))
        return cls(after.status.name, float(max(distances.min(0).max(), distances.min(1).max())))


def with_jitter(scene: LabelledScene, viewpoint: np.ndarray, deviation: float) -> LabelledScene:
    """Move each point along its line of sight from `viewpoint`, and each keyframe's pixels along their own.

    The noise is Gaussian, with a standard `deviation` in metres, and is seeded by the scene's name.
    """
    rng = np.random.default_rng(zlib.crc32(f"jitter {scene.name}".encode()))
    xyz, valid = scene.cloud.xyz.reshape(-1, 3).copy(), scene.cloud.valid()
    rays = xyz[valid] - viewpoint
    ranges = np.linalg.norm(rays, axis=1, keepdims=True).clip(1e-9)
    xyz[valid] += rays / ranges * rng.normal(0, deviation, ranges.shape)
    return replace(
        scene,
        cloud=scene.cloud.replaced(xyz=xyz.reshape(scene.cloud.xyz.shape)),
        frames=[_frame_with_jitter(frame, deviation, rng) for frame in scene.frames],
    )


def _frame_with_jitter(frame: PosedFrame, deviation: float, rng: np.random.Generator) -> PosedFrame:
    rows, columns = np.indices(frame.depth.shape)
    rays = np.stack([columns, rows, np.ones_like(rows)], -1) @ np.linalg.inv(frame.intrinsics).T
    noise = rng.normal(0, deviation, frame.depth.shape) / np.linalg.norm(rays, axis=-1)
    return replace(frame, depth=(frame.depth + noise * (frame.depth > 0)).astype(frame.depth.dtype))
