"""A room's superpoints and their graph, with z up. Nothing here depends on the side that a surface was seen from."""

import numpy as np

from position3d_ros.geometry.neighbours import dot, unit
from position3d_ros.geometry.operators import COMPILED, Operators
from position3d_ros.geometry.voxels import group_mean, group_sum
from position3d_ros.segmentation.graph import Graph, crossing, join_nodes, squash
from position3d_ros.segmentation.superpoints import Links, colour_distance, felzenszwalb
from position3d_ros.segmentation.surface import Surface, thin

NODE_FEATURES = 9
EDGE_FEATURES = 11
VOXEL_SIZE = 0.025  # m
MAX_VOXELS = 400_000
_LINKS = 6  # of a voxel
_REACH = 0.2  # m, of a link
_THRESHOLD = 0.12  # Felzenszwalb's k
_LEAST, _MOST = 8, 120  # voxels in a superpoint
_COLOUR_WEIGHT = 0.012
_NEAR, _NEAR_COUNT = 0.7, 7  # m; so many superpoints this close share an edge even if they do not touch


def build_room_graph(
    xyz: np.ndarray, rgb: np.ndarray | None, operators: Operators = COMPILED
) -> tuple[Surface, Graph, np.ndarray]:
    """The voxels of finite points [N, 3], the graph, and each voxel's node [V]."""
    surface = thin(xyz, rgb, operators, VOXEL_SIZE, MAX_VOXELS, normal_neighbours=10)
    first, column = np.nonzero(surface.distances[:, :_LINKS] < _REACH)
    second, length = surface.neighbours[first, column], surface.distances[first, column]
    once = (first < second) | (length > surface.distances[second, _LINKS - 1])
    links = Links(first[once], second[once])
    bend, step, contrast = _differences(surface, links.first, links.second).T
    weight = (bend + 3 * step + _COLOUR_WEIGHT * contrast).astype(np.float32)
    root = felzenszwalb(len(surface.xyz), links.first, links.second, weight, _THRESHOLD, _LEAST, _MOST)
    label = np.unique(root, return_inverse=True)[1]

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
    along = np.column_stack([np.ones(len(keys)), squash(_differences(surface, one, other), [0.05, 0.004, 4])])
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


def _differences(surface: Surface, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """[L, 3]: how the surface bends, steps and changes colour between pairs of voxels."""
    a, b = surface.normals.take(first, 0), surface.normals.take(second, 0)
    offset = surface.xyz.take(second, 0) - surface.xyz.take(first, 0)
    step = (np.abs(dot(a, offset)) + np.abs(dot(b, offset))) / 2
    contrast = colour_distance(surface.lab.take(first, 0), surface.lab.take(second, 0))
    return np.column_stack([1 - np.abs(dot(a, b)), step, contrast])
