"""A voxel signature is a cloud thinned to coloured cells, which shows quickly where another cloud differs from it."""

from itertools import product
from typing import NamedTuple

import numpy as np

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.compiled import kernel
from position3d_ros.geometry.hashing import number_keys, slot_of
from position3d_ros.geometry.visibility import COLOUR_TOLERANCE
from position3d_ros.geometry.voxels import quantise_scale

# Cells are of one size near the sensor. Farther off they grow along its rays with the square of the range, as its
# error does, and much less across them, so that a far thing's outline still shows when it moves.
_CELL, _NEAR = 0.004, 0.7  # m
_BITS = 16  # of a key, for each axis
_DENSE, _MAX_SAMPLES = 150_000, 1_000_000  # points; of a denser cloud, every third is enough
_PATCH, _PATCH_CELLS = 6, 8  # noise is scattered, but a real change fills so many cells of a cube with this edge
_TRAIL_CELLS = 2  # and at its rim, so many
# Over many cells noise averages out, so a far smaller change of colour shows than in one.
_BRIGHTER, _TINTED = 8.0, 4.0  # of 255: the change in the mean of the channels, and in one channel beyond that
_STANDARD_ERRORS, _LEAST_CELLS = 4.0, 12
_AROUND = np.array(list(product((-1, 0, 1), repeat=3))) @ [1, 1 << _BITS, 1 << 2 * _BITS]


class Side(NamedTuple):
    """The cells of one cloud, as another cloud shows them. Points are flat indices."""

    points: np.ndarray  # [V], one of each cell's
    twins: np.ndarray  # [V], one of the other's that is alike in place and colour; -1 if the cell is odd
    weights: np.ndarray  # [V]; less than 1 for a cell with fewer points than most, as those of flying pixels have
    changed: np.ndarray  # [V]: it is odd, and not by noise

    @property
    def share(self) -> float:
        return float(self.weights[self.twins < 0].sum() / (self.weights.sum() + 1e-9))


class Difference(NamedTuple):
    old: Side
    new: Side

    @property
    def real(self) -> bool:
        """Something has come, gone, moved or changed colour."""
        return bool(self.old.changed.any() or self.new.changed.any())

    @property
    def share(self) -> float:
        """Of either cloud's surface, noise included."""
        return max(self.old.share, self.new.share)


class _Cells(NamedTuple):
    keys: np.ndarray
    table: np.ndarray
    colours: np.ndarray  # [V, 3]
    points: np.ndarray
    weights: np.ndarray


