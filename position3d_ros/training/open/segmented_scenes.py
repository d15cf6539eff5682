"""A scene as the decoder's examples need it: its true things beside the imperfect segments that the networks find."""

from dataclasses import dataclass, replace

import numpy as np

from position3d_ros.cloud.viewpoint import Viewpoint
from position3d_ros.data.dataset import Instance
from position3d_ros.geometry.boxes import upright_box
from position3d_ros.geometry.neighbours import unit
from position3d_ros.geometry.voxels import group_members, group_sum
from position3d_ros.segmentation.clustering import find_segments, remoteness
from position3d_ros.segmentation.grouping import GroupingNetwork
from position3d_ros.segmentation.rooms.frame import room_frame
from position3d_ros.segmentation.rooms.network import RoomNetwork, room_input
from position3d_ros.training.open.graphs import LabelledGraph
from position3d_ros.training.open.grouping import shift_features

_CUTS = (0.35, 0.5, 0.65, 0.65, 0.75, 0.85, 0.92)  # other cuts split and merge, as a real sensor makes the grouping do


@dataclass(frozen=True, eq=False)
class Stage:
    """In the viewer's frame. A box is a row of its centre, its size and its yaw."""

    room: bool
    instances: list[Instance]
    true_boxes: np.ndarray  # [I, 7]
    boxes: np.ndarray  # [S, 7]
    roles: np.ndarray  # [S, 3]
    affinity: np.ndarray  # [S, S]
    remoteness: np.ndarray  # [S]
    shared: np.ndarray  # [S, I], voxels
    totals: np.ndarray  # [I], voxels

    def broken(self, rng: np.random.Generator, splits: float, scraps: int) -> "Stage":
        """With the share `splits` of the segments cut in two, and with `scraps` of nothing beside some."""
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

    def most_salient(self, count: int) -> "Stage":
        cut = {name: getattr(self, name)[:count] for name in ("boxes", "roles", "remoteness", "shared")}
        return replace(self, affinity=self.affinity[:count, :count], **cut)


def build_stage(scene: LabelledGraph, network: GroupingNetwork | RoomNetwork, rng: np.random.Generator) -> Stage:
    """The network has learned this scene, so it is shown a poorer copy."""
    graph = scene.graph
    shift_features(graph, rng)
    if isinstance(network, RoomNetwork):
        assert scene.points
        step = rng.integers(1, 3)
        xyz, normals, rgb, node = (values[::step] for values in scene.points)
        same, roles, _ = network.predict(room_input(xyz + rng.normal(0, 0.012, xyz.shape), normals, rgb, node, graph))
        segments = find_segments(graph, same, roles, rng.choice(_CUTS), room=True, every=False)
        (origin, axes), gaps = room_frame(xyz), np.zeros(len(segments))
    else:
        segments = find_segments(graph, *network.predict(graph, scene.up), rng.choice(_CUTS), every=False)
        origin, gaps = np.zeros(3), remoteness(graph, segments, scene.up)
        axes = Viewpoint(origin, unit(graph.voxels @ unit(graph.centres))).level_axes(scene.up)
    # Four points stand for each superpoint: the ends of its two long axes.
    variances, directions = np.linalg.eigh(graph.spreads)
    arms = (directions * np.sqrt(3 * variances.clip(0))[:, None]).transpose(0, 2, 1)[:, 1:]
    points = (graph.centres[:, None] + np.concatenate([arms, -arms], 1) - origin) @ axes.T

    def boxes(group: np.ndarray, count: int) -> np.ndarray:
        members = group_members(group, count)
        found = [upright_box(points[nodes].reshape(-1, 3) if len(nodes) else np.zeros((1, 3))) for nodes in members]
        return np.array([[*box.center, *box.size, np.arctan2(*box.rotation[1::-1, 0])] for box in found])

    voxels = np.eye(len(scene.instances))[scene.instance] * graph.voxels[:, None]
    kept = segments.node_segment >= 0
    return Stage(
        scene.points is not None,
        scene.instances,
        boxes(scene.instance, len(scene.instances)),
        boxes(segments.node_segment, len(segments)),
        segments.roles,
        segments.affinity,
        gaps,
        group_sum(voxels[kept], segments.node_segment[kept], len(segments)),
        voxels.sum(0),
    )
