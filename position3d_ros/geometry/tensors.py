"""This module implements the compiled operators in plain torch, for a GPU, with tensors in place of arrays."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from position3d_ros.geometry.neighbours import SQUARINGS
from position3d_ros.geometry.splatting import splat_radii
from position3d_ros.geometry.voxels import AXIS_BITS, LEVEL_RATIO, LEVELS

_BLOCK = 32  # points that share their candidates, at most
_FIRST_BLOCKS = 16  # of candidates
_AT_ONCE = 2**25  # numbers in one temporary


def voxelise(xyz: Tensor, size: float, growth: float = 0.0) -> tuple[Tensor, Tensor]:
    levels = torch.arange(LEVELS, device=xyz.device, dtype=torch.float64)
    level = torch.bucketize(xyz.square().sum(1).double() * (growth / size) ** 2, LEVEL_RATIO ** (2 * levels[:-1] + 1))
    per_metre = (LEVEL_RATIO**-levels / size).to(xyz.dtype)
    places = ((xyz * per_metre[level, None]).floor().long() + (1 << AXIS_BITS - 1)) & (1 << AXIS_BITS) - 1
    x, y, z = places.unbind(1)
    keys, index = (((level << AXIS_BITS | x) << AXIS_BITS | y) << AXIS_BITS | z).unique(return_inverse=True)
    return index, (size * LEVEL_RATIO**levels)[keys >> 3 * AXIS_BITS]


def group_mean(values: Tensor, group: Tensor, count: int) -> Tensor:
    rows = F.pad(values.double(), (0, 1), value=1)
    sums = rows.new_zeros(count, rows.shape[1]).index_add_(0, group, rows)
    return sums[:, :-1] / sums[:, -1:].clamp(min=1)


def nearest(xyz: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Each block of points searches the blocks nearest it, and then more, until none of the rest could be nearer."""
    count = min(count, len(xyz) - 1)
    points, names = _blocks(xyz)
    low, high = points.amin(1), points.amax(1)
    distances, indices = xyz.new_empty(len(xyz) + 1, count), names.new_empty(len(xyz) + 1, count)  # the last is spare
    pending, searched = torch.arange(len(points), device=xyz.device), max(_FIRST_BLOCKS, count)
    while count and len(pending):
        searched, unsure = min(searched, len(points)), []
        for own in pending.split(1 + _AT_ONCE // max(3 * len(points), searched * points.shape[1] ** 2)):
            gaps = torch.maximum(low - high[own, None], low[own, None] - high).relu_().square_().sum(2)
            gaps, blocks = F.pad(gaps, (0, 1), value=torch.inf).topk(searched + 1, largest=False)
            here, near, others = points[own], points[blocks[:, :-1]].flatten(1, 2), names[blocks[:, :-1]].flatten(1)
            squares = torch.where((others[:, None] == names[own, :, None]) | (others[:, None] < 0), torch.inf, 0.0)
            for axis in range(3):
                step = here[:, :, None, axis] - near[:, None, :, axis]
                squares.addcmul_(step, step)
            squares, chosen = squares.topk(count, largest=False)
            distances[names[own]] = squares.sqrt().to(xyz.dtype)
            indices[names[own]] = others.gather(1, chosen.flatten(1)).view_as(chosen)
            unsure.append(squares[..., -1].amax(1) > gaps[:, -1])
        pending, searched = pending[torch.cat(unsure)], 4 * searched
    return distances[:-1], indices[:-1]


def _blocks(xyz: Tensor) -> tuple[Tensor, Tensor]:
    """The leaves [B, P, 3] of a balanced k-d tree, and their points' indices [B, P]; -1 for copies that fill it up."""
    depth = max(math.ceil(math.log2(len(xyz) / _BLOCK)), 0)
    slots = torch.arange(len(xyz) + -len(xyz) % 2**depth, device=xyz.device)
    source = slots * len(xyz) // len(slots)
    names = torch.where(source == (slots - 1) * len(xyz) // len(slots), -1, source)[None]
    points = (xyz - xyz.median(0).values).float()[source][None]
    for _ in range(depth):
        longest = (points.amax(1, keepdim=True) - points.amin(1, keepdim=True)).argmax(2, keepdim=True)
        order = points.gather(2, longest.expand(-1, points.shape[1], 1)).argsort(1)
        points = points.gather(1, order.expand_as(points)).view(2 * len(points), -1, 3)
        names = names.gather(1, order[..., 0]).view(len(points), -1)
    return points, names


def normals(xyz: Tensor, neighbours: Tensor) -> Tensor:
    steps = F.pad(xyz[neighbours] - xyz[:, None], (0, 0, 0, 1))
    steps = steps - steps.mean(1, keepdim=True)
    spread = steps.mT @ steps
    matrix = torch.linalg.cross(spread.roll(-1, 1), spread.roll(-2, 1))  # its adjugate
    for _ in range(SQUARINGS):
        matrix = matrix / matrix.diagonal(0, 1, 2).sum(1).clamp(min=1e-60)[:, None, None]
        matrix = (matrix[..., None] * matrix[:, None]).sum(2)
    largest = matrix.diagonal(0, 1, 2).argmax(1)[:, None, None].expand(-1, 1, 3)
    directions = F.normalize(matrix.gather(1, largest)[:, 0], dim=1)
    return torch.where((directions * xyz).sum(1, keepdim=True) > 0, -directions, directions)


def splat(
    projected: Tensor, values: Tensor, width: int, height: int, spacing: float, thickness: float
) -> tuple[Tensor, Tensor]:
    solid, reach, sharpness = splat_radii(spacing)
    steps = torch.arange(-math.ceil(reach), math.ceil(reach) + 1, device=projected.device)
    run = 1 + _AT_ONCE // (len(steps) ** 2 * (values.shape[1] + 1))

    def window(points: Tensor) -> tuple[Tensor, Tensor]:
        """The flat pixels [N, K] around each point, and their squared distances, infinite outside the picture."""
        x, y = points[:, 0, None, None], points[:, 1, None, None]
        columns, rows = x.round().long() + steps, y.round().long() + steps[:, None]
        outside = (columns < 0) | (columns >= width) | (rows < 0) | (rows >= height)
        squares = ((columns - x).square() + (rows - y).square()).masked_fill_(outside, torch.inf)
        return (rows * width + columns).masked_fill_(outside, 0).flatten(1), squares.flatten(1)

    front, sums = (
        projected.new_full((height * width,), torch.inf),
        values.new_zeros(height * width, values.shape[1] + 1),
    )
    for points in projected.split(run):
        pixels, squares = window(points)
        front.scatter_reduce_(
            0, pixels.flatten(), points[:, 2:].where(squares <= solid**2, torch.inf).flatten(), "amin"
        )
    for points, rows in zip(projected.split(run), F.pad(values, (0, 1), value=1).split(run), strict=True):
        pixels, squares = window(points)
        own = points[:, 1].round().clamp(0, height - 1).long() * width + points[:, 0].round().clamp(0, width - 1).long()
        seen = (points[:, 2] <= front[own] + thickness)[:, None] & (squares <= reach**2)
        sums.index_add_(
            0, pixels.flatten(), (((-sharpness * squares).exp() * seen)[..., None] * rows[:, None]).flatten(0, 1)
        )
    sums = sums.view(height, width, -1)
    return sums[..., :-1] / sums[..., -1:].clamp(min=1e-12), sums[..., -1] > 0
