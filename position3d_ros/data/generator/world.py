"""Objects are dropped onto a table, a shelf or a floor, or into a bin. That is z = 0, and the viewer stands at -y."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from position3d_ros.cloud.colour_terms import COLOUR_NAMES
from position3d_ros.data.generator.assets import Asset
from position3d_ros.data.generator.paint import Paint, object_paint, shade, surface_paint
from position3d_ros.data.generator.shapes import SHAPES, Mesh, Shape, cuboid, cylinder, turn, vessel

_CELL = 0.005  # m, of the height map
_CELLS = 400
_STYLES = {"apart": 0.27, "close": 0.27, "heap": 0.17, "bin": 0.14, "shelf": 0.08, "rows": 0.07}
_FLAT = ("packet", "card", "book", "cloth", "box")
_MODELLED = Shape(lambda _: cuboid(1), 0, topples=0.25)  # how a thing behaves that is none of SHAPES
_MODELLED_SHARE = 0.3
_PORTABLE = 0.45  # m; a larger model becomes a toy


@dataclass(frozen=True, eq=False)
class Body:
    """A body is a painted mesh at a pose."""

    name: str
    mesh: Mesh
    paint: Paint
    position: np.ndarray
    rotation: np.ndarray
    role: str = "object"  # or "support", or "structure" for walls and legs
    colour: str | None = None
    pose: str = "standing"  # or "lying", or "upside down"
    rests_on: int = -1  # the index of the body below
    inside: bool = False  # whether that body holds it
    clear: bool = False

    def placed(self) -> Mesh:
        return self.mesh.moved(self.position, self.rotation)


def make_object(rng: Generator, name: str, colour: str | None = None, plain: bool = False) -> Body:
    """Make one object of a shape in SHAPES, upright at the origin."""
    shape = SHAPES[name]
    mesh = shape.build(rng).grounded()
    colour = colour or str(rng.choice(shape.colours or COLOUR_NAMES))
    paint = object_paint(rng, colour, mesh.vertices, not plain and rng.random() < shape.printed)
    clear = not plain and rng.random() < shape.glass
    return Body(name, mesh, paint, np.zeros(3), np.eye(3), colour=None if clear else colour, rests_on=0, clear=clear)


def _modelled_object(rng: Generator, assets: tuple[Asset, ...]) -> Body:
    """Mostly a thing that one hand can lift. Some are toy furniture, animals and vehicles."""
    toy = rng.random() < 0.25
    fitting = [
        a for a in assets if (a.mesh.size.max() > _PORTABLE) == toy and a.mesh.size.min() > a.mesh.size.max() / 12
    ]
    asset = (fitting or assets)[rng.integers(len(fitting or assets))]
    length = rng.uniform(0.08, 0.26) if toy else np.clip(asset.mesh.size.max() * rng.uniform(0.7, 1.1), 0.06, 0.3)
    mesh = asset.mesh.scaled(length / asset.mesh.size.max() * rng.uniform(0.85, 1.15, 3))
    colour = str(rng.choice(COLOUR_NAMES))
    paint = object_paint(rng, colour, mesh.vertices, rng.random() < 0.4)
    body = Body("toy" if toy else asset.name, mesh, paint, np.zeros(3), np.eye(3), colour=colour, rests_on=0)
    own = Paint(asset.colours[0], trim=tuple(asset.colours[1:]))
    return replace(body, paint=own, colour=None) if rng.random() < 0.4 else body


def make_table(rng: Generator, reach: float) -> Body:
    """Make a table top that holds everything within `reach` of the origin."""
    size = 2 * reach + rng.uniform(0.15, [1.1, 0.8])
    thickness = rng.uniform(0.02, 0.06)
    top = cylinder(size.max() * 0.6, thickness) if rng.random() < 0.15 else cuboid([*size, thickness])
    top = top.moved([*(size / 2 - reach - 0.07) * rng.uniform(-1, 1, 2), -thickness])
    return Body("table", top, surface_paint(rng, np.zeros(3)), np.zeros(3), turn("z", rng.normal(0, 12)), "support")


def make_world(rng: Generator, assets: tuple[Asset, ...]) -> tuple[list[Body], float, str]:
    """Return the bodies of one scene with the table first, the radius that its objects fill, and its style."""
    style = str(rng.choice(list(_STYLES), p=list(_STYLES.values())))
    count = int(rng.integers(3, 15) if style in ("apart", "close", "shelf") else rng.integers(6, 22))
    reach = np.sqrt(count) * (rng.uniform(0.085, 0.15) if style == "apart" else rng.uniform(0.05, 0.085))
    on_floor = style != "shelf" and rng.random() < 0.08
    bodies = [make_table(rng, 4 if on_floor else reach + 0.1)]
    if on_floor:
        bodies = [replace(bodies[0], name="floor")]
    if style == "bin":
        reach = min(reach, rng.uniform(0.1, 0.2))
        tub = vessel(reach + 0.1, reach + 0.13, rng.uniform(0.06, 0.22), squareness=12)
        bodies.append(Body("bin", tub, Paint(shade(rng)), np.zeros(3), np.eye(3), "support", rests_on=0))
    pile = Pile(bodies, reach)
    objects = _pick_objects(rng, assets, count, 0.6 * (style in ("bin", "heap") and rng.random() < 0.6))
    if style == "rows" or (style == "shelf" and rng.random() < 0.5):
        _line_up(rng, pile, objects)
    else:
        for body in objects:
            pile.add(rng, body, "close" if style == "shelf" else style)
    if style == "shelf":
        bodies += _shelf(rng, bodies, reach)
    return bodies + _surroundings(rng, bodies[0], assets), float(reach), style


def _pick_objects(rng: Generator, assets: tuple[Asset, ...], count: int, flat_share: float) -> list[Body]:
    """Shapes repeat, so that there are look-alikes to tell apart."""
    shares = np.array([shape.share for shape in SHAPES.values()])
    objects: list[Body] = []
    while len(objects) < count:
        draw = rng.random()
        if objects and draw < 0.3:
            other = objects[rng.integers(len(objects))]
            objects.append(other if draw < 0.1 or other.name not in SHAPES else make_object(rng, other.name))
        elif rng.random() < flat_share:
            objects.append(make_object(rng, str(rng.choice(_FLAT))))
        elif assets and rng.random() < _MODELLED_SHARE:
            objects.append(_modelled_object(rng, assets))
        else:
            objects.append(make_object(rng, str(rng.choice(list(SHAPES), p=shares / shares.sum()))))
    # Wide things go down first.
    return sorted(objects, key=lambda body: -body.mesh.size[:2].prod() * rng.uniform(0.2, 1))


def _line_up(rng: Generator, pile: "Pile", objects: list[Body]) -> None:
    """As in a shop: side by side, several of each, with the tall ones at the back."""
    x, y, deepest, gap = -pile.reach, pile.reach * 0.85, 0.0, rng.choice([0.003, 0.01, 0.04])
    for body in sorted(objects[::2], key=lambda body: -body.mesh.size[2]):
        width, depth, _ = body.mesh.size + gap + 0.1 * body.mesh.size[[1, 0, 2]]
        for _ in range(rng.integers(1, 5)):
            if x + width > pile.reach + 0.08:
                x, y, deepest = -pile.reach, y - deepest, 0.0
            if y - depth > -pile.reach - 0.08:
                pile.add(rng, body, "plain", np.array([x + width / 2, y - depth / 2]))
                x, deepest = x + width, max(deepest, depth)


def _shelf(rng: Generator, bodies: list[Body], reach: float) -> list[Body]:
    """The back and the sides around the objects, and the next board above them."""
    corners = np.vstack([[[-reach, 0, 0], [reach, 0.1, 0.2]], *(body.placed().vertices for body in bodies[1:])])
    (left, _, _), (right, back, top) = corners.min(0), corners.max(0) + rng.uniform(0, [0.1, 0.03, 0.2])
    width, middle, paint = right - left + 0.02, (left + right) / 2, bodies[0].paint
    boards = [
        cuboid([width, 0.02, top + 0.5]).moved([middle, back + 0.01, 0]),
        cuboid([width, back, 0.02]).moved([middle, back / 2, top]),
        *(
            cuboid([0.02, back + reach, top + 0.5]).moved([x, (back - reach) / 2, 0])
            for x in (left - 0.01, right + 0.01)
        ),
    ]
    return [Body("wall", board, paint, np.zeros(3), np.eye(3), "structure") for board in boards]


class Pile:
    """A pile drops objects onto a height map."""

    def __init__(self, bodies: list[Body], reach: float) -> None:
        self.bodies, self.reach, self.fixtures = bodies, reach, len(bodies)
        self.height = np.full((_CELLS, _CELLS), 0.005 * (len(bodies) - 1))
        self.owner = np.full((_CELLS, _CELLS), len(bodies) - 1)

    def add(self, rng: Generator, body: Body, style: str, spot: np.ndarray | None = None) -> None:
        """In the style "plain", everything stands upright on the table, clear of the rest; at a `spot`, square too."""
        shape, draw = SHAPES.get(body.name, _MODELLED), 1 if style == "plain" else rng.random()
        topples = shape.topples * (2 if style == "bin" else 1)
        pose = "lying" if draw < topples else "upside down" if draw < topples + shape.flips else "standing"
        tip = turn("x", {"standing": 0, "lying": 90, "upside down": 180}[pose])
        yaw = turn("z", rng.uniform(0, 360) if rng.random() < 0.7 and spot is None else rng.normal(0, 7))
        tipped = body.mesh.moved(rotation=tip)
        low, high = tipped.vertices.min(0), tipped.vertices.max(0)
        half = (high - low)[:2] / 2
        grid = np.stack(np.meshgrid(*(np.linspace(-1, 1, int(3 * h / _CELL) + 2) for h in half)), -1).reshape(-1, 2)
        if pose != "lying" and abs(half[0] - half[1]) < 0.002:
            grid = grid[np.hypot(*grid.T) < 1]
        footprint = (grid * half) @ yaw[:2, :2].T

        spot = self._find_spot(rng, footprint, style) if spot is None else spot
        if spot is None:
            return
        cells = self._cells(footprint + spot)
        below = self.height[cells]
        slope = np.zeros(2)
        if np.mean(below > below.max() - 0.004) < 0.45:  # it leans
            slope = np.linalg.lstsq(footprint, below - below.mean(), rcond=None)[0].clip(-0.7, 0.7)
        underside = footprint @ slope
        underside += (below - underside).max()
        lean = turn("xy", *np.degrees(np.arctan([slope[1], -slope[0]]))) @ yaw
        position = np.array([*spot, underside.mean()]) - lean @ [*(low + high)[:2] / 2, low[2]]
        base = int(self.owner[cells][np.argmin(underside - below)])
        holder = self.bodies[base]
        inside = holder.name == "bin" or (holder.name == "bowl" and holder.pose == "standing")
        if holder.name == "bowl" and inside and np.hypot(*(spot - holder.position[:2])) < 0.02:
            width = np.ptp(holder.mesh.vertices[:, 0])
            inside = bool(2 * half.max() < 0.75 * width)
            position[2] -= inside * np.ptp(holder.mesh.vertices[:, 2]) * (0.85 if half.max() < 0.25 * width else 0.5)
        elif holder.name == "bowl":
            inside = False
        self.height[cells] = np.maximum(below, position[2] + high[2] + footprint @ slope)
        self.owner[cells] = len(self.bodies)
        self.bodies.append(
            replace(body, position=position, rotation=lean @ tip, pose=pose, rests_on=base, inside=inside)
        )
        if body.name == "plate" and pose == "standing":
            self.height[cells] -= 0.6 * (high - low)[2]

    def _cells(self, xy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, y = (xy / _CELL + _CELLS / 2).astype(int).clip(0, _CELLS - 1).T
        return x, y

    def _is_free(self, xy: np.ndarray) -> bool:
        return bool(self.owner[self._cells(xy)].max() < self.fixtures)

    def _find_spot(self, rng: Generator, footprint: np.ndarray, style: str) -> np.ndarray | None:
        objects = self.bodies[self.fixtures :]
        carriers = [body for body in objects if SHAPES.get(body.name, _MODELLED).carries and style != "plain"]
        heaped = style in ("heap", "bin")
        for _ in range(25):
            if carriers and rng.random() < (0.1 if style == "apart" else 0.25):
                carrier = carriers[-1 if rng.random() < 0.4 else rng.integers(len(carriers))]
                corners = carrier.placed().vertices
                spot = (corners.min(0) + corners.max(0))[:2] / 2 + rng.normal(0, 0.008, 2)
                if (
                    corners[:, 2].max() < 0.35
                    and self.height[self._cells(footprint + spot)].max() < corners[:, 2].max() + 0.01
                ):
                    return spot
            spot = rng.uniform(-self.reach, self.reach, 2) * [1, 0.85]
            if heaped and self.height[self._cells(footprint + spot)].max() < rng.uniform(0.02, 0.13):
                return spot
            if not self._is_free(footprint * {"apart": 1.2, "plain": 1.5}.get(style, 1) + spot):
                continue
            if style == "plain":
                return spot
            if objects and rng.random() < (0.15 if style == "apart" else 0.6):  # slide until it touches
                toward = objects[rng.integers(len(objects))].position[:2] - spot
                for step in np.linspace(spot, spot + toward, int(np.hypot(*toward) / _CELL) + 2):
                    if not self._is_free(footprint + step):
                        break
                    spot = step
            return spot
        return None


def _surroundings(rng: Generator, table: Body, assets: tuple[Asset, ...]) -> list[Body]:
    """The floor, the table's legs, walls, and furniture with things on it."""
    low, high = table.mesh.vertices.min(0), table.mesh.vertices.max(0)
    floor = -rng.uniform(0.3, 0.9)

    def fixture(name: str, mesh: Mesh, role: str = "structure") -> Body:
        paint = surface_paint(rng, mesh.vertices.mean(0))
        return Body(name, mesh, paint, np.zeros(3), table.rotation, role)

    bodies = (
        [fixture("floor", cuboid([12, 12, 0.01]).moved([0, 0, floor - 0.01]), "support")] if rng.random() < 0.8 else []
    )
    for x, y in [(low[0], low[1]), (high[0], low[1])]:
        bodies.append(fixture("leg", cuboid([0.05, 0.05, low[2] - floor]).moved([0.7 * x, 0.7 * y, floor])))
    if rng.random() < 0.65:
        bodies.append(
            fixture("wall", cuboid([12, 0.02, 4]).moved([0, high[1] + rng.choice([0.01, rng.uniform(0, 2)]), floor]))
        )
    for side in (low[0], high[0]):
        if rng.random() < 0.2:
            bodies.append(fixture("wall", cuboid([0.02, 12, 4]).moved([side * rng.uniform(1.02, 2), 0, floor])))
    for _ in range(rng.choice([0, 0, 2, 4, 7])):
        angle, size = rng.uniform(-0.2, np.pi + 0.2), rng.uniform([0.2, 0.2, 0.3], [0.8, 0.6, 1.3])
        spot = np.array([np.cos(angle), np.sin(angle)]) * (np.abs([low, high])[:, :2].max() + rng.uniform(0.45, 1.3))
        if rng.random() < 0.5:  # a chair, a machine or a heap: a large irregular thing
            thing = make_object(rng, str(rng.choice(["toy", "toy", "drill", "vase", "bowl"])))
            shape = assets[rng.integers(len(assets))].mesh if assets and rng.random() < 0.7 else thing.mesh
            mesh = shape.resized(size).moved([*spot, floor])
            bodies.append(replace(fixture("furniture", mesh), paint=Paint(shade(rng))))
            continue
        bodies.append(fixture("furniture", cuboid(size).moved([*spot, floor])))
        for offset in (-0.25, 0.25)[: rng.integers(3)]:
            position = table.rotation @ [spot[0] + offset * size[0], spot[1], floor + size[2]]
            bodies.append(replace(make_object(rng, str(rng.choice(list(SHAPES)))), position=position, rests_on=-1))
    return bodies
