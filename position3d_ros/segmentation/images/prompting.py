"""A picture is prompted where no mask lies yet, or where a region stands out from the mask that it lies in."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image
from pydantic import PositiveFloat, PositiveInt
from scipy import ndimage
from skimage.color import rgb2lab
from skimage.segmentation import felzenszwalb, find_boundaries

from position3d_ros.calibration import Probability
from position3d_ros.encoders.segment_anything import MASK_SIZE, SegmentAnything
from position3d_ros.geometry.voxels import group_mean

_ROUND = 8  # prompts, after which those that are still needed are chosen anew
_LIGHTNESS_WEIGHT = 0.6  # shading changes lightness more than hue
_DEPTH_WEIGHT = 150.0  # CIELAB units for a factor of e in depth


@dataclass(frozen=True)
class PromptConfig:
    max_prompts: PositiveInt = 96  # for one picture
    close_prompts: PositiveInt = 56  # for one that is mostly nearer than `close`, and so shows fewer things
    close: PositiveFloat = 1.3  # m
    min_need: PositiveFloat = 0.5  # of a region, for a prompt
    contrast: PositiveFloat = 20.0  # CIELAB units from its mask's mean, at which a region counts as if it had none
    min_quality: Probability = 0.45  # the IoU that the segmenter expects of a mask
    min_stability: Probability = 0.55  # the IoU of a mask's outlines at the logits 1 and -1
    duplicate_iou: Probability = 0.8
    min_cells: PositiveInt = 6  # of the 128 by 128 that a picture has


class PictureMasks(NamedTuple):
    logits: np.ndarray  # [M, MASK_SIZE, MASK_SIZE], float16
    quality: np.ndarray  # [M], from 0 to 1


class _Regions(NamedTuple):
    """These are a picture's stretches of even colour and depth."""

    features: np.ndarray  # [MASK_SIZE ** 2, 4], of each cell
    means: np.ndarray  # [R, 4]
    areas: np.ndarray  # [R], in cells that have depth
    middles: np.ndarray  # [R], the flat cell that lies deepest within each


def segment_picture(sam: SegmentAnything, rgb: np.ndarray, depth: np.ndarray, config: PromptConfig) -> PictureMasks:
    """`depth` shows what `rgb` does, at any size, with 0 or NaN for none."""
    regions, features = _find_regions(rgb, depth), sam.embed(rgb)
    masks = PictureMasks(np.zeros((0, MASK_SIZE, MASK_SIZE), np.float16), np.zeros(0))
    asked = np.zeros(len(regions.areas), bool)
    close = np.sum((depth > 0) & (depth < config.close)) > np.sum(depth >= config.close)
    while (left := (config.close_prompts if close else config.max_prompts) - asked.sum()) > 0:
        need = _need(regions, masks, config) * ~asked
        chosen = np.argsort(-need, kind="stable")[: min(_ROUND, left)]
        if not len(chosen := chosen[need[chosen] > config.min_need]):
            break
        asked[chosen] = True
        places = np.column_stack(np.divmod(regions.middles[chosen], MASK_SIZE)[::-1])
        masks = _with_outlines(masks, *sam.outline(features, (places + 0.5) / MASK_SIZE), config)
    return masks


def _find_regions(rgb: np.ndarray, depth: np.ndarray) -> _Regions:
    size = (MASK_SIZE, MASK_SIZE)
    lab = rgb2lab(np.asarray(Image.fromarray(rgb).resize(size, Image.Resampling.BOX))) * [_LIGHTNESS_WEIGHT, 1, 1]
    small = np.asarray(Image.fromarray(np.nan_to_num(depth).astype(np.float32)).resize(size, Image.Resampling.NEAREST))
    nearest = ndimage.distance_transform_edt(small <= 0, return_distances=False, return_indices=True)
    features = np.dstack([lab, _DEPTH_WEIGHT * np.log(small[tuple(nearest)].clip(1e-3))])
    labels = felzenszwalb(features[..., :3] / 255 + features[..., 3:] / 255 * [0.6, 0, 0], 20, 0.3, 5)
    inner = ndimage.distance_transform_edt(np.pad(~find_boundaries(labels), 1))[1:-1, 1:-1]
    inner += ndimage.uniform_filter(inner, 3) / 10
    count, flat = labels.max() + 1, features.reshape(-1, 4)
    rows, columns = np.array(ndimage.maximum_position(inner, labels, np.arange(count))).T
    areas = np.bincount(labels.ravel(), (small > 0).ravel())
    return _Regions(flat, group_mean(flat, labels.ravel(), count), areas, rows * MASK_SIZE + columns)


def _need(regions: _Regions, masks: PictureMasks, config: PromptConfig) -> np.ndarray:
    """How much each region [R] calls for a prompt. It is held against the smallest mask that it lies in."""
    weight = np.minimum(regions.areas / config.min_cells, 30) ** 0.25
    if not len(masks.quality):
        return weight + regions.areas / MASK_SIZE**2
    inside = masks.logits.reshape(len(masks.quality), -1) > 0
    sizes, holds = inside.sum(1), inside[:, regions.middles]
    own = np.where(holds, sizes[:, None], np.inf).argmin(0)
    colours = (inside.astype(np.float32) @ regions.features[:, :3].astype(np.float32)) / sizes[:, None]
    contrast = np.minimum(np.linalg.norm(regions.means[:, :3] - colours[own], axis=1) / config.contrast, 1)
    # In a mask as large as a wall or a table, what stands out is a thing. In a small one it is mostly print.
    room = (np.log(sizes[own] / regions.areas.clip(1)) / np.log(100)).clip(0, 1)
    return weight * np.where(holds.any(0), contrast * room, 1)


def _with_outlines(masks: PictureMasks, logits: np.ndarray, expected: np.ndarray, config: PromptConfig) -> PictureMasks:
    """Add the good ones. Of two that are nearly the same, the better stays."""
    stability = (logits > 1).sum((1, 2)) / (logits > -1).sum((1, 2)).clip(1)
    good = (expected > config.min_quality) & (stability > config.min_stability)
    good &= (logits > 0).sum((1, 2)) >= config.min_cells
    logits = np.concatenate([masks.logits, logits[good].astype(np.float16)])
    quality = np.concatenate([masks.quality, (expected * stability)[good]])
    inside = (logits > 0).reshape(len(logits), MASK_SIZE**2).astype(np.float32)
    shared, sizes = inside @ inside.T, inside.sum(1)
    same = shared > config.duplicate_iou * (sizes[:, None] + sizes - shared)
    kept: list[int] = []
    for i in np.argsort(-quality, kind="stable").tolist():
        if not same[i, kept].any():
            kept.append(i)
    return PictureMasks(logits[kept], quality[kept])
