"""This is the training task of a tabletop's grouping network."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from position3d_ros.geometry.neighbours import unit
from position3d_ros.segmentation.graph import Graph
from position3d_ros.segmentation.grouping import GraphInput, GroupingConfig, GroupingNetwork, graph_input, stack_graphs
from position3d_ros.segmentation.layout import ROLES
from position3d_ros.segmentation.tabletop.graph import HUE
from position3d_ros.training.loop import TrainingTask
from position3d_ros.training.open.graphs import LabelledGraph, read_graph
from position3d_ros.training.schedule import Schedule


class EnsembleMember(NamedTuple):
    """This is one of the networks whose predictions are averaged. Each has scenes of its own."""

    config: GroupingConfig
    schedule: Schedule
    batch: int  # scenes, on a CPU
    scenes: tuple[float, float]  # from and to, as shares of the data set

    def share_of(self, names: list[str]) -> list[str]:
        start, end = (round(share * len(names)) for share in self.scenes)
        return names[start:end] or names


ENSEMBLE = (
    EnsembleMember(GroupingConfig(), Schedule(steps=10_250, rate=2.5e-3, weight_decay=0.05), 16, (0, 2 / 3)),
    EnsembleMember(GroupingConfig(64, 32, 6), Schedule(steps=16_000, rate=1.5e-3, validate_every=4000), 2, (2 / 3, 1)),
)
GPU_BATCH = 16  # scenes
_WITHOUT_UP_SHARE = 0.2  # of scenes, so that the network can find up
_BACKGROUND_WEIGHT = 0.12  # of an edge that touches no object
_SENSOR_SHIFT = 0.05
_FEATURE_NOISE = 0.04


class Labels(NamedTuple):
    same: Tensor  # [E / 2]
    edge_weight: Tensor  # [E / 2]
    role: Tensor  # [S]
    trust: Tensor  # [S]


def grouping_task(cache: Path, names: list[str], held_out: list[str], member: EnsembleMember) -> TrainingTask:
    torch.manual_seed(0)
    network = GroupingNetwork(member.config)
    batches, checks = (partial(_batch, cache, scenes, member.batch) for scenes in (names, held_out))
    return TrainingTask(network, batches, partial(_losses, network), checks, len(held_out) // member.batch)


def labels_of(scene: LabelledGraph) -> Labels:
    graph, role = scene.graph, scene.role
    first, second = graph.first[: len(graph.first) // 2], graph.second[: len(graph.first) // 2]
    # Large, pure superpoints count most, as they do in an IoU, and so do those of small things.
    trust = scene.purity**2 * np.sqrt(graph.voxels / 50).clip(max=1.5)
    is_object = role == ROLES.index("object")
    smallness = is_object * (8 / np.bincount(scene.instance)[scene.instance]).clip(0.1, 2) ** 0.5
    weight = np.sqrt(trust[first] * trust[second]) * np.maximum(smallness[first], smallness[second]).clip(
        _BACKGROUND_WEIGHT
    )
    same = scene.instance[first] == scene.instance[second]
    same, weight, trust = (torch.from_numpy(values).float() for values in (same, weight, trust))
    return Labels(same, weight, torch.from_numpy(role), trust)


def grouping_losses(same: Tensor, roles: Tensor, labels: Labels) -> dict[str, Tensor]:
    edge_loss = F.binary_cross_entropy_with_logits(same.float(), labels.same, labels.edge_weight, reduction="sum")
    role_loss = (F.cross_entropy(roles.float(), labels.role, reduction="none") * labels.trust).sum()
    return {"same": edge_loss / labels.edge_weight.sum().clamp(min=1), "role": 0.3 * role_loss / labels.trust.sum()}


def shift_features(graph: Graph, rng: np.random.Generator) -> None:
    """A real sensor shifts every feature a little, and in the same way all over the scene."""
    graph.nodes[:] += rng.normal(0, _SENSOR_SHIFT, graph.nodes.shape[1:]).astype(np.float32)
    graph.edges[:] *= rng.normal(1, 2 * _SENSOR_SHIFT, graph.edges.shape[1:]).astype(np.float32)


def _batch(cache: Path, names: list[str], size: int, number: int) -> tuple[GraphInput, Labels]:
    rng = np.random.default_rng([1, number])
    graphs, labels = [], []
    for name in rng.choice(names, min(size, len(names))):
        scene = read_graph(cache, name)
        nodes, angle = scene.graph.nodes, rng.uniform(0, 2 * np.pi)
        nodes[:, HUE] = nodes[:, HUE] @ [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
        shift_features(scene.graph, rng)
        up = None if rng.random() < _WITHOUT_UP_SHARE else unit(scene.up + rng.normal(0, 0.02, 3))
        graphs.append(graph_input(scene.graph, up))
        labels.append(labels_of(scene))
    return stack_graphs(graphs), Labels(*map(torch.cat, zip(*labels, strict=True)))


def _losses(network: GroupingNetwork, batch: tuple[GraphInput, Labels]) -> dict[str, Tensor]:
    graph, labels = batch
    nodes, edges = (values + _FEATURE_NOISE * torch.randn_like(values) for values in graph[:2])
    same, roles = network(graph._replace(nodes=nodes, edges=edges))
    return grouping_losses(same, roles, labels)
