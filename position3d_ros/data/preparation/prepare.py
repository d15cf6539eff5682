"""Scans are written as a prepared data set. A broken scan stops no other, and a second run does only what is left."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from joblib import cpu_count

from position3d_ros.appearance.multiview import multiview_features
from position3d_ros.cloud.viewpoint import find_viewpoint
from position3d_ros.data import dataset
from position3d_ros.data.dataset import LabelledScene, Sentence
from position3d_ros.data.parallel import for_each
from position3d_ros.data.preparation.annotations import read_annotations
from position3d_ros.data.preparation.custom import read_custom_scene, read_sentences
from position3d_ros.data.preparation.recordings import find_recording, read_frames
from position3d_ros.data.preparation.scannet import read_scan
from position3d_ros.encoders.patch_encoder import PatchEncoder
from position3d_ros.encoders.pretrained import fetch
from position3d_ros.errors import CloudError, DataError, ModelError
from position3d_ros.nn.devices import choose_device
from position3d_ros.segmentation.superpoints import SuperpointConfig, Superpoints, point_superpoints

PAPERS_ENCODER = "openai/clip-vit-large-patch14-336"
_MAX_ENCODERS = 4  # processes that each hold one, by default
_MAX_NAMED = 5  # broken scans in the message


@dataclass(frozen=True)
class Preparation:
    source: Path  # ScanNet's scans, or a user's folder
    out: Path
    annotations: Sequence[Path] = ()  # none for a user's folder
    image_encoder: str | None = None  # by default the paper's, if there are frames; "none" for no 2D features
    frame_step: int = 10
    up: list[float] | None = None  # of a user's clouds
    device: str = "auto"
    jobs: int | None = None


def prepare(job: Preparation) -> None:
    if not job.source.is_dir():
        raise DataError(f"{job.source} is not a folder")
    if job.annotations and (job.source / "scans").is_dir():
        job = replace(job, source=job.source / "scans")
    found = read_annotations(job.annotations, job.source) if job.annotations else read_sentences(job.source)
    scenes = [(name, found.sentences[name], found.splits.get(name)) for name in sorted(found.sentences)]
    digest = hashlib.sha256(json.dumps([scenes, job.up], default=asdict).encode()).hexdigest()[:16]
    source: dict[str, Any] = {"name": found.name, "annotations": digest}
    encoder = job.image_encoder or (PAPERS_ENCODER if any(find_recording(job.source, s[0]) for s in scenes) else "none")
    folder = None
    if encoder != "none":
        try:
            folder = fetch(encoder)
        except ModelError as error:
            raise ModelError(f"{error}; give --image-encoder another one, or none") from error
        name = str(folder.resolve()) if Path(encoder).expanduser().is_dir() else encoder
        source |= {
            "image_encoder": name,
            "image_width": _encoder(folder, job.device).width,
            "frame_step": job.frame_step,
        }
    dataset.create(job.out, source)
    done = set(dataset.scene_names(job.out))
    jobs = job.jobs or (min(cpu_count(), _MAX_ENCODERS) if folder and len(scenes) > 16 else None)
    results = for_each(partial(_write, job, folder), [s for s in scenes if s[0] not in done], "scans", jobs)
    _encoder.cache_clear()
    if faults := sorted(filter(None, results)):
        more = f"; and {len(faults) - _MAX_NAMED} more" * (len(faults) > _MAX_NAMED)
        raise DataError(
            f"{len(faults)} of {len(scenes)} scans are missing or broken. The rest are in {job.out}, and the same "
            f"command adds these once they are mended. {'; '.join(faults[:_MAX_NAMED])}{more}"
        )


def _write(job: Preparation, encoder: Path | None, item: tuple[str, list[Sentence], str | None]) -> str | None:
    """What is wrong with the scan, if anything."""
    name, sentences, split = item
    try:
        if job.annotations:
            scene, alignment = read_scan(job.source, name, sentences)
        else:
            scene, alignment = read_custom_scene(job.source, name, sentences, job.up), np.eye(4)
        scene.cloud.check()
        if encoder:
            recording = find_recording(job.source, name)
            if job.annotations and recording is None:
                raise DataError(f"{name}.sens is missing (--image-encoder none does without frames)")
            frames = read_frames(recording, job.frame_step, alignment) if recording else ()
            index = scene.superpoints.index if scene.superpoints else _superpoints(scene)
            features = multiview_features(_encoder(encoder, job.device), scene.cloud, frames, index)
            if recording and not features.any():
                raise DataError(f"no frame of {recording} shows any of its points; check the poses")
            scene = replace(scene, superpoints=Superpoints(index, features.astype(np.float16)))
    except (DataError, CloudError) as error:
        return f"{name}: {error}"
    dataset.write_scene(job.out, replace(scene, split=split))
    return None


def _superpoints(scene: LabelledScene) -> np.ndarray:
    valid, index = scene.cloud.valid(), np.full(len(scene.cloud), -1, np.int32)
    points = scene.cloud.select(valid)
    index[valid] = point_superpoints(points.xyz - find_viewpoint(scene.cloud).position, points.rgb, SuperpointConfig())
    return index


@lru_cache(maxsize=1)
def _encoder(folder: Path, device: str) -> PatchEncoder:
    return PatchEncoder(folder, choose_device(device))
