"""The room segmenter groups the superpoints of a fused room into furniture, walls and floors."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import torch

from position3d_ros.calibration import Cuts
from position3d_ros.geometry.masks import Masks
from position3d_ros.geometry.operators import operators_on
from position3d_ros.geometry.voxels import group_sum
from position3d_ros.nn.checkpoints import load_network
from position3d_ros.segmentation.box_fitting import BoxFitConfig, fit_boxes
from position3d_ros.segmentation.candidates import Candidates, CloudView, ViewFrame, is_object, segment_colours
from position3d_ros.segmentation.clustering import ClusteringConfig, find_segments
from position3d_ros.segmentation.layout import ROLES
from position3d_ros.segmentation.rooms.frame import room_frame
from position3d_ros.segmentation.rooms.graph import build_room_graph
from position3d_ros.segmentation.rooms.network import RoomConfig, RoomNetwork, room_input
from position3d_ros.segmentation.rooms.up import level_axes, room_up
from position3d_ros.segmentation.superpoints import SuperpointConfig
from position3d_ros.segmentation.surface import SurfaceConfig
from position3d_ros.stopwatch import Stopwatch


@dataclass(frozen=True)
class RoomSegmenterConfig:
    name: Literal["room"] = "room"
    checkpoint: str = "rooms.safetensors"
    superpoints: SuperpointConfig = SuperpointConfig(
        SurfaceConfig(voxel_size=0.025, max_voxels=400_000, normal_neighbours=10),
        metric="scan",
        threshold=0.12,
        min_voxels=8,
        max_voxels=120,
        colour_weight=0.012,
        reach=0.2,
    )
    clustering: ClusteringConfig = ClusteringConfig(max_salient=120)
    # Fusion has already removed a map's strays.
    boxes: BoxFitConfig = BoxFitConfig(sparse=None, contact=0.06, around=0.18, max_drop=0.36)


class RoomSegmenter:
    kind = "room"

    def __init__(self, config: RoomSegmenterConfig, folder: Path, device: torch.device) -> None:
        self.config, self.operators = config, operators_on(device)
        self.network = load_network(folder / config.checkpoint, RoomNetwork, RoomConfig).to(device)

    def find_up(self, view: CloudView) -> np.ndarray:
        return room_up(view.cloud, self.network, self.config.superpoints) if view.cloud.up is None else view.cloud.up

    def segment(self, source: CloudView, cuts: Cuts, stopwatch: Stopwatch) -> Candidates:
        """Without a viewpoint, the viewer stands in the middle."""
        cloud, config, level = source.cloud, self.config, level_axes(self.find_up(source))
        stopwatch.lap("up")
        points = cloud.select(source.valid)
        middle, axes = room_frame(points.xyz[:: 1 + len(points) // 50_000].astype(np.float64) @ level.T)
        middle, axes = middle @ level, axes @ level
        xyz = (points.xyz - middle.astype(points.xyz.dtype)).astype(np.float32, copy=False) @ axes.T.astype(np.float32)
        surface, graph, node = build_room_graph(xyz, points.rgb, config.superpoints, self.operators)
        stopwatch.lap("superpoints")
        same, roles, semantics = self.network.predict(
            room_input(surface.xyz, surface.normals, surface.rgb, node, graph)
        )
        segments = find_segments(graph, same, roles, cuts.room, _salience, config.clustering)
        stopwatch.lap("grouping")

        count, kept = len(segments), segments.node_segment >= 0
        weighted = np.column_stack([semantics, np.ones(len(semantics))])[kept] * graph.voxels[kept, None]
        sums = group_sum(weighted, segments.node_segment[kept], count)
        voxel_segment, seen, resting = fit_boxes(
            surface, np.eye(3), segments.node_segment[node], is_object(segments.roles), config.boxes
        )
        sensor = origin = middle if cloud.viewpoint is None else cloud.viewpoint
        if cloud.observer is not None:  # at the height of the eyes, wherever a robot's base is
            origin = cloud.observer[0] + axes[2] * ((middle - cloud.observer[0]) @ axes[2])
        candidates = Candidates(
            kind=self.kind,
            frame=ViewFrame(sensor, origin, axes, room=True),
            masks=Masks.from_labels(source.per_point(voxel_segment[surface.point_voxel]), count),
            visible_boxes=[box.transformed(axes.T, middle) for box in seen],
            boxes=[box.transformed(axes.T, middle) for box in resting],
            colours=segment_colours(surface, voxel_segment, count) * (cloud.rgb is not None),
            roles=segments.roles,
            affinity=segments.affinity,
            remoteness=np.zeros(count),
            truncated=np.zeros(count, bool),
            parents=np.full(count, -1),
            salient=segments.salient,
            overlooked=segments.overlooked,
            view=source,
            surface=surface,
            semantics=sums[:, :-1] / sums[:, -1:],
        )
        stopwatch.lap("boxes")
        return candidates


def _salience(voxels: np.ndarray, roles: np.ndarray, _: np.ndarray) -> np.ndarray:
    """It is high for objects of a few dozen voxels, and for whole walls and floors."""
    objectness = roles[:, ROLES.index("object")]
    return objectness * voxels / (voxels + 80) + (1 - objectness) * voxels / (voxels + 2000)
