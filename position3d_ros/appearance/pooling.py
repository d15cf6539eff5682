"""All of a scene's candidates are named at once, from the patch features of its views, pooled under each mask."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from cachetools import LRUCache
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from position3d_ros.encoders.image_encoder import PATCH_SIZE, PATCHES, ImageTextEncoder
from position3d_ros.geometry.masks import Masks
from position3d_ros.segmentation.candidates import KEPT_KEYFRAMES, View

_TILES = 2  # each way
_SIDE = _TILES * PATCHES
_OUTSIDE = 1e-5  # stands in for a mask's share of a patch that it does not touch


class PatchPooler:
    def __init__(self) -> None:
        self._known: LRUCache[bytes, Tensor] = LRUCache(KEPT_KEYFRAMES)

    def embed(self, encoder: ImageTextEncoder, views: Sequence[View], masks: Masks) -> Tensor:
        """Unit vectors [S, 768], or zeros for a mask that no view shows. A view counts by how large it shows a mask."""
        total = torch.zeros(len(masks), encoder.vision.head.probe.shape[-1], device=encoder.device)
        for view in views:
            shares = _patch_shares(view, masks)
            if len(shown := np.flatnonzero(shares.any(1))):
                patches = view.once(self._known, partial(_patches, encoder, view.rgb))
                vectors = encoder.pool(patches, np.log(shares[shown] ** 2 + _OUTSIDE))
                total[shown] += vectors * torch.from_numpy(shares[shown].sum(1, keepdims=True)).to(vectors)
        return F.normalize(total, dim=-1)


def _patches(encoder: ImageTextEncoder, rgb: np.ndarray) -> Tensor:
    """[1, _SIDE ** 2, 768], row by row of the whole picture."""
    tile = PATCHES * PATCH_SIZE
    square = np.array(Image.fromarray(rgb).resize((_TILES * tile,) * 2, Image.Resampling.BICUBIC))
    tiles = square.reshape(_TILES, tile, _TILES, tile, 3).swapaxes(1, 2).reshape(-1, tile, tile, 3)
    return encoder.patches(tiles).view(_TILES, _TILES, PATCHES, PATCHES, -1).transpose(1, 2).reshape(1, _SIDE**2, -1)


def _patch_shares(view: View, masks: Masks) -> np.ndarray:
    """Each mask's share [S, _SIDE ** 2] of the points in each patch."""
    columns, rows = (view.places * _SIDE).astype(np.int64).clip(0, _SIDE - 1).T
    patch = np.full(len(masks.labels), -1)
    patch[view.points] = rows * _SIDE + columns
    patches = Masks.from_labels(patch, _SIDE**2)
    return masks.shared_with(patches) / patches.sizes.clip(1)
