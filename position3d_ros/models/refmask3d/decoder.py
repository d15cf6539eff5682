"""The cross-modal decoder is Mask3D's with attention to the words. The object cluster module follows it."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from position3d_ros.models.position3d.query_generation import Words
from position3d_ros.models.refmask3d.config import RefMask3DConfig
from position3d_ros.models.refmask3d.primitives import Queries

_TRAINING_KEYS = (200, 800, 3200, 12800)  # Mask3D samples each level down to these, the coarsest first


class Level(NamedTuple):
    """This holds one scene's N voxels at one level, under B sentences."""

    features: Tensor  # [B, N, C]
    encoding: Tensor  # [N, D], of their positions
    mask_features: Tensor  # [B, N, M]: the finest level's, pooled


class QueryOutput(NamedTuple):
    """This is what Q queries predict. Their masks are computed only where they are needed."""

    features: Tensor  # [B, Q, D]
    confidence: Tensor  # [B, Q], logits
    weights: Tensor  # [B, Q, M]
    bias: Tensor  # [B, Q, 1]

    def masks(self, mask_features: Tensor) -> Tensor:
        """Return the mask logits [B, Q, N]."""
        return torch.baddbmm(self.bias, self.weights, mask_features.mT)


class FourierEncoding(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.frequencies = nn.Buffer(2 * torch.pi * torch.randn(3, width // 2))

    def forward(self, xyz: Tensor) -> Tensor:
        """Encode positions [N, 3], which are scaled so that the scene spans 0 to 1."""
        angles = (xyz[..., None] * self.frequencies).sum(1)  # not a matrix product, which would be in half precision
        return torch.cat([angles.sin(), angles.cos()], 1)


class _Attention(nn.Module):
    """Attention is followed by its residual connection and a norm."""

    def __init__(self, config: RefMask3DConfig) -> None:
        super().__init__()
        self.heads = config.heads
        self.query, self.key, self.value, self.output = (nn.Linear(config.width, config.width) for _ in range(4))
        self.norm = nn.LayerNorm(config.width)

    def remember(self, features: Tensor, encoding: Tensor | float = 0.0) -> tuple[Tensor, Tensor]:
        return self._heads(self.key(features + encoding)), self._heads(self.value(features))

    def forward(
        self, features: Tensor, identity: Tensor | float, memory: tuple[Tensor, Tensor], allowed: Tensor | None = None
    ) -> Tensor:
        """`allowed` is [B, Q or 1, N]."""
        mask = None if allowed is None else allowed[:, None]
        heard = F.scaled_dot_product_attention(self._heads(self.query(features + identity)), *memory, mask)
        return self.norm(features + self.output(heard.transpose(1, 2).flatten(2)))

    def _heads(self, features: Tensor) -> Tensor:
        return features.unflatten(2, (self.heads, -1)).transpose(1, 2)


class _FeedForward(nn.Module):
    def __init__(self, config: RefMask3DConfig) -> None:
        super().__init__()
        self.hidden = nn.Linear(config.width, config.feed_forward)
        self.output = nn.Linear(config.feed_forward, config.width)
        self.norm = nn.LayerNorm(config.width)

    def forward(self, features: Tensor) -> Tensor:
        return self.norm(features + self.output(self.hidden(features).relu()))


class Head(nn.Module):
    """Every layer shares this prediction head."""

    def __init__(self, config: RefMask3DConfig, channels: int) -> None:
        super().__init__()
        width = config.width
        self.norm = nn.LayerNorm(width)
        self.embedding = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))
        self.confidence = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1))
        self.mask_features = nn.Linear(channels, width)

    def forward(self, features: Tensor) -> QueryOutput:
        features = self.norm(features)
        # Projecting the few queries gives the same masks as projecting every voxel.
        embedding, projection = self.embedding(features), self.mask_features
        confidence = self.confidence(features)[..., 0]
        return QueryOutput(features, confidence, embedding @ projection.weight, embedding @ projection.bias[:, None])


class _Layer(nn.Module):
    def __init__(self, config: RefMask3DConfig, channels: int) -> None:
        super().__init__()
        self.input = nn.Linear(channels, config.width)
        self.points, self.words, self.peers = (_Attention(config) for _ in range(3))
        self.feed_forward = _FeedForward(config)

    def forward(self, level: Level, words: Words) -> Callable[[Tensor, Tensor, QueryOutput], Tensor]:
        """This layer as a step from queries to queries. Its repeats share the keys and values."""
        points, text = (
            self.points.remember(self.input(level.features), level.encoding),
            self.words.remember(words.features),
        )

        def step(features: Tensor, identity: Tensor, output: QueryOutput) -> Tensor:
            with torch.no_grad():
                inside = output.masks(level.mask_features) >= 0
            features = self.points(features, identity, points, inside | ~inside.any(2, keepdim=True))
            features = self.words(features, identity, text, words.valid[:, None])
            return self.feed_forward(self.peers(features, identity, self.peers.remember(features, identity)))

        return step


class CrossModalDecoder(nn.Module):
    """Each level has one layer, the coarsest first, and the layers repeat with the same weights."""

    def __init__(self, config: RefMask3DConfig, channels: tuple[int, ...]) -> None:
        super().__init__()
        self.repeats = config.repeats
        self.layers = nn.ModuleList(_Layer(config, count) for count in channels)

    def forward(
        self, queries: Queries, levels: list[Level], words: Words, head: Head
    ) -> tuple[Tensor, list[QueryOutput]]:
        """Return the queries' features, and their output after each layer."""
        steps = []
        for layer, level, most in zip(self.layers, levels, _TRAINING_KEYS, strict=True):
            if self.training and len(level.encoding) > most:
                kept = torch.randperm(len(level.encoding), device=level.encoding.device)[:most]
                level = Level(level.features.index_select(1, kept), level.encoding[kept], level.mask_features[:, kept])
            steps.append(layer(level, words))
        features, outputs = queries.features, [head(queries.features)]
        for step in steps * self.repeats:
            features = step(features, queries.identity, outputs[-1])
            outputs.append(head(features))
        return features, outputs[1:]


class ObjectClusterModule(nn.Module):
    """Section 3.4: object queries, started from the sentence, gather what the primitives have in common."""

    def __init__(self, config: RefMask3DConfig) -> None:
        super().__init__()
        self.objects = nn.Parameter(torch.randn(config.objects, config.width))
        self.common, self.gather, self.peers = (_Attention(config) for _ in range(3))
        self.feed_forward = _FeedForward(config)

    def forward(self, primitives: Tensor, words: Words) -> Tensor:
        primitives = self.common(primitives, 0.0, self.common.remember(primitives))
        objects = self.gather(
            words.mean()[:, None].expand(-1, len(self.objects), -1), self.objects, self.gather.remember(primitives)
        )
        return self.feed_forward(self.peers(objects, self.objects, self.peers.remember(objects, self.objects)))
