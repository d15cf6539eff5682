"""What the shipped grouping tells the papers' models: which way is up, and which points are one thing."""

from functools import cache

import numpy as np
import torch

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.cloud.viewpoint import Viewpoint, find_viewpoint
from position3d_ros.models.open.model import SHIPPED_FOLDER, load_grouping
from position3d_ros.segmentation.graph import build_graph
from position3d_ros.segmentation.grouping import Grouping
from position3d_ros.segmentation.surface import build_surface
from position3d_ros.segmentation.tabletop import segment
from position3d_ros.stopwatch import Stopwatch

_CPU = torch.device("cpu")


def find_up(cloud: PointCloud, viewer: Viewpoint, device: torch.device = _CPU) -> np.ndarray:
    if viewer.up is not None:
        return viewer.up
    points, grouping = cloud.select(cloud.valid()), _grouping(device)
    return grouping.find_up(build_graph(build_surface(viewer.relative(points.xyz), points.rgb, grouping.operators))[0])


def find_things(cloud: PointCloud, device: torch.device) -> np.ndarray:
    """Each point's segment [N], flat; -1 where there is none."""
    return segment(cloud, find_viewpoint(cloud), _grouping(device), Stopwatch()).point_segment


@cache
def _grouping(device: torch.device) -> Grouping:
    return load_grouping(SHIPPED_FOLDER, device)
