"""These tabletops hold two identical objects, and their sentences are ambiguous between the two."""

import random

import numpy as np
from numpy.random import Generator

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.data.dataset import Instance, Sentence
from position3d_ros.data.generator.camera import UP, Renderer
from position3d_ros.data.generator.language.mentions import Mention
from position3d_ros.data.generator.language.wording import request
from position3d_ros.data.generator.scenes import instances_of
from position3d_ros.data.generator.world import Pile, make_object, make_table

_SHAPES = ("ball", "banana", "book", "bottle", "bowl", "box", "can", "cup", "mug", "vase")
_TWINS = (1, 2)  # their instances
_REACH = 0.27  # m
_WIDTH = 640  # pixels
_MIN_PIXELS = 400


def make_twin_cloud(rng: Generator) -> tuple[PointCloud, np.ndarray, list[Instance]]:
    """Render one noisy view of the twins, each turned its own way, among two to five things of other shapes."""
    names = rng.choice(_SHAPES, rng.integers(3, 7), replace=False)
    objects, bodies = [make_object(rng, str(name), plain=True) for name in names], [make_table(rng, _REACH + 0.1)]
    pile = Pile(bodies, _REACH)
    for body in objects[:1] + objects:
        pile.add(rng, body, "plain")
    renderer = Renderer(
        bodies, rng.uniform([-2, -2.5, 1.3], [2, 0.3, 2.8]), rng.uniform(0.5, 0.9), rng.normal(1, 0.03, 3)
    )
    elevation = np.radians(rng.uniform(25, 55))
    eye = rng.uniform(0.8, 1.1) * np.array([0, -np.cos(elevation), np.sin(elevation)])
    frame = renderer.photograph(rng, eye, 0.05 * UP, np.radians(58), _WIDTH, rng.uniform(0.3, 1))
    seen = frame.instance[np.isfinite(frame.xyz[..., 2])]
    if len(bodies) < len(objects) + 2 or min(np.sum(seen == twin) for twin in _TWINS) < _MIN_PIXELS:
        return make_twin_cloud(rng)
    return PointCloud(frame.xyz, frame.rgb, frame.axes @ UP, (0, 0, 0)), frame.instance, instances_of(bodies)


def describe_twins(rng: random.Random, instances: list[Instance]) -> list[Sentence]:
    """Refer to the twins by their name, and by their colour and name."""
    twin = instances[_TWINS[0]]
    mentions = Mention(twin.name, _TWINS), Mention(twin.name, _TWINS, str(twin.colour), colour=twin.colour)
    texts = (request(rng, "the " + mention.text("target")) for mention in mentions)
    return [Sentence(text.text, _TWINS, "ambiguous", phrases=text.phrases) for text in texts]
