"""The room network says which superpoints are one thing, and what it is. A sparse U-Net feeds its graph network."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from position3d_ros.nn.devices import half_precision, moved_to
from position3d_ros.nn.layers import mlp
from position3d_ros.nn.sparse.grid import Grid
from position3d_ros.nn.sparse.unet import SparseUNet
from position3d_ros.segmentation.graph import Graph
from position3d_ros.segmentation.grouping import GraphInput, GroupingConfig, GroupingNetwork, graph_input
from position3d_ros.segmentation.rooms.graph import EDGE_FEATURES, NODE_FEATURES

_POINT_FEATURES = 16
_UP = np.array([0.0, 0.0, 1.0])


@dataclass(frozen=True)
class RoomConfig:
    cell: float = 0.045  # m, the U-Net's voxel
    widths: tuple[int, ...] = (32, 48, 64, 96, 112)
    width: int = 128  # of a node
    edge_width: int = 48
    rounds: int = 4
    meaning: int = 384  # the text encoder's width


class RoomInput(NamedTuple):
    """One room, or several laid end to end. The floor is z = 0, and x and y are positive."""

    xyz: Tensor  # [P, 3]
    normals: Tensor  # [P, 3]
    rgb: Tensor  # [P, 3], 0 to 255
    room: Tensor  # [P]
    node: Tensor  # [P]
    graph: GraphInput


class RoomOutput(NamedTuple):
    same: Tensor  # [E / 2], logits
    roles: Tensor  # [S, 3], logits
    offsets: Tensor  # [S, 3], from each node to where it puts the centre of its thing
    meaning: Tensor  # [S, 385]: with a phrase's embedding and a 1, its dot product is the logit that the phrase fits


def room_input(xyz: np.ndarray, normals: np.ndarray, rgb: np.ndarray, node: np.ndarray, graph: Graph) -> RoomInput:
    origin = np.append(xyz[:, :2].min(0), np.percentile(xyz[:: 1 + len(xyz) // 5000, 2], 1))
    points = (torch.from_numpy(values.astype(np.float32)) for values in (xyz - origin, normals, rgb))
    room = torch.zeros(len(xyz), dtype=torch.int32)
    return RoomInput._make([*points, room, torch.from_numpy(node.astype(np.int64)), graph_input(graph, _UP)])


def _pooled(values: Tensor, group: Tensor, count: int) -> Tensor:
    sums = values.new_zeros(count, values.shape[1], dtype=torch.float32).index_add_(0, group, values.float())
    return sums / group.bincount(minlength=count).clamp(min=1)[:, None]


class RoomNetwork(nn.Module):
    def __init__(self, config: RoomConfig) -> None:
        super().__init__()
        self.config, width, fine = config, config.width, config.widths[0]
        self.unet = SparseUNet(_POINT_FEATURES, config.widths, blocks=1)
        self.point = nn.Sequential(nn.Linear(fine + _POINT_FEATURES, width), nn.ReLU(inplace=True))
        self.vote = mlp(width, width, 3)
        self.grouping = GroupingNetwork(
            GroupingConfig(width, config.edge_width, config.rounds, NODE_FEATURES + width + 2, EDGE_FEATURES + 2)
        )
        self.meaning = mlp(2 * width, 2 * width, config.meaning + 1)
        nn.init.constant_(self.meaning.get_parameter("2.bias")[-1:], -4.0)  # most phrases fit few things

    @property
    def device(self) -> torch.device:
        return self.grouping.device

    def forward(self, room: RoomInput) -> RoomOutput:
        graph, count = room.graph, len(room.graph.nodes)
        steps = (room.xyz - room.xyz.new_tensor([0, 0, 1]) * room.xyz[:, 2].min()) / self.config.cell
        grid, cell = Grid.of(torch.cat([room.room[:, None], steps.int()], 1))
        # A normal's sign is unknown, and its products with itself have none.
        products = room.normals[:, [0, 1, 2, 0, 0, 1]] * room.normals[:, [0, 1, 2, 1, 2, 2]]
        height = room.xyz[:, 2:].clamp(-0.5, 3.5) - 1
        chroma = 8 * (room.rgb + 10) / (room.rgb + 10).sum(1, keepdim=True) - 8 / 3
        points = torch.cat([room.rgb / 64 - 2, 2 * products, height, 2 * steps.frac() - 1, chroma], 1)
        context = self.unet(_pooled(points, cell, len(grid)), grid).index_select(0, cell)
        features = _pooled(self.point(torch.cat([context, points.to(context.dtype)], 1)), room.node, count)

        offsets = self.vote(features).float()
        votes = _pooled(room.xyz, room.node, count) + offsets.detach()
        discord = votes[graph.first] - votes[graph.second]
        nodes = torch.cat([graph.nodes, F.layer_norm(features, features.shape[1:]), _lengths(offsets.detach())], 1)
        states, edges = self.grouping.states(
            graph._replace(nodes=nodes, edges=torch.cat([graph.edges, _lengths(discord)], 1))
        )
        same, roles = self.grouping.heads(graph, states, edges)
        return RoomOutput(same, roles, offsets, self.meaning(torch.cat([states, features], 1)))

    @torch.inference_mode()
    def predict(self, room: RoomInput) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The probabilities that each edge lies within one thing and of each node's role, and the nodes' meanings."""
        with half_precision(self.device):
            same, roles, _, meaning = (values.float() for values in self(moved_to(room, self.device)))
        return same.sigmoid().cpu().numpy(), roles.softmax(1).cpu().numpy(), meaning.cpu().numpy()


def _lengths(vectors: Tensor) -> Tensor:
    """[N, 2]: level and upright, on a logarithmic scale."""
    return (torch.stack([vectors[:, :2].norm(dim=1), vectors[:, 2].abs()], 1) / 0.1).asinh() / 2
