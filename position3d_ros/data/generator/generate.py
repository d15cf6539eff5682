"""Writing a generated data set."""

import random
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from position3d_ros.data import dataset
from position3d_ros.data.dataset import LabelledScene, Sentence
from position3d_ros.data.generator.assets import libraries, read_assets, write_assets
from position3d_ros.data.generator.plain import describe_plainly, make_plain_cloud
from position3d_ros.data.generator.relations import Facts
from position3d_ros.data.generator.rooms.scanner import make_room_cloud
from position3d_ros.data.generator.scenes import make_cloud
from position3d_ros.data.generator.sentences import Speaker
from position3d_ros.data.parallel import for_each
from position3d_ros.errors import DataError
from position3d_ros.geometry.boxes import upright_box
from position3d_ros.geometry.voxels import group_members
from position3d_ros.scene.colours import COLOUR_NAMES
from position3d_ros.scene.layout import ROLES, Layout
from position3d_ros.scene.rooms.frame import room_frame
from position3d_ros.scene.viewer import find_viewer

ASSETS_FILE = "furniture.npz"
SENTENCES = 12  # tried for each scene
_MIN_POINTS = 60  # of a thing that a sentence may mention


def generate(
    folder: Path, scenes: int, seed: int, plain: bool = False, rooms: int = 0, furniture: Path | None = None
) -> None:
    """Write `scenes` tabletops and `rooms` rooms, with the models in the folder `furniture` if that is given.

    Each depends on the seed and its number alone, so a stopped run continues.
    """
    if not scenes and not rooms:
        raise DataError("there is nothing to generate: ask for at least one scene or room")
    options = {"plain": plain, "furniture": furniture and [library.name for library in libraries(furniture)]}
    dataset.create(folder, {"seed": seed} | {name: value for name, value in options.items() if value})
    assets = folder / ASSETS_FILE
    if furniture and not assets.exists():
        write_assets(furniture, assets)
    done = set(dataset.scene_names(folder))
    jobs = [(i, room) for room, count in ((False, scenes), (True, rooms)) for i in range(count)]
    jobs = [job for job in jobs if _name(*job) not in done]
    for_each(partial(_write, folder, seed, plain, assets if furniture else None), jobs, "scenes")


def make_cloud_of(seed: int, number: int, room: bool, assets: Path | None) -> LabelledScene:
    """A scene without sentences."""
    make = make_room_cloud if room else make_cloud
    return LabelledScene(
        _name(number, room), *make(np.random.default_rng([seed, number, room]), read_assets(assets)), []
    )


def make_scene(
    seed: int, number: int, plain: bool = False, room: bool = False, assets: Path | None = None
) -> LabelledScene:
    plain = plain and not room
    if plain:
        scene = LabelledScene(_name(number, room), *make_plain_cloud(np.random.default_rng([seed, number, 0])), [])
    else:
        scene = make_cloud_of(seed, number, room, assets)
    rng = random.Random(f"{seed} {number}")
    return replace(scene, sentences=describe(rng, scene, plain))


def describe(rng: random.Random, scene: LabelledScene, plain: bool = False) -> list[Sentence]:
    """True sentences about what is visible of a generated scene."""
    cloud, instance, instances, valid = scene.cloud, scene.instance, scene.instances, scene.cloud.valid()
    if scene.is_room:
        origin, axes = room_frame(cloud.xyz)
    else:
        viewer = find_viewer(cloud)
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
        return describe_plainly(rng, instances, Facts(layout, instances), visible)
    speaker = Speaker(rng, instances, Facts(layout, instances), visible)
    return [sentence for sentence in (speaker.say() for _ in range(SENTENCES)) if sentence]


def _trimmed(xyz: np.ndarray) -> np.ndarray:
    """With flying pixels pulled in."""
    return xyz.clip(*np.percentile(xyz, [1, 99], axis=0))


def _name(number: int, room: bool) -> str:
    return f"{dataset.ROOM_PREFIX if room else 'scene'}{number:06d}"


def _write(folder: Path, seed: int, plain: bool, assets: Path | None, job: tuple[int, bool]) -> None:
    number, room = job
    dataset.write_scene(folder, make_scene(seed, number, plain, room, assets))
