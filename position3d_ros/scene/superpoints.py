"""Superpoints: small patches that keep to one object (Felzenszwalb and Huttenlocher, on normals and colour)."""

from dataclasses import dataclass

import numba
import numpy as np

from position3d_ros.geometry.neighbours import dot
from position3d_ros.scene.surface import Surface

MAX_VOXELS = 250
MIN_VOXELS = 10
_THRESHOLD = 0.3  # Felzenszwalb's k, in units of edge weight
_COLOUR_WEIGHT = 0.011  # edge weight per unit of CIELAB distance
_LIGHTNESS_WEIGHT = 0.6  # shading changes lightness within one object
_REACH = 2.5  # longest link, in local spacings


@dataclass(frozen=True, eq=False)
class Links:
    """Pairs of voxels that touch, each once."""

    first: np.ndarray
    second: np.ndarray
    length: np.ndarray


def touching_voxels(surface: Surface) -> Links:
    """The neighbour graph, less the links that jump a gap."""
    count, neighbours = surface.neighbours.shape
    first, second = np.repeat(np.arange(count), neighbours), surface.neighbours.ravel()
    length = surface.distances.ravel()
    if neighbours == 0:
        return Links(first, second, length)
    # Sparse clouds have voxels farther apart than their size.
    spacing = surface.size * max(1.0, float(np.median(surface.distances[:, : min(4, neighbours)].T / surface.size)))
    once = (first < second) | (length > surface.distances[second, -1])
    keep = once & (length < _REACH * spacing[first])
    return Links(first[keep], second[keep], length[keep])


def colour_distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Between CIELAB colours [..., 3], with lightness counting less."""
    difference = (first - second) * np.array([_LIGHTNESS_WEIGHT, 1, 1], first.dtype)
    return np.sqrt(dot(difference, difference))


def find_superpoints(surface: Surface, links: Links) -> np.ndarray:
    """Each voxel's superpoint [V], numbered from 0; -1 for specks that touch nothing."""
    normal, other = surface.normals[links.first], surface.normals[links.second]
    step = np.abs(dot(normal + other, surface.xyz[links.second] - surface.xyz[links.first]))
    weight = (
        (1 - dot(normal, other))
        + 0.05 * step / surface.size[links.first]
        + _COLOUR_WEIGHT * colour_distance(surface.lab[links.first], surface.lab[links.second])
    )
    order = np.argsort(weight.astype(np.float32))
    root = felzenszwalb(
        len(surface.xyz), links.first[order], links.second[order], weight[order], _THRESHOLD, MIN_VOXELS, MAX_VOXELS
    )
    kept = np.bincount(root) >= MIN_VOXELS // 2
    return np.where(kept, np.cumsum(kept) - 1, -1)[root]


@numba.njit(cache=True, nogil=True)
def felzenszwalb(
    count: int, first: np.ndarray, second: np.ndarray, weight: np.ndarray, threshold: float, least: int, most: int
) -> np.ndarray:
    """Each node's root, for edges sorted by weight. Parts stop at `most` nodes, then absorb those under `least`."""
    parent = np.arange(count)
    size = np.ones(count, np.int64)
    limit = np.full(count, threshold)
    for absorbing in (False, True):
        for edge in range(len(weight)):
            a, b = _root(parent, first[edge]), _root(parent, second[edge])
            if a == b:
                continue
            if absorbing:
                join = min(size[a], size[b]) < least
            else:
                join = weight[edge] <= min(limit[a], limit[b]) and size[a] + size[b] <= most
            if join:
                parent[b] = a
                size[a] += size[b]
                limit[a] = weight[edge] + threshold / size[a]
    for node in range(count):
        parent[node] = _root(parent, node)
    return parent


@numba.njit(cache=True, nogil=True)
def _root(parent: np.ndarray, node: int) -> int:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node