class VoxelSignature:
    """It can be compared with others that the same sensor sees.

    With each point's token [N], or -1, the mean colour of each whole token is compared too.
    """

    def __init__(self, cloud: PointCloud, sensor: np.ndarray, point_tokens: np.ndarray | None = None) -> None:
        self._point_tokens = point_tokens
        self._step = max(3 if len(cloud) > _DENSE else 1, len(cloud) // _MAX_SAMPLES)
        sample = cloud.select(np.arange(0, len(cloud), self._step))
        self._xyz, self._rgb = sample.xyz, sample.rgb_or_black()
        # A room is no less exact for being large. In steps, so that like clouds have the same cells.
        ranges = np.linalg.norm(self._xyz[:: 1 + len(self._xyz) // 2000] - sensor, axis=1)
        near = max(_NEAR, 0.7 * np.percentile(np.append(ranges[np.isfinite(ranges)], 0), 25))
        self._grid = (*sensor.astype(float).tolist(), _NEAR * quantise_scale(near / _NEAR))
        self._last: tuple[tuple[float, ...], _Cells] | None = None

    def compare(self, new: "VoxelSignature") -> Difference:
        old_cells, new_cells = self._cells(self._grid), new._cells(self._grid)
        was, now = _shared(old_cells.keys, new_cells.keys, new_cells.table)
        drift = new_cells.colours.take(now, 0) - old_cells.colours.take(was, 0)
        recoloured = _recoloured(drift, _patches(old_cells.keys[was])[1])
        if self._point_tokens is not None:
            recoloured |= _recoloured(drift, self._point_tokens[old_cells.points[was]])
        return Difference(_side(old_cells, new_cells, was[recoloured]), _side(new_cells, old_cells, now[recoloured]))

    def _cells(self, grid: tuple[float, ...]) -> _Cells:
        if self._last is None or self._last[0] != grid:
            keys, index, table = number_keys(_keys(self._xyz, np.array(grid[:3]), grid[3]))
            colours, counts, samples = _summaries(self._rgb, index, len(keys))
            usual = np.median(counts[::16]) if len(counts) else 1
            self._last = grid, _Cells(keys, table, colours, self._step * samples, np.minimum(counts / usual, 1))
        return self._last[1]


def _side(own: _Cells, other: _Cells, recoloured: np.ndarray) -> Side:
    twins = _twins(own.keys, own.colours, other.keys, other.table, other.colours)
    odd = twins < 0
    changed = odd.copy()
    changed[odd] = _in_a_change(own.keys[odd], own.weights[odd])
    twins[recoloured], changed[recoloured] = -1, True
    return Side(own.points, np.append(other.points, -1)[twins], own.weights, changed)


def _patches(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The keys of the patches that hold these cells, and each cell's index among those."""
    x, y, z = ((keys >> shift & (1 << _BITS) - 1) // _PATCH << shift for shift in (0, _BITS, 2 * _BITS))
    return number_keys(x | y | z)[:2]


def _recoloured(drift: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Which cells are in a group whose colours have drifted [V, 3] one way. Group -1 is none."""
    sums = _drift_sums(drift, group, int(group.max(initial=0)) + 1)
    counts = sums[:, :1].clip(1)
    means, squares = np.hsplit(sums[:, 1:] / counts, 2)
    errors = np.sqrt((squares - means**2).clip(0) / counts)
    beyond = np.abs(means) - _STANDARD_ERRORS * errors > [_BRIGHTER, _TINTED, _TINTED, _TINTED]
    return np.append(beyond.any(1) & (counts[:, 0] >= _LEAST_CELLS), False)[group]


@kernel("drift: V 3, group: V")
def _drift_sums(drift: np.ndarray, group: np.ndarray, count: int) -> np.ndarray:
    """[G, 9]: each group's cells, the sums of their change in brightness and in three tints, and of the squares."""
    sums = np.zeros((count, 9))
    for i, own in enumerate(group):
        if own >= 0:
            brighter = (drift[i, 0] + drift[i, 1] + drift[i, 2]) / 3
            sums[own, 0] += 1
            for column in range(4):
                change = drift[i, column - 1] - brighter if column else brighter
                sums[own, 1 + column] += change
                sums[own, 5 + column] += change * change
    return sums


@kernel("keys: V, other_keys: W, table: T")
def _shared(keys: np.ndarray, other_keys: np.ndarray, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cells that both clouds have, as indices into each one's."""
    others = np.empty(len(keys), np.int64)
    for i, key in enumerate(keys):
        others[i] = table[slot_of(table, other_keys, key)]
    own = np.flatnonzero(others >= 0)
    return own, others[own]


def _in_a_change(keys: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Which odd cells fill a patch, or lie in a trail of thinly filled patches that leads to one."""
    patches, patch = _patches(keys)
    fill = np.bincount(patch, weights)
    reached = front = fill >= _PATCH_CELLS
    while front.any():
        front = np.isin(patches, patches[front, None] + _AROUND) & (fill >= _TRAIL_CELLS) & ~reached
        reached = reached | front
    return reached[patch]


@kernel("xyz: N 3, sensor: 3")
def _keys(xyz: np.ndarray, sensor: np.ndarray, near: float) -> np.ndarray:
    keys, middle = np.full(len(xyz), -1), 1 << (_BITS - 1)
    for i in range(len(xyz)):
        x, y, z = xyz[i, 0] - sensor[0], xyz[i, 1] - sensor[1], xyz[i, 2] - sensor[2]
        distance = np.sqrt(x * x + y * y + z * z)
        if 0 < distance < 1e6:
            nearness = min(near / distance, 1)
            scale = nearness * (2 - nearness) / _CELL
            keys[i] = (int(x * scale + middle) << _BITS | int(y * scale + middle)) << _BITS | int(z * scale + middle)
    return keys


@kernel("rgb: N 3, index: N")
def _summaries(rgb: np.ndarray, index: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each cell's mean colour, how many points it has, and one of them."""
    colours, counts, samples = np.zeros((count, 3), np.float32), np.zeros(count, np.float32), np.empty(count, np.int64)
    for i, cell in enumerate(index):
        if cell >= 0:
            counts[cell] += 1
            samples[cell] = i
            for channel in range(3):
                colours[cell, channel] += (rgb[i, channel] - colours[cell, channel]) / counts[cell]
    return colours, counts, samples


@kernel("keys: V, colours: V 3, other_keys: W, table: T, other_colours: W 3")
def _twins(
    keys: np.ndarray, colours: np.ndarray, other_keys: np.ndarray, table: np.ndarray, other_colours: np.ndarray
) -> np.ndarray:
    """For each cell, one of the other's next to it; -1 if there is none, or its colour is outside their range."""
    twins = np.full(len(keys), -1)
    for i, key in enumerate(keys):
        too_dark = too_light = 0b111  # a bit for each channel
        for step in range(27):  # the cell itself comes first
            x, y, z = (step // 9 + 1) % 3 - 1, (step // 3 + 1) % 3 - 1, (step + 1) % 3 - 1
            j = table[slot_of(table, other_keys, key + (x << 2 * _BITS) + (y << _BITS) + z)]
            if j < 0:
                continue
            for channel in range(3):
                difference = colours[i, channel] - other_colours[j, channel]
                too_dark &= ~(int(difference >= -COLOUR_TOLERANCE) << channel)
                too_light &= ~(int(difference <= COLOUR_TOLERANCE) << channel)
            if not too_dark and not too_light:
                twins[i] = j
                break
    return twins
