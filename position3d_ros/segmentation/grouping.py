"""The grouping network says which superpoints are one thing, and what role each has in the scene."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit, logit
from torch import Tensor, nn

from position3d_ros.geometry.neighbours import unit
from position3d_ros.nn.devices import moved_to
from position3d_ros.nn.layers import mlp
from position3d_ros.segmentation.graph import Graph, squash
from position3d_ros.segmentation.layout import ROLES
from position3d_ros.segmentation.tabletop.graph import EDGE_FEATURES, NODE_FEATURES

_LEVEL_COSINE = 0.95  # normals this close to up belong to level surfaces


@dataclass(frozen=True)
class GroupingConfig:
    width: int = 96  # of a node
    edge_width: int = 48
    rounds: int = 8  # of message passing
    node_features: int = NODE_FEATURES
    edge_features: int = EDGE_FEATURES


class GraphInput(NamedTuple):
    nodes: Tensor
    edges: Tensor
    first: Tensor
    second: Tensor


def graph_input(graph: Graph, up: np.ndarray | None) -> GraphInput:
    """The graph's features, followed by those that need `up`, which are zero when it is unknown."""
    direction = np.zeros(3) if up is None else up
    height, step = graph.centres @ direction, graph.centres[graph.second] - graph.centres[graph.first]
    rise = step @ direction
    thickness = np.sqrt((graph.spreads @ direction @ direction).clip(0))
    nodes = [np.full(len(height), direction.any()), graph.normals @ direction, squash(thickness, 0.004)]
    edges = [squash(rise, 0.008), rise / (np.linalg.norm(step, axis=1) + 1e-6)]
    return GraphInput(
        torch.from_numpy(np.column_stack([graph.nodes, *nodes]).astype(np.float32)),
        torch.from_numpy(np.column_stack([graph.edges, *edges]).astype(np.float32)),
        torch.from_numpy(graph.first.astype(np.int64)),
        torch.from_numpy(graph.second.astype(np.int64)),
    )


def stack_graphs(graphs: Sequence[GraphInput]) -> GraphInput:
    """One graph of several, whose edges all come before their reverses."""
    starts = np.cumsum([0, *(len(graph.nodes) for graph in graphs[:-1])]).tolist()
    shifted = [(g.edges, g.first + start, g.second + start) for g, start in zip(graphs, starts, strict=True)]
    columns = (
        torch.cat([values.tensor_split(2)[half] for half in (0, 1) for values in column])
        for column in zip(*shifted, strict=True)
    )
    return GraphInput(torch.cat([graph.nodes for graph in graphs]), *columns)


class _Round(nn.Module):
    """Edges read their two ends; nodes take a gated mean of their neighbours, and a plain one of their edges."""

    def __init__(self, width: int, edge_width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.source = nn.Linear(width, 2 * edge_width)
        self.target = nn.Linear(width, edge_width, bias=False)
        self.edge = nn.Linear(edge_width, edge_width, bias=False)
        self.update = mlp(width + 2 * edge_width, 2 * width, width)

    def forward(
        self, nodes: Tensor, edges: Tensor, first: Tensor, second: Tensor, degree: Tensor
    ) -> tuple[Tensor, Tensor]:
        def gather(values: Tensor) -> Tensor:
            return values.new_zeros(len(nodes), values.shape[1], dtype=torch.float32).index_add_(
                0, first, values.float()
            )

        normed = self.norm(nodes)
        key, message = (part.contiguous().index_select(0, second) for part in self.source(normed).chunk(2, 1))
        mixed = self.edge(edges).add_(key).add_(self.target(normed).index_select(0, first))
        gate, change = mixed.sigmoid(), mixed.relu()
        heard = gather(gate * message) / (gather(gate) + 0.1)
        return nodes + self.update(torch.cat([normed, heard, gather(change) / degree], 1)), edges + change


class GroupingNetwork(nn.Module):
    def __init__(self, config: GroupingConfig) -> None:
        super().__init__()
        self.config = config
        self.node_input = mlp(config.node_features + 3, config.width, config.width)
        self.edge_input = mlp(config.edge_features + 2, 2 * config.edge_width, config.edge_width)
        self.rounds = nn.ModuleList(_Round(config.width, config.edge_width) for _ in range(config.rounds))
        self.norm = nn.LayerNorm(config.width)
        self.role = mlp(config.width, config.width, len(ROLES))
        self.signature = nn.Linear(config.width, config.edge_width)
        self.same = mlp(2 * config.edge_width, 2 * config.edge_width, 1)

    def forward(self, graph: GraphInput) -> tuple[Tensor, Tensor]:
        """Logits that each edge [E/2] lies within one thing, and of each node's role [S, 3]."""
        return self.heads(graph, *self.states(graph))

    def states(self, graph: GraphInput) -> tuple[Tensor, Tensor]:
        """Of the nodes and the edges, after message passing."""
        nodes, edges = self.node_input(graph.nodes), self.edge_input(graph.edges)
        degree = torch.bincount(graph.first, minlength=len(nodes))[:, None] + 1.0
        for layer in self.rounds:
            nodes, edges = layer(nodes, edges, graph.first, graph.second, degree)
        return self.norm(nodes), edges

    def heads(self, graph: GraphInput, nodes: Tensor, edges: Tensor) -> tuple[Tensor, Tensor]:
        signature, half = self.signature(nodes), len(edges) // 2
        unlike = signature.index_select(0, graph.first[:half]) - signature.index_select(0, graph.second[:half])
        return self.same(torch.cat([(edges[:half] + edges[half:]) / 4, unlike.abs()], 1))[:, 0], self.role(nodes)

    @property
    def device(self) -> torch.device:
        return self.signature.weight.device

    @torch.inference_mode()
    def predict(self, graph: Graph, up: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """`forward`, as probabilities."""
        same, roles = self(moved_to(graph_input(graph, up), self.device))
        return same.sigmoid().cpu().numpy(), roles.softmax(1).cpu().numpy()


class GroupingEnsemble:
    """These networks learned from different scenes, and so seldom make the same mistake."""

    def __init__(self, networks: Sequence[GroupingNetwork]) -> None:
        self.networks = networks

    def predict(self, graph: Graph, up: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        same, roles = zip(*(network.predict(graph, up) for network in self.networks), strict=True)
        return expit(logit(np.clip(same, 1e-5, 1 - 1e-5)).mean(0)), np.mean(roles, 0)

    def find_up(self, graph: Graph) -> np.ndarray:
        """The normal that most supporting surfaces share. For that, the last and smallest network will do."""
        weight = self.networks[-1].predict(graph, None)[1][:, ROLES.index("support")] * graph.voxels + 1e-9
        candidates = graph.normals[np.argsort(-weight)[:200]]
        up = candidates[((candidates @ graph.normals.T > _LEVEL_COSINE) @ weight).argmax()]
        for _ in range(3):
            up = unit(((graph.normals @ up > _LEVEL_COSINE) * weight) @ graph.normals)
        return up if up.any() else np.array([0.0, 0.0, 1.0])
