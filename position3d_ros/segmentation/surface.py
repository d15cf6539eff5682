"""A cloud thinned to voxels, with normals and neighbours."""

from dataclasses import dataclass

import numpy as np
from skimage.color import rgb2lab

from position3d_ros.geometry.operators import COMPILED, Operators
from position3d_ros.geometry.voxels import in_steps, view_samples

VOXEL_SIZE = 0.004  # m, near the viewpoint
VOXEL_GROWTH = 0.005  # m per m of range
MAX_VOXELS = 120_000
NEIGHBOURS = 10
# The grouping knows tabletops, so a scene whose nearest quarter is far off is scaled down. Up to 2 m it is taken
# for a table seen from afar; beyond that its things are furniture, and shrink further to the size of a table's.
_SCENE_RANGES, _WORKING_RANGES = (2.0, 3.0), (1.3, 0.55)  # m
GREY = 160  # stands in for missing colour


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
    operators: Operators  # which made it, and do the further work on each voxel


def build_surface(xyz: np.ndarray, rgb: np.ndarray | None, operators: Operators = COMPILED) -> Surface:
    """Thin finite points [N, 3], given relative to the viewpoint."""
    ranges = np.linalg.norm(view_samples(xyz[:: 1 + len(xyz) // 50_000].copy()), axis=1)
    near = np.percentile(ranges, 25)
    scale = in_steps(max(1.0, float(near / np.interp(near, _SCENE_RANGES, _WORKING_RANGES))))
    return thin(xyz, rgb, operators, VOXEL_SIZE * scale, MAX_VOXELS, VOXEL_GROWTH, scale)


def thin(
    xyz: np.ndarray,
    rgb: np.ndarray | None,
    operators: Operators,
    edge: float,
    most: int,
    growth: float = 0.0,
    scale: float = 1.0,
    normal_neighbours: int = 16,
) -> Surface:
    """To voxels of `edge` and `growth`, as `voxelise` takes them, or to larger ones if there would be over `most`."""
    put, get, points = operators.put, operators.get, operators.put(xyz)
    while True:
        point_voxel, size = operators.voxelise(points, edge, growth)
        if len(size) <= most:
            break
        excess = in_steps(1.1 * np.sqrt(len(size) / most))
        edge, growth = edge * excess, growth * excess
    centres, count = operators.group_mean(points, point_voxel, len(size)) / scale, len(size)
    colours = np.full((1, 3), float(GREY)) if rgb is None else get(operators.group_mean(put(rgb), point_voxel, count))
    lab, copies = rgb2lab(colours.astype(np.float32) / 255), count // len(colours)
    distances, neighbours = operators.nearest(centres, normal_neighbours)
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
        operators=operators,
    )
