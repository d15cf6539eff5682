"""A mask is split into its connected components. A network that cannot choose between two often marks both."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from position3d_ros.geometry.voxels import group_mean, voxelise
from position3d_ros.models.scene import Scene

_CELL = 0.04  # of the mask's extent, so that a hole in the scan of a sofa does not part it
_NEIGHBOUR = 5  # whose distance is the spacing of a cloud that is sparser than the voxels
_LINK = 1.8  # cells
_LEAST = 0.2  # of the largest piece's points; less is a stray, which would only move the centroid
_MAX_POINTS = 20_000


def split_mask(scene: Scene, voxel_size: float, tokens: np.ndarray) -> list[np.ndarray]:
    """The tokens of each piece that stands apart from the others, the largest first."""
    if scene.cloud is None or len(tokens) == 1:
        return [tokens]
    points = scene.masks.union(tokens)
    # One point of each token comes first, to say where that token belongs.
    first = points[np.unique(scene.point_tokens[points], return_index=True)[1]]
    xyz = scene.cloud.select(np.concatenate([first, points[:: 1 + len(points) // _MAX_POINTS]])).xyz
    spacing = np.median(KDTree(xyz).query(xyz[:: 1 + len(xyz) // 200], [min(_NEIGHBOUR, len(xyz))])[0])
    cell = float(max(voxel_size, spacing, _CELL * np.ptp(xyz, axis=0).max()))
    point_cell, sizes = voxelise(xyz - xyz[0], cell)
    links = KDTree(group_mean(xyz, point_cell, len(sizes))).query_pairs(_LINK * cell, output_type="ndarray")
    graph = coo_array((np.ones(len(links)), links.T), (len(sizes), len(sizes)))
    piece = connected_components(graph, directed=False)[1][point_cell[: len(tokens)]]
    weights = np.bincount(piece, scene.masks.sizes[tokens])
    return [tokens[piece == i] for i in np.argsort(-weights, kind="stable") if weights[i] >= _LEAST * weights.max()]
