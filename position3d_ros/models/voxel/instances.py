"""The shipped tabletop segmenter tells the papers' models which way is up, and which points are one thing."""

from functools import cache

import numpy as np
import torch

from position3d_ros.calibration import OpenCalibration
from position3d_ros.models.open.parts import OpenParts
from position3d_ros.models.runs import SHIPPED_FOLDER, read_calibration, read_parts
from position3d_ros.segmentation.candidates import CloudView
from position3d_ros.segmentation.tabletop.segmenter import TabletopSegmenter, TabletopSegmenterConfig
from position3d_ros.stopwatch import Stopwatch

_CPU = torch.device("cpu")


def find_up(view: CloudView, device: torch.device = _CPU) -> np.ndarray:
    return _shipped(device)[0].find_up(view) if view.viewpoint.up is None else view.viewpoint.up


def find_instances(view: CloudView, device: torch.device) -> np.ndarray:
    """Return each point's segment [N], or -1."""
    segmenter, calibration = _shipped(device)
    return segmenter.segment(view, calibration.cuts, Stopwatch()).masks.labels


@cache
def _shipped(device: torch.device) -> tuple[TabletopSegmenter, OpenCalibration]:
    configs = read_parts(SHIPPED_FOLDER, OpenParts).segmenters
    config = next(own for own in configs if isinstance(own, TabletopSegmenterConfig))
    return TabletopSegmenter(config, SHIPPED_FOLDER, device), read_calibration(SHIPPED_FOLDER, OpenCalibration)
