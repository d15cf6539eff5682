"""This module estimates where an unorganised cloud was seen from when no viewpoint is given, wherever its origin is."""

from typing import NamedTuple

import numpy as np

from position3d_ros.geometry.camera import perpendicular
from position3d_ros.geometry.neighbours import nearest, unit
from position3d_ros.geometry.planes import largest_plane

_Z = np.array([0.0, 0, 1])
_SAMPLES, _NEIGHBOURS = 2500, 8
_PLANES, _LEAST_PLANE = 4, 0.04  # how many planes are looked for, and the share of the points that one holds at least
_LEVEL, _UPRIGHT = 0.995, 0.035  # the z of a level plane's normal, at least, and of an upright one's, at most
_DEAD_LEVEL = 0.9995  # a calibrated base is this level; a camera that looks down seldom is
_SURE_SIDE = 0.8  # the certainty from which a plane's side is believed
_MIN_RANGE, _MAX_RANGE = 0.1, 10.0  # m, between which a depth sensor's nearer points lie
_CLEAR = 0.06  # the overlap that edges and noise give a true view
_LEAST_DISTANCE = 0.5  # m, from the scene's middle
_HALF_VIEW, _ELEVATION = np.radians(30), np.radians(40)  # of a usual camera, and of its gaze below the horizon
# What each departure from a usual view costs, in units of overlap.
_BEHIND, _BELOW, _ODD_WIDTH, _ODD_ELEVATION, _FAR_SIDE = 0.03, 0.1, 0.04, 0.02, 0.003
_THINNING = 0.1  # what a perfect correlation of spacing and range gains
_DENSER_AFAR = -0.4  # such a correlation that no sensor gives
_ALONG_Z = 0.85  # the cosine within which the origin looks along z, as in an optical frame
_COARSE = 2.0  # how many times wider than the finest points the background's are spaced
_DIRECTIONS = 40
_FIRST_STEP, _LAST_STEP, _MAX_STEPS = 0.3, 0.07, 10  # of the search; radians


class _Plane(NamedTuple):
    point: np.ndarray
    normal: np.ndarray  # towards the things that stand on it
    share: float  # of the points
    certainty: float  # of that side, from 0 to 1


def guess_viewpoint(xyz: np.ndarray, up: np.ndarray | None) -> tuple[np.ndarray, np.ndarray | None]:
    """The origin if points [N, 3] in random order look like a sensor's view from there, or else the clearest view.

    The second value is `up` if that was given, or +z if the cloud is a level map, or else None.
    """
    views = _ViewScorer(xyz[:_SAMPLES], up)
    if not _could_be_sensor(xyz, views.planes[0]):
        return views.best(), views.up
    origin = np.zeros(3)
    from_origin = views.overlap(origin)
    # A sensor does not look up at a table's top, nor sample far things more densely than near ones. Such an origin,
    # as a robot's base may be, must beat every other view outright.
    doubtful = _is_under_table(xyz, views.planes, up) or views.thinning(origin) < _DENSER_AFAR
    if from_origin < _CLEAR and not doubtful:
        return origin, up
    position = views.best()
    rival = views.overlap(position)
    stays = from_origin <= (rival if doubtful else 1.2 * rival + _CLEAR / 2)
    return (origin, up) if stays else (position, views.up)


def _is_under_table(xyz: np.ndarray, planes: list[_Plane], up: np.ndarray | None) -> bool:
    """Whether things stand on a level plane that lies above the origin."""
    if up is not None:
        return bool(abs(planes[0].normal @ up) > _LEVEL and planes[0].point @ up > 0)
    optical = unit(unit(xyz).mean(0))[2] > _ALONG_Z
    level = _DEAD_LEVEL if optical else _LEVEL
    return any(plane.normal[2] > level and plane.point[2] > 0 for plane in planes[: 1 if optical else None])


def _could_be_sensor(xyz: np.ndarray, plane: _Plane) -> bool:
    """A sensor at the origin keeps its distance, looks one way, and does not lie in the surface that it sees."""
    closest, near = np.percentile(np.linalg.norm(xyz, axis=1), [0.5, 25])
    one_way = np.linalg.norm(unit(xyz).mean(0)) > 0.6
    return bool(closest > _MIN_RANGE and near < _MAX_RANGE and one_way and abs(plane.point @ plane.normal) > 0.1 * near)


