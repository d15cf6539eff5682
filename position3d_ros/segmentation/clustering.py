"""From the grouping network's edge probabilities to segments."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from position3d_ros.compiled import kernel
from position3d_ros.geometry.hashing import number_keys
from position3d_ros.geometry.voxels import group_members, group_sum
from position3d_ros.segmentation.graph import Graph
from position3d_ros.segmentation.layout import ROLES

CUT = 0.85  # groups whose edges average less than this stay apart
MAX_SEGMENTS = 400  # each costs a pass of the image encoder
_MAX_SALIENT, _MAX_SALIENT_IN_ROOM = 40, 120  # segments that are kept for their salience alone
_MIN_VOXELS = 25
_MAX_SUPPORTS = 2
_LEVEL_TOLERANCE = 0.04  # m
_MIN_SALIENCE = 0.2  # of the most salient object's


@dataclass(frozen=True, eq=False)
class Segments:
    """The things worth naming, the most salient first."""

    node_segment: np.ndarray  # [nodes]; -1 for what was left out
    roles: np.ndarray  # [S, 3]
    affinity: np.ndarray  # [S, S]
    salient: int  # how many come first; the others are small, far or among very many
    overlooked: int  # objects that were left out, since there are over MAX_SEGMENTS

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
    graph: Graph, same: np.ndarray, node_roles: np.ndarray, cut: float = CUT, room: bool = False, every: bool = True
) -> Segments:
    """Group the nodes. Keep the salient groups, and with `every` each object that is large enough to be named."""
    first, second = graph.first[: len(same)], graph.second[: len(same)]
    weight = 1 + np.sqrt(graph.contact[: len(same)])
    group = average_linkage(len(graph.nodes), first, second, same, weight, cut)
    count = int(group.max()) + 1
    voxels = np.bincount(group, graph.voxels)
    sums = group_sum(np.hstack([node_roles, graph.centres]) * graph.voxels[:, None], group, count)
    roles, centres = np.hsplit(sums / voxels[:, None], [len(ROLES)])

    salience = _room_salience(voxels, roles) if room else _salience(voxels, roles, centres)
    order = np.argsort(-salience, kind="stable")
    salient = salience[order] >= _MIN_SALIENCE * salience.max()
    salient[_MAX_SALIENT_IN_ROOM if room else _MAX_SALIENT :] = False
    is_object = (roles[:, ROLES.index("object")] > 0.5) & (voxels >= _MIN_VOXELS) & every
    kept, overlooked = np.split(order[salient | is_object[order]], [MAX_SEGMENTS])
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
        int(salient[:MAX_SEGMENTS].sum()),
        len(overlooked),
    )


def remoteness(graph: Graph, segments: Segments, up: np.ndarray) -> np.ndarray:
    """Each segment's horizontal gap [S] to the main support: the level that is largest in the view and near.

    It tells the things on the table from those that merely show behind it.
    """
    node_support = np.append(segments.roles[:, ROLES.index("support")], 0)[segments.node_segment] > 0.5
    if not node_support.any():
        return np.zeros(len(segments))
    height = graph.centres @ up
    flat, levels = graph.centres - height[:, None] * up, height[node_support]
    weight = (graph.voxels / (0.1 + np.square(graph.centres).sum(1)) ** 2)[node_support]
    trials = levels[:: 1 + len(levels) // 100]
    level = trials[((np.abs(trials[:, None] - levels) < _LEVEL_TOLERANCE) @ weight).argmax()]
    gaps = KDTree(flat[node_support & (np.abs(height - level) < _LEVEL_TOLERANCE)]).query(flat)[0]
    return np.array([np.percentile(gaps[nodes], 25) for nodes in group_members(segments.node_segment, len(segments))])


def _room_salience(voxels: np.ndarray, roles: np.ndarray) -> np.ndarray:
    """High for objects of a few dozen voxels, and for whole walls and floors."""
    objectness = roles[:, ROLES.index("object")]
    return objectness * voxels / (voxels + 80) + (1 - objectness) * voxels / (voxels + 2000)


def _salience(voxels: np.ndarray, roles: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """High for well-seen objects near the viewer, and for the largest supports."""
    ranges = np.linalg.norm(centres, axis=1)
    nearness = 1 / (1 + (ranges / 1.5) ** 4)
    seen = np.where(voxels >= _MIN_VOXELS, voxels / (voxels + 150), 1e-4)
    salience = (roles[:, ROLES.index("object")] + 0.1) * seen * nearness
    support = roles[:, ROLES.index("support")]
    largest = np.argsort(-support * voxels * nearness)[:_MAX_SUPPORTS]
    largest = largest[(support[largest] > 0.5) & (voxels[largest] > 0.02 * voxels.sum())]
    salience[largest] = np.maximum(salience[largest], 0.6 * salience.max())
    return salience
