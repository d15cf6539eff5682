"""Superpoints are small patches of a surface that keep to one object (Felzenszwalb and Huttenlocher, 2004)."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numba.extending import register_jitable
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from position3d_ros.compiled import kernel, subroutine
from position3d_ros.geometry.neighbours import dot
from position3d_ros.geometry.operators import COMPILED, Operators
from position3d_ros.geometry.voxels import voxelise
from position3d_ros.segmentation.surface import Surface, SurfaceConfig, build_surface

_LIGHTNESS_WEIGHT = 0.6  # shading changes lightness within one object


@dataclass(frozen=True)
class SuperpointConfig:
    """The defaults are those of ScanNet's segmentator, with voxels in place of a mesh's vertices.

    `metric` says how neighbouring voxels are compared. "view" trusts the signs of the normals, which face one camera,
    and drops specks. "scan" ignores the signs. "mesh" favours convex bends, and gathers specks into superpoints.
    """

    surface: SurfaceConfig = SurfaceConfig(0.02)
    metric: Literal["view", "scan", "mesh"] = "mesh"
    threshold: NonNegativeFloat = 0.01  # Felzenszwalb's k, in units of edge weight
    min_voxels: PositiveInt = 20
    max_voxels: PositiveInt | None = None
    colour_weight: NonNegativeFloat = 0.0  # edge weight per unit of CIELAB distance
    neighbours: PositiveInt = 6  # that a voxel is linked to, at most
    reach: PositiveFloat = 2.5  # of a link: in metres for "scan", and otherwise in the voxels' spacings


@dataclass(frozen=True, eq=False)
class Superpoints:
    index: np.ndarray  # [N], each point's superpoint, numbered from 0 with none empty; -1 without depth
    image_features: np.ndarray | None = None  # [S, C], of the frames that show each

    def select(self, points: np.ndarray) -> "Superpoints":
        """Keep those of the points at some indices."""
        kept, index = np.unique(self.index[points], return_inverse=True)
        return Superpoints(index, None if self.image_features is None else self.image_features[kept])


class Links(NamedTuple):
    """These are pairs of voxels that touch."""

    first: np.ndarray
    second: np.ndarray


def point_superpoints(
    xyz: np.ndarray, rgb: np.ndarray | None, config: SuperpointConfig, operators: Operators = COMPILED
) -> np.ndarray:
    """Find each point's superpoint [N]. The viewpoint is the origin of `xyz`."""
    surface = build_surface(xyz, rgb if config.colour_weight else None, config.surface, operators)
    return find_superpoints(surface, config)[0][surface.point_voxel] if surface.neighbours.size else surface.point_voxel


def find_superpoints(surface: Surface, config: SuperpointConfig) -> tuple[np.ndarray, Links]:
    """Find each voxel's superpoint [V], numbered from 0 or -1 for none, and the links that they grew along."""
    count, spacing = len(surface.xyz), _spacing(surface, config)
    neighbours, distances = (
        np.ascontiguousarray(values[:, : config.neighbours]) for values in (surface.neighbours, surface.distances)
    )
    # Only a mesh's weights depend on a link's direction.
    links = Links(*_links(neighbours, distances, config.reach * spacing, config.metric == "mesh"))
    weight = _weights(surface, links, config)
    root = felzenszwalb(count, *links, weight, config.threshold, config.min_voxels, config.max_voxels or count)
    sizes = np.bincount(root)
    if config.metric == "mesh" and len(specks := np.flatnonzero(sizes[root] < config.min_voxels)):
        # Each would be a token of its own. Those in one cell of about `min_voxels` become one.
        root[specks] = count + voxelise(surface.xyz[specks], spacing[0] * np.sqrt(config.min_voxels))[0]
        sizes = np.bincount(root)
    kept = sizes >= max(config.min_voxels // 2 * (config.metric == "view"), 1)
    return np.where(kept, np.cumsum(kept) - 1, -1)[root], links


def _spacing(surface: Surface, config: SuperpointConfig) -> np.ndarray:
    """The unit [V] of a link's reach. The voxels of a sparse cloud lie farther apart than their size."""
    if config.metric == "scan" or not surface.neighbours.size:
        return np.ones(len(surface.xyz))
    if config.metric == "mesh":
        return np.maximum(surface.size, np.median(surface.distances[:, :2]))
    sample = slice(None, None, 1 + len(surface.xyz) // 5000)
    return max(1.0, float(np.median(surface.distances[sample, :4].T / surface.size[sample]))) * surface.size


@kernel("neighbours: N K, distances: N K, reach: N")
def _links(
    neighbours: np.ndarray, distances: np.ndarray, reach: np.ndarray, both_ways: bool
) -> tuple[np.ndarray, np.ndarray]:
    first, second, count = np.empty(neighbours.size, np.int64), np.empty(neighbours.size, np.int64), 0
    for i in range(len(neighbours)):
        for k in range(neighbours.shape[1]):
            j, distance = neighbours[i, k], distances[i, k]
            first[count], second[count] = i, j
            count += (distance < reach[i]) & (both_ways | (i < j) | (distance > distances[j, -1]))
    return first[:count], second[:count]


def _weights(surface: Surface, links: Links, config: SuperpointConfig) -> np.ndarray:
    if config.metric == "view":
        return _view_weights(surface.xyz, surface.normals, surface.lab, surface.size, *links, config.colour_weight)
    if config.metric == "scan":
        bend, step, colour = link_differences(surface, *links).T
        return bend + 3 * step + config.colour_weight * colour
    # Without a mesh a normal's sign is only a guess, so a pair takes the first one's.
    (first, second), normals = links, surface.normals
    cosine = dot(normals[first], normals[second])
    convex = np.sign(cosine) * dot(normals[second], surface.xyz[second] - surface.xyz[first]) > 0
    weight = np.where(convex, (1 - np.abs(cosine)) ** 2, 1 - np.abs(cosine))
    if config.colour_weight:
        weight += config.colour_weight * colour_distance(surface.lab[first], surface.lab[second])
    return weight


def link_differences(surface: Surface, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """[L, 3]: how the surface bends, steps and changes colour between pairs of voxels, whichever way they face."""
    a, b = surface.normals.take(first, 0), surface.normals.take(second, 0)
    offset = surface.xyz.take(second, 0) - surface.xyz.take(first, 0)
    step = (np.abs(dot(a, offset)) + np.abs(dot(b, offset))) / 2
    colour = colour_distance(surface.lab.take(first, 0), surface.lab.take(second, 0))
    return np.column_stack([1 - np.abs(dot(a, b)), step, colour])


@kernel("xyz: N 3, normals: N 3, lab: N 3, size: N, first: L, second: L")
def _view_weights(
    xyz: np.ndarray,
    normals: np.ndarray,
    lab: np.ndarray,
    size: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    colour_weight: float,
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
        weight[link] = 1 - cosine + 0.05 * abs(step) / size[a] + colour_weight * colour
    return weight


@register_jitable
def contrast(lightness: Any, redness: Any, yellowness: Any) -> Any:
    """The length of a difference in CIELAB, with lightness counting less. Of numbers in a kernel, or of arrays."""
    return np.sqrt((_LIGHTNESS_WEIGHT * lightness) ** 2 + redness**2 + yellowness**2)


def colour_distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Between CIELAB colours [N, 3]."""
    return contrast(*(first - second).T)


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
