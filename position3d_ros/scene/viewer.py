"""Where a cloud was seen from. A given viewpoint is used as it is; no frame's axes are taken on trust."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from position3d_ros.cloud.frames import PosedFrame
from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.geometry.camera import fit_camera, perpendicular
from position3d_ros.geometry.neighbours import nearest, unit
from position3d_ros.geometry.planes import largest_plane
from position3d_ros.geometry.voxels import view_samples

_SAMPLES = 6000
_STEP = 0.04  # of the range; neighbours in a view that differ by more lie on different surfaces
_CLEAR = 0.03  # the overlap that edges alone give a true view
_MIN_RANGE = 0.1  # m, of a depth sensor
_LEVEL, _UPRIGHT = 0.995, 0.1  # the z of a level plane's normal, at least, and of an upright one's, at most
_DEAD_LEVEL = 0.9995  # a calibrated base is this level; a camera that looks down seldom is
_ELEVATION = np.radians(40)  # of a viewpoint that has to be guessed
_AZIMUTHS = np.radians(np.arange(0, 360, 30))
_STEEP = 0.3  # the sine of the angle from the vertical within which a camera looks straight down
_AHEAD = 0.7  # the cosine within which an observer need not turn to the scene
_LEAST_DISTANCE, _EYE_RISE = 0.4, 0.7  # m, and height per distance: the decoder knows scenes as a camera sees them


@dataclass(frozen=True, eq=False)
class Viewer:
    """In the cloud's frame."""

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


def find_viewer(cloud: PointCloud, frames: Sequence[PosedFrame] = ()) -> Viewer:
    """The viewer of a cloud that has passed `check`."""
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


def _find_camera(cloud: PointCloud, valid: np.ndarray, sample: np.ndarray, frames: Sequence[PosedFrame]) -> Viewer:
    position, up = cloud.viewpoint, cloud.up
    camera = fit_camera(cloud.xyz, valid) if cloud.xyz.ndim == 3 else None
    if camera is not None:
        centre, (_, down, forward) = camera
        # The fit finds the origin only roughly.
        centre = centre * (np.linalg.norm(centre) > 0.01)
        there = position is not None and np.linalg.norm(position - centre) < 0.1
        return Viewer(position if there and position is not None else centre, forward, -down, True, up)
    for frame in reversed(frames):
        if position is not None and np.array_equal(position, frame.pose[:3, 3]):
            return Viewer(position, frame.pose[:3, 2], -frame.pose[:3, 1], False, up)
    if position is None:
        position, up = _guess_position(sample, up)
    gaze = unit(unit(view_samples(sample - position)).mean(0))
    if not position.any() and gaze[2] > 0.85 and (sample[:, 2] > 0).all():  # an optical frame
        return Viewer(position, np.array([0.0, 0, 1]), np.array([0.0, -1, 0]), False, up)
    return Viewer(position, gaze if gaze.any() else np.array([1.0, 0, 0]), None, False, up)


def view_overlap(xyz: np.ndarray, position: np.ndarray) -> float:
    """The share of points that lie before or behind their neighbour in a view; least from where they were seen."""
    ranges = np.linalg.norm(xyz - position, axis=1)
    neighbour = nearest(unit(xyz - position), 1)[1][:, 0]
    return float(np.mean(np.abs(ranges - ranges[neighbour]) > _STEP * ranges))


def _guess_position(xyz: np.ndarray, up: np.ndarray | None) -> tuple[np.ndarray, np.ndarray | None]:
    """The origin if the cloud looks like a sensor's view from there, else the clearest view from above; and up."""
    middle, ranges = np.median(xyz, axis=0), np.linalg.norm(xyz, axis=1)
    radius = float(np.percentile(np.linalg.norm(xyz - middle, axis=1), 80))
    point, normal = largest_plane(xyz, 0.01 * radius)
    height = (xyz - point) @ normal
    sides = np.sign(height[(np.abs(height) > 0.03 * radius) & (np.abs(height) < 0.4 * radius)])
    normal = normal * (-1 if sides.sum() < 0 else 1)  # towards the things that stand on the plane

    # A sensor keeps its distance, looks one way, and does not lie in the surface that it sees.
    outside = (
        np.percentile(ranges, 0.5) > _MIN_RANGE
        and np.linalg.norm(unit(xyz).mean(0)) > 0.6
        and abs(point @ normal) > 0.1 * np.percentile(ranges, 25)
    )
    # A map or a robot's base has z up (REP 103), so its largest plane is level or upright.
    z_up = normal[2] > _LEVEL or (not outside and not _UPRIGHT < abs(normal[2]) < _LEVEL)
    from_origin = view_overlap(xyz, np.zeros(3)) if outside else np.inf
    # Things that stand on the plane's far side suggest an origin under the table, as a robot's base is. It must
    # then beat every other view outright.
    standing = normal if up is None else up
    under_table = point @ standing > 0 and (normal[2] > _DEAD_LEVEL if up is None else abs(normal @ up) > _LEVEL)
    if from_origin < _CLEAR and not under_table:
        return np.zeros(3), up

    likely_up = np.array([0.0, 0, 1]) if up is None and z_up else up
    above = normal if likely_up is None else likely_up
    back = perpendicular(-middle if outside or np.linalg.norm(middle) > radius else np.array([0.0, -1, 0]), above)
    around = np.cos(_AZIMUTHS)[:, None] * back + np.sin(_AZIMUTHS)[:, None] * np.cross(above, back)
    candidates = middle + max(1.7 * radius, 0.5) * (np.cos(_ELEVATION) * around + np.sin(_ELEVATION) * above)
    overlaps = np.array([view_overlap(xyz, candidate) for candidate in candidates])
    if from_origin < (overlaps.min() if under_table else 1.5 * overlaps.min() + _CLEAR):
        return np.zeros(3), up
    # Without evidence for another side, the viewer stands on the origin's.
    return candidates[np.argmin(overlaps + 0.005 * (1 - np.cos(_AZIMUTHS)))], likely_up
