"""A site is the neighbourhood of a place, sorted into the cells of a level map, without the things that are lifted.

An outline is a convex footprint, given by how far it reaches along each of the site's directions [K]. The gap between
two outlines, and the room that one has inside another, are then differences.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft, ndimage
from scipy.spatial import KDTree

from position3d_ros.geometry.boxes import Box
from position3d_ros.models.result import GroundedObject
from position3d_ros.models.scene import Scene
from position3d_ros.placement.config import PlacementConfig

_ANGLES = np.linspace(0, 2 * np.pi, 16, endpoint=False)
_SAMPLES = 1000


@dataclass(frozen=True, eq=False)
class Samples:
    """These are N vertical spans of matter. A point is a span of no height, and a box has one span in each cell."""

    xy: np.ndarray  # [2, N]
    low: np.ndarray  # [N]
    high: np.ndarray  # [N]
    own: np.ndarray  # [N]: it is part of the place
    foreign: np.ndarray  # [N]: it is part of another object, and not of a support or a structure


class Site:
    """Its frame is that of the place's box, and its map [X, Y] goes `margin` metres beyond that box."""

    def __init__(
        self,
        scene: Scene,
        things: Sequence[GroundedObject],
        place: GroundedObject,
        margin: float,
        config: PlacementConfig,
    ) -> None:
        self.config, self.box, self.solid = config, place.box, scene.cloud is None
        self.top = float(place.box.size[2] / 2)
        self.sensor = self.local(scene.frame.sensor)
        self.lifted = [self._local_box(thing.box) for thing in things]
        self.height = float(things[0].box.size[2])

        reach = place.box.size[:2] / 2 + margin
        self.cell = max(config.cell, 2 * float(reach.max()) / config.max_cells, _spacing(scene, place))
        self._half = np.ceil(reach / self.cell).astype(int)
        self.shape = (2 * int(self._half[0]) + 1, 2 * int(self._half[1]) + 1)
        self.centres = self._grid(self._half)  # [2, X, Y]

        # Half of the directions follow the place's sides and half the thing's, so that both rectangles are exact.
        cos, sin, _ = self.lifted[0].rotation[:, 0]
        angles = np.append(_ANGLES, _ANGLES + np.arctan2(sin, cos))
        self.directions = np.column_stack([np.cos(angles), np.sin(angles)]).astype(np.float32)
        self.outline, _ = self._outline(scene, place, complete=False)
        self.footprint, self._offset = self._outline(scene, things[0], complete=not scene.frame.room)

        self.samples = self._of_boxes(scene, things, place) if self.solid else self._of_cloud(scene, things, place)
        self.cells = self.cells_of(self.samples.xy)

    def local(self, xyz: np.ndarray) -> np.ndarray:
        return (xyz - self.box.center) @ self.box.rotation

    def cells_of(self, xy: np.ndarray) -> np.ndarray:
        """The flat index of the cell nearest to each position [2, N]."""
        x, y = (np.rint(xy[i] / self.cell).astype(np.int32) + np.int32(self._half[i]) for i in range(2))
        return x.clip(0, self.shape[0] - 1) * self.shape[1] + y.clip(0, self.shape[1] - 1)

    def marked(self, cells: np.ndarray) -> np.ndarray:
        mask = np.zeros(self.shape, bool)
        mask.ravel()[cells] = True
        return mask

    def highest(self, chosen: np.ndarray) -> np.ndarray:
        """The height map [X, Y] of the chosen samples [N], which is -inf where there is none."""
        heights = np.full(self.shape, -np.inf, self.samples.high.dtype)
        np.maximum.at(heights.ravel(), self.cells[chosen], self.samples.high[chosen])
        return heights

    def closed(self, mask: np.ndarray) -> np.ndarray:
        """The mask without its small holes."""
        size = 2 * self.config.hole + 1
        return ndimage.minimum_filter(ndimage.maximum_filter(mask, size), size, mode="constant")

    def beyond(self, outline: np.ndarray, xy: np.ndarray | None = None) -> np.ndarray:
        """How far positions [2, ...], by default the cells, lie outside an outline. It is negative inside."""
        xy = self.centres if xy is None else xy
        along = self.directions @ xy.reshape(2, -1)
        along -= outline[:, None].astype(along.dtype)
        return along.max(0).reshape(xy.shape[1:])

    def under(self, box: Box) -> np.ndarray:
        """The cells that a box in the site's frame covers."""
        along = box.rotation[:2, :2].T @ (self.centres.reshape(2, -1) - box.center[:2, None])
        return (np.abs(along) <= (box.size[:2, None] + self.cell) / 2).all(0).reshape(self.shape)

    def avoids(self, mask: np.ndarray, outline: np.ndarray) -> np.ndarray:
        """The cells at which a symmetric outline stays on the map and covers none of the mask."""
        half = np.ceil(outline[[0, len(_ANGLES) // 4]] / self.cell + 0.5).astype(int)
        kernel = self.beyond(outline, self._grid(half)) <= self.cell / 2
        padded = np.pad(mask, half[:, None], constant_values=True)
        size = [fft.next_fast_len(length, real=True) for length in padded.shape]
        first, second = (fft.rfft2(image.astype(np.float32), size) for image in (padded, kernel))
        return fft.irfft2(first * second, size)[2 * half[0] : padded.shape[0], 2 * half[1] : padded.shape[1]] < 0.5

    def crowding(self, allowed: np.ndarray) -> np.ndarray:
        """A cost [X, Y] in metres, which is least where there is room to spare, and then near the place's middle."""
        room = ndimage.distance_transform_edt(np.pad(allowed, 1), self.cell)[1:-1, 1:-1]
        return 0.1 * self.radii - np.minimum(room, self.config.elbow_room)

    @cached_property
    def radii(self) -> np.ndarray:
        """How far each cell is from the place's middle."""
        return np.hypot(*self.centres)

    def best(self, allowed: np.ndarray, cost: np.ndarray, heights: np.ndarray) -> np.ndarray | None:
        """Where the base of the thing's box is, in the cloud's frame, with its footprint on the cheapest cell."""
        if not allowed.any():
            return None
        x, y = np.unravel_index(np.where(allowed, cost, np.inf).argmin(), self.shape)
        return self.box.center + self.box.rotation @ np.append(self.centres[:, x, y] - self._offset, heights[x, y])

    def _grid(self, half: np.ndarray) -> np.ndarray:
        return (np.mgrid[-half[0] : half[0] + 1, -half[1] : half[1] + 1] * self.cell).astype(np.float32)

    def _local_box(self, box: Box) -> Box:
        return Box(self.local(box.center), box.size, self.box.rotation.T @ box.rotation)

    def _outline(self, scene: Scene, thing: GroundedObject, complete: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return a symmetric outline, whose hidden side mirrors the one that is seen, and its middle [2].

        The middle is given from that of the thing's box, which it leaves only if the hidden back is to be `complete`.
        """
        box = self._local_box(thing.box)
        outline = np.abs(self.directions @ box.rotation[:2, :2]) @ box.size[:2] / 2
        if scene.cloud is None:
            return outline, np.zeros(2)
        xyz = self.local(scene.cloud.xyz.reshape(-1, 3)[thinned(thing.indices)]) - box.center
        xyz = xyz[(np.abs(xyz @ box.rotation) <= box.size / 2 + self.config.roughness).all(1)]
        if len(xyz) == 0:
            return outline, np.zeros(2)
        offset = _hidden_back(xyz, self.sensor - box.center, self.config) / 2 if complete else np.zeros(2)
        reach = np.abs(self.directions @ (xyz[:, :2] - offset).T).max(1)
        return np.minimum(outline + np.abs(self.directions @ offset), reach), offset

    def _of_cloud(self, scene: Scene, things: Sequence[GroundedObject], place: GroundedObject) -> Samples:
        cloud = scene.cloud
        assert cloud is not None
        step = int(np.ceil(np.sqrt(len(cloud) / self.config.max_pixels))) if len(cloud.shape) == 2 else 1
        pixels = (slice(None, None, step),) * len(cloud.shape)
        own, kept = np.zeros(len(cloud), bool), cloud.valid()
        own[place.indices] = True
        for thing in things:
            kept[thing.indices] = False
        own, kept, tokens = (values.reshape(cloud.shape)[pixels].ravel() for values in (own, kept, scene.point_tokens))

        # The offset is taken before the rotation, so that single precision is enough far from the cloud's origin.
        origin = self.box.center.astype(cloud.xyz.dtype)
        with np.errstate(invalid="ignore", over="ignore"):
            offsets = np.array([cloud.xyz[pixels][..., i] - origin[i] for i in range(3)], np.float32).reshape(3, -1)
            xyz = self.box.rotation.T.astype(np.float32) @ offsets + self.local(origin).astype(np.float32)[:, None]
        kept &= (np.abs(xyz[0]) < self._half[0] * self.cell) & (np.abs(xyz[1]) < self._half[1] * self.cell)
        loose = np.flatnonzero(kept & (tokens < 0))
        for box in self.lifted:
            along = np.abs((xyz[:, loose].T - box.center) @ box.rotation)
            kept[loose[(along < box.size / 2 + self.config.stray_reach).all(1)]] = False
        xyz, own = xyz.compress(kept, 1), own[kept]
        return Samples(xyz[:2], xyz[2], xyz[2], own, np.append(scene.is_object, False)[tokens[kept]] & ~own)

    def _of_boxes(self, scene: Scene, things: Sequence[GroundedObject], place: GroundedObject) -> Samples:
        """If no box is beneath the place, a boundless sheet at its bottom stands in for the support."""
        spans, carried, middle = [], False, tuple(self._half)
        for i in sorted(set(range(scene.token_count)) - {i for thing in things for i in thing.tokens}):
            box = self._local_box(scene.box(np.array([i]), np.zeros((0, 3))))
            low, high = box.center[2] - box.size[2] / 2, box.center[2] + box.size[2] / 2
            if (np.abs(box.center[:2]) < self._half * self.cell + box.size[:2].sum() / 2).all():
                covered = self.under(box)
                spans.append((covered, low, high, i in place.tokens, i not in place.tokens and scene.is_object[i]))
                carried |= i not in place.tokens and covered[middle] and abs(high + self.top) < self.config.contact
        if not carried:
            spans.append((np.ones(self.shape, bool), -self.top, -self.top, False, False))
        masks, *values = zip(*spans, strict=True)
        counts = [mask.sum() for mask in masks]
        return Samples(np.hstack([self.centres[:, mask] for mask in masks]), *(np.repeat(v, counts) for v in values))


def thinned(values: np.ndarray) -> np.ndarray:
    return values[:: 1 + len(values) // _SAMPLES]


def _hidden_back(xyz: np.ndarray, sensor: np.ndarray, config: PlacementConfig) -> np.ndarray:
    """How far [2] the thing with the points [N, 3] may go on behind them.

    One view shows half of a ball or a bottle. Unless a flat top shows its depth, a thing is taken to be as deep as it
    is wide or tall, whichever is less; but if it is seen from above, at most twice as deep as it seems.
    """
    distance = max(float(np.hypot(*sensor[:2])), config.cell)
    away = -sensor[:2] / distance
    along = np.array([xyz[:, :2] @ [away[1], -away[0]], xyz[:, :2] @ away, xyz[:, 2]])
    width, depth, height = np.ptp(along, axis=1)
    top, likely = np.quantile(along[2], 0.98), min(width, height)
    if sensor[2] - top > distance * np.tan(np.radians(config.min_elevation)):
        band, size = along[:2, along[2] > top - config.rim], np.array([width, depth])
        spans = (np.ptp(band, axis=1) > config.flat_top * size).all()
        filled = (np.abs(band.T - along[:2].min(1) - size / 2) < size / 5).all(1).any()
        likely = depth if spans and filled else min(likely, 2 * depth)
    return away * max(likely - depth, 0.0)


def _spacing(scene: Scene, place: GroundedObject) -> float:
    """The distance between the place's points. On a surface, it falls with the root of their number."""
    if scene.cloud is None or len(place.indices) < 4:
        return 0.0
    chosen = np.random.default_rng(0).choice(place.indices, min(len(place.indices), _SAMPLES), replace=False)
    xyz = scene.cloud.xyz.reshape(-1, 3)[chosen]
    third = np.median(KDTree(xyz, balanced_tree=False).query(xyz[:100], [4])[0])
    return float(third * np.sqrt(len(chosen) / len(place.indices)))
