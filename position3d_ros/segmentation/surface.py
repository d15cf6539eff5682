"""A surface is a cloud that has been thinned to voxels, each with its normal and its nearest neighbours."""

from dataclasses import dataclass

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from skimage.color import rgb2lab

from position3d_ros.geometry.operators import Operators
from position3d_ros.geometry.voxels import quantise_scale

NEIGHBOURS = 10
GREY = 160  # stands in for missing colour


@dataclass(frozen=True)
class SurfaceConfig:
    voxel_size: PositiveFloat  # m, near the viewpoint
    voxel_growth: NonNegativeFloat = 0.0  # m per m of range
    max_voxels: PositiveInt | None = None  # the voxels are enlarged until there are no more than this
    normal_neighbours: PositiveInt = 12


@dataclass(frozen=True, eq=False)
class Surface:
    """Voxels, with the viewpoint at the origin. Lengths times `scale` are metres."""

    xyz: np.ndarray  # [V, 3]
    rgb: np.ndarray  # [V, 3], 0 to 255
    lab: np.ndarray  # [V, 3], CIELAB
    normals: np.ndarray  # [V, 3], facing the viewpoint
    size: np.ndarray  # [V], the voxel's edge
    neighbours: np.ndarray  # [V, K]
    distances: np.ndarray  # [V, K]
    point_voxel: np.ndarray  # [N]
    scale: float


def build_surface(
    xyz: np.ndarray, rgb: np.ndarray | None, config: SurfaceConfig, operators: Operators, scale: float = 1.0
) -> Surface:
    """Thin finite points [N, 3], given relative to the viewpoint, and shrink the result by `scale`."""
    edge, growth, most = config.voxel_size * scale, config.voxel_growth, config.max_voxels or len(xyz)
    put, get, points = operators.put, operators.get, operators.put(xyz)
    while True:
        point_voxel, size = operators.voxelise(points, edge, growth)
        if len(size) <= most:
            break
        excess = quantise_scale(1.1 * np.sqrt(len(size) / most))
        edge, growth = edge * excess, growth * excess
    centres, count = operators.group_mean(points, point_voxel, len(size)) / scale, len(size)
    colours = np.full((1, 3), float(GREY)) if rgb is None else get(operators.group_mean(put(rgb), point_voxel, count))
    lab, copies = rgb2lab(colours.astype(np.float32) / 255), count // len(colours)
    distances, neighbours = operators.nearest(centres, config.normal_neighbours)
    return Surface(
        xyz=get(centres),
        rgb=colours.repeat(copies, 0),
        lab=lab.repeat(copies, 0),
        normals=get(operators.normals(centres, neighbours)),
        size=get(size) / scale,
        neighbours=get(neighbours[:, :NEIGHBOURS]),
        distances=get(distances[:, :NEIGHBOURS]),
        point_voxel=get(point_voxel),
        scale=scale,
    )
