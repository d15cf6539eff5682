"""The geometry that the network reads, in units of the scene's typical object, so that a room resembles a table."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from position3d_ros.scene.colours import COLOUR_NAMES
from position3d_ros.scene.layout import ROLES, Layout

TOKEN_FEATURES = 16 + len(ROLES) + len(COLOUR_NAMES)
PAIR_FEATURES = 16
SCALES = 7  # along which things are ranked
RANK_FEATURES = 6 * (SCALES + 1) + 2
_THINNEST = 0.02  # of a typical object
_RANK_SOFTNESS = torch.tensor([0.04, 0.04, 0.04, 0.03, 0.05, 0.1, 0.05])


class Geometry(NamedTuple):
    """One scene's arrays, or a padded batch of them."""

    tokens: Tensor  # [N, TOKEN_FEATURES], which end with the roots of the colour shares
    positions: Tensor  # [N, 3]
    extents: Tensor  # [N, 3]
    scales: Tensor  # [N, SCALES]: sideways (twice), depth, level, and the logs of height, volume and length
    affinity: Tensor  # [N, N]
    valid: Tensor  # [N]


def _weighted_median(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Of each column of `values` [N, C]."""
    order = np.argsort(values, axis=0)
    middle = (np.cumsum(weights[order], axis=0) < weights.sum() / 2).sum(0)
    columns = np.arange(values.shape[1])
    return values[order[middle, columns], columns]


def working_frame(layout: Layout) -> tuple[np.ndarray, float, float]:
    """The origin and the unit of length of the decoder's positions, and a typical thing's range."""
    ranges = np.linalg.norm(layout.centres, axis=1) + 1e-6
    bottoms = layout.centres[:, 2] - layout.sizes[:, 2] / 2
    summary = np.column_stack([layout.centres[:, :2], bottoms, np.linalg.norm(layout.sizes, axis=1), ranges])
    *origin, unit, distance = _weighted_median(summary, (layout.objectness + 0.01) / ranges**2)
    return np.array(origin), max(unit, 1e-3), distance


def describe_layout(layout: Layout) -> Geometry:
    ranges = np.linalg.norm(layout.centres, axis=1) + 1e-6
    origin, unit, distance = working_frame(layout)
    positions, sizes = (layout.centres - origin) / unit, (layout.sizes / unit).clip(_THINNEST)
    sideways = layout.azimuths * distance / unit
    bottom, logs = positions[:, 2] - sizes[:, 2] / 2, np.log(sizes)
    tokens = np.column_stack(
        [
            np.arcsinh(np.column_stack([positions, sideways, 4 * bottom, np.hypot(*positions[:, :2].T)])),
            logs + 0.7,
            np.log((layout.extents[:, :2] / unit).clip(_THINNEST)) + 0.7,
            logs[:, 2] - logs[:, 0],
            2 * np.log(ranges / distance),
            np.abs(np.arcsinh(4 * bottom)),
            layout.affinity.max(1),
            np.arcsinh(3 * layout.remoteness / unit),
            2 * layout.roles - 1,
            2 * np.sqrt(layout.colours),
        ]
    )
    scales = np.column_stack([positions[:, 0], sideways, positions[:, 1:], logs[:, 2], logs.sum(1), logs.max(1)])
    arrays = (tokens, positions, layout.extents / unit, scales, layout.affinity)
    tensors = [torch.from_numpy(array.astype(np.float32)) for array in arrays]
    return Geometry._make([*tensors, torch.ones(len(layout), dtype=torch.bool)])


def pair_features(geometry: Geometry) -> Tensor:
    """How each box of a batch lies to each other one, [B, N, N, PAIR_FEATURES]."""

    def difference(values: Tensor) -> Tensor:
        return values[:, :, None] - values[:, None]

    offset, extents = difference(geometry.positions), geometry.extents
    reach = (extents[:, :, None] + extents[:, None]) / 2
    gap = offset.abs() - reach
    flat = offset[..., :2].norm(dim=-1, keepdim=True)
    covered = (-gap[..., :2] / extents[..., :2, None].mT.clamp(min=_THINNEST)).clamp(0, 1).prod(-1, keepdim=True)
    scales = difference(geometry.scales)
    lengths = [4 * gap, 4 * gap.relu().norm(dim=-1, keepdim=True), 2 * flat, 2 * scales[..., 1:2]]
    clearances = [
        8 * (offset - reach)[..., 2:],
        8 * (offset + reach)[..., 2:],
    ]  # above the other's top, below its bottom
    itself = torch.eye(offset.shape[1], device=offset.device).expand_as(geometry.affinity)
    return torch.cat(
        [
            torch.cat(lengths + clearances, -1).asinh() / 2,
            2 * offset / (offset.norm(dim=-1, keepdim=True) + 0.05),
            covered,
            covered.transpose(1, 2),
            scales[..., 5:6] / 3,
            3 * torch.stack([geometry.affinity, itself], -1),
        ],
        -1,
    )


def soft_ranks(scales: Tensor, softness: Tensor, weight: Tensor) -> Tensor:
    """The weight [B, N] of the other things that come before each, and after it, on `scales` [B, N, K]; [B, N, 2K]."""
    before = ((scales[:, :, None] - scales[:, None]) / softness).sigmoid()
    ahead = (weight[:, None, None] @ before)[:, :, 0] - weight[..., None] / 2
    return torch.cat([ahead, weight.sum(1)[:, None, None] - weight[..., None] - ahead], -1)


def rank_features(geometry: Geometry, candidacy: Tensor, anchors: Tensor) -> Tensor:
    """Each thing's rank among the candidates [B, N], on every scale and by distance to the anchor.

    `anchors` [B, N, 2] are distributions over the things. The result, [B, N, RANK_FEATURES], also places
    each thing against the line between the two anchors.
    """
    places = anchors.mT @ geometry.positions
    distance = torch.cdist(geometry.positions, geometry.positions) @ anchors[..., :1]
    softness = _RANK_SOFTNESS.to(distance.device)
    scales = torch.cat([geometry.scales, distance], -1)
    ranks = soft_ranks(scales, torch.cat([softness, softness[:1]]), candidacy * (1 - anchors[..., 0])).clamp(min=0)
    span, offset = places[:, 1:] - places[:, :1], geometry.positions - places[:, :1]
    along = (offset * span).sum(-1, keepdim=True) / (span.square().sum(-1, keepdim=True) + 0.01)
    aside = (offset - along * span).norm(dim=-1, keepdim=True) / (span.norm(dim=-1, keepdim=True) + 0.1)
    line = torch.cat([(2 * along - 1).abs(), 3 * aside], -1).clamp(max=3)
    return torch.cat([(-2 * ranks).exp(), (-2 * (ranks - 1).square()).exp(), ranks.clamp(max=5) / 2, line], -1)
