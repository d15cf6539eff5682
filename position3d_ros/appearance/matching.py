"""A matcher gives the logit that a phrase describes each candidate of one scene. All of them share one scale."""

from typing import Protocol

import numpy as np
import torch
from scipy.spatial.distance import cdist
from scipy.special import expit
from torch import Tensor
from torch.nn import functional as F

from position3d_ros.calibration import CropCalibration, LabelCalibration, RoomCalibration
from position3d_ros.encoders.image_encoder import ImageTextEncoder
from position3d_ros.encoders.text_encoder import TextEncoder
from position3d_ros.segmentation.layout import Layout


class Matcher(Protocol):
    def match(self, phrases: list[str]) -> np.ndarray:
        """Logits [P, S]."""
        ...


class CropMatcher:
    """It matches phrases with crops, through the image-text encoder.

    A raw similarity is low for plain nouns, and high for a clear picture of anything. `reference` [R, 768], the
    embeddings of everyday nouns, corrects both: phrases are measured from its mean, and a picture that some of
    those nouns fit well needs a closer match. It is no class list: any phrase can match.
    """

    def __init__(
        self, encoder: ImageTextEncoder, reference: Tensor, embeddings: Tensor, calibration: CropCalibration
    ) -> None:
        self.calibration = calibration
        self.encoder, self.mean, self.embeddings = encoder, reference.mean(0), embeddings
        self._reference, self._nouns = reference, self._similarity(reference)
        self.handicap = self._nouns.topk(calibration.rival_nouns, dim=0).values.mean(0) / 2

    def noun_shares(self) -> np.ndarray:
        """[S, R]: if each picture showed one of the everyday nouns, the probability that it is this one."""
        return (self.calibration.slope * self._nouns.T).softmax(1).cpu().numpy()

    def nearest_noun(self, phrase: str) -> int:
        """The row of the everyday noun that is most like the phrase."""
        nouns = F.normalize(self._reference - self.mean, dim=-1)
        return int((nouns @ (self.encoder.phrases([phrase])[0] - self.mean)).argmax())

    def _similarity(self, phrases: Tensor) -> Tensor:
        return F.normalize(phrases - self.mean, dim=-1) @ self.embeddings.T

    @torch.inference_mode()
    def match(self, phrases: list[str]) -> np.ndarray:
        similarity = self._similarity(self.encoder.phrases(phrases)) - self.handicap
        return (self.calibration.slope * (similarity - self.calibration.midpoint)).cpu().numpy()


class TwinMatcher:
    """Things that look alike share their matches, so that the light on one twin does not make it the better answer."""

    def __init__(self, crops: CropMatcher, layout: Layout) -> None:
        hues, sides = np.sqrt(layout.colours), np.log(np.sort(layout.sizes)[:, 1:] + 0.01)
        unlike = cdist(hues, hues, "sqeuclidean") / 2 + cdist(sides, sides, "sqeuclidean")
        alike = expit(
            ((crops.embeddings @ crops.embeddings.T).cpu().numpy() - crops.calibration.twin_similarity) / 0.02
        ) * np.exp(-5 * unlike)
        self.crops, self.shares = crops, alike / alike.sum(0)

    def match(self, phrases: list[str]) -> np.ndarray:
        return self.crops.match(phrases) @ self.shares


class RoomMatcher:
    """It combines the room network's semantics [S, 385] with crops of the candidates at the indices `cropped`."""

    def __init__(
        self,
        encoder: TextEncoder,
        semantics: np.ndarray,
        layout: Layout,
        crops: Matcher | None,
        cropped: list[int],
        calibration: RoomCalibration,
    ) -> None:
        self.encoder, self.semantics, self.crops, self.cropped = encoder, semantics, crops, cropped
        self.calibration = calibration
        area = np.sort(layout.sizes)[:, 1:].prod(1)  # scraps of a scan take on any name
        self.prior = calibration.size_weight * np.log((area + 1e-3) / (area + 0.2)) + calibration.bias

    def match(self, phrases: list[str]) -> np.ndarray:
        learned = self.encoder.phrases(phrases).cpu().numpy() @ self.semantics[:, :-1].T + self.semantics[:, -1]
        seen = np.full_like(learned, self.calibration.without_crop)
        if self.crops:
            seen[:, self.cropped] = self.crops.match(phrases)
        return self.calibration.network_weight * learned + self.calibration.crop_weight * seen + self.prior


class LabelMatcher:
    """It matches phrases with a detector's labels, through the small text encoder."""

    def __init__(self, encoder: TextEncoder, labels: list[str], calibration: LabelCalibration) -> None:
        self.encoder, self.calibration = encoder, calibration
        self.embeddings = encoder([label.replace("_", " ") for label in labels])

    def match(self, phrases: list[str]) -> np.ndarray:
        return label_logits(self.encoder(phrases) @ self.embeddings.T, self.calibration).cpu().numpy()


def label_logits(similarity: Tensor, calibration: LabelCalibration) -> Tensor:
    return calibration.slope * (similarity - calibration.midpoint)
