"""Which way is up, for models that have to be told: the shipped grouping network finds what things stand on."""

from functools import cache

import numpy as np

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.models.open.model import GROUPING_FILE, SHIPPED_FOLDER
from position3d_ros.nn.checkpoints import load_network
from position3d_ros.scene.graph import build_graph
from position3d_ros.scene.grouping import GroupingConfig, GroupingNetwork
from position3d_ros.scene.surface import build_surface
from position3d_ros.scene.viewer import Viewer


def find_up(cloud: PointCloud, viewer: Viewer) -> np.ndarray:
    if viewer.up is not None:
        return viewer.up
    points = cloud.select(cloud.valid())
    surface = build_surface((points.xyz - viewer.position).astype(np.float32), points.rgb)
    return _grouping().find_up(build_graph(surface)[0])


@cache
def _grouping() -> GroupingNetwork:
    return load_network(SHIPPED_FOLDER / GROUPING_FILE, GroupingNetwork, GroupingConfig)
