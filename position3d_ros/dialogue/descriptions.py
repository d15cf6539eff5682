"""A description is a short phrase that singles an object out. Each is proposed from the layout, and then verified."""

from collections.abc import Callable

from position3d_ros.models.model import Inventory
from position3d_ros.models.result import GroundedObject, Result
from position3d_ros.models.scene import Scene


class Describer:
    """`ground` answers a sentence on the scene, as a user would get it."""

    def __init__(self, scene: Scene, inventory: Inventory | None, ground: Callable[[str], Result]) -> None:
        self._scene, self._inventory, self._ground = scene, inventory, ground

    def describe(self, found: GroundedObject, name: str) -> str:
        """`name` is what the user has called it, such as "red mug", or is empty."""
        proposals = (f"the {side} {name or 'one'}" for side in ("left", "right", "nearest", "farthest"))
        return next(
            (text for text in proposals if [own.tokens for own in self._ground(text).objects] == [found.tokens]), ""
        )
