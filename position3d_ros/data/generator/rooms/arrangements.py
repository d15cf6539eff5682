"""Furniture is arranged in groups that stand together. A group's wall is y = 0, and the room lies towards -y."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from numpy.random import Generator

from position3d_ros.data.generator.assets import Asset
from position3d_ros.data.generator.rooms.kinds import Piece, make_piece
from position3d_ros.data.generator.world import Body
from position3d_ros.geometry.boxes import yaw_rotation

ANY = np.nan
ON_FLOOR, ON_WALL = -1, -2  # as `rests_on`; within a group, any other value is an index into it
_SMALL = ("books", "books", "box", "bottle", "cup", "bag", "bowl", "vase", "toy", "plant", "lamp", "clothes", "speaker")
_ON_DESKS = (*_SMALL[:6], "laptop", "telephone", "lamp", "printer", "books")
_ON_COUNTERS = ("microwave", "coffee maker", "toaster", "bottle", "bowl", "cup", "box")


@dataclass
class Group:
    rng: Generator
    assets: tuple[Asset, ...]
    matching: dict[str, Piece | None]  # a room's chairs, say, are mostly alike
    bodies: list[Body] = field(default_factory=list)
    opening: tuple[float, float, float] | None = None  # in the wall: its width, bottom and top

    def chance(self, share: float) -> bool:
        return bool(self.rng.random() < share)

    def piece(self, name: str, w: float = ANY, d: float = ANY, h: float = ANY) -> Piece:
        """Make a piece of furniture. If no model shows its kind, a box stands in for it."""
        if not np.isnan([w, d, h]).all():
            made = make_piece(self.rng, self.assets, name, np.array([w, d, h]))
        else:
            if name not in self.matching or self.chance(0.7 if name in (*_SMALL, "picture", "pillow") else 0.35):
                self.matching[name] = make_piece(self.rng, self.assets, name)
            made = self.matching[name]
        return made or self.piece("box")

    def put(
        self, piece: Piece, x: float = 0, y: float | None = None, z: float = 0, yaw: float = 0, on: int | None = None
    ) -> int:
        """Add a piece, by default with its back to the wall, and return its index."""
        position = np.array([x, -piece.size[1] / 2 if y is None else y, z])
        on = (ON_WALL if z else ON_FLOOR) if on is None else on
        self.bodies.append(replace(piece.body, position=position, rotation=yaw_rotation(yaw), rests_on=on))
        return len(self.bodies) - 1

    def scatter(self, carrier: Piece, index: int, names: tuple[str, ...], density: float) -> None:
        """Stand about `density` things on each square metre of a carrier's top."""
        base = self.bodies[index]
        for _ in range(self.rng.poisson(density * carrier.size[:2].prod() * self.rng.exponential())):
            thing = self.piece(str(self.rng.choice(names)))
            room = (carrier.size - thing.size)[:2] / 2
            spot = base.position + base.rotation @ [*room * self.rng.uniform(-1, 1, 2), carrier.top]
            others = (body for body in self.bodies if body.rests_on == index)
            if room.min() > -0.03 and all(
                np.hypot(*(body.position - spot)[:2]) > (body.mesh.size[0] + thing.size[0]) / 2.3 for body in others
            ):
                self.put(thing, spot[0], spot[1], spot[2], self.rng.normal(0, 0.4), index)

    def hang_above(self, height: float, names: tuple[str, ...], share: float) -> None:
        if self.chance(share):
            self.put(self.piece(str(self.rng.choice(names))), z=max(height + self.rng.uniform(0.1, 0.45), 1))


def row(group: Group, name: str, most: int = 1, heights: tuple[float, float] = (0, 0)) -> None:
    """Put up to `most` pieces of a kind side by side."""
    x, z, gap = 0.0, group.rng.uniform(*heights), group.rng.choice([0.01, 0.05, 0.25])
    for _ in range(min(group.rng.geometric(0.5), most)):
        piece = group.piece(name)
        loose = not z and piece.size[0] < 0.7 and piece.size[2] < 1.1 and group.chance(0.4)
        y = -piece.size[1] / 2 - group.rng.uniform(0, 0.08 + 0.2 * loose) * (not z)
        index = group.put(piece, x + piece.size[0] / 2, y, z, group.rng.normal(0, 0.3) * loose)
        x += piece.size[0] + gap
        if any(word in name for word in ("cabinet", "dresser", "table", "shelf", "fridge", "bench", "cart")):
            group.scatter(piece, index, _SMALL, 3.5)
        elif name == "box" and group.chance(0.4):
            group.put(group.piece(name), x - gap - piece.size[0] / 2, y, piece.top, group.rng.normal(0, 0.2), index)


