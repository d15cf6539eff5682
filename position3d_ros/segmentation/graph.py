"""The grouping networks read a graph whose nodes are superpoints."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from position3d_ros.compiled import kernel
from position3d_ros.geometry.hashing import sorted_numbers
from position3d_ros.geometry.neighbours import nearest
from position3d_ros.segmentation.superpoints import Links


@dataclass(frozen=True, eq=False)
class Graph:
    """Nodes are superpoints. Edge e runs from `first[e]` to `second[e]`, and edge e + E/2 is its reverse."""

    nodes: np.ndarray  # [S, F]
    edges: np.ndarray  # [E, G]
    first: np.ndarray  # [E]
    second: np.ndarray  # [E]
    contact: np.ndarray  # [E], the number of voxel links along the edge
    centres: np.ndarray  # [S, 3]
    normals: np.ndarray  # [S, 3]
    spreads: np.ndarray  # [S, 3, 3], covariances
    voxels: np.ndarray  # [S], counts


def squash(length: np.ndarray, unit_length: ArrayLike) -> np.ndarray:
    """A signed logarithm: fine near zero, and tame far away."""
    return np.arcsinh(length / unit_length) / 2


@kernel("links.first: L, links.second: L, label: N")
def crossing(links: Links, label: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For links between two superpoints: the pair's key, the voxel in the lower-numbered one, and the other voxel."""
    found, kept = np.empty((3, len(links.first) + 1), np.int64), 0
    for link in range(len(links.first)):
        i, j = links.first[link], links.second[link]
        a, b = label[i], label[j]
        found[0, kept], found[1, kept], found[2, kept] = (
            min(a, b) * count + max(a, b),
            i if a < b else j,
            j if a < b else i,
        )
        kept += (a != b) & (min(a, b) >= 0)
    return found[0, :kept], found[1, :kept], found[2, :kept]


def join_nodes(
    centres: np.ndarray, count: int, reach: float, *crossings: np.ndarray
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """Edges for the keys of `crossing`, and to each node's `count` nearest within `reach`.

    Returns their ends, as a Graph has them, and the edge of each key.
    """
    distance, neighbour = nearest(centres, count)
    one, other = np.nonzero(distance < reach)[0], neighbour[distance < reach]
    near = np.minimum(one, other) * len(centres) + np.maximum(one, other)
    pairs, edge = sorted_numbers(np.concatenate([*crossings, near]))
    low, high = np.divmod(pairs, len(centres))
    return np.append(low, high), np.append(high, low), np.split(edge, np.cumsum([len(x) for x in crossings]))[:-1]
