"""A model serves from a GPU only once it has answered there as it does on the CPU."""

import gc
import logging
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.errors import ModelError, first_line
from position3d_ros.geometry.voxels import overlap
from position3d_ros.models.check_scene import SENTENCES, check_cloud
from position3d_ros.models.loading import load_model
from position3d_ros.models.model import Model, Prediction
from position3d_ros.models.open.model import OpenModel
from position3d_ros.models.scene import Scene
from position3d_ros.nn.devices import choose_device
from position3d_ros.nn.sparse.layers import torch_backend_only
from position3d_ros.segmentation.superpoints import Superpoints

_CPU = torch.device("cpu")
_LEAST_SHARED = 0.9  # the share of the points that both devices must group alike
# A point's score may differ by this share of the range of the CPU's scores, and by this much more.
_RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE = 0.25, 0.02
_OUTLIERS = 0.015  # the share of the points that may differ by more, which is about half of the smallest thing
_log = logging.getLogger(__name__)


class Served(NamedTuple):
    model: Model
    device: torch.device
    note: str  # why that is the CPU, if a GPU was tried


class Reference(NamedTuple):
    """What the CPU makes of the built-in scene. It holds nothing of the model."""

    cloud: PointCloud
    point_tokens: np.ndarray  # [N]
    scores: list[np.ndarray]  # [N] for each sentence
    targets: list[str]  # the words of each that the reader keeps


def load_checked(model: str | Path, device: str) -> Served:
    """If a GPU fails the check, "auto" falls back to the CPU, and any other `device` raises ModelError."""
    chosen = choose_device(device)
    if chosen.type == "cpu":
        return Served(load_model(model, chosen), chosen, "")
    reference = answer_on_cpu(load_model(model, _CPU))
    gc.collect()  # models have cycles, and a Jetson has one memory for both copies
    try:
        if chosen.index is None:  # which GPU that is could otherwise differ from thread to thread
            chosen = torch.device("cuda", torch.cuda.current_device())
        return Served(check(load_model(model, chosen), reference), chosen, "")
    except Exception as error:  # a driver, a kernel or a NaN may raise anything
        cause = f"{chosen} failed its start-up check: {first_line(error)}"
        if device != "auto":
            raise ModelError(f"{cause}; set the device to cpu or auto") from error
    gc.collect()
    with suppress(RuntimeError):  # a broken device refuses this too
        torch.cuda.empty_cache()
    note = f"serving from the CPU, since {cause}"
    _log.warning(note)
    return Served(load_model(model, _CPU), _CPU, note)


def answer_on_cpu(model: Model) -> Reference:
    """The model is changed, and is meant to be thrown away afterwards."""
    if isinstance(model, OpenModel):
        # A GPU computes the padding of a phrase. The CPU's shortcut fits only the pinned encoder, and no random one.
        model.encoders.image.padding = None
    with torch_backend_only():
        cloud = check_cloud()
        scene = _encode(model, cloud)
        scores = [_scores(scene, model.predict(scene, text)) for text in SENTENCES]
        return Reference(cloud, scene.point_tokens, scores, [model.read(text).target for text in SENTENCES])


def check(model: Model, reference: Reference) -> Model:
    """Return the model if it answers as the CPU did, and otherwise raise ModelError."""
    scene = _encode(model, reference.cloud)
    shared = _shared_points(scene.point_tokens, reference.point_tokens)
    if shared < _LEAST_SHARED:
        raise ModelError(f"it groups {1 - shared:.0%} of the points otherwise than the CPU")
    if shared < 1:
        # Rounding may move a superpoint's border, which changes all that a paper's network samples.
        scene = _encode(model, reference.cloud, Superpoints(reference.point_tokens))
    for text, expected in zip(SENTENCES, reference.scores, strict=True):
        errors = np.abs(_scores(scene, model.predict(scene, text)) - expected)
        if not np.isfinite(errors).all():
            raise ModelError(f"its scores for {text!r} are not finite")
        if (error := np.quantile(errors, 1 - _OUTLIERS)) > _RELATIVE_TOLERANCE * np.ptp(expected) + _ABSOLUTE_TOLERANCE:
            raise ModelError(f"its scores for {text!r} differ from the CPU's by {error:.2f}")
    if [model.read(text).target for text in SENTENCES] != reference.targets:
        raise ModelError("it reads the sentences otherwise than the CPU")
    return model


def _encode(model: Model, cloud: PointCloud, superpoints: Superpoints | None = None) -> Scene:
    return model.complete(model.segment(cloud, (), superpoints))


def _scores(scene: Scene, prediction: Prediction) -> np.ndarray:
    """How strongly the queries together claim each point [N]. Neither their order nor any threshold changes it."""
    confidence = prediction.confidence
    claims = confidence @ prediction.masks / max(confidence.sum(), 1)
    return scene.masks.per_point(claims)


def _shared_points(first: np.ndarray, second: np.ndarray) -> float:
    """The share of the points that are in the same token, whatever its number."""
    counts = overlap(first + 1, second + 1, first.max() + 2, second.max() + 2)
    return min(counts.max(0).sum(), counts.max(1).sum()) / counts.sum()
