"""This module computes the features of a room's graph, with z up. None depends on the side that was seen."""

import numpy as np

from position3d_ros.geometry.neighbours import dot, unit
from position3d_ros.geometry.operators import Operators
from position3d_ros.geometry.voxels import group_mean, group_sum
from position3d_ros.segmentation.graph import Graph, crossing, join_nodes, squash
from position3d_ros.segmentation.superpoints import (
    SuperpointConfig,
    colour_distance,
    find_superpoints,
    link_differences,
)
from position3d_ros.segmentation.surface import Surface, build_surface

NODE_FEATURES = 9
EDGE_FEATURES = 11
_NEAR, _NEAR_COUNT = 0.7, 7  # m; so many superpoints this close share an edge even if they do not touch


def build_room_graph(
    xyz: np.ndarray, rgb: np.ndarray | None, config: SuperpointConfig, operators: Operators
) -> tuple[Surface, Graph, np.ndarray]:
    """The voxels of finite points [N, 3], the graph, and each voxel's node [V]."""
    surface = build_surface(xyz, rgb, config.surface, operators)
    label, links = find_superpoints(surface, config)

    count, voxels = int(label.max()) + 1, np.bincount(label)
    centres, lab = group_mean(surface.xyz, label, count), group_mean(surface.lab, label, count)
    offsets = surface.xyz - centres[label]
    spreads = group_mean((offsets[:, :, None] * offsets[:, None]).reshape(-1, 9), label, count).reshape(-1, 3, 3)
    variances, directions = np.linalg.eigh(spreads)
    normals = directions[..., 0] * np.where(directions[:, 2:, 0] < 0, -1, 1)
    texture = np.column_stack([colour_distance(surface.lab, lab[label].astype(np.float32)), surface.distances[:, 3]])
    mottling, spacing = group_mean(texture, label, count).T
    nodes = np.column_stack(
        [
            np.log(voxels / 30),
            squash(np.sqrt(variances.clip(0)), 0.015),
            np.log(spacing / 0.05),
            squash(mottling, 3),
            lab / [50, 25, 25] - [1, 0, 0],
        ]
    )

    keys, one, other = crossing(links, label, count)
    first, second, (edge,) = join_nodes(centres, _NEAR_COUNT, _NEAR, keys)
    along = np.column_stack([np.ones(len(keys)), squash(link_differences(surface, one, other), [0.05, 0.004, 4])])
    sums = np.tile(group_sum(along, edge, len(first) // 2), (2, 1))
    contact, offset = sums[:, 0], centres[second] - centres[first]
    edges = np.column_stack(
        [
            np.log1p(contact) / 2,
            sums[:, 1:] / np.maximum(sums[:, :1], 1),
            squash(np.linalg.norm(offset, axis=1), 0.1),
            squash(np.abs(dot(offset, normals[first])), 0.015),
            squash(np.abs(dot(offset, normals[second])), 0.015),
            squash(1 - np.abs(dot(normals[first], normals[second])), 0.05),
            np.abs(dot(unit(offset), normals[first])),
            squash(lab[second, 0] - lab[first, 0], 6),
            squash(np.linalg.norm(lab[second, 1:] - lab[first, 1:], axis=1), 4),
        ]
    )
    graph = Graph(
        nodes.astype(np.float32), edges.astype(np.float32), first, second, contact, centres, normals, spreads, voxels
    )
    return surface, graph, label
