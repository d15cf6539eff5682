"""A cloud thinned to voxels, with normals and neighbours."""

from dataclasses import dataclass

import numpy as np
from skimage.color import rgb2lab

from position3d_ros.geometry.neighbours import nearest, normals
from position3d_ros.geometry.voxels import group_mean, in_steps, view_samples, voxelise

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


def build_surface(xyz: np.ndarray, rgb: np.ndarray | None) -> Surface:
    """Thin finite points [N, 3], given relative to the viewpoint."""
    ranges = np.linalg.norm(view_samples(xyz[:: 1 + len(xyz) // 50_000]), axis=1)
    near = np.percentile(ranges, 25)
    scale = in_steps(max(1.0, float(near / np.interp(near, _SCENE_RANGES, _WORKING_RANGES))))
    return thin(xyz, rgb, VOXEL_SIZE * scale, MAX_VOXELS, VOXEL_GROWTH, scale)


def thin(
    xyz: np.ndarray,
    rgb: np.ndarray | None,
    edge: float,
    most: int,
    growth: float = 0.0,
    scale: float = 1.0,
    normal_neighbours: int = 16,
) -> Surface:
    """To voxels of `edge` and `growth`, as `voxelise` takes them, or to larger ones if there would be over `most`."""
    while True:
        point_voxel, size = voxelise(xyz, edge, growth)
        if len(size) <= most:
            break
        excess = in_steps(1.1 * np.sqrt(len(size) / most))
        edge, growth = edge * excess, growth * excess
    centres = group_mean(xyz, point_voxel, len(size)) / scale
    colours = np.full_like(centres, GREY) if rgb is None else group_mean(rgb, point_voxel, len(size))
    distances, neighbours = nearest(centres, normal_neighbours)
    return Surface(
        xyz=centres,
        rgb=colours,
        lab=rgb2lab(colours.astype(np.float32) / 255),
        normals=normals(centres, neighbours),
        size=size / scale,
        neighbours=np.ascontiguousarray(neighbours[:, :NEIGHBOURS]),
        distances=np.ascontiguousarray(distances[:, :NEIGHBOURS]),
        point_voxel=point_voxel,
        scale=scale,
    )
