"""Augmentation shows a scene's imperfect segments from a new side, and renames, recolours and describes them.

The decoder never sees appearance, so any thing can take any name. A few thousand scenes give millions of examples.
"""

import random
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice

import numpy as np
from skimage.color import rgb2lab

from position3d_ros.cloud.colour_terms import COLOUR_NAMES, colour_shares
from position3d_ros.data.dataset import Instance, Sentence
from position3d_ros.data.generator.language import vocabulary
from position3d_ros.data.generator.language.relations import SpatialFacts
from position3d_ros.data.generator.language.sentences import Speaker
from position3d_ros.data.generator.paint import shade
from position3d_ros.data.generator.rooms.kinds import NAMES
from position3d_ros.geometry.boxes import yaw_rotation
from position3d_ros.segmentation.layout import ROLES, Layout
from position3d_ros.training.open.segmented_scenes import SegmentedScene

MAX_TOKENS = 64  # more would only slow a batch down
_MAX_CHARACTERS = 180
_MIN_VOXELS = 35  # of a thing that a sentence may mention
_SHADES = 200
_CLUTTERED_SHARE = 0.4
_TWIN_SHARE = 0.35  # of the things that share a name, so many share their colour too
_USEFUL = sorted({noun for nouns in vocabulary.PURPOSES.values() for noun in nouns})


@dataclass(frozen=True, eq=False)
class AugmentedScene:
    sentences: list[Sentence]
    layout: Layout
    instances: list[Instance]
    purity: np.ndarray  # [S, I], the share of a segment that is an instance
    coverage: np.ndarray  # [S, I], the share of an instance that is in a segment
    labels: list[str] | None  # if these are a detector's boxes


