"""Every model offers this protocol, so that the node, the commands and evaluation need no branch for any."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from position3d_ros.calibration import Calibration, StatusThresholds
from position3d_ros.cloud.frames import PosedFrame
from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.language.request import Request
from position3d_ros.models.scene import Encoding, Scene
from position3d_ros.segmentation.candidates import Candidates
from position3d_ros.segmentation.detections import Detections
from position3d_ros.segmentation.superpoints import Superpoints


@dataclass(frozen=True, eq=False)
class HeatMap:
    """It shows where a part of the model looked."""

    title: str
    heat: np.ndarray  # [S], from 0 to 1
    centre: np.ndarray | None = None  # [3], in the cloud's frame


@dataclass(frozen=True, eq=False)
class Prediction:
    """It holds Q queries over a scene's S tokens."""

    masks: np.ndarray  # [Q, S], probabilities
    confidence: np.ndarray  # [Q], the probability that a query's thing fits the sentence
    several: bool  # whether the sentence asks for more than one thing
    explain: Callable[[], list[HeatMap]] = list
    positive_above: float = 0.5  # the confidence that the network itself takes for even odds
    fit: np.ndarray | None = None  # [S], the probability that the target's phrase describes a token, wherever it is
    count: int = 0  # how many things the sentence asks for, if it says
    thresholds: StatusThresholds = StatusThresholds()
    split: Callable[[np.ndarray], list[np.ndarray]] = lambda tokens: [tokens]  # a mask, into its separate things
    anchors: dict[int, float] = field(default_factory=dict)  # the tokens that place the best query, and their fits
    doubt: str = ""  # why an arm must not act on this prediction, however high its scores
    weakest_anchor: tuple[str, float] = ("", 1.0)  # the anchor's phrase that fits anything least, and how well
    name: str = ""  # the phrase that names the target, if there is one
    parents: np.ndarray | None = None  # [S], if the sentence names the thing that its target is a part of
    any_will_do: bool = False  # whether the best may be taken in spite of its rivals


class Inventory(NamedTuple):
    """This is what a model knows of a scene's whole things, one for each token."""

    candidates: Candidates
    match: Callable[[list[str]], np.ndarray]  # the logits [P, S] that phrases describe them
    present: float  # a logit; a phrase that nothing matches better than this names something absent


class Model(Protocol[Encoding]):
    """No method changes the scene that it is given."""

    @property
    def calibration(self) -> Calibration: ...

    def segment(
        self, cloud: PointCloud, frames: Sequence[PosedFrame], superpoints: Superpoints | None
    ) -> Scene[Encoding]:
        """Find the tokens, and where they are. A model takes those of the other arguments that it has a use for."""
        ...

    def segment_boxes(self, detections: Detections) -> Scene[Encoding]: ...

    def complete(self, scene: Scene[Encoding]) -> Scene[Encoding]:
        """Do the rest of what does not depend on the text. A scene that is complete is returned as it is."""
        ...

    def instances(self, scene: Scene[Encoding]) -> np.ndarray:
        """Say which whole thing each point [N] belongs to, or -1, for tracking."""
        ...

    def read(self, text: str, expects_reply: bool = False) -> Request:
        """Say what an utterance asks for."""
        ...

    def predict(
        self, scene: Scene[Encoding], text: str, among: np.ndarray | None = None, part: bool = False
    ) -> Prediction:
        """Ground a description in a complete scene. With the mask `among` [S], only those tokens can be its target.

        `part` says that the target is a part of a thing, so that a whole thing is not to be preferred.
        """
        ...

    def inventory(self, scene: Scene[Encoding]) -> Inventory | None:
        """It is None if the tokens are no whole things."""
        ...
