"""A picture's masks are lifted to the points that it shows, and those of several views are merged."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage
from scipy.spatial import KDTree

from position3d_ros.geometry.masks import Masks
from position3d_ros.geometry.voxels import sort_by_group
from position3d_ros.segmentation.candidates import CloudView, View
from position3d_ros.segmentation.images.prompting import PictureMasks

_OUTLINE = -1.0  # a logit; at 0, a mask stops short of its thing's edge
_FINE = 4  # pixels to a cell, at which masks are sampled
_SPECK = 0.1  # of a mask's largest island; a smaller one is dropped
_LEAST_POINTS = 12
_STEP, _LAYER = 0.012, 0.08  # a gap in depth, as a share of it; and the share of a mask's points that makes a layer
_SAME, _SHARED_VIEW = 0.55, 0.25  # the IoU of two masks where both views see; and how much of one that must be


class Lifted(NamedTuple):
    masks: Masks
    quality: np.ndarray  # [M], from 0 to 1


def lift(view: View, found: PictureMasks) -> list[tuple[np.ndarray, float]]:
    """Return each mask's ascending points and its quality. One that has hardly any depth is left out."""
    side = _FINE * found.logits.shape[-1]
    columns, rows = (view.places * side).astype(np.int64).clip(0, side - 1).T
    by_row, ends = sort_by_group(rows, side)
    starts, pixels, lifted = np.append(0, ends), rows * side + columns, []
    for logits, quality in zip(found.logits, found.quality, strict=True):
        logits = _without_specks(logits.astype(np.float32) - _OUTLINE)
        lines = np.flatnonzero((logits > 0).any(1))
        band = by_row[starts[max(lines[0] - 1, 0) * _FINE] : starts[min((lines[-1] + 2) * _FINE, side)]]
        fine = np.asarray(Image.fromarray(logits).resize((side, side), Image.Resampling.BILINEAR))
        own = band[fine.ravel()[pixels[band]] > 0]
        if len(own) >= _LEAST_POINTS:
            core = ndimage.binary_erosion(logits > 0)[rows[own] // _FINE, columns[own] // _FINE]
            own = own[_without_background(view.depths[own], core)]
        if len(own) >= _LEAST_POINTS:
            lifted.append((np.sort(view.points[own]), float(quality)))
    return lifted


def _without_specks(logits: np.ndarray) -> np.ndarray:
    islands = ndimage.label(logits > 0, np.ones((3, 3)))[0]
    sizes = np.bincount(islands.ravel())
    return np.where((islands > 0) & (sizes < _SPECK * sizes[1:].max())[islands], -1, logits).astype(np.float32)


def _without_background(depths: np.ndarray, core: np.ndarray) -> np.ndarray:
    """Say which points to keep. A mask's rim spills onto what lies behind, so its core judges the layers of depth."""
    steps = (np.log(depths.clip(1e-3) / depths.min().clip(1e-3)) / _STEP).astype(np.int64)
    counts = np.bincount(steps, core + 0.1)
    layers = ndimage.label(counts > 0.01 * counts.max())[0]
    weights = np.bincount(layers, counts) * (np.arange(layers.max() + 1) > 0)
    return (weights > _LAYER * weights.max())[layers[steps]]


def merge_views(views: Sequence[View], lifted: Sequence[list[tuple[np.ndarray, float]]], point_count: int) -> Lifted:
    """Masks of different views are of one thing if they agree on the points that both views show."""
    masks = Masks.from_indices([points for own in lifted for points, _ in own], point_count)
    quality = np.array([value for own in lifted for _, value in own])
    if len(views) == 1 or not len(masks):
        return Lifted(masks, quality)
    source = np.repeat(np.arange(len(views)), [len(own) for own in lifted])
    shows = np.zeros((point_count, len(views)), bool)
    for number, view in enumerate(views):
        shows[view.points, number] = True
    merged, best = [], []
    for members in _groups(masks, source, shows):
        points, votes = np.unique(np.concatenate([masks[i] for i in members]), return_counts=True)
        points = points[2 * votes >= shows[points][:, source[members]].sum(1)]
        if len(points):
            merged.append(points)
            best.append(quality[members].max())
    return Lifted(Masks.from_indices(merged, point_count), np.array(best))


def _groups(masks: Masks, source: np.ndarray, shows: np.ndarray) -> list[list[int]]:
    """Join masks, the most alike first, but never two of one view. `shows` [N, V] says which views show each point."""
    in_view = np.array([shows[masks[i]].sum(0) for i in range(len(masks))])[:, source]
    comparable = np.maximum(in_view / masks.sizes[:, None], in_view.T / masks.sizes) > _SHARED_VIEW
    agreement = masks.intersections / (in_view + in_view.T - masks.intersections).clip(1)
    pairs = np.argwhere(np.triu(comparable & (agreement > _SAME) & (source[:, None] != source)))
    likeness = agreement * np.sqrt(np.minimum(masks.shares, masks.shares.T))
    groups, group = [[i] for i in range(len(masks))], np.arange(len(masks))
    for a, b in pairs[np.argsort(-likeness[tuple(pairs.T)], kind="stable")]:
        first, second = groups[group[a]], groups[group[b]]
        if not set(source[first]) & set(source[second]):
            groups[group[b]], group[second] = [], group[a]
            first += second
    return [members for members in groups if members]


def with_unseen(masks: Masks, views: Sequence[View], source: CloudView, reach: float) -> Masks:
    """A point that no view shows, such as one of a noisy map's second skin, goes with the nearest that one does."""
    seen = np.zeros(len(masks.labels), bool)
    for view in views:
        seen[view.points] = True
    shown, hidden = np.flatnonzero(seen), source.valid[~seen[source.valid]]
    if not len(hidden):
        return masks
    tree = KDTree(source.cloud.select(shown).xyz, balanced_tree=False, compact_nodes=False)
    nearest = tree.query(source.cloud.select(hidden).xyz, distance_upper_bound=reach)[1]
    proxy = np.where(seen, np.arange(len(seen)), -1)
    proxy[hidden] = np.append(shown, -1)[nearest]
    followers = Masks.from_labels(proxy, len(seen))
    return Masks.from_indices([followers.union(masks[i]) for i in range(len(masks))], len(seen))
