"""One of ScanNet's scans is read here from its raw files."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.data.dataset import Instance, LabelledScene, Sentence
from position3d_ros.data.preparation.annotations import reading
from position3d_ros.errors import DataError
from position3d_ros.segmentation.superpoints import Superpoints

_ROLES = {"floor": "support", "wall": "structure", "ceiling": "structure"}


def read_scan(scans: Path, name: str, sentences: list[Sentence]) -> tuple[LabelledScene, np.ndarray]:
    """Return the scene, aligned with its walls if `name`.txt says how, and that alignment [4, 4]."""
    folder = scans / name
    if not folder.is_dir():
        raise DataError(f"the folder {folder} is missing")
    mesh, alignment = PointCloud.read(folder / f"{name}_vh_clean_2.ply"), _alignment(folder / f"{name}.txt")
    path = folder / f"{name}_vh_clean_2.0.010000.segs.json"
    with reading(path):
        segments, superpoint = np.unique(
            np.array(json.loads(path.read_bytes())["segIndices"], int), return_inverse=True
        )
        if superpoint.shape != (len(mesh),):
            raise ValueError(f"it is of {superpoint.size:,} vertices, but the mesh has {len(mesh):,}")
    path = folder / f"{name}.aggregation.json"
    with reading(path):
        groups = json.loads(path.read_bytes())["segGroups"]
        # A few scans list every object twice. Both ids then mean the first.
        owner, numbers, instances = np.full(len(segments), -1, np.int16), {}, list[Instance]()
        for group in groups:
            own = np.isin(segments, group["segments"])
            if (owner[own] < 0).any():
                owner[own & (owner < 0)] = numbers[group["objectId"]] = len(instances)
                instances.append(Instance(group["label"], _ROLES.get(group["label"], "object")))
            elif own.any():
                numbers[group["objectId"]] = int(owner[own][0])
    cloud = PointCloud((mesh.xyz @ alignment[:3, :3].T + alignment[:3, 3]).astype(np.float32), mesh.rgb, up=(0, 0, 1))
    superpoints = Superpoints(superpoint.astype(np.int32))
    return LabelledScene(
        name, cloud, owner[superpoint], instances, renumbered(sentences, numbers), superpoints
    ), alignment


def renumbered(sentences: list[Sentence], numbers: dict[int, int]) -> list[Sentence]:
    """Return the sentences with the data set's own number in place of each of the source's ids."""
    result = []
    for sentence in sentences:
        if unknown := set(sentence.targets) - set(numbers):
            raise DataError(f"the sentence {sentence.text[:60]!r} means object {min(unknown)}, which has no points")
        targets = tuple(dict.fromkeys(numbers[target] for target in sentence.targets))
        phrases = tuple(replace(phrase, fits=targets) for phrase in sentence.phrases)
        result.append(replace(sentence, targets=targets, phrases=phrases))
    return result


def _alignment(path: Path) -> np.ndarray:
    with reading(path):
        for line in path.read_text("utf-8-sig").splitlines() if path.exists() else ():
            key, _, value = line.partition("=")
            if key.strip() == "axisAlignment":
                return np.array(value.split(), float).reshape(4, 4)
    return np.eye(4)
