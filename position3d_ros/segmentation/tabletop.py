"""From a view of a workspace to its segments, their layout and their views."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from position3d_ros.appearance.crop_source import CropSource
from position3d_ros.appearance.crops import Crop
from position3d_ros.cloud.colour_terms import colour_shares
from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.cloud.viewpoint import Viewpoint
from position3d_ros.geometry.boxes import Box
from position3d_ros.geometry.neighbours import unit
from position3d_ros.geometry.voxels import group_mean, group_members
from position3d_ros.segmentation.box_fitting import measure
from position3d_ros.segmentation.clustering import find_segments, remoteness
from position3d_ros.segmentation.graph import build_graph
from position3d_ros.segmentation.grouping import Grouping
from position3d_ros.segmentation.layout import ROLES, Layout
from position3d_ros.segmentation.surface import Surface, build_surface
from position3d_ros.segmentation.truncation import at_edge
from position3d_ros.stopwatch import Stopwatch

_COLOUR_SAMPLES = 500


@dataclass(frozen=True, eq=False)
class Segmentation:
    sensor: np.ndarray
    viewpoint: np.ndarray
    axes: np.ndarray  # rows: the viewer's right, ahead and up
    point_segment: np.ndarray  # [N], flat; -1 where there is none
    members: list[np.ndarray]  # each segment's points
    boxes: list[Box]  # in the cloud's frame
    truncated: np.ndarray
    layout: Layout
    viewed: list[int]  # the segments that are worth a view
    view: Callable[[int], Crop]
    salient: int  # how many of the first segments any sentence may mention
    overlooked: int  # objects beyond the most that a scene may have
    meanings: np.ndarray | None = None  # [S, 385], as the room network gives them


def segment(cloud: PointCloud, viewer: Viewpoint, network: Grouping, stopwatch: Stopwatch) -> Segmentation:
    """For a cloud that has passed `check`."""
    valid = np.flatnonzero(cloud.valid())
    points = cloud.select(valid)
    xyz = viewer.relative(points.xyz)
    surface = build_surface(xyz, points.rgb, network.operators)
    stopwatch.lap("voxels")
    graph, voxel_node = build_graph(surface)
    stopwatch.lap("superpoints")
    up = network.find_up(graph) if viewer.up is None else viewer.up
    segments = find_segments(graph, *network.predict(graph, up))
    stopwatch.lap("grouping")

    axes, count = viewer.level_axes(up), len(segments)
    voxel_segment = np.append(segments.node_segment, -1)[voxel_node]
    is_object = segments.roles[:, ROLES.index("object")] > 0.5
    voxel_segment, seen, resting = measure(surface, axes, voxel_segment, is_object, surface.scale)
    point_segment = np.full(len(cloud), -1)
    point_segment[valid] = voxel_segment[surface.point_voxel]
    colours = segment_colours(surface, voxel_segment, count) * (cloud.rgb is not None)
    eye = viewer.eye(axes)
    seen = [box.transformed(np.eye(3), axes @ (viewer.position - eye)) for box in seen]
    layout = Layout.of(
        seen, colours, segments.roles, segments.affinity, remoteness(graph, segments, up) * surface.scale
    )
    boxes = [box.transformed(axes.T, viewer.position) for box in resting]
    truncated = np.isin(
        np.arange(count), point_segment[at_edge(cloud, viewer, valid, surface.xyz, surface.point_voxel)]
    )
    stopwatch.lap("boxes")

    viewing = CropSource(cloud, viewer, valid, surface, voxel_segment, unit(axes[2] + 0.1 * axes[1]))
    members = group_members(point_segment, count)
    return Segmentation(
        viewer.position,
        eye,
        axes,
        point_segment,
        members,
        boxes,
        truncated,
        layout,
        list(range(count)),
        lambda i: viewing.view(i, members[i], is_object[i]),
        segments.salient,
        segments.overlooked,
    )


def segment_colours(surface: Surface, voxel_segment: np.ndarray, count: int) -> np.ndarray:
    """The shares [S, 11] of the colour terms. A support has thousands of voxels, and a few hundred give its colours."""
    members = group_members(voxel_segment, count)
    kept = np.concatenate([voxels[:: 1 + len(voxels) // _COLOUR_SAMPLES] for voxels in members])
    return group_mean(colour_shares(surface.lab[kept]), voxel_segment[kept], count)
