"""This module fits a box to each segment, without stray depth and down to its support. Without `axes`, z is up."""

from dataclasses import dataclass

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from position3d_ros.compiled import kernel
from position3d_ros.geometry.boxes import Box, upright_box
from position3d_ros.geometry.neighbours import nearest, normals
from position3d_ros.geometry.voxels import group_members
from position3d_ros.segmentation.surface import Surface


@dataclass(frozen=True)
class BoxFitConfig:
    """The defaults suit a table."""

    sparse: PositiveFloat | None = 1.45  # a voxel whose neighbours are this much farther off than usual may be stray
    slack: NonNegativeFloat = 0.006  # m; a sparse voxel this far outside the box of the dense ones is stray
    contact: NonNegativeFloat = 0.02  # m; how far a thing may seem to sink into its support
    around: NonNegativeFloat = 0.06  # m; how far beside a thing its support is looked for
    max_drop: NonNegativeFloat = 0.12  # m; a thing higher above everything is held or hanging
    level_cosine: float = 0.85  # between up and the normal of a surface that could carry something
    min_support_voxels: PositiveInt = 8


def without_strays(xyz: np.ndarray, sparseness: np.ndarray, config: BoxFitConfig, scale: float) -> np.ndarray:
    """Which of a segment's voxels [V, 3] to keep. Flying pixels trail behind an edge, thinly."""
    if config.sparse is None:
        return np.ones(len(xyz), bool)
    core = upright_box(xyz.compress(sparseness <= config.sparse * np.median(sparseness), 0))
    return _inside(xyz, core.center, core.rotation, core.size / 2 + config.slack * scale)


@kernel("xyz: N 3, centre: 3, rotation: 3 3, reach: 3")
def _inside(xyz: np.ndarray, centre: np.ndarray, rotation: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """Which points lie within `reach` [3] of the centre, along the axes of an upright box."""
    inside, cos, sin = np.empty(len(xyz), np.bool_), rotation[0, 0], rotation[1, 0]
    for i in range(len(xyz)):
        x, y, z = xyz[i, 0] - centre[0], xyz[i, 1] - centre[1], xyz[i, 2] - centre[2]
        inside[i] = (abs(cos * x + sin * y) <= reach[0]) & (abs(cos * y - sin * x) <= reach[1]) & (abs(z) <= reach[2])
    return inside


def rest_on_support(box: Box, level: np.ndarray, others: list[Box], config: BoxFitConfig, scale: float) -> Box:
    """Lower the box to the highest thing under it: the level voxels [V, 3] around it, or another box's top."""
    bottom = box.center[2] - box.size[2] / 2
    low, high = bottom - config.max_drop * scale, bottom + min(config.contact * scale, box.size[2] / 2)
    beside = level[
        _inside(level, box.center, box.rotation, np.append(box.size[:2] / 2 + config.around * scale, np.inf)), 2
    ]
    beside = beside[(beside > low) & (beside < high)]
    heights = [np.median(beside)] if len(beside) >= config.min_support_voxels else []
    for other in others:
        top = other.center[2] + other.size[2] / 2
        if low < top < high and (np.abs((box.center - other.center) @ other.rotation)[:2] < other.size[:2] / 2).all():
            heights.append(top)
    return box.reaching_down_to(max(heights)) if heights else box


def fit_boxes(
    surface: Surface, axes: np.ndarray, voxel_segment: np.ndarray, is_object: np.ndarray, config: BoxFitConfig
) -> tuple[np.ndarray, list[Box], list[Box]]:
    """Return the voxels' segments less stray depth, the boxes of what is seen, and those boxes on their supports."""
    scale = surface.scale
    xyz = surface.xyz @ axes.T * scale
    sparseness, cleaned, seen = np.einsum("ij->i", surface.distances) / surface.size, voxel_segment.copy(), []
    for voxels in group_members(voxel_segment, len(is_object)):
        own = xyz.take(voxels, 0)
        keep = without_strays(own, sparseness[voxels], config, scale)
        cleaned[voxels[~keep]] = -1
        seen.append(upright_box(own.compress(keep, 0)))
    level = xyz.compress(
        ((surface.normals @ axes.T)[:, 2] > config.level_cosine) & ~np.append(is_object, False)[voxel_segment], 0
    )
    objects = [box for box, flag in zip(seen, is_object, strict=True) if flag]
    resting = [
        rest_on_support(box, level, objects, config, scale) if flag else box
        for box, flag in zip(seen, is_object, strict=True)
    ]
    return cleaned, seen, resting


def joined_box(boxes: list[Box], axes: np.ndarray, tokens: np.ndarray, xyz: np.ndarray) -> Box:
    """The box of some of the things that have `boxes`, with the points `xyz`. The last of `axes` is up."""
    if len(tokens) == 1:
        return boxes[tokens[0]]
    box = upright_box(xyz @ axes.T)
    supports = [part.center @ axes[2] + part.support for part in (boxes[token] for token in tokens) if part.support]
    return (box.reaching_down_to(min(supports)) if supports else box).transformed(axes.T, np.zeros(3))


def resting_box(voxels: np.ndarray, axes: np.ndarray, _: np.ndarray, xyz: np.ndarray) -> Box:
    """The box of the points `xyz`, lowered onto the level ones of `voxels` [V, 3], which are along `axes`."""
    box, config = upright_box(xyz @ axes.T), BoxFitConfig()
    bottom = box.center[2] - box.size[2] / 2
    near = voxels[(voxels[:, 2] > bottom - config.max_drop) & (voxels[:, 2] < bottom + 2 * config.contact)]
    near = near[np.abs(near - box.center)[:, :2].max(1) < box.size[0] + config.around]
    if len(near) >= config.min_support_voxels:
        directions = normals(near, nearest(near, config.min_support_voxels)[1])
        box = rest_on_support(box, near[np.abs(directions[:, 2]) > config.level_cosine], [], config, 1.0)
    return box.transformed(axes.T, np.zeros(3))
