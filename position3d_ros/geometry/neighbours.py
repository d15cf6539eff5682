"""This module finds each point's nearest neighbours, and estimates surface normals from them."""

from functools import partial

import numpy as np

from position3d_ros.compiled import kernel
from position3d_ros.geometry.kd_tree import build_tree, search
from position3d_ros.geometry.parallel import in_parallel, threads_for

SQUARINGS = 8  # of a matrix, to isolate its largest eigenvector
_POINTS_PER_THREAD = 4000  # fewer do not pay for a thread
_FARTHEST = 1e18  # whose square a float32 still holds


def nearest(xyz: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Distances and indices [N, K] of each point's nearest other points; K is at most N - 1."""
    count = min(count, len(xyz) - 1)
    distances, indices = np.empty((len(xyz), count)), np.empty((len(xyz), count), np.int64)
    if not np.abs(xyz).max() < _FARTHEST:
        raise ValueError("points must be finite")
    if count:
        tree = build_tree(np.ascontiguousarray(xyz, np.float64))
        in_parallel(partial(search, tree, distances, indices), threads_for(len(xyz) / _POINTS_PER_THREAD))
    return distances, indices


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale along the last axis to length one. Zero stays zero."""
    return vectors / np.maximum(np.sqrt(dot(vectors, vectors)), 1e-12)[..., None]


def dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The dot product along the last axis."""
    return np.einsum("...i,...i->...", first, second)


def normals(xyz: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """The direction [N, 3] in which each point's neighbourhood spreads least, facing the origin."""
    return _facing_origin(_scatter_matrices(xyz, neighbours), xyz)


@kernel("xyz: N 3, neighbours: N K")
def _scatter_matrices(xyz: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """[6, N]: the entries xx, yy, zz, xy, xz and yz of each neighbourhood's scatter matrix."""
    scatter = np.empty((6, len(xyz)))
    size = neighbours.shape[1] + 1
    for i in range(len(xyz)):
        sx = sy = sz = a = b = c = d = e = f = 0.0
        for j in neighbours[i]:
            x, y, z = xyz[j, 0] - xyz[i, 0], xyz[j, 1] - xyz[i, 1], xyz[j, 2] - xyz[i, 2]
            sx, sy, sz = sx + x, sy + y, sz + z
            a, b, c, d, e, f = a + x * x, b + y * y, c + z * z, d + x * y, e + x * z, f + y * z
        scatter[0, i], scatter[1, i], scatter[2, i] = a - sx * sx / size, b - sy * sy / size, c - sz * sz / size
        scatter[3, i], scatter[4, i], scatter[5, i] = d - sx * sy / size, e - sx * sz / size, f - sy * sz / size
    return scatter


@kernel("scatter: 6 N, xyz: N 3", error_model="numpy")
def _facing_origin(scatter: np.ndarray, xyz: np.ndarray) -> np.ndarray:
    """The scatter matrices' smallest eigenvectors, facing the origin. Each step is a loop that vectorises."""
    for i in range(len(xyz)):  # the adjugate's largest eigenvector is the scatter's smallest
        a, b, c, d, e, f = scatter[0, i], scatter[1, i], scatter[2, i], scatter[3, i], scatter[4, i], scatter[5, i]
        scatter[0, i], scatter[1, i], scatter[2, i] = b * c - f * f, a * c - e * e, a * b - d * d
        scatter[3, i], scatter[4, i], scatter[5, i] = e * f - d * c, d * f - e * b, d * e - a * f
    for _ in range(SQUARINGS):
        for i in range(len(xyz)):
            scale = 1 / max(scatter[0, i] + scatter[1, i] + scatter[2, i], 1e-60)
            a, b, c = scatter[0, i] * scale, scatter[1, i] * scale, scatter[2, i] * scale
            d, e, f = scatter[3, i] * scale, scatter[4, i] * scale, scatter[5, i] * scale
            scatter[0, i], scatter[3, i] = a * a + d * d + e * e, a * d + d * b + e * f
            scatter[1, i], scatter[4, i] = d * d + b * b + f * f, a * e + d * f + e * c
            scatter[2, i], scatter[5, i] = e * e + f * f + c * c, d * e + b * f + f * c
    result = np.empty((len(xyz), 3))
    for i in range(len(xyz)):
        a, b, c, d, e, f = scatter[0, i], scatter[1, i], scatter[2, i], scatter[3, i], scatter[4, i], scatter[5, i]
        x, y, z = (a, d, e) if a >= b and a >= c else (d, b, f) if b >= c else (e, f, c)
        length = max(np.sqrt(x * x + y * y + z * z), 1e-12)
        if x * xyz[i, 0] + y * xyz[i, 1] + z * xyz[i, 2] > 0:
            length = -length
        result[i, 0], result[i, 1], result[i, 2] = x / length, y / length, z / length
    return result
