"""A detector's labelled boxes, as a scene."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from skimage.color import rgb2lab

from position3d_ros.cloud.colour_terms import COLOUR_NAMES, colour_shares
from position3d_ros.cloud.viewpoint import Viewpoint
from position3d_ros.errors import CloudError, first_line
from position3d_ros.geometry.boxes import Box, yaw_rotation
from position3d_ros.segmentation.layout import ROLES, Layout
from position3d_ros.segmentation.rooms.frame import EYE_HEIGHT

MAX_BOXES = 1000
# Boxes are a room's if there are so many, their outline is this large, and half of them are longer than furniture.
_ROOM_THINGS, _ROOM_SIZE, _FURNITURE = 5, (1.2, 1.2, 0.6), 0.3
_UP = np.array([0.0, 0.0, 1.0])


@dataclass(frozen=True, eq=False)
class Detections:
    labels: list[str]
    boxes: list[Box]
    viewpoint: np.ndarray
    axes: np.ndarray  # rows: the viewer's right, ahead and up
    layout: Layout

    @classmethod
    def of(
        cls,
        labels: Sequence[str],
        centers: ArrayLike,
        sizes: ArrayLike,
        colors: ArrayLike | None,
        viewpoint: ArrayLike | None,
    ) -> "Detections":
        """Check the arguments of `Grounder.encode_objects`, and lay the boxes out."""
        count = len(labels)
        if not 0 < count <= MAX_BOXES:
            raise CloudError(f"there must be 1 to {MAX_BOXES:,} boxes, not {count:,}")
        if isinstance(labels, str) or not all(isinstance(label, str) for label in labels):
            raise CloudError("labels must be a list of strings, one for each box")
        centres, extents = _numbers(centers, "centers", (count, 3)), _numbers(sizes, "sizes", (count, 3))
        if (extents < 0).any():
            raise CloudError("sizes must not be negative")
        shares = np.zeros((count, len(COLOUR_NAMES)))
        if colors is not None:
            shares = colour_shares(rgb2lab(_numbers(colors, "colors", (count, 3)).clip(0, 255) / 255))
        boxes = [
            Box(centre, size, np.eye(3))
            if size[0] >= size[1]
            else Box(centre, size[[1, 0, 2]], yaw_rotation(np.pi / 2))
            for centre, size in zip(centres, extents, strict=True)
        ]
        middle = centres.mean(0)
        low, high = (centres - extents / 2).min(0), (centres + extents / 2).max(0)
        room = count >= _ROOM_THINGS and (high - low > _ROOM_SIZE).all() and np.median(extents.max(1)) > _FURNITURE
        if viewpoint is None and room:
            position = np.append((low + high)[:2] / 2, low[2] + EYE_HEIGHT)
        elif viewpoint is None:
            reach = max(np.linalg.norm(np.abs(centres - middle) + extents / 2, axis=1).max(), 0.1)
            position = middle + reach * np.array([0, -2.0, 1.3])
        else:
            position = _numbers(viewpoint, "viewpoint", (3,))
        axes = np.eye(3) if room else Viewpoint(position, middle - position).level_axes(_UP)
        roles = np.tile(np.array(ROLES) == "object", (count, 1)).astype(float)
        layout = Layout.of([box.transformed(axes, -axes @ position) for box in boxes], shares, roles, room=bool(room))
        return cls([str(label) for label in labels], boxes, position, axes, layout)


def _numbers(values: ArrayLike, name: str, shape: tuple[int, ...]) -> np.ndarray:
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise CloudError(f"{name} must be numbers of shape {shape}: {first_line(error)}") from error
    if array.shape != shape:
        raise CloudError(f"{name} must have shape {shape}, not {array.shape}")
    if not np.isfinite(array).all():
        raise CloudError(f"{name} must be finite")
    return array
