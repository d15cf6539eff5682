"""What is true of a layout. A verdict is YES, NO, or UNCLEAR where people would disagree; no sentence rests on that."""

import numpy as np

from position3d_ros.data.dataset import Instance
from position3d_ros.scene.layout import Layout

YES, UNCLEAR, NO = 1, 0, -1
_MARGIN = 0.025  # m; a smaller difference is a tie
_RATIO_MARGIN = 0.17  # the same for the logarithm of a size


def _verdict(yes: np.ndarray, no: np.ndarray) -> np.ndarray:
    verdict = np.where(yes, YES, np.where(no, NO, UNCLEAR))
    np.fill_diagonal(verdict, NO)
    return verdict


class Facts:
    """Relations between the things of a layout, whose rows are `instances`."""

    def __init__(self, layout: Layout, instances: list[Instance]) -> None:
        self.layout = layout
        offset = layout.centres[:, None] - layout.centres  # [thing, anchor]
        x, y, z = offset.transpose(2, 0, 1)
        reach = (layout.extents[:, None] + layout.extents) / 2
        self.distance = np.linalg.norm(offset, axis=-1)
        self.gap = np.linalg.norm((np.abs(offset) - 0.85 * reach).clip(0), axis=-1)
        turn = layout.azimuths[:, None] - layout.azimuths
        apart = np.hypot(x, y) > 0.45 * reach[..., :2].mean(-1)

        on = np.array([[thing.rests_on == other for other in range(len(instances))] for thing in instances])
        inside = on & np.array([thing.inside for thing in instances])[:, None]
        stacked = on | on.T
        not_over = ~on & ((z < 0) | (np.abs(offset) > 0.8 * reach)[..., :2].any(-1))

        def towards(along: np.ndarray, across: np.ndarray, agrees: np.ndarray | bool = True) -> np.ndarray:
            yes = (along > _MARGIN) & (along > 0.6 * np.abs(across)) & apart & ~stacked & agrees
            return _verdict(yes, along < 0.1 * np.abs(across))

        self.verdicts = {
            "left": towards(-x, y, turn < 0),
            "right": towards(x, y, turn > 0),
            "front": towards(-y, x),
            "behind": towards(y, x),
            "near": _verdict((self.gap < 0.11) & ~stacked, self.gap > 0.22),
            "far": _verdict(self.gap > 0.3, self.gap < 0.15),
            "on": _verdict(on & ~inside, not_over),
            "under": _verdict((on & ~inside).T, not_over.T),
            "inside": _verdict(inside, not_over),
            "holds": _verdict(inside.T, not_over.T),
        }
        centres, sizes = layout.centres, layout.sizes.clip(0.005)
        sideways = np.stack([centres[:, 0], layout.azimuths * np.median(np.linalg.norm(centres, axis=1))]) / _MARGIN
        depth = np.stack([centres[:, 1], np.hypot(*centres[:, :2].T)]) / _MARGIN
        height = np.stack([centres[:, 2], centres[:, 2] - sizes[:, 2] / 2]) / (0.6 * _MARGIN)
        tall, long = np.log([sizes[:, 2]]) / _RATIO_MARGIN, np.log([sizes.max(1)]) / _RATIO_MARGIN
        big = np.log([sizes.prod(1), np.sort(sizes)[:, 1:].prod(1)]) / (1.7 * _RATIO_MARGIN)
        # Each row is one way to measure, in margins; a rank is clear when all ways agree.
        self.scales = {
            "left": sideways,
            "right": -sideways,
            "near": depth,
            "far": -depth,
            "bottom": height,
            "top": -height,
            "short": tall,
            "tall": -tall,
            "small": big,
            "big": -big,
            "long": -long,
        }

        for row, ahead in (("front", 1), ("back", -1)):
            for side, across in (("left", 1), ("right", -1)):
                weights = np.array([[across, 0.6 * ahead], [0.6 * across, ahead]])
                self.scales[f"{row} {side}"] = weights @ centres[:, :2].T / (1.5 * _MARGIN)

    def row(self, things: list[int], front: bool) -> list[int]:
        """The front or the back one of the two rows that `things` stand in; empty if they stand in none."""
        ordered = sorted(things, key=lambda i: self.layout.centres[i, 1])
        gaps = np.diff(self.layout.centres[ordered, 1])
        if len(things) < 4 or gaps.max() < max(3 * _MARGIN, 0.35 * gaps.sum()):
            return []
        return ordered[: gaps.argmax() + 1] if front else ordered[gaps.argmax() + 1 :]

    def ranked(self, things: list[int], scale: str, rank: int = 1) -> int | None:
        """Which of `things` is the rank-th on a scale of EXTREMES; None on a tie."""
        if scale == "middle":
            return self.ranked(things, "left", len(things) // 2 + 1) if len(things) in (3, 5) else None
        return _ranked(things, self.scales[scale], rank)

    def by_distance(self, things: list[int], anchor: int, closest: bool) -> int | None:
        measures = np.stack([self.distance[:, anchor], self.distance[:, anchor] + self.gap[:, anchor]]) / (
            1.3 * _MARGIN
        )
        return _ranked(things, measures if closest else -measures, 1)

    def between(self, first: int, second: int) -> np.ndarray:
        """A verdict for each thing."""
        start, end = self.layout.centres[[first, second], :2]
        span, offset = end - start, self.layout.centres[:, :2] - start
        squared = span @ span + 1e-9
        along, aside = offset @ span / squared, np.abs(offset @ [-span[1], span[0]]) / squared
        yes = (np.abs(along - 0.5) < 0.33) & (aside < 0.27) & (squared > 0.01)
        verdict = np.where(yes, YES, np.where((np.abs(along - 0.5) > 0.5) | (aside > 0.5), NO, UNCLEAR))
        low, high = np.sort(self.layout.centres[[first, second], 2])
        if squared < 0.003 and high - low > 0.06:  # in a stack
            level = self.layout.centres[:, 2]
            verdict = np.where((np.hypot(*offset.T) < 0.06) & (low < level) & (level < high), YES, NO)
        verdict[[first, second]] = NO
        return verdict

    def pose(self, name: str) -> np.ndarray:
        """A verdict for each thing on "lying" or "standing"."""
        slender = self.layout.sizes[:, 2] / self.layout.sizes[:, 0].clip(0.005)
        verdict = np.where(slender > 1.15, YES, np.where(slender < 0.65, NO, UNCLEAR))
        return verdict if name == "standing" else -verdict


def _ranked(things: list[int], measures: np.ndarray, rank: int) -> int | None:
    if rank > len(things):
        return None
    values = measures[:, things]
    chosen = int(np.argsort(values[0])[rank - 1])
    lead = values - values[:, [chosen]]
    clear = ((lead > 1).all(0) | (lead < -1).all(0)).sum() == len(things) - 1
    return things[chosen] if clear else None
