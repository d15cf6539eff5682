"""Heat maps over a scene."""

import numpy as np
from matplotlib import colormaps

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.models.model import HeatMap
from position3d_ros.plots.pictures import Overview, Panel
from position3d_ros.scene.scene import Scene


def heat_panel(scene: Scene, heat_map: HeatMap) -> Panel:
    """From blue for the least to red for the most, over the scene in grey."""
    assert scene.cloud is not None
    valid = scene.cloud.valid()
    points, heat = scene.cloud.select(valid), np.append(heat_map.heat, 0)[scene.point_tokens[valid]]
    grey = 160 if points.rgb is None else points.rgb.mean(1, keepdims=True)
    opacity = 0.35 + 0.55 * np.sqrt(heat[:, None])
    colours = opacity * colormaps["turbo"](0.08 + 0.85 * heat, bytes=True)[:, :3] + (1 - opacity) * grey
    return Panel(
        Overview.of(scene, PointCloud(points.xyz, colours.astype(np.uint8))), heat_map.title, mark=heat_map.centre
    )
