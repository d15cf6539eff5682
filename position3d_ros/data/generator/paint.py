"""Generated surfaces get their colours from these procedural textures."""

from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator

from position3d_ros.cloud.colour_terms import COLOUR_NAMES, SHADES


@dataclass(frozen=True, eq=False)
class Patch:
    """A patch is a coloured region of space."""

    centre: np.ndarray
    radii: np.ndarray
    colour: np.ndarray
    rounded: bool = False
    waves: np.ndarray | None = None  # [2, 3], radians per metre: lettering, grain or checks within the region


@dataclass(frozen=True, eq=False)
class Paint:
    base: np.ndarray  # RGB, 0 to 255
    patches: list[Patch] = field(default_factory=list)
    trim: tuple[np.ndarray, ...] = ()  # the colours of a mesh's further parts

    def at(self, xyz: np.ndarray, part: np.ndarray) -> np.ndarray:
        """Return the colours [N, 3] at points of the painted thing's own frame."""
        rgb = np.array([self.base, *self.trim], np.float32).take(part, 0, mode="wrap")
        for patch in self.patches:
            x, y, z = np.square((xyz - patch.centre) / patch.radii).T
            inside = np.flatnonzero((x + y + z if patch.rounded else np.maximum(np.maximum(x, y), z)) < 1)
            if patch.waves is not None:
                first, second = np.sin(patch.waves @ xyz[inside].T + 1)
                inside = inside[first * second > 0]
            rgb[inside] = patch.colour
        return rgb


def shade(rng: Generator, name: str | None = None) -> np.ndarray:
    """Return a random shade of a colour term, or of any."""
    shades = SHADES[name or str(rng.choice(COLOUR_NAMES))]
    return (shades[rng.integers(len(shades))] + rng.normal(0, 7, 3)).clip(0, 255)


def object_paint(rng: Generator, colour: str, vertices: np.ndarray, printed: bool) -> Paint:
    """Paint an object plain, or printed like packaging: labels, lettering, bands and a lid."""
    low, high = vertices.min(0), vertices.max(0)
    size, patches = high - low, []
    palette = [shade(rng, "white"), shade(rng, "black"), *(shade(rng) for _ in range(3))]
    for _ in range(rng.integers(2, 16) if printed else 0):
        centre, radii = vertices[rng.integers(len(vertices))], size * rng.uniform(0.08, 0.35, 3) + 0.003
        if rng.random() < 0.7:  # right through, so that it shows on two faces
            centre = rng.uniform(low, high)
            radii[rng.integers(3)] = 1
        if rng.random() < 0.15:
            radii = np.array([1, 1, size[2] * rng.uniform(0.04, 0.2)])
        waves = rng.normal(0, 350, (2, 3)) if rng.random() < 0.45 else None
        patches.append(Patch(centre, radii, palette[rng.integers(len(palette))], rng.random() < 0.4, waves))
    if printed and rng.random() < 0.45:
        patches.append(Patch(high, np.array([1, 1, size[2] * rng.uniform(0.02, 0.18)]), shade(rng)))
    if printed and rng.random() < 0.3:  # a picture, or a label that wraps around
        centre, radii = rng.uniform(low, high), size * rng.uniform(0.25, 0.8, 3) + 0.003
        for tint in palette[rng.integers(3) :]:
            patches.insert(0, Patch(centre, radii, tint, waves=rng.normal(0, 12 / size.max(), (2, 3))))
    base = shade(rng, colour)
    return Paint(base, patches, tuple(tint if printed and rng.random() < 0.6 else base for tint in palette[::-1]))


def surface_paint(rng: Generator, middle: np.ndarray) -> Paint:
    """Paint a table, floor or wall plain, grained or checked, with mats, tape and markers near `middle`."""
    base = shade(rng, str(rng.choice(["brown", "brown", "white", "white", "grey", "black", ""])))
    everywhere, patches, style = np.full(3, 99.0), [], rng.random()
    if style < 0.5:
        for _ in range(2):
            grain = rng.normal(0, 1, (2, 3)) * [8, 200, 50]
            patches.append(Patch(middle, everywhere, base * rng.uniform(0.8, 1.1), waves=grain))
    elif style < 0.62:
        patches.append(Patch(middle, everywhere, shade(rng), waves=np.eye(3)[:2] * rng.uniform(30, 120)))
    for _ in range(rng.choice([0, 0, 2, 5, 14])):
        radii = np.array([*rng.uniform(0.01, 0.13, 2), 0.3])
        waves = rng.normal(0, 150, (2, 3)) if rng.random() < 0.5 else None
        patches.append(Patch(middle + rng.normal(0, [0.25, 0.25, 0]), radii, shade(rng), rng.random() < 0.2, waves))
    return Paint(base, patches)
