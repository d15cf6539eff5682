"""The data set that `position3d generate` writes: `dataset.json`, and an `.npz` and a `.json` for each scene."""

import json
import zipfile
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.errors import DataError, first_line

FORMAT = "position3d-dataset"
VERSION = 1
MANIFEST = "dataset.json"


@dataclass(frozen=True)
class Instance:
    """A labelled thing. Its id is its index in the scene's list."""

    name: str
    role: str  # "object", "support" or "structure"
    colour: str | None = None
    pose: str = "standing"
    rests_on: int = -1
    inside: bool = False


@dataclass(frozen=True)
class Phrase:
    """Characters [start, end) of a sentence, which name something."""

    start: int
    end: int
    role: str  # "target", "anchor" or "excluded"
    fits: tuple[int, ...]  # the instances that it describes
    resembles: tuple[int, ...] = ()  # those that share only its noun
    colour: str | None = None


@dataclass(frozen=True)
class Sentence:
    text: str
    targets: tuple[int, ...]  # empty: it is not there
    kind: str
    several: bool = False  # whether it asks for more than one; if not, several targets make it ambiguous
    phrases: tuple[Phrase, ...] = ()


@dataclass(frozen=True, eq=False)
class LabelledScene:
    name: str
    cloud: PointCloud
    instance: np.ndarray  # of the cloud's shape; -1 is no object
    instances: list[Instance]
    sentences: list[Sentence]


def create(folder: Path, source: dict[str, int]) -> None:
    """Start a data set, or check that the one in `folder` came from the same `source` and may be continued."""
    manifest = {"format": FORMAT, "version": VERSION, "source": source}
    if (folder / MANIFEST).exists():
        if _read_manifest(folder) != manifest:
            raise DataError(f"{folder} holds a data set made with other settings; choose another folder")
    elif folder.exists() and any(folder.iterdir()):
        raise DataError(f"{folder} is not empty and is not a data set; choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MANIFEST).write_text(json.dumps(manifest))


def scene_names(folder: Path) -> list[str]:
    """The finished scenes of a data set."""
    _read_manifest(folder)
    return sorted(path.stem for path in folder.glob("*.json") if path.name != MANIFEST)


def write_scene(folder: Path, scene: LabelledScene) -> None:
    """The `.json` appears last, and whole, so a scene that has one is complete."""
    arrays = {name: getattr(scene.cloud, name) for name in ("xyz", "rgb", "up", "viewpoint")}
    present = {name: array for name, array in arrays.items() if array is not None}
    np.savez(folder / f"{scene.name}.npz", instance=scene.instance, **present)
    labels = {"instances": [asdict(i) for i in scene.instances], "sentences": [asdict(s) for s in scene.sentences]}
    partial = folder / f"{scene.name}.partial"
    partial.write_text(json.dumps(labels))
    partial.replace(folder / f"{scene.name}.json")


def read_scene(folder: Path, name: str) -> LabelledScene:
    try:
        labels = json.loads((folder / f"{name}.json").read_bytes())
        with np.load(folder / f"{name}.npz") as arrays:
            cloud = PointCloud(arrays["xyz"], arrays.get("rgb"), arrays.get("up"), arrays.get("viewpoint"))
            instance = arrays["instance"]
        sentences = [
            Sentence(**_tuples(row | {"phrases": [Phrase(**_tuples(phrase)) for phrase in row["phrases"]]}))
            for row in labels["sentences"]
        ]
        return LabelledScene(name, cloud, instance, [Instance(**row) for row in labels["instances"]], sentences)
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise DataError(f"cannot read scene {name} in {folder}: {first_line(error)}") from error


def _tuples(row: dict) -> dict:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in row.items()}


def _read_manifest(folder: Path) -> dict:
    try:
        manifest = dict(json.loads((folder / MANIFEST).read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise DataError(f"{folder} is not a data set from `position3d generate`: {first_line(error)}") from error
    if manifest.get("format") != FORMAT or manifest.get("version") != VERSION:
        found = f"{manifest.get('format')} version {manifest.get('version')}"
        raise DataError(f"{folder} is {found}, but this release reads {FORMAT} version {VERSION}")
    return manifest
