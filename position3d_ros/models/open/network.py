"""The trained part of `position3d-open`: a span tagger, and Position3D's modules over segments."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from position3d_ros.geometry.sampling import take
from position3d_ros.models.open.features import (
    PAIR_FEATURES,
    RANK_FEATURES,
    TOKEN_FEATURES,
    Geometry,
    pair_features,
    rank_features,
)
from position3d_ros.models.open.phrases import CHANNELS, TAGS
from position3d_ros.models.position3d.attention import Attention
from position3d_ros.models.position3d.config import Position3DConfig
from position3d_ros.models.position3d.decoder import Guidance, LayerOutput, PositionGuidedDecoder
from position3d_ros.models.position3d.query_generation import SpatialAwareQueryGeneration, Tokens, Words
from position3d_ros.nn.layers import mlp
from position3d_ros.scene.colours import COLOUR_NAMES

_MATCH_LIMIT = 8.0  # logits beyond this say no more


@dataclass(frozen=True)
class OpenConfig(Position3DConfig):
    width: int = 64
    heads: int = 4
    feed_forward: int = 160
    relation_width: int = 32
    context_blocks: int = 1
    queries: int = 64
    proxy_neighbours: int = 6
    decoder_neighbours: tuple[int, ...] = (128, 64, 32)
    pair_features: int = PAIR_FEATURES
    match_channels: int = len(CHANNELS)
    rich_relations: bool = True
    word_features: int = 768  # of the frozen text encoder


class EncodedScene(NamedTuple):
    """What does not depend on the text."""

    geometry: Geometry
    tokens: Tokens
    proxies: Tokens
    pairs: Tensor


class Decoded(NamedTuple):
    layers: list[LayerOutput]
    queries: Tokens
    words: Words
    relevance: Tensor  # [B, K]: logits that a proxy is what the target's phrase names, wherever it is
    colours: Tensor  # [B, C, 12]: logits of the colour term that each channel's phrase names, or last of none
    several: Tensor  # [B]: logits that the sentence asks for more than one thing


class _WordLayer(nn.Module):
    """A convolution for word order, then a transformer layer."""

    def __init__(self, config: OpenConfig) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(config.width) for _ in range(3))
        self.window = nn.Linear(3 * config.width, config.width)
        self.attention = Attention(config.width, config.heads)
        self.feed_forward = mlp(config.width, config.feed_forward, config.width)

    def forward(self, words: Words) -> Words:
        features, valid = words
        padded = F.pad(self.norms[0](features) * valid[..., None], (0, 0, 1, 1))
        features = features + F.gelu(self.window(torch.cat([padded[:, :-2], padded[:, 1:-1], padded[:, 2:]], -1)))
        normed = self.norms[1](features)
        features = features + self.attention(normed, normed, valid[:, None])[0]
        return Words(features + self.feed_forward(self.norms[2](features)), valid)


class OpenNetwork(nn.Module):
    def __init__(self, config: OpenConfig) -> None:
        super().__init__()
        self.config, width = config, config.width
        self.word_input = nn.Linear(config.word_features, width)  # phi_t
        self.tag_layer = _WordLayer(config)
        self.tags = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, TAGS))
        self.marks = nn.Embedding(len(CHANNELS) + 1, width)
        self.word_layer = _WordLayer(config)
        self.word_norm = nn.LayerNorm(width)
        self.several = nn.Linear(width, 1)
        self.token_input = mlp(TOKEN_FEATURES, width, width)  # phi_s
        self.match_input = nn.Linear(6 * len(CHANNELS), width)
        self.colour = nn.Linear(width, len(COLOUR_NAMES) + 1)
        self.text_input = nn.Linear(width, width)
        self.fusion = nn.Sequential(nn.LayerNorm(width), mlp(width, config.feed_forward, width))
        self.token_norm = nn.LayerNorm(width)
        self.rank_input = nn.Linear(RANK_FEATURES, width)
        self.rank_gate = nn.Linear(width, RANK_FEATURES)
        self.query_generation = SpatialAwareQueryGeneration(config)
        self.decoder = PositionGuidedDecoder(config)

    def encode(self, geometry: Geometry) -> EncodedScene:
        seeds = torch.arange(geometry.valid.shape[1], device=geometry.valid.device).expand_as(geometry.valid)
        tokens = Tokens(self.token_input(geometry.tokens), geometry.positions, geometry.valid, seeds)
        return EncodedScene(geometry, tokens, self.query_generation.proxies(tokens), pair_features(geometry))

    def read(self, encoded: Words) -> tuple[Words, Tensor]:
        """The words at this network's width, and their tag logits [B, T, TAGS]."""
        words = self.tag_layer(Words(self.word_input(encoded.features), encoded.valid))
        return words, self.tags(words.features)

    def decode(self, scene: EncodedScene, words: Words, marks: Tensor, matches: Tensor, used: Tensor) -> Decoded:
        """`marks` [B, T], `matches` [B, N, C] and `used` [B, C] are as `mark_words` and `fill_channels` give them."""
        words = self.word_layer(Words(words.features + self.marks(marks), words.valid))
        words = Words(self.word_norm(words.features), words.valid)
        summary = words.mean()

        # The image encoder takes a blue mug for a fair red one, so a named colour is also held against the points'.
        in_phrase = F.one_hot(marks, len(CHANNELS) + 1)[..., 1:].mT.float()
        colours = self.colour(in_phrase @ words.features / in_phrase.sum(-1, keepdim=True).clamp(min=1).sqrt())
        named = colours.detach().softmax(-1)[..., :-1].mT
        shares = scene.geometry.tokens[..., -len(COLOUR_NAMES) :]
        agreement = shares @ named - shares.amax(-1, keepdim=True) * named.sum(1, keepdim=True) / 2

        used, valid = used[:, None], scene.tokens.valid[..., None]
        matches = matches.clamp(-_MATCH_LIMIT, _MATCH_LIMIT)
        log_share = matches.masked_fill(~valid, -1e4).log_softmax(1)
        evidence = [matches / 4, 2 * matches.sigmoid(), 2 * log_share.exp(), 1 + log_share.clamp(min=-8) / 4]
        evidence += [2 * agreement, matches.masked_fill(~valid, -1e4).amax(1, keepdim=True).expand_as(matches) / 4]
        matched = (
            self.match_input(torch.cat([values * used for values in evidence], -1)) + self.text_input(summary)[:, None]
        )
        matched = matched + self.fusion(scene.tokens.features + matched)
        tokens = scene.tokens._replace(features=self.token_norm(scene.tokens.features + matched))
        proxies = scene.proxies._replace(features=scene.proxies.features + take(matched, scene.proxies.seeds))
        relevance = self.query_generation.relevance(proxies, words)

        # Superlatives and ordinals count only the relevant things. The text chooses which ranks to heed.
        candidacy = relevance.detach().float().sigmoid() * proxies.valid
        candidacy = torch.zeros_like(matches[..., 0]).scatter(1, proxies.seeds, candidacy)
        candidacy = candidacy / candidacy.amax(1, keepdim=True).clamp(min=0.3)
        ranks = rank_features(scene.geometry, candidacy, (log_share.exp() * used)[..., 1:3])
        ranked = self.rank_input(ranks * self.rank_gate(summary)[:, None])
        proxies = proxies._replace(features=proxies.features + take(ranked, proxies.seeds))

        queries = self.query_generation.select(proxies, relevance)
        layers = self.decoder(queries, tokens, words, Guidance(scene.pairs, F.logsigmoid(matches) * used))
        return Decoded(layers, queries, words, relevance, colours, self.several(summary)[:, 0])
