"""Sources of appearance. Each gives the logit that a phrase describes a thing, on one shared scale."""

from typing import Protocol

import numpy as np
import torch
from scipy.spatial.distance import cdist
from scipy.special import expit
from torch import Tensor
from torch.nn import functional as F

from position3d_ros.encoders.image_encoder import ImageTextEncoder
from position3d_ros.encoders.text_encoder import TextEncoder
from position3d_ros.segmentation.layout import Layout

# From a similarity to a logit: the similarity of an even chance, and the slope.
_CROP_MIDPOINT, _CROP_SLOPE = 0.02, 42.0
_LABEL_MIDPOINT, _LABEL_SLOPE = 0.6, 14.0
_RIVALS = 5
_ALIKE = 0.85  # the similarity of two pictures of one thing, at the least
# In a room: the weights of the network's logit, of a view's and of the logarithm of a size, and the logit of no view.
_LEARNED_WEIGHT, _SEEN_WEIGHT, _SIZE_WEIGHT, _ROOM_BIAS, _UNSEEN = 0.4, 0.45, 1.5, 1.2, -4.0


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

    def __init__(self, encoder: ImageTextEncoder, reference: Tensor, embeddings: Tensor) -> None:
        self.encoder, self.mean, self.embeddings = encoder, reference.mean(0), embeddings
        self._reference, self._nouns = reference, self._similarity(reference)
        self.handicap = self._nouns.topk(_RIVALS, dim=0).values.mean(0) / 2

    def noun_shares(self) -> np.ndarray:
        """[S, R]: if each picture showed one of the everyday nouns, the probability that it is this one."""
        return (_CROP_SLOPE * self._nouns.T).softmax(1).cpu().numpy()

    def nearest_noun(self, phrase: str) -> int:
        """The row of the everyday noun that is most like the phrase."""
        nouns = F.normalize(self._reference - self.mean, dim=-1)
        return int((nouns @ (self.encoder.phrases([phrase])[0] - self.mean)).argmax())

    def _similarity(self, phrases: Tensor) -> Tensor:
        return F.normalize(phrases - self.mean, dim=-1) @ self.embeddings.T

    @torch.inference_mode()
    def match(self, phrases: list[str]) -> np.ndarray:
        similarity = self._similarity(self.encoder.phrases(phrases)) - self.handicap
        return (_CROP_SLOPE * (similarity - _CROP_MIDPOINT)).cpu().numpy()


class AlikeAppearance:
    """Things that look alike share their matches, so that the light on one twin does not make it the better answer."""

    def __init__(self, crops: CropAppearance, layout: Layout) -> None:
        hues, sides = np.sqrt(layout.colours), np.log(np.sort(layout.sizes)[:, 1:] + 0.01)
        unlike = cdist(hues, hues, "sqeuclidean") / 2 + cdist(sides, sides, "sqeuclidean")
        alike = expit(((crops.embeddings @ crops.embeddings.T).cpu().numpy() - _ALIKE) / 0.02) * np.exp(-5 * unlike)
        self.crops, self.shares = crops, alike / alike.sum(0)

    def match(self, phrases: list[str]) -> np.ndarray:
        return self.crops.match(phrases) @ self.shares


class RoomAppearance:
    """The room network's meanings [S, 385], beside rendered views of the segments at the indices `viewed`."""

    def __init__(
        self, encoder: TextEncoder, meanings: np.ndarray, layout: Layout, crops: Appearance | None, viewed: list[int]
    ) -> None:
        self.encoder, self.meanings, self.crops, self.viewed = encoder, meanings, crops, viewed
        area = np.sort(layout.sizes)[:, 1:].prod(1)  # scraps of a scan take on any name
        self.prior = _SIZE_WEIGHT * np.log((area + 1e-3) / (area + 0.2)) + _ROOM_BIAS

    def match(self, phrases: list[str]) -> np.ndarray:
        learned = self.encoder(phrases).cpu().numpy() @ self.meanings[:, :-1].T + self.meanings[:, -1]
        seen = np.full_like(learned, _UNSEEN)
        if self.crops:
            seen[:, self.viewed] = self.crops.match(phrases)
        return _LEARNED_WEIGHT * learned + _SEEN_WEIGHT * seen + self.prior


class LabelAppearance:
    """A detector's labels, through the small text encoder."""

    def __init__(self, encoder: TextEncoder, labels: list[str]) -> None:
        self.encoder = encoder
        self.embeddings = encoder([label.replace("_", " ") for label in labels])

    def match(self, phrases: list[str]) -> np.ndarray:
        return label_logits(self.encoder(phrases) @ self.embeddings.T).cpu().numpy()


def label_logits(similarity: Tensor) -> Tensor:
    return _LABEL_SLOPE * (similarity - _LABEL_MIDPOINT)
