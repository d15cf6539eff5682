"""Scenes and their sentences are generated here, and written as a data set."""

import random
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from position3d_ros.cloud.colour_terms import COLOUR_NAMES
from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.cloud.viewpoint import find_viewpoint
from position3d_ros.data import dataset
from position3d_ros.data.dataset import Instance, LabelledScene, Sentence
from position3d_ros.data.generator.assets import libraries, read_assets, write_assets
from position3d_ros.data.generator.language.relations import SpatialFacts
from position3d_ros.data.generator.language.sentences import Speaker
from position3d_ros.data.generator.plain import describe_plainly, make_plain_cloud
from position3d_ros.data.generator.rooms.scanner import make_room_cloud
from position3d_ros.data.generator.scenes import make_cloud
from position3d_ros.data.generator.twins import describe_twins, make_twin_cloud
from position3d_ros.data.parallel import for_each
from position3d_ros.errors import DataError
from position3d_ros.geometry.boxes import upright_box
from position3d_ros.geometry.voxels import group_members
from position3d_ros.segmentation.layout import ROLES, Layout
from position3d_ros.segmentation.rooms.frame import room_frame

Style = Literal["cluttered", "plain", "twins", "room"]
ASSETS_FILE = "furniture.npz"
SENTENCES = 12  # tried for each scene
_MIN_POINTS = 60  # of a thing that a sentence may mention


def generate(
    folder: Path, scenes: int, seed: int, style: Style = "cluttered", rooms: int = 0, furniture: Path | None = None
) -> None:
    """Write `scenes` tabletops and `rooms` rooms, with the models in the folder `furniture` if that is given.

    Each depends on the seed and its number alone, so a stopped run continues.
    """
    if not scenes and not rooms:
        raise DataError("there is nothing to generate: ask for at least one scene or room")
    options = {style: style != "cluttered", "furniture": furniture and [path.name for path in libraries(furniture)]}
    dataset.create(folder, {"seed": seed} | {name: value for name, value in options.items() if value})
    assets = folder / ASSETS_FILE
    if furniture and not assets.exists():
        write_assets(furniture, assets)
    done = set(dataset.scene_names(folder))
    wanted: list[tuple[Style, int]] = [(style, scenes), ("room", rooms)]
    jobs = [(i, own) for own, count in wanted for i in range(count) if _name(i, own) not in done]
    for_each(partial(_write, folder, seed, assets if furniture else None), jobs, "scenes")


def make_scene(seed: int, number: int, style: Style = "cluttered", assets: Path | None = None) -> LabelledScene:
    makers: dict[Style, Callable[[np.random.Generator], tuple[PointCloud, np.ndarray, list[Instance]]]] = {
        "cluttered": partial(make_cloud, assets=read_assets(assets)),
        "room": partial(make_room_cloud, assets=read_assets(assets)),
        "plain": make_plain_cloud,
        "twins": make_twin_cloud,
    }
    made = makers[style](np.random.default_rng([seed, number, style == "room"]))
    scene, rng = LabelledScene(_name(number, style), *made, []), random.Random(f"{seed} {number}")
    sentences = describe_twins(rng, scene.instances) if style == "twins" else describe(rng, scene, style == "plain")
    return replace(scene, sentences=sentences)


def describe(rng: random.Random, scene: LabelledScene, plain: bool = False) -> list[Sentence]:
    """Return true sentences about what is visible of a generated scene."""
    cloud, instance, instances, valid = scene.cloud, scene.instance, scene.instances, scene.cloud.valid()
    if scene.is_room:
        origin, axes = room_frame(cloud.xyz)
    else:
        viewer = find_viewpoint(cloud)
        origin, axes = viewer.position, viewer.level_axes(np.asarray(cloud.up))
    xyz = (cloud.select(valid).xyz - origin) @ axes.T
    members = group_members(instance.ravel()[valid], len(instances))
    boxes = [upright_box(_trimmed(xyz[indices]) if len(indices) else np.zeros((1, 3))) for indices in members]
    visible = [i for i, indices in enumerate(members) if len(indices) >= _MIN_POINTS]
    colours = np.array([[thing.colour == name for name in COLOUR_NAMES] for thing in instances], float)
    roles = np.array(
        [[thing.role == role and i in visible for role in ROLES] for i, thing in enumerate(instances)], float
    )
    layout = Layout.of(boxes, colours, roles, room=scene.is_room)
    if plain:
        return describe_plainly(rng, instances, SpatialFacts(layout, instances), visible)
    speaker = Speaker(rng, instances, SpatialFacts(layout, instances), visible)
    return [sentence for sentence in (speaker.say() for _ in range(SENTENCES)) if sentence]


def _trimmed(xyz: np.ndarray) -> np.ndarray:
    """With flying pixels pulled in."""
    return xyz.clip(*np.percentile(xyz, [1, 99], axis=0))


def _name(number: int, style: Style) -> str:
    return f"{dataset.ROOM_PREFIX if style == 'room' else 'scene'}{number:06d}"


def _write(folder: Path, seed: int, assets: Path | None, job: tuple[int, Style]) -> None:
    dataset.write_scene(folder, make_scene(seed, *job, assets))
