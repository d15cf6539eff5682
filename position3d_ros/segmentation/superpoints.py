"""Superpoints: small patches that keep to one object (Felzenszwalb and Huttenlocher, on normals and colour)."""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from position3d_ros.compiled import kernel, subroutine
from position3d_ros.segmentation.surface import Surface

MAX_VOXELS = 250
MIN_VOXELS = 10
_THRESHOLD = 0.3  # Felzenszwalb's k, in units of edge weight
_COLOUR_WEIGHT = 0.011  # edge weight per unit of CIELAB distance
_LIGHTNESS_WEIGHT = 0.6  # shading changes lightness within one object
_REACH = 2.5  # longest link, in local spacings


class Links(NamedTuple):
    """Pairs of voxels that touch, each once."""

    first: np.ndarray
    second: np.ndarray


def touching_voxels(surface: Surface) -> Links:
    """The neighbour graph, less the links that jump a gap."""
    neighbours, sample = surface.neighbours.shape[1], slice(None, None, 1 + len(surface.xyz) // 5000)
    # Sparse clouds have voxels farther apart than their size.
    spacing = max(1.0, float(np.median(surface.distances[sample, :4].T / surface.size[sample]))) if neighbours else 1.0
    return Links(*_links(surface.neighbours, surface.distances, _REACH * spacing * surface.size))


@kernel("neighbours: N K, distances: N K, reach: N")
def _links(neighbours: np.ndarray, distances: np.ndarray, reach: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    first, second, count = np.empty(neighbours.size, np.int64), np.empty(neighbours.size, np.int64), 0
    for i in range(len(neighbours)):
        for k in range(neighbours.shape[1]):
            j, distance = neighbours[i, k], distances[i, k]
            first[count], second[count] = i, j
            count += (distance < reach[i]) & ((i < j) | (distance > distances[j, -1]))
    return first[:count], second[:count]


@register_jitable
def contrast(lightness: Any, redness: Any, yellowness: Any) -> Any:
    """The length of a difference in CIELAB, with lightness counting less. Of numbers in a kernel, or of arrays."""
    return np.sqrt((_LIGHTNESS_WEIGHT * lightness) ** 2 + redness**2 + yellowness**2)


def colour_distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Between CIELAB colours [N, 3]."""
    return contrast(*(first - second).T)


def find_superpoints(surface: Surface, links: Links) -> np.ndarray:
    """Each voxel's superpoint [V], numbered from 0; -1 for specks that touch nothing."""
    weight = _weights(surface.xyz, surface.normals, surface.lab, surface.size, links.first, links.second)
    root = felzenszwalb(len(surface.xyz), links.first, links.second, weight, _THRESHOLD, MIN_VOXELS, MAX_VOXELS)
    kept = np.bincount(root) >= MIN_VOXELS // 2
    return np.where(kept, np.cumsum(kept) - 1, -1)[root]


@kernel("xyz: N 3, normals: N 3, lab: N 3, size: N, first: L, second: L")
def _weights(
    xyz: np.ndarray, normals: np.ndarray, lab: np.ndarray, size: np.ndarray, first: np.ndarray, second: np.ndarray
) -> np.ndarray:
    """How the surface bends, steps and changes colour along each link."""
    weight = np.empty(len(first))
    for link in range(len(first)):
        a, b = first[link], second[link]
        cosine = step = 0.0
        for axis in range(3):
            cosine += normals[a, axis] * normals[b, axis]
            step += (normals[a, axis] + normals[b, axis]) * (xyz[b, axis] - xyz[a, axis])
        colour = contrast(lab[a, 0] - lab[b, 0], lab[a, 1] - lab[b, 1], lab[a, 2] - lab[b, 2])
        weight[link] = 1 - cosine + 0.05 * abs(step) / size[a] + _COLOUR_WEIGHT * colour
    return weight


def felzenszwalb(
    count: int, first: np.ndarray, second: np.ndarray, weight: np.ndarray, threshold: float, least: int, most: int
) -> np.ndarray:
    """Each node's root. Parts stop at `most` nodes, then absorb those under `least`."""
    # A weight's bits above its edge's number sort several times faster than argsort does, and break ties.
    queue = np.column_stack([np.arange(len(weight), dtype=np.uint32), np.maximum(weight, 0, dtype="f4").view("u4")])
    queue.view(np.int64).sort(0)
    ends = np.column_stack([first.astype(np.int32), second.astype(np.int32)]).take(queue[:, 0], 0)
    return _join(count, ends, queue.view(np.float32)[:, 1], threshold, least, most)


@kernel("ends: L 2, weight: L")
def _join(count: int, ends: np.ndarray, weight: np.ndarray, threshold: float, least: int, most: int) -> np.ndarray:
    parent, size, limit = np.arange(count, dtype=np.int32), np.ones(count, np.int32), np.full(count, threshold)
    edges, apart = np.arange(len(weight), dtype=np.int32), len(weight)
    for absorbing in (False, True):
        left, apart = apart, 0
        for edge in edges[:left]:
            a, b = _root(parent, ends[edge, 0]), _root(parent, ends[edge, 1])
            if a == b:
                continue
            if absorbing:
                join = min(size[a], size[b]) < least
            else:
                join = weight[edge] <= min(limit[a], limit[b]) and size[a] + size[b] <= most
            if join:
                a, b = (a, b) if size[a] >= size[b] else (b, a)
                parent[b] = a
                size[a] += size[b]
                limit[a] = weight[edge] + threshold / size[a]
            elif min(size[a], size[b]) < least:
                edges[apart] = edge
                apart += 1
    return np.array([np.int64(_root(parent, node)) for node in range(count)])


@subroutine(inline="always")
def _root(parent: np.ndarray, node: int) -> int:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node
