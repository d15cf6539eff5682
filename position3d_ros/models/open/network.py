"""The decoder's network is a span tagger followed by Position3D's modules, which work on candidates."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from position3d_ros.cloud.colour_terms import COLOUR_NAMES
from position3d_ros.geometry.sampling import take
from position3d_ros.language.phrases import CHANNELS, TAGS
from position3d_ros.models.open.features import PAIR_FEATURES, TOKEN_FEATURES, LayoutFeatures, pair_features
from position3d_ros.models.open.ranks import LANDMARKS, RANK_FEATURES, Landmarks, find_landmarks, rank_features
from position3d_ros.models.position3d.attention import Attention
from position3d_ros.models.position3d.config import Position3DConfig
from position3d_ros.models.position3d.decoder import Guidance, LayerOutput, PositionGuidedDecoder
from position3d_ros.models.position3d.query_generation import SpatialAwareQueryGeneration, Tokens, Words
from position3d_ros.nn.layers import mlp
from position3d_ros.segmentation.detections import MAX_BOXES

COUNTS = 7  # a sentence asks for one thing (0), for several (1), or for a stated number of them
_MATCH_LIMIT = 8.0  # logits beyond this say no more


@dataclass(frozen=True)
class OpenConfig(Position3DConfig):
    width: int = 128
    heads: int = 8
    feed_forward: int = 384
    relation_width: int = 48
    context_blocks: int = 1
    proxies: int = MAX_BOXES  # every token
    queries: int = 40
    proxy_neighbours: int = 6
    decoder_neighbours: tuple[int, ...] = (128, 64, 32)
    pair_features: int = PAIR_FEATURES
    match_channels: int = len(CHANNELS)
    rich_relations: bool = True
    word_features: int = 768  # of the frozen text encoder


class EncodedScene(NamedTuple):
    """What does not depend on the text."""

    geometry: LayoutFeatures
    tokens: Tokens
    proxies: Tokens
    pairs: Tensor


class Decoded(NamedTuple):
    layers: list[LayerOutput]
    queries: Tokens
    words: Words
    relevance: Tensor  # [B, N]: logits that a proxy is what the target's phrase names, wherever it is
    colours: Tensor  # [B, C, 12]: logits of the colour term that each channel's phrase names, or last of none
    number: Tensor  # [B, COUNTS], logits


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
        features = features + self.attention(normed, normed, valid)
        return Words(features + self.feed_forward(self.norms[2](features)), valid)


class _LandmarkRelations(nn.Module):
    """Holds each query against what each landmark may be, as the words around that landmark's name ask."""

    def __init__(self, config: OpenConfig) -> None:
        super().__init__()
        self.pair = nn.Linear(PAIR_FEATURES, config.relation_width * 2)
        self.modulation = nn.Linear(config.width, config.relation_width * 4)
        self.hidden = nn.Linear(config.relation_width * 2, config.relation_width)
        self.score = nn.Linear(config.relation_width, 1)
        self.output = nn.Linear(config.relation_width + 2, config.width)

    def forward(self, landmarks: Landmarks, phrases: Tensor, used: Tensor) -> tuple[Tensor, Tensor]:
        """For `phrases` [B, L, D] and `used` [B, L]: features [B, Q, D], and how well each relation holds [B, Q, L]."""
        scale, shift = self.modulation(phrases)[:, None, :, None].chunk(2, -1)
        hidden = self.hidden((self.pair(landmarks.pairs) * (1 + scale) + shift).relu()).relu()
        belief = landmarks.belief() - 12 * landmarks.itself
        logits = 4 * self.score(hidden)[..., 0].float() + belief
        scores, share = logits.logsumexp(-1) * used[:, None], logits.softmax(-1)
        extras = torch.stack([scores.asinh(), (share * landmarks.evidence).sum(-1) / 3], -1)
        pooled = torch.cat([(share[..., None] * hidden).sum(3), extras], -1)
        return (F.gelu(self.output(pooled) + phrases[:, None] / 2) * used[:, None, :, None]).sum(2), scores


