"""A run's folder can be continued only with the model, the settings and the data set that it began with."""

import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock

from position3d_ros.calibration import Calibration
from position3d_ros.data import dataset
from position3d_ros.errors import ModelError
from position3d_ros.models.runs import RUN_FILE, RUN_VERSION, read_calibration, read_run, write_run
from position3d_ros.models.voxel.network import IMAGE_FOLDER, TEXT_FOLDER

GRAPHS_FOLDER = "graphs"
_LOCK = ".lock"
_FREE = ("steps", "epochs", "validate_every")  # settings that may change when a run goes on
_OPTIONAL = {"start_from": None, "only": None}  # settings that are stored only if they were given


@dataclass(frozen=True)
class Job:
    model: str
    data: Path
    run: Path
    max_steps: int | None = None
    backbone: Path | None = None  # a public SPFormer or SSTNet checkpoint
    start_from: str | Path | None = None  # a run whose weights `position3d-open` begins with, or the shipped one's name
    only: tuple[str, ...] = ()  # the networks of `position3d-open` to train; by default all that have scenes

    @cached_property
    def index(self) -> dict[str, dict[str, int]]:
        return dataset.read_index(self.data)

    @property
    def data_description(self) -> dict[str, Any]:
        """It says how the data set was made, and how many scenes each split has."""
        return dataset.source_of(self.data) | {"scenes": {split: len(names) for split, names in self.index.items()}}


def describe_run(*settings: Any) -> dict[str, Any]:
    """Dataclasses, as they come back from JSON."""
    return json.loads(json.dumps({name: value for part in settings for name, value in asdict(part).items()}))


@contextmanager
def open_run(job: Job, settings: dict[str, Any], calibration: Calibration, parts: Any = None) -> Iterator[None]:
    """Begin or check the folder. Of several processes, one at a time is inside, to prepare what all of them need.

    `calibration` and the dataclass `parts` are for a new run. One that is continued keeps its own.
    """
    run, path = job.run, job.run / RUN_FILE
    wanted = {"version": RUN_VERSION, "model": job.model, "data": dataset.source_of(job.data), "settings": settings}
    if run.exists() and any(run.iterdir()) and not path.exists() and not (run / _LOCK).exists():
        raise ModelError(f"{run} is not empty and is not a run that can be continued; choose another folder")
    run.mkdir(parents=True, exist_ok=True)
    with FileLock(run / _LOCK):
        if path.exists() and (stored := read_run(run))["model"] == job.model:
            wanted |= {"parts": stored["parts"]} if parts else {}
            calibration = read_calibration(run, type(calibration))
        elif parts:
            wanted["parts"] = describe_run(parts)
        if path.exists() and (any(run.glob("*.state")) or any(run.glob("*.safetensors"))):
            _check(run, stored, wanted)
        elif path.exists() and stored != wanted:  # it never took a step, perhaps for a mistake in these
            for name in (TEXT_FOLDER, IMAGE_FOLDER, GRAPHS_FOLDER):
                shutil.rmtree(run / name, ignore_errors=True)
        write_run(run, wanted, calibration)
        yield


def made_once(folder: Path, make: Callable[[Path], None]) -> None:
    """`folder` appears whole, or not at all."""
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        make(partial)
        partial.replace(folder)


def _check(run: Path, stored: dict[str, Any], wanted: dict[str, Any]) -> None:
    if stored["model"] != wanted["model"]:
        raise ModelError(f"{run} is a run of {stored['model']}; choose another folder")
    if stored.get("data") != wanted["data"]:
        raise ModelError(f"{run} was trained on another data set; choose another folder")
    for name, value in (_OPTIONAL | stored.get("settings", {})).items():
        if name not in _FREE and wanted["settings"].get(name) != value:
            raise ModelError(f"{run} began with {name}={value}; repeat its settings, or choose another folder")
