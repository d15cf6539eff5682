"""Either paper's network is trained and served through this interface."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from position3d_ros.encoders.word_encoder import Pieces, WordEncoder
from position3d_ros.models.model import HeatMap
from position3d_ros.segmentation.superpoints import SuperpointConfig

TEXT_FOLDER, IMAGE_FOLDER = "text_encoder", "image_encoder"  # in a run's folder


@dataclass(frozen=True)
class VoxelConfig:
    voxel_size: Annotated[float, Field(ge=0.002, le=1)] = 0.02  # m
    unit: PositiveFloat = 1.0  # m; the network measures positions in it
    text_encoder: str = ""  # a name on the Hugging Face hub, or a folder
    text_layers: PositiveInt | None = None  # keep only its first ones
    tune_text: bool = False
    image_encoder: str = ""  # that of the data set's 2D features; empty for none
    image_width: int = 0
    negative_weight: PositiveFloat = 0.1  # of a query that is no target, in the loss on confidence

    def superpoint_rule(self) -> SuperpointConfig | None:
        """None if the tokens are voxels."""
        return None


class VoxelInput(NamedTuple):
    """One scene of V voxels and S tokens."""

    keys: Tensor  # [V], as a Grid has them
    features: Tensor  # [V, 6]: colour, then position
    positions: Tensor  # [S, 3]
    pooling: tuple[Tensor, Tensor, Tensor] | None = None  # [P] each: a superpoint, a voxel, and its share of the mean
    image_features: Tensor | None = None  # [S, C]


class Truth(NamedTuple):
    """What B sentences mean. Tokens and targets are padded."""

    owner: Tensor  # [B, S]: which of the sentence's targets a token belongs to, or -1
    centres: Tensor  # [B, G, 3], of each target
    present: Tensor  # [B, G]
    span: Tensor  # [B, T]: the pieces that name the target
    several: Tensor  # [B]


class Answer(NamedTuple):
    """Logits, for one sentence."""

    masks: Tensor  # [Q, S]
    confidence: Tensor  # [Q]


class VoxelNetwork(nn.Module, ABC):
    backbone: nn.Module

    def __init__(self, config: VoxelConfig, run: Path) -> None:
        super().__init__()
        self.config: Any = config
        self.text = WordEncoder(run / TEXT_FOLDER, config.tune_text)
        # Neither paper has this: a robot must tell "both cans" from a sentence that fits two.
        self.several = nn.Linear(self.text.width, 1)
        nn.init.zeros_(self.several.weight)
        nn.init.constant_(self.several.bias, -2.0)

    def read(self, pieces: Pieces) -> tuple[Tensor, Tensor]:
        """The words' features [B, T, text width], and the logit [B] that each sentence asks for several things."""
        words = self.text(pieces)
        summary = (words.detach() * pieces.valid[..., None]).sum(1) / pieces.valid.sum(1, keepdim=True)
        return words, self.several(F.layer_norm(summary, summary.shape[1:]))[:, 0]

    @abstractmethod
    def encode(self, scenes: list[VoxelInput]) -> Any:
        """All that does not depend on the text."""

    def in_few_shapes(self, encoded: Any) -> Any:
        """One scene's as padded tensors, so that scenes can share a CUDA graph; None if it is more than tensors."""
        return None

    @abstractmethod
    def decode(self, encoded: Any, counts: list[int], words: Tensor, valid: Tensor) -> Any:
        """Sentences come scene by scene, `counts` for each."""

    @abstractmethod
    def losses(self, decoded: Any, truth: Truth) -> dict[str, Tensor]:
        """Weighted terms, to be summed."""

    @abstractmethod
    def answers(self, decoded: Any) -> list[Answer]:
        """Each has the queries and tokens of its own scene only, whatever else is in the batch."""

    def padded_answers(self, decoded: Any) -> list[Answer]:
        """The same without waiting for the device, as a CUDA graph needs. Any padding stays, with very low logits."""
        return self.answers(decoded)

    @abstractmethod
    def explain(self, decoded: Any, pieces: list[str], to_cloud: Callable[[np.ndarray], np.ndarray]) -> list[HeatMap]:
        """For the first sentence. `to_cloud` takes a position of the network's to the cloud's frame."""
