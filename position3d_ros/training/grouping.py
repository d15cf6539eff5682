"""Training the grouping network."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from position3d_ros.geometry.neighbours import unit
from position3d_ros.scene.grouping import GroupingConfig, GroupingNetwork, graph_input
from position3d_ros.scene.layout import ROLES
from position3d_ros.training.graphs import LabelledGraph, read_graph
from position3d_ros.training.loop import Schedule, fit

SCHEDULE = Schedule(steps=30_000, rate=1.5e-3)
_WITHOUT_UP_SHARE = 0.2  # of steps, so that the network can find up
_BACKGROUND_WEIGHT = 0.25  # of an edge that touches no object
_FEATURE_NOISE = 0.04


def train_grouping(cache: Path, names: list[str], path: Path, schedule: Schedule) -> GroupingNetwork:
    """One scene a step."""
    torch.manual_seed(0)
    network = GroupingNetwork(GroupingConfig())

    def losses(step: int) -> dict[str, Tensor]:
        rng = np.random.default_rng([1, step])
        torch.manual_seed(step)
        return grouping_losses(network, read_graph(cache, names[rng.integers(len(names))]), rng)

    fit(network, network.config, losses, schedule, path)
    return network


def grouping_losses(network: GroupingNetwork, scene: LabelledGraph, rng: np.random.Generator) -> dict[str, Tensor]:
    graph = scene.graph
    inputs = graph_input(graph, None if rng.random() < _WITHOUT_UP_SHARE else unit(scene.up + rng.normal(0, 0.02, 3)))
    # A real sensor shifts every feature a little, and in the same way all over the scene.
    inputs = inputs._replace(
        nodes=inputs.nodes + _FEATURE_NOISE * (torch.randn_like(inputs.nodes) + torch.randn(inputs.nodes.shape[1])),
        edges=inputs.edges * (1 + 2 * _FEATURE_NOISE * torch.randn(inputs.edges.shape[1])),
    )
    same, roles = network(inputs)
    first, second = graph.first[: len(same)], graph.second[: len(same)]
    # Large, pure superpoints count most, as they do in an IoU.
    trust = scene.purity**2 * np.sqrt(graph.voxels / 50).clip(max=1.5)
    is_object = scene.role == ROLES.index("object")
    weight = np.sqrt(trust[first] * trust[second]) * np.where(
        is_object[first] | is_object[second], 1, _BACKGROUND_WEIGHT
    )
    truth = torch.from_numpy(scene.instance[first] == scene.instance[second]).float()
    edge_loss = F.binary_cross_entropy_with_logits(same, truth, torch.from_numpy(weight).float(), reduction="sum")
    role_loss = F.cross_entropy(roles, torch.from_numpy(scene.role), reduction="none") @ torch.from_numpy(trust).float()
    return {"same": edge_loss / max(weight.sum(), 1), "role": 0.3 * role_loss / trust.sum()}
