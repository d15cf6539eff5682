"""A user's own data set is read from `expressions.jsonl`, and a labelled PLY, PCD or NPZ file for each scene."""

import json
from pathlib import Path

import numpy as np

from position3d_ros.cloud.io.files import read_fields
from position3d_ros.cloud.io.records import colours, coordinates
from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.data.dataset import Instance, LabelledScene, Sentence
from position3d_ros.data.preparation.annotations import Annotations, reading, target_phrases
from position3d_ros.data.preparation.scannet import renumbered
from position3d_ros.errors import DataError
from position3d_ros.limits import MAX_POINTS, check_point_count
from position3d_ros.models.voxel.instances import find_up
from position3d_ros.segmentation.candidates import CloudView

SENTENCES_FILE = "expressions.jsonl"
# The scalar_ ones are as CloudCompare saves them.
_FIELDS = [
    f"{prefix}{name}" for name in ("instance", "instance_id", "object_id", "label") for prefix in ("", "scalar_")
]


def read_sentences(folder: Path) -> Annotations:
    path, annotations = folder / SENTENCES_FILE, Annotations("own")
    if not path.exists():
        raise DataError(f"{folder} has no {SENTENCES_FILE}; for ScanNet, give --annotations")
    with reading(path):
        lines = path.read_text("utf-8-sig").split("\n")
    for number, line in enumerate(lines, 1):
        if line.strip():
            with reading(f"line {number} of {path}"):
                row = json.loads(line)
                if not isinstance(row["targets"], list):
                    raise ValueError("targets must be a list of ids")
                text, targets = row["text"], tuple(map(int, row["targets"]))
                kind, phrases = (
                    str(row.get("kind") or row.get("source") or "other"),
                    target_phrases(text, row.get("name") or "", targets),
                )
                annotations.add(
                    str(row["scene"]), Sentence(text, targets, kind, len(targets) > 1, phrases), row.get("split")
                )
    if not annotations.sentences:
        raise DataError(f"{path} holds no sentences")
    if annotations.splits:
        annotations.splits = dict.fromkeys(annotations.sentences, "train") | annotations.splits
    return annotations


def read_custom_scene(folder: Path, name: str, sentences: list[Sentence], up: list[float] | None) -> LabelledScene:
    """Unless the file or `up` gives it, up is estimated as in serving."""
    path = next((p for suffix in (".ply", ".pcd", ".npz") if (p := folder / f"{name}{suffix}").exists()), None)
    if path is None:
        raise DataError(f"{folder} has no {name}.ply, .pcd or .npz")
    cloud, labels = _read_npz(path, up) if path.suffix == ".npz" else _read_labelled(path, up)
    cloud.check()
    with reading(f"the labels of {path}"):
        labels = np.nan_to_num(labels.reshape(cloud.shape), nan=-1).astype(np.int64)
    labelled = (labels >= 0) & cloud.valid().reshape(cloud.shape)
    ids, instance = np.unique(labels[labelled]), np.full(cloud.shape, -1, np.int32)
    instance[labelled] = np.searchsorted(ids, labels[labelled])
    cloud = PointCloud(cloud.xyz, cloud.rgb, find_up(CloudView.of(cloud)), cloud.viewpoint)
    sentences = renumbered(sentences, {int(label): number for number, label in enumerate(ids)})
    return LabelledScene(name, cloud, instance, [Instance(f"object {label}", "object") for label in ids], sentences)


def _read_npz(path: Path, up: list[float] | None) -> tuple[PointCloud, np.ndarray]:
    with reading(path), np.load(path) as arrays:
        cloud = PointCloud(arrays["xyz"], arrays.get("rgb"), arrays.get("up", up), arrays.get("viewpoint"))
        check_point_count(len(cloud), MAX_POINTS)
        return cloud, arrays["instance"]


def _read_labelled(path: Path, up: list[float] | None) -> tuple[PointCloud, np.ndarray]:
    records, viewpoint = read_fields(path, MAX_POINTS)
    field = next((name for name in _FIELDS if name in (records.dtype.names or ())), None)
    if field is None:
        raise DataError(f"the points of {path} need a field named {', '.join(_FIELDS[:-2:2])} or {_FIELDS[-2]}")
    return PointCloud(coordinates(records), colours(records), up, viewpoint), records[field]