def _pillows(group: Group, seat: Piece, index: int, back: float, count: int) -> None:
    for x in (np.arange(count) - (count - 1) / 2) * 0.85 * seat.size[0] / max(count, 1):
        pillow = group.piece("pillow")
        y = -back - pillow.size[1] / 2 - group.rng.uniform(0, 0.1)
        group.put(pillow, x + group.rng.normal(0, 0.04), y, seat.top - 0.03, group.rng.normal(0, 0.2), index)


def bed(group: Group) -> None:
    piece = group.piece("bed")
    index = group.put(piece)
    if piece.size[2] == piece.top:  # a model has pillows of its own
        for back in (0.05, 0.28)[: group.rng.integers(1, 3)]:
            _pillows(group, piece, index, back, int(group.rng.integers(1, 2 + int(piece.size[0] / 0.7))))
    group.scatter(piece, index, ("clothes", "clothes", "backpack", "pillow", "laptop", "toy"), 0.3)
    stand = group.piece("nightstand")
    for side in (-1, 1):
        if group.chance(0.6):
            x = side * ((piece.size[0] + stand.size[0]) / 2 + group.rng.uniform(0.03, 0.2))
            below = group.put(stand, x)
            if group.chance(0.6):
                group.put(group.piece("lamp"), x, -0.2, stand.top, on=below)
            group.scatter(stand, below, _ON_DESKS, 4)
    group.hang_above(1.1, ("picture", "picture", "wall lamp", "wall shelf"), 0.4)


def desks(group: Group) -> None:
    piece, rng = group.piece("desk"), group.rng
    w, d, _ = piece.size
    for x in np.arange(rng.choice([1, 1, 1, 2, 3])) * (w + 0.01):
        index, screens = group.put(piece, x), rng.choice([0, 1, 1, 2])
        for offset in np.arange(screens) - (screens - 1) / 2:
            group.put(group.piece("monitor"), x + 0.6 * offset, -0.2, piece.top, -0.6 * offset, index)
        if screens and group.chance(0.7):
            group.put(group.piece("keyboard"), x, 0.15 - d, piece.top, rng.normal(0, 0.1), index)
        group.scatter(piece, index, _ON_DESKS, 3)
        if group.chance(0.85):
            chair = group.piece("office chair" if group.chance(0.65) else "chair")
            group.put(chair, x + rng.normal(0, 0.15), -d - rng.uniform(-0.05, 0.5), 0, np.pi + rng.normal(0, 0.6))
        if group.chance(0.45):
            under = group.piece(str(rng.choice(["computer tower", "trash can", "box", "backpack"])))
            if under.size[2] < 0.65:
                group.put(under, x + rng.choice([-0.3, 0.3]) * w, -d / 2)
    group.hang_above(1.05, ("picture", "wall shelf", "whiteboard", "upper cabinet", "blackboard"), 0.4)


def lounge(group: Group) -> None:
    piece, rng = group.piece(str(group.rng.choice(["couch", "couch", "couch", "sectional", "armchair"]))), group.rng
    (w, d, h), index = piece.size, group.put(piece)
    _pillows(group, piece, index, 0.3, int(rng.integers(int(w / 0.5) + 1)) * group.chance(0.6))
    if group.chance(0.65):
        low = group.piece("coffee table" if group.chance(0.75) else "ottoman")
        y = -(0.9 if piece.body.name == "sectional" else d) - low.size[1] / 2 - rng.uniform(0.25, 0.55)
        group.scatter(low, group.put(low, -0.4 * (piece.body.name == "sectional"), y), _SMALL, 2)
    for side in (-1, 1):
        if group.chance(0.5):
            beside = group.piece(str(rng.choice(["end table", "end table", "floor lamp", "armchair", "plant"])))
            at = group.put(beside, side * ((w + beside.size[0]) / 2 + rng.uniform(0.03, 0.2)))
            group.scatter(beside, at, ("lamp", "lamp", "plant", "books"), 3 * (beside.body.name == "end table"))
    group.hang_above(h + 0.15, ("picture",), 0.4)


