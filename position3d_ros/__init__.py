"""Find the object that a sentence means in a point cloud."""

from importlib import import_module
from pkgutil import extend_path
from typing import TYPE_CHECKING, Any

# In a checkout this folder would otherwise hide the generated `msg` and `srv` packages.
__path__ = extend_path(__path__, __name__)
__version__ = "0.1.0"

if TYPE_CHECKING:
    from position3d_ros.cloud.bounds import Bounds, Volume
    from position3d_ros.cloud.frames import PosedFrame
    from position3d_ros.cloud.fusion.voxel_map import Fusion, FusionConfig
    from position3d_ros.cloud.point_cloud import PointCloud
    from position3d_ros.errors import CloudError, DataError, ModelError, Position3DError, StaleError, TextError
    from position3d_ros.grounder import Grounder
    from position3d_ros.models.result import GroundedObject, Result, Status
    from position3d_ros.models.scene import Scene
    from position3d_ros.tracking.watch import Watch

# Imported on first use, so that a client of the service never loads torch.
_HOMES = {
    "PointCloud": "cloud.point_cloud",
    "PosedFrame": "cloud.frames",
    "Grounder": "grounder",
    "Scene": "models.scene",
    "Watch": "tracking.watch",
    **dict.fromkeys(["Bounds", "Volume"], "cloud.bounds"),
    **dict.fromkeys(["Fusion", "FusionConfig"], "cloud.fusion.voxel_map"),
    **dict.fromkeys(["GroundedObject", "Result", "Status"], "models.result"),
    **dict.fromkeys(["CloudError", "DataError", "ModelError", "Position3DError", "StaleError", "TextError"], "errors"),
}
__all__ = [
    "Bounds",
    "CloudError",
    "DataError",
    "Fusion",
    "FusionConfig",
    "GroundedObject",
    "Grounder",
    "ModelError",
    "PointCloud",
    "PosedFrame",
    "Position3DError",
    "Result",
    "Scene",
    "StaleError",
    "Status",
    "TextError",
    "Volume",
    "Watch",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
