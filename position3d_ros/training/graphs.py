"""Labelled superpoint graphs, worked out once for each scene and kept in the run's folder."""

from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from position3d_ros.data.dataset import read_scene
from position3d_ros.errors import DataError
from position3d_ros.geometry.voxels import overlap
from position3d_ros.scene.graph import Graph, build_graph
from position3d_ros.scene.layout import ROLES
from position3d_ros.scene.surface import build_surface

_COLOURLESS_SHARE = 0.06


@dataclass(frozen=True, eq=False)
class LabelledGraph:
    graph: Graph
    up: np.ndarray  # [3]
    instance: np.ndarray  # [S], that most of the node's points belong to
    purity: np.ndarray  # [S], their share
    role: np.ndarray  # [S], an index into ROLES


def cache_graph(data: Path, name: str, cache: Path) -> None:
    """Build the graph of one scene, at a random scale and sometimes without colour, unless it is there already."""
    path = cache / f"{name}.npz"
    if path.exists():
        return
    scene, rng = read_scene(data, name), np.random.default_rng(list(name.encode()))
    valid = scene.cloud.valid() & (scene.instance.ravel() >= 0)
    points = scene.cloud.select(valid)
    if points.up is None or points.viewpoint is None:
        raise DataError(f"scene {name} in {data} needs `up` and `viewpoint` to be trained on")
    xyz = (points.xyz - points.viewpoint) * rng.uniform(0.85, 1.25)
    surface = build_surface(xyz, None if rng.random() < _COLOURLESS_SHARE else points.rgb)
    graph, node = build_graph(surface)
    shared = overlap(node[surface.point_voxel], scene.instance.ravel()[valid], len(graph.nodes), len(scene.instances))
    role = np.array([ROLES.index(instance.role) for instance in scene.instances])[shared.argmax(1)]
    arrays: dict[str, Any] = asdict(graph) | {"edges": graph.edges.astype(np.float16)}
    arrays |= {"up": points.up, "instance": shared.argmax(1), "purity": shared.max(1) / shared.sum(1), "role": role}
    with path.with_suffix(".partial").open("wb") as file:
        np.savez(file, **arrays)
    path.with_suffix(".partial").replace(path)


def read_graph(cache: Path, name: str) -> LabelledGraph:
    with np.load(cache / f"{name}.npz") as arrays:
        graph = Graph(**{field.name: arrays[field.name] for field in fields(Graph)})
        return LabelledGraph(graph, arrays["up"], arrays["instance"], arrays["purity"], arrays["role"])
