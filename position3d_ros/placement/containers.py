"""This module finds spots inside containers.

One view shows a container's rim and parts of its wall, and often none of its floor. The wall is therefore taken to have
the same profile all round: at each height, it lies a certain distance within the rim.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from position3d_ros.placement.site import Site, thinned

_SLICES = 8  # of the wall's profile
_MIN_POINTS = 5  # that count as evidence of anything
_EDGE, _MIDDLE = 0.3, 0.55  # shares of the opening's radius, from the rim: where its edge ends and its middle begins


class Cavity(NamedTuple):
    opening: np.ndarray  # the outline of the rim
    insets: np.ndarray  # [P], ascending: how far within the rim the wall is
    heights: np.ndarray  # [P], of the wall there, from the rim down to the floor

    @property
    def depth(self) -> float:
        return float(self.heights[0] - self.heights[-1])

    def height_at(self, inset: np.ndarray) -> np.ndarray:
        return np.interp(inset, self.insets, self.heights)


def find_cavity(site: Site) -> Cavity | None:
    """Return the place's cavity, if it has a rim whose middle is empty. A detector's box is taken to be hollow."""
    config, samples = site.config, site.samples
    if site.solid:
        return Cavity(site.outline, np.array([0, 1e-6]), np.array([site.top, config.floor - site.top]))
    own = np.flatnonzero(samples.own)
    if len(own) < _SLICES * _MIN_POINTS:
        return None
    top = float(np.quantile(samples.high[own], 0.98))
    # A rim that is noisy or tilted needs a thicker band of points.
    rims = (_rim(site, own[samples.high[own] >= top - min(n * config.rim, 0.7 * site.top)]) for n in (1, 2))
    opening = next((rim for rim in rims if rim is not None), None)
    if opening is None:
        return None
    inset_map = -site.beyond(opening)
    radius = inset_map.max()
    middle = inset_map > _MIDDLE * radius

    # A lid or a solid top fills the middle at the rim's height, and missing depth shows nothing lower within the rim.
    inset, heights = inset_map.ravel()[site.cells[own]], samples.high[own]
    tops = site.highest(samples.own)
    brim = tops[(inset_map > -site.cell) & (inset_map < _EDGE * radius) & (tops > top - 2 * config.rim)]
    sunken = np.median(brim) - config.min_depth / 2 if len(brim) else -np.inf
    lid = tops[inset_map > _EDGE * radius] > sunken
    far = site.sensor[:2] @ samples.xy[:, own] < -radius * np.hypot(*site.sensor[:2]) / 2
    lower = (heights < sunken - config.min_depth / 2) & (far | (inset > _EDGE * radius))
    if lid.mean() > config.lid or lower.mean() < config.inner_wall:
        return None

    floor = config.floor - site.top
    seen = tops[middle & np.isfinite(tops)]
    if len(seen) > middle.sum() / 4 and np.ptp(np.quantile(seen, [0.1, 0.6])) < config.roughness:
        floor = float(np.quantile(seen, 0.35))
    if top - floor < max(config.min_depth, config.flat * 2 * radius):
        return None
    edges = np.linspace(top, floor + config.wall / 2, _SLICES + 1)
    profile = [(0.0, top)]
    for upper, under in pairwise(edges):
        wall = inset[(heights <= upper) & (heights > under) & (inset <= _MIDDLE * radius)]
        found = np.median(wall) if len(wall) >= _MIN_POINTS else 0.0
        profile.append((max(found, profile[-1][0] + 1e-6), (upper + under) / 2))
    profile.append((profile[-1][0] + config.wall, floor))
    return Cavity(opening, *np.array(profile).T)


def _rim(site: Site, band: np.ndarray) -> np.ndarray | None:
    """The outline of the samples with these indices, if it is about as wide as the place and they lie all along it."""
    opening = np.quantile(site.directions @ site.samples.xy[:, thinned(band)], 0.995, axis=1)
    beyond = site.beyond(opening)
    if -beyond.min() <= site.outline.min() / 2:
        return None
    gaps = ndimage.distance_transform_edt(~site.marked(site.cells[band]), site.cell)[np.abs(beyond) < site.cell]
    return opening if np.mean(gaps < site.config.rim + site.cell) >= site.config.enclosed else None


def spot_in(site: Site, cavity: Cavity) -> np.ndarray | None:
    """The base comes to rest on the floor, or in the middle of a bowl whose wall stops it."""
    config, samples = site.config, site.samples
    room = -site.beyond(cavity.opening - site.footprint) - config.wall
    rest, floor = cavity.height_at(room), cavity.heights[-1]
    allowed = (room > config.clearance / 2) & (rest < floor + config.max_rise * cavity.depth)
    if not allowed.any():
        return None
    allowed &= (rest < floor + config.roughness) | (room > room.max() - site.cell)

    inset = -site.beyond(cavity.opening)
    shell = cavity.height_at(inset - config.wall - config.clearance).ravel()[site.cells]
    inside = (inset > config.wall).ravel()[site.cells] & (samples.low < cavity.heights[0] + site.height)
    above = samples.high > np.where(samples.foreign, floor + config.roughness / 2, shell + config.roughness)
    # Flying pixels hang over a shell that is seen beneath them, whereas contents hide it.
    bare = site.closed(site.marked(site.cells[samples.own & ~above])).ravel()[site.cells]
    contents = inside & above & (~samples.own if site.solid else samples.foreign | ~bare)
    if not site.solid and site.marked(site.cells[contents & ~samples.foreign]).sum() * site.cell**2 < config.stray_area:
        contents &= samples.foreign
    if contents.sum() >= _MIN_POINTS or site.solid:
        allowed &= site.avoids(_with_shadows(site, contents, floor), site.footprint + config.clearance)
    hidden = ~site.closed(site.marked(site.cells[inside]))
    cost = site.crowding(allowed) + rest + config.elbow_room / 4 * ~site.avoids(hidden, site.footprint)
    return site.best(allowed, cost, rest)


def _with_shadows(site: Site, contents: np.ndarray, floor: float) -> np.ndarray:
    """The cells that the contents [N] cover, or hide from the sensor."""
    covered = site.marked(site.cells[contents])
    if site.solid or not covered.any():
        return covered
    xy, tops = site.centres[:, covered], site.highest(contents)[covered]
    stretch = ((tops - floor) / (site.sensor[2] - tops).clip(site.cell)).clip(0, 1)
    shadows = xy[..., None] + ((xy - site.sensor[:2, None]) * stretch)[..., None] * np.linspace(0, 1, 12)
    return site.marked(site.cells_of(shadows.reshape(2, -1)))
