"""A run's folder describes itself in `run.json` and `calibration.json`. An older one is migrated as it is read."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from position3d_ros.calibration import Calibration
from position3d_ros.errors import ModelError, first_line

NAME = "position3d-open"
SHIPPED_FOLDER = Path(__file__).parents[1] / "weights" / NAME
RUN_FILE, CALIBRATION_FILE = "run.json", "calibration.json"
RUN_VERSION = 2
# A version 1 run stored neither parts nor a calibration. This file holds those that it was served with.
_VERSION_1 = Path(__file__).with_name("run_version_1.json")
Config = TypeVar("Config")


def read_run(folder: Path) -> dict[str, Any]:
    """Return what `run.json` says, as today's version would say it."""
    run = _read_versioned(folder)
    if run["version"] == 1 and run["model"] == NAME:
        run["parts"] = _read_json(_VERSION_1)["parts"]
    return run | {"version": RUN_VERSION}


def read_parts(folder: Path, kind: type[Config]) -> Config:
    return _validated(kind, read_run(folder).get("parts"), folder / RUN_FILE)


def read_calibration(folder: Path, kind: type[Config]) -> Config:
    path, run = folder / CALIBRATION_FILE, _read_versioned(folder)
    if run["version"] > 1 or path.exists():
        return _validated(kind, _read_json(path), path)
    values = _read_json(_VERSION_1)["calibration"]
    return _validated(kind, values if run["model"] == NAME else {"status": values["status"]}, _VERSION_1)


def write_run(folder: Path, run: dict[str, Any], calibration: Calibration) -> None:
    """`run.json` comes last, so that a run never has this version without its calibration."""
    for name, values in ((CALIBRATION_FILE, asdict(calibration)), (RUN_FILE, {"version": RUN_VERSION} | run)):
        partial = (folder / name).with_suffix(".partial")
        partial.write_text(json.dumps(values, indent=2) + "\n")
        partial.replace(folder / name)


def _validated(kind: type[Config], values: Any, path: Path) -> Config:
    """Build a config from what was read at `path`. A misspelt name is an error, and is never ignored."""
    try:
        return TypeAdapter(tuple[kind], config={"extra": "forbid"}).validate_python([values])[0]  # type: ignore[valid-type]
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"][1:])) or kind.__name__
        raise ModelError(f"{path} is not valid at {place}: {first['msg']}") from error


def _read_versioned(folder: Path) -> dict[str, Any]:
    run = _read_json(folder / RUN_FILE)
    if "version" not in run or not isinstance(run.get("model"), str):
        raise ModelError(f"cannot read {folder / RUN_FILE}: it must name its version and its model")
    if run["version"] not in (1, RUN_VERSION):
        raise ModelError(
            f"{folder} is a version {run['version']} run of {run['model']}, which this release cannot serve"
        )
    return run


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise ModelError(f"cannot read {path}: {first_line(error)}") from error
