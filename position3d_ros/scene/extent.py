"""A segment's true extent: without stray depth, and down to what it rests on. The frame has z up."""

import numpy as np

from position3d_ros.geometry.boxes import Box, upright_box

_SPARSE = 1.45  # a voxel whose neighbours are this much farther off than usual may be stray
_SLACK = 0.006  # m; a sparse voxel this far outside the box of the dense ones is stray
_CONTACT = 0.02  # m; how far a thing may seem to sink into its support
_AROUND = 0.06  # m; how far beside a thing its support is looked for
_MAX_DROP = 0.12  # m; a thing higher above everything is held or hanging
_LEVEL_COSINE = 0.85
_MIN_SUPPORT_VOXELS = 8


def without_strays(xyz: np.ndarray, sparseness: np.ndarray, scale: float) -> np.ndarray:
    """Which of a segment's voxels [V, 3] to keep. Flying pixels trail behind an edge, thinly."""
    core = upright_box(xyz[sparseness <= _SPARSE * np.median(sparseness)])
    return (np.abs((xyz - core.center) @ core.rotation) <= core.size / 2 + _SLACK * scale).all(1)


def level_voxels(normals: np.ndarray) -> np.ndarray:
    """Those that face up, and so could carry something."""
    return normals[:, 2] > _LEVEL_COSINE


def rest_on_support(box: Box, level: np.ndarray, others: list[Box], scale: float) -> Box:
    """Lower the box to the highest thing under it: the level voxels [V, 3] around it, or another box's top."""
    bottom = box.center[2] - box.size[2] / 2
    low, high = bottom - _MAX_DROP * scale, bottom + min(_CONTACT * scale, box.size[2] / 2)
    level = level[(level[:, 2] > low) & (level[:, 2] < high)]
    beside = (np.abs((level - box.center) @ box.rotation)[:, :2] < box.size[:2] / 2 + _AROUND * scale).all(1)
    heights = [np.median(level[beside, 2])] if beside.sum() >= _MIN_SUPPORT_VOXELS else []
    for other in others:
        top = other.center[2] + other.size[2] / 2
        if low < top < high and (np.abs((box.center - other.center) @ other.rotation)[:2] < other.size[:2] / 2).all():
            heights.append(top)
    return box.reaching_down_to(max(heights)) if heights else box
