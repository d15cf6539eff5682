"""Whether a scene has changed is decided here, for a Watch, for the node and for the reuse of embeddings.

When in doubt it has changed, which only costs a new encoding.
"""

from typing import NamedTuple

import numpy as np

from position3d_ros.appearance.embeddings import Embeddings
from position3d_ros.cloud.bounds import Bounds
from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.geometry.poses import pose_distance
from position3d_ros.models.scene import Scene
from position3d_ros.tracking.signature import Difference, Side, VoxelSignature

_SAME_POSE = (0.003, 0.005)  # m and radians
_SAME_VIEWPOINT = 0.01  # m, and the same for a direction
_MOSTLY_SAME = 0.1  # the share of a cloud that may have changed under a camera that has not moved
_FAITHFUL = 0.7  # the share of a candidate that must have been in it when it was cropped, and the reverse
_NOISE = 0.06  # the share of an object that may be unlike what was there


class Delivery(NamedTuple):
    """This is how a cloud reached the node. It shows a repeat before any point is decoded."""

    message: object  # it is the same object for the same message
    epoch: int  # it grows whenever all that was seen before is void
    latched: bool
    observer: np.ndarray | None
    bounds: Bounds

    def repeats(self, last: "Delivery | None") -> bool:
        """A latched map must also be placed as before, since the robot moves in it."""
        if last is None or last.message is not self.message or last.epoch != self.epoch:
            return False
        unbounded = self.bounds.workspace is None and not self.bounds.robot
        return not self.latched or (unbounded and np.array_equal(np.asarray(last.observer), np.asarray(self.observer)))


class Change(NamedTuple):
    camera_moved: bool  # by its pose
    difference: Difference | None  # None if up or the viewpoint has changed, so that the clouds are not comparable

    @property
    def scene_changed(self) -> bool:
        return self.difference is None or self.difference.real


class Snapshot:
    """It is what is kept of a cloud in order to compare later ones with it.

    pose: 4x4, from the cloud's frame to one that stands still. point_tokens: each point's token, if that is known.
    """

    def __init__(
        self, cloud: PointCloud, sensor: np.ndarray, pose: np.ndarray, point_tokens: np.ndarray | None = None
    ) -> None:
        self.pose, self.signature = pose, VoxelSignature(cloud, sensor, point_tokens)
        self._viewpoint = (cloud.up, cloud.viewpoint, cloud.observer)

    def compare(self, new: "Snapshot") -> Change:
        pairs = zip(self._viewpoint, new._viewpoint, strict=True)
        comparable = all(a is b if a is None or b is None else np.allclose(a, b, 0, _SAME_VIEWPOINT) for a, b in pairs)
        moved = not np.less(pose_distance(self.pose, new.pose), _SAME_POSE).all()
        return Change(moved, self.signature.compare(new.signature) if comparable else None)

    def is_mostly_like(self, new: "Snapshot") -> bool:
        """Whether so little differs that the camera cannot have moved, whatever its pose says."""
        return self.signature.compare(new.signature).share < _MOSTLY_SAME


class SettleDetector:
    """It notices when a stream of clouds comes to rest. `changing` says if the last differed from its predecessor."""

    def __init__(self) -> None:
        self.changing = False
        self._last: Snapshot | None = None

    def has_settled(self, cloud: PointCloud) -> bool:
        """Take in the next cloud. It is true for the first that is like its predecessor, after each change."""
        last, was_changing = self._last, self.changing
        self._last = Snapshot(cloud, np.zeros(3) if cloud.viewpoint is None else cloud.viewpoint, np.eye(4))
        self.changing = last is None or last.compare(self._last).scene_changed
        return was_changing and not self.changing


def unchanged_embeddings(old: Scene, before: Snapshot, new: Scene, after: Snapshot) -> Embeddings:
    """Return those of the old scene's embeddings that hold for tokens of the new one. Each scene has its snapshot.

    Any real change spoils an object's, since a label is small. A table stays a table while things move on it.
    """
    if not old.embeddings:
        return {}
    difference, lasting = before.signature.compare(after.signature), {}
    (went, was_spoiled), (came, is_spoiled) = _overlaps(difference.old, old, new), _overlaps(difference.new, new, old)
    for i, j in enumerate(came.argmax(1).tolist()):
        if (known := old.embeddings.get(j)) and not (new.is_object[i] and (is_spoiled[i] or was_spoiled[j])):
            lasting[i] = known._replace(fidelity=known.fidelity * min(came[i, j], went[j, i]))
    return {i: embedding for i, embedding in lasting.items() if embedding.fidelity > _FAITHFUL}


def _overlaps(side: Side, own: Scene, other: Scene) -> tuple[np.ndarray, np.ndarray]:
    """The share [own S, other S] of each token that is in each of the other's, and whether it has changed [own S].

    A point counts only for the largest token that holds it, so a smaller one that overlaps it lacks that share.
    """
    rows, columns = own.token_count + 1, other.token_count + 2  # a row for no token; columns for that and for odd
    row = own.point_tokens[side.points] % rows
    column = np.where(side.twins < 0, columns - 1, other.point_tokens[side.twins] % (columns - 1))
    weights = np.bincount(row * columns + column, side.weights, rows * columns).reshape(rows, columns)
    shares = weights / (weights.sum(1, keepdims=True) + 1e-9)
    spoiled = (shares[:, -1] > _NOISE) | (np.bincount(row[side.changed], minlength=rows) > 0)
    if not own.masks.disjoint:
        shares[:-1] *= (np.bincount(own.point_tokens + 1, minlength=rows)[1:] / own.masks.sizes.clip(1))[:, None]
    return shares[:-1, :-2], spoiled[:-1]
