"""Every cloud with colour gets views: its photograph, its keyframes, or a few renderings that cover it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from pydantic import PositiveFloat, PositiveInt
from scipy import ndimage
from scipy.cluster.vq import kmeans2

from position3d_ros.calibration import Probability
from position3d_ros.cloud.frames import PosedFrame
from position3d_ros.cloud.rendering import render_frame, surface_spacing, whole_picture
from position3d_ros.geometry.camera import look_at
from position3d_ros.geometry.neighbours import unit
from position3d_ros.geometry.poses import pose_of
from position3d_ros.segmentation.candidates import Candidates, CloudView, View
from position3d_ros.segmentation.surface import GREY

_SAMPLES, _TRIAL_POINTS, _MAX_RENDERED = 6000, 60_000, 2_000_000
_SIZE, _TRIAL_SHRINK = (512, 384), 4  # pixels of a rendering; and how much smaller one is that only tests a pose
_AIMS, _SPACING_POINTS = 10, 30_000
_FILLED = 4  # pixels; farther into a hole, a rendering is grey
_BACKGROUND_WEIGHT = 0.15  # of a point that geometry takes for no object


@dataclass(frozen=True)
class ViewConfig:
    max_views: PositiveInt = 5
    min_gain: Probability = 0.05  # the share of a scene that a further view must add
    focal: PositiveFloat = 0.9  # of a rendering, over its width
    spacings_away: PositiveFloat = 260.0  # how far a rendering's camera keeps from its aim, at most


class _Sample(NamedTuple):
    xyz: np.ndarray
    weights: np.ndarray  # they add up to 1


def choose_views(candidates: Candidates, config: ViewConfig) -> list[View]:
    """`candidates` are those of geometry, which say where up is and where the objects are."""
    assert candidates.view
    source = candidates.view
    if source.cloud.rgb is None:
        return []
    if photograph := source.photograph():
        return [_photograph_view(source, np.asarray(photograph[0]), photograph[1])]
    xyz, sample = source.cloud.select(source.valid).xyz, _sample(candidates)
    keyframes = source.viewpoint.frames
    frames, views = [keyframes[i] for i in _cover(keyframes, sample, config)], []
    for frame in frames or _renderings(candidates, sample, config):
        seen, places = frame.project_visible(xyz)
        depths = (xyz[seen] - frame.pose[:3, 3]) @ frame.pose[:3, 2]
        rgb = np.asarray(whole_picture(frame.rgb))
        views.append(
            View(
                rgb,
                frame.depth,
                source.valid[seen],
                places.astype(np.float32),
                depths.astype(np.float32),
                frame,
                not frames,
            )
        )
    return [view for view in views if len(view.points)]


def _photograph_view(source: CloudView, rgb: np.ndarray, pixels: np.ndarray | None) -> View:
    (cloud, viewpoint, valid), (height, width) = source, rgb.shape[:2]
    rows, columns = np.divmod(valid if pixels is None else pixels[valid], width)
    depths = viewpoint.relative(cloud.select(valid).xyz) @ viewpoint.gaze.astype(np.float32)
    depth = np.zeros((height, width), np.float32)
    depth[rows, columns] = depths
    return View(rgb, depth, valid, (np.column_stack([columns, rows]) + np.float32(0.5)) / [width, height], depths)


def _sample(candidates: Candidates) -> _Sample:
    """It takes voxels, and not points, since those crowd where a camera has been close."""
    assert candidates.view and candidates.surface
    one_each = np.zeros(len(candidates.surface.xyz), np.int64)
    one_each[candidates.surface.point_voxel] = candidates.view.valid
    chosen = one_each[:: 1 + len(one_each) // _SAMPLES]
    weights = np.where(np.append(candidates.is_object, False)[candidates.masks.labels[chosen]], 1, _BACKGROUND_WEIGHT)
    return _Sample(candidates.view.cloud.select(chosen).xyz.astype(float), weights / weights.sum())


def _cover(frames: Sequence[PosedFrame], sample: _Sample, config: ViewConfig) -> list[int]:
    """Choose the frames that show most, one at a time. A point counts for less in a frame that is farther from it."""
    nearness = np.zeros((len(frames), len(sample.xyz)))
    for row, frame in zip(nearness, frames, strict=True):
        seen = frame.project_visible(sample.xyz)[0]
        row[seen] = 1 / np.linalg.norm(sample.xyz[seen] - frame.pose[:3, 3], axis=1)
    shown, covered = nearness / nearness.max(0, initial=1e-9), np.zeros(len(sample.xyz))
    chosen: list[int] = []
    while len(chosen) < min(config.max_views, len(frames)):
        gains = (shown - covered).clip(0) @ sample.weights
        if gains.max() <= config.min_gain * (covered @ sample.weights):
            break
        chosen.append(len(gains) - 1 - int(gains[::-1].argmax()))  # the newest of equals
        covered = np.maximum(covered, shown[chosen[-1]])
    return chosen


def _renderings(candidates: Candidates, sample: _Sample, config: ViewConfig) -> list[PosedFrame]:
    assert candidates.view
    cloud, valid, rng = candidates.view.cloud, candidates.view.valid, np.random.default_rng(0)
    points = cloud.select(valid if len(valid) <= _MAX_RENDERED else rng.choice(valid, _MAX_RENDERED, replace=False))
    few = points.select(rng.choice(len(points), min(len(points), _TRIAL_POINTS), replace=False))
    spacing, focal = surface_spacing(few.xyz[:_SPACING_POINTS], len(points)), config.focal * _SIZE[0]
    poses = _poses(candidates, sample, config.spacings_away * spacing)
    trial = spacing * np.sqrt(len(points) / len(few)), focal / _TRIAL_SHRINK
    small = _SIZE[0] // _TRIAL_SHRINK, _SIZE[1] // _TRIAL_SHRINK
    trials = [render_frame(few.xyz, few.rgb_or_black(), trial[0], pose, trial[1], small) for pose in poses]
    colours = points.rgb_or_black().clip(1)  # black stands for a hole
    frames = (
        render_frame(points.xyz, colours, spacing, poses[i], focal, _SIZE) for i in _cover(trials, sample, config)
    )
    return [_smoothed(frame) for frame in frames]


def _poses(candidates: Candidates, sample: _Sample, distance: float) -> list[np.ndarray]:
    """Cameras look at the middle, and at each cluster of objects, from the sensor's side and a little above."""
    sensor, up = candidates.frame.sensor, unit(candidates.frame.axes[2] + 0.1 * candidates.frame.axes[1])
    things = sample.xyz[sample.weights == sample.weights.max()]
    starts = things[np.linspace(0, len(things) - 1, min(_AIMS, len(things))).astype(int)]
    middle = sensor + sample.weights @ unit(sample.xyz - sensor)
    poses = [pose_of(look_at(middle - sensor, up).T, sensor)] if np.linalg.norm(middle - sensor) > 0.5 else []
    for aim in kmeans2(things, starts, minit="matrix", missing="warn")[0]:
        if (away := np.linalg.norm(sensor - aim)) > 0:
            eye = aim + (sensor - aim) * min(1, distance / away)
            poses.append(pose_of(look_at(aim - eye, up).T, eye))
    return poses


def _smoothed(frame: PosedFrame) -> PosedFrame:
    """The discs' own edges would pass for those of things, and so would colours that are spread over a large hole."""
    far = ndimage.distance_transform_edt(frame.depth == 0)[..., None] > _FILLED
    picture = np.where(far, np.uint8(GREY), np.asarray(whole_picture(frame.rgb)))
    return replace(frame, rgb=ndimage.gaussian_filter(picture, (0.9, 0.9, 0)))
