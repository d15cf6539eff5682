"""Examples for the decoder: a scene's imperfect segments, seen from a new side, renamed, recoloured and described.

The decoder never sees appearance, so any thing can take any name. A few thousand scenes give millions of examples.
"""

import random
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from skimage.color import rgb2lab

from position3d_ros.data.dataset import Instance, Sentence
from position3d_ros.data.generator import vocabulary
from position3d_ros.data.generator.paint import shade
from position3d_ros.data.generator.relations import Facts
from position3d_ros.data.generator.sentences import Speaker
from position3d_ros.geometry.boxes import Box, upright_box, yaw_rotation
from position3d_ros.geometry.neighbours import unit
from position3d_ros.geometry.voxels import group_members, group_sum
from position3d_ros.scene.colours import COLOUR_NAMES, colour_shares
from position3d_ros.scene.grouping import GroupingNetwork
from position3d_ros.scene.layout import ROLES, Layout
from position3d_ros.scene.segments import CUT, find_segments, remoteness
from position3d_ros.scene.viewer import Viewer
from position3d_ros.training.graphs import LabelledGraph

_MIN_VOXELS = 40  # of a thing that a sentence may mention
_CUTS = (0.4, 0.65, 0.65, 0.75, 0.85, 0.92)  # other cuts split and merge, as a real sensor makes the grouping do
_SHADES = 200
_CLUTTERED_SHARE = 0.4


@dataclass(frozen=True, eq=False)
class Stage:
    """A scene's true things and its segments, in the viewer's frame."""

    instances: list[Instance]
    true_boxes: list[Box]
    visible: list[int]
    boxes: list[Box]
    roles: np.ndarray  # [S, 3]
    affinity: np.ndarray  # [S, S]
    remoteness: np.ndarray  # [S]
    shared: np.ndarray  # [S, I], voxels
    totals: np.ndarray  # [I], voxels


@dataclass(frozen=True, eq=False)
class Example:
    sentence: Sentence
    layout: Layout
    instances: list[Instance]
    purity: np.ndarray  # [S, I], the share of a segment that is an instance
    coverage: np.ndarray  # [S, I], the share of an instance that is in a segment
    exact: bool  # whether these are a detector's boxes


def build_stage(scene: LabelledGraph, instances: list[Instance], network: GroupingNetwork, rng: random.Random) -> Stage:
    graph = scene.graph
    segments = find_segments(graph, *network.predict(graph, scene.up), rng.choice(_CUTS))
    axes = Viewer(np.zeros(3), unit(graph.voxels @ unit(graph.centres))).level_axes(scene.up)
    # Four points stand for each superpoint: the ends of its two long axes.
    variances, directions = np.linalg.eigh(graph.spreads)
    arms = (directions * np.sqrt(3 * variances.clip(0))[:, None]).transpose(0, 2, 1)[:, 1:]
    points = (graph.centres[:, None] + np.concatenate([arms, -arms], 1)) @ axes.T

    def boxes(group: np.ndarray, count: int) -> list[Box]:
        return [
            upright_box(points[nodes].reshape(-1, 3) if len(nodes) else np.zeros((1, 3)))
            for nodes in group_members(group, count)
        ]

    voxels = np.eye(len(instances))[scene.instance] * graph.voxels[:, None]
    kept, totals = segments.node_segment >= 0, voxels.sum(0)
    shared = group_sum(voxels[kept], segments.node_segment[kept], len(segments))
    visible = np.flatnonzero(totals >= _MIN_VOXELS).tolist()
    true_boxes, found = boxes(scene.instance, len(instances)), boxes(segments.node_segment, len(segments))
    gaps = remoteness(graph, segments, scene.up)
    return Stage(instances, true_boxes, visible, found, segments.roles, segments.affinity, gaps, shared, totals)


