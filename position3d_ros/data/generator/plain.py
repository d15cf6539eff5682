"""Plain scenes are small and clean, with short sentences, so that a narrow network learns them in minutes on a CPU."""

import random

import numpy as np
from numpy.random import Generator

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.data.dataset import Instance, Sentence
from position3d_ros.data.generator.camera import Renderer
from position3d_ros.data.generator.language.mentions import Mention, Namer
from position3d_ros.data.generator.language.relations import NO, YES, SpatialFacts, ranked
from position3d_ros.data.generator.language.wording import Text, fill
from position3d_ros.data.generator.paint import Paint, shade
from position3d_ros.data.generator.scenes import fuse, instances_of
from position3d_ros.data.generator.shapes import cuboid
from position3d_ros.data.generator.world import Body, Pile, make_object

_SHAPES = ("ball", "bottle", "bowl", "box", "can", "mug")
_COLOURS = ("blue", "green", "purple", "red", "white", "yellow")
_LEAST_OBJECTS, _TWINS = 8, 2
_REACH = 0.33  # m
_WIDTH = 160  # pixels
_VOXEL = 0.01  # m
_SENTENCES = 12  # with a look-alike, and as many without
_SIDES = {"left": "left of", "right": "right of", "front": "in front of", "behind": "behind"}
_FRAMES = ("the @", "the @", "pick up the @", "find the @", "give me the @")


def make_plain_cloud(rng: Generator) -> tuple[PointCloud, np.ndarray, list[Instance]]:
    """Fuse three views of eight to ten plain objects, two pairs of them identical, apart on a bare table."""
    top = cuboid([2 * _REACH + 0.22, 1.7 * _REACH + 0.22, 0.005]).moved([0, 0, -0.005])
    bodies = [
        Body("table", top, Paint(shade(rng, str(rng.choice(["brown", "grey"])))), np.zeros(3), np.eye(3), "support")
    ]
    kinds = rng.choice(len(_SHAPES) * len(_COLOURS), _LEAST_OBJECTS - _TWINS + rng.integers(3), replace=False)
    objects = [make_object(rng, _SHAPES[k // len(_COLOURS)], _COLOURS[k % len(_COLOURS)], plain=True) for k in kinds]
    pile = Pile(bodies, _REACH)
    for body in objects[:_TWINS] + objects:
        pile.add(rng, body, "plain")
    renderer = Renderer(
        bodies, rng.uniform([-2, -2.5, 1.3], [2, 0.3, 2.8]), rng.uniform(0.6, 0.9), rng.normal(1, 0.03, 3)
    )
    across, up = np.radians([0, 120, 240]), np.radians(rng.uniform(40, 55, 3))
    eyes = 1.2 * np.column_stack([np.sin(across) * np.cos(up), -np.cos(across) * np.cos(up), np.sin(up)])
    frames = [renderer.photograph(rng, eye, np.zeros(3), np.radians(54), _WIDTH, noise=0) for eye in eyes]
    if len(bodies) < 1 + _TWINS + len(objects):  # one found no room
        return make_plain_cloud(rng)
    return *fuse(rng, frames, [_VOXEL]), instances_of(bodies)


def describe_plainly(
    rng: random.Random, instances: list[Instance], facts: SpatialFacts, visible: list[int]
) -> list[Sentence]:
    """Half of the sentences mean a thing whose twin only its place tells from it."""
    things = [i for i, instance in enumerate(instances) if instance.role == "object"]
    namer = Namer(rng, instances, things)

    def mention(thing: int) -> Mention:
        noun, colour = namer.by_noun(thing), instances[thing].colour
        if len(noun.fits) == 1 and rng.random() < 0.25:
            return noun
        fits = tuple(i for i in noun.fits if instances[i].colour == colour)
        return Mention(noun.noun, fits, str(colour), resembles=tuple(set(noun.fits) - set(fits)), colour=colour)

    def sentence(text: Text, thing: int, kind: str) -> Sentence:
        text = fill(rng.choice(_FRAMES), text)
        return Sentence(text.text, (thing,), kind, phrases=text.phrases)

    singles = [i for i in things if i in visible and len(mention(i).fits) == 1]
    twins = [i for i in things if i in visible and len(mention(i).fits) > 1]
    placed: list[Sentence] = []
    for _ in range(40 * _SENTENCES if singles and twins else 0):
        thing, anchor = rng.choice(twins), rng.choice(singles)
        wanted, side = mention(thing), rng.choice([*_SIDES, "near", "end"])
        name, landmark = wanted.text("target"), mention(anchor).text("anchor")
        if side == "end":
            end = rng.choice(["left", "right"])
            if rng.random() < 0.4 and facts.ranked(list(wanted.fits), end) == thing:
                placed.append(sentence(fill(f"@ on the {end}", name), thing, "superlative"))
        elif side == "near":
            closest = rng.random() < 0.7
            if ranked(list(wanted.fits), facts.distances([anchor]) * (1 if closest else -1)) == thing:
                frame = "@ closest to the @" if closest else "@ farthest from the @"
                placed.append(sentence(fill(frame, name, landmark), thing, "relation"))
        elif all(facts.verdicts[side][i, anchor] == (YES if i == thing else NO) for i in wanted.fits):
            placed.append(sentence(fill(f"@ {_SIDES[side]} the @", name, landmark), thing, "relation"))
        if len(placed) == _SENTENCES:
            break
    named = [(thing, mention(thing)) for thing in rng.choices(singles, k=len(placed))]
    return placed + [sentence(m.text("target"), thing, "attribute" if m.colour else "name") for thing, m in named]
