"""The scale check notices depth that is not in metres, by things that are far too large for what they are.

A thing that is too small proves nothing, since it may be a toy.
"""

import numpy as np

from position3d_ros.appearance.lengths import LENGTHS
from position3d_ros.appearance.matching import CropMatcher

_SLACK = 1.5  # times a large one's length, which a rough segment may reach
# A scene is doubted if it has this many oversized things, in expectation, and this many times its ordinary ones.
_LEAST_OVERSIZED, _MAJORITY = 1.3, 1.7
_FULL_WEIGHT = 0.4  # m; a shorter thing counts by its area, since an enlarged thing breaks into scraps of ordinary size
_ADVICE = "so the scale is probably wrong: set depth_scale or cloud_scale (--depth-scale or --scale)"


class ScaleCheck:
    """`nouns` name the rows of the reference that `crops` was given.

    `lengths` [V] are of the things in the crops. Only those under the mask `judged` speak for the scene as a whole.
    """

    def __init__(self, nouns: list[str], crops: CropMatcher, lengths: np.ndarray, judged: np.ndarray) -> None:
        self._crops, self._limits = crops, np.array([LENGTHS.get(noun, np.inf) for noun in nouns])
        lengths = lengths[judged, None]
        weights = np.minimum(lengths, _FULL_WEIGHT) ** 2
        shares = crops.noun_shares()[judged] * weights * len(weights) / (weights.sum() + 1e-9)
        oversized = shares[lengths > _SLACK * self._limits].sum()
        ordinary = shares[(lengths <= self._limits) & np.isfinite(self._limits)].sum()
        self.misscaled = oversized > max(_MAJORITY * ordinary, _LEAST_OVERSIZED)

    def doubt(self, phrase: str, length: float) -> str:
        """Why a thing of this length, which `phrase` names, must not be acted on; empty if nothing is amiss."""
        if self.misscaled:
            return f"most things in view are far too large for what they look like, {_ADVICE}"
        last = phrase.lower().rpartition(" ")[2]
        usual = LENGTHS.get(last) or LENGTHS.get(last.removesuffix("s"), np.inf)
        # The last word alone would take a garbage can for a can.
        if length > _SLACK * usual and length > _SLACK * self._limits[self._crops.nearest_noun(phrase)]:
            return f"what fits {phrase[:60]!r} best is {length:.2f} m long, {_ADVICE}"
        return ""