class _ViewScorer:
    """Scores how well a position explains the points as one camera's view, and searches for the best."""

    def __init__(self, xyz: np.ndarray, up: np.ndarray | None) -> None:
        self._xyz, middle = xyz, np.median(xyz, axis=0)
        self._spacing = nearest(xyz - middle, _NEIGHBOURS)[0][:, -1]
        sparsity = np.log(self._spacing + 1e-6)
        self._sparsity = unit(sparsity - sparsity.mean())
        # The search centres on the finely sampled part. In a map, the room behind may well have more points.
        fine = xyz[self._spacing <= _COARSE * np.percentile(self._spacing, 10)]
        self._middle = np.median(fine, axis=0)
        self._radius = float(np.percentile(np.linalg.norm(fine - self._middle, axis=1), 80))
        self.planes = _find_planes(xyz, self._middle, self._radius)
        self.up = _Z if up is None and _is_level_map(self.planes) else up
        # Without evidence for another side, the viewer stands on the origin's.
        self._home = unit(-self._middle) if np.linalg.norm(self._middle) > self._radius else np.array([0.0, -1, 0])

    def overlap(self, position: np.ndarray) -> float:
        """The share of points whose neighbour in the view is no neighbour in space. Distance does not lessen it."""
        neighbour = nearest(unit(self._xyz - position), 1)[1][:, 0]
        gaps = np.linalg.norm(self._xyz - self._xyz[neighbour], axis=1)
        return float(np.mean(gaps > np.maximum(self._spacing, self._spacing[neighbour])))

    def thinning(self, position: np.ndarray) -> float:
        """The correlation of the points' spacing with their range. A camera's pixels spread out with distance."""
        ranges = np.log(np.linalg.norm(self._xyz - position, axis=1) + 1e-6)
        return float(unit(ranges - ranges.mean()) @ self._sparsity)

    def best(self) -> np.ndarray:
        """The likeliest position. A surface looks much the same from behind, so both sides are tried."""
        directions = _sphere(_DIRECTIONS)
        if self.up is not None:
            directions = directions[directions @ self.up > -0.1]
        starts = self._middle + max(self._radius / np.tan(_HALF_VIEW), _LEAST_DISTANCE) * directions
        costs = np.array([self._cost(start) for start in starts])
        first = costs.argmin()
        second = np.where(directions @ directions[first] < 0.3, costs, np.inf).argmin()
        return min((self._descend(starts[i], costs[i]) for i in (first, second)), key=lambda end: end[1])[0]

    def _descend(self, position: np.ndarray, cost: float) -> tuple[np.ndarray, float]:
        """A pattern search around the middle, and towards or away from it."""
        step = _FIRST_STEP
        for _ in range(_MAX_STEPS):
            distance, outwards = np.linalg.norm(position - self._middle), unit(position - self._middle)
            aside = perpendicular(_Z, outwards)
            turns = [
                unit(outwards + sign * step * way) for way in (aside, np.cross(outwards, aside)) for sign in (1, -1)
            ]
            lengths = np.maximum(distance * np.exp([step, -step]), _LEAST_DISTANCE)
            trials = self._middle + np.vstack([distance * np.array(turns), lengths[:, None] * outwards])
            costs = np.array([self._cost(trial) for trial in trials])
            if costs.min() < cost:
                position, cost = trials[costs.argmin()], costs.min()
            elif (step := step / 2) < _LAST_STEP:
                break
        return position, cost

    def _cost(self, position: np.ndarray) -> float:
        rays, outwards = unit(self._xyz[::4] - position), unit(position - self._middle)
        half_view = np.arccos(np.percentile(rays @ unit(rays.mean(0)), 10).clip(-1, 1))
        cost = self.overlap(position) - _THINNING * self.thinning(position)
        cost += _ODD_WIDTH * np.log(half_view / _HALF_VIEW + 1e-3) ** 2
        behind = sum(p.share * p.certainty for p in self.planes if (position - p.point) @ p.normal < 0)
        cost += _BEHIND * behind / sum(plane.share for plane in self.planes)
        if self.up is not None:
            elevation = np.arcsin(np.clip(outwards @ self.up, -1, 1))
            cost += _BELOW * (elevation < 0) + _ODD_ELEVATION * (elevation - _ELEVATION) ** 2
            cost += _FAR_SIDE * (1 - perpendicular(outwards, self.up) @ perpendicular(self._home, self.up))
        return float(cost)


def _find_planes(xyz: np.ndarray, middle: np.ndarray, radius: float) -> list[_Plane]:
    """The largest plane, and the next few that are large."""
    planes: list[_Plane] = []
    rest, tolerance = xyz - middle, max(0.01 * radius, 0.003)
    while len(planes) < _PLANES and len(rest) > 3:
        point, normal = largest_plane(rest, tolerance)
        gaps, heights = np.abs((rest - point) @ normal), (xyz - middle - point) @ normal
        share = max(np.sum(gaps < tolerance), 1) / len(xyz)
        if planes and share < _LEAST_PLANE:
            break
        sides = np.sign(heights[(np.abs(heights) > 3 * tolerance) & (np.abs(heights) < 40 * tolerance)])
        vote = sides.sum() / (len(sides) + 10)
        planes.append(_Plane(point + middle, -normal if vote < 0 else normal, share, abs(vote)))
        rest = rest[gaps > 2 * tolerance]
    return planes


def _is_level_map(planes: list[_Plane]) -> bool:
    """A map or a robot's base has z up (REP 103), so it has a level plane, or else its largest is a wall."""
    if level := [plane for plane in planes if abs(plane.normal[2]) > _LEVEL]:
        # If things only hang from it, z is the axis of a camera that looks down.
        return any(plane.normal[2] > 0 or plane.certainty < _SURE_SIDE for plane in level)
    y_up = any(abs(plane.normal[1]) > _LEVEL for plane in planes)  # as phones and glTF have it
    return bool(abs(planes[0].normal[2]) < _UPRIGHT and not y_up)


def _sphere(count: int) -> np.ndarray:
    """Evenly spread directions: a Fibonacci lattice."""
    z, turn = 1 - (2 * np.arange(count) + 1) / count, np.arange(count) * np.pi * (3 - np.sqrt(5))
    return np.column_stack([np.sqrt(1 - z * z) * np.cos(turn), np.sqrt(1 - z * z) * np.sin(turn), z])