def retell(stage: Stage, rng: random.Random, count: int) -> list[Example]:
    """Up to `count` sentences on one new version of the stage."""
    instances = _rename(stage.instances, rng)
    accents = rng.choices([*COLOUR_NAMES, "white", "white", "black"], k=len(instances))
    palette = np.array([_palette(rng, thing, accent) for thing, accent in zip(instances, accents, strict=True)])
    true_boxes, boxes = _move(stage, rng)
    roles = np.eye(len(ROLES))[[ROLES.index(thing.role) for thing in instances]]
    facts = Facts(Layout.of(true_boxes, palette, roles), instances)
    exact = rng.random() < 0.12
    if exact:
        shown = [i for i in stage.visible if instances[i].rests_on >= 0 or (i == 0 and rng.random() < 0.5)]
        purity = coverage = np.eye(len(instances))[shown]
        colours = np.array(
            [_shades()[COLOUR_NAMES.index(instances[i].colour or "brown"), rng.randrange(_SHADES)] for i in shown]
        )
        layout = Layout.of([true_boxes[i] for i in shown], colours, np.eye(len(ROLES))[[0] * len(shown)])
    else:
        purity, coverage = stage.shared / stage.shared.sum(1, keepdims=True), stage.shared / stage.totals.clip(1)
        layout = Layout.of(boxes, purity @ palette, stage.roles, _doubted(stage, rng), stage.remoteness)
        if rng.random() < _CLUTTERED_SHARE:
            layout = _with_background(layout, rng)
            purity, coverage = (
                np.pad(shares, ((0, len(layout) - len(shares)), (0, 0))) for shares in (purity, coverage)
            )
    if len(layout) == 0:
        return []
    if rng.random() < 0.04:
        layout = replace(layout, colours=0 * layout.colours)
    speaker = Speaker(rng, instances, facts, stage.visible, accents)
    sentences = (speaker.say() for _ in range(count))
    return [Example(sentence, layout, instances, purity, coverage, exact) for sentence in sentences if sentence]


def _doubted(stage: Stage, rng: random.Random) -> np.ndarray:
    """The affinities, with some false ones: on a real cloud the grouping is less sure of what it parts."""
    draws = np.triu(np.random.default_rng(rng.getrandbits(32)).random(stage.affinity.shape))
    draws += draws.T
    return np.where((stage.affinity > 0) & (draws < 0.2), 3.2 * draws, stage.affinity.clip(max=CUT))


def _with_background(layout: Layout, rng: random.Random) -> Layout:
    """Add what shows behind a real table: bits of chairs, machines and shelves, which no sentence means."""
    near = np.flatnonzero((layout.objectness > 0.5) & (layout.remoteness < 0.15))
    if len(near) == 0:
        return layout
    middle, count = layout.centres[near].mean(0), rng.randint(1, 6)
    reach = np.linalg.norm(layout.centres[near] - middle, axis=1).max()
    gaps = np.array([rng.uniform(0.15, 0.9) for _ in range(count)])
    places = [
        middle + yaw_rotation(rng.uniform(-1.3, 1.3)) @ [0, reach + gap + rng.uniform(0.05, 0.4), rng.gauss(0, 0.25)]
        for gap in gaps
    ]
    sizes = np.array(
        [[*sorted(rng.lognormvariate(-2, 0.7) for _ in "xy")[::-1], rng.lognormvariate(-2, 0.8)] for _ in gaps]
    )
    colours = [_palette(rng, Instance("", "structure"), rng.choice(COLOUR_NAMES)) for _ in gaps]
    roles = [(objectness, 0, 1 - objectness) for objectness in (rng.random() ** 0.4 for _ in gaps)]
    return Layout(
        np.vstack([layout.centres, places]),
        np.vstack([layout.sizes, sizes]),
        np.vstack([layout.extents, sizes]),
        np.vstack([layout.colours, colours]),
        np.vstack([layout.roles, roles]),
        np.pad(layout.affinity, (0, count)),
        np.append(layout.remoteness, gaps),
    )


