"""Geometry-enhanced group-word attention fuses the words into the U-Net's features (section 3.2, equations 1-5)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from position3d_ros.models.position3d.query_generation import Words
from position3d_ros.models.refmask3d.config import RefMask3DConfig

_INTERPOLATED = 3  # centroids that each point hears from, as in PointNet++


class Groups(NamedTuple):
    """These are the point groups of one level of one scene. They do not depend on the text."""

    members: Tensor  # [G, k], equation 1
    spread: Tensor  # [N, G]: the weights that carry the centroids' features back to the points


def find_groups(xyz: Tensor, centroids: Tensor, size: int) -> Groups:
    """Find the `size` points of `xyz` [N, 3] around each of those at the indices `centroids` [G]."""
    distance = torch.cdist(xyz, xyz[centroids], compute_mode="donot_use_mm_for_euclid_dist")
    closest, which = distance.topk(min(_INTERPOLATED, len(centroids)), largest=False)
    spread = torch.zeros_like(distance).scatter_(1, which, F.normalize(1 / (closest.square() + 1e-8), p=1, dim=1))
    return Groups(distance.T.topk(min(size, len(xyz)), largest=False).indices, spread)


class GeometryEnhancedGroupWordAttention(nn.Module):
    """`channels` is the width of the U-Net's level, to which the words are projected."""

    def __init__(self, config: RefMask3DConfig, channels: int) -> None:
        super().__init__()
        self.grouped = config.fusion == "groups"
        self.key, self.value = nn.Linear(config.width, channels), nn.Linear(config.width, channels)
        # The sum over a group would saturate the softmax, and a product with values near 0 would erase the points.
        self.key.weight.data /= config.group_size if self.grouped else 1
        nn.init.ones_(self.value.bias)
        self.background = nn.Parameter(torch.zeros(channels)) if config.background else None  # T_bg

    def forward(self, features: Tensor, groups: Groups, words: Words) -> Tensor:
        """Fuse B sentences into one scene's features [B, N, C]."""
        local = features
        if self.grouped:
            local = features.index_select(1, groups.members.flatten()).unflatten(1, groups.members.shape).sum(2)
        local = local * local.shape[2] ** -0.5
        similarity = (local @ self.key(words.features).mT).masked_fill(~words.valid[:, None], -torch.inf)
        if self.background is not None:
            similarity = torch.cat([similarity, local @ self.background[:, None]], 2)
        heard = similarity.softmax(2)[..., : words.valid.shape[1]] @ self.value(words.features)
        return features * (groups.spread @ heard if self.grouped else heard)
