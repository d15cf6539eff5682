"""What the grouping network learns from."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from position3d_ros.geometry.neighbours import unit
from position3d_ros.scene.grouping import GraphInput, GroupingConfig, GroupingNetwork, graph_input
from position3d_ros.scene.layout import ROLES
from position3d_ros.training.graphs import read_graph
from position3d_ros.training.loop import Lesson
from position3d_ros.training.schedule import Schedule

SCHEDULE = Schedule(steps=30_000, rate=1.5e-3)
_WITHOUT_UP_SHARE = 0.2  # of steps, so that the network can find up
_BACKGROUND_WEIGHT = 0.25  # of an edge that touches no object
_FEATURE_NOISE = 0.04


class Batch(NamedTuple):
    """One scene."""

    graph: GraphInput
    same: Tensor  # [E / 2]
    edge_weight: Tensor  # [E / 2]
    role: Tensor  # [S]
    trust: Tensor  # [S]


def grouping_lesson(cache: Path, names: list[str], held_out: list[str], config: GroupingConfig | None = None) -> Lesson:
    torch.manual_seed(0)
    network = GroupingNetwork(config or GroupingConfig())
    return Lesson(
        network,
        partial(_batch, cache, names),
        partial(_losses, network),
        partial(_batch, cache, held_out),
        len(held_out),
    )


def _batch(cache: Path, names: list[str], number: int) -> Batch:
    rng = np.random.default_rng([1, number])
    scene = read_graph(cache, names[rng.integers(len(names))])
    graph = scene.graph
    inputs = graph_input(graph, None if rng.random() < _WITHOUT_UP_SHARE else unit(scene.up + rng.normal(0, 0.02, 3)))
    first, second = graph.first[: len(graph.first) // 2], graph.second[: len(graph.first) // 2]
    # Large, pure superpoints count most, as they do in an IoU.
    trust = scene.purity**2 * np.sqrt(graph.voxels / 50).clip(max=1.5)
    is_object = scene.role == ROLES.index("object")
    weight = np.sqrt(trust[first] * trust[second]) * np.where(
        is_object[first] | is_object[second], 1, _BACKGROUND_WEIGHT
    )
    same = scene.instance[first] == scene.instance[second]
    same, weight, trust = (torch.from_numpy(values).float() for values in (same, weight, trust))
    return Batch(inputs, same, weight, torch.from_numpy(scene.role), trust)


def _losses(network: GroupingNetwork, batch: Batch) -> dict[str, Tensor]:
    nodes, edges = batch.graph.nodes, batch.graph.edges
    # A real sensor shifts every feature a little, and in the same way all over the scene.
    nodes = nodes + _FEATURE_NOISE * (torch.randn_like(nodes) + torch.randn(nodes.shape[1], device=nodes.device))
    edges = edges * (1 + 2 * _FEATURE_NOISE * torch.randn(edges.shape[1], device=edges.device))
    same, roles = network(batch.graph._replace(nodes=nodes, edges=edges))
    edge_loss = F.binary_cross_entropy_with_logits(same.float(), batch.same, batch.edge_weight, reduction="sum")
    role_loss = (F.cross_entropy(roles.float(), batch.role, reduction="none") * batch.trust).sum()
    return {"same": edge_loss / batch.edge_weight.sum().clamp(min=1), "role": 0.3 * role_loss / batch.trust.sum()}