def augment_scene(segmented: SegmentedScene, rng: random.Random, count: int, labelled: bool) -> AugmentedScene | None:
    """Make `count` sentences on one new version of the scene; None if it offers too little to speak of."""
    if not labelled:  # a real scan comes apart more than a generated one
        splits, scraps = (
            (rng.uniform(0, 0.35), rng.randint(0, 14))
            if segmented.room
            else (rng.choice([0, 0, 0.1]), rng.choice([0, 0, 1, 3, 8]))
        )
        draws = np.random.default_rng(rng.getrandbits(32))
        segmented = segmented.most_salient(MAX_TOKENS * 3 // 4).broken(draws, splits, scraps).most_salient(MAX_TOKENS)
    # A detector knows only some of the small things.
    least = _MIN_VOXELS * (rng.choice([1, 2, 4]) if labelled and segmented.room else 1)
    kept = np.flatnonzero((segmented.totals >= least) | (np.arange(len(segmented.totals)) == 0))
    number = {old: new for new, old in enumerate(kept.tolist())} | {-1: -1}
    instances = [replace(segmented.instances[i], rests_on=number.get(segmented.instances[i].rests_on, 0)) for i in kept]
    instances, aliases = _rename_furniture(instances, rng) if segmented.room else (_rename(instances, rng), None)
    accents = rng.choices([*COLOUR_NAMES, "white", "white", "black"], k=len(instances))
    palette = _palettes(rng, instances, accents, segmented.room, labelled)
    true_boxes, boxes = _move(segmented, rng)
    roles = np.eye(len(ROLES))[[ROLES.index(thing.role) for thing in instances]]
    facts, labels = SpatialFacts(_layout(true_boxes[kept], palette, roles, segmented.room), instances), None
    if labelled:
        shell = rng.random() < 0.3
        shown = [
            i for i, thing in enumerate(instances) if thing.rests_on >= 0 or (shell and (i == 0 or segmented.room))
        ]
        if len(shown) > MAX_TOKENS:
            return None
        purity = coverage = np.eye(len(instances))[shown]
        layout = _layout(true_boxes[kept][shown], palette[shown], np.eye(len(ROLES))[[0] * len(shown)], segmented.room)
        plurals = {
            name: vocabulary.plural(name) for name in sorted({thing.name for thing in instances}) if rng.random() < 0.06
        }
        labels = [plurals.get(instances[i].name, instances[i].name) for i in shown]
    else:
        shared = segmented.shared[:, kept]
        purity, coverage = shared / segmented.shared.sum(1, keepdims=True), shared / segmented.totals[kept].clip(1)
        layout = _layout(boxes, purity @ palette, segmented.roles, segmented.room)
        layout = replace(layout, affinity=_doubted(segmented, rng), remoteness=segmented.remoteness)
        if not segmented.room and rng.random() < _CLUTTERED_SHARE:
            layout = _with_background(layout, rng)
            purity, coverage = (np.pad(x, ((0, len(layout) - len(x)), (0, 0))) for x in (purity, coverage))
    if rng.random() < 0.04:
        layout = replace(layout, colours=0 * layout.colours)
    speaker = Speaker(rng, instances, facts, list(range(len(instances))), accents, aliases)
    said = filter(None, (speaker.say() for _ in range(3 * count)))
    sentences = list(islice((sentence for sentence in said if len(sentence.text) <= _MAX_CHARACTERS), count))
    return AugmentedScene(sentences, layout, instances, purity, coverage, labels) if len(sentences) == count else None


def _layout(boxes: np.ndarray, colours: np.ndarray, roles: np.ndarray, room: bool) -> Layout:
    centres, sizes, (cos, sin) = boxes[:, :3], boxes[:, 3:6], np.abs([np.cos(boxes[:, 6]), np.sin(boxes[:, 6])])
    x, y, z = sizes.T
    extents = np.column_stack([cos * x + sin * y, sin * x + cos * y, z])
    return Layout(centres, sizes, extents, colours, roles, np.zeros((len(boxes),) * 2), np.zeros(len(boxes)), room)


def _doubted(segmented: SegmentedScene, rng: random.Random) -> np.ndarray:
    """The affinities, with some false ones: on a real cloud the grouping is less sure of what it parts."""
    draws = np.triu(np.random.default_rng(rng.getrandbits(32)).random(segmented.affinity.shape))
    draws += draws.T
    return np.where((segmented.affinity > 0) & (draws < 0.2), 3.2 * draws, segmented.affinity.clip(max=0.75))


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
    colours = _palettes(rng, [Instance(str(gap), "structure") for gap in gaps], rng.choices(COLOUR_NAMES, k=count))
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
    usual: dict[str, str] = {}
    renamed, colours = [], rng.choices(COLOUR_NAMES, k=rng.choice([4, 8, 30]))
    apart = rng.choice([0.05, 0.3, 0.7])
    for thing in instances:
        if thing.role == "object":
            if thing.name not in names:
                names[thing.name] = rng.choice(list(names.values())) if names and rng.random() < 0.12 else _noun(rng)
            name, colour = _noun(rng) if rng.random() < apart else names[thing.name], rng.choice(colours)
            twin = usual.setdefault(name, colour)
            thing = replace(thing, name=name, colour=twin if rng.random() < _TWIN_SHARE else colour)
        renamed.append(thing)
    return renamed


def _rename_furniture(instances: list[Instance], rng: random.Random) -> tuple[list[Instance], list[list[str]]]:
    """Most keep a name of their kind, whose size is worth learning. Also returns all the names of each."""
    known: dict[str, tuple[list[str], str]] = {}
    renamed, aliases, strange = [], [], rng.choice([0.05, 0.2, 0.6])
    for thing in instances:
        if thing.name not in known:
            names = NAMES[thing.name]
            names = names if rng.random() < 0.65 else rng.sample(names, len(names))
            if thing.role == "object" and rng.random() < strange:
                others = [own for own, _ in known.values() if own[0] not in ("wall", "floor", "ground", "ceiling")]
                fresh = [rng.choice(rng.choice([vocabulary.FURNISHINGS, vocabulary.NOUNS]))]
                names = rng.choice(others) if others and rng.random() < 0.3 else fresh
            known[thing.name] = names, thing.colour or "white"
        names, usual = known[thing.name]
        colour = usual if rng.random() < 0.5 else thing.colour if rng.random() < 0.6 else rng.choice(COLOUR_NAMES)
        renamed.append(replace(thing, name=names[0] if thing.role == "object" else thing.name, colour=colour))
        aliases.append(names)
    called: dict[str, set[str]] = {thing.name: set() for thing in renamed}
    for thing, names in zip(renamed, aliases, strict=True):
        called[thing.name] |= set(names)
    return renamed, [sorted(called[thing.name]) for thing in renamed]


def _noun(rng: random.Random) -> str:
    draw = rng.random()
    if draw < 0.07:  # a brand, or a word that the vocabulary lacks
        return "".join(rng.choices(vocabulary.SYLLABLES, k=rng.randint(2, 3))) + rng.choice(["", "", " box", " can"])
    if draw < 0.1:
        return f"{rng.choice(vocabulary.USES)} {rng.choice(vocabulary.NOUNS[:21] + vocabulary.NOUNS).split()[-1]}"
    if draw > 0.9:
        return rng.choice(_USEFUL)
    if draw < 0.2:
        qualifier = rng.choice(vocabulary.MASS_NOUNS + vocabulary.NOUNS).split()[0]
        return f"{qualifier} {rng.choice(vocabulary.NOUNS).split()[-1]}"
    return rng.choice(
        vocabulary.MASS_NOUNS if draw < 0.32 else vocabulary.NOUNS[:21] if draw < 0.55 else vocabulary.NOUNS
    )


@cache
def _shades(room: bool, averaged: bool) -> np.ndarray:
    """The colour shares of plain things of each colour under varied light, [11, _SHADES, 11].

    A scan's colours bleed into one another, and a detector gives only their mean.
    """
    rng = np.random.default_rng(0)
    albedo = np.array([[shade(rng, name) for _ in range(_SHADES)] for name in COLOUR_NAMES])[:, :, None]
    each = (*albedo.shape[:3], 1)
    exposure = rng.uniform(0.5, 1.25 - 0.2 * room, each) * rng.normal(1, 0.06, albedo.shape)
    shading = np.full(1, 0.9) if averaged else np.linspace(0.6, 1.1, 8)
    pixels = albedo * exposure * shading[:, None] + rng.uniform(0, 22, each)
    pixels += rng.random(each) ** 2 * 0.55 * (pixels.mean(-1, keepdims=True) - pixels)
    pixels += room * rng.uniform(0, 0.45, each) * (rng.uniform(0.5, 1.3, each) * [125, 110, 90] - pixels)
    shares = colour_shares(rgb2lab(pixels.clip(0, 255).reshape(-1, 3) / 255))
    return shares.reshape(*pixels.shape[:3], -1).mean(2)


def _palettes(
    rng: random.Random, things: list[Instance], accents: list[str], room: bool = False, averaged: bool = False
) -> np.ndarray:
    """The colour shares [I, 11] of plain or printed things. Those of one name and colour mostly look alike."""
    draws, count = np.random.default_rng(rng.getrandbits(32)), len(things)
    bases = [thing.colour or rng.choice(["brown", "brown", "white", "grey", "black"]) for thing in things]
    dull = rng.choices(["grey", "brown", "black", "white"], k=count)
    names = (bases, accents, rng.choices(COLOUR_NAMES, k=count), dull)
    terms = np.array([[COLOUR_NAMES.index(name) for name in column] for column in names]).T
    weights = (
        draws.random((count, 4)) * [0, 1, 0.5, 1] * draws.choice([0.05, 0.2, 0.5, 0.9], (count, 1)) * (not averaged)
    )
    weights[:, 0] = np.where(draws.random(count) < 0.06, 0.15, 1)  # people also name a colour that covers little
    shades = _shades(room, averaged)[terms, draws.integers(_SHADES, size=(count, 4))]
    own = (weights[..., None] * shades).sum(1) / weights.sum(1, keepdims=True)
    looks = [(thing.name, thing.colour) for thing in things]
    return own + draws.choice([0, 0.6, 0.9], (count, 1)) * (own[[looks.index(look) for look in looks]] - own)


def _move(segmented: SegmentedScene, rng: random.Random) -> tuple[np.ndarray, np.ndarray]:
    """Walk the viewer around the table or through the room, and perhaps mirror everything."""
    mirror = rng.choice([-1, 1])
    if segmented.room:
        yaw, pivot = rng.randrange(4) * np.pi / 2 + rng.gauss(0, rng.choice([0.02, 0.02, 0.02, 0.3])), np.zeros(3)
        shift = np.array([rng.gauss(0, 1), rng.gauss(0, 1), rng.gauss(0, 0.4)]) * rng.choice([0.1, 0.1, 0.3, 1])
    else:
        placed = [i for i, thing in enumerate(segmented.instances) if thing.rests_on >= 0 and segmented.totals[i]]
        yaw, pivot = rng.gauss(0, 0.6), np.median(segmented.true_boxes[placed, :3], axis=0) if placed else np.zeros(3)
        shift = pivot * rng.uniform(0.85, 1.3) + [rng.gauss(0, 0.08), 0, 0]
    rotation, scale = yaw_rotation(yaw) @ np.diag([mirror, 1, 1]), rng.uniform(0.88, 1.12)
    true_boxes, boxes = (
        np.column_stack([scale * (b[:, :3] - pivot) @ rotation.T + shift, scale * b[:, 3:6], mirror * b[:, 6] + yaw])
        for b in (segmented.true_boxes, segmented.boxes)
    )
    return true_boxes, boxes
