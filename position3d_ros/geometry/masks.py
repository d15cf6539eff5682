"""Masks are sets of a cloud's points. They may overlap, as a mug and its handle do."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from position3d_ros.geometry.voxels import sort_by_group

_CONFLICT = 0.3  # the share of a mask that lies in another


@dataclass(frozen=True, eq=False)
class Masks:
    """S masks over N points. `masks[i]` gives one mask's ascending indices into the flattened cloud."""

    indices: np.ndarray  # those of all the masks, one after another
    starts: np.ndarray  # [S + 1], of each mask in `indices`
    labels: np.ndarray  # [N], each point's mask, or -1: by default the largest that holds it

    @classmethod
    def from_labels(cls, labels: np.ndarray, count: int) -> "Masks":
        """Make disjoint masks from each point's mask, or -1."""
        indices, ends = sort_by_group(labels.astype(np.int64, copy=False), count)
        return cls(indices, np.append(0, ends), labels)

    @classmethod
    def from_indices(cls, masks: Sequence[np.ndarray], point_count: int) -> "Masks":
        sizes, labels = np.array([len(mask) for mask in masks], np.int64), np.full(point_count, -1)
        for i in np.argsort(-sizes, kind="stable")[::-1]:
            labels[masks[i]] = i
        return cls(np.concatenate([np.zeros(0, np.int64), *masks]), np.append(0, sizes.cumsum()), labels)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, mask: int) -> np.ndarray:
        return self.indices[self.starts[mask] : self.starts[mask + 1]]

    @cached_property
    def sizes(self) -> np.ndarray:
        """How many points [S] each mask has."""
        return np.diff(self.starts)

    @cached_property
    def disjoint(self) -> bool:
        return bool(len(self.indices) == np.count_nonzero(self.labels >= 0))

    @cached_property
    def intersections(self) -> np.ndarray:
        """How many points [S, S] each pair of masks shares."""
        return self.shared_with(self)

    def shared_with(self, others: "Masks") -> np.ndarray:
        """How many points [S, T] each mask shares with each of the others."""
        return (self._matrix.astype(np.int32) @ others._matrix.astype(np.int32).T).toarray().astype(np.int64)

    @cached_property
    def shares(self) -> np.ndarray:
        """The share [S, S] of each row's mask that lies in each column's."""
        return self.intersections / self.sizes.clip(1)[:, None]

    @cached_property
    def ious(self) -> np.ndarray:
        return self.intersections / (self.sizes[:, None] + self.sizes - self.intersections).clip(1)

    @cached_property
    def conflicts(self) -> np.ndarray:
        """Which pairs [S, S] overlap too much to be two things."""
        return np.maximum(self.shares, self.shares.T) > _CONFLICT

    def distinct(self, order: np.ndarray) -> np.ndarray:
        """Those of these masks that are in conflict with no earlier one that is kept."""
        if self.disjoint:
            return order
        kept: list[int] = []
        for i in order.tolist():
            if not self.conflicts[i, kept].any():
                kept.append(i)
        return np.array(kept, np.int64)

    def covered(self, chosen: np.ndarray) -> np.ndarray:
        """Widen `chosen` [S] to the masks that lie much within one of those: its parts, and its other extents."""
        return chosen if self.disjoint else chosen | (self.shares[:, chosen] > _CONFLICT).any(1)

    def per_point(self, values: np.ndarray) -> np.ndarray:
        """Give each point [N] the greatest of the values [S] of the masks that hold it, and at least 0."""
        spread = np.zeros(len(self.labels), values.dtype)
        np.maximum.at(spread, self.indices, np.repeat(values, self.sizes))
        return spread

    def union(self, masks: np.ndarray) -> np.ndarray:
        """The ascending indices of the points that any of these masks holds."""
        if len(masks) == 1:
            return self[masks[0]].copy()
        return (np.sort if self.disjoint else np.unique)(self._matrix[masks].indices).astype(np.int64, copy=False)

    def overlapping(self, masks: np.ndarray, share: float) -> np.ndarray:
        """These masks, and any that has over `share` of the smaller one's points in common with one of them."""
        if self.disjoint:
            return masks
        shared = self.intersections[masks] > share * np.minimum(self.sizes[masks, None], self.sizes)
        return np.union1d(masks, np.flatnonzero(shared.any(0)))

    @cached_property
    def _matrix(self) -> csr_array:
        shape = (len(self), max(len(self.labels), 1))
        return csr_array((np.ones(len(self.indices), bool), self.indices, self.starts), shape)
