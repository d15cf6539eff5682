"""Each builder makes a mesh of furniture of a given width, depth and height, which stands on z = 0 and faces -y."""

import numpy as np
from numpy.random import Generator

from position3d_ros.data.generator.shapes import Mesh, cuboid, cylinder, ellipsoid, lathe, pad, skin, turn, vessel

PANE = 7  # the part that is glass or mirror
_CORNERS = ((-1, -1), (-1, 1), (1, -1), (1, 1))


def slab(w: float, d: float, h: float, x: float = 0, y: float = 0, z: float = 0, part: int = 0) -> Mesh:
    return cuboid([w, d, h]).moved([x, y, z]).as_part(part)


def _cushion(w: float, d: float, h: float, x: float = 0, y: float = 0, z: float = 0) -> Mesh:
    return ellipsoid([w, d, h], 6).moved([x, y, z])


def _joined(parts: list[Mesh]) -> Mesh:
    return sum(parts[1:], parts[0])


def _legs(rng: Generator, w: float, d: float, h: float) -> list[Mesh]:
    side, inset = rng.uniform(0.02, 0.06), rng.uniform(0.38, 0.47)
    return [slab(side, side, h, x * w * inset, y * d * inset, part=1) for x, y in _CORNERS]


def _pedestal(reach: float, h: float) -> list[Mesh]:
    arms = [slab(reach, 0.04, 0.04, reach / 2, 0, 0.04, 1).moved(rotation=turn("z", 72 * i)) for i in range(5)]
    return [slab(0.06, 0.06, h, part=1), *arms]


def block(rng: Generator, w: float, d: float, h: float) -> Mesh:
    """Build a box or an appliance, with a panel on its front."""
    front, side = rng.uniform(0.3, 0.9, 2)
    return slab(w, d, h) + slab(w * side, 0.01, h * front, 0, -d / 2, h * (1 - front) * rng.random(), 1)


def lump(rng: Generator, w: float, d: float, h: float) -> Mesh:
    """Build a bag, or a heap of clothes."""
    mesh = ellipsoid([w, d, h], rng.uniform(2, 5))
    for part in range(rng.integers(3)):
        mesh += ellipsoid([0.7 * w, 0.6 * d, 0.6 * h]).moved(rng.normal(0, 0.15, 3) * [w, d, 0]).as_part(part)
    return mesh.crumpled(rng, 0.06 * min(w, d, h) + 0.005, 0.3).resized([w, d, h])


def pillow(rng: Generator, w: float, d: float, h: float) -> Mesh:
    """A pillow leans back as far as its height needs."""
    mesh = pad([w, np.hypot(d, h), 0.16]).crumpled(rng, 0.01, 0.4)
    return mesh.moved(rotation=turn("x", np.degrees(np.arctan2(max(h - 0.13, 0), d)))).resized([w, d, h])


def table(rng: Generator, w: float, d: float, h: float) -> Mesh:
    thick, draw = rng.uniform(0.02, 0.07), rng.random()
    if draw < (0.45 if w < 1.3 * d else 0.1):
        return _joined(
            [cylinder(0.5, 1).scaled([w, d, thick]).moved([0, 0, h - thick]), *_pedestal(0.3 * d, h - thick)]
        )
    shelf = [slab(0.9 * w, 0.9 * d, 0.02, z=0.25 * h)] * int(h < 0.6 and rng.random() < 0.4)
    ends = [slab(0.04, 0.8 * d, h - thick, x * 0.42 * w) for x in (-1, 1)]
    return _joined([slab(w, d, thick, z=h - thick), *shelf, *(ends if draw > 0.8 else _legs(rng, w, d, h - thick))])


def desk(rng: Generator, w: float, d: float, h: float) -> Mesh:
    parts = [slab(w, d, 0.035, z=h - 0.035)]
    for x in (-1, 1):
        wide = float(rng.choice([0.03, 0.03, min(0.4, 0.3 * w)]))
        parts.append(
            slab(
                wide, d * float(rng.choice([0.95, 0.95, 0.1])), h - 0.035, x * (w - wide) / 2, part=int(rng.integers(2))
            )
        )
    return _joined(parts + [slab(w, 0.02, 0.5 * h, 0, 0.45 * d, 0.45 * h)] * (rng.random() < 0.5))


