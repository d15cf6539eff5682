"""This module finds where a thing can be put down in, on or beside a place."""

from collections.abc import Sequence

import numpy as np

from position3d_ros.models.result import GroundedObject
from position3d_ros.models.scene import Scene
from position3d_ros.placement.config import PlacementConfig
from position3d_ros.placement.containers import find_cavity, spot_in
from position3d_ros.placement.site import Site
from position3d_ros.placement.surfaces import spot_beside, spot_on

_SIDES = {"left": (-1, 0), "right": (1, 0), "front": (0, -1), "behind": (0, 1)}  # along the viewer's right and ahead
_DEFAULTS = PlacementConfig()
RELATIONS = ("in", "on", "beside", *_SIDES)


def free_spot(
    scene: Scene,
    things: Sequence[GroundedObject],
    place: GroundedObject,
    relation: str,
    config: PlacementConfig = _DEFAULTS,
) -> np.ndarray | None:
    """Return where the middle of the base of `things[0]` goes [3], in the cloud's frame, or None if there is no room.

    The thing keeps its orientation. All the `things` are about to be picked up, so none of them is an obstacle. The
    spot is on a surface that was seen, or where one of them stood, or on the hidden floor of a container.
    """
    if relation not in RELATIONS:
        raise ValueError(f"relation must be one of {', '.join(RELATIONS)}, not {relation!r}")
    length = float(np.hypot(*things[0].box.size[:2]))
    if relation in ("in", "on"):
        if any(thing.id == place.id for thing in things):
            return None
        site = Site(scene, things, place, length / 2 + 2 * config.clearance, config)
        cavity = None if site.solid and relation == "on" else find_cavity(site)
        if cavity is None:
            return spot_on(site, bool(scene.is_object[list(place.tokens)].any())) if relation == "on" else None
        is_dish = scene.frame.room or cavity.depth < config.dish * 2 * site.outline.min()
        return spot_in(site, cavity) if relation == "in" or is_dish else None

    max_gap = max(config.max_gap, length / 2)
    site = Site(scene, things, place, max_gap + length, config)
    ahead = (scene.axes[1] @ place.box.rotation)[:2]
    towards = -site.local(scene.viewpoint)[:2]
    if scene.frame.room and np.hypot(*towards) > site.cell:
        ahead = towards / np.hypot(*towards)
    right = np.array([ahead[1], -ahead[0]])
    side = np.array(_SIDES[relation]) @ [right, ahead] if relation in _SIDES else None
    return spot_beside(site, ahead, side, max_gap)
