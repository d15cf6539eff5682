"""A cloud as the papers' networks take it: upright, and in superpoints like those of ScanNet's meshes."""

from dataclasses import dataclass

import numpy as np

from position3d_ros.geometry.neighbours import dot
from position3d_ros.geometry.operators import COMPILED, Operators
from position3d_ros.geometry.voxels import voxelise
from position3d_ros.segmentation.superpoints import colour_distance, felzenszwalb
from position3d_ros.segmentation.surface import thin

_NEIGHBOURS, _NORMAL_NEIGHBOURS = 6, 12
_REACH = 2.5  # longest link, in spacings


@dataclass(frozen=True, eq=False)
class Superpoints:
    index: np.ndarray  # [N], each point's superpoint, numbered from 0 with none empty; -1 without depth
    image_features: np.ndarray | None = None  # [S, C], of the frames that show each

    def select(self, points: np.ndarray) -> "Superpoints":
        """Those of the points at some indices."""
        kept, index = np.unique(self.index[points], return_inverse=True)
        return Superpoints(index, None if self.image_features is None else self.image_features[kept])


@dataclass(frozen=True)
class SuperpointRule:
    """The defaults are those of ScanNet's segmentator."""

    voxel_size: float = 0.02  # m; voxels stand in for a mesh's vertices
    threshold: float = 0.01
    least: int = 20  # voxels
    colour_weight: float = 0.0  # edge weight per unit of CIELAB distance


def graph_superpoints(
    xyz: np.ndarray, rgb: np.ndarray | None, rule: SuperpointRule, operators: Operators = COMPILED
) -> np.ndarray:
    """Each point's superpoint [N], by Felzenszwalb on a neighbour graph. The viewpoint is the origin of `xyz`."""
    colours = rgb if rule.colour_weight else None
    surface = thin(xyz, colours, operators, rule.voxel_size, len(xyz), normal_neighbours=_NORMAL_NEIGHBOURS)
    centres, normal, distances, neighbours = surface.xyz, surface.normals, surface.distances, surface.neighbours
    if not neighbours.size:
        return surface.point_voxel
    spacing = max(rule.voxel_size, float(np.median(distances[:, :2])))
    first, column = np.nonzero(distances[:, :_NEIGHBOURS] < _REACH * spacing)
    second = neighbours[first, column]
    # Without a mesh a normal's sign is only a guess, so a pair takes the first one's.
    cosine = dot(normal[first], normal[second])
    weight = 1 - np.abs(cosine)
    convex = np.sign(cosine) * dot(normal[second], centres[second] - centres[first]) > 0
    weight = np.where(convex, weight**2, weight)
    if colours is not None:
        weight += rule.colour_weight * colour_distance(surface.lab[first], surface.lab[second])
    root = felzenszwalb(len(centres), first, second, weight, rule.threshold, rule.least, len(centres))
    # Specks that touch nothing would each be a token. Those in one cell of about `least` voxels become one.
    specks = np.flatnonzero(np.bincount(root)[root] < rule.least)
    if len(specks):
        root[specks] = len(centres) + voxelise(centres[specks], spacing * np.sqrt(rule.least))[0]
    return np.unique(root, return_inverse=True)[1][surface.point_voxel]
