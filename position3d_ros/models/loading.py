"""A model is loaded by its name, or from a training run's folder."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from position3d_ros.calibration import Calibration, OpenCalibration
from position3d_ros.errors import ModelError
from position3d_ros.models.model import Model
from position3d_ros.models.open.model import OpenModel
from position3d_ros.models.open.parts import OpenParts
from position3d_ros.models.position3d.network import Position3D, PublishedConfig
from position3d_ros.models.refmask3d.config import RefMask3DConfig
from position3d_ros.models.refmask3d.network import RefMask3D
from position3d_ros.models.runs import NAME, RUN_FILE, SHIPPED_FOLDER, read_calibration, read_parts, read_run
from position3d_ros.models.voxel.model import VoxelModel
from position3d_ros.models.voxel.network import VoxelConfig, VoxelNetwork

PAPERS: dict[str, tuple[Callable[[Any, Path], VoxelNetwork], type[VoxelConfig]]] = {
    "position3d": (Position3D, PublishedConfig),
    "refmask3d": (RefMask3D, RefMask3DConfig),
}
MODELS = (NAME, *PAPERS)


def run_folder(model: str | Path) -> Path:
    folder = SHIPPED_FOLDER if model == NAME else Path(model).expanduser()
    if not (folder / RUN_FILE).is_file():
        if str(model) in PAPERS:
            raise ModelError(
                f"{model} ships without weights: run `position3d train --model {model} --data DIR --out RUN`, "
                "and give RUN as the model"
            )
        raise ModelError(f"unknown model {str(model)!r}: give {NAME}, or the folder of a `position3d train` run")
    return folder


def load_model(model: str | Path, device: torch.device) -> Model:
    run = read_run(folder := run_folder(model))
    if run["model"] in PAPERS:
        return VoxelModel(*PAPERS[run["model"]], folder, read_calibration(folder, Calibration), device)
    if run["model"] != NAME:
        raise ModelError(f"{folder} is a run of {run['model']}, which this release cannot serve")
    return OpenModel(read_parts(folder, OpenParts), folder, read_calibration(folder, OpenCalibration), device)
