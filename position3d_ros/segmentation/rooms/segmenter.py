"""From a room's cloud to its segments, their layout, their meanings and their views."""

from dataclasses import replace

import numpy as np

from position3d_ros.appearance.crops import Crop, render_crop
from position3d_ros.appearance.keyframes import Keyframes
from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.cloud.viewpoint import Viewpoint
from position3d_ros.geometry.neighbours import unit
from position3d_ros.geometry.operators import operators_on
from position3d_ros.geometry.voxels import group_members, group_sum
from position3d_ros.segmentation.box_fitting import measure
from position3d_ros.segmentation.clustering import find_segments
from position3d_ros.segmentation.layout import ROLES, Layout
from position3d_ros.segmentation.rooms.frame import room_frame
from position3d_ros.segmentation.rooms.graph import build_room_graph
from position3d_ros.segmentation.rooms.network import RoomNetwork, room_input
from position3d_ros.segmentation.rooms.up import level_axes, room_up
from position3d_ros.segmentation.surface import Surface
from position3d_ros.segmentation.tabletop import Segmentation, segment_colours
from position3d_ros.stopwatch import Stopwatch

_CUT = 0.65
_SPLAT = 1.35  # spacings; a scan shows several layers at once, so its points seem closer than they are
_SCALE = 3.0  # of a table's tolerances
_PATCHES = 10  # along a rendered view; its voxels are too coarse for more to tell
_MIN_VIEWED = 60  # voxels; a view of fewer shows nothing
_UP = np.array([0.0, 0.0, 1.0])


def segment_room(cloud: PointCloud, viewer: Viewpoint, network: RoomNetwork, stopwatch: Stopwatch) -> Segmentation:
    """Without a viewpoint, the viewer stands in the middle."""
    level = level_axes(room_up(cloud, network) if cloud.up is None else cloud.up)
    stopwatch.lap("up")
    valid = np.flatnonzero(cloud.valid())
    points = cloud.select(valid)
    middle, axes = room_frame(points.xyz[:: 1 + len(points) // 50_000].astype(np.float64) @ level.T)
    middle, axes = middle @ level, axes @ level
    xyz = (points.xyz - middle.astype(points.xyz.dtype)).astype(np.float32, copy=False) @ axes.T.astype(np.float32)
    surface, graph, node = build_room_graph(xyz, points.rgb, operators_on(network.device))
    stopwatch.lap("superpoints")
    same, roles, meanings = network.predict(room_input(surface.xyz, surface.normals, surface.rgb, node, graph))
    segments = find_segments(graph, same, roles, _CUT, room=True)
    stopwatch.lap("grouping")

    count, kept = len(segments), segments.node_segment >= 0
    sums = group_sum(
        np.column_stack([meanings, np.ones(len(meanings))])[kept] * graph.voxels[kept, None],
        segments.node_segment[kept],
        count,
    )
    is_object = segments.roles[:, ROLES.index("object")] > 0.5
    voxel_segment, seen, resting = measure(
        surface, np.eye(3), segments.node_segment[node], is_object, _SCALE, strays=False
    )
    point_segment = np.full(len(cloud), -1)
    point_segment[valid] = voxel_segment[surface.point_voxel]
    colours = segment_colours(surface, voxel_segment, count) * (cloud.rgb is not None)
    layout = Layout.of(seen, colours, segments.roles, segments.affinity, room=True)
    stopwatch.lap("boxes")

    viewed = np.flatnonzero(is_object & (sums[:, -1] >= _MIN_VIEWED) & (cloud.rgb is not None))
    members, keyframes = group_members(point_segment, count), Keyframes(viewer.frames)

    def view(i: int) -> Crop:
        return keyframes.view(cloud, members[i], False) or _view(surface, voxel_segment == i, layout.facings[i])

    sensor = viewpoint = middle if cloud.viewpoint is None else cloud.viewpoint
    if cloud.observer is not None:  # at the height of the eyes, wherever a robot's base is
        viewpoint = cloud.observer[0] + axes[2] * ((middle - cloud.observer[0]) @ axes[2])
    return Segmentation(
        sensor,
        viewpoint,
        axes,
        point_segment,
        members,
        [box.transformed(axes.T, middle) for box in resting],
        np.zeros(count, bool),
        replace(layout, centres=layout.centres + axes @ (middle - viewpoint)),
        viewed.tolist(),
        view,
        segments.salient,
        segments.overlooked,
        sums[:, :-1] / sums[:, -1:],
    )


def _view(surface: Surface, voxels: np.ndarray, facing: np.ndarray) -> Crop:
    """Of the voxels under a mask, from a little above, and from the side that its surfaces face."""
    own = surface.xyz.compress(voxels, 0)
    centre, size = (own.min(0) + own.max(0)) / 2, float(np.linalg.norm(np.ptp(own, axis=0)))
    flat = np.abs(surface.normals[voxels, 2]).mean()
    eye = centre + max(1.4 * size, 0.9) * unit(np.append(-facing, 0.15 + 1.1 * flat))
    # Voxels are numbered along x, so a search finds the slab that holds those around it.
    first, last = np.searchsorted(surface.xyz[:, 0], centre[0] + np.array([-1, 1]) * (size + 0.3 + surface.size[0]))
    x, y, z = size + 0.3 > np.abs(surface.xyz[first:last] - centre).T
    around = first + np.flatnonzero(x & y & z)
    xyz = (surface.xyz.take(around, 0) - eye).astype(np.float32)
    return render_crop(
        surface.operators, xyz, surface.rgb.take(around, 0), voxels[around], _UP, False, _SPLAT, _PATCHES
    )
