"""This module computes the features of a tabletop's graph. None of them depends on the frame's axes."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy.spatial.distance import cdist

from position3d_ros.compiled import kernel
from position3d_ros.geometry.neighbours import dot, unit
from position3d_ros.geometry.operators import Operators
from position3d_ros.geometry.voxels import group_mean, group_sum
from position3d_ros.segmentation.graph import Graph, crossing, join_nodes, squash
from position3d_ros.segmentation.superpoints import Links, SuperpointConfig, contrast, find_superpoints
from position3d_ros.segmentation.surface import Surface

NODE_FEATURES = 21
HUE = slice(19, 21)  # of those
EDGE_FEATURES = 25
_NEAR = 0.09  # m; superpoints this close share an edge even if they do not touch
_NEAR_COUNT = 7
_SIGHT_NEIGHBOURS = 4
_SIGHT_GAP = 0.2  # m; the farthest apart that neighbours along the line of sight may be
_COPLANAR_COSINE = 0.94
_COPLANAR_DISTANCE = 0.008  # m at 1 m of range
_PLANE_SAMPLES = 400


def build_graph(surface: Surface, config: SuperpointConfig, operators: Operators) -> tuple[Graph, np.ndarray]:
    """The graph, and each voxel's node [V], or -1."""
    with ThreadPoolExecutor(1) as aside:  # neither holds the interpreter's lock for long
        sight = aside.submit(_sight_links, surface, operators)
        label, links = find_superpoints(surface, config)
    if label.max() < 0:  # loose points: one node holds them all
        label = np.zeros_like(label)
    count = int(label.max()) + 1
    or_spare = np.where(label >= 0, label, count)
    voxels = np.bincount(or_spare)[:count]
    spacings = np.column_stack([surface.size, surface.distances @ np.ones(surface.distances.shape[1]) / surface.size])
    columns = (surface.xyz, surface.normals, surface.lab, spacings)
    means = np.hstack([group_sum(values, or_spare, count + 1)[:-1] for values in columns]) / voxels[:, None]
    moments = _moments(surface.xyz, surface.normals, surface.lab, label, means) / voxels[:, None]
    centres, mean_normal, lab, (size, spacing) = means[:, :3].copy(), means[:, 3:6], means[:, 6:9], means[:, 9:].T
    spreads, (convexity, mottling) = moments[:, :9].reshape(-1, 3, 3), moments[:, 9:].T
    normals, area = unit(mean_normal), voxels * size**2
    ranges = np.linalg.norm(centres, axis=1)
    nodes = np.column_stack(
        [
            np.log(area / 1e-3) / 2,
            np.log(voxels / 50),
            np.log(size / 0.005),
            squash(np.sqrt(np.linalg.eigvalsh(spreads).clip(0)), 0.003),
            squash(1 - np.linalg.norm(mean_normal, axis=1), 0.02),
            squash(convexity, 0.0005),
            dot(normals, unit(centres)),
            np.log(ranges + 0.05),
            lab[:, 0] / 50 - 1,
            np.hypot(lab[:, 1], lab[:, 2]) / 40,
            squash(mottling, 3),
            squash(spacing - 14, 3),
            _plane_features(centres, normals, area, ranges),
            lab[:, 1:] / 30,
        ]
    )

    touching, sighted = crossing(links, label, count), crossing(sight.result(), label, count)
    first, second, (touching_edge, sighted_edge) = join_nodes(centres, _NEAR_COUNT, _NEAR, touching[0], sighted[0])
    contact, along_contact = _boundary_features(surface, len(first), touching_edge, *touching[1:])
    seen, along_sight = _boundary_features(surface, len(first), sighted_edge, *sighted[1:])
    step = centres[second] - centres[first]
    edges = np.column_stack(
        [
            np.log1p(contact) / 2,
            contact / (np.bincount(first, contact, count) + 1)[first] * 3,
            along_contact,
            np.log1p(seen) / 2,
            seen / (np.bincount(first, seen, count) + 1)[first] * 3,
            along_sight,
            squash(np.linalg.norm(step, axis=1), 0.02),
            squash(dot(step, normals[first]), 0.004),
            squash(dot(step, normals[second]), 0.004),
            dot(unit(step), normals[second] - normals[first]),
            squash(ranges[second] - ranges[first], 0.02),
            dot(normals[first], normals[second]),
            squash(1 - dot(normals[first], normals[second]), 0.02),
            squash(lab[second, 0] - lab[first, 0], 6),
            squash(np.linalg.norm(lab[second, 1:] - lab[first, 1:], axis=1), 4),
        ]
    )
    graph = Graph(
        nodes.astype(np.float32), edges.astype(np.float32), first, second, contact, centres, normals, spreads, voxels
    )
    return graph, label