class OpenNetwork(nn.Module):
    def __init__(self, config: OpenConfig) -> None:
        super().__init__()
        self.config, width = config, config.width
        self.word_input = nn.Linear(config.word_features, width)  # phi_t
        self.tag_layers = nn.Sequential(_WordLayer(config), _WordLayer(config))
        self.tags = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, TAGS))
        self.marks = nn.Embedding(len(CHANNELS) + 1, width)
        self.word_layers = nn.Sequential(_WordLayer(config), _WordLayer(config))
        self.word_norm = nn.LayerNorm(width)
        self.count = nn.Linear(width, COUNTS)
        self.token_input = mlp(TOKEN_FEATURES, width, width)  # phi_s
        self.match_input = nn.Linear(6 * len(CHANNELS), width)
        self.colour = nn.Linear(width, len(COLOUR_NAMES) + 1)
        self.text_input = nn.Linear(2 * width, width)
        self.fusion = nn.Sequential(nn.LayerNorm(width), mlp(width, config.feed_forward, width))
        self.token_norm = nn.LayerNorm(width)
        self.landmarks = _LandmarkRelations(config)
        self.rank_gate = mlp((2 + LANDMARKS) * width, 2 * width, RANK_FEATURES)
        self.rank_input = nn.Linear(RANK_FEATURES, width)
        self.query_generation = SpatialAwareQueryGeneration(config)
        self.decoder = PositionGuidedDecoder(config)

    def encode(self, geometry: LayoutFeatures) -> EncodedScene:
        seeds = torch.arange(geometry.valid.shape[1], device=geometry.valid.device).expand_as(geometry.valid)
        tokens = Tokens(self.token_input(geometry.tokens), geometry.positions, geometry.valid, seeds)
        pairs = pair_features(geometry).to(tokens.features.dtype)
        return EncodedScene(geometry, tokens, self.query_generation.proxies(tokens), pairs)

    def read(self, encoded: Words) -> tuple[Words, Tensor]:
        """The words at this network's width, and their tag logits [B, T, TAGS]."""
        words = self.tag_layers(Words(self.word_input(encoded.features).float(), encoded.valid))
        return words, self.tags(words.features)

    def decode(
        self,
        scene: EncodedScene,
        words: Words,
        marks: Tensor,
        matches: Tensor,
        used: Tensor,
        among: Tensor | None = None,
        every: bool = False,
    ) -> Decoded:
        """`marks` [B, T], `matches` [B, N, C] and `used` [B, C] are as `mark_words` and `fill_channels` give them.

        Only the tokens under the mask `among` [B, N] count as candidates for the target. With `every`,
        each token gets a query, and not only the most relevant ones.
        """
        words = self.word_layers(Words(words.features + self.marks(marks), words.valid))
        words = Words(self.word_norm(words.features), words.valid)
        in_phrase = (marks[:, None] == torch.arange(1, len(CHANNELS) + 1, device=marks.device)[:, None]).float()
        summary, phrases = words.mean(), in_phrase @ words.features / in_phrase.sum(-1, keepdim=True).clamp(min=1)

        # The image encoder takes a blue mug for a fair red one, so a named colour is also held against the points'.
        colours = self.colour(phrases)
        named = colours.detach().softmax(-1)[..., :-1].mT
        shares = scene.geometry.tokens[..., -len(COLOUR_NAMES) :]
        agreement = shares @ named - shares.amax(-1, keepdim=True) * named.sum(1, keepdim=True) / 2

        in_use, valid = used[:, None], scene.tokens.valid[..., None]
        matches = matches.clamp(-_MATCH_LIMIT, _MATCH_LIMIT)
        masked = matches.masked_fill(~valid, -100)
        best = masked.amax(1, keepdim=True).expand_as(matches)
        evidence = [matches / 4, 2 * matches.sigmoid(), 2 * masked.softmax(1), 2 * ((masked - best) / 2).exp()]
        channels = torch.cat([*evidence, 2 * agreement, best / 4], -1) * in_use.repeat(1, 1, 6)
        matched = self.match_input(channels) + self.text_input(torch.cat([summary, phrases[:, 0]], -1))[:, None]
        matched = matched + self.fusion(scene.tokens.features + matched)
        tokens = scene.tokens._replace(features=self.token_norm(scene.tokens.features + matched))
        proxies = scene.proxies._replace(features=scene.proxies.features.float() + matched)
        relevance = self.query_generation.relevance(proxies, words)
        relevance = relevance if among is None else relevance.masked_fill(~among, -30)
        queries = proxies if every else self.query_generation.select(proxies, relevance)

        own = slice(1, 1 + LANDMARKS)
        belief = F.logsigmoid(masked - best.relu() / 2) + agreement.clamp(max=0.3) * 2
        landmarks = find_landmarks(belief[..., own], take(scene.pairs, queries.seeds), queries.seeds)
        related, scores = self.landmarks(landmarks, phrases[:, own], used[:, own])
        # Superlatives and ordinals count only the relevant things. The text chooses which ranks to heed.
        with torch.no_grad(), torch.autocast(marks.device.type, enabled=False):
            candidacy = take(relevance, queries.seeds).float().sigmoid() * queries.valid
            candidacy = candidacy / candidacy.amax(1, keepdim=True).clamp(min=0.3)
            ranks = rank_features(scene.geometry, queries.seeds, candidacy, landmarks, used[:, own], scores[..., :2])
        gate = self.rank_gate(torch.cat([summary, phrases[:, : 1 + LANDMARKS].flatten(1)], -1))
        queries = queries._replace(features=queries.features + related + self.rank_input(ranks * gate[:, None]))

        layers = self.decoder(queries, tokens, words, Guidance(scene.pairs, F.logsigmoid(matches) * in_use))
        return Decoded(layers, queries, words, relevance, colours, self.count(summary))
