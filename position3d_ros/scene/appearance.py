"""Sources of appearance. Each gives the logit that a phrase describes a thing, on one shared scale."""

from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from position3d_ros.nn.image_encoder import ImageTextEncoder
from position3d_ros.nn.text_encoder import TextEncoder
from position3d_ros.scene.layout import Layout
from position3d_ros.scene.views import View

# From a similarity to a logit: the similarity of an even chance, and the slope.
_CROP_MIDPOINT, _CROP_SLOPE = 0.04, 40.0
_LABEL_MIDPOINT, _LABEL_SLOPE = 0.6, 14.0
_RIVALS = 5
# In a room: the weights of the network's logit, of a view's and of the logarithm of a size, and the logit of no view.
_LEARNED_WEIGHT, _SEEN_WEIGHT, _SIZE_WEIGHT, _ROOM_BIAS, _UNSEEN = 0.5, 0.5, 1.0, 1.0, -4.0


class Appearance(Protocol):
    def match(self, phrases: list[str]) -> np.ndarray:
        """Logits [P, S]."""
        ...


class CropAppearance:
    """Pictures of the things, through the image-text encoder.

    A raw similarity is low for plain nouns, and high for a clear picture of anything. `reference` [R, 768], the
    embeddings of everyday nouns, corrects both: phrases are measured from its mean, and a picture that some of
    those nouns fit well needs a closer match. It is no class list: any phrase can match.
    """

    def __init__(self, encoder: ImageTextEncoder, reference: Tensor, views: list[View]) -> None:
        self.encoder, self.mean = encoder, reference.mean(0)
        self.embeddings = encoder.images(
            np.stack([view.rgb for view in views]), np.stack([view.coverage for view in views])
        )
        self.handicap = self._similarity(reference).topk(_RIVALS, dim=0).values.mean(0) / 2

    def _similarity(self, phrases: Tensor) -> Tensor:
        return F.normalize(phrases - self.mean, dim=-1) @ self.embeddings.T

    @torch.inference_mode()
    def match(self, phrases: list[str]) -> np.ndarray:
        similarity = self._similarity(self.encoder.phrases(phrases)) - self.handicap
        return (_CROP_SLOPE * (similarity - _CROP_MIDPOINT)).cpu().numpy()


class RoomAppearance:
    """The room network's meanings [S, 385], beside rendered views of the segments at the indices `viewed`."""

    def __init__(
        self, encoder: TextEncoder, meanings: np.ndarray, layout: Layout, crops: Appearance | None, viewed: list[int]
    ) -> None:
        self.encoder, self.meanings, self.crops, self.viewed = encoder, meanings, crops, viewed
        area = np.sort(layout.sizes)[:, 1:].prod(1)  # scraps of a scan take on any name
        self.prior = _SIZE_WEIGHT * np.log((area + 1e-3) / (area + 0.15)) + _ROOM_BIAS

    def match(self, phrases: list[str]) -> np.ndarray:
        learned = self.encoder(phrases).meaning.cpu().numpy() @ self.meanings[:, :-1].T + self.meanings[:, -1]
        seen = np.full_like(learned, _UNSEEN)
        if self.crops:
            seen[:, self.viewed] = self.crops.match(phrases)
        return _LEARNED_WEIGHT * learned + _SEEN_WEIGHT * seen + self.prior


class LabelAppearance:
    """A detector's labels, through the small text encoder."""

    def __init__(self, encoder: TextEncoder, labels: list[str]) -> None:
        self.encoder = encoder
        self.embeddings = encoder([label.replace("_", " ") for label in labels]).meaning

    def match(self, phrases: list[str]) -> np.ndarray:
        return label_logits(self.encoder(phrases).meaning @ self.embeddings.T).cpu().numpy()


def label_logits(similarity: Tensor) -> Tensor:
    return _LABEL_SLOPE * (similarity - _LABEL_MIDPOINT)
