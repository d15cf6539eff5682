"""Finding a model by its name, or in a training run's folder."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch

from position3d_ros.errors import ModelError, first_line
from position3d_ros.models.model import Model
from position3d_ros.models.open.model import NAME, SHIPPED_FOLDER, OpenModel
from position3d_ros.models.position3d.network import Position3D, PublishedConfig
from position3d_ros.models.refmask3d.config import RefMask3DConfig
from position3d_ros.models.refmask3d.network import RefMask3D
from position3d_ros.models.voxel.model import VoxelModel
from position3d_ros.models.voxel.network import VoxelConfig, VoxelNetwork

RUN_FILE = "run.json"
RUN_VERSION = 1
PAPERS: dict[str, tuple[Callable[[Any, Path], VoxelNetwork], type[VoxelConfig]]] = {
    "position3d": (Position3D, PublishedConfig),
    "refmask3d": (RefMask3D, RefMask3DConfig),
}
MODELS: dict[str, Callable[[Path, torch.device], Model]] = {
    NAME: OpenModel,
    **{name: partial(VoxelModel, *paper) for name, paper in PAPERS.items()},
}


def load_model(model: str | Path, device: torch.device) -> Model:
    folder = SHIPPED_FOLDER if model == NAME else Path(model).expanduser()
    if not (folder / RUN_FILE).is_file():
        if str(model) in PAPERS:
            raise ModelError(
                f"{model} ships without weights: run `position3d train --model {model} --data DIR --out RUN`, "
                "and give RUN as the model"
            )
        raise ModelError(f"unknown model {str(model)!r}: give {NAME}, or the folder of a `position3d train` run")
    return MODELS[read_run(folder)["model"]](folder, device)


def read_run(folder: Path) -> dict[str, Any]:
    """What a run's folder says of itself."""
    try:
        run = json.loads((folder / RUN_FILE).read_bytes())
        version, name = run["version"], str(run["model"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ModelError(f"cannot read {folder / RUN_FILE}: {first_line(error)}") from error
    if version != RUN_VERSION or name not in MODELS:
        raise ModelError(f"{folder} is a version {version} run of {name}, which this release cannot serve")
    return run
