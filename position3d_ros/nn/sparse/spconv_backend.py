"""This back end runs sparse convolution through spconv, with this package's weights and order of voxels."""

from typing import Any

import torch
from spconv import pytorch as spconv
from torch import Tensor

from position3d_ros.nn.sparse.grid import Grid, pack


def submanifold(features: Tensor, weight: Tensor, grid: Grid) -> Tensor:
    size = weight.shape[1]
    result = _apply(spconv.SubMConv3d, weight, _tensor(features, grid, size), padding=size // 2)
    grid.spconv_state[size] = result.indice_dict
    return result.features


def strided(features: Tensor, weight: Tensor, grid: Grid) -> Tensor:
    result = _apply(spconv.SparseConv3d, weight, _tensor(features, grid, None), stride=2)
    # spconv numbers the coarser voxels as it finds them.
    order = pack(result.indices).argsort()
    grid.spconv_state["strided"] = (result.indices, result.spatial_shape, result.indice_dict, order.argsort())
    return result.features[order]


def inverse(features: Tensor, weight: Tensor, grid: Grid) -> Tensor:
    if "strided" not in grid.spconv_state:  # only a strided convolution makes the map that spconv inverts
        strided(features.new_zeros(len(grid), 16), weight.new_zeros(16, 2, 2, 2, 16), grid)
    indices, shape, maps, order = grid.spconv_state["strided"]
    tensor = spconv.SparseConvTensor(features[order], indices, shape, len(grid.sizes), indice_dict=maps)
    return _apply(spconv.SparseInverseConv3d, weight, tensor).features


def _tensor(features: Tensor, grid: Grid, maps: int | None) -> Any:
    state = grid.spconv_state
    if "voxels" not in state:  # spconv's stride drops the last voxels of an odd extent
        state["voxels"] = (grid.coordinates.int(), (grid.coordinates[:, 1:].amax(0) // 2 * 2 + 2).tolist())
    return spconv.SparseConvTensor(
        features.contiguous(), *state["voxels"], len(grid.sizes), indice_dict=state.get(maps)
    )


def _apply(kind: type, weight: Tensor, tensor: Any, **options: int) -> Any:
    with torch.device("meta"):  # the layer's own weight is never used
        layer = kind(weight.shape[4], weight.shape[0], weight.shape[1], bias=False, indice_key="map", **options)
    return torch.func.functional_call(layer, {"weight": weight}, (tensor,))