def _rename(instances: list[Instance], rng: random.Random) -> list[Instance]:
    """Things of one shape mostly share a name, and some of different shapes do too."""
    names: dict[str, str] = {}
    renamed, colours = [], rng.choices(COLOUR_NAMES, k=rng.choice([4, 8, 30]))
    apart = rng.choice([0.05, 0.3, 0.7])
    for thing in instances:
        if thing.role == "object":
            if thing.name not in names:
                names[thing.name] = rng.choice(list(names.values())) if names and rng.random() < 0.12 else _noun(rng)
            thing = replace(
                thing, name=_noun(rng) if rng.random() < apart else names[thing.name], colour=rng.choice(colours)
            )
        renamed.append(thing)
    return renamed


def _noun(rng: random.Random) -> str:
    draw = rng.random()
    if draw < 0.07:  # a brand, or a word that the vocabulary lacks
        return "".join(rng.choices(vocabulary.SYLLABLES, k=rng.randint(2, 3))) + rng.choice(["", "", " box", " can"])
    if draw < 0.1:
        return f"{rng.choice(vocabulary.USES)} {rng.choice(vocabulary.NOUNS[:21] + vocabulary.NOUNS).split()[-1]}"
    if draw < 0.2:
        qualifier = rng.choice(vocabulary.MASS_NOUNS + vocabulary.NOUNS).split()[0]
        return f"{qualifier} {rng.choice(vocabulary.NOUNS).split()[-1]}"
    return rng.choice(
        vocabulary.MASS_NOUNS if draw < 0.32 else vocabulary.NOUNS[:21] if draw < 0.55 else vocabulary.NOUNS
    )


@cache
def _shades() -> np.ndarray:
    """The colour shares of plain things of each colour under varied light, [11, _SHADES, 11]."""
    rng = np.random.default_rng(0)
    albedo = np.array([[shade(rng, name) for _ in range(_SHADES)] for name in COLOUR_NAMES])[:, :, None]
    exposure = rng.uniform(0.5, 1.25, (*albedo.shape[:3], 1)) * rng.normal(1, 0.06, albedo.shape)
    pixels = albedo * exposure * np.linspace(0.6, 1.1, 8)[:, None] + rng.uniform(0, 22, (*albedo.shape[:3], 1))
    dullness = rng.random(exposure.shape) ** 2 * 0.55
    pixels += dullness * (pixels.mean(-1, keepdims=True) - pixels)
    shares = colour_shares(rgb2lab(pixels.clip(0, 255).reshape(-1, 3) / 255))
    return shares.reshape(*pixels.shape[:3], -1).mean(2)


def _palette(rng: random.Random, thing: Instance, accent: str) -> np.ndarray:
    """The colour shares of a thing, plain or printed."""
    base = thing.colour or rng.choice(["brown", "brown", "white", "grey", "black", accent])
    terms = [base, accent, rng.choice(COLOUR_NAMES), rng.choice(["grey", "brown", "black", "white"])]
    weights = np.array([1, rng.random(), rng.random() / 2, rng.random()]) * [
        1,
        *[rng.choice([0.05, 0.2, 0.5, 0.9])] * 3,
    ]
    weights[0] *= 0.15 if rng.random() < 0.06 else 1  # people also name a colour that covers little
    shades = _shades()[[COLOUR_NAMES.index(term) for term in terms], rng.choices(range(_SHADES), k=4)]
    return weights @ shades / weights.sum()


def _move(stage: Stage, rng: random.Random) -> tuple[list[Box], list[Box]]:
    """Walk the viewer around the table, and perhaps mirror everything."""
    on_table = [box.center for box, thing in zip(stage.true_boxes, stage.instances, strict=True) if thing.rests_on >= 0]
    pivot = np.median(on_table, axis=0) if on_table else np.zeros(3)
    rotation = yaw_rotation(rng.gauss(0, 0.6)) @ np.diag([rng.choice([-1, 1]), 1, 1])
    shift = pivot * rng.uniform(0.85, 1.3) - rotation @ pivot + [rng.gauss(0, 0.08), 0, 0]
    true_boxes, boxes = (
        [box.transformed(rotation, shift) for box in group] for group in (stage.true_boxes, stage.boxes)
    )
    return true_boxes, boxes
