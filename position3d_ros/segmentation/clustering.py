"""Average linkage turns the grouping network's edge probabilities into segments."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from pydantic import PositiveInt

from position3d_ros.compiled import kernel
from position3d_ros.geometry.hashing import number_keys
from position3d_ros.geometry.voxels import group_sum
from position3d_ros.segmentation.graph import Graph
from position3d_ros.segmentation.layout import ROLES

# How much each group matters [G], given its number of voxels [G], its roles [G, 3] and its centre [G, 3].
Salience = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class ClusteringConfig:
    max_segments: PositiveInt = 400  # each costs a pass of the image encoder
    max_salient: PositiveInt = 40  # segments that are kept for their salience alone
    min_salience: float = 0.2  # of the most salient segment's
    min_voxels: PositiveInt = 25  # of an object that can be named


@dataclass(frozen=True, eq=False)
class Segments:
    """The things worth naming, the most salient first."""

    node_segment: np.ndarray  # [nodes]; -1 for what was left out
    roles: np.ndarray  # [S, 3]
    affinity: np.ndarray  # [S, S]
    salient: int  # how many come first; the others are small, far or among very many
    overlooked: int  # objects that were left out, since there are too many

    def __len__(self) -> int:
        return len(self.roles)


def average_linkage(
    count: int, first: np.ndarray, second: np.ndarray, same: np.ndarray, weight: np.ndarray, cut: float
) -> np.ndarray:
    """Join the two groups whose edges have the highest weighted mean, until none reaches `cut`; labels [count]."""
    ends = first.astype(np.int64), second.astype(np.int64)
    return np.unique(_linked(count, *ends, same.astype(float), weight.astype(float), float(cut)), return_inverse=True)[
        1
    ]


@kernel("first: L, second: L, same: L, weight: L")
def _linked(
    count: int, first: np.ndarray, second: np.ndarray, same: np.ndarray, weight: np.ndarray, cut: float
) -> np.ndarray:
    """In rounds. A mean cannot exceed its parts, so two groups that are each other's best may be joined at once."""
    root, totals = np.arange(count), same * weight
    while True:
        # The edges between two groups become one.
        keys = np.empty(len(first), np.int64)
        for edge in range(len(first)):
            a, b = root[first[edge]], root[second[edge]]
            keys[edge] = -1 if a == b else min(a, b) * count + max(a, b)
        pairs, pair, _ = number_keys(keys)
        sums = np.zeros((2, len(pairs)))
        for edge in range(len(first)):
            if pair[edge] >= 0:
                sums[0, pair[edge]] += totals[edge]
                sums[1, pair[edge]] += weight[edge]
        first, second, totals, weight = pairs // count, pairs % count, sums[0], sums[1]
        best, partner = np.full(count, cut - 1e-12), np.full(count, -1)
        for edge in range(len(pairs)):
            for own, other in ((first[edge], second[edge]), (second[edge], first[edge])):
                if totals[edge] / weight[edge] > best[own]:
                    best[own], partner[own] = totals[edge] / weight[edge], other
        if partner.max() < 0:
            return root
        for node in range(count):
            own = root[node]
            if 0 <= partner[own] < own and partner[partner[own]] == own:
                root[node] = partner[own]


def find_segments(
    graph: Graph, same: np.ndarray, node_roles: np.ndarray, cut: float, salience_of: Salience, config: ClusteringConfig
) -> Segments:
    """Group the nodes. Keep the salient groups, and each object that is large enough to be named."""
    first, second = graph.first[: len(same)], graph.second[: len(same)]
    weight = 1 + np.sqrt(graph.contact[: len(same)])
    group = average_linkage(len(graph.nodes), first, second, same, weight, cut)
    count = int(group.max()) + 1
    voxels = np.bincount(group, graph.voxels)
    sums = group_sum(np.hstack([node_roles, graph.centres]) * graph.voxels[:, None], group, count)
    roles, centres = np.hsplit(sums / voxels[:, None], [len(ROLES)])

    salience = salience_of(voxels, roles, centres)
    order = np.argsort(-salience, kind="stable")
    salient = salience[order] >= config.min_salience * salience.max()
    salient[config.max_salient :] = False
    is_object = (roles[:, ROLES.index("object")] > 0.5) & (voxels >= config.min_voxels)
    kept, overlooked = np.split(order[salient | is_object[order]], [config.max_segments])
    rank = np.full(count, -1)
    rank[kept] = np.arange(len(kept))
    a, b = rank[group[first]], rank[group[second]]
    crossing = (a != b) & (np.minimum(a, b) >= 0)
    totals = group_sum(
        np.column_stack([same * weight, weight])[crossing], (a * len(kept) + b)[crossing], len(kept) ** 2
    )
    totals = totals.reshape(len(kept), len(kept), 2)
    totals = totals + totals.transpose(1, 0, 2)
    return Segments(
        rank[group],
        roles[kept],
        totals[..., 0] / np.maximum(totals[..., 1], 1),
        int(salient[: config.max_segments].sum()),
        len(overlooked),
    )
