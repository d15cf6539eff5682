"""This module fuses the frames of moving cameras into one voxel map.

The newest frame replaces all that it shows, and the map remembers only what lies outside it or behind it. An average
over time would keep a thing for a while after it has been taken, and that is when an arm reaches for it.
"""

from collections import defaultdict
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from position3d_ros.cloud.bounds import Bounds
from position3d_ros.cloud.frames import PosedFrame
from position3d_ros.cloud.fusion.motion import Motion
from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.errors import CloudError
from position3d_ros.geometry import visibility
from position3d_ros.geometry.neighbours import unit
from position3d_ros.geometry.poses import moved, pose_distance
from position3d_ros.geometry.voxels import group_mean, voxelise

MAX_OBJECT_AGE = 30.0  # s that a thing may have been out of view, by default
_NEAR_VIEW = (0.1, np.radians(10))  # m and radians; frames closer than this take turns in one keyframe's place
_PATCH, _PATCH_VOXELS = 5, 12  # voxel edges; noise is scattered, but a real change fills a patch of this size
_CHANGE_RADIUS = 0.1  # m; hidden points this near a change may be the back of what has changed
_CONTRADICTED = 0.5  # the share of a view that must disagree with the map for its pose to be disbelieved
_MIN_CONTRADICTING = 1000  # voxels
_SEEN_PERCENTILE = 80  # of an object's points' stamps, which counts as when it was last seen
_MATCH_RADIUS = 0.02  # m
_STEEP = 0.95  # the cosine from the vertical within which a camera looks straight down


@dataclass(frozen=True)
class FusionConfig:
    voxel_size: float = 0.004  # m
    max_range: float = 3.0  # m; depth beyond this is too coarse to keep
    max_voxels: int = 1_000_000  # beyond these, the longest unseen go
    max_keyframes: int = 24
    max_speed: float = 0.3  # m/s; a faster camera's frames are blurred, and out of step with their poses
    max_turn_rate: float = 0.6  # radians per second


class Fused(Enum):
    """What `Fusion.add` did with a frame."""

    ADDED = "ADDED"
    TOO_FAST = "TOO_FAST"  # the frame was skipped
    STARTED_OVER = "STARTED_OVER"  # the pose or time jumped, so the map holds this frame alone


