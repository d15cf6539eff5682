"""The decoder reads geometry in units of the scene's typical object, so that a room resembles a table."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from position3d_ros.cloud.colour_terms import COLOUR_NAMES, LIGHTNESS
from position3d_ros.geometry.neighbours import unit as normalised
from position3d_ros.segmentation.layout import ROLES, Layout

TOKEN_FEATURES = 22 + len(ROLES) + len(COLOUR_NAMES)
PAIR_FEATURES = 29  # which begin with the distance and the gap, each as asinh(2 x) / 2
# Along which things are ranked, each with the difference that counts as a tie.
SCALES = {
    "x": 0.04, "sideways": 0.04, "depth": 0.04, "level": 0.03, "height": 0.05, "volume": 0.1, "length": 0.05,
    "width": 0.05, "area": 0.07, "lightness": 0.1, "wall": 0.06, "corner": 0.06, "middle": 0.06,
}  # fmt: skip
_THINNEST = 0.02  # of a typical object
_ROOM_UNIT = 1.0  # m


class LayoutFeatures(NamedTuple):
    """One scene's arrays, or a padded batch of them."""

    tokens: Tensor  # [N, TOKEN_FEATURES], which begin with 1 in a room, and end with the roots of the colour shares
    positions: Tensor  # [N, 3]
    extents: Tensor  # [N, 3]
    scales: Tensor  # [N, len(SCALES)]
    gazes: Tensor  # [N, 2], the viewer's when a sentence speaks of this thing
    facings: Tensor  # [N, 2], that of someone who stands before it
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
    if layout.room:
        return np.append(layout.outline.mean(0)[:2], np.percentile(bottoms, 8)), _ROOM_UNIT, float(np.median(ranges))
    summary = np.column_stack([layout.centres[:, :2], bottoms, np.linalg.norm(layout.sizes, axis=1), ranges])
    *origin, unit, distance = _weighted_median(summary, (layout.objectness + 0.01) / ranges**2)
    return np.array(origin), max(unit, 1e-3), distance


def layout_features(layout: Layout) -> LayoutFeatures:
    room, ranges = layout.room, np.linalg.norm(layout.centres, axis=1) + 1e-6
    origin, unit, distance = working_frame(layout)
    positions, sizes = (layout.centres - origin) / unit, (layout.sizes / unit).clip(_THINNEST)
    bottom, logs = positions[:, 2] - sizes[:, 2] / 2, np.log(sizes)
    x, sideways = positions[:, 0] * (not room), layout.azimuths * distance / unit * (not room)
    depth = np.hypot(*layout.centres[:, :2].T) - distance if room else positions[:, 1]
    gaps = np.minimum(layout.wall_gaps[:, :2], layout.wall_gaps[:, 2:]) / unit * room
    wall, corner, middle = gaps.min(1), np.hypot(*gaps.T), np.hypot(*positions[:, :2].T)
    lightness = layout.colours @ LIGHTNESS / 50
    tokens = np.column_stack(
        [
            np.full(len(layout), room),
            np.arcsinh(
                np.column_stack([x, depth, positions[:, 2], sideways, 4 * bottom, middle, 3 * wall, 2 * corner])
            ),
            logs + 0.7,
            np.log((layout.extents[:, :2] / unit).clip(_THINNEST)) * (not room),
            logs[:, [2, 1]] - logs[:, :1],
            np.log(ranges / distance).clip(-3, 3) * 2,
            np.abs(np.arcsinh(4 * bottom)),
            layout.affinity.max(1),
            np.arcsinh(3 * layout.remoteness / unit),
            layout.eccentricities.clip(0, 2),
            lightness - 1,
            2 * layout.roles - 1,
            2 * np.sqrt(layout.colours),
        ]
    )
    measures = [logs[:, 2], logs.sum(1), logs.max(1), logs[:, 0], logs.sum(1) - logs.min(1)]
    scales = np.column_stack([x, sideways, depth, positions[:, 2], *measures, lightness, wall, corner, middle])
    gazes = normalised(layout.centres[:, :2]) if room else np.tile([0.0, 1], (len(layout), 1))
    arrays = (tokens, positions, layout.extents / unit, scales, gazes, layout.facings, layout.affinity)
    tensors = [torch.from_numpy(array.astype(np.float32)) for array in arrays]
    return LayoutFeatures._make([*tensors, torch.ones(len(layout), dtype=torch.bool)])


def seen_along(offsets: Tensor, gaze: Tensor) -> Tensor:
    """[..., 2]: how far offsets lead to the right and ahead, for someone who looks along `gaze` [..., 2]."""
    (x, y), (across, along) = offsets[..., :2].unbind(-1), gaze.unbind(-1)
    return torch.stack([x * along - y * across, x * across + y * along], -1)


def pair_features(geometry: LayoutFeatures) -> Tensor:
    """How each box of a batch lies to each other one, [B, N, N, PAIR_FEATURES]."""

    def difference(values: Tensor) -> Tensor:
        return values[:, :, None] - values[:, None]

    offset, extents = difference(geometry.positions), geometry.extents
    reach = (extents[:, :, None] + extents[:, None]) / 2
    gap, distance = offset.abs() - reach, offset.norm(dim=-1, keepdim=True)
    viewed, faced = (seen_along(offset, gaze[:, None]) for gaze in (geometry.gazes, geometry.facings))
    covered = (-gap[..., :2] / extents[..., :2, None].mT.clamp(min=_THINNEST)).clamp(0, 1).prod(-1, keepdim=True)
    scales, room = difference(geometry.scales), geometry.tokens[:, :, None, :1].expand_as(distance)
    lengths = [distance, gap.relu().norm(dim=-1, keepdim=True), 2 * gap[..., :2].amax(-1, keepdim=True)]
    lengths += [viewed, scales[..., 1:2], 4 * (offset - reach)[..., 2:], 4 * (offset + reach)[..., 2:]]
    taller = difference(extents[..., 2:]) / 2
    lengths += [
        offset[..., :2].norm(dim=-1, keepdim=True),
        2 * (offset[..., 2:] + taller),
        2 * (offset[..., 2:] - taller),
    ]
    colours = geometry.tokens[..., -len(COLOUR_NAMES) :]
    alike = [colours @ colours.mT / 2 - 1, geometry.facings @ geometry.facings.mT, 3 * geometry.affinity]
    itself = torch.eye(offset.shape[1], device=offset.device).expand_as(geometry.affinity)
    return torch.cat(
        [
            (2 * torch.cat(lengths, -1)).asinh() / 2,
            2 * torch.cat([viewed, offset[..., 2:], faced], -1) / (distance + 0.05),
            covered,
            covered.transpose(1, 2),
            scales[..., 5:7] / 3,
            scales[..., 9:10],
            scales[..., 4:7].abs().sum(-1, keepdim=True).asinh(),
            (-4 * gap.relu().norm(dim=-1, keepdim=True)).exp(),
            (2 * faced[..., :1]).asinh() / 2,
            room,
            torch.stack([*alike, 3 * itself], -1),
        ],
        -1,
    )