def chair(rng: Generator, w: float, d: float, h: float, swivels: bool = False) -> Mesh:
    seat, thick = rng.uniform(0.42, 0.5), rng.uniform(0.03, 0.1)
    gap, make = float(rng.choice([0, 0.05, 0.15])), _cushion if rng.random() < 0.6 or swivels else slab
    back = make(w * rng.uniform(0.8, 1), rng.uniform(0.03, 0.08), h - seat - gap, z=gap)
    back += _joined([slab(0.03, 0.03, gap + 0.05, x * 0.3 * w, part=1) for x in (-1, 1)])
    parts = [make(w, 0.9 * d, thick, z=seat - thick), back.moved([0, 0.38 * d, seat], turn("x", -rng.uniform(2, 14)))]
    for x in (-1, 1) * (rng.random() < (0.75 if swivels else 0.35)):
        parts += [slab(0.05, 0.6 * d, 0.03, x * w / 2, 0, seat + 0.2, 1), slab(0.03, 0.04, 0.2, x * w / 2, 0, seat, 1)]
    return _joined(parts + (_pedestal(0.3, seat - thick) if swivels else _legs(rng, w, 0.9 * d, seat - thick)))


def stool(rng: Generator, w: float, d: float, h: float) -> Mesh:
    seat = cylinder(0.5, 1).scaled([w, d, 0.05]) if rng.random() < 0.7 else slab(w, d, 0.05)
    below = _legs(rng, 0.8 * w, 0.8 * d, h - 0.05) if rng.random() < 0.7 else _pedestal(w / 2, h - 0.05)
    return _joined([seat.moved([0, 0, h - 0.05]), *below])


def sofa(rng: Generator, w: float, d: float, h: float) -> Mesh:
    arm, back, foot = (
        float(rng.choice([0.01, 0.1, 0.18, 0.24])),
        rng.uniform(0.12, 0.25),
        float(rng.choice([0.02, 0.08, 0.18])),
    )
    seats, make = max(1, round((w - 2 * arm) / rng.uniform(0.6, 0.9))), _cushion if rng.random() < 0.6 else slab
    parts = [slab(w, d, 0.32 - foot, z=foot), make(w, back, h - 0.25, 0, (d - back) / 2, 0.2), *_legs(rng, w, d, foot)]
    rest, each = rng.uniform(0.35, 0.5), (w - 2 * arm) / seats
    parts += [make(arm, d, rest, x * (w - arm) / 2, 0, 0.2) for x in (-1, 1)]
    for x in (np.arange(seats) - (seats - 1) / 2) * each:
        parts.append(_cushion(1.04 * each, d - back, 0.2, x, -back / 2, 0.27))
        parts.append(_cushion(each, 0.2, h - 0.42).moved([x, d / 2 - back - 0.1, 0.42], turn("x", -12)))
    return _joined(parts).crumpled(rng, 0.005, 0.5)


def corner_sofa(rng: Generator, w: float, d: float, h: float) -> Mesh:
    wing = sofa(rng, d, 0.9, h).moved([(w - 0.9) / 2, 0, 0], turn("z", -90))
    return sofa(rng, w, 0.9, h).moved([0, (d - 0.9) / 2, 0]) + wing


def pouffe(rng: Generator, w: float, d: float, h: float) -> Mesh:
    return lathe([(0, 0), (0.5, 0), (0.5, 0.85), (0.44, 0.97), (0, 1)], float(rng.choice([2, 8, 12]))).resized(
        [w, d, h]
    )


def bed(rng: Generator, w: float, d: float, h: float) -> Mesh:
    """`h` is the height of the mattress."""
    foot = float(rng.choice([0.02, 0.15, 0.25]))
    cover = pad([1.04 * w, d * rng.uniform(0.6, 1), 0.4], 0.1).crumpled(rng, rng.uniform(0.003, 0.03), 0.5)
    parts = [slab(w, d, h - foot - 0.04, z=foot, part=2), cover.moved([0, (cover.size[1] - d) / 2, h - 0.39])]
    parts += [slab(w, 0.06, h + rng.uniform(0.2, 0.6), 0, d / 2, part=1)] * (rng.random() < 0.75)
    parts += [slab(w, 0.05, h + rng.uniform(0, 0.25), 0, -d / 2, part=1)] * (rng.random() < 0.3)
    return _joined(parts + _legs(rng, w, d, foot))


