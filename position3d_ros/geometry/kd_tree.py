"""This k-d tree finds the exact nearest neighbours of every point of a cloud.

A library's tree is walked once for each point. This one is walked once for each leaf, whose points then share their
candidates, and the loops over those are vectorised.
"""

from typing import Any, NamedTuple

import numpy as np

from position3d_ros.compiled import kernel, subroutine

_LEAF_SIZE = 32  # points, at most
_CHUNK = 16  # nodes that one thread takes in a row
_BISECTIONS = 150
_SIMD_WIDTH = 16  # rows are padded to a multiple of this


class Tree(NamedTuple):
    xyz: np.ndarray  # [N, 3], with each node's points in a row
    order: np.ndarray  # [N], their indices in the cloud
    nodes: np.ndarray  # [M, 3]: the first point, the end, and the first of two children, or 0
    bounds: np.ndarray  # [M, 2, 3]
    areas: np.ndarray  # [M]: about the square of the spacing of the points there


@kernel("cloud: N 3")
def build_tree(cloud: np.ndarray) -> Tree:
    """Build the tree of finite points [N, 3]. Each node is split at the middle of its longest side."""
    xyz, order = cloud.copy(), np.arange(len(cloud))
    nodes, bounds, areas = np.empty((2 * len(xyz), 3), np.int64), np.empty((2 * len(xyz), 2, 3)), np.empty(2 * len(xyz))
    nodes[0], node, count = (0, len(xyz), 0), 0, 1
    while node < count:
        start, end = nodes[node, 0], nodes[node, 1]
        x0, y0, z0 = x1, y1, z1 = xyz[start, 0], xyz[start, 1], xyz[start, 2]
        for i in range(start, end):
            x, y, z = xyz[i, 0], xyz[i, 1], xyz[i, 2]
            x0, y0, z0, x1, y1, z1 = min(x0, x), min(y0, y), min(z0, z), max(x1, x), max(y1, y), max(z1, z)
        bounds[node, 0], bounds[node, 1] = (x0, y0, z0), (x1, y1, z1)
        if node == 0 or end - start > _LEAF_SIZE // 4:
            areas[node] = ((x1 - x0) ** 2 + (y1 - y0) ** 2 + (z1 - z0) ** 2) / (2 * (end - start))
        if end - start > _LEAF_SIZE:
            axis = 0 if x1 - x0 >= max(y1 - y0, z1 - z0) else 1 if y1 - y0 >= z1 - z0 else 2
            cut, middle = (bounds[node, 0, axis] + bounds[node, 1, axis]) / 2, start
            for i in range(start, end):  # it swaps every time, since a branch here could not be foreseen
                below = xyz[i, axis] < cut
                for k in range(3):
                    xyz[i, k], xyz[middle, k] = xyz[middle, k], xyz[i, k]
                order[i], order[middle] = order[middle], order[i]
                middle += below
            middle = middle if start < middle < end else (start + end) // 2
            nodes[node, 2], nodes[count], nodes[count + 1] = count, (start, middle, 0), (middle, end, 0)
            areas[count] = areas[count + 1] = areas[node]
            count += 2
        node += 1
    return Tree(xyz, order, nodes[:count], bounds[:count], areas[:count])


@kernel("tree.xyz: N 3, distances: N K, indices: N K", error_model="numpy")
def search(tree: Tree, distances: np.ndarray, indices: np.ndarray, part: int, parts: int) -> None:
    """Fill one part of the rows of `distances` and `indices` [N, K], the nearest first. K is under N."""
    xyz, size, wanted = tree.xyz, len(tree.xyz) + _SIMD_WIDTH, indices.shape[1] + 1
    plenty = _padded(wanted + 8)
    near, rows = np.empty((3, size), np.float32), np.empty(size, np.int32)
    squares, kept, kept_rows = np.empty(size, np.float32), np.empty(size, np.float32), np.empty(size, np.int32)
    stack, ranked = np.empty(len(tree.nodes), np.int64), np.empty(size, np.int32)
    pending = np.empty(_LEAF_SIZE, np.int64)
    for leaf in range(len(tree.nodes)):
        start, end = tree.nodes[leaf, 0], tree.nodes[leaf, 1]
        if tree.nodes[leaf, 2] or leaf // _CHUNK % parts != part:
            continue
        left, radius2 = end - start, max(0.55 * (wanted + 2) * tree.areas[leaf], 1e-20)  # squared
        for i in range(left):
            pending[i] = start + i
        while left:
            origin = xyz[pending[0]]
            count = _gather(tree, pending[:left], 1.001 * radius2, near, rows, stack)
            tried, left = left, 0
            for i in pending[:tried]:
                x, y, z = xyz[i, 0] - origin[0], xyz[i, 1] - origin[1], xyz[i, 2] - origin[2]
                _squared_distances(near, count, x, y, z, squares)
                limit = np.float32(radius2)
                inside = _count_below(squares, count, limit)
                if inside < wanted:
                    pending[left] = i
                    left += 1
                    continue
                short = np.float32(0)  # too few lie within this
                for _ in range(_BISECTIONS):
                    if inside <= plenty:
                        break
                    # On a surface, their number grows with the square of the distance.
                    trial = np.float32((short + limit) / 2 if short else limit * (wanted + plenty) / (2 * inside))
                    within = _count_below(squares, count, trial)
                    short, limit, inside = (trial, limit, inside) if within < wanted else (short, trial, within)
                if inside > plenty:  # those that are left tie, and any will do
                    _drop_ties(squares, count, short, limit, wanted)
                inside = 0
                for j in range(count):
                    kept[np.uint32(inside)], kept_rows[np.uint32(inside)] = squares[j], rows[j]
                    inside += squares[j] < limit
                _rank(kept, inside, wanted, ranked)
                row, column = tree.order[i], 0
                for j in ranked[:wanted]:
                    if kept_rows[j] != i and column < wanted - 1:
                        distances[row, column], indices[row, column] = np.sqrt(kept[j]), tree.order[kept_rows[j]]
                        column += 1
            radius2 *= 3


