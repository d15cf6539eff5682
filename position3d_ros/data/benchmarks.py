"""A benchmark is a labelled folder to measure on: RGB-D frames, fused rooms, layouts of boxes, or a data set."""

import gzip
import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.data import dataset
from position3d_ros.data.dataset import READ_ERRORS, LabelledScene, Sentence
from position3d_ros.errors import DataError, first_line


class Benchmark:
    """`format` is "generated", "prepared", "frames", "rooms" or "layouts". docs/benchmarks.md describes the files."""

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
                with np.load(folder / f"{self.names[0]}.npz") as arrays:
                    self.format = "frames" if "depth" in arrays else "rooms"
        except READ_ERRORS as error:
            raise DataError(f"cannot read {folder}: {first_line(error)}") from error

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
                    self.sentences[str(row["scene"])].append(Sentence(row["text"], targets, kind, len(targets) > 1))
                except (ValueError, KeyError, TypeError) as error:
                    raise ValueError(
                        f"line {number} of {path.name} needs JSON with scene, text and targets ({error})"
                    ) from error
        if not self.sentences:
            raise ValueError(f"{path.name} holds no sentences")

    def sentences_of(self, name: str) -> list[Sentence]:
        return self.sentences[name] if self.sentences else dataset.read_labels(self.folder, name)[1]

    def scene(self, name: str) -> LabelledScene:
        if self.format in ("generated", "prepared"):
            return dataset.read_scene(self.folder, name)
        try:
            with np.load(self.folder / f"{name}.npz") as arrays:
                if self.format == "frames":
                    cloud = PointCloud.from_depth(arrays["depth"], arrays["K"], arrays["rgb"], depth_scale=0.001)
                else:
                    cloud = PointCloud(arrays["xyz"], arrays["rgb"], up=(0, 0, 1))
                instance = arrays["instance"].astype(np.int64).reshape(cloud.shape)
        except READ_ERRORS as error:
            raise DataError(f"cannot read scene {name} in {self.folder}: {first_line(error)}") from error
        return LabelledScene(name, cloud, instance, [], self.sentences[name])

    def boxes(self, name: str) -> dict[str, list[Any]]:
        """Return the columns id, label, center, size and rgb of a layout."""
        try:
            return {key: [box[key] for box in self.layouts[name]] for key in ("id", "label", "center", "size", "rgb")}
        except (KeyError, TypeError) as error:
            raise DataError(f"boxes.json.gz in {self.folder} lacks {error} for scene {name}") from error
