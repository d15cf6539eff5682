"""A camera's frame is scored organised, shuffled and fused into voxels; a fused scene with its keyframes and bare."""

import zlib
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.cloud.viewpoint import find_viewpoint
from position3d_ros.data.dataset import LabelledScene
from position3d_ros.geometry.voxels import group_mean, voxelise

FUSED_VOXEL = 0.005  # m


def in_form(scene: LabelledScene, form: str) -> tuple[LabelledScene, np.ndarray]:
    """Return the scene in one of FORMS, and how many of the frame's pixels each of its points stands for.

    Shuffled: the same points in random order, with no viewpoint. Fused: rigidly moved, averaged into voxels
    and shuffled, with the viewpoint given; a voxel's instance is that of most of its points.
    Bare: without the keyframes. In any other form the scene is as it was read.
    """
    valid = scene.cloud.valid()
    if form not in ("shuffled", "fused"):
        return replace(scene, frames=()) if form == "bare" else scene, valid.astype(np.int64)
    rng = np.random.default_rng(zlib.crc32(scene.name.encode()))
    order = rng.permutation(np.flatnonzero(valid))
    points = scene.cloud.select(order)
    if form == "shuffled":
        shuffled = _relabelled(scene, PointCloud(points.xyz, points.rgb), lambda labels: labels[order])
        return shuffled, np.ones(len(order), np.int64)

    rotation, shift = Rotation.from_quat(rng.normal(size=4)).as_matrix(), rng.uniform(-1, 1, 3)
    xyz = points.xyz @ rotation.T + shift
    voxel, sizes = voxelise(xyz, FUSED_VOXEL)
    count = len(sizes)
    voxel = rng.permutation(count)[voxel]
    rgb = None if points.rgb is None else group_mean(points.rgb, voxel, count).round().astype(np.uint8)
    viewpoint = rotation @ find_viewpoint(scene.cloud).position + shift
    cloud = PointCloud(group_mean(xyz, voxel, count).astype(np.float32), rgb, viewpoint=viewpoint)
    return _relabelled(scene, cloud, lambda labels: _majority(labels[order], voxel, count)), np.bincount(voxel)


def _relabelled(scene: LabelledScene, cloud: PointCloud, carry: Callable[[np.ndarray], np.ndarray]) -> LabelledScene:
    """The scene with another cloud, to whose points `carry` takes the flat labels."""
    parts = None if scene.parts is None else carry(scene.parts.ravel())
    return replace(scene, cloud=cloud, instance=carry(scene.instance.ravel()), parts=parts)


def _majority(labels: np.ndarray, voxel: np.ndarray, count: int) -> np.ndarray:
    pairs, votes = np.unique((labels + 1).astype(np.int64) * count + voxel, return_counts=True)
    pairs, majority = pairs[np.argsort(votes, kind="stable")], np.empty(count, np.int64)
    majority[pairs % count] = pairs // count - 1
    return majority
