"""`position3d-open` is made of parts. A run's `run.json` names each, with its config."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import torch
from pydantic import Field

from position3d_ros.appearance.crops import CropConfig
from position3d_ros.appearance.models import (
    AppearanceModel,
    CropAppearance,
    CropAppearanceConfig,
    LabelAppearance,
    LabelAppearanceConfig,
    RoomAppearance,
    RoomAppearanceConfig,
)
from position3d_ros.encoders.bundle import Encoders
from position3d_ros.language.reader import ReaderConfig
from position3d_ros.models.open.decoder import DecoderConfig
from position3d_ros.segmentation.candidates import Segmenter
from position3d_ros.segmentation.detections import BoxSegmenter, BoxSegmenterConfig
from position3d_ros.segmentation.images.segmenter import ImageSegmenter, ImageSegmenterConfig
from position3d_ros.segmentation.pool import CandidatePool, PoolConfig
from position3d_ros.segmentation.rooms.segmenter import RoomSegmenter, RoomSegmenterConfig
from position3d_ros.segmentation.tabletop.segmenter import TabletopSegmenter, TabletopSegmenterConfig

_BY_NAME = Field(discriminator="name")
SegmenterConfig = Annotated[TabletopSegmenterConfig | RoomSegmenterConfig | BoxSegmenterConfig, _BY_NAME]
AppearanceConfig = Annotated[CropAppearanceConfig | RoomAppearanceConfig | LabelAppearanceConfig, _BY_NAME]
_SEGMENTERS: dict[str, Callable[[Any, Path, torch.device], Segmenter[Any]]] = {
    TabletopSegmenterConfig.name: TabletopSegmenter,
    RoomSegmenterConfig.name: RoomSegmenter,
    BoxSegmenterConfig.name: lambda config, *_: BoxSegmenter(config),
}
_APPEARANCE: dict[str, Callable[[Any, Encoders], AppearanceModel]] = {
    CropAppearanceConfig.name: CropAppearance,
    RoomAppearanceConfig.name: RoomAppearance,
    LabelAppearanceConfig.name: LabelAppearance,
}


@dataclass(frozen=True)
class OpenParts:
    """A scene passes through them in this order. The defaults are what a new run starts with."""

    segmenters: tuple[SegmenterConfig, ...] = (TabletopSegmenterConfig(), RoomSegmenterConfig(), BoxSegmenterConfig())
    images: ImageSegmenterConfig | None = ImageSegmenterConfig()  # without it, the leading segmenter is the only one
    candidates: PoolConfig = PoolConfig()
    appearance: tuple[AppearanceConfig, ...] = (CropAppearanceConfig(), RoomAppearanceConfig(), LabelAppearanceConfig())
    shortlist_crops: CropConfig = CropConfig()
    reader: ReaderConfig = ReaderConfig()
    decoder: DecoderConfig = DecoderConfig()

    def load_pool(self, folder: Path, device: torch.device, with_images: bool = False) -> CandidatePool:
        """Serving and the decoder's training both get their candidates from it."""
        segmenters = [_SEGMENTERS[own.name](own, folder, device) for own in self.segmenters]
        images = ImageSegmenter(self.images, device) if self.images and with_images else None
        return CandidatePool(self.candidates, segmenters, images)

    def load_appearance(self, encoders: Encoders) -> dict[str, AppearanceModel]:
        """They are keyed by the kind of scene that each serves."""
        return {model.kind: model for model in (_APPEARANCE[own.name](own, encoders) for own in self.appearance)}
