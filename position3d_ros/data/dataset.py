"""`generate` and `prepare` write this format: `dataset.json`, and an `.npz` and a `.json` for each scene."""

import json
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from position3d_ros.cloud.frames import PosedFrame
from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.errors import DataError, first_line
from position3d_ros.segmentation.superpoints import Superpoints

FORMAT = "position3d-dataset"
VERSION = 1
MANIFEST = "dataset.json"
ROOM_PREFIX = "room"  # of a generated room's name
SPLITS = ("train", "val")
_VALIDATION_EVERY = 20  # scenes, where a data set has no splits
READ_ERRORS = (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile)


@dataclass(frozen=True)
class Instance:
    """An instance is one labelled thing. Its id is its index in the scene's list."""

    name: str
    role: str  # "object", "support" or "structure"
    colour: str | None = None
    pose: str = "standing"
    rests_on: int = -1
    inside: bool = False


@dataclass(frozen=True)
class Phrase:
    """A phrase is the characters [start, end) of a sentence, which name something."""

    start: int
    end: int
    role: str  # "target", "anchor", "excluded", "place" or "view"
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
    count: int = 0  # how many it asks for, if it says; with another number of targets it is ambiguous
    nearest: tuple[int, ...] = ()  # if it is not there, what comes closest

    @property
    def answerable(self) -> bool:
        """Whether the right status is FOUND."""
        return len(self.targets) == 1 or (self.several and bool(self.targets) and self.count in (0, len(self.targets)))

    @property
    def about_part(self) -> bool:
        """Whether its targets are parts of things, such as a handle."""
        return self.kind == "part"


@dataclass(frozen=True, eq=False)
class LabelledScene:
    name: str
    cloud: PointCloud
    instance: np.ndarray  # of the cloud's shape; -1 is no object
    instances: list[Instance]
    sentences: list[Sentence]
    superpoints: Superpoints | None = None
    split: str | None = None  # one of SPLITS, where the source has them
    parts: np.ndarray | None = None  # like `instance`, for the parts of things
    frames: Sequence[PosedFrame] = ()  # that the cloud was fused from

    def labels_for(self, sentence: Sentence) -> np.ndarray:
        """The flat labels [N] that the sentence's targets are among."""
        return (self.parts if sentence.about_part and self.parts is not None else self.instance).ravel()

    @property
    def is_room(self) -> bool:
        """This is true only of a generated room."""
        return self.name.startswith(ROOM_PREFIX)


def create(folder: Path, source: dict[str, Any]) -> None:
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
    """Return the names of a data set's finished scenes."""
    _read_manifest(folder)
    return sorted(path.stem for path in folder.glob("*.json") if path.name != MANIFEST)


def source_of(folder: Path) -> dict[str, Any]:
    """Return what a data set was made from, and how."""
    return _read_manifest(folder).get("source", {})


def read_index(folder: Path) -> dict[str, dict[str, int]]:
    """Return, for each of SPLITS, its scenes and how many sentences each has."""
    index: dict[str, dict[str, int]] = {split: {} for split in SPLITS}
    for number, name in enumerate(scene_names(folder), 1):
        _, sentences, split = read_labels(folder, name)
        index[split or SPLITS[number % _VALIDATION_EVERY == 0]][name] = len(sentences)
    return index


def write_scene(folder: Path, scene: LabelledScene) -> None:
    """The `.json` appears last, and whole, so a scene that has one is complete."""
    arrays = {name: getattr(scene.cloud, name) for name in ("xyz", "rgb", "up", "viewpoint")}
    if scene.superpoints:
        arrays |= {"superpoint": scene.superpoints.index, "image_features": scene.superpoints.image_features}
    present = {name: array for name, array in arrays.items() if array is not None}
    np.savez(folder / f"{scene.name}.npz", instance=scene.instance, **present)
    labels = {"instances": [asdict(i) for i in scene.instances], "sentences": [asdict(s) for s in scene.sentences]}
    partial = folder / f"{scene.name}.partial"
    partial.write_text(json.dumps(labels | {"split": scene.split}))
    partial.replace(folder / f"{scene.name}.json")


def read_scene(folder: Path, name: str) -> LabelledScene:
    instances, sentences, split = read_labels(folder, name)
    with _reading(folder, name), np.load(folder / f"{name}.npz") as arrays:
        cloud = PointCloud(arrays["xyz"], arrays.get("rgb"), arrays.get("up"), arrays.get("viewpoint"))
        superpoints = (
            Superpoints(arrays["superpoint"], arrays.get("image_features")) if "superpoint" in arrays else None
        )
        return LabelledScene(name, cloud, arrays["instance"], instances, sentences, superpoints, split)


def read_labels(folder: Path, name: str) -> tuple[list[Instance], list[Sentence], str | None]:
    """Return a scene's instances, sentences and split."""
    with _reading(folder, name):
        labels = json.loads((folder / f"{name}.json").read_bytes())
        sentences = [
            Sentence(**_tuples(row | {"phrases": [Phrase(**_tuples(phrase)) for phrase in row["phrases"]]}))
            for row in labels["sentences"]
        ]
        return [Instance(**row) for row in labels["instances"]], sentences, labels.get("split")


@contextmanager
def _reading(folder: Path, name: str) -> Iterator[None]:
    try:
        yield
    except READ_ERRORS as error:
        raise DataError(f"cannot read scene {name} in {folder}: {first_line(error)}") from error


def _tuples(row: dict) -> dict:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in row.items()}


def _read_manifest(folder: Path) -> dict:
    try:
        manifest = dict(json.loads((folder / MANIFEST).read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise DataError(
            f"{folder} is not a data set from `position3d generate` or `prepare`: {first_line(error)}"
        ) from error
    if manifest.get("format") != FORMAT or manifest.get("version") != VERSION:
        found = f"{manifest.get('format')} version {manifest.get('version')}"
        raise DataError(f"{folder} is {found}, but this release reads {FORMAT} version {VERSION}")
    return manifest
