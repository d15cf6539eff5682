"""A model's heat maps are drawn over the scene here."""

import numpy as np
from matplotlib import colormaps

from position3d_ros.models.model import HeatMap
from position3d_ros.models.scene import Scene
from position3d_ros.plots.pictures import Overview, Panel
from position3d_ros.segmentation.surface import GREY


def heat_colours(scene: Scene, heat_map: HeatMap, indices: np.ndarray) -> np.ndarray:
    """Colour the points at flat `indices` from blue for the least to red for the most, over the scene in grey."""
    assert scene.cloud is not None
    points, heat = scene.cloud.select(indices), scene.masks.per_point(heat_map.heat)[indices]
    grey = GREY if points.rgb is None else points.rgb.mean(1, keepdims=True)
    opacity = 0.35 + 0.55 * np.sqrt(heat[:, None])
    return (opacity * colormaps["turbo"](0.08 + 0.85 * heat, bytes=True)[:, :3] + (1 - opacity) * grey).astype(np.uint8)


def heat_panel(scene: Scene, heat_map: HeatMap) -> Panel:
    assert scene.cloud is not None
    valid = np.flatnonzero(scene.cloud.valid())
    recoloured = scene.cloud.select(valid).replaced(rgb=heat_colours(scene, heat_map, valid))
    return Panel(Overview.of(scene, recoloured), heat_map.title, mark=heat_map.centre)
