"""This module samples tokens by their position. `valid` [B, N] marks the real tokens of a padded batch."""

import torch
from torch import Tensor


def farthest_points(xyz: Tensor, valid: Tensor, count: int) -> Tensor:
    """Indices [B, min(count, N)] of well-spread points of `xyz` [B, N, 3]. Padding is taken last."""
    batch, size = valid.shape
    if count >= size:
        return torch.arange(size, device=xyz.device).expand(batch, size)
    distance = torch.where(valid, torch.inf, -1.0)
    chosen = []
    for _ in range(count):
        chosen.append(distance.argmax(1, keepdim=True))
        step = xyz - xyz.gather(1, chosen[-1][..., None].expand(-1, -1, 3))
        distance = torch.minimum(distance, (step * step).sum(-1)).scatter_(1, chosen[-1], -2.0)
    return torch.cat(chosen, 1)


def nearest_mask(centres: Tensor, xyz: Tensor, valid: Tensor, count: int) -> Tensor:
    """[B, Q, N]: the `count` real points of `xyz` [B, N, 3] nearest each of `centres` [B, Q, 3]."""
    allowed = valid[:, None].expand(-1, centres.shape[1], -1)
    if count >= xyz.shape[1]:
        return allowed
    return torch.zeros_like(allowed).scatter(2, nearest_points(centres, xyz, valid, count), True) & allowed


def nearest_points(centres: Tensor, xyz: Tensor, valid: Tensor, count: int) -> Tensor:
    """The neighbours that `nearest_mask` marks, as indices [B, Q, count]. Padding is taken last."""
    distance = torch.cdist(centres.detach(), xyz).masked_fill(~valid[:, None], torch.inf)
    return distance.topk(count, largest=False, sorted=False).indices


def take(values: Tensor, index: Tensor) -> Tensor:
    """Rows `index` [B, ...] of `values` [B, N, ...]."""
    return values[torch.arange(len(values), device=values.device).view(-1, *[1] * (index.ndim - 1)), index]
