"""The decoder trains on the candidates that serving would give it, set beside each scene's true things."""

from dataclasses import dataclass, replace

import numpy as np

from position3d_ros.calibration import Cuts
from position3d_ros.data.dataset import Instance, LabelledScene
from position3d_ros.geometry.boxes import Box
from position3d_ros.geometry.voxels import group_mean, overlap
from position3d_ros.segmentation.box_fitting import BoxFitConfig, fit_boxes
from position3d_ros.segmentation.candidates import CloudView
from position3d_ros.segmentation.pool import CandidatePool
from position3d_ros.stopwatch import Stopwatch

_TABLETOP_NOISE, _ROOM_NOISE = 0.001, 0.008  # m, at most
_CUTS = (0.35, 0.5, 0.65, 0.65, 0.75, 0.85, 0.92)  # other cuts split and merge, as a real sensor makes the grouping do


@dataclass(frozen=True, eq=False)
class SegmentedScene:
    """It is in the view's frame. A box is a row of its centre, its size and its yaw."""

    room: bool
    instances: list[Instance]
    true_boxes: np.ndarray  # [I, 7]
    boxes: np.ndarray  # [S, 7]
    roles: np.ndarray  # [S, 3]
    affinity: np.ndarray  # [S, S]
    remoteness: np.ndarray  # [S]
    shared: np.ndarray  # [S, I], voxels
    totals: np.ndarray  # [I], voxels

    def broken(self, rng: np.random.Generator, splits: float, scraps: int) -> "SegmentedScene":
        """Cut the share `splits` of the segments in two, and put `scraps` of nothing beside some."""
        count = len(self.boxes)
        cut, littered = np.flatnonzero(rng.random(count) < splits), rng.integers(count, size=scraps)
        source = np.concatenate([np.arange(count), cut, littered])
        halves, litter = count + np.arange(len(cut)), np.arange(count + len(cut), len(source))
        boxes, roles, shared = self.boxes[source], self.roles[source], self.shared[source]
        affinity = np.pad(self.affinity, (0, len(source) - count))
        for one, other in zip(cut, halves, strict=True):
            upright, share = boxes[one, 5] > boxes[one, 3] * rng.uniform(0.6, 1.6), rng.uniform(0.15, 0.5)
            along = np.array([0, 0, 1] if upright else [np.cos(boxes[one, 6]), np.sin(boxes[one, 6]), 0])
            along = along * boxes[one, 3 + 2 * upright] * rng.choice([-0.5, 0.5])
            for piece, own, shift in ((one, 1 - share, -share), (other, share, 1 - share)):
                boxes[piece, :3] += shift * along
                boxes[piece, 3 + 2 * upright] *= own
                shared[piece] *= own
            affinity[one, other] = affinity[other, one] = rng.uniform(0.1, 0.75)
        typical = np.median(self.boxes[:, 3:6].max(1))
        boxes[litter, :3] += rng.uniform(-0.6, 0.6, (scraps, 3)) * self.boxes[littered, 3:6]
        boxes[litter, 3:6] = (
            typical
            * -np.sort(-rng.uniform(0.02, [0.45, 0.3, 0.12], (scraps, 3)))[:, rng.choice([[0, 1, 2], [0, 2, 1]])]
        )
        roles[litter] = rng.dirichlet([1.5, 0.3, 0.4], scraps)
        shared[litter] = np.arange(shared.shape[1]) == 0
        affinity[litter, littered] = affinity[littered, litter] = rng.uniform(0, 0.6, scraps)
        return replace(
            self, boxes=boxes, roles=roles, affinity=affinity, remoteness=self.remoteness[source], shared=shared
        )

    def most_salient(self, count: int) -> "SegmentedScene":
        cut = {name: getattr(self, name)[:count] for name in ("boxes", "roles", "remoteness", "shared")}
        return replace(self, affinity=self.affinity[:count, :count], **cut)


def segment_scene(scene: LabelledScene, pool: CandidatePool, rng: np.random.Generator) -> SegmentedScene:
    """Keep the salient candidates. The networks have learned this scene, so they are shown a noisier copy."""
    cloud, room, cut = scene.cloud, scene.is_room, float(rng.choice(_CUTS))
    noise = rng.normal(0, rng.uniform(0, _ROOM_NOISE if room else _TABLETOP_NOISE), cloud.xyz.shape)
    xyz = np.where(cloud.valid().reshape(*cloud.shape, 1), cloud.xyz + noise.astype(cloud.xyz.dtype), np.nan)
    view = CloudView.of(cloud.replaced(xyz=xyz, viewpoint=None if room else cloud.viewpoint))
    found = pool.propose(view, Cuts(cut, cut), Stopwatch(), "room" if room else "tabletop")
    assert found.surface
    surface, count, things = found.surface, found.salient, len(scene.instances)

    # The true things get their boxes as the candidates do, from the voxels that they have most of.
    votes = overlap(surface.point_voxel, scene.instance.ravel()[view.valid], len(surface.xyz), things)
    voxel_thing = np.where(votes.any(1), votes.argmax(1), -1)
    totals = np.bincount(voxel_thing + 1, minlength=things + 1)[1:]
    points = (view.cloud.select(view.valid).xyz - found.frame.origin) @ found.frame.axes.T
    upright = replace(surface, xyz=group_mean(points, surface.point_voxel, len(surface.xyz)) / surface.scale)
    seen, true_boxes = np.append(np.cumsum(totals > 0) - 1, -1)[voxel_thing], np.zeros((things, 7))
    config = BoxFitConfig(sparse=None) if room else BoxFitConfig()
    true_boxes[totals > 0] = _rows(fit_boxes(upright, np.eye(3), seen, np.zeros(seen.max() + 1, bool), config)[1])

    point_voxel = view.per_point(surface.point_voxel)
    owners = (voxel_thing[np.unique(point_voxel[found.masks[i]])] for i in range(count))
    # A voxel of no thing counts for the first, which is the floor or the table.
    shared = np.array([np.bincount(own.clip(0), minlength=things) for own in owners], float)
    return SegmentedScene(
        room,
        scene.instances,
        true_boxes,
        _rows(found.boxes_in_view[:count]),
        found.roles[:count],
        found.affinity[:count, :count],
        found.remoteness[:count],
        shared,
        totals,
    )


def _rows(boxes: list[Box]) -> np.ndarray:
    return np.array([[*box.center, *box.size, np.arctan2(*box.rotation[1::-1, 0])] for box in boxes]).reshape(-1, 7)
