"""Which way is up, for models that have to be told: the shipped grouping finds what things stand on."""

from functools import cache

import numpy as np
import torch

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.models.open.model import SHIPPED_FOLDER, load_grouping
from position3d_ros.scene.graph import build_graph
from position3d_ros.scene.grouping import Grouping
from position3d_ros.scene.surface import build_surface
from position3d_ros.scene.viewer import Viewer


def find_up(cloud: PointCloud, viewer: Viewer) -> np.ndarray:
    if viewer.up is not None:
        return viewer.up
    points = cloud.select(cloud.valid())
    return _grouping().find_up(build_graph(build_surface(viewer.relative(points.xyz), points.rgb))[0])


@cache
def _grouping() -> Grouping:
    return load_grouping(SHIPPED_FOLDER, torch.device("cpu"))
