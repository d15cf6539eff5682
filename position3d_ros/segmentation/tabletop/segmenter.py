"""The tabletop segmenter groups the superpoints of a close view into objects and their supports."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from scipy.spatial import KDTree

from position3d_ros.calibration import Cuts
from position3d_ros.geometry.masks import Masks
from position3d_ros.geometry.operators import Operators, operators_on
from position3d_ros.geometry.voxels import angular_downsample, group_members, quantise_scale
from position3d_ros.nn.checkpoints import load_network
from position3d_ros.segmentation.box_fitting import BoxFitConfig, fit_boxes
from position3d_ros.segmentation.candidates import Candidates, CloudView, ViewFrame, is_object, segment_colours
from position3d_ros.segmentation.clustering import ClusteringConfig, Segments, find_segments
from position3d_ros.segmentation.graph import Graph
from position3d_ros.segmentation.grouping import GroupingConfig, GroupingEnsemble, GroupingNetwork
from position3d_ros.segmentation.layout import ROLES
from position3d_ros.segmentation.superpoints import SuperpointConfig
from position3d_ros.segmentation.surface import Surface, SurfaceConfig, build_surface
from position3d_ros.segmentation.tabletop.graph import build_graph
from position3d_ros.segmentation.truncation import at_edge
from position3d_ros.stopwatch import Stopwatch


@dataclass(frozen=True)
class TabletopSegmenterConfig:
    name: Literal["tabletop"] = "tabletop"
    checkpoints: Annotated[tuple[str, ...], Field(min_length=1)] = ("grouping-1.safetensors", "grouping-2.safetensors")
    # The networks know tabletops, so a scene whose nearest quarter is far off is scaled down. Up to the first range it
    # is a table seen from afar. At the second its things are furniture, and shrink further to the size of a table's.
    scene_ranges: tuple[PositiveFloat, PositiveFloat] = (2.0, 3.0)  # m
    working_ranges: tuple[PositiveFloat, PositiveFloat] = (1.3, 0.55)  # m, that those are scaled to
    superpoints: SuperpointConfig = SuperpointConfig(
        SurfaceConfig(voxel_size=0.004, voxel_growth=0.005, max_voxels=120_000, normal_neighbours=16),
        metric="view",
        threshold=0.3,
        min_voxels=10,
        max_voxels=250,
        colour_weight=0.011,
        neighbours=10,
    )
    clustering: ClusteringConfig = ClusteringConfig()
    salient_range: PositiveFloat = 1.5  # m, at which an object is half as salient as a near one
    max_supports: PositiveInt = 2
    level_tolerance: PositiveFloat = 0.04  # m, within which supports are of one level
    boxes: BoxFitConfig = BoxFitConfig()


def tabletop_surface(
    xyz: np.ndarray, rgb: np.ndarray | None, config: TabletopSegmenterConfig, operators: Operators
) -> Surface:
    """Thin finite points [N, 3], given relative to the viewpoint, and bring them to the networks' scale."""
    near = np.percentile(np.linalg.norm(angular_downsample(xyz[:: 1 + len(xyz) // 50_000].copy()), axis=1), 25)
    scale = quantise_scale(max(1.0, float(near / np.interp(near, config.scene_ranges, config.working_ranges))))
    return build_surface(xyz, rgb, config.superpoints.surface, operators, scale)


class TabletopSegmenter:
    kind = "tabletop"

    def __init__(self, config: TabletopSegmenterConfig, folder: Path, device: torch.device) -> None:
        networks = [load_network(folder / name, GroupingNetwork, GroupingConfig) for name in config.checkpoints]
        self.config, self.operators = config, operators_on(device)
        self.grouping = GroupingEnsemble([network.to(device) for network in networks])

    def find_up(self, view: CloudView) -> np.ndarray:
        if view.viewpoint.up is not None:
            return view.viewpoint.up
        return self.grouping.find_up(build_graph(self._surface(view), self.config.superpoints, self.operators)[0])

    def segment(self, source: CloudView, cuts: Cuts, stopwatch: Stopwatch) -> Candidates:
        (cloud, viewpoint, valid), config = source, self.config
        surface = self._surface(source)
        stopwatch.lap("voxels")
        graph, voxel_node = build_graph(surface, config.superpoints, self.operators)
        stopwatch.lap("superpoints")
        up = self.grouping.find_up(graph) if viewpoint.up is None else viewpoint.up
        same, roles = self.grouping.predict(graph, up)
        segments = find_segments(graph, same, roles, cuts.tabletop, self._salience, config.clustering)
        stopwatch.lap("grouping")

        axes, count = viewpoint.level_axes(up), len(segments)
        voxel_segment = np.append(segments.node_segment, -1)[voxel_node]
        voxel_segment, seen, resting = fit_boxes(surface, axes, voxel_segment, is_object(segments.roles), config.boxes)
        labels = source.per_point(voxel_segment[surface.point_voxel])
        edge = at_edge(cloud, viewpoint, valid, surface.xyz, surface.point_voxel)
        candidates = Candidates(
            kind=self.kind,
            frame=ViewFrame(viewpoint.position, viewpoint.eye(axes), axes, room=False),
            masks=Masks.from_labels(labels, count),
            visible_boxes=[box.transformed(axes.T, viewpoint.position) for box in seen],
            boxes=[box.transformed(axes.T, viewpoint.position) for box in resting],
            colours=segment_colours(surface, voxel_segment, count) * (cloud.rgb is not None),
            roles=segments.roles,
            affinity=segments.affinity,
            remoteness=self._remoteness(graph, segments, up) * surface.scale,
            truncated=np.isin(np.arange(count), labels[edge]),
            parents=np.full(count, -1),
            salient=segments.salient,
            overlooked=segments.overlooked,
            edge=edge,
            view=source,
            surface=surface,
        )
        stopwatch.lap("boxes")
        return candidates

    def _surface(self, view: CloudView) -> Surface:
        points = view.cloud.select(view.valid)
        return tabletop_surface(view.viewpoint.relative(points.xyz), points.rgb, self.config, self.operators)

    def _salience(self, voxels: np.ndarray, roles: np.ndarray, centres: np.ndarray) -> np.ndarray:
        """It is high for well-seen objects near the viewer, and for the largest supports."""
        nearness = 1 / (1 + (np.linalg.norm(centres, axis=1) / self.config.salient_range) ** 4)
        seen = np.where(voxels >= self.config.clustering.min_voxels, voxels / (voxels + 150), 1e-4)
        salience = (roles[:, ROLES.index("object")] + 0.1) * seen * nearness
        support = roles[:, ROLES.index("support")]
        largest = np.argsort(-support * voxels * nearness)[: self.config.max_supports]
        largest = largest[(support[largest] > 0.5) & (voxels[largest] > 0.02 * voxels.sum())]
        salience[largest] = np.maximum(salience[largest], 0.6 * salience.max())
        return salience

    def _remoteness(self, graph: Graph, segments: Segments, up: np.ndarray) -> np.ndarray:
        """Measure each segment's horizontal gap [S] to the main support: the level that is largest and near.

        It tells the things on the table from those that merely show behind it.
        """
        node_support = np.append(segments.roles[:, ROLES.index("support")], 0)[segments.node_segment] > 0.5
        if not node_support.any():
            return np.zeros(len(segments))
        height, tolerance = graph.centres @ up, self.config.level_tolerance
        flat, levels = graph.centres - height[:, None] * up, height[node_support]
        weight = (graph.voxels / (0.1 + np.square(graph.centres).sum(1)) ** 2)[node_support]
        trials = levels[:: 1 + len(levels) // 100]
        level = trials[((np.abs(trials[:, None] - levels) < tolerance) @ weight).argmax()]
        gaps = KDTree(flat[node_support & (np.abs(height - level) < tolerance)]).query(flat)[0]
        members = group_members(segments.node_segment, len(segments))
        return np.array([np.percentile(gaps[nodes], 25) for nodes in members])
