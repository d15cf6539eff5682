"""The config holds RefMask3D's sizes and switches."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from position3d_ros.errors import ModelError
from position3d_ros.models.voxel.network import VoxelConfig

_Eight = Annotated[tuple[PositiveInt, ...], Field(min_length=8, max_length=8)]


@dataclass(frozen=True)
class RefMask3DConfig(VoxelConfig):
    """The defaults are the paper's (section 4.2), and Mask3D's where it is silent."""

    text_encoder: str = "google-bert/bert-base-uncased"
    tune_text: bool = True
    stem_width: PositiveInt = 32
    stem_size: PositiveInt = 5
    backbone_widths: _Eight = (32, 64, 128, 256, 256, 128, 96, 96)  # Res16UNet34C
    backbone_blocks: _Eight = (2, 3, 4, 6, 2, 2, 2, 2)
    width: PositiveInt = 128  # D
    heads: PositiveInt = 8
    feed_forward: PositiveInt = 1024
    repeats: PositiveInt = 3  # L, of the four layers
    primitives: PositiveInt = 100  # N_o
    objects: PositiveInt = 10  # N_c
    groups: PositiveInt = 64  # N_g
    group_size: PositiveInt = 16  # k

    # The ablations of Tables 1, 2 and 4.
    fusion: Literal["groups", "points", "none"] = "groups"
    background: bool = True
    queries: Literal["primitives", "fps", "top-k"] = "primitives"
    gaussian: bool = True
    gumbel: bool = True
    object_cluster: bool = True

    # Equations 10 and 11.
    confidence_weight: NonNegativeFloat = 2.0
    entropy_weight: NonNegativeFloat = 5.0
    dice_weight: NonNegativeFloat = 5.0
    contrastive_weight: NonNegativeFloat = 0.3
    temperature: PositiveFloat = 0.05
    auxiliary_losses: bool = True  # equation 11 after each of the decoder's layers too, as in Mask3D

    def __post_init__(self) -> None:
        if self.width % self.heads or self.width % 2:
            raise ModelError(f"width ({self.width}) must be even, and a multiple of heads ({self.heads})")
        if self.stem_size % 2 == 0:
            raise ModelError(f"stem_size must be odd, not {self.stem_size}")
        if self.image_width:
            raise ModelError("refmask3d takes no 2D features")
