"""The box segmenter takes a detector's labelled boxes for the candidates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import PositiveFloat, PositiveInt
from skimage.color import rgb2lab

from position3d_ros.calibration import Cuts
from position3d_ros.cloud.colour_terms import COLOUR_NAMES, colour_shares
from position3d_ros.cloud.viewpoint import Viewpoint
from position3d_ros.errors import CloudError, first_line
from position3d_ros.geometry.boxes import Box, yaw_rotation
from position3d_ros.geometry.masks import Masks
from position3d_ros.segmentation.candidates import Candidates, ViewFrame
from position3d_ros.segmentation.layout import ROLES
from position3d_ros.segmentation.rooms.frame import EYE_HEIGHT
from position3d_ros.stopwatch import Stopwatch

MAX_BOXES = 1000
_UP = np.array([0.0, 0.0, 1.0])


@dataclass(frozen=True, eq=False)
class Detections:
    labels: list[str]
    centres: np.ndarray  # [S, 3]
    sizes: np.ndarray  # [S, 3], along the frame's axes, of which z is up
    colours: np.ndarray | None  # [S, 3], RGB from 0 to 255
    viewpoint: np.ndarray | None

    @classmethod
    def of(
        cls,
        labels: Sequence[str],
        centers: ArrayLike,
        sizes: ArrayLike,
        colors: ArrayLike | None,
        viewpoint: ArrayLike | None,
    ) -> "Detections":
        """Check the arguments of `Grounder.encode_objects`."""
        count = len(labels)
        if not 0 < count <= MAX_BOXES:
            raise CloudError(f"there must be 1 to {MAX_BOXES:,} boxes, not {count:,}")
        if isinstance(labels, str) or not all(isinstance(label, str) for label in labels):
            raise CloudError("labels must be a list of strings, one for each box")
        centres, extents = _numbers(centers, "centers", (count, 3)), _numbers(sizes, "sizes", (count, 3))
        if (extents < 0).any():
            raise CloudError("sizes must not be negative")
        return cls(
            [str(label) for label in labels],
            centres,
            extents,
            None if colors is None else _numbers(colors, "colors", (count, 3)).clip(0, 255),
            None if viewpoint is None else _numbers(viewpoint, "viewpoint", (3,)),
        )


@dataclass(frozen=True)
class BoxSegmenterConfig:
    """Boxes are a room's if there are so many, their outline is this large, and half are as long as furniture."""

    name: Literal["boxes"] = "boxes"
    room_boxes: PositiveInt = 5
    room_size: tuple[float, float, float] = (1.2, 1.2, 0.6)  # m
    furniture_length: PositiveFloat = 0.3  # m


class BoxSegmenter:
    kind = "boxes"

    def __init__(self, config: BoxSegmenterConfig) -> None:
        self.config = config

    def segment(self, source: Detections, cuts: Cuts, stopwatch: Stopwatch) -> Candidates:
        centres, sizes, position, config = source.centres, source.sizes, source.viewpoint, self.config
        count, middle = len(centres), centres.mean(0)
        low, high = (centres - sizes / 2).min(0), (centres + sizes / 2).max(0)
        room = count >= config.room_boxes and (high - low > config.room_size).all()
        room = bool(room and np.median(sizes.max(1)) > config.furniture_length)
        if position is None and room:
            position = np.append((low + high)[:2] / 2, low[2] + EYE_HEIGHT)
        elif position is None:
            reach = max(np.linalg.norm(np.abs(centres - middle) + sizes / 2, axis=1).max(), 0.1)
            position = middle + reach * np.array([0, -2.0, 1.3])
        axes = np.eye(3) if room else Viewpoint(position, middle - position).level_axes(_UP)
        boxes = [
            Box(centre, size, np.eye(3))
            if size[0] >= size[1]
            else Box(centre, size[[1, 0, 2]], yaw_rotation(np.pi / 2))
            for centre, size in zip(centres, sizes, strict=True)
        ]
        unknown = np.zeros((count, len(COLOUR_NAMES)))
        return Candidates(
            kind=self.kind,
            frame=ViewFrame(position, position, axes, room),
            masks=Masks.from_labels(np.zeros(0, np.int64), count),
            visible_boxes=boxes,
            boxes=boxes,
            colours=unknown if source.colours is None else colour_shares(rgb2lab(source.colours / 255)),
            roles=np.tile(np.array(ROLES) == "object", (count, 1)).astype(float),
            affinity=np.zeros((count, count)),
            remoteness=np.zeros(count),
            truncated=np.zeros(count, bool),
            parents=np.full(count, -1),
            salient=count,
            labels=source.labels,
        )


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
