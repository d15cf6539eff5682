"""Which way is up in a room. No frame's axes are taken on trust: a map may have z up, or y, or a camera's tilt."""

import numpy as np

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.geometry.camera import perpendicular
from position3d_ros.geometry.neighbours import unit
from position3d_ros.geometry.planes import largest_plane
from position3d_ros.scene.layout import ROLES
from position3d_ros.scene.rooms.frame import room_frame
from position3d_ros.scene.rooms.graph import build_room_graph
from position3d_ros.scene.rooms.network import RoomNetwork, room_input

_SAMPLES = 25_000
_FLAT = 0.03  # m
_ALIGNED = np.cos(np.radians(2.5))  # an axis of the frame that is this near to up is meant to be up


def level_axes(up: np.ndarray) -> np.ndarray:
    """Any right-handed axes, as rows, whose last is `up`."""
    first = perpendicular(np.eye(3)[np.abs(up).argmin()], up)
    return np.stack([first, np.cross(up, first), up])


def room_up(cloud: PointCloud, network: RoomNetwork) -> np.ndarray:
    """The room is stood on each of its six sides, and up is where the network sees most floor for the height."""
    valid = np.flatnonzero(cloud.valid())
    points = cloud.select(np.random.default_rng(0).choice(valid, min(len(valid), _SAMPLES), replace=False))
    xyz = (points.xyz - np.median(points.xyz, axis=0)).astype(np.float32)
    flat = level_axes(largest_plane(xyz[::4].astype(np.float64), _FLAT)[1])
    sides = room_frame(xyz @ flat.T)[1] @ flat
    trials = []
    for axes in map(level_axes, [*sides, *-sides]):
        surface, graph, node = build_room_graph(xyz @ axes.T.astype(np.float32), points.rgb)
        roles = network.predict(room_input(surface.xyz, surface.normals, surface.rgb, node, graph))[1]
        floor, height = (
            roles[:, ROLES.index("support")] * graph.voxels,
            np.ptp(np.percentile(surface.xyz[:, 2], [1, 99])),
        )
        normal = unit(floor * (graph.normals[:, 2] > 0.95) @ graph.normals + [0, 0, 1e-3])
        trials.append((floor.sum() / len(surface.xyz) / max(height, 2.5), normal @ axes))
    up = max(trials, key=lambda trial: trial[0])[1]
    return np.rint(up) if np.abs(up).max() > _ALIGNED else up