def dining(group: Group) -> None:
    piece, rng = group.piece("table"), group.rng
    (w, d, _), taken, untidy = piece.size, rng.uniform(0.5, 1), rng.uniform(0.03, 0.5)
    chair = group.piece(str(rng.choice(["chair", "chair", "chair", "office chair", "office chair", "stool"])))
    group.scatter(piece, group.put(piece, 0, -d / 2), _SMALL, 1.2)
    count = max(1, int(w / (chair.size[0] + 0.12)))
    seats = [
        (x, side * d / 2, (side < 0) * np.pi) for x in (np.arange(count) + 0.5) * w / count - w / 2 for side in (-1, 1)
    ]
    for x, y, yaw in [*seats, (w / 2, 0, -np.pi / 2), (-w / 2, 0, np.pi / 2)]:
        if group.chance(taken):
            out = yaw_rotation(yaw) @ [0, rng.uniform(-0.05, 0.15 + untidy), 0]
            group.put(chair, x + out[0], y + out[1] - d / 2, 0, yaw + rng.normal(0, untidy))


def _counter(group: Group, name: str, x: float, w: float, sink: bool) -> None:
    """Cabinets from `x` to `x + w`, under a top that may hold a sink."""
    base, x = group.piece(name, w), x + w / 2
    (_, d, h), top = base.size, group.piece("counter", w, base.size[1] + 0.03)
    basin = group.piece("sink", min(0.8 * w, group.rng.uniform(0.42, 0.8)), 0.8 * d)
    if sink:
        hollow = partial(_hollowed, half=basin.size[0] / 2, level=h - basin.size[2])
        base, top = hollow(base), hollow(top, level=-1)
    index = group.put(top, x, None, h, on=group.put(base, x))
    if sink:
        group.put(basin, x, -d / 2, h + top.top + 0.01 - basin.size[2], on=index)
        group.bodies[-1] = replace(group.bodies[-1], rests_on=index, inside=True)
    else:
        group.scatter(top, index, _ON_COUNTERS, 2.5)


def _hollowed(piece: Piece, half: float, level: float) -> Piece:
    """Its first box, cut down to `level` where a sink of twice the width `half` is let in."""
    mesh, (w, d, h) = piece.body.mesh, piece.size
    box, rest = replace(mesh, vertices=mesh.vertices[:8], faces=mesh.faces[:12]), replace(mesh, faces=mesh.faces[12:])
    for side in (-1, 1):
        rest += box.resized([w / 2 - half, d, h]).moved([side * (w / 4 + half / 2), 0, 0])
        rest += box.resized([w, 0.1 * d, h]).moved([0, side * 0.45 * d, 0])
    return replace(piece, body=replace(piece.body, mesh=rest + box.resized([w, d, level]) if level > 0 else rest))


def kitchen(group: Group) -> None:
    rng, x, cupboards = group.rng, 0.0, group.chance(0.8)
    for name in rng.permutation(["sink", "cabinet", "stove", "refrigerator", "dishwasher"])[: rng.integers(1, 5)]:
        if name in ("sink", "cabinet"):
            w = rng.uniform(0.7, 1.9)
            _counter(group, "kitchen cabinet", x, w, name == "sink")
            if cupboards:
                group.put(group.piece("upper cabinet", w), x + w / 2, z=rng.uniform(1.35, 1.5))
        else:
            piece = group.piece(name)
            w = piece.size[0]
            group.put(piece, x + w / 2)
            if cupboards and name != "dishwasher" and group.chance(0.7):
                group.put(group.piece("upper cabinet", w, h=0.4), x + w / 2, z=1.87)
            if name == "stove" and group.chance(0.7):
                above = group.piece(str(rng.choice(["range hood", "microwave"])), w, h=0.3)
                group.put(above, x + w / 2, z=1.55)
        x += w


def island(group: Group) -> None:
    w = group.rng.uniform(1.1, 2.3)
    _counter(group, "kitchen cabinet", 0, w, group.chance(0.25))
    for x in np.arange(0.25, w, group.rng.uniform(0.5, 0.7)) if group.chance(0.7) else ():
        group.put(group.piece("stool"), x, group.rng.uniform(0.2, 0.4))


