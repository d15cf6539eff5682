"""A benchmark is a labelled folder to measure on: RGB-D frames, fused scenes, rooms, boxes, or a data set."""

import gzip
import json
import zlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.npyio import NpzFile

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.data import dataset
from position3d_ros.data.dataset import READ_ERRORS, LabelledScene, Sentence
from position3d_ros.data.fused_scenes import CAMERAS_FILE, CLOUD_FILE, read_cameras
from position3d_ros.errors import DataError, first_line

SIZES = ("small", "large")
_ARRAYS = {
    "frames": ("rgb", "depth", "K", "instance"),
    **dict.fromkeys(["fused", "rooms"], ("xyz", "rgb", "instance")),
}


@dataclass(frozen=True)
class SizedSentence(Sentence):
    """A benchmark may say how large the thing is that a sentence means."""

    size: str | None = None  # one of SIZES


class Benchmark:
    """`format` is "generated", "prepared", "frames", "fused", "rooms" or "layouts". See docs/benchmarks.md."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.source: str | None = None  # of a prepared data set
        self.sentences: dict[str, list[Sentence]] = defaultdict(list)
        if (folder / dataset.MANIFEST).exists():
            self.source = dataset.source_of(folder).get("name")
            self.format, self.names = "prepared" if self.source else "generated", dataset.scene_names(folder)
            if self.source:  # a model may have been trained on the others
                self.names = list(dataset.read_index(folder)["val"])
                if not self.names:
                    raise DataError(f'{folder} has no scenes in its val split; mark some sentences "split": "val"')
            return
        path = next(
            (path for path in (folder / "expressions.jsonl", folder / "expressions.jsonl.gz") if path.exists()), None
        )
        if path is None:
            raise DataError(f"{folder} holds neither expressions.jsonl nor {dataset.MANIFEST}")
        try:
            self._read_sentences(path)
            self.names = sorted(self.sentences)
            if (folder / "boxes.json.gz").exists():
                self.format, self.layouts = (
                    "layouts",
                    json.loads(gzip.decompress((folder / "boxes.json.gz").read_bytes())),
                )
            else:
                self.format = self._find_format()
        except READ_ERRORS as error:
            raise DataError(f"cannot read {folder}: {first_line(error)}") from error

    def _find_format(self) -> str:
        """Every scene's files are looked for now, so that a missing one does not end a long evaluation halfway."""
        fused = any((self.folder / name).is_dir() and not (self.folder / f"{name}.npz").exists() for name in self.names)
        for name in self.names:
            for file in (f"{name}/{CLOUD_FILE}", f"{name}/{CAMERAS_FILE}") if fused else (f"{name}.npz",):
                if not (self.folder / file).is_file():
                    raise ValueError(f"there are sentences about scene {name}, but {file} is missing")
        if fused:
            return "fused"
        with np.load(self.folder / f"{self.names[0]}.npz") as arrays:
            return "frames" if "depth" in arrays else "rooms"

    def _read_sentences(self, path: Path) -> None:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as lines:
            for number, line in enumerate(lines, 1):
                if not line.strip():
                    continue
                try:
                    row = json.loads(line)
                    targets, kind = (
                        tuple(map(int, row["targets"])),
                        str(row.get("kind") or row.get("source") or "other"),
                    )
                    sentence = SizedSentence(row["text"], targets, kind, len(targets) > 1, size=row.get("size"))
                    self.sentences[str(row["scene"])].append(sentence)
                except (ValueError, KeyError, TypeError) as error:
                    raise ValueError(
                        f"line {number} of {path.name} needs JSON with scene, text and targets ({error})"
                    ) from error
                if sentence.size not in (None, *SIZES):
                    raise ValueError(
                        f"line {number} of {path.name} has the size {sentence.size!r}, not {' or '.join(SIZES)}"
                    )
        if not self.sentences:
            raise ValueError(f"{path.name} holds no sentences")

    def sentences_of(self, name: str) -> list[Sentence]:
        return self.sentences[name] if self.sentences else dataset.read_labels(self.folder, name)[1]

    def scene(self, name: str) -> LabelledScene:
        if self.format in ("generated", "prepared"):
            return dataset.read_scene(self.folder, name)
        try:
            scene = self._read_scene(name)
            _check_targets(scene)
        except READ_ERRORS as error:
            raise DataError(f"cannot read scene {name} in {self.folder}: {first_line(error)}") from error
        return scene

    def _read_scene(self, name: str) -> LabelledScene:
        path = self.folder / name / CLOUD_FILE if self.format == "fused" else self.folder / f"{name}.npz"
        viewpoint, frames = read_cameras(path.parent) if self.format == "fused" else (None, [])
        arrays = _read_arrays(path, _ARRAYS[self.format])
        if self.format == "frames":
            cloud = PointCloud.from_depth(arrays["depth"], arrays["K"], arrays["rgb"], depth_scale=0.001)
        else:
            cloud = PointCloud(arrays["xyz"], arrays["rgb"], up=(0, 0, 1), viewpoint=viewpoint)
        instance, parts = (
            _labels(arrays, "instance", cloud),
            _labels(arrays, "parts", cloud) if "parts" in arrays else None,
        )
        return LabelledScene(name, cloud, instance, [], self.sentences[name], parts=parts, frames=frames)

    def boxes(self, name: str) -> dict[str, list[Any]]:
        """Return the columns id, label, center, size and rgb of a layout."""
        try:
            return {key: [box[key] for box in self.layouts[name]] for key in ("id", "label", "center", "size", "rgb")}
        except (KeyError, TypeError) as error:
            raise DataError(f"boxes.json.gz in {self.folder} lacks {error} for scene {name}") from error


def _read_arrays(path: Path, needed: tuple[str, ...]) -> dict[str, np.ndarray]:
    try:
        with path.open("rb") as file, NpzFile(file) as archive:
            arrays = {key: archive[key] for key in (*needed, "parts") if key in archive}
    except (*READ_ERRORS, zlib.error) as error:
        raise ValueError(f"{path.name} is damaged ({first_line(error)})") from error
    if missing := [key for key in needed if key not in arrays]:
        raise ValueError(f"{path.name} lacks {' and '.join(missing)}")
    return arrays


def _labels(arrays: Mapping[str, np.ndarray], key: str, cloud: PointCloud) -> np.ndarray:
    if arrays[key].shape not in (cloud.shape, (len(cloud),)):
        raise ValueError(f"{key} has the shape {arrays[key].shape}, but the points have {cloud.shape}")
    return arrays[key].astype(np.int64).reshape(cloud.shape)


def _check_targets(scene: LabelledScene) -> None:
    for sentence in scene.sentences:
        if sentence.about_part and sentence.targets and scene.parts is None:
            raise ValueError(f"{sentence.text!r} is about a part, but there is no array parts")
        for target in sentence.targets:
            if target < 0 or target not in scene.labels_for(sentence):
                array = "parts" if sentence.about_part else "instance"
                raise ValueError(f"the target {target} of {sentence.text!r} is no id in the array {array}")