def _plane_features(centres: np.ndarray, normals: np.ndarray, area: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """[S, 5]: how much of the scene lies in each node's plane and behind it, and the node against the largest plane."""
    sample = slice(None, None, 1 + len(centres) // _PLANE_SAMPLES)
    weight = (area / np.maximum(ranges, 0.5) ** 2)[sample]
    weight = weight / weight.sum()
    height = normals @ centres[sample].T - dot(normals, centres)[:, None]
    apart = cdist(centres, centres[sample])
    tolerance = _COPLANAR_DISTANCE * np.maximum(ranges, 1)[:, None] + 0.03 * apart
    coplanar = (np.abs(height) < tolerance) & (normals @ normals[sample].T > _COPLANAR_COSINE)
    share = coplanar @ weight
    members = coplanar[share.argmax()] * weight + 1e-12
    normal, point = unit(members @ normals[sample]), members @ centres[sample] / members.sum()
    behind = ((height < -2 * tolerance) & (apart < 0.3)) @ weight
    return np.column_stack(
        [
            squash(share, 0.01),
            share / (share.max() + 1e-9),
            squash(behind, 0.01),
            squash((centres - point) @ normal, 0.01),
            normals @ normal,
        ]
    )


@kernel("xyz: N 3, normals: N 3, lab: N 3, label: N, means: S 11")
def _moments(xyz: np.ndarray, normals: np.ndarray, lab: np.ndarray, label: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Sums [S, 11] about each node's `means` of those three: the spread [9], the convexity, and the contrast."""
    sums = np.zeros((len(means), 11))
    for i, node in enumerate(label):
        if node >= 0:
            for row in range(3):
                offset = xyz[i, row] - means[node, row]
                for column in range(3):
                    sums[node, 3 * row + column] += offset * (xyz[i, column] - means[node, column])
                sums[node, 9] += offset * (normals[i, row] - means[node, 3 + row])
            sums[node, 10] += contrast(
                lab[i, 0] - means[node, 6], lab[i, 1] - means[node, 7], lab[i, 2] - means[node, 8]
            )
    return sums


def _sight_links(surface: Surface, operators: Operators) -> Links:
    """Voxels that the viewer sees side by side, across steps in depth and small holes."""
    neighbours = operators.get(operators.nearest(operators.put(unit(surface.xyz)), _SIGHT_NEIGHBOURS)[1])
    return Links(*_within(surface.xyz, neighbours, _SIGHT_GAP))


@kernel("xyz: N 3, neighbours: N K")
def _within(xyz: np.ndarray, neighbours: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray]:
    first, second, count = np.empty(neighbours.size, np.int64), np.empty(neighbours.size, np.int64), 0
    for i in range(len(xyz)):
        for j in neighbours[i]:
            first[count], second[count] = i, j
            count += (xyz[i, 0] - xyz[j, 0]) ** 2 + (xyz[i, 1] - xyz[j, 1]) ** 2 + (
                xyz[i, 2] - xyz[j, 2]
            ) ** 2 < reach**2
    return first[:count], second[:count]


def _boundary_features(
    surface: Surface, count: int, edge: np.ndarray, first: np.ndarray, second: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The number of links on each of `count` directed edges, and their mean features [count, 6]."""
    features = squash(_across(surface.xyz, surface.normals, surface.lab, surface.size, first, second), np.float32(1))
    means = group_mean(features, edge, count // 2)
    links = np.bincount(edge, minlength=count // 2).astype(float)
    return np.tile(links, 2), np.vstack([means, means * [1, 1, 1, 1, -1, -1]])


@kernel("xyz: N 3, normals: N 3, lab: N 3, size: N, first: L, second: L", error_model="numpy")
def _across(
    xyz: np.ndarray, normals: np.ndarray, lab: np.ndarray, size: np.ndarray, first: np.ndarray, second: np.ndarray
) -> np.ndarray:
    """[L, 6]: each link's length, bend, convexity, contrast, and its step across the surface and along the sight."""
    features = np.empty((len(first), 6), np.float32)
    for link in range(len(first)):
        a, b = first[link], second[link]
        length = cosine = turn = rise = recession = distance = 0.0
        for axis in range(3):
            step = xyz[b, axis] - xyz[a, axis]
            length += step * step
            cosine += normals[a, axis] * normals[b, axis]
            turn += step * (normals[b, axis] - normals[a, axis])
            rise += step * (normals[b, axis] + normals[a, axis])
            recession += step * xyz[a, axis]
            distance += xyz[a, axis] ** 2
        length = np.sqrt(length)
        features[link, 0] = length / size[a]
        features[link, 1] = (1 - cosine) / 0.05
        features[link, 2] = turn / max(length, 1e-12) / 0.1
        features[link, 3] = contrast(lab[a, 0] - lab[b, 0], lab[a, 1] - lab[b, 1], lab[a, 2] - lab[b, 2]) / 4
        features[link, 4] = rise / 0.004
        features[link, 5] = recession / max(np.sqrt(distance), 1e-12) / 0.006
    return features
