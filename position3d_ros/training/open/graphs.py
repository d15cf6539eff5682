"""Each scene's labelled superpoint graph is worked out once, and kept in the run's folder."""

import json
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from position3d_ros.data.dataset import Instance, LabelledScene
from position3d_ros.errors import DataError
from position3d_ros.geometry.operators import COMPILED
from position3d_ros.geometry.voxels import overlap
from position3d_ros.segmentation.graph import Graph
from position3d_ros.segmentation.layout import ROLES
from position3d_ros.segmentation.rooms.graph import build_room_graph
from position3d_ros.segmentation.rooms.segmenter import RoomSegmenterConfig
from position3d_ros.segmentation.tabletop.graph import build_graph
from position3d_ros.segmentation.tabletop.segmenter import TabletopSegmenterConfig, tabletop_surface

_COLOURLESS_SHARE = 0.06


class Points(NamedTuple):
    """A room's voxels."""

    xyz: np.ndarray
    normals: np.ndarray
    rgb: np.ndarray
    node: np.ndarray


@dataclass(frozen=True, eq=False)
class LabelledGraph:
    graph: Graph
    up: np.ndarray  # [3]
    instances: list[Instance]
    instance: np.ndarray  # [S], that most of the node's points belong to
    purity: np.ndarray  # [S], their share
    points: Points | None  # of a room

    @property
    def role(self) -> np.ndarray:
        """[S], an index into ROLES."""
        return np.array([ROLES.index(instance.role) for instance in self.instances])[self.instance]


def cache_graph(
    scene: LabelledScene, cache: Path, tabletops: TabletopSegmenterConfig, rooms: RoomSegmenterConfig
) -> None:
    """Build the graph of one scene, sometimes without colour, and for a tabletop at a random scale."""
    path, rng = cache / f"{scene.name}.npz", np.random.default_rng(list(scene.name.encode()))
    valid = scene.cloud.valid() & (scene.instance.ravel() >= 0)
    points = scene.cloud.select(valid)
    rgb = None if rng.random() < _COLOURLESS_SHARE else points.rgb
    arrays: dict[str, Any] = {"up": points.up, "instances": json.dumps([asdict(i) for i in scene.instances]).encode()}
    if scene.is_room:
        surface, graph, node = build_room_graph(points.xyz, rgb, rooms.superpoints, COMPILED)
        voxels = surface.xyz.astype(np.float32), surface.normals.astype(np.float32), surface.rgb.astype(np.uint8)
        arrays |= {
            f"points_{name}": values for name, values in Points(*voxels, node.astype(np.int32))._asdict().items()
        }
    elif points.up is None or points.viewpoint is None:
        raise DataError(f"scene {scene.name} needs `up` and `viewpoint` to be trained on")
    else:
        surface = tabletop_surface((points.xyz - points.viewpoint) * rng.uniform(0.85, 1.25), rgb, tabletops, COMPILED)
        graph, node = build_graph(surface, tabletops.superpoints, COMPILED)
    shared = overlap(node[surface.point_voxel], scene.instance.ravel()[valid], len(graph.nodes), len(scene.instances))
    arrays |= asdict(graph) | {"instance": shared.argmax(1), "purity": shared.max(1) / shared.sum(1)}
    save_arrays(path, arrays)


def save_arrays(path: Path, arrays: dict[str, Any]) -> None:
    """The file appears whole, or not at all."""
    with path.with_suffix(".partial").open("wb") as file:
        np.savez(file, **arrays)
    path.with_suffix(".partial").replace(path)


def read_graph(cache: Path, name: str) -> LabelledGraph:
    with np.load(cache / f"{name}.npz") as arrays:
        graph = Graph(**{field.name: arrays[field.name] for field in fields(Graph)})
        points = Points(*(arrays[f"points_{name}"] for name in Points._fields)) if "points_xyz" in arrays else None
        instances = [Instance(**row) for row in json.loads(arrays["instances"].item())]
        return LabelledGraph(graph, arrays["up"], instances, arrays["instance"], arrays["purity"], points)
