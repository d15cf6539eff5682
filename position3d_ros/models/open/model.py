"""This model passes a scene through the parts of `position3d-open`: segmenters, candidates, appearance, decoder."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from position3d_ros.appearance.models import AddedAppearance, Appearance
from position3d_ros.calibration import OpenCalibration
from position3d_ros.cloud.frames import PosedFrame
from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.encoders.bundle import Encoders
from position3d_ros.errors import ModelError
from position3d_ros.language.reader import Reader
from position3d_ros.language.request import Request
from position3d_ros.models.model import Inventory, Prediction
from position3d_ros.models.open.decoder import Decoder, Position3DDecoder
from position3d_ros.models.open.parts import OpenParts
from position3d_ros.models.scene import Scene
from position3d_ros.segmentation.box_fitting import joined_box
from position3d_ros.segmentation.candidates import Candidates, CloudView
from position3d_ros.segmentation.detections import Detections
from position3d_ros.segmentation.superpoints import Superpoints
from position3d_ros.stopwatch import Stopwatch


class OpenEncoding(NamedTuple):
    """The last two are None until the scene is complete."""

    candidates: Candidates
    appearance: Appearance | None = None
    features: object = None  # the decoder's own


class OpenModel:
    def __init__(self, parts: OpenParts, folder: Path, calibration: OpenCalibration, device: torch.device) -> None:
        self.calibration, self.pool = calibration, parts.load_pool(folder, device, with_images=True)
        self.encoders = Encoders(folder, device)
        self.appearance = parts.load_appearance(self.encoders)
        self.added = AddedAppearance(parts.shortlist_crops, self.encoders)
        self.reader = Reader(parts.reader, folder, self.encoders.text)
        self.decoder: Decoder[Any] = Position3DDecoder(parts.decoder, folder, self.encoders, calibration.extents)
        if unserved := {segmenter.kind for segmenter in self.pool.segmenters} - self.appearance.keys():
            raise ModelError(f"{folder} names no appearance model for a scene of the kind {min(unserved)!r}")

    def segment(
        self, cloud: PointCloud, frames: Sequence[PosedFrame], superpoints: Superpoints | None
    ) -> Scene[OpenEncoding]:
        stopwatch = Stopwatch()
        return self._scene(cloud, CloudView.of(cloud, frames), stopwatch)

    def segment_boxes(self, detections: Detections) -> Scene[OpenEncoding]:
        return self._scene(None, detections, Stopwatch())

    def complete(self, scene: Scene[OpenEncoding]) -> Scene[OpenEncoding]:
        """Other segmenters add their tokens here, after those that the scene already has."""
        (lead, appearance, _), stopwatch = scene.encoding, Stopwatch()
        if appearance:
            return scene
        candidates = self.pool.widen(lead, self.calibration, stopwatch)
        features = self.decoder.encode(candidates)
        stopwatch.lap("proxies")
        appearance = self.appearance[lead.kind].describe(lead, scene.embeddings, self.calibration)
        if candidates.added:
            appearance = self.added.extend(appearance, candidates, self.calibration)
        stopwatch.lap("appearance")
        # A kept scene needs no voxels, which only served to render its crops.
        encoding = OpenEncoding(replace(candidates, view=None, surface=None, pictures=()), appearance, features)
        complete = _scene_of(scene.cloud, encoding, scene.timings | stopwatch.laps)
        return replace(complete, embeddings=appearance.embeddings, serial=scene.serial)

    def instances(self, scene: Scene[OpenEncoding]) -> np.ndarray:
        return scene.point_tokens

    def read(self, text: str, expects_reply: bool = False) -> Request:
        request = self.reader.read(text, self.calibration.reader, expects_reply)
        if request.part and (spelt := self.decoder.spell(text)) != text:  # "the mug lfet of the kettle" names no part
            again = self.reader.read(spelt, self.calibration.reader, expects_reply)
            return replace(request, part=again.part, whole=again.whole)
        return request

    def inventory(self, scene: Scene[OpenEncoding]) -> Inventory:
        candidates, appearance, _ = scene.encoding
        assert appearance
        return Inventory(candidates, appearance.matcher.match, appearance.present)

    def predict(
        self, scene: Scene[OpenEncoding], text: str, among: np.ndarray | None = None, part: bool = False
    ) -> Prediction:
        (candidates, appearance, features), thresholds = scene.encoding, self.calibration.status
        assert appearance
        if candidates.kind == "room":
            thresholds = replace(thresholds, found=max(thresholds.found, self.calibration.rooms.found))
        among = np.ones(len(candidates), bool) if among is None else among
        return self.decoder.predict(features, candidates, appearance, text, among, part, thresholds)

    def _scene(
        self, cloud: PointCloud | None, source: CloudView | Detections, stopwatch: Stopwatch
    ) -> Scene[OpenEncoding]:
        found = self.pool.propose(source, self.calibration.cuts, stopwatch)
        return _scene_of(cloud, OpenEncoding(found), stopwatch.laps)


def _scene_of(cloud: PointCloud | None, encoding: OpenEncoding, timings: dict[str, float]) -> Scene[OpenEncoding]:
    found = encoding.candidates
    box = partial(joined_box, found.boxes, found.frame.axes)
    return Scene(
        cloud, found.frame, found.masks, found.truncated, found.is_object, box, encoding, timings, parents=found.parents
    )
