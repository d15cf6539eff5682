"""A scene's candidates, which may overlap, are compared with labelled points here."""

import numpy as np
from scipy.sparse import csr_array

from position3d_ros.evaluation.error_causes import best_tokens
from position3d_ros.geometry.masks import Masks

_HELD = 0.5  # a candidate holds another if it has over this share of the other's points
_DUPLICATE_IOU = 0.75


class Overlaps:
    """This compares `masks` with targets, each a flat boolean mask [N]. A point counts `weight` [N] times."""

    def __init__(self, masks: Masks, weight: np.ndarray) -> None:
        self._masks, self._weight = masks, weight
        by_token = csr_array(
            (weight[masks.indices].astype(np.float64), masks.indices, masks.starts), (len(masks), len(weight))
        )
        self._sizes, self._by_point = by_token.sum(1), by_token.T.tocsr()

    def best_iou(self, truth: np.ndarray) -> float:
        """Return the IoU of the one candidate that fits the target best."""
        return float(self._ious(self._shared(np.flatnonzero(truth)), self._weight[truth].sum()).max(initial=0))

    def best_tokens(self, truth: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the tokens that stand for the target, and the best IoU that a union of tokens reaches.

        The IoU is exact for disjoint tokens. For others it is that of a greedy search, or of the best single token.
        """
        inside, total = self._shared(np.flatnonzero(truth)), float(self._weight[truth].sum())
        if self._masks.disjoint or not inside.any():
            return best_tokens(inside, self._sizes, total)
        ious = self._ious(inside, total)
        tokens, iou = self._grow_union(truth, inside, total)
        if ious.max() >= iou:
            tokens, iou = ious.argmax(keepdims=True), float(ious.max())
        return self._wholes(tokens, ious), iou

    def _shared(self, points: np.ndarray) -> np.ndarray:
        """The weight [S] that each token has among these points."""
        return self._by_point[points].T @ np.ones(len(points))

    def _ious(self, inside: np.ndarray, total: float) -> np.ndarray:
        return inside / (self._sizes + total - inside).clip(1)

    def _grow_union(self, truth: np.ndarray, inside: np.ndarray, total: float) -> tuple[np.ndarray, float]:
        """Add the token whose new points lie most purely in the target, for as long as that raises the IoU."""
        inside, outside = inside.copy(), self._sizes - inside  # of the points that are not yet covered
        tokens: list[int] = []
        covered, shared, union = np.zeros(len(truth), bool), 0.0, total
        while True:
            token = int(np.argmax(inside / (inside + outside).clip(1)))
            if inside[token] * union <= outside[token] * shared:
                return np.array(tokens, np.int64), shared / union
            tokens.append(token)
            shared, union = shared + float(inside[token]), union + float(outside[token])
            new = self._masks[token][~covered[self._masks[token]]]
            covered[new] = True
            inside -= self._shared(new[truth[new]])
            outside -= self._shared(new[~truth[new]])

    def _wholes(self, tokens: np.ndarray, ious: np.ndarray) -> np.ndarray:
        """Replace each token by the best-fitting one that holds it, and add the duplicates of those.

        So a mug's handle does not stand for the mug, and choosing it is an error of choice.
        """
        sizes, shared = self._masks.sizes, self._masks.intersections
        wholes = np.where(shared[tokens] > _HELD * sizes[tokens, None], ious, -1).argmax(1)
        alike = shared[wholes] >= _DUPLICATE_IOU * (sizes[wholes, None] + sizes - shared[wholes])
        return np.flatnonzero(alike.any(0))
