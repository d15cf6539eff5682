"""This module reads the vertices of OBJ, glTF and textured PLY meshes, each with the colour that it is drawn in."""

from pathlib import Path
from typing import Any

import numpy as np

from position3d_ros.cloud.io.colours import to_bytes
from position3d_ros.cloud.io.pictures import check_picture
from position3d_ros.cloud.io.records import check_declared_count
from position3d_ros.cloud.io.tables import count_occurrences
from position3d_ros.limits import check_point_count

_UNPAINTED = 160  # the grey of a part that has no colour, beside parts that have


def read_obj(path: Path, max_points: int) -> tuple[np.ndarray, np.ndarray | None]:
    """Read an OBJ file's vertices and colours.

    Colours that follow the coordinates are preferred to materials. trimesh would drop them, or clip those up to 255.
    """
    check_point_count(count_occurrences(path, b"\nv ", max_points), max_points)
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        rows = [line[2:] for line in file if line.startswith(("v ", "v\t"))]
    check_declared_count(len(rows), max_points)
    if all(len(row.split()) >= 6 for row in rows):
        table = np.loadtxt(rows, usecols=range(6), ndmin=2)
        if (table[:, 3:] != table[0, 3:]).any():
            return table[:, :3], to_bytes(table[:, 3:])
    return read_mesh(path, max_points)


def read_mesh(path: Path, max_points: int) -> tuple[np.ndarray, np.ndarray | None]:
    """Read a mesh's vertices, each part placed by its node's transform. Only files in its own folder are opened."""
    import trimesh

    with path.open("rb") as file:
        resolver = trimesh.resolvers.FilePathResolver(str(path))
        scene = trimesh.load_scene(file, path.suffix.lower()[1:], resolver, process=False, fix_texture=False)
    placed = [(pose, scene.geometry[name]) for pose, name in map(scene.graph.get, scene.graph.nodes_geometry)]
    # A path is lines, such as a drawing of the cameras.
    parts = [(pose, part) for pose, part in placed if isinstance(part, trimesh.Trimesh | trimesh.PointCloud)]
    check_declared_count(sum(len(part.vertices) for _, part in parts), max_points)
    xyz = [trimesh.transform_points(part.vertices, pose) for pose, part in parts]
    rgb = [np.broadcast_to(_colours(part.visual), (len(part.vertices), 3)) for _, part in parts]
    return np.concatenate(xyz), np.concatenate(rgb).astype(np.uint8)


def _colours(visual: Any) -> np.ndarray:
    """One colour [3] for the whole part, or one for each vertex [N, 3]."""
    from trimesh.visual.color import to_rgba, uv_to_color

    if visual.kind != "texture":
        painted = visual.kind is not None and len(visual.vertex_colors)
        return np.asarray(visual.vertex_colors)[:, :3] if painted else np.full(3, _UNPAINTED)
    material = visual.material
    picture = getattr(material, "baseColorTexture", None) or getattr(material, "image", None)
    # trimesh stands a picture of its own, which has no format, in for a texture that is missing.
    if picture is not None and picture.format and visual.uv is not None:
        check_picture(picture)
        uv = np.nan_to_num(visual.uv)
        return np.asarray(uv_to_color(np.where((uv < 0) | (uv > 1), uv % 1, uv), picture))[:, :3]
    if "color" in visual.vertex_attributes:
        return to_rgba(visual.vertex_attributes["color"])[:, :3]
    return np.asarray(material.main_color)[:3]
