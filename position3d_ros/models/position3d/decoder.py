"""The position-guided decoder refines the queries, and predicts their masks (sections 3.3 and 3.4, equations 14-25)."""

from typing import Literal, NamedTuple, cast

import torch
from torch import Tensor, nn

from position3d_ros.geometry.sampling import nearest_mask, nearest_points, take
from position3d_ros.models.position3d.attention import Attention, Relation
from position3d_ros.models.position3d.config import Position3DConfig
from position3d_ros.models.position3d.query_generation import Tokens, Words
from position3d_ros.nn.layers import mlp


class Guidance(NamedTuple):
    """These optional inputs go beyond the paper's."""

    pairs: Tensor | None = None  # [B, N, N, pair_features]
    matches: Tensor | None = None  # [B, N, match_channels], log probabilities


class Memory(NamedTuple):
    """This is what the decoder reads of a scene."""

    mask_features: Tensor  # [B, N, D]
    key_values: list[Tensor]  # [B, N, 2 D] for each layer


class LayerOutput(NamedTuple):
    masks: Tensor  # [B, Q, N], logits
    confidence: Tensor  # [B, Q], logits
    centres: Tensor  # [B, Q, 3]
    features: Tensor  # [B, Q, D]
    attention: Tensor  # [B, H, Q, N]


class PositionGuidedDeformableAttention(nn.Module):
    """Equations 14-20: each query moves its centre, then attends to the `neighbours` tokens nearest it."""

    def __init__(self, config: Position3DConfig, neighbours: int | Literal["all"]) -> None:
        super().__init__()
        self.neighbours = neighbours if config.deformable and neighbours != "all" else None
        self.norm = nn.LayerNorm(config.width)
        self.offset = mlp(config.width, config.width // 2, 3)
        for parameter in self.offset[-1].parameters():
            nn.init.zeros_(parameter)
        self.attention = Attention(config.width, config.heads)
        related = config.deformable and config.relation_in_decoder
        rich = related and config.rich_relations
        self.relation = (
            Relation(config.relation_width, config.heads, config.pair_features, config.width * rich)
            if related
            else None
        )
        self.relation_value = nn.Linear(config.heads * config.relation_width, config.width) if rich else None
        self.match_bias = nn.Linear(config.match_channels, config.heads, bias=False) if config.match_channels else None
        if self.match_bias:  # each head starts out looking at one phrase
            nn.init.eye_(self.match_bias.weight)

    def forward(
        self, queries: Tokens, scene: Tokens, key_values: Tensor, words: Words, guidance: Guidance
    ) -> tuple[Tokens, Tensor, Tensor | None]:
        """Return the updated queries, the attention weights, and Rel(.)'s hidden layer if the masks read it."""
        normed = self.norm(queries.features)
        centres = queries.positions + self.offset(normed)
        count, bias, hidden = self.neighbours or scene.valid.shape[1], None, None
        if self.relation and count < scene.valid.shape[1] and not self.relation_value and guidance.pairs is None:
            # Among thousands of superpoints, Rel(.) is worked out only for those that are attended to.
            near = nearest_points(centres, scene.positions, scene.valid, count)
            own = self.relation(centres.detach(), take(scene.positions, near))[0]
            bias = own.new_zeros(*own.shape[:3], scene.valid.shape[1]).scatter(3, near[:, None].expand_as(own), own)
            allowed = torch.zeros_like(bias[:, 0], dtype=torch.bool).scatter(2, near, True) & scene.valid[:, None]
        else:
            allowed = nearest_mask(centres, scene.positions, scene.valid, count)
            if self.relation:
                bias, hidden = self.relation(centres.detach(), scene.positions, guidance.pairs, words.mean())
        if self.match_bias:
            bias = self.match_bias(guidance.matches).mT[:, :, None] + (0 if bias is None else bias)
        update, weights = self.attention.attend(normed, key_values, allowed, bias)
        if self.relation_value and hidden is not None:
            update = update + self.relation_value((weights.transpose(1, 2) @ hidden).flatten(2))
        updated = queries._replace(features=queries.features + update, positions=centres)
        return updated, weights, hidden if self.relation_value else None


class TextGuidedQueryUpdate(nn.Module):
    """Equations 21-23, each with a residual connection."""

    def __init__(self, config: Position3DConfig) -> None:
        super().__init__()
        self.text_norm, self.self_norm, self.feed_norm = (nn.LayerNorm(config.width) for _ in range(3))
        self.text_attention = Attention(config.width, config.heads)
        self.self_attention = Attention(config.width, config.heads)
        self.feed_forward = mlp(config.width, config.feed_forward, config.width)

    def forward(self, queries: Tokens, words: Words) -> Tokens:
        features = queries.features
        features = features + self.text_attention(self.text_norm(features), words.features, words.valid)
        normed = self.self_norm(features)
        features = features + self.self_attention(normed, normed, queries.valid)
        return queries._replace(features=features + self.feed_forward(self.feed_norm(features)))


class PositionGuidedDecoder(nn.Module):
    """The layers share one prediction head (equations 24 and 25)."""

    def __init__(self, config: Position3DConfig) -> None:
        super().__init__()
        self.deformable = nn.ModuleList(PositionGuidedDeformableAttention(config, m) for m in config.decoder_neighbours)
        self.updates = nn.ModuleList(TextGuidedQueryUpdate(config) for _ in config.decoder_neighbours)
        self.norm = nn.LayerNorm(config.width)
        self.mask = mlp(config.width, config.width, config.width)
        self.confidence = mlp(config.width, config.width, 1)  # the difference of equation 25's two logits
        self.relation_mask = nn.Linear(config.width, config.relation_width) if config.rich_relations else None

    def remember(self, scene: Tokens, mask_source: Tensor) -> Memory:
        """Masks are made from `mask_source` [B, N, D], which in the paper's model lacks the 2D features."""
        layers = cast(list[PositionGuidedDeformableAttention], self.deformable)
        key_values = [layer.attention.key_value(scene.features) for layer in layers]
        return Memory(self.mask(mask_source) * mask_source.shape[-1] ** -0.5, key_values)

    def forward(
        self, queries: Tokens, scene: Tokens, words: Words, guidance: Guidance, memory: Memory | None = None
    ) -> list[LayerOutput]:
        if guidance.pairs is not None:
            guidance = guidance._replace(pairs=take(guidance.pairs, queries.seeds))
        memory = memory or self.remember(scene, scene.features)
        outputs = []
        for deformable, update, key_values in zip(self.deformable, self.updates, memory.key_values, strict=True):
            queries, attention, relations = deformable(queries, scene, key_values, words, guidance)
            queries = update(queries, words)
            features = self.norm(queries.features)
            masks = features @ memory.mask_features.mT
            if self.relation_mask and relations is not None:
                masks = masks + (self.relation_mask(features)[:, :, None] @ relations.mT)[:, :, 0]
            outputs.append(
                LayerOutput(masks, self.confidence(features)[..., 0], queries.positions, features, attention)
            )
        return outputs
