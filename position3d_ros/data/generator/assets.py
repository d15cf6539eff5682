"""Named 3D models are read from Sweet Home 3D (Debian's `sweethome3d-furniture`), and simplified for ray casting."""

import re
import zipfile
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import open3d as o3d

from position3d_ros.data.generator.shapes import Mesh
from position3d_ros.data.parallel import for_each
from position3d_ros.errors import DataError, first_line
from position3d_ros.geometry.voxels import group_mean, voxelise

_CATALOGUE = "PluginFurnitureCatalog.properties"
_CELLS = 44  # along a model's longest side; vertices in one cell become one
_LARGEST = 5.0  # m; what is larger stands outdoors
_STEPS = 1000  # of a stored coordinate, across the model
_Z_UP = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])


@dataclass(frozen=True, eq=False)
class Asset:
    """An asset is one 3D model, which stands on z = 0 and faces -y."""

    name: str  # in lower case
    mesh: Mesh
    colours: np.ndarray  # [parts, 3], the largest part first
    top: float  # the share of its height at which things stand on it


def libraries(folder: Path) -> list[Path]:
    found = sorted(folder.glob("*.sh3f"))
    if not found:
        raise DataError(
            f"{folder} holds no .sh3f library; `apt install sweethome3d-furniture` puts five in "
            "/usr/share/sweethome3d/furniture"
        )
    return found


def write_assets(folder: Path, path: Path) -> None:
    """Read the libraries in `folder` into one file."""
    entries = [(library, entry) for library in libraries(folder) for entry in _entries(library)]
    wanted = [(number, *pair) for number, pair in enumerate(entries) if _size(pair[1]).max() < _LARGEST]
    models = for_each(_read_model, wanted, "furniture")
    arrays: dict[str, Any] = {name: values for model in models for name, values in model.items()}
    with path.with_suffix(".partial").open("wb") as file:
        np.savez_compressed(file, **arrays)
    path.with_suffix(".partial").replace(path)


@cache
def read_assets(path: Path | None) -> tuple[Asset, ...]:
    """Read what `write_assets` stored."""
    if path is None:
        return ()
    assets = []
    with np.load(path) as arrays:
        for number in sorted({int(name.partition("/")[0]) for name in arrays}):
            name, vertices, faces, colours, (*size, top) = map(
                arrays.get, map(partial("{}/{}".format, number), ("name", "vertices", "faces", "colours", "size"))
            )
            mesh = Mesh(vertices.T.astype(np.float32), faces.T.astype(np.int32)).resized(np.array(size))
            assets.append(Asset(str(name), mesh, colours.astype(float), top))
    return tuple(assets)


def _entries(library: Path) -> list[dict[str, str]]:
    entries: dict[str, dict[str, str]] = defaultdict(dict)
    try:
        text = zipfile.Path(library, _CATALOGUE).read_text("latin-1")
    except (OSError, zipfile.BadZipFile) as error:
        raise DataError(f"{library} is no furniture library: {first_line(error)}") from error
    for key, number, value in re.findall(r"^(\w+)#(\d+)=(.*)$", text, re.MULTILINE):
        entries[number][key] = value.strip()
    return list(entries.values())


def _size(entry: dict[str, str]) -> np.ndarray:
    return np.array([float(entry[key]) for key in ("width", "depth", "height")]) / 100


def _read_model(job: tuple[int, Path, dict[str, str]]) -> dict[str, np.ndarray]:
    number, library, entry = job
    inside = entry["model"].lstrip("/")
    with TemporaryDirectory() as folder, zipfile.ZipFile(library) as archive:
        beside = inside.rpartition("/")[0] + "/"
        archive.extractall(folder, [name for name in archive.namelist() if name.startswith(beside)])
        with o3d.utility.VerbosityContextManager(o3d.utility.VerbosityLevel.Error):
            model = o3d.io.read_triangle_model(str(Path(folder, archive.extract(inside, folder))))
    pieces = sorted(model.meshes, key=lambda piece: -piece.mesh.get_surface_area())
    if not pieces:
        raise DataError(f"cannot read the model {inside} in {library}")
    materials = list(dict.fromkeys(piece.material_idx for piece in pieces))
    first, *others = (
        Mesh(np.asarray(piece.mesh.vertices), np.asarray(piece.mesh.triangles)).as_part(
            materials.index(piece.material_idx)
        )
        for piece in pieces
    )
    rotation = np.array(entry.get("modelRotation", "1 0 0 0 1 0 0 0 1").split(), float).reshape(3, 3)
    size = _size(entry)
    mesh = _thinned(sum(others, first).moved(rotation=_Z_UP @ rotation).resized(size))
    arrays = {
        "name": np.array(entry["name"].lower()),
        "vertices": mesh.resized(np.full(3, _STEPS)).vertices.T.round().astype(np.int16, order="C"),
        "faces": mesh.faces.T.astype(np.uint16, order="C"),
        "colours": np.array([_colour(model.materials[material]) for material in materials]).astype(np.uint8),
        "size": np.append(size, float(entry.get("dropOnTopElevation", entry["height"])) / 100 / size[2]),
    }
    return {f"{number}/{name}": values for name, values in arrays.items()}


def _thinned(mesh: Mesh) -> Mesh:
    cell, sizes = voxelise(mesh.vertices / np.sqrt(mesh.size.clip(0.01) * mesh.size.max()), 1 / _CELLS)
    corners = np.sort(cell[mesh.faces[:, :3]], axis=1)
    faces = np.column_stack([corners, mesh.faces[:, 3]])[np.diff(corners).all(1)]
    faces = faces[np.unique(faces[:, :3], axis=0, return_index=True)[1]]
    return Mesh(group_mean(mesh.vertices, cell, len(sizes)), faces)


def _colour(material: "o3d.visualization.rendering.MaterialRecord") -> np.ndarray:
    if material.albedo_img is None:
        return 255 * np.clip(material.base_color[:3], 0, 1)
    return np.resize(np.atleast_3d(np.asarray(material.albedo_img)).mean((0, 1))[:3], 3).clip(0, 255)