@dataclass(frozen=True, eq=False)
class FusedMap:
    """A snapshot of the map, which later frames do not change."""

    cloud: PointCloud  # in the world's frame, seen from the first camera
    frames: list[PosedFrame]  # the keyframes, the newest last
    stamps: np.ndarray  # [N], seconds: when each point was last seen

    def last_seen(self, xyz: np.ndarray) -> float:
        """When the thing with the points `xyz` [N, 3] was last in view; minus infinity if the map has lost it."""
        low, high = xyz.min(0) - _MATCH_RADIUS, xyz.max(0) + _MATCH_RADIUS
        near = np.flatnonzero(((self.cloud.xyz > low) & (self.cloud.xyz < high)).all(1))
        _, found = KDTree(self.cloud.xyz[near]).query(xyz[:: 1 + len(xyz) // 500], distance_upper_bound=_MATCH_RADIUS)
        return float(np.percentile(np.append(self.stamps[near], -np.inf)[found], _SEEN_PERCENTILE, method="lower"))


class _Voxels(NamedTuple):
    xyz: np.ndarray
    rgb: np.ndarray
    stamps: np.ndarray


class _Keyframe(NamedTuple):
    place: np.ndarray  # the pose of the first frame here, so that slow motion does not drag it along
    frame: PosedFrame


class Fusion:
    """Builds a map from posed frames.

    up: a direction in the world's frame, or None to have it estimated.
    observer: a position and a direction [2, 3] in that frame, from which "left" is seen. By default it is the first
    camera's first pose, so that "left" stays put while the camera moves.
    """

    def __init__(
        self,
        config: FusionConfig | None = None,
        up: tuple[float, float, float] | None = (0, 0, 1),
        observer: ArrayLike | None = None,
    ) -> None:
        self.config, self.up = config or FusionConfig(), up
        self.observer = checked_observer(observer)
        self.reset()

    def reset(self) -> None:
        self._motions: dict[str, Motion] = defaultdict(Motion)
        self._first_poses: dict[str, np.ndarray] = {}
        self._clear_map()

    def _clear_map(self) -> None:
        self._voxels = _Voxels(np.zeros((0, 3), np.float32), np.zeros((0, 3), np.uint8), np.zeros(0))
        self._keyframes: list[_Keyframe] = []
        self._positions: dict[str, np.ndarray] = {}
        self._jumped = False

    def move(self, pose: np.ndarray, stamp: float, camera: str = "") -> None:
        """Record a camera's pose between the frames that are added, so that a short jerk or a small jump is noticed."""
        self._jumped |= self._motions[camera].add(pose, stamp)

    def add(self, frame: PosedFrame, stamp: float, camera: str = "", bounds: Bounds | None = None) -> Fused:
        """Fuse a frame. `stamp` is in seconds; `bounds` are in the world's frame, with the robot as it stood then."""
        self.move(frame.pose, stamp, camera)
        speed, turn_rate = self._motions[camera].speeds()
        if speed > self.config.max_speed or turn_rate > self.config.max_turn_rate:
            return Fused.TOO_FAST
        bounds = bounds or Bounds()
        new, old = self._voxels_of(frame, stamp, bounds), self._voxels
        labels, _ = frame.visibility_of(old.xyz, old.rgb)
        new_labels = (
            self._keyframes[-1].frame.visibility_of(new.xyz, new.rgb)[0] if self._keyframes else np.zeros(len(new.xyz))
        )
        started_over = self._jumped or _contradicts(labels) or _contradicts(new_labels)
        if started_over:
            self._clear_map()
        else:
            kept = labels <= visibility.HIDDEN
            changes = np.vstack([old.xyz[labels == visibility.GONE], new.xyz[new_labels == visibility.GONE]])
            hidden = np.flatnonzero(labels == visibility.HIDDEN)
            kept[hidden[self._near_change(old.xyz[hidden], changes)]] = False
            kept[kept] = Bounds(bounds.workspace).keeps(old.xyz[kept])
            new = _Voxels(*(np.concatenate([before[kept], now]) for before, now in zip(old, new, strict=True)))
        self._voxels = _Voxels(*(values[-self.config.max_voxels :] for values in new))
        self._positions[camera] = frame.pose[:3, 3]
        self._first_poses.setdefault(camera, frame.pose)
        self._add_keyframe(frame)
        return Fused.STARTED_OVER if started_over else Fused.ADDED

    def map(self) -> FusedMap:
        if not self._keyframes:
            raise CloudError("no frame has been fused yet")
        xyz, rgb, stamps = self._voxels
        observer = self._first_observer() if self.observer is None else self.observer
        cloud = PointCloud(xyz, rgb if rgb.any() else None, self.up, self._positions[min(self._positions)], observer)
        return FusedMap(cloud, [keyframe.frame for keyframe in self._keyframes], stamps)

    def _first_observer(self) -> np.ndarray:
        """A camera that looks straight down faces the top of its picture."""
        _, down, gaze, position = self._first_poses[min(self._first_poses)][:3].T
        steep = abs(gaze @ unit(np.array((0, 0, 1) if self.up is None else self.up, float))) > _STEEP
        return np.stack([position, -down if steep else gaze])

    def _voxels_of(self, frame: PosedFrame, stamp: float, bounds: Bounds) -> _Voxels:
        xyz, rgb = frame.points(self.config.max_range)
        kept = bounds.moved(np.linalg.inv(frame.pose)).keeps(xyz)  # before thinning, which would blend the arm in
        xyz, rgb = _downsampled(xyz.compress(kept, 0), rgb.compress(kept, 0), self.config.voxel_size)
        return _Voxels(moved(xyz, frame.pose).astype(np.float32), rgb, np.full(len(xyz), float(stamp)))

    def _near_change(self, xyz: np.ndarray, changes: np.ndarray) -> np.ndarray:
        if len(changes) and len(xyz):
            patch, _ = voxelise(changes - changes[0], _PATCH * self.config.voxel_size)
            _, first, counts = np.unique(patch, return_index=True, return_counts=True)
            return np.isfinite(KDTree(changes[first[counts >= _PATCH_VOXELS]]).query(xyz, 1, 0, 2, _CHANGE_RADIUS)[0])
        return np.zeros(len(xyz), bool)

    def _add_keyframe(self, frame: PosedFrame) -> None:
        near = [
            i
            for i, kept in enumerate(self._keyframes)
            if np.less(pose_distance(kept.place, frame.pose), _NEAR_VIEW).all()
        ]
        self._keyframes.append(_Keyframe(self._keyframes.pop(near[-1]).place if near else frame.pose, frame))
        del self._keyframes[: -self.config.max_keyframes]


def checked_observer(observer: ArrayLike | None) -> np.ndarray | None:
    """Return the observer as an array [2, 3], or raise CloudError unless it is a position and a direction."""
    return PointCloud(np.zeros((0, 3)), observer=observer).observer


def _downsampled(xyz: np.ndarray, rgb: np.ndarray, size: float) -> tuple[np.ndarray, np.ndarray]:
    """Each voxel's mean point and mean colour [V, 3]. The grid begins half a voxel below the lowest coordinates."""
    xyz = xyz.astype(float)
    # NumPy reduces one column at a time several times as fast as it does all three.
    origin = np.array([column.min(initial=np.inf) for column in xyz.T]) - size / 2
    voxel, edges = voxelise(xyz - origin, size)
    return group_mean(xyz, voxel, len(edges)), np.rint(group_mean(rgb, voxel, len(edges))).astype(np.uint8)


def _contradicts(labels: np.ndarray) -> bool:
    gone, agreeing = (
        np.sum(labels == visibility.GONE),
        np.sum((labels == visibility.SEEN) | (labels == visibility.RECOLOURED)),
    )
    return bool(gone > _MIN_CONTRADICTING and gone > _CONTRADICTED * (gone + agreeing))
