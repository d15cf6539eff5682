"""This module finds spots on level surfaces: the top of a place, and the surface that it stands on."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from position3d_ros.placement.site import Site, thinned

_MIN_CELLS = 8  # of a surface
_FOOT_SHARE = 0.2  # of the cells that may be the support
_LEVELS = 3  # that are tried on a place, such as the boards of a shelf


class Level(NamedTuple):
    """This is a level surface, as maps [X, Y]."""

    heights: np.ndarray  # of its plane
    seen: np.ndarray  # it was seen there, or a lifted thing stood on it
    blocked: np.ndarray  # something is on it, or lower above it than the thing is tall


def spot_on(site: Site, is_object: bool) -> np.ndarray | None:
    """Try the place's surfaces, the largest first. Only the small top of an object may be overhung, never a table."""
    config, samples = site.config, site.samples
    tops, padded = site.highest(samples.own), site.footprint + config.clearance
    small, outside = is_object and site.outline.min() < 2 * padded.max(), site.beyond(site.outline)
    for _ in range(_LEVELS):
        height = _commonest(tops[np.isfinite(tops)], config.roughness)
        if height is None:
            break
        if level := _level(site, tops, height, ~samples.foreign):
            seen = level.seen & (outside < site.cell)
            allowed = site.avoids(level.blocked | ~seen, padded)
            if small and not allowed.any():
                hidden = ~seen & (outside < -config.contact)
                allowed = site.avoids(level.blocked | hidden, padded) & site.avoids(~seen, config.core * site.footprint)
            if allowed.any():
                return site.best(allowed, site.crowding(allowed), level.heights)
        tops[np.abs(tops - height) < config.contact] = -np.inf
    return None


def spot_beside(site: Site, ahead: np.ndarray, side: np.ndarray | None, max_gap: float) -> np.ndarray | None:
    """`ahead` [2] points away from the viewer, and `side` [2] to where the spot must be, if that matters."""
    config, (x, y) = site.config, site.centres
    gap = site.beyond(site.outline + site.footprint)
    wanted, cost = (gap >= config.clearance) & (gap <= max_gap), np.abs(gap - config.gap) + 0.1 * site.radii
    if side is None:
        cost += config.gap * ((ahead[0] * x + ahead[1] * y) / site.radii.clip(site.cell)).clip(0) * 2
    else:
        along, across = side[0] * x + side[1] * y, np.abs(side[0] * y - side[1] * x)
        wanted &= across < along * np.tan(np.radians(config.max_angle))
        cost += across / 2
    for beneath in (_object_beneath, _support_beneath):
        if level := beneath(site):
            allowed = wanted & site.avoids(level.blocked | ~level.seen, site.footprint + config.clearance)
            if allowed.any():
                return site.best(allowed, cost, level.heights)
    return None


def _object_beneath(site: Site) -> Level | None:
    """The top of the object that the place stands on, such as a tray or a book."""
    config, samples = site.config, site.samples
    at_foot = ~samples.own & (np.abs(samples.high + site.top) < config.contact)
    if not (at_foot & samples.foreign).any():
        return None
    around = site.beyond(site.outline) < config.contact + site.cell
    near = at_foot & around.ravel()[site.cells]
    tops = site.highest(near & samples.foreign)
    height = _commonest(tops[np.isfinite(tops)], config.roughness)
    if height is None or samples.foreign[near].mean() < 0.5:
        return None
    level = _level(site, site.highest(at_foot & samples.foreign), height, ~samples.own, around)
    if level is None:
        return None
    pieces = ndimage.label(level.seen)[0]
    return level._replace(seen=level.seen & np.isin(pieces, pieces[around]))


def _support_beneath(site: Site) -> Level | None:
    """The table, shelf or floor under the place: one at its foot, unless a lower one is far larger."""
    config, samples = site.config, site.samples
    carriers, rise = ~samples.own & ~samples.foreign, samples.high + site.top
    tops = site.highest(carriers & (rise < config.contact) & (rise > -config.max_drop))
    heights = tops[np.isfinite(tops)]
    at_foot = heights[heights > -site.top - config.contact]
    height = _commonest(at_foot if len(at_foot) > _FOOT_SHARE * len(heights) else heights, config.roughness)
    return None if height is None else _level(site, tops, height, carriers)


def _commonest(heights: np.ndarray, tolerance: float) -> float | None:
    """The height that most of `heights` lie within `tolerance` of."""
    if len(heights) < _MIN_CELLS:
        return None
    heights = np.sort(thinned(heights))
    ends = np.searchsorted(heights, heights + 2 * tolerance)
    start = np.argmax(ends - np.arange(len(heights)))
    return float(heights[(start + ends[start]) // 2])


def _level(
    site: Site, tops: np.ndarray, height: float, carriers: np.ndarray, seed: np.ndarray | bool = True
) -> Level | None:
    """Fit a plane to the height map `tops` near `height`, starting from the cells in `seed`.

    Only the `carriers` [N] among the samples can be part of the surface. It is None if it slopes or is round.
    """
    config, samples, (x, y) = site.config, site.samples, site.centres
    near = (np.abs(tops - height) < config.roughness) & seed
    for _ in range(2):
        cells = thinned(np.flatnonzero(near))
        if len(cells) < _MIN_CELLS:
            return None
        u, v, w = x.ravel()[cells], y.ravel()[cells], tops.ravel()[cells]
        terms = np.column_stack([np.ones(len(cells)), u, v, u * u / 2, u * v, v * v / 2])
        plane = np.linalg.lstsq(terms[:, :3], w, rcond=None)[0]
        heights = (plane[0] + plane[1] * x + plane[2] * y).astype(np.float32)
        tolerance = np.clip(4 * np.std(w - terms[:, :3] @ plane), config.roughness, 2 * config.roughness)
        near = np.abs(tops - heights) < tolerance
    uu, uv, vv = np.linalg.lstsq(terms, w, rcond=None)[0][3:]
    if np.hypot(*plane[1:]) > config.max_slope or np.linalg.eigvalsh([[uu, uv], [uv, vv]])[0] < -1 / config.min_radius:
        return None

    floor = heights.ravel()[site.cells]
    reaches = samples.high > floor - tolerance
    level = carriers & reaches & (samples.high < floor + tolerance)
    above = np.where(carriers, np.float32(config.clearance), np.float32(config.headroom))
    blocking = reaches & ~level & (samples.low < floor + site.height + above)
    seen = site.marked(site.cells[level])
    for box in site.lifted:
        seen |= site.under(box) & (np.abs(box.center[2] - box.size[2] / 2 - heights) < tolerance) & (not site.solid)
    return Level(heights, site.closed(seen), site.marked(site.cells[blocking]))
