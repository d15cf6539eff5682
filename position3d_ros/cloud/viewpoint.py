"""This module finds where a cloud was seen from. It uses a given viewpoint as it is, and trusts no frame's axes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from position3d_ros.cloud.frames import PosedFrame
from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.cloud.viewpoint_search import guess_viewpoint
from position3d_ros.geometry.camera import fit_camera, perpendicular
from position3d_ros.geometry.neighbours import nearest, unit
from position3d_ros.geometry.voxels import angular_downsample

_SAMPLES = 6000
_STEP = 0.04  # of the range; neighbours in a view that differ by more lie on different surfaces
_STEEP = 0.3  # the sine of the angle from the vertical within which a camera looks straight down
_AHEAD = 0.7  # the cosine within which an observer need not turn to the scene
_LEAST_DISTANCE, _EYE_RISE = 0.4, 0.7  # m, and height per distance: the decoder knows scenes as a camera sees them


@dataclass(frozen=True, eq=False)
class Viewpoint:
    """Where a cloud was seen from and in which direction, in the cloud's frame."""

    position: np.ndarray
    gaze: np.ndarray  # a unit vector
    picture_up: np.ndarray | None = None  # towards the top of the camera's picture, if that is known
    has_picture: bool = False  # whether the cloud's grid is a photograph
    up: np.ndarray | None = None  # if it was given, or the frame shows it
    frames: Sequence[PosedFrame] = ()  # that the cloud was fused from
    observer: np.ndarray | None = (
        None  # [3, 3], if "left" is another's: their position, their heading, the scene's middle
    )

    def relative(self, xyz: np.ndarray) -> np.ndarray:
        return (xyz - self.position.astype(xyz.dtype)).astype(np.float32, copy=False)

    def level_axes(self, up: np.ndarray) -> np.ndarray:
        """The right, ahead and up of whoever "left" is seen from, as rows."""
        ahead = self.gaze
        if self.observer is not None:
            position, heading, middle = self.observer
            towards, heading = (vector - up * (vector @ up) for vector in (middle - position, heading))
            turns = np.linalg.norm(towards) > _LEAST_DISTANCE / 2 and unit(towards) @ unit(heading) < _AHEAD
            ahead = towards if turns or not heading.any() else heading
        elif self.picture_up is not None and np.linalg.norm(np.cross(self.gaze, up)) < _STEEP:
            ahead = self.picture_up
        ahead = perpendicular(ahead, up)
        return np.stack([np.cross(ahead, up), ahead, up])

    def eye(self, axes: np.ndarray) -> np.ndarray:
        """Where "left" is seen from, given `level_axes`. A robot's base is raised to look down on the scene."""
        if self.observer is None:
            return self.position
        middle = self.observer[2]
        across, along, height = axes @ (self.observer[0] - middle)
        along = min(along, -_LEAST_DISTANCE)
        return middle + np.array([across, along, max(height, -_EYE_RISE * along)]) @ axes


def find_viewpoint(cloud: PointCloud, frames: Sequence[PosedFrame] = ()) -> Viewpoint:
    """Find the viewpoint of a cloud that has passed `check`."""
    valid = cloud.valid()
    indices = np.flatnonzero(valid)
    indices = np.random.default_rng(0).choice(indices, min(len(indices), _SAMPLES), replace=False)
    sample = cloud.xyz.reshape(-1, 3)[indices].astype(np.float64)
    viewer, observer = _find_camera(cloud, valid, sample, frames), cloud.observer
    if observer is None and cloud.viewpoint is not None and not np.array_equal(cloud.viewpoint, viewer.position):
        observer = np.stack([cloud.viewpoint, np.zeros(3)])
    if observer is not None:
        ranges = np.linalg.norm(sample - viewer.position, axis=1)
        observer = np.vstack([observer, np.median(sample[ranges <= np.percentile(ranges, 70)], axis=0)])
    return replace(viewer, frames=frames, observer=observer)


def _find_camera(cloud: PointCloud, valid: np.ndarray, sample: np.ndarray, frames: Sequence[PosedFrame]) -> Viewpoint:
    position, up = cloud.viewpoint, cloud.up
    camera = fit_camera(cloud.xyz, valid) if cloud.xyz.ndim == 3 else None
    if camera is not None:
        centre, (_, down, forward) = camera
        # The fit finds the origin only roughly.
        centre = centre * (np.linalg.norm(centre) > 0.01)
        there = position is not None and np.linalg.norm(position - centre) < 0.1
        return Viewpoint(position if there and position is not None else centre, forward, -down, True, up)
    for frame in reversed(frames):
        if position is not None and np.array_equal(position, frame.pose[:3, 3]):
            return Viewpoint(position, frame.pose[:3, 2], -frame.pose[:3, 1], False, up)
    if position is None:
        position, up = guess_viewpoint(sample, up)
    gaze = unit(unit(angular_downsample(sample - position)).mean(0))
    if not position.any() and gaze[2] > 0.85 and (sample[:, 2] > 0).all():  # an optical frame
        return Viewpoint(position, np.array([0.0, 0, 1]), np.array([0.0, -1, 0]), False, up)
    return Viewpoint(position, gaze if gaze.any() else np.array([1.0, 0, 0]), None, False, up)


def view_overlap(xyz: np.ndarray, position: np.ndarray) -> float:
    """The share of points that lie before or behind their neighbour in a view; least from where they were seen."""
    ranges = np.linalg.norm(xyz - position, axis=1)
    neighbour = nearest(unit(xyz - position), 1)[1][:, 0]
    return float(np.mean(np.abs(ranges - ranges[neighbour]) > _STEP * ranges))
