"""Candidates are the things in a scene that a sentence may mean. A segmenter proposes them."""

import hashlib
from collections.abc import Callable, MutableMapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from PIL import Image

from position3d_ros.calibration import Cuts
from position3d_ros.cloud.colour_terms import colour_shares
from position3d_ros.cloud.frames import PosedFrame
from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.cloud.rendering import restore_photograph
from position3d_ros.cloud.viewpoint import Viewpoint, find_viewpoint
from position3d_ros.geometry.boxes import Box
from position3d_ros.geometry.camera import pixel_grid
from position3d_ros.geometry.masks import Masks
from position3d_ros.geometry.voxels import group_mean, group_members
from position3d_ros.segmentation.layout import ROLES, Layout
from position3d_ros.segmentation.surface import Surface
from position3d_ros.stopwatch import Stopwatch

KEPT_KEYFRAMES = 16
_COLOUR_SAMPLES = 500
Source = TypeVar("Source", contravariant=True)
Value = TypeVar("Value")


class CloudView(NamedTuple):
    """This is a cloud that has passed `check`, with the place that it was seen from and its pictures."""

    cloud: PointCloud
    viewpoint: Viewpoint
    valid: np.ndarray  # the flat indices of the points that have depth

    @classmethod
    def of(cls, cloud: PointCloud, frames: Sequence[PosedFrame] = ()) -> "CloudView":
        return cls(cloud, find_viewpoint(cloud, frames), np.flatnonzero(cloud.valid()))

    def per_point(self, values: np.ndarray) -> np.ndarray:
        """Spread one index for each valid point over all the points [N], with -1 for the others."""
        spread = np.full(len(self.cloud), -1)
        spread[self.valid] = values
        return spread

    def photograph(self) -> tuple[Image.Image, np.ndarray | None] | None:
        """The camera's picture, and each point's flat pixel if that is not its own index."""
        if self.cloud.rgb is None:
            return None
        if self.viewpoint.has_picture:
            return Image.fromarray(self.cloud.rgb), None
        if self.viewpoint.frames:
            return None
        points = self.cloud.select(self.valid)
        grid = pixel_grid(self.viewpoint.relative(points.xyz))  # a camera's frame, less its pixels without depth
        if grid is None:
            return None
        photograph, pixels = restore_photograph(*grid, points.rgb_or_black()), np.zeros(len(self.cloud), np.int64)
        pixels[self.valid] = grid[0] * photograph.width + grid[1]
        return photograph, pixels


class View(NamedTuple):
    """This is a picture of a cloud, with the K points that it shows."""

    rgb: np.ndarray  # [H, W, 3], uint8
    depth: np.ndarray  # [h, w], metres; 0 or NaN for none
    points: np.ndarray  # [K], flat indices into the cloud
    places: np.ndarray  # [K, 2], across and down, each from 0 to 1
    depths: np.ndarray  # [K], metres
    frame: PosedFrame | None = None  # unless it is the cloud's own photograph
    rendered: bool = False

    def once(self, known: MutableMapping[bytes, Value], work: Callable[[], Value]) -> Value:
        """Do some work on this picture. That on a keyframe is kept in `known`, since a live map shows it many times."""
        if self.frame is None or self.rendered:
            return work()
        if (key := hashlib.blake2b(self.rgb.tobytes() + self.depth.tobytes()).digest()) not in known:
            known[key] = work()
        return known[key]


class Evidence(NamedTuple):
    """This is what several segmenters say of S candidates."""

    source: np.ndarray  # [S], the kind of segmenter that proposed each
    quality: np.ndarray  # [S], from 0 to 1: how sure the image segmenter is of it, or 0
    agreement: np.ndarray  # [S], its best IoU with a candidate of another segmenter


class ViewFrame(NamedTuple):
    """This is the frame in which "left" and "behind" are meant, given in the cloud's frame."""

    sensor: np.ndarray  # [3]; it differs from the origin if "left" is another's than the camera's
    origin: np.ndarray  # [3]
    axes: np.ndarray  # [3, 3]; the rows are right, ahead and up
    room: bool  # in a room, the viewer turns to whatever is meant


@dataclass(frozen=True, eq=False)
class Candidates:
    """These are S candidates, in the cloud's frame. They may overlap, and one may be a part of another."""

    kind: str  # of the scene: "tabletop", "room" or "boxes"; or "images" until an image segmenter's are merged
    frame: ViewFrame
    masks: Masks  # a detector's boxes have no points
    visible_boxes: list[Box]  # around what is seen
    boxes: list[Box]  # the same, reaching down to their supports
    colours: np.ndarray  # [S, 11], shares of the colour terms; zero if unknown
    roles: np.ndarray  # [S, 3], probabilities of ROLES
    affinity: np.ndarray  # [S, S], the probability that two are pieces of one thing
    remoteness: np.ndarray  # [S], the horizontal gap to the main support
    truncated: np.ndarray  # [S]: the edge of the view cuts it off
    parents: np.ndarray  # [S], the candidate that each is a part of, or -1
    salient: int  # how many come first and are weighed for any sentence; the others are small, far or among very many
    overlooked: int = 0  # objects that were left out, since there are too many
    added: int = 0  # how many come last, and are of other segmenters than the leading one
    evidence: Evidence | None = None
    wholeness: np.ndarray | None = None  # [S], if any were added: the logit that each is just one whole thing
    edge: np.ndarray | None = None  # [N]: the points that reach the edge of the view
    pictures: Sequence[View] = ()  # that an image segmenter has looked at
    view: CloudView | None = None  # that they were found in
    surface: Surface | None = None  # its valid points as voxels, for rendering
    labels: list[str] | None = None  # a detector's
    semantics: np.ndarray | None = None  # [S, 385], the room network's features in the text encoder's space

    def __len__(self) -> int:
        return len(self.masks)

    @property
    def leading(self) -> int:
        """How many come first and are the leading segmenter's. Those do not overlap."""
        return len(self) - self.added

    @property
    def is_object(self) -> np.ndarray:
        return is_object(self.roles)

    @cached_property
    def boxes_in_view(self) -> list[Box]:
        """These are the visible boxes in the view's frame."""
        _, origin, axes, _ = self.frame
        return [box.transformed(axes, -axes @ origin) for box in self.visible_boxes]

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.boxes_in_view, self.colours, self.roles, self.affinity, self.remoteness, self.frame.room)


class Segmenter(Protocol[Source]):
    """A segmenter proposes the candidates in one kind of scene. Its source is a CloudView, or a detector's boxes."""

    kind: str

    def segment(self, source: Source, cuts: Cuts, stopwatch: Stopwatch) -> Candidates: ...


def is_object(roles: np.ndarray) -> np.ndarray:
    return roles[:, ROLES.index("object")] > 0.5


def segment_colours(surface: Surface, voxel_segment: np.ndarray, count: int) -> np.ndarray:
    """The shares [S, 11] of the colour terms. A support has thousands of voxels, and a few hundred give its colours."""
    members = group_members(voxel_segment, count)
    kept = np.concatenate([voxels[:: 1 + len(voxels) // _COLOUR_SAMPLES] for voxels in members])
    return group_mean(colour_shares(surface.lab[kept]), voxel_segment[kept], count)
