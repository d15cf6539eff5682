"""This module lists a scene's whole objects, each with a label."""

from collections.abc import Sequence

from position3d_ros.models.model import Inventory
from position3d_ros.models.result import GroundedObject
from position3d_ros.models.scene import Scene


def list_objects(scene: Scene, inventory: Inventory, labels: Sequence[str] | None) -> list[GroundedObject]:
    raise NotImplementedError
