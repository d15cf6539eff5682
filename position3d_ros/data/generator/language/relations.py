"""Spatial relations in a layout are judged YES, NO, or UNCLEAR where people would disagree.

No sentence rests on UNCLEAR.
"""

from functools import cached_property

import numpy as np

from position3d_ros.cloud.colour_terms import LIGHTNESS
from position3d_ros.data.dataset import Instance
from position3d_ros.geometry.neighbours import unit
from position3d_ros.segmentation.layout import Layout, rightwards

YES, UNCLEAR, NO = 1, 0, -1
_MARGIN = 0.025  # m on a table; a smaller difference is a tie
_ROOM = 4.5  # times a table's lengths
_RATIO_MARGIN = 0.17  # the same for the logarithm of a size
SIDES = ("left", "right", "near", "far")


def verdict_of(yes: np.ndarray, no: np.ndarray) -> np.ndarray:
    return (yes.astype(np.int8) - (no & ~yes)).astype(np.int8)


def _pair_verdict(yes: np.ndarray, no: np.ndarray) -> np.ndarray:
    verdict = verdict_of(yes, no)
    np.fill_diagonal(verdict, NO)
    return verdict


class SpatialFacts:
    """This holds the relations within a layout, whose rows are `instances`. `verdicts` are by [thing, anchor]."""

    def __init__(self, layout: Layout, instances: list[Instance]) -> None:
        self.layout, self.instances, self.unit = layout, instances, _ROOM if layout.room else 1
        self.margin = _MARGIN * self.unit
        self.offset = offset = layout.centres[:, None] - layout.centres
        reach, z = (layout.extents[:, None] + layout.extents) / 2, offset[..., 2]
        self.distance = np.linalg.norm(offset, axis=-1)
        self.gap = np.linalg.norm((np.abs(offset) - 0.85 * reach).clip(0), axis=-1)
        on = np.array([thing.rests_on for thing in instances])[:, None] == np.arange(len(instances))
        inside = on & np.array([thing.inside for thing in instances])[:, None]
        stacked = on | on.T
        aside = np.maximum(*(np.abs(offset) - 0.8 * reach).transpose(2, 0, 1)[:2])
        not_over = ~on & ((z < 0) | (aside > 0.3 * layout.room))
        over = on | ((aside < 0.1 * layout.room) & (z > 0.6 * reach[..., 2]))
        self._beside = (np.hypot(offset[..., 0], offset[..., 1]) > 0.45 * reach[..., :2].mean(-1)) & ~stacked

        if layout.room:  # the viewer turns to the anchor, or steps in front of it
            sides = _agreed(self.sides(unit(layout.centres[:, :2])), self.sides(layout.facings))
            sides = {name: np.minimum(verdict, self.gap < 1.5) for name, verdict in sides.items()}
        else:
            sides, turn = self.sides(np.array([0.0, 1])), layout.azimuths[:, None] - layout.azimuths
            sides["left"], sides["right"] = np.minimum(sides["left"], turn < 0), np.minimum(sides["right"], turn > 0)
        self.verdicts = sides | {
            "near": _pair_verdict((self.gap < 0.11 * self.unit) & ~stacked, self.gap > 0.22 * self.unit),
            "far": _pair_verdict(self.gap > 0.3 * self.unit, self.gap < 0.15 * self.unit),
            "on": _pair_verdict(on & ~inside, not_over),
            "under": _pair_verdict((over & ~inside).T, not_over.T),
            "above": _pair_verdict(over & ~inside, not_over),
            "carries": _pair_verdict((on & ~inside).T, not_over.T),
            "inside": _pair_verdict(inside, not_over),
            "holds": _pair_verdict(inside.T, not_over.T),
        }
        if layout.room:
            alike, walled = layout.facings @ layout.facings.T, layout.wall_gaps.min(1) < 0.45
            both = walled[:, None] & walled
            across = np.abs(rightwards(offset[..., :2], layout.facings)) < 0.45 * self.distance
            self.verdicts["same wall"] = _pair_verdict(both & (alike > 0.75), alike < 0.3)
            self.verdicts["opposite"] = _pair_verdict((alike < -0.6) & across & (self.gap > 0.7), alike > -0.1)

    def sides(self, gaze: np.ndarray) -> dict[str, np.ndarray]:
        """Return the verdicts for someone who looks along `gaze` [2], or along each anchor's own [S, 2]."""
        x, y = rightwards(self.offset[..., :2], gaze), (self.offset[..., :2] * gaze).sum(-1)

        def towards(along: np.ndarray, across: np.ndarray) -> np.ndarray:
            yes = (along > self.margin) & (along > 0.6 * np.abs(across)) & self._beside
            return _pair_verdict(yes, along < 0.1 * np.abs(across))

        return {"left": towards(-x, y), "right": towards(x, y), "front": towards(-y, x), "behind": towards(y, x)}

    @cached_property
    def scales(self) -> dict[str, np.ndarray]:
        """Each row is one way to measure, in margins; a rank is clear when all ways agree."""
        layout, margin = self.layout, self.margin
        centres, sizes = layout.centres, layout.sizes.clip(0.005 * self.unit)
        sideways = np.stack([centres[:, 0], layout.azimuths * np.median(np.linalg.norm(centres, axis=1))]) / margin
        depth = np.stack([centres[:, 1], np.hypot(*centres[:, :2].T)])[int(layout.room) :] / margin
        height = np.stack([centres[:, 2], centres[:, 2] - sizes[:, 2] / 2]) / (0.6 * margin)
        ratio = _RATIO_MARGIN * (0.7 if layout.room else 1)
        tall, long = np.log([sizes[:, 2]]) / ratio, np.log([sizes.max(1)]) / ratio
        big = np.log([sizes.prod(1), np.sort(sizes)[:, 1:].prod(1)]) / (1.7 * ratio)
        light = (layout.colours @ LIGHTNESS)[None] / 14
        scales = {
            "left": sideways, "right": -sideways, "near": depth, "far": -depth, "bottom": height, "top": -height,
            "short": tall, "tall": -tall, "small": big, "big": -big, "long": -long, "dark": light, "light": -light,
            "wide": -np.log([sizes[:, 0]]) / ratio, "narrow": np.log([sizes[:, 0]]) / ratio,
        }  # fmt: skip
        for row, ahead in (("front", 1), ("back", -1)):
            for side, across in (("left", 1), ("right", -1)):
                weights = np.array([[across, 0.6 * ahead], [0.6 * across, ahead]])
                scales[f"{row} {side}"] = weights @ centres[:, :2].T / (1.5 * margin)
        return scales

    def seen_along(self, gaze: np.ndarray) -> dict[str, np.ndarray]:
        """Return the scales of SIDES for someone who looks along `gaze` [2]."""
        places = self.layout.centres[None, :, :2] / self.margin
        x, y = rightwards(places, gaze), places @ gaze
        return dict(zip(SIDES, (x, -x, y, -y), strict=True))

    def gaze_at(self, things: list[int]) -> np.ndarray | None:
        """Return the direction in which one faces these things, or None if they stand all around."""
        mean = self.layout.facings[things].mean(0) if things else np.zeros(2)
        return unit(mean) if np.hypot(*mean) > 0.72 else None

    def row(self, things: list[int], front: bool) -> list[int]:
        """Return the front or the back one of the two rows that `things` stand in, or nothing if there are none."""
        ordered = sorted(things, key=lambda i: self.layout.centres[i, 1])
        gaps = np.diff(self.layout.centres[ordered, 1])
        if self.layout.room or len(things) < 4 or gaps.max() < max(3 * self.margin, 0.35 * gaps.sum()):
            return []
        return ordered[: gaps.argmax() + 1] if front else ordered[gaps.argmax() + 1 :]

    def ranked(self, things: list[int], scale: str, rank: int = 1) -> int | None:
        """Return which of `things` is the rank-th on a scale of EXTREMES, or None on a tie."""
        if scale == "middle":
            return self._middle(things)
        if not self.layout.room or not scale.endswith(("left", "right")):
            return ranked(things, self.scales[scale], rank)
        gaze = self.gaze_at(things)
        return None if gaze is None or " " in scale else ranked(things, self.seen_along(gaze)[scale], rank)

    def along_row(self, things: list[int]) -> np.ndarray:
        """Return a measure [1, S] along the line that the things are spread over."""
        places = self.layout.centres[:, :2] - self.layout.centres[things, :2].mean(0)
        return (places @ np.linalg.eigh(places[things].T @ places[things])[1][:, 1])[None] / self.margin

    def _middle(self, things: list[int]) -> int | None:
        return ranked(things, self.along_row(things), len(things) // 2 + 1) if len(things) in (3, 5) else None

    def distances(self, anchors: list[int]) -> np.ndarray:
        """Return two measures [2, S] of the distance to the nearest anchor other than the thing itself."""
        itself = 99 * (self.distance[:, anchors] == 0)
        distance, gap = (values[:, anchors] + itself for values in (self.distance, self.gap))
        return np.stack([distance.min(1), (distance + gap).min(1)]) / (1.3 * self.margin)

    def between(self, first: int, second: int) -> np.ndarray:
        """Return, for each thing, the verdict on whether it is between the two anchors."""
        start, end = self.layout.centres[[first, second], :2]
        span, offset = end - start, self.layout.centres[:, :2] - start
        squared = span @ span + 1e-9
        along, aside = offset @ span / squared, np.abs(offset @ [-span[1], span[0]]) / squared
        yes = (np.abs(along - 0.5) < 0.33) & (aside < 0.27) & (squared > 0.01 * self.unit**2)
        verdict = verdict_of(yes, (np.abs(along - 0.5) > 0.5) | (aside > 0.5))
        low, high = np.sort(self.layout.centres[[first, second], 2])
        if squared < 0.003 and high - low > 0.06:  # in a stack
            level = self.layout.centres[:, 2]
            verdict = np.where((np.hypot(*offset.T) < 0.06) & (low < level) & (level < high), YES, NO)
        verdict[[first, second]] = NO
        return verdict

    def pose(self, name: str) -> np.ndarray:
        """Return, for each thing, the verdict on "lying" or "standing"."""
        slender = self.layout.sizes[:, 2] / self.layout.sizes[:, 0].clip(0.005)
        verdict = verdict_of(slender > 1.15, slender < 0.65)
        return verdict if name == "standing" else -verdict

    @cached_property
    def places(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Return, for each of a room's PLACES, each thing's verdict and a measure [1, S] of its distance from there."""
        layout = self.layout
        gaps = np.minimum(layout.wall_gaps[:, :2], layout.wall_gaps[:, 2:])
        wall, corner = gaps.min(1), np.hypot(*gaps.T)
        middle = np.linalg.norm((layout.centres - layout.outline.mean(0))[:, :2], axis=1)
        radius = np.ptp(layout.outline, axis=0)[:2].mean() / 2
        lift = layout.centres[:, 2] - layout.sizes[:, 2] / 2 - layout.outline[0, 2]
        hung = np.array([self.instances[thing.rests_on].name == "wall" for thing in self.instances])
        measures = {
            "corner": (corner < 0.55, corner > 1, corner),
            "wall": (wall < 0.3, wall > 0.6, wall),
            "middle": ((middle < 0.45 * radius) & (wall > 0.5), (middle > 0.7 * radius) | (wall < 0.25), middle),
            "hung": (hung & (lift > 0.3), (lift < 0.2) | (wall > 0.6), -lift),
            "floor": (lift < 0.2, lift > 0.45, lift),
        }
        return {name: (verdict_of(yes, no), far[None] / (2 * self.margin)) for name, (yes, no, far) in measures.items()}


def _agreed(first: dict[str, np.ndarray], second: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name: verdict * (verdict == second[name]) for name, verdict in first.items()}


def ranked(things: list[int], measures: np.ndarray, rank: int = 1) -> int | None:
    """Return which of `things` is the rank-th by all `measures` [ways, S], with a margin to spare."""
    if rank > len(things):
        return None
    values = measures[:, things]
    chosen = int(np.argsort(values[0])[rank - 1])
    lead = values - values[:, [chosen]]
    clear = ((lead > 1).all(0) | (lead < -1).all(0)).sum() == len(things) - 1
    return things[chosen] if clear else None
