"""Registration lays an object from one view on an object in another, to see whether they can be the same one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree
from skimage.color import rgb2lab

from position3d_ros.cloud.colour_terms import colour_shares
from position3d_ros.cloud.frames import PosedFrame
from position3d_ros.geometry.boxes import upright_box, yaw_rotation
from position3d_ros.geometry.poses import moved, pose_of
from position3d_ros.geometry.visibility import BLANK, GONE, OUTSIDE, RECOLOURED, SEEN

SAMPLES = 300  # points of a thing
LARGE = 0.6  # m across; such a thing is a table or a wall, whose extent changes with all that stands before it
_TOUCH = 0.006  # m; a point this near another thing's lies on it
_MISFIT = 0.1  # the share of a thing that may lie where the other's view saw through
_YAWS = np.radians([0, 30, -30, 60, -60, 90, -90, 120, -120, 150, -150, 180])
_ICP_STEPS, _ICP_KEPT = 6, 80  # and the percentage of the pairs of points that each step heeds
_COVERED, _SHIFT = 0.08, 0.01  # the share of a thing that is covered or foreign, and the m by which that misplaces it
_VIEW_SIDE = 96  # pixels of a view that are kept around a thing, at most


@dataclass(frozen=True, eq=False)
class ObjectSample:
    """It holds a sample of an object's points, in the world's frame."""

    xyz: np.ndarray
    rgb: np.ndarray
    axes: np.ndarray  # rows; the last is up
    view: PosedFrame | None = None  # of it and the free space around it

    @cached_property
    def extent(self) -> np.ndarray:
        """Its box's centre, width and diagonal [5]."""
        box = upright_box(self.xyz @ self.axes.T)
        return np.array([*box.center @ self.axes, max(box.size[1], 0.03), np.linalg.norm(box.size) + 0.01])

    @cached_property
    def hues(self) -> np.ndarray:
        return hues_of(self.rgb)

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.xyz)

    def moved(self, pose: np.ndarray) -> "ObjectSample":
        view = self.view and replace(self.view, pose=pose @ self.view.pose)
        return replace(self, xyz=moved(self.xyz, pose), view=view)

    def seen_in(self, frame: PosedFrame) -> "ObjectSample":
        """This thing with the part of the frame around it as its view, if the frame shows it."""
        verdicts, pixels = frame.visibility_of(self.xyz, self.rgb)
        if not np.any(verdicts == SEEN):
            return self
        places = np.divmod(pixels[verdicts == SEEN], frame.depth.shape[1])
        side = max(map(np.ptp, places)) + 4
        top, left = (max(lines.min() - side // 2, 0) for lines in places)
        step = 1 + 2 * side // _VIEW_SIDE
        window = np.s_[top : top + 2 * side : step, left : left + 2 * side : step]
        intrinsics = np.array([[1, 0, -left], [0, 1, -top], [0, 0, step]]) / step @ frame.intrinsics
        return replace(
            self, view=PosedFrame(frame.aligned[window].copy(), frame.depth[window].copy(), intrinsics, frame.pose)
        )

    def lies_on(self, other: "ObjectSample") -> np.ndarray:
        """Which of its points lie on the other's surface."""
        return other.tree.query(self.xyz)[0] < max(_TOUCH, other.extent[4] / np.sqrt(len(other.xyz)))

    def visibility(self, frame: PosedFrame) -> np.ndarray:
        return frame.visibility_of(self.xyz, self.rgb)[0]

    def share_missing_from(self, frame: PosedFrame) -> float:
        return float(np.isin(self.visibility(frame), (GONE, RECOLOURED, BLANK)).mean())


def hues_of(rgb: np.ndarray) -> np.ndarray:
    """A unit vector, whose product with another is the overlap of their shares of the colour terms."""
    return np.sqrt(colour_shares(rgb2lab(rgb / 255)).mean(0))


def align(old: ObjectSample, new: ObjectSample, frame: PosedFrame, near: bool) -> ObjectSample | None:
    """The old thing, slid and turned so that it is the new one, which `frame` shows. None if it has another shape.

    Two views of one thing share few points, but neither has any where the other view saw through. An old thing
    that is `near` the new one may not have moved at all.
    """

    def fits(thing: ObjectSample) -> bool:
        views = ((thing, frame), (new, thing.view))
        return all(view is None or np.mean(own.visibility(view) == GONE) < _MISFIT for own, view in views)

    if near and fits(old):
        return old
    trials = (old.moved(motion) for yaw in _YAWS for motion in _registrations(old, new, yaw))
    return next(filter(fits, trials), None)


def _registrations(old: ObjectSample, new: ObjectSample, yaw: float) -> Iterator[np.ndarray]:
    """Motions that lay the old thing on the new, by trimmed ICP: first turned by just `yaw` about up, then freely."""
    rotation = old.axes.T @ yaw_rotation(yaw) @ old.axes
    shift, sample = new.extent[:3] - rotation @ old.extent[:3], new.xyz[::3]
    for turning in (False, True):
        for _ in range(_ICP_STEPS):
            distances, nearest = old.tree.query((sample - shift) @ rotation)
            kept = distances <= np.percentile(distances, _ICP_KEPT)
            source, target = old.xyz[nearest[kept]], sample[kept]
            if turning:
                left, _, right = np.linalg.svd((target - target.mean(0)).T @ source)
                rotation = left * [1, 1, np.linalg.det(left @ right)] @ right
            shift = target.mean(0) - rotation @ source.mean(0)
        yield pose_of(rotation, shift)


def is_obscured(old: ObjectSample, new: ObjectSample, frame: PosedFrame) -> bool:
    """Whether something else now covers a part of the aligned old thing, or has been taken for a part of the new."""
    verdicts, pixels = frame.visibility_of(old.xyz, old.rgb)
    lost = ~old.lies_on(new) & (verdicts != GONE) & (verdicts != OUTSIDE)
    if lost.any():  # a thing that is seen from another side hides its own points
        rows, columns = np.divmod(pixels[lost], frame.depth.shape[1])
        rays = np.column_stack([columns, rows, np.ones(len(rows))]) @ np.linalg.inv(frame.intrinsics).T
        before = moved(rays * np.nan_to_num(frame.depth[rows, columns, None]), frame.pose)
        lost[lost] = ~replace(old, xyz=before).lies_on(new)
    foreign = ~new.lies_on(old) & np.isin(new.visibility(old.view), (GONE, SEEN)) if old.view else 0
    return bool(max(lost.mean(), np.mean(foreign)) > _COVERED)


def is_misplaced(old: ObjectSample, new: ObjectSample) -> bool:
    """Whether the new thing's centroid or box is off from that of the aligned old one."""
    shifts = (old.xyz.mean(0) - new.xyz.mean(0), old.extent[:3] - new.extent[:3])
    return bool(np.linalg.norm(shifts, axis=1).max() > _SHIFT)
