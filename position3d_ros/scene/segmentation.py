"""From a view of a workspace to its segments, their layout and their views."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.geometry.boxes import Box
from position3d_ros.geometry.camera import pixel_grid
from position3d_ros.geometry.neighbours import dot, unit
from position3d_ros.geometry.voxels import group_mean, group_members
from position3d_ros.scene.colours import colour_shares
from position3d_ros.scene.extent import measure
from position3d_ros.scene.graph import build_graph
from position3d_ros.scene.grouping import Grouping
from position3d_ros.scene.layout import ROLES, Layout
from position3d_ros.scene.segments import find_segments, remoteness
from position3d_ros.scene.stopwatch import Stopwatch
from position3d_ros.scene.surface import Surface, build_surface
from position3d_ros.scene.truncation import at_edge
from position3d_ros.scene.viewer import Viewer
from position3d_ros.scene.views import View, cut_view, render_view, restore_photograph

_MAX_RENDERED = 600_000  # points; more add nothing to a 224-pixel view
_MAX_RENDERED_OWN = 60_000  # a segment with more is rendered from its voxels
_COLOUR_SAMPLES = 500


@dataclass(frozen=True, eq=False)
class Segmentation:
    viewpoint: np.ndarray
    axes: np.ndarray  # rows: the viewer's right, ahead and up
    point_segment: np.ndarray  # [N], flat; -1 where there is none
    boxes: list[Box]  # in the cloud's frame
    truncated: np.ndarray
    layout: Layout
    views: dict[int, View]  # by segment
    meanings: np.ndarray | None = None  # [S, 385], as the room network gives them


def segment(cloud: PointCloud, viewer: Viewer, network: Grouping, stopwatch: Stopwatch) -> Segmentation:
    """For a cloud that has passed `check`."""
    valid = np.flatnonzero(cloud.valid())
    points = cloud.select(valid)
    xyz = viewer.relative(points.xyz)
    surface = build_surface(xyz, points.rgb)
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
    layout = Layout.of(
        seen, colours, segments.roles, segments.affinity, remoteness(graph, segments, up) * surface.scale
    )
    boxes = [box.transformed(axes.T, viewer.position) for box in resting]
    truncated = np.isin(
        np.arange(count), point_segment[at_edge(cloud, viewer, valid, surface.xyz, surface.point_voxel)]
    )
    stopwatch.lap("boxes")

    if viewer.has_picture and cloud.rgb is not None:
        photograph, members = Image.fromarray(cloud.rgb), group_members(point_segment, count)
        views = [cut_view(photograph, indices, solid) for indices, solid in zip(members, is_object, strict=True)]
    elif points.rgb is not None and (grid := pixel_grid(xyz)):  # a camera's frame, less its pixels without depth
        photograph, members = restore_photograph(*grid, points.rgb), group_members(point_segment[valid], count)
        pixels = grid[0] * photograph.width + grid[1]
        views = [cut_view(photograph, pixels[own], solid) for own, solid in zip(members, is_object, strict=True)]
    else:
        views = _render(xyz, points.rgb, surface, voxel_segment, is_object, unit(axes[2] + 0.1 * axes[1]))
    stopwatch.lap("views")
    return Segmentation(viewer.position, axes, point_segment, boxes, truncated, layout, dict(enumerate(views)))


def segment_colours(surface: Surface, voxel_segment: np.ndarray, count: int) -> np.ndarray:
    """The shares [S, 11] of the colour terms. A support has thousands of voxels, and a few hundred give its colours."""
    members = group_members(voxel_segment, count)
    kept = np.concatenate([voxels[:: 1 + len(voxels) // _COLOUR_SAMPLES] for voxels in members])
    return group_mean(colour_shares(surface.lab[kept]), voxel_segment[kept], count)


def _render(
    xyz: np.ndarray,
    rgb: np.ndarray | None,
    surface: Surface,
    voxel_segment: np.ndarray,
    is_object: np.ndarray,
    up: np.ndarray,
) -> list[View]:
    """From the cloud's own points where that gives a sharper view, and otherwise from the voxels."""
    voxels = (surface.xyz * surface.scale).astype(np.float32)
    if rgb is None:  # shade the surface like a plaster cast
        light = dot(surface.normals, unit(0.6 * up - unit(voxels))).clip(0)
        coarse = fine = (voxels, np.repeat(70 + 170 * light[:, None], 3, axis=1), voxel_segment)
    else:
        chosen = (
            slice(None)
            if len(xyz) <= _MAX_RENDERED
            else np.random.default_rng(0).integers(len(xyz), size=_MAX_RENDERED)
        )
        coarse, fine = (
            (voxels, surface.rgb, voxel_segment),
            (xyz[chosen], rgb[chosen], voxel_segment[surface.point_voxel[chosen]]),
        )
    views = []
    for i, solid in enumerate(is_object):
        points, colours, segments = fine if 10 < np.sum(fine[2] == i) < _MAX_RENDERED_OWN else coarse
        views.append(render_view(points, colours, segments == i, up, solid))
    return views
