"""The Grounder turns a cloud into a Scene, and a sentence on that scene into a Result."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from position3d_ros.calibration import Calibration
from position3d_ros.cloud.frames import PosedFrame
from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.dialogue.turn import Ids, Turn
from position3d_ros.errors import TextError
from position3d_ros.limits import MAX_CHARACTERS, MAX_POINTS, check_labels, check_point_count, check_text
from position3d_ros.models.device_check import load_checked
from position3d_ros.models.model import Prediction
from position3d_ros.models.result import GroundedObject, Result
from position3d_ros.models.scene import Scene
from position3d_ros.nn.cuda_graphs import capture_failure
from position3d_ros.nn.threads import one_blas_thread
from position3d_ros.segmentation.detections import Detections
from position3d_ros.segmentation.superpoints import Superpoints


class Grounder:
    """Finds the objects that sentences mean.

    model: a model's name, or a training run's folder.
    device: "auto", "cpu", "cuda" or "cuda:N". A GPU must first answer on a built-in scene as the CPU does. If it does
    not, "auto" serves from the CPU, and "cuda" raises ModelError. The attribute `device` is the one in use.
    """

    def __init__(
        self,
        model: str | Path = "position3d-open",
        device: str = "auto",
        max_points: int = MAX_POINTS,
        max_characters: int = MAX_CHARACTERS,
    ) -> None:
        self.model, self.device, self._fallback_note = load_checked(model, device)
        self.max_points, self.max_characters = max_points, max_characters

    @property
    def calibration(self) -> Calibration:
        return self.model.calibration

    @property
    def device_note(self) -> str:
        """Why it serves from the CPU in spite of a GPU, or why the GPU runs eagerly. It is empty when all is well."""
        return capture_failure() if self.device.type == "cuda" else self._fallback_note

    def encode(
        self, cloud: PointCloud, frames: Sequence[PosedFrame] = (), superpoints: Superpoints | None = None
    ) -> Scene:
        """Do all the work that a cloud needs once. The scene keeps the cloud's arrays, so leave them unchanged.

        frames: pictures of the scene, the newest last. superpoints: a prepared data set's, for `position3d`.
        """
        return self.complete(self.segment(cloud, frames, superpoints))

    def segment(
        self, cloud: PointCloud, frames: Sequence[PosedFrame] = (), superpoints: Superpoints | None = None
    ) -> Scene:
        """Do the first half of `encode`, which finds where things are. That is enough for tracking."""
        check_point_count(len(cloud), self.max_points)
        cloud.check()
        with one_blas_thread():
            return self.model.segment(cloud, frames, superpoints)

    def complete(self, scene: Scene) -> Scene:
        """Do the second half, which finds what they look like. It reuses the embeddings that the scene already has."""
        with one_blas_thread():
            return self.model.complete(scene)

    def instances(self, scene: Scene) -> np.ndarray:
        """Say which whole thing each point [N] belongs to, or -1."""
        return self.model.instances(scene)

    def encode_objects(
        self,
        labels: Sequence[str],
        centers: ArrayLike,
        sizes: ArrayLike,
        colors: ArrayLike | None = None,
        viewpoint: ArrayLike | None = None,
    ) -> Scene:
        """A scene of a detector's axis-aligned boxes, z up. An object's id is its index.

        centers, sizes: [N, 3], metres. colors: [N, 3], RGB from 0 to 255.
        viewpoint: where "left" is seen from; by default the viewer looks along +y, so that left is -x, or if the boxes
        are a room's, stands in its middle and turns to what is meant.
        """
        return self.complete(self.model.segment_boxes(Detections.of(labels, centers, sizes, colors, viewpoint)))

    def warm_up(self) -> None:
        """Compile and load what the first real cloud and sentence would otherwise wait for."""
        self.ground(self.encode(warm_up_cloud()), "the can")

    def ground(self, scene: Scene, text: str, after: Result | None = None) -> Result:
        """Answer an utterance. `after` is the last answer, which a reply, "it" or "the other one" refers to."""
        return self.answer(scene, text, after)[0]

    def answer(
        self, scene: Scene, text: str, after: Result | None = None, ids: Ids | None = None
    ) -> tuple[Result, Prediction | None]:
        """As `ground`, with the prediction behind the answer, if there is one. A Watch gives its `ids`."""
        check_text(text, self.max_characters)
        if not isinstance(after, Result | None):
            raise TextError(f"after must be an earlier Result, not {type(after).__name__}")
        with one_blas_thread():
            turn = Turn(self.model, self.model.complete(scene), after.context if after else None, ids)
            return turn.answer(text), turn.prediction

    def list_objects(
        self, scene: Scene, labels: Sequence[str] | None = None, ids: Ids | None = None
    ) -> list[GroundedObject]:
        """Return each whole object with its `label`: an everyday noun, or else the one of `labels` that fits it."""
        check_labels(labels, self.max_characters)
        with one_blas_thread():
            return Turn(self.model, self.model.complete(scene), None, ids).list_objects(labels)

    def predict(self, scene: Scene, text: str) -> Prediction:
        """The model's own masks and confidences for a description, before any status is chosen."""
        check_text(text, self.max_characters)
        return self.model.predict(self.model.complete(scene), text)


def warm_up_cloud(shift: float = 0.0) -> PointCloud:
    """A can on a table, from above."""
    x, y = np.mgrid[-0.1:0.1:0.005, -0.1:0.1:0.005].reshape(2, -1)
    xyz = np.column_stack([x, y, 0.7 - 0.05 * (np.hypot(x - shift, y) < 0.04)]).astype(np.float32)
    return PointCloud(xyz, np.full(xyz.shape, 128, np.uint8), viewpoint=(0, 0, 0))