def washstand(group: Group) -> None:
    w = group.rng.uniform(0.6, 1.4)
    for x in np.arange(group.rng.choice([1, 1, 2, 3])) * w:
        if len(group.bodies) % 2 == 0 and group.chance(0.6):
            _counter(group, "bathroom vanity", x, w, True)
        else:
            group.put(group.piece("sink"), x + w / 2, z=0.68)
        if group.chance(0.8):
            group.put(group.piece("mirror", 0.9 * w), x + w / 2, z=group.rng.uniform(1, 1.2))


def lavatory(group: Group) -> None:
    group.put(group.piece("toilet"))
    side = group.rng.choice([-1, 1])
    if group.chance(0.7):
        group.put(group.piece("toilet paper"), 0.42 * side, z=group.rng.uniform(0.5, 0.8))
    if group.chance(0.5):
        group.put(group.piece("trash can", 0.25, 0.22, 0.32), -0.42 * side)


def bath(group: Group) -> None:
    tub = group.piece("bathtub")
    group.put(tub)
    if group.chance(0.7):
        curtain = group.piece("shower curtain")
        group.put(curtain, group.rng.choice([-1, 1]) * (tub.size - curtain.size)[0] / 2, -tub.size[1], 0.25)


def television(group: Group) -> None:
    stand = group.piece(str(group.rng.choice(["tv stand", "tv stand", "dresser", "desk"])))
    index = group.put(stand)
    group.put(group.piece("tv"), 0, -stand.size[1] / 2, stand.top, group.rng.normal(0, 0.1), index)
    group.scatter(stand, index, _SMALL, 2)


def window(group: Group) -> None:
    piece, rng = group.piece("window" if group.chance(0.75) else "blinds"), group.rng
    (w, _, h), bottom = piece.size, rng.uniform(0.6, max(0.7, 2.3 - piece.size[2]))
    group.put(piece, 0, rng.uniform(-0.02, 0.22), bottom)
    group.opening, draw = (w, bottom, bottom + h), rng.random()
    if draw < 0.45:
        curtain = group.piece("curtain", w * rng.uniform(1, 1.4) if draw < 0.22 else rng.uniform(0.35, 0.7))
        for x in (0,) if draw < 0.22 else (-w / 2, w / 2):
            group.put(curtain, x, -0.14, max(bottom + h + 0.1 - curtain.size[2], 0.03))
    elif draw < 0.7:
        group.put(group.piece("radiator", h=rng.uniform(0.4, bottom - 0.1)), z=0.08)


def door(group: Group) -> None:
    piece, rng = group.piece("door"), group.rng
    w, _, h = piece.size
    swing = rng.uniform(0.2, 1.7) * group.chance(0.35)
    group.put(piece, w / 2 * (np.cos(swing) - 1), rng.uniform(-0.02, 0.1) - w / 2 * np.sin(swing), 0, -swing)
    group.opening = (w, 0, h)
    if group.chance(0.3):
        group.put(group.piece("light switch"), w / 2 + 0.2, z=1.2)


Arrangement = Callable[[Group], None]
_HUNG = {
    "picture": (1, 1.7), "whiteboard": (0.8, 1), "blackboard": (0.8, 1.1), "mirror": (0.6, 1.2), "clock": (1.7, 2.1),
    "tv": (1, 1.5), "towel": (0.7, 1.2), "jacket": (0.7, 1), "dispenser": (0.9, 1.3), "urinal": (0.4, 0.6),
    "wall shelf": (1, 1.7), "upper cabinet": (1.3, 1.6), "wall lamp": (1.4, 1.9), "air conditioner": (0.1, 1.9),
    "fire extinguisher": (0.3, 1), "light switch": (0.3, 1.3), "curtain": (0.03, 0.1), "radiator": (0.05, 0.15),
}  # fmt: skip
_GROUPS: dict[str, Arrangement] = {
    job.__name__: job
    for job in (bed, desks, lounge, dining, kitchen, island, washstand, lavatory, bath, television, window, door)
}


def arrangement(name: str) -> Arrangement:
    """Return the arrangement of that name, or else a row of that kind of piece."""
    return _GROUPS.get(name) or partial(row, name=name, most=4, heights=_HUNG.get(name, (0, 0)))