@subroutine()
def _gather(tree: Tree, own: np.ndarray, radius2: float, near: np.ndarray, rows: np.ndarray, stack: np.ndarray) -> int:
    """Collect and count the points within sqrt(`radius2`) of the box around `own`, relative to its first point."""
    xyz, bounds = tree.xyz, tree.bounds
    ox, oy, oz = xyz[own[0], 0], xyz[own[0], 1], xyz[own[0], 2]
    x0, y0, z0, x1, y1, z1 = ox, oy, oz, ox, oy, oz
    for i in own:
        x, y, z = xyz[i, 0], xyz[i, 1], xyz[i, 2]
        x0, y0, z0, x1, y1, z1 = min(x0, x), min(y0, y), min(z0, z), max(x1, x), max(y1, y), max(z1, z)
    stack[0], depth, count = 0, 1, np.uint32(0)
    while depth:
        depth -= 1
        node = stack[depth]
        x = max(bounds[node, 0, 0] - x1, x0 - bounds[node, 1, 0], 0.0)
        y = max(bounds[node, 0, 1] - y1, y0 - bounds[node, 1, 1], 0.0)
        z = max(bounds[node, 0, 2] - z1, z0 - bounds[node, 1, 2], 0.0)
        if x * x + y * y + z * z > radius2:
            continue
        child = tree.nodes[node, 2]
        if child:
            stack[depth], stack[depth + 1] = child, child + 1
            depth += 2
            continue
        for j in range(tree.nodes[node, 0], tree.nodes[node, 1]):
            x, y, z = xyz[j, 0], xyz[j, 1], xyz[j, 2]
            near[0, count], near[1, count], near[2, count], rows[count] = x - ox, y - oy, z - oz, j
            x, y, z = x - min(max(x, x0), x1), y - min(max(y, y0), y1), z - min(max(z, z0), z1)
            count = np.uint32(count + np.uint32(x * x + y * y + z * z <= radius2))
    near[:, count : count + _SIMD_WIDTH] = np.inf
    return int(count)


@subroutine(inline="always")
def _squared_distances(near: np.ndarray, count: int, x: float, y: float, z: float, squares: np.ndarray) -> None:
    a, b, c = np.float32(x), np.float32(y), np.float32(z)
    for j in range(_padded(count)):
        squares[j] = (near[0, j] - a) ** 2 + (near[1, j] - b) ** 2 + (near[2, j] - c) ** 2


@subroutine(inline="always")
def _count_below(squares: np.ndarray, count: int, limit: np.float32) -> Any:
    total = np.int32(0)
    for j in range(_padded(count)):
        total = np.int32(total + np.int32(squares[j] < limit))
    return total


@subroutine()
def _drop_ties(squares: np.ndarray, count: int, low: np.float32, high: np.float32, spared: int) -> None:
    for j in range(count):
        if low <= squares[j] < high:
            spared -= 1
            squares[j] = squares[j] if spared >= 0 else np.inf


@subroutine(inline="always")
def _rank(squares: np.ndarray, count: int, wanted: int, ranked: np.ndarray) -> None:
    """Put the indices of the `wanted` least into `ranked`, in order. Counting needs no branch, as sorting would."""
    for j in range(count, _padded(count)):
        squares[j] = np.inf
    for j in range(wanted + 1):
        ranked[j] = -1
    for j in range(count):
        place = min(_count_below(squares, count, squares[j]), wanted)
        while (ranked[place] >= 0) & (place < wanted):  # a tie
            place += 1
        ranked[place] = j


@subroutine(inline="always")
def _padded(count: int) -> int:
    return (count + _SIMD_WIDTH - 1) // _SIMD_WIDTH * _SIMD_WIDTH
