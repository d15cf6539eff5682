"""This module picks the reader for a cloud file, and turns its failures into one-line errors."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from position3d_ros.cloud.io.las import read_las
from position3d_ros.cloud.io.meshes import read_mesh, read_obj
from position3d_ros.cloud.io.pcd import read_pcd
from position3d_ros.cloud.io.ply import read_ply, texture_names
from position3d_ros.cloud.io.records import colours, coordinates
from position3d_ros.cloud.io.tables import read_npy, read_text
from position3d_ros.cloud.raw import RawCloud
from position3d_ros.errors import CloudError, Position3DError, first_line

_BAG_ENDINGS = (".mcap", ".db3", ".mcap.zstd", ".db3.zstd", ".bag", ".bag.active")
_READERS = {
    **dict.fromkeys([".las", ".laz"], read_las),
    **dict.fromkeys([".xyz", ".xyzrgb", ".xyzn", ".pts", ".csv", ".txt", ".asc"], read_text),
    **dict.fromkeys([".glb", ".gltf"], read_mesh),
    ".obj": read_obj,
    ".npy": read_npy,
}


def is_bag(path: Path) -> bool:
    return path.is_dir() or path.name.lower().endswith(_BAG_ENDINGS) or path.name == "metadata.yaml"


def read_cloud(path: Path, max_points: int) -> RawCloud:
    """A file's coordinates, its colours if any, and its viewpoint if any."""
    if reader := _READERS.get(path.suffix.lower()):
        with reading(path):
            path.stat()
            return RawCloud(*reader(path, max_points))
    records, viewpoint = read_fields(path, max_points)
    with reading(path):
        xyz, rgb = coordinates(records), colours(records)
        if path.suffix.lower() == ".ply" and _has_texture(path) and (rgb is None or (rgb == rgb[0]).all()):
            return RawCloud(*read_mesh(path, max_points))
        return RawCloud(xyz, rgb, viewpoint)


def read_fields(path: Path, max_points: int) -> tuple[np.ndarray, np.ndarray | None]:
    """A PCD or PLY file's points as records with all their fields, and its viewpoint if any."""
    with reading(path), path.open("rb") as file:
        if path.suffix.lower() == ".pcd":
            return read_pcd(file, max_points)
        if path.suffix.lower() == ".ply":
            return read_ply(file, max_points), None
        raise ValueError(f"only .pcd and .ply files, {', '.join(_READERS)} and unpacked bags are supported")


def _has_texture(path: Path) -> bool:
    """Whether one texture lies beside a PLY file. trimesh would paint a mesh that has several with the wrong one."""
    with path.open("rb") as file:
        names = texture_names(file)
    return len(names) == 1 and (path.parent / names[0]).is_file()


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong into a CloudError that names the file."""
    try:
        yield
    except Exception as error:  # on a damaged file, the libraries let their parsers' own errors through
        cause = str(error) if isinstance(error, Position3DError) else getattr(error, "strerror", None)
        raise CloudError(f"cannot read {path}: {cause or first_line(error)}") from error
