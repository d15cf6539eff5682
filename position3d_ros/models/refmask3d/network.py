"""RefMask3D is assembled here as published (section 3.1 and Figure 2)."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from position3d_ros.geometry.sampling import farthest_points, take
from position3d_ros.models.model import HeatMap
from position3d_ros.models.position3d.query_generation import Words
from position3d_ros.models.refmask3d.config import RefMask3DConfig
from position3d_ros.models.refmask3d.decoder import (
    CrossModalDecoder,
    FourierEncoding,
    Head,
    Level,
    ObjectClusterModule,
    QueryOutput,
)
from position3d_ros.models.refmask3d.fusion import GeometryEnhancedGroupWordAttention, Groups, find_groups
from position3d_ros.models.refmask3d.losses import contrastive_loss, hungarian_match, matching_losses
from position3d_ros.models.refmask3d.primitives import LinguisticPrimitivesConstruction, Queries
from position3d_ros.models.voxel.network import Answer, Truth, VoxelInput, VoxelNetwork
from position3d_ros.nn.layers import mlp
from position3d_ros.nn.losses import focal_loss
from position3d_ros.nn.sparse.grid import Grid
from position3d_ros.nn.sparse.res16unet import LEVELS, Res16UNet

_FUSED = range(LEVELS - 1, 0, -1)  # the levels that the text reaches and the decoder reads, the coarsest first
_MAX_HEAT_MAPS = 7


class Geometry(NamedTuple):
    """This is the geometry of one level of one scene."""

    pool: Callable[[Tensor], Tensor]  # averages the next finer level's features [B, finer N, C] into this one's
    encoding: Tensor  # [N, D]
    groups: Groups
    spread_out: Tensor  # indices, by farthest point sampling


class Encoded(NamedTuple):
    grid: Grid
    skips: list[Tensor]  # the downsampling path
    geometry: list[dict[int, Geometry]]  # by scene and level


class Decoded(NamedTuple):
    """This is the decoder's output for one scene's B sentences."""

    outputs: list[QueryOutput]  # after each layer; the last is the answer
    primitives: QueryOutput  # as they leave the decoder
    queries: Queries
    mask_features: Tensor  # [B, N, M]
    pooled: Tensor  # [B, fewer N, M]: those, at level 1
    pool: Callable[[Tensor], Tensor]
    sentence: Tensor  # [B, D]


class RefMask3D(VoxelNetwork):
    backbone: Res16UNet

    def __init__(self, config: RefMask3DConfig, run: Path) -> None:
        super().__init__(config, run)
        width = config.width
        self.backbone = Res16UNet(
            6, config.stem_width, config.stem_size, config.backbone_widths, config.backbone_blocks
        )
        channels = self.backbone.widths
        self.word_input = nn.Sequential(nn.Linear(self.text.width, width), nn.LayerNorm(width))
        fused = () if config.fusion == "none" else _FUSED
        self.fusion = nn.ModuleDict({str(i): GeometryEnhancedGroupWordAttention(config, channels[i]) for i in fused})
        self.encoding = FourierEncoding(width)
        self.primitives = LinguisticPrimitivesConstruction(config) if config.queries == "primitives" else None
        self.point_identity = None if self.primitives else mlp(width, width, width)
        self.point_query = nn.Linear(channels[1], width) if config.queries == "top-k" else None
        self.decoder = CrossModalDecoder(config, tuple(channels[i] for i in _FUSED))
        self.cluster = ObjectClusterModule(config) if config.object_cluster else None
        self.head = Head(config, channels[0])

    def encode(self, scenes: list[VoxelInput]) -> Encoded:
        grid = Grid.stack([scene.keys for scene in scenes])
        skips = self.backbone.down(torch.cat([scene.features for scene in scenes]), grid)
        parents = zip(*(level.parent.split(level.sizes) for level in grid.levels(LEVELS - 1)), strict=True)
        with torch.autocast(grid.keys.device.type, enabled=False):
            return Encoded(grid, skips, [self._geometry(s.positions, p) for s, p in zip(scenes, parents, strict=True)])

    def decode(self, encoded: Encoded, counts: list[int], words: Tensor, valid: Tensor) -> list[Decoded]:
        texts = list(map(Words, self.word_input(words).split(counts), valid.split(counts)))
        sources, grids = encoded.grid.levels(LEVELS), encoded.grid.repeated(counts).levels(LEVELS)

        def skip(level: int) -> Tensor:
            parts = zip(encoded.skips[level].split(sources[level].sizes), counts, strict=True)
            return encoded.skips[level] if max(counts) == 1 else torch.cat([x.repeat(n, 1) for x, n in parts])

        def by_scene(features: Tensor, level: int) -> list[Tensor]:
            parts = features.split([size * count for size, count in zip(sources[level].sizes, counts, strict=True)])
            return [part.unflatten(0, (count, -1)) for part, count in zip(parts, counts, strict=True)]

        features, maps = skip(LEVELS - 1), {}
        for level in _FUSED:
            maps[level] = by_scene(features, level)
            if self.fusion:
                scenes = zip(maps[level], encoded.geometry, texts, strict=True)
                maps[level] = [self.fusion[str(level)](x, geometry[level].groups, text) for x, geometry, text in scenes]
                features = torch.cat([x.flatten(0, 1) for x in maps[level]])
            features = self.backbone.up(level - 1, features, skip(level - 1), grids[level - 1])
        return [
            self._decode({level: maps[level][i] for level in _FUSED}, mask_features, encoded.geometry[i], texts[i])
            for i, mask_features in enumerate(by_scene(features, 0))
        ]

    def losses(self, decoded: list[Decoded], truth: Truth) -> dict[str, Tensor]:
        counts = [len(scene.sentence) for scene in decoded]
        total: dict[str, Tensor] = {}
        for scene, owner, present in zip(decoded, truth.owner.split(counts), truth.present.split(counts), strict=True):
            for name, term in self._losses(scene, owner[:, : scene.mask_features.shape[1]], present).items():
                total[name] = total.get(name, 0) + term * len(owner) / sum(counts)
        return total

    def answers(self, decoded: list[Decoded]) -> list[Answer]:
        return [
            answer
            for scene in decoded
            for answer in map(Answer, scene.outputs[-1].masks(scene.mask_features), scene.outputs[-1].confidence)
        ]

    def explain(
        self, decoded: list[Decoded], pieces: list[str], to_cloud: Callable[[np.ndarray], np.ndarray]
    ) -> list[HeatMap]:
        """The paper's Figure 4: the most confident primitive of each word, or without primitives the best queries."""
        scene, assignment = decoded[0], decoded[0].queries.assignment
        chosen: dict[str, int] = {}
        for query in scene.primitives.confidence[0].argsort(descending=True).tolist():
            if assignment is None:
                chosen[f"query {query}"] = query
            else:
                word = pieces[int(assignment[0, query].argmax())]
                chosen.setdefault(f"a primitive of “{word}”" if word else "a primitive of the whole sentence", query)
        shown = QueryOutput(*(values[:, list(chosen.values())[:_MAX_HEAT_MAPS]] for values in scene.primitives))
        responses = shown.masks(scene.mask_features)[0].float().cpu().numpy()
        # From the median, which is the background's, to the strongest.
        responses = (responses - np.median(responses, axis=1, keepdims=True)).clip(0)
        return [HeatMap(title, row / (row.max() + 1e-9)) for title, row in zip(chosen, responses, strict=False)]

    def _geometry(self, xyz: Tensor, parents: tuple[Tensor, ...]) -> dict[int, Geometry]:
        config, pools, positions = self.config, [_Pool(parent) for parent in parents], []
        low, span = xyz.amin(0), (xyz.amax(0) - xyz.amin(0)).clamp(min=1e-3)
        for pool in pools:
            xyz = pool(xyz[None])[0]
            positions.append(xyz)
        valid = pad_sequence([x.new_ones(len(x), dtype=torch.bool) for x in positions], batch_first=True)
        count = max(config.groups, config.primitives * (config.queries == "fps"))
        samples = farthest_points(pad_sequence(positions, batch_first=True), valid, count)
        geometry = {}
        for level, (pool, xyz, sample) in enumerate(zip(pools, positions, samples, strict=True), 1):
            groups = find_groups(xyz, sample[: min(config.groups, len(xyz))], config.group_size)
            geometry[level] = Geometry(pool, self.encoding((xyz - low) / span), groups, sample[: len(xyz)])
        return geometry

    def _decode(
        self, maps: dict[int, Tensor], mask_features: Tensor, geometry: dict[int, Geometry], words: Words
    ) -> Decoded:
        pooled = [mask_features.detach()]
        for level in reversed(_FUSED):
            pooled.append(geometry[level].pool(pooled[-1]))
        levels = [Level(maps[level], geometry[level].encoding, pooled[level]) for level in _FUSED]
        queries = self.primitives(words) if self.primitives else self._point_queries(maps[1], geometry[1], words)
        features, outputs = self.decoder(queries, levels, words, self.head)
        primitives = outputs[-1]
        if self.cluster:
            outputs.append(self.head(self.cluster(features, words)))
        return Decoded(outputs, primitives, queries, mask_features, pooled[1], geometry[1].pool, words.mean())

    def _point_queries(self, features: Tensor, geometry: Geometry, words: Words) -> Queries:
        """Table 4's alternatives to primitives."""
        assert self.point_identity is not None
        if self.point_query is None:
            identity = self.point_identity(geometry.encoding[geometry.spread_out[: self.config.primitives]])
            identity = identity.expand(len(features), -1, -1)
            return Queries(torch.zeros_like(identity), identity)
        features = self.point_query(features)
        relevance = (features @ words.mean()[..., None])[..., 0] * features.shape[2] ** -0.5
        best = relevance.topk(min(self.config.primitives, features.shape[1])).indices
        return Queries(take(features, best), self.point_identity(geometry.encoding[best]), relevance=relevance)

    def _losses(self, scene: Decoded, owner: Tensor, present: Tensor) -> dict[str, Tensor]:
        config = self.config
        targets = owner[:, None] == torch.arange(present.shape[1], device=owner.device)[:, None]
        # Matching on the next coarser level costs a quarter as much.
        shares = scene.pool(targets.mT.float())
        outputs = scene.outputs if config.auxiliary_losses else scene.outputs[-1:]
        matches = [hungarian_match(output, scene.pooled, shares, present, config) for output in outputs]
        terms = matching_losses(outputs, matches, scene.mask_features, targets, config)
        contrastive = contrastive_loss(scene.outputs[-1].features, scene.sentence, matches[-1], config.temperature)
        terms["contrastive"] = config.contrastive_weight * contrastive
        if scene.queries.relevance is not None:  # choosing the top k has no gradient
            chosen = shares.sum(2) > 0
            terms["selection"] = focal_loss(scene.queries.relevance, chosen).sum() / chosen.sum().clamp(min=1)
        return terms


class _Pool:
    """Averages one scene's voxels [B, N, C] by their `parent` [N] in a grid of several scenes."""

    def __init__(self, parent: Tensor) -> None:
        self.parent = parent - parent.min()
        self.sizes = self.parent.bincount()[:, None]

    def __call__(self, features: Tensor) -> Tensor:
        sums = features.new_zeros(len(features), len(self.sizes), features.shape[2])
        return sums.index_add_(1, self.parent, features) / self.sizes
