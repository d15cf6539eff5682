"""These functions build meshes of things that a robot picks up. Each stands on z = 0, about the z axis."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

_SIDES = 28


@dataclass(frozen=True, eq=False)
class Mesh:
    vertices: np.ndarray  # [V, 3]
    faces: np.ndarray  # [F, 4]: three vertices, and the part whose colour the face takes

    def moved(self, offset: ArrayLike = (0, 0, 0), rotation: np.ndarray | None = None) -> "Mesh":
        """Return the mesh rotated, then shifted."""
        return Mesh((self.vertices if rotation is None else self.vertices @ rotation.T) + offset, self.faces)

    def scaled(self, factors: ArrayLike) -> "Mesh":
        return Mesh(self.vertices * factors, self.faces)

    def grounded(self) -> "Mesh":
        """Return the mesh centred on the z axis, with its lowest point at z = 0."""
        low, high = self.vertices.min(0), self.vertices.max(0)
        return self.moved(-np.array([*(low + high)[:2] / 2, low[2]]))

    def __add__(self, other: "Mesh") -> "Mesh":
        shifted = other.faces + np.array([1, 1, 1, 0]) * len(self.vertices)
        return Mesh(np.vstack([self.vertices, other.vertices]), np.vstack([self.faces, shifted]))

    def as_part(self, part: int) -> "Mesh":
        return Mesh(self.vertices, np.column_stack([self.faces[:, :3], np.full(len(self.faces), part)]))

    @cached_property
    def size(self) -> np.ndarray:
        return np.ptp(self.vertices, axis=0)

    def resized(self, size: ArrayLike) -> "Mesh":
        """Return the mesh grounded, and stretched to `size`."""
        return self.grounded().scaled(size / self.size.clip(1e-6))

    def crumpled(self, rng: Generator, depth: float, period: float) -> "Mesh":
        """Return the mesh with smooth dents, about `depth` deep and `period` apart."""
        waves = np.sin(self.vertices @ rng.normal(0, 4 / period, (3, 6)) + rng.uniform(0, 7, 6))
        return Mesh(self.vertices + waves @ rng.normal(0, depth / 2, (6, 3)), self.faces)


_SIDES_OF_CUBE = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]])
_CUBE = Mesh(
    np.array(list(product((-0.5, 0.5), (-0.5, 0.5), (0, 1)))),
    np.pad(_SIDES_OF_CUBE[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3), ((0, 0), (0, 1))),
)


def turn(axes: str, *degrees: float) -> np.ndarray:
    """Return the rotation about the fixed `axes`, in their order."""
    return Rotation.from_euler(axes, degrees if len(degrees) > 1 else degrees[0], degrees=True).as_matrix()


def skin(rings: np.ndarray) -> Mesh:
    """Join rings [R, S, 3] into a tube."""
    index = np.arange(rings.size // 3).reshape(rings.shape[:2])
    a, b = index[:-1], index[1:]
    c, d = np.roll(b, -1, 1), np.roll(a, -1, 1)
    return Mesh(rings.reshape(-1, 3), np.stack([a, b, c, 0 * a, a, c, d, 0 * a], -1).reshape(-1, 4))


def pad(size: ArrayLike, puff: float = 0.5) -> Mesh:
    """Build a rectangle, sealed at its edges and filled between them. With `puff` near 0 it is flat on top."""
    x, y = np.meshgrid(np.linspace(-1, 1, 12), np.sin(np.linspace(-np.pi / 2, np.pi / 2, 9)), indexing="ij")
    x = np.sin(x * np.pi / 2)
    z = ((1 - x**2) * (1 - y**2)).clip(0) ** puff
    top = np.stack([x, y, z], -1)
    return skin(np.concatenate([top, top[:, ::-1] * [1, 1, -1]], 1)).resized(size)


def lathe(profile: ArrayLike, squareness: float = 2.0) -> Mesh:
    """Spin (radius, height) pairs about z. A squareness over 2 makes the section a rounded square."""
    radius, height = np.asarray(profile, float).T[..., None]
    angle = np.linspace(0, 2 * np.pi, _SIDES, endpoint=False) + np.pi / 4
    cos, sin = np.cos(angle), np.sin(angle)
    radius = radius / (np.abs(cos) ** squareness + np.abs(sin) ** squareness) ** (1 / squareness)
    return skin(np.stack([radius * cos, radius * sin, height + 0 * cos], -1))


def cuboid(size: ArrayLike) -> Mesh:
    return _CUBE.scaled(size)


def cylinder(radius: float, height: float) -> Mesh:
    return lathe([(0, 0), (radius, 0), (radius, height), (0, height)])


def ellipsoid(size: ArrayLike, squareness: float = 2.0) -> Mesh:
    angle = np.linspace(0, np.pi, 13)
    profile = np.column_stack([np.abs(np.sin(angle)) ** (2 / squareness), 1 - np.cos(angle)]) / 2
    return lathe(profile, squareness).scaled(size)


def arc(radius: float, degrees: float, thickness: ArrayLike) -> Mesh:
    """Build a tube bent about z, centred on the x axis; `thickness` is its radius, or nine radii along it."""
    along = np.radians(np.linspace(-degrees, degrees, 9) / 2)[:, None]
    around = np.linspace(0, 2 * np.pi, 10, endpoint=False)
    tube = np.broadcast_to(thickness, 9)[:, None]
    reach = radius + tube * np.cos(around)
    return skin(np.stack([reach * np.cos(along), reach * np.sin(along), tube * np.sin(around)], -1))


def vessel(bottom: float, top: float, height: float, bulge: float = 1.0, squareness: float = 2.0) -> Mesh:
    """Build an open container, from its bottom radius to its top one. A bulge under 1 rounds it."""
    rise = np.linspace(0, 1, 7) ** 1.5
    outside = np.column_stack([bottom + (top - bottom) * rise**bulge, height * rise])
    inside = (outside - [0.004, 0]).clip([0, 0.005])[::-1]
    return lathe([(0, 0), *outside, *inside, (0, 0.005)], squareness)


def _box(rng: Generator) -> Mesh:
    return cuboid(rng.uniform([0.05, 0.025, 0.04], [0.22, 0.11, 0.27]))


def _book(rng: Generator) -> Mesh:
    return cuboid(rng.uniform([0.13, 0.08, 0.012], [0.27, 0.2, 0.05]))


def _block(rng: Generator) -> Mesh:
    return cuboid(rng.uniform([0.035, 0.03, 0.02], [0.11, 0.07, 0.06]))


def _carton(rng: Generator) -> Mesh:
    size = rng.uniform([0.06, 0.05, 0.12], [0.1, 0.075, 0.22])
    return cuboid(size) + cylinder(0.013, 0.015).moved([size[0] / 5, 0, size[2]]).as_part(1)


def _packet(rng: Generator) -> Mesh:
    mesh = pad(rng.uniform([0.09, 0.06, 0.012], [0.27, 0.18, 0.06]), rng.uniform(0.15, 0.7))
    return mesh.crumpled(rng, rng.uniform(0, 0.004), rng.uniform(0.05, 0.15))


def _card(rng: Generator) -> Mesh:
    """Flat goods, some in a blister."""
    size = rng.uniform([0.08, 0.05, 0.004], [0.24, 0.16, 0.016])
    blister = pad(size * [0.7, 0.6, 0] + [0, 0, rng.uniform(0.015, 0.035)], 0.15).as_part(1)
    return cuboid(size) + blister if rng.random() < 0.4 else cuboid(size)


def _cloth(rng: Generator) -> Mesh:
    mesh = pad(rng.uniform([0.1, 0.08, 0.02], [0.26, 0.18, 0.07]), 0.3)
    return mesh.crumpled(rng, rng.uniform(0.004, 0.012), rng.uniform(0.08, 0.2))


def _tub(rng: Generator) -> Mesh:
    r = rng.uniform(0.05, 0.1)
    mesh = vessel(r * rng.uniform(0.7, 0.95), r, rng.uniform(0.04, 0.11), 0.7, rng.uniform(3, 8))
    return mesh.scaled([1, rng.uniform(0.6, 1), 1])


def _can(rng: Generator) -> Mesh:
    r = rng.uniform(0.026, 0.055)
    h, lid, dip = rng.uniform(0.8, 4.5) * r, r + rng.choice([0, 0.002]), rng.uniform(0, 0.005)
    rim = [(r, h - 0.01), (lid, h - 0.01), (lid, h), (r - 0.003, h), (r - 0.004, h - dip), (0, h - dip)]
    return lathe([(0, 0), (r, 0), *rim])


def _tin(rng: Generator) -> Mesh:
    r, h = rng.uniform(0.04, 0.1), rng.uniform(0.03, 0.09)
    return lathe([(0, 0), (r, 0), (r, h), (0, h)], float(rng.choice([2, 2, 5]))).scaled(
        [1, float(rng.choice([1, 1, 0.6])), 1]
    )


def _bottle(rng: Generator) -> Mesh:
    r, h, neck = rng.uniform([0.02, 0.12, 0.009], [0.048, 0.28, 0.018])
    waist, shoulder, cap = rng.uniform([0.8, 0.5, 1], [1.05, 0.75, 1.4])
    body = [(0, 0), (r, 0), (r, 0.2 * h), (r * waist, 0.38 * h), (r, shoulder * h), (0.8 * r, (shoulder + 0.07) * h)]
    top = [(neck, 0.87 * h), (neck, 0.9 * h), (neck * cap, 0.9 * h), (neck * cap, h), (0, h)]
    return lathe(body + top, float(rng.choice([2, 2, 3.5]))).scaled([1, float(rng.choice([1, 1, 0.65])), 1])


def _jar(rng: Generator) -> Mesh:
    r, h, lid = rng.uniform([0.03, 0.07, 0.75], [0.055, 0.16, 1.0])
    return lathe([(0, 0), (r, 0), (r, 0.75 * h), (0.7 * r, 0.85 * h), (lid * r, 0.86 * h), (lid * r, h), (0, h)])


def _cup(rng: Generator) -> Mesh:
    top = rng.uniform(0.03, 0.05)
    return vessel(top * rng.uniform(0.6, 0.85), top, rng.uniform(0.06, 0.13))


def _mug(rng: Generator) -> Mesh:
    r, h = rng.uniform([0.036, 0.075], [0.052, 0.115])
    handle = arc(0.31 * h, 215, rng.uniform(0.005, 0.008)).moved([r + 0.003, 0, 0.52 * h], turn("x", 90))
    return vessel(r * rng.uniform(0.85, 1), r, h, 0.5) + handle


def _bowl(rng: Generator) -> Mesh:
    r = rng.uniform(0.055, 0.115)
    return vessel(r * rng.uniform(0.35, 0.6), r, r * rng.uniform(0.55, 0.95), 0.55, float(rng.choice([2, 2, 2, 4])))


def _plate(rng: Generator) -> Mesh:
    r = rng.uniform(0.08, 0.13)
    return vessel(0.6 * r, r, rng.uniform(0.016, 0.028))


def _vase(rng: Generator) -> Mesh:
    rise = np.linspace(0, 1, 12)
    radius = rng.uniform(0.03, 0.05) * (1 + 0.4 * np.sin(rise * rng.uniform(4, 7)))
    h = rng.uniform(0.14, 0.26)
    return lathe([(0, 0), *np.column_stack([radius, rise * h]), (0.7 * radius[-1], h), (0, 0.6 * h)])


def _ball(rng: Generator) -> Mesh:
    return ellipsoid(np.full(3, rng.uniform(0.05, 0.13)))


def _fruit(rng: Generator) -> Mesh:
    return ellipsoid(rng.uniform(0.05, 0.085) * rng.uniform([1, 0.9, 0.7], [1.4, 1, 1]))


def _banana(rng: Generator) -> Mesh:
    taper = np.array([0.1, 0.65, 0.9, 1, 1, 1, 0.9, 0.5, 0.2])
    return arc(rng.uniform(0.09, 0.13), rng.uniform(85, 115), rng.uniform(0.016, 0.02) * taper)


def _pen(rng: Generator) -> Mesh:
    return cylinder(rng.uniform(0.007, 0.014), rng.uniform(0.11, 0.2)).moved(rotation=turn("y", 90))


def _hammer(rng: Generator) -> Mesh:
    handle = _pen(rng).scaled([1.3, 1, 1]).moved([0, 0, 0.012])
    return handle + cuboid(rng.uniform([0.02, 0.04, 0.012], [0.05, 0.11, 0.03])).as_part(1)


def _drill(rng: Generator) -> Mesh:
    h, r = rng.uniform([0.11, 0.023], [0.17, 0.032])
    barrel = lathe([(0, 0), (r, 0.01), (r, 0.12), (0.7 * r, 0.13), (0.6 * r, 0.17), (0, 0.175)])
    grip = cylinder(0.02, h).moved(rotation=turn("y", rng.uniform(0, 12)))
    return cuboid([0.09, 0.06, rng.uniform(0.03, 0.05)]).as_part(1) + grip + barrel.moved([-0.05, 0, h], turn("y", 90))


def _toy(rng: Generator) -> Mesh:
    """A body with limbs: animals, vehicles and gadgets."""
    size = rng.uniform([0.05, 0.035, 0.03], [0.18, 0.09, 0.1])
    mesh = ellipsoid(size, float(rng.choice([2, 2, 5])))
    for _ in range(rng.integers(2, 7)):
        part = rng.uniform([0.1, 0.15, 0.4], [0.55, 0.55, 0.9]) * size.max()
        limb = cuboid(part * [0.5, 1, 1]) if rng.random() < 0.3 else ellipsoid(part)
        root = (rng.uniform(-0.35, 0.35, 3) + np.array([0, 0, 0.5])) * size
        mesh += limb.moved(root, turn("yz", rng.uniform(0, 115), rng.uniform(0, 360))).as_part(int(rng.integers(3)))
    return mesh


@dataclass(frozen=True)
class Shape:
    build: Callable[[Generator], Mesh]
    share: float  # how common it is, relative to the others
    topples: float = 0.0  # the chance that it lies on its side
    flips: float = 0.0  # the chance that it stands upside down
    carries: bool = False  # whether things can be stacked on it
    hollow: bool = False
    printed: float = 0.3  # the chance of a many-coloured print
    colours: tuple[str, ...] = ()  # empty: any
    glass: float = 0.0  # the chance that it is clear


SHAPES = {
    "box": Shape(_box, 5, topples=0.4, carries=True, printed=0.9),
    "book": Shape(_book, 2.5, topples=0.08, carries=True, printed=0.8),
    "block": Shape(_block, 1, carries=True),
    "carton": Shape(_carton, 1, topples=0.2, printed=0.95),
    "packet": Shape(_packet, 1.2, carries=True, printed=0.9),
    "card": Shape(_card, 0.7, carries=True, printed=0.95),
    "cloth": Shape(_cloth, 0.4),
    "tub": Shape(_tub, 0.7, flips=0.15, hollow=True, glass=0.1),
    "can": Shape(_can, 3.5, topples=0.15, carries=True, printed=0.9),
    "tin": Shape(_tin, 1.2, carries=True, printed=0.8),
    "bottle": Shape(_bottle, 3, topples=0.25, printed=0.75, glass=0.15),
    "jar": Shape(_jar, 0.8, topples=0.1, carries=True, printed=0.8),
    "cup": Shape(_cup, 1.2, topples=0.08, flips=0.1, hollow=True, glass=0.2),
    "mug": Shape(_mug, 2, topples=0.05, flips=0.05, hollow=True),
    "bowl": Shape(_bowl, 2.2, flips=0.2, carries=True, hollow=True, printed=0.2),
    "plate": Shape(_plate, 0.5, carries=True, hollow=True),
    "vase": Shape(_vase, 0.4, glass=0.2),
    "ball": Shape(_ball, 0.5),
    "fruit": Shape(_fruit, 0.8, printed=0, colours=("red", "green", "orange", "yellow")),
    "banana": Shape(_banana, 0.6, printed=0, colours=("yellow",)),
    "pen": Shape(_pen, 0.5),
    "hammer": Shape(_hammer, 0.6, printed=0.7),
    "drill": Shape(_drill, 0.9, topples=0.5, printed=0.9),
    "toy": Shape(_toy, 3, printed=0.6),
}