def cabinet(rng: Generator, w: float, d: float, h: float, drawers: bool = False) -> Mesh:
    plinth, relief = float(rng.choice([0, 0.08])), rng.uniform(0.002, 0.02)
    columns = max(1, round(w / rng.uniform(0.4, 0.9 if drawers else 0.6)))
    rows = max(1, round(h / (rng.uniform(0.18, 0.35) if drawers else rng.uniform(0.7, 2))))
    across, up = w / columns, (h - plinth) / rows
    parts = [slab(w, d, h - plinth, z=plinth), slab(0.95 * w, 0.8 * d, plinth + 0.001, part=2)]
    for column, row in np.ndindex(columns, rows):
        x, z = (column + 0.5) * across - w / 2, plinth + row * up
        parts.append(slab(across - 0.03, 2 * relief, up - 0.03, x, -d / 2, z + 0.015))
        parts.append(slab(0.1, 0.07, 0.02, x + (not drawers) * 0.3 * across * (-1) ** column, -d / 2, z + 0.6 * up, 2))
    return _joined(parts)


def shelves(rng: Generator, w: float, d: float, h: float, books: bool = False) -> Mesh:
    """What stands in them counts as part of them."""
    rows, full = max(1, round(h / rng.uniform(0.3, 0.5))), rng.uniform(0.5 if books else 0.1, 1)
    parts = [slab(w, d, 0.025, z=z) for z in np.linspace(0, h - 0.025, rows + 1)]
    if books or rng.random() < 0.6:
        parts += [slab(w, 0.01, h, 0, d / 2), *(slab(0.025, d, h, x) for x in np.linspace(-w, w, int(w / 0.9) + 2) / 2)]
    else:
        parts += _legs(rng, w, d, h)
    step = 0.13 if books else 0.27
    for row, x in ((row, x) for row in range(rows) for x in np.arange((step - w) / 2, (w - step) / 2, step)):
        if rng.random() < full:
            size = rng.uniform([0.9 if books else 0.4, 0.5, 0.45], [1, 0.95, 0.85]) * [step, d, h / rows]
            parts.append(cuboid(size).moved([x, 0, row * h / rows]).as_part(int(rng.integers(3, PANE))))
    return _joined(parts)


def screen(rng: Generator, w: float, d: float, h: float) -> Mesh:
    lift = h * rng.uniform(0.1, 0.28) * (d > 0.1)
    stand = [slab(0.35 * w, d, 0.02, part=1), slab(0.07, 0.04, h / 2, 0, 0.04, part=1)] if d > 0.1 else []
    return _joined([slab(w, rng.uniform(0.02, 0.06), h - lift, z=lift), *stand])


def laptop(rng: Generator, w: float, d: float, h: float) -> Mesh:
    return slab(w, d, 0.02) + slab(w, 0.012, h, part=1).moved([0, d / 2, 0], turn("x", -rng.uniform(0, 25)))


def framed(rng: Generator, w: float, d: float, h: float, part: int = 0) -> Mesh:
    """Build a flat thing in a frame."""
    rim = rng.uniform(0.015, 0.08)
    sides = [slab(rim, d, h, x * (w - rim) / 2, part=1) for x in (-1, 1)]
    return _joined([slab(w, d / 3, h, part=part), *sides, *(slab(w, d, rim, z=z, part=1) for z in (0, h - rim))])


def door(rng: Generator, w: float, d: float, h: float) -> Mesh:
    return framed(rng, w, d, h) + slab(0.12, d + 0.08, 0.04, 0.36 * w * float(rng.choice([-1, 1])), 0, 1, 2)


