"""An appearance model works out what the candidates of one kind of scene look like, so that phrases can be matched."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal, Protocol

import numpy as np
import torch
from pydantic import PositiveInt

from position3d_ros.appearance.crop_sources import CropSource, PictureCropSource, RoomCropSource
from position3d_ros.appearance.crops import CropConfig
from position3d_ros.appearance.embeddings import Embeddings, embed
from position3d_ros.appearance.matching import CropMatcher, LabelMatcher, Matcher, RoomMatcher, TwinMatcher
from position3d_ros.appearance.pooling import PatchPooler
from position3d_ros.appearance.scale import ScaleCheck
from position3d_ros.appearance.shortlist import ShortlistMatcher
from position3d_ros.calibration import OpenCalibration
from position3d_ros.encoders.bundle import Encoders
from position3d_ros.geometry.operators import operators_on
from position3d_ros.segmentation.candidates import Candidates


@dataclass(frozen=True, eq=False)
class Appearance:
    """This is what one scene's candidates look like."""

    matcher: Matcher
    present: float  # a logit; a phrase that nothing matches better than this names something absent
    embeddings: Embeddings = field(default_factory=dict)
    scale: ScaleCheck | None = None
    sure_match: float | None = None  # if given, whatever a match falls short of it is taken off the score's logit
    look: Callable[..., np.ndarray] | None = None  # if given, it is ShortlistMatcher.look, which is surer and slower


class AppearanceModel(Protocol):
    kind: str  # of the scenes that it serves

    def describe(self, candidates: Candidates, known: Embeddings, calibration: OpenCalibration) -> Appearance:
        """`known` are the embeddings that still hold from an earlier scene."""
        ...


@dataclass(frozen=True)
class CropAppearanceConfig:
    name: Literal["crops"] = "crops"
    crops: CropConfig = CropConfig()


class CropAppearance:
    """It shows a crop of every candidate to the image encoder."""

    kind = "tabletop"

    def __init__(self, config: CropAppearanceConfig, encoders: Encoders) -> None:
        self.config, self.encoders = config, encoders

    def describe(self, candidates: Candidates, known: Embeddings, calibration: OpenCalibration) -> Appearance:
        encoders, layout = self.encoders, candidates.layout
        source = CropSource(candidates, self.config.crops, operators_on(encoders.device))
        embeddings = embed(encoders.image, source.crop, range(len(candidates)), known)
        crops = _crop_matcher(encoders, embeddings, calibration)
        scale = ScaleCheck(encoders.nouns, crops, layout.sizes.max(1), candidates.is_object) if encoders.nouns else None
        return Appearance(
            TwinMatcher(crops, layout), calibration.crops.present, embeddings, scale, calibration.crops.sure_match
        )


@dataclass(frozen=True)
class RoomAppearanceConfig:
    name: Literal["semantics and crops"] = "semantics and crops"
    # A room's voxels are too coarse for more patches to tell. A scan shows several layers at once, so its points seem
    # closer together than they are.
    crops: CropConfig = CropConfig(rendered_patches=10, splat_size=1.35)
    min_voxels: PositiveInt = 60  # a crop of fewer shows nothing


class RoomAppearance:
    """It takes the room network's semantics, and adds crops of the larger objects."""

    kind = "room"

    def __init__(self, config: RoomAppearanceConfig, encoders: Encoders) -> None:
        self.config, self.encoders = config, encoders

    def describe(self, candidates: Candidates, known: Embeddings, calibration: OpenCalibration) -> Appearance:
        assert candidates.view and candidates.semantics is not None
        encoders, layout = self.encoders, candidates.layout
        source = RoomCropSource(candidates, self.config.crops, operators_on(encoders.device))
        objects = np.flatnonzero(candidates.is_object & (candidates.view.cloud.rgb is not None)).tolist()
        cropped = [i for i in objects if np.count_nonzero(source.voxels_of(i)) >= self.config.min_voxels]
        embeddings = embed(encoders.image, source.crop, cropped, known)
        crops, scale = _crop_matcher(encoders, embeddings, calibration) if cropped else None, None
        if crops and encoders.nouns:  # such coarse crops are too often misnamed to speak for the scene as a whole
            scale = ScaleCheck(encoders.nouns, crops, layout.sizes[cropped].max(1), np.zeros(len(cropped), bool))
        matcher = RoomMatcher(encoders.text, candidates.semantics, layout, crops, cropped, calibration.rooms)
        return Appearance(matcher, calibration.rooms.present, embeddings, scale)


@dataclass(frozen=True)
class LabelAppearanceConfig:
    name: Literal["labels"] = "labels"


class LabelAppearance:
    """It goes by a detector's labels."""

    kind = "boxes"

    def __init__(self, _: LabelAppearanceConfig, encoders: Encoders) -> None:
        self.encoders = encoders

    def describe(self, candidates: Candidates, known: Embeddings, calibration: OpenCalibration) -> Appearance:
        assert candidates.labels
        return Appearance(
            LabelMatcher(self.encoders.text, candidates.labels, calibration.labels), calibration.labels.present
        )


class AddedAppearance:
    """It extends the leading candidates' appearance to those that other segmenters have added."""

    def __init__(self, config: CropConfig, encoders: Encoders) -> None:
        self.config, self.encoders, self._pooler = config, encoders, PatchPooler()

    def extend(self, lead: Appearance, candidates: Candidates, calibration: OpenCalibration) -> Appearance:
        assert candidates.wholeness is not None
        encoders, room, scale = self.encoders, candidates.kind == "room", lead.scale
        source = (PictureCropSource if room else CropSource)(candidates, self.config, operators_on(encoders.device))
        pooled = self._pooler.embed(encoders.image, candidates.pictures, candidates.masks)
        matcher = ShortlistMatcher(
            candidates, lead.matcher, lead.embeddings, pooled, source.crop, encoders, calibration
        )
        # A clump is too large for whatever it looks like, so the whole things must confirm that the scale is wrong.
        if scale and scale.misscaled and not room and not matcher.rendered:
            whole = np.flatnonzero(candidates.is_object & matcher.seen & (candidates.wholeness > 0))
            judged = np.zeros(len(candidates), bool)
            judged[candidates.masks.distinct(whole[np.argsort(-candidates.wholeness[whole])])] = True
            scale = ScaleCheck(encoders.nouns, matcher.pooled, candidates.layout.sizes.max(1), judged)
        return replace(lead, matcher=matcher, scale=scale, look=matcher.look)


def _crop_matcher(encoders: Encoders, embeddings: Embeddings, calibration: OpenCalibration) -> CropMatcher:
    vectors = torch.stack([embedding.vector for embedding in embeddings.values()])
    return CropMatcher(encoders.image, encoders.noun_embeddings, vectors, calibration.crops)
