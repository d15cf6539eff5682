"""What every model offers, so that the node, the commands and evaluation need no branch for any."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.scene.detections import Detections
from position3d_ros.scene.scene import Scene


@dataclass(frozen=True, eq=False)
class Prediction:
    """Q queries over a scene's S tokens."""

    masks: np.ndarray  # [Q, S], probabilities
    confidence: np.ndarray  # [Q], the probability that a query's thing fits the sentence
    attention: np.ndarray  # [layers, Q, S]
    several: bool  # whether the sentence asks for more than one thing


class Model(Protocol):
    def encode(self, cloud: PointCloud) -> Scene:
        """All that does not depend on the text."""
        ...

    def encode_objects(self, detections: Detections) -> Scene: ...

    def ground(self, scene: Scene, text: str) -> Prediction: ...
