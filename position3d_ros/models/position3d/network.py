"""Position3D as published runs its modules over a sparse U-Net's superpoints (section 3.1 and Figure 2)."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import torch
from lightning_utilities import apply_to_collection
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from position3d_ros.errors import ModelError
from position3d_ros.geometry.sampling import take
from position3d_ros.models.model import HeatMap
from position3d_ros.models.position3d.config import Position3DConfig
from position3d_ros.models.position3d.decoder import Guidance, LayerOutput, Memory, PositionGuidedDecoder
from position3d_ros.models.position3d.explanation import layer_maps
from position3d_ros.models.position3d.losses import LossWeights, Targets, position3d_losses
from position3d_ros.models.position3d.query_generation import SpatialAwareQueryGeneration, Tokens, Words
from position3d_ros.models.voxel.network import Answer, Truth, VoxelConfig, VoxelInput, VoxelNetwork
from position3d_ros.nn.cuda_graphs import padded
from position3d_ros.nn.layers import mlp
from position3d_ros.nn.losses import focal_loss, masked_mean
from position3d_ros.nn.sparse.grid import Grid
from position3d_ros.nn.sparse.unet import SparseUNet
from position3d_ros.segmentation.superpoints import SuperpointConfig
from position3d_ros.segmentation.surface import SurfaceConfig

_TOKEN_STEP = 512
_IMAGE_DROPOUT = 0.1  # the share of training scenes without their 2D features, so that the model answers without frames


@dataclass(frozen=True)
class PublishedConfig(Position3DConfig, VoxelConfig):
    text_encoder: str = "FacebookAI/roberta-base"
    backbone_widths: Annotated[tuple[PositiveInt, ...], Field(min_length=1)] = (32, 64, 96, 128, 160)
    backbone_blocks: PositiveInt = 2

    # For clouds that bring no superpoints.
    superpoint_threshold: NonNegativeFloat = SuperpointConfig.threshold
    superpoint_least: PositiveInt = SuperpointConfig.min_voxels
    superpoint_colour: NonNegativeFloat = SuperpointConfig.colour_weight

    # Equation 29, and two terms that the paper leaves out.
    mask_weight: NonNegativeFloat = LossWeights.mask
    confidence_weight: NonNegativeFloat = LossWeights.confidence
    centre_weight: NonNegativeFloat = LossWeights.centre
    contrastive_weight: NonNegativeFloat = LossWeights.contrastive
    selection_weight: NonNegativeFloat = 5.0
    quality_weight: NonNegativeFloat = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.pair_features or self.match_channels:
            raise ModelError("only position3d-open has pair_features and match_channels")

    def superpoint_rule(self) -> SuperpointConfig:
        return SuperpointConfig(
            SurfaceConfig(self.voxel_size),
            "mesh",
            self.superpoint_threshold,
            self.superpoint_least,
            None,
            self.superpoint_colour,
        )


class Encoded(NamedTuple):
    superpoints: Tokens
    proxies: Tokens
    memory: Memory


class Decoded(NamedTuple):
    """Each tensor has a row for each sentence."""

    layers: list[LayerOutput]
    superpoints: Tokens
    proxies: Tokens
    relevance: Tensor  # [B, K]
    queries: Tokens
    words: Words


class Position3D(VoxelNetwork):
    def __init__(self, config: PublishedConfig, run: Path) -> None:
        super().__init__(config, run)
        width = config.width
        self.backbone = SparseUNet(6, config.backbone_widths, config.backbone_blocks)
        self.word_input = nn.Sequential(mlp(self.text.width, width, width), nn.LayerNorm(width))  # phi_t
        self.scene_input = nn.Sequential(mlp(config.backbone_widths[0], width, width), nn.LayerNorm(width))  # phi_s
        self.image_input = nn.Linear(config.image_width, width, bias=False) if config.image_width else None
        self.query_generation = SpatialAwareQueryGeneration(config)
        self.decoder = PositionGuidedDecoder(config)
        self.quality = mlp(width, width, 1)

    def encode(self, scenes: list[VoxelInput]) -> Encoded:
        grid = Grid.stack([scene.keys for scene in scenes])
        voxels = self.backbone(torch.cat([scene.features for scene in scenes]), grid).float().split(grid.sizes)
        plain = features = self.scene_input(pad_sequence(list(map(_pooled, voxels, scenes)), batch_first=True))
        if self.image_input:
            image = pad_sequence([scene.image_features for scene in scenes], batch_first=True)  # type: ignore[misc]
            kept = torch.rand(len(scenes), 1, 1, device=image.device) >= _IMAGE_DROPOUT if self.training else 1
            features = plain + self.image_input(image * kept)
        positions = pad_sequence([scene.positions for scene in scenes], batch_first=True)
        seeds = torch.arange(positions.shape[1], device=positions.device).expand(len(scenes), -1)
        valid = seeds < seeds.new_tensor([len(scene.positions) for scene in scenes])[:, None]
        superpoints = Tokens(features, positions, valid, seeds)
        return Encoded(
            superpoints, self.query_generation.proxies(superpoints), self.decoder.remember(superpoints, plain)
        )

    def in_few_shapes(self, encoded: Encoded) -> Encoded:
        def pad(part: Any, step: int) -> Any:
            return apply_to_collection(part, Tensor, padded, step, 1)

        superpoints, proxies, memory = encoded
        return Encoded(pad(superpoints, _TOKEN_STEP), pad(proxies, self.config.proxies), pad(memory, _TOKEN_STEP))

    def decode(self, encoded: Encoded, counts: list[int], words: Tensor, valid: Tensor) -> Decoded:
        if max(counts) > 1:
            scene = torch.repeat_interleave(torch.tensor(counts)).to(words.device)
            encoded = apply_to_collection(encoded, Tensor, lambda values: values.index_select(0, scene))
        superpoints, proxies, memory = encoded
        text = Words(self.word_input(words), valid)
        relevance = self.query_generation.relevance(proxies, text)
        queries = self.query_generation.select(proxies, relevance)
        layers = self.decoder(queries, superpoints, text, Guidance(), memory)
        return Decoded(layers, superpoints, proxies, relevance, queries, text)

    def losses(self, decoded: Decoded, truth: Truth) -> dict[str, Tensor]:
        config, last, valid = self.config, decoded.layers[-1], decoded.superpoints.valid
        target = match(decoded.queries, truth)
        masks = truth.owner[:, None] == target[..., None]
        targets = Targets(target >= 0, masks, take(truth.centres, target.clamp(min=0)), truth.span)
        weights = LossWeights(
            config.mask_weight,
            config.confidence_weight,
            config.centre_weight,
            config.contrastive_weight,
            config.negative_weight,
        )
        terms = position3d_losses(decoded.layers, decoded.queries, decoded.superpoints, decoded.words, targets, weights)
        chosen = match(decoded.proxies, truth) >= 0
        selection = masked_mean(focal_loss(decoded.relevance, chosen), decoded.proxies.valid)
        found = (last.masks > 0) & valid[:, None]
        iou = (found & masks).sum(2) / ((found | masks) & valid[:, None]).sum(2).clamp(min=1)
        quality = F.mse_loss(self.quality(last.features)[..., 0].float().sigmoid(), iou, reduction="none")
        return terms | {
            "selection": config.selection_weight * selection,
            "quality": config.quality_weight * masked_mean(quality, targets.positive),
        }

    def answers(self, decoded: Decoded) -> list[Answer]:
        rows = zip(self.padded_answers(decoded), decoded.queries.valid, decoded.superpoints.valid, strict=True)
        return [Answer(masks[queries][:, tokens], confidence[queries]) for (masks, confidence), queries, tokens in rows]

    def padded_answers(self, decoded: Decoded) -> list[Answer]:
        last, real = decoded.layers[-1], decoded.queries.valid
        masks = last.masks.where(real[..., None] & decoded.superpoints.valid[:, None], -1e4)
        return list(map(Answer, masks, last.confidence.where(real, -1e4)))

    def explain(
        self, decoded: Decoded, pieces: list[str], to_cloud: Callable[[np.ndarray], np.ndarray]
    ) -> list[HeatMap]:
        return layer_maps(decoded.layers, int(decoded.layers[-1].confidence[0].argmax()), to_cloud)


def _pooled(voxels: Tensor, scene: VoxelInput) -> Tensor:
    assert scene.pooling is not None
    token, voxel, share = scene.pooling
    empty = voxels.new_zeros(len(scene.positions), voxels.shape[1])
    return empty.index_add_(0, token, voxels.index_select(0, voxel) * share[:, None])


def match(queries: Tokens, truth: Truth) -> Tensor:
    """Return each query's target [B, Q], or -1. A target takes those seeded inside it, and the one nearest its centre.

    It does not take that one from another target.
    """
    inside = take(truth.owner, queries.seeds).masked_fill(~queries.valid, -1)
    distance = torch.cdist(truth.centres, queries.positions).masked_fill(~queries.valid[:, None], torch.inf)
    numbers = torch.arange(truth.present.shape[1], device=inside.device).where(truth.present, -1)
    nearest = torch.full_like(inside, -1).scatter_reduce(1, distance.argmin(2), numbers, "amax")
    return inside.where(inside >= 0, nearest)
