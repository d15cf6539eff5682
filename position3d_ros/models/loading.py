"""Finding a model by its name, or in a training run's folder."""

import json
from pathlib import Path

import torch

from position3d_ros.errors import ModelError, first_line
from position3d_ros.models.model import Model
from position3d_ros.models.open.model import NAME, OpenModel

RUN_FILE = "run.json"
RUN_VERSION = 1
MODELS = {NAME: OpenModel}
SHIPPED = Path(__file__).parents[1] / "weights"


def load_model(model: str | Path, device: torch.device) -> Model:
    folder = SHIPPED / model if model in MODELS else Path(model).expanduser()
    if not (folder / RUN_FILE).is_file():
        raise ModelError(
            f"unknown model {str(model)!r}: give {' or '.join(MODELS)}, or a finished `position3d train` run's folder"
        )
    try:
        run = json.loads((folder / RUN_FILE).read_bytes())
        version, name = run["version"], run["model"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ModelError(f"cannot read {folder / RUN_FILE}: {first_line(error)}") from error
    if version != RUN_VERSION or name not in MODELS:
        raise ModelError(f"{folder} is a version {version} run of {name}, which this release cannot serve")
    return MODELS[name](folder, device)