def window(rng: Generator, w: float, d: float, h: float) -> Mesh:
    bars = [slab(0.05, d / 2, h, x, part=1) for x in np.linspace(-w, w, round(w / rng.uniform(0.5, 1.2)) + 1) / 2]
    bars += [slab(w, d / 2, 0.05, z=h * rng.uniform(0.3, 0.7), part=1)] * rng.integers(2)
    return _joined([framed(rng, w, d, h, PANE if rng.random() < 0.7 else 2), *bars])


def drape(rng: Generator, w: float, d: float, h: float) -> Mesh:
    """Build a curtain, a towel or a coat."""
    x = np.linspace(-0.5, 0.5, int(w / 0.025) + 3)
    folds = np.sin(np.cumsum(rng.uniform(0.2, 1.4, len(x)) * rng.uniform(0.6, 1.3)))
    gather = rng.uniform(0.6, 1) if w < 0.9 else 1
    rings = np.array([np.column_stack([x * (1 - (1 - gather) * z), folds, z + 0 * x]) for z in np.linspace(0, 1, 4)])
    return skin(np.concatenate([rings, rings[:, ::-1] + [0, 0.3, 0]], 1)).resized([w, d, h])


def ribbed(rng: Generator, w: float, d: float, h: float) -> Mesh:
    ribs = [slab(0.04, d, h, x) for x in np.arange(-w / 2, w / 2, rng.uniform(0.05, 0.09))]
    return _joined([slab(w, d * rng.uniform(0.5, 1), 0.9 * h, z=0.05 * h), *ribs])


def bucket(rng: Generator, w: float, d: float, h: float) -> Mesh:
    square = float(rng.choice([2, 6, 10]))
    mesh = vessel(rng.uniform(0.36, 0.5), 0.5, 1, squareness=square)
    if rng.random() < 0.6:  # a lid, or what is in it
        level = float(rng.choice([1, rng.uniform(0.4, 0.9)]))
        mesh += lathe([(0.46, level - 0.03), (0.3, level + 0.03), (0, level + 0.04)], square).as_part(1)
    return mesh.resized([w, d, h])


def toilet(rng: Generator, w: float, d: float, h: float) -> Mesh:
    bowl = vessel(0.3, 0.5, 1, 1.3).resized([0.38, 0.7 * d, 0.42]).moved([0, -0.15 * d, 0])
    lid = cylinder(0.5, 1).scaled([0.38, 0.65 * d, 0.03]).moved([0, -0.15 * d, 0.42])
    tank = slab(w, 0.28 * d, h - 0.38, 0, 0.36 * d, 0.38) if rng.random() < 0.75 else slab(0.06, 0.06, h, 0, 0.4 * d)
    return _joined([bowl, tank, slab(0.22, 0.5 * d, 0.4, 0, 0.15 * d)] + [lid] * rng.integers(2))


def basin(rng: Generator, w: float, d: float, h: float) -> Mesh:
    """Build a sink or a bath, with its tap."""
    profile = [(0.5, 0), (0.5, 1), (0.42, 1), (0.38, 0.4), (0.28, 0.12), (0, 0.1)]
    return lathe(profile, float(rng.choice([3, 8, 14]))).resized([w, d, h]) + slab(0.04, 0.14, 0.12, 0, 0.35 * d, h, 2)


def lamp(rng: Generator, w: float, d: float, h: float) -> Mesh:
    rim, (top, bottom) = h - min(0.45 * h, 0.3), rng.permutation([0.5, rng.uniform(0.2, 0.5)]) * w
    stem = rng.uniform(0.012, 0.06 if h < 1 else 0.02)
    shade = lathe([(bottom, rim), (top, h)])
    return shade + lathe([(0, 0), (0.3 * w, 0), (0.3 * w, 0.03), (stem, 0.04), (stem, rim), (0, h - 0.05)]).as_part(1)


def plant(rng: Generator, w: float, d: float, h: float) -> Mesh:
    leaves = [
        slab(0.3, 0.14, 0.005).moved(rng.normal([0, 0, 0.75], 0.16), turn("xyz", *rng.uniform(0, 180, 3)))
        for _ in range(40)
    ]
    return _joined([cylinder(0.2, 0.3).as_part(1), slab(0.04, 0.04, 0.7), *leaves]).resized([w, d, h])
