"""Spatial-aware query generation picks the decoder's first queries from the scene (section 3.2, equations 3-13)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from position3d_ros.geometry.sampling import farthest_points, nearest_mask, take
from position3d_ros.models.position3d.attention import Attention, Relation
from position3d_ros.models.position3d.config import Position3DConfig
from position3d_ros.nn.layers import mlp


class Tokens(NamedTuple):
    """This is a padded batch of superpoints, segments, proxies or queries."""

    features: Tensor  # [B, N, D]
    positions: Tensor  # [B, N, 3]
    valid: Tensor  # [B, N]
    seeds: Tensor  # [B, N], the scene token that each started from

    def take(self, index: Tensor) -> "Tokens":
        return Tokens(*(take(values, index) for values in self))


class Words(NamedTuple):
    features: Tensor  # [B, T, D]
    valid: Tensor  # [B, T]

    def mean(self) -> Tensor:
        """Return each sentence's mean feature [B, D]."""
        return (self.features * self.valid[..., None]).sum(1) / self.valid.sum(1, keepdim=True)


def local_context_aggregation(keys: Tensor, features: Tensor, neighbours: Tensor) -> Tensor:
    """Equations 5 and 6: keys [B, K, D] average the features [B, N, D] under `neighbours` [B, K, N], by similarity."""
    similarity = keys @ features.mT * keys.shape[-1] ** -0.5
    return similarity.masked_fill(~neighbours, -1e4).softmax(-1) @ features


class SpatialAwareInteraction(nn.Module):
    """Equations 7-10: self-attention among the key points, biased by their relative positions."""

    def __init__(self, config: Position3DConfig) -> None:
        super().__init__()
        self.relation = Relation(config.relation_width, config.heads) if config.relation_in_queries else None
        self.attention = Attention(config.width, config.heads)

    def forward(self, keys: Tokens) -> Tensor:
        bias = self.relation(keys.positions, keys.positions)[0] if self.relation else None
        return self.attention(keys.features, keys.features, keys.valid, bias)


class SpatialContextAggregationBlock(nn.Module):
    """Equation 11."""

    def __init__(self, config: Position3DConfig) -> None:
        super().__init__()
        self.local_context = config.local_context
        self.norm = nn.LayerNorm(config.width)
        self.interaction = SpatialAwareInteraction(config) if config.spatial_interaction else None
        self.proxy = mlp(config.width, config.width, config.width)

    def forward(self, keys: Tokens, scene: Tokens, neighbours: Tensor) -> Tokens:
        normed = keys._replace(features=self.norm(keys.features))
        context = torch.zeros_like(keys.features)
        if self.local_context:
            context = context + local_context_aggregation(normed.features, scene.features, neighbours)
        if self.interaction:
            context = context + self.interaction(normed)
        return keys._replace(features=self.proxy(context) + keys.features)


class SpatialAwareQueryGeneration(nn.Module):
    """Proxies do not depend on the text, so they are made once for each scene."""

    def __init__(self, config: Position3DConfig) -> None:
        super().__init__()
        self.config = config
        blocks = config.context_blocks if config.local_context or config.spatial_interaction else 0
        self.blocks = nn.ModuleList(SpatialContextAggregationBlock(config) for _ in range(blocks))

    def proxies(self, scene: Tokens) -> Tokens:
        """Equations 3-11."""
        keys = scene.take(farthest_points(scene.positions, scene.valid, self.config.proxies))
        neighbours = nearest_mask(keys.positions, scene.positions, scene.valid, self.config.proxy_neighbours)
        for block in self.blocks:
            keys = block(keys, scene, neighbours)
        return keys

    def relevance(self, proxies: Tokens, words: Words) -> Tensor:
        """Equation 12, scaled to serve as a logit; [B, K]."""
        return (proxies.features @ words.mean()[..., None])[..., 0] * self.config.width**-0.5

    def select(self, proxies: Tokens, relevance: Tensor) -> Tokens:
        """Equation 13."""
        if self.config.queries >= relevance.shape[1]:
            return proxies
        return proxies.take(relevance.masked_fill(~proxies.valid, -torch.inf).topk(self.config.queries).indices)
