"""A labelled fused scene is a folder with `cloud.npz`, `cameras.json`, and two pictures for each keyframe."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np

from position3d_ros.cloud.frames import PosedFrame
from position3d_ros.cloud.io.pictures import read_depth, read_picture
from position3d_ros.data.dataset import READ_ERRORS
from position3d_ros.errors import DataError, first_line

CLOUD_FILE, CAMERAS_FILE = "cloud.npz", "cameras.json"
_DEPTH_SCALE = 0.001  # m per unit
Content = TypeVar("Content")


def read_cameras(folder: Path) -> tuple[np.ndarray, list[PosedFrame]]:
    """Return the viewpoint [3] and the keyframes. Pose N is that of `color-N.jpg` and `depth-N.png`."""
    intrinsics, poses, viewpoint = _read(folder / CAMERAS_FILE, _read_calibration)
    frames = [
        PosedFrame(
            _read(folder / f"color-{number}.jpg", read_picture),
            _read(folder / f"depth-{number}.png", _read_metres),
            intrinsics,
            pose,
        )
        for number, pose in enumerate(poses)
    ]
    return viewpoint, frames


def _read(path: Path, reader: Callable[[Path], Content]) -> Content:
    if not path.is_file():
        raise DataError(f"{path.name} is missing")
    try:
        return reader(path)
    except READ_ERRORS as error:
        raise DataError(f"{path.name}: {first_line(error)}") from error


def _read_calibration(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    cameras = json.loads(path.read_text(encoding="utf-8-sig"))
    if missing := [key for key in ("K", "poses", "viewpoint") if key not in cameras]:
        raise ValueError(f"it lacks {' and '.join(missing)}")
    intrinsics, poses, viewpoint = (np.array(cameras[key], float) for key in ("K", "poses", "viewpoint"))
    if intrinsics.shape != (3, 3) or not (intrinsics.diagonal() > 0).all():
        raise ValueError("K must be a 3x3 matrix with positive focal lengths")
    if poses.shape[1:] != (4, 4) or not np.allclose(poses[:, 3], [0, 0, 0, 1]):
        raise ValueError("poses must be a list of one or more 4x4 matrices, whose last row is 0 0 0 1")
    return intrinsics, poses, viewpoint


def _read_metres(path: Path) -> np.ndarray:
    depth = read_depth(path)
    if depth.ndim != 2 or depth.dtype.kind not in "iu" or depth.itemsize < 2:
        raise ValueError("depth must have one channel of 16 bits, in millimetres")
    return np.where(depth == np.iinfo(np.uint16).max, 0, depth * _DEPTH_SCALE).astype(np.float32)
