"""Writing a generated data set."""

import random
from functools import partial
from pathlib import Path

import numpy as np

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.data import dataset
from position3d_ros.data.dataset import Instance, LabelledScene, Sentence
from position3d_ros.data.generator.plain import describe_plainly, make_plain_cloud
from position3d_ros.data.generator.relations import Facts
from position3d_ros.data.generator.scenes import make_cloud
from position3d_ros.data.generator.sentences import Speaker
from position3d_ros.data.parallel import for_each
from position3d_ros.geometry.boxes import upright_box
from position3d_ros.geometry.voxels import group_members
from position3d_ros.scene.layout import Layout
from position3d_ros.scene.viewer import find_viewer

SENTENCES = 12  # tried for each scene
_MIN_POINTS = 60  # of a thing that a sentence may mention


def generate(folder: Path, scenes: int, seed: int, plain: bool = False) -> None:
    """Write `scenes` scenes. Each depends on the seed and its number alone, so a stopped run continues."""
    dataset.create(folder, {"seed": seed} | ({"plain": True} if plain else {}))
    done = set(dataset.scene_names(folder))
    for_each(partial(_write, folder, seed, plain), [i for i in range(scenes) if _name(i) not in done], "scenes")


def make_scene(seed: int, number: int, plain: bool = False) -> LabelledScene:
    cloud, instance, instances = (make_plain_cloud if plain else make_cloud)(np.random.default_rng([seed, number, 0]))
    sentences = describe(random.Random(f"{seed} {number}"), cloud, instance, instances, plain)
    return LabelledScene(_name(number), cloud, instance, instances, sentences)


def describe(
    rng: random.Random, cloud: PointCloud, instance: np.ndarray, instances: list[Instance], plain: bool = False
) -> list[Sentence]:
    """True sentences about what is visible of a generated scene."""
    valid = cloud.valid()
    viewer = find_viewer(cloud)
    xyz = (cloud.select(valid).xyz - viewer.position) @ viewer.level_axes(np.asarray(cloud.up)).T
    members = group_members(instance.ravel()[valid], len(instances))
    boxes = [upright_box(_trimmed(xyz[indices]) if len(indices) else np.zeros((1, 3))) for indices in members]
    layout = Layout.of(boxes, np.zeros((len(boxes), 0)), np.zeros((len(boxes), 0)))
    visible = [i for i, indices in enumerate(members) if len(indices) >= _MIN_POINTS]
    if plain:
        return describe_plainly(rng, instances, Facts(layout, instances), visible)
    speaker = Speaker(rng, instances, Facts(layout, instances), visible)
    return [sentence for sentence in (speaker.say() for _ in range(SENTENCES)) if sentence]


def _trimmed(xyz: np.ndarray) -> np.ndarray:
    """With flying pixels pulled in."""
    return xyz.clip(*np.percentile(xyz, [1, 99], axis=0))


def _name(number: int) -> str:
    return f"scene{number:06d}"


def _write(folder: Path, seed: int, plain: bool, number: int) -> None:
    dataset.write_scene(folder, make_scene(seed, number, plain))
