"""A floor plan lays out a room's walls, and groups of furniture along and between them. The floor is z = 0."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.random import Generator

from position3d_ros.data.generator.assets import Asset
from position3d_ros.data.generator.paint import Paint, Patch, shade, surface_paint
from position3d_ros.data.generator.rooms.arrangements import ON_FLOOR, ON_WALL, Group, arrangement
from position3d_ros.data.generator.rooms.builders import slab
from position3d_ros.data.generator.rooms.kinds import KINDS, Piece
from position3d_ros.data.generator.shapes import Mesh
from position3d_ros.data.generator.world import Body
from position3d_ros.geometry.boxes import yaw_rotation

_THICKNESS = 0.25  # m, of a wall
_TRIES = 14
# For each use: the least and the greatest side, what it must have, and what it may have. A star marks what stands free.
_USES = {
    "bedroom": (2.8, 5.5, "bed, window", "desks, dresser, wardrobe, television, shelf, bookshelf, *backpack, *shoes, "
                "basket, suitcase, *clothes, picture, armchair, mirror, jacket, bed, trash can, mini fridge, guitar, "
                "floor lamp, fan, *rug, curtain, towel, box"),
    "living room": (3.5, 7, "lounge, television, window", "*lounge, lounge, *dining, bookshelf, cabinet, picture, "
                    "picture, plant, floor lamp, *armchair, *rug, shelf, piano, fireplace, end table, desks, window, "
                    "*ottoman, bicycle, shoes, clock, curtain, tv, bench, *toy"),
    "office": (3, 7, "desks, desks", "desks, *desks, *dining, file cabinet, bookshelf, cabinet, whiteboard, window, "
               "trash can, *office chair, chair, box, copier, shelf, *backpack, lounge, blackboard, water cooler"),
    "meeting room": (3.5, 8, "*dining, whiteboard", "*dining, *dining, dining, chair, *chair, window, tv, picture, "
                     "trash can, blackboard, cabinet, armchair, clock, door, radiator, lounge, *armchair, bench"),
    "kitchen": (2.5, 5.5, "kitchen, kitchen", "kitchen, *island, *dining, dining, trash can, window, refrigerator, "
                "shelf, cabinet, stool, towel, cart, dispenser, picture, water cooler, fire extinguisher"),
    "bathroom": (1.9, 3.8, "washstand, lavatory", "bath, bath, shower, towel, towel, trash can, dispenser, lavatory, "
                 "urinal, *rug, wall shelf, basket, window, picture, washing machine, upper cabinet, wall lamp"),
    "store": (2.5, 7, "shelf", "shelf, *shelf, bookshelf, *bookshelf, box, *box, cabinet, cart, *cart, ladder, copier, "
              "trash can, washing machine, table, bench, bicycle, suitcase, door, air conditioner, upper cabinet"),
    "flat": (5.5, 8, "kitchen, bed, *lounge, window", "television, *dining, *island, desks, washstand, lavatory, door, "
             "curtain, cabinet, wardrobe, shelf, trash can, *backpack, picture, window, *stool, refrigerator, shower"),
}  # fmt: skip


@dataclass
class _Wall:
    start: np.ndarray  # [3]; from here it runs along its own x, with the room towards its -y
    yaw: float
    length: float
    openings: list[tuple[float, float, float, float]] = field(default_factory=list)  # left, right, bottom, top

    def mesh(self, height: float) -> Mesh:
        def strip(left: float, right: float, bottom: float, top: float) -> Mesh:
            return slab(right - left, _THICKNESS, top - bottom, (left + right) / 2, _THICKNESS / 2, bottom)

        mesh, x = slab(self.length, 0.002, 0.002, self.length / 2), 0.0
        for left, right, bottom, top in sorted(self.openings):
            mesh += strip(x, left, 0, height) + strip(left, right, -0.01, bottom) + strip(left, right, top, height)
            x = right
        return mesh + strip(x, self.length, 0, height)


class Plan:
    """`bodies` begin with the floor, the ceiling and the walls. `taken` [N, 2, 3] bounds what stands in the room."""

    def __init__(self, rng: Generator, assets: tuple[Asset, ...]) -> None:
        least, most, needed, optional = _USES[str(rng.choice([*_USES, "bedroom", "office", "living room"]))]
        self.rng, self.size = rng, np.array([*rng.uniform(least, most, 2), rng.uniform(2.4, 3.1)])
        self.taken = np.zeros((0, 2, 3))
        self._walls = self._outline()
        self._things: list[Body] = []
        matching: dict[str, Piece | None] = {}
        extras = rng.choice(optional.split(", "), int(rng.uniform(0.3, 1) * self.size[:2].prod()) + 3).tolist()
        strays = [f"{rng.choice(['', '', '*'])}{rng.choice(list(KINDS))}" for _ in range(rng.integers(4))]
        for name in ["door", *needed.split(", "), *extras, *strays]:
            group = Group(rng, assets, matching)
            arrangement(name.lstrip("*"))(group)
            self._place(group, name.startswith("*"))
        self.bodies = self._shell() + self._things

    def is_free(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Return whether there is room for the boxes, whose corners are [N, 3]."""
        inside = (low[:, :2] > -0.3).all(1) & (high < self.size + np.array([0.3, 0.3, 0])).all(1)
        clashes = (low[:, None] < self.taken[:, 1] - 0.03) & (high[:, None] > self.taken[:, 0] + 0.03)
        return inside & ~np.any(np.all(clashes, 2), 1)

    def _outline(self) -> list[_Wall]:
        """A rectangle, perhaps less a corner, perhaps with partitions."""
        rng, (w, d, h) = self.rng, self.size
        corners = [(0, d), (w, d), (w, 0), (0, 0)]
        if rng.random() < 0.5:
            x, y = rng.uniform(0.06, 0.42, 2) * [w, d]
            corners[3:] = [(x, 0), (x, y), (0, y)]
            self.taken = np.array([[[-1, -1, 0], [x - _THICKNESS, y - _THICKNESS, h]]])
        runs = list(zip(corners, corners[1:] + corners[:1], strict=True))
        for x in rng.uniform(0.3, 0.7, rng.poisson(w * d / 45)) * w:
            y = d - rng.uniform(0.6, 0.45 * d + 0.6)
            runs += [((x, d), (x, y)), ((x + _THICKNESS, y), (x + _THICKNESS, d))]
            self.taken = np.vstack([self.taken, [[[x, y, 0], [x + _THICKNESS, d, h]]]])
        steps = [(np.array([*start, 0]), np.subtract(end, start)) for start, end in runs]
        return [_Wall(start, np.arctan2(step[1], step[0]), np.hypot(*step)) for start, step in steps]

    def _place(self, group: Group, free: bool) -> None:
        rng, bodies = self.rng, group.bodies
        free = free and all(body.rests_on != ON_WALL for body in bodies[:1]) and group.opening is None
        if free:  # what would hang on the wall is left out, with what stands on it
            hung = next((i for i, body in enumerate(bodies) if body.rests_on == ON_WALL), len(bodies))
            bodies = bodies[:hung]
        corners = np.array([_corners(body) for body in bodies])
        left, right = corners[..., 0].min(), corners[..., 0].max()
        lengths = np.array([wall.length for wall in self._walls])
        for _ in range(_TRIES):
            number = int(rng.choice(len(lengths), p=lengths / lengths.sum()))
            wall = self._walls[number]
            if free:
                rotation = yaw_rotation(wall.yaw + rng.normal(0, 0.03 if right - left > 1 else 0.8))
                origin = np.append(rng.uniform(0.1, 0.9, 2) * self.size[:2], 0)
            elif right - left > wall.length:
                continue
            else:  # furniture likes corners
                along = np.clip(rng.uniform(-0.2, 1.2), 0, 1) * (wall.length - right + left) - left
                rotation = yaw_rotation(wall.yaw)
                origin = wall.start + rotation[:, 0] * along - rotation[:, 1] * 0.005
                origin -= rotation[:, 1] * max(corners[..., 1].max(), 0) * (group.opening is None)
            placed = corners @ rotation.T + origin
            low, high = placed.min(1), placed.max(1)
            within = not free or ((low[:, :2] > 0).all() and (high < self.size).all())
            if within and self.is_free(low, high).all():
                self.taken = np.vstack([self.taken, np.stack([low, high], 1)])
                first = 2 + len(self._walls) + len(self._things)
                for body in bodies:
                    base = {ON_FLOOR: 0, ON_WALL: 2 + number}.get(body.rests_on, first + body.rests_on)
                    position = origin + rotation @ body.position
                    self._things.append(
                        replace(body, position=position, rotation=rotation @ body.rotation, rests_on=base)
                    )
                if group.opening:
                    width, bottom, top = group.opening
                    wall.openings.append((along - width / 2, along + width / 2, bottom, top))
                return

    def _shell(self) -> list[Body]:
        rng, (w, d, h) = self.rng, self.size

        def plaster() -> Paint:
            base = shade(rng, "white") * 0.75 + 0.25 * shade(rng) if rng.random() < 0.8 else shade(rng)
            skirting = Patch(np.zeros(3), np.array([99, 99, rng.choice([0.08, 0.12, 1.1])]), shade(rng) / 2 + base / 3)
            return (
                Paint(base, [skirting] * (rng.random() < 0.5)) if rng.random() < 0.9 else surface_paint(rng, np.ones(3))
            )

        usual, middle = plaster(), np.array([w / 2, d / 2, 0])
        level = slab(w + 2, d + 2, 0.01, w / 2, d / 2, -0.01)
        return [
            Body("floor", level, surface_paint(rng, middle), np.zeros(3), np.eye(3), "support"),
            Body("ceiling", level, Paint(usual.base), np.array([0, 0, h]), np.eye(3), "structure"),
            *(
                Body(
                    "wall",
                    wall.mesh(h),
                    usual if rng.random() < 0.85 else plaster(),
                    wall.start,
                    yaw_rotation(wall.yaw),
                    "structure",
                )
                for wall in self._walls
            ),
        ]


def _corners(body: Body) -> np.ndarray:
    low, high = body.mesh.vertices.min(0), body.mesh.vertices.max(0)
    return np.where(np.array(list(np.ndindex(2, 2, 2))), high, low) @ body.rotation.T + body.position
