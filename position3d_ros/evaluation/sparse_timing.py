"""Position3D's U-Net is timed here on each sparse back end."""

import os
from importlib.util import find_spec
from statistics import median
from time import perf_counter
from typing import Any
from unittest.mock import patch

import numpy as np
import torch

from position3d_ros.models.voxel.inputs import voxelised
from position3d_ros.models.voxel.network import VoxelConfig
from position3d_ros.nn.sparse.grid import Grid
from position3d_ros.nn.sparse.layers import BACKEND_VARIABLE, has_cuda_spconv
from position3d_ros.nn.sparse.unet import SparseUNet


def furnished_room() -> np.ndarray:
    """Return points [N, 3] on the faces of a room and of boxes in it, which fill about 230,000 voxels of 2 cm."""
    rng, room = np.random.default_rng(0), np.array([4.0, 3.2, 2.4])
    faces = []
    for size in [room, *rng.uniform(0.3, 1.0, (16, 3))]:
        corner = rng.random(3) * (room - size) * [1, 1, 0]
        for axis in range(3):
            points = rng.random((int(20_000 * size.prod() / size[axis]), 3))
            points[:, axis] = points[:, axis].round()
            faces.append(corner + points * size)
    return np.concatenate(faces)


@torch.inference_mode()
def time_unet(xyz: np.ndarray, device: torch.device, repeats: int) -> dict[str, Any]:
    """Return the median seconds with random weights, kernel maps included. The back ends take turns."""
    scene = voxelised(xyz, np.zeros_like(xyz), None, VoxelConfig()).input
    keys, features, network = scene.keys.to(device), scene.features.to(device), SparseUNet().to(device).eval()
    threads = {"torch": torch.get_num_threads()}
    if has_cuda_spconv() if device.type == "cuda" else find_spec("spconv"):
        threads["spconv"] = threads["torch"] if device.type == "cuda" else 1  # with more, its CPU results are wrong
    seconds: dict[str, list[float]] = {name: [] for name in threads}
    outputs: list[torch.Tensor] = []
    try:
        for name in list(threads) * (repeats + 1):
            torch.set_num_threads(threads[name])
            with patch.dict(os.environ, {BACKEND_VARIABLE: name}):
                began = perf_counter()
                outputs = [*outputs[-1:], network(features, Grid(keys)).cpu()]
                seconds[name].append(perf_counter() - began)
    finally:
        torch.set_num_threads(threads["torch"])
    timed = {name: {"threads": threads[name], "seconds": median(runs[1:])} for name, runs in seconds.items()}
    return {"voxels": len(keys), "back_ends": timed, "difference": float((outputs[0] - outputs[1]).abs().max())}
