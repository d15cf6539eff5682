"""This module finds which way is up in a room. A map may have z up, or y, or the tilt of its first camera."""

import numpy as np

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.geometry.camera import perpendicular
from position3d_ros.geometry.neighbours import unit
from position3d_ros.geometry.operators import operators_on
from position3d_ros.geometry.planes import largest_plane
from position3d_ros.segmentation.layout import ROLES
from position3d_ros.segmentation.rooms.frame import room_frame
from position3d_ros.segmentation.rooms.graph import build_room_graph
from position3d_ros.segmentation.rooms.network import RoomNetwork, room_input
from position3d_ros.segmentation.superpoints import SuperpointConfig

_SAMPLES = 25_000
_FLAT = 0.03  # m
_Z_UP_ODDS, _NEAR_Z = 3, 0.95  # most maps follow REP 103
_DEAD_ON = np.cos(np.radians(0.5))
_BEYOND_DOUBT = 40  # a score that a wrong side does not reach
_ALIGNED = np.cos(np.radians(2.5))  # an axis of the frame that is this near to up is meant to be up


def level_axes(up: np.ndarray) -> np.ndarray:
    """Any right-handed axes, as rows, whose last is `up`."""
    first = perpendicular(np.eye(3)[np.abs(up).argmin()], up)
    return np.stack([first, np.cross(up, first), up])


def room_up(cloud: PointCloud, network: RoomNetwork, config: SuperpointConfig) -> np.ndarray:
    """Stand the room on each of its six sides. On the right one, the network sees most floor with least doubt."""
    valid = np.flatnonzero(cloud.valid())
    points = cloud.select(np.random.default_rng(0).choice(valid, min(len(valid), _SAMPLES), replace=False))
    xyz = (points.xyz - np.median(points.xyz, axis=0)).astype(np.float32)
    flat = level_axes(largest_plane(xyz[::4].astype(np.float64), _FLAT)[1])
    sides = room_frame(xyz @ flat.T)[1] @ flat
    trials, ups = [], sorted([*sides, *-sides], key=lambda side: -side[2])
    if _NEAR_Z < ups[0][2] < _DEAD_ON:  # the sides may be a few degrees off, which z itself is not
        ups.insert(0, np.array([0.0, 0, 1]))
    for axes in map(level_axes, ups):
        surface, graph, node = build_room_graph(
            xyz @ axes.T.astype(np.float32), points.rgb, config, operators_on(network.device)
        )
        same, roles, _ = network.predict(room_input(surface.xyz, surface.normals, surface.rgb, node, graph))
        doubt = 0.01 + np.sum(same * (1 - same)) / max(len(same), 1)
        floor = roles[:, ROLES.index("support")] * graph.voxels / len(surface.xyz)
        bottom, top = np.percentile(surface.xyz[:, 2], [1, 99])
        level = graph.normals[:, 2] > 0.95
        # A wall has its like across the room, but few people scan the ceiling.
        lid = 0.03 + graph.voxels[level & (graph.centres[:, 2] > top - 0.5)].sum() / len(surface.xyz)
        prior = _Z_UP_ODDS if axes[2, 2] > _NEAR_Z else 1
        normal = unit((floor + 0.2 * graph.voxels / len(surface.xyz)) * level @ graph.normals + [0, 0, 1e-9])
        shown = 0.03 + floor.sum()  # some maps have had their floor removed
        trials.append((prior * shown / (max(top - bottom, 2.5) * doubt) ** 2 / lid, normal @ axes))
        if prior > 1 and trials[-1][0] > prior * _BEYOND_DOUBT:
            break
    up = max(trials, key=lambda trial: trial[0])[1]
    return np.rint(up) if np.abs(up).max() > _ALIGNED else up
