"""This model serves either paper's network."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from position3d_ros.appearance.multiview import multiview_features
from position3d_ros.calibration import Calibration
from position3d_ros.cloud.frames import PosedFrame
from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.cloud.viewpoint import find_viewpoint
from position3d_ros.encoders.patch_encoder import PatchEncoder
from position3d_ros.encoders.text_encoder import PIECE_STEP
from position3d_ros.encoders.word_encoder import Pieces
from position3d_ros.errors import CloudError, ModelError
from position3d_ros.geometry.masks import Masks
from position3d_ros.geometry.operators import operators_on
from position3d_ros.language.request import Intent, Request
from position3d_ros.models.model import HeatMap, Prediction
from position3d_ros.models.scene import Scene
from position3d_ros.models.voxel.components import split_mask
from position3d_ros.models.voxel.inputs import colours_of, voxelised, within_reach
from position3d_ros.models.voxel.instances import find_instances, find_up
from position3d_ros.models.voxel.network import IMAGE_FOLDER, VoxelConfig, VoxelNetwork
from position3d_ros.nn.checkpoints import load_network
from position3d_ros.nn.cuda_graphs import CudaGraph, padded
from position3d_ros.nn.devices import half_precision, moved_to
from position3d_ros.nn.sparse import torch_backend
from position3d_ros.nn.sparse.layers import backend
from position3d_ros.segmentation.box_fitting import resting_box
from position3d_ros.segmentation.candidates import CloudView, ViewFrame
from position3d_ros.segmentation.detections import Detections
from position3d_ros.segmentation.superpoints import Superpoints, point_superpoints
from position3d_ros.segmentation.truncation import at_edge
from position3d_ros.stopwatch import Stopwatch

NETWORK_FILE = "network.safetensors"


class VoxelEncoding(NamedTuple):
    encoded: Any
    answer: Callable[[Pieces], tuple[Tensor, Tensor, Tensor]]
    to_cloud: Callable[[np.ndarray], np.ndarray]


class VoxelModel:
    def __init__(
        self,
        build: Callable[[Any, Path], VoxelNetwork],
        config_type: type[VoxelConfig],
        folder: Path,
        calibration: Calibration,
        device: torch.device,
    ) -> None:
        self.calibration, self.device = calibration, device
        self.network = load_network(folder / NETWORK_FILE, lambda config: build(config, folder), config_type).to(device)
        self.config: VoxelConfig = self.network.config
        self.image_encoder = PatchEncoder(folder / IMAGE_FOLDER, device) if self.config.image_width else None
        self._graph = CudaGraph(self._answer)

    def segment(
        self, cloud: PointCloud, frames: Sequence[PosedFrame], superpoints: Superpoints | None
    ) -> Scene[VoxelEncoding]:
        stopwatch, viewpoint, valid = Stopwatch(), find_viewpoint(cloud, frames), np.flatnonzero(cloud.valid())
        valid = valid[within_reach(cloud.select(valid).xyz, self.config)]
        points = cloud.select(valid)
        axes = viewpoint.level_axes(find_up(CloudView(points, viewpoint, np.arange(len(points))), self.device))
        xyz = ((points.xyz - viewpoint.position) @ axes.T).astype(np.float32)
        stopwatch.lap("up")
        superpoints = self._superpoints(cloud, valid, xyz, frames, superpoints)
        stopwatch.lap("superpoints")
        scene, point_voxel, point_token, origin = voxelised(
            xyz, colours_of(points.rgb, len(xyz)), superpoints, self.config, device=self.device
        )
        stopwatch.lap("voxels")
        with torch.inference_mode(), half_precision(self.device):
            encoded = self.network.encode([scene])
            answer = self._answering(encoded)
        stopwatch.lap("network")

        tokens = np.full(len(cloud), -1)
        tokens[valid] = point_token
        voxels = origin + scene.features[:, 3:].cpu().numpy() * self.config.unit
        edge = at_edge(cloud, viewpoint, valid, voxels @ axes, point_voxel)
        truncated = np.bincount(point_token, edge[valid]) > 0
        box = partial(resting_box, voxels + axes @ viewpoint.position, axes)
        encoding = VoxelEncoding(
            encoded, answer, lambda position: (origin + position * self.config.unit) @ axes + viewpoint.position
        )
        masks, frame = (
            Masks.from_labels(tokens, len(truncated)),
            ViewFrame(viewpoint.position, viewpoint.eye(axes), axes, False),
        )
        return Scene(cloud, frame, masks, truncated, np.ones(len(masks), bool), box, encoding, stopwatch.laps)

    def complete(self, scene: Scene[VoxelEncoding]) -> Scene[VoxelEncoding]:
        return scene

    def instances(self, scene: Scene[VoxelEncoding]) -> np.ndarray:
        """Its tokens are finer than things, so the shipped segmenter says what belongs together."""
        assert scene.cloud is not None
        return find_instances(CloudView.of(scene.cloud), self.device)

    def segment_boxes(self, detections: Detections) -> Scene[VoxelEncoding]:
        raise ModelError("this model needs points; only position3d-open takes a detector's boxes")

    def read(self, text: str, expects_reply: bool = False) -> Request:
        """As in the papers, every sentence is a description."""
        return Request(Intent.GET, text)

    def inventory(self, scene: Scene[VoxelEncoding]) -> None:
        return None

    @torch.inference_mode()
    def predict(
        self, scene: Scene[VoxelEncoding], text: str, among: np.ndarray | None = None, part: bool = False
    ) -> Prediction:
        pieces = moved_to(self.network.text.split([text]), self.device)
        masks, confidence, several = scene.encoding.answer(Pieces(*(padded(x, PIECE_STEP, 1) for x in pieces)))
        weight = self.config.negative_weight
        return Prediction(
            masks[:, : scene.token_count].cpu().numpy() * (True if among is None else among),
            confidence.cpu().numpy(),
            bool(several),
            partial(self._explain, scene.encoding, text, pieces),
            weight / (1 + weight),
            thresholds=self.calibration.status,
            split=partial(split_mask, scene, self.config.voxel_size),
        )

    def _answer(self, encoded: Any, pieces: Pieces) -> tuple[Tensor, Tensor, Tensor]:
        with half_precision(self.device):
            words, several = self.network.read(pieces)
            decoded = self.network.decode(encoded, [1], words, pieces.valid)
            ((masks, confidence),) = self.network.padded_answers(decoded)
        # Training counts a negative for less than a positive, which inflates the odds by as much.
        return (
            masks.float().sigmoid(),
            (confidence.float() + np.log(self.config.negative_weight)).sigmoid(),
            several > 0,
        )

    def _answering(self, encoded: Any) -> Callable[[Pieces], tuple[Tensor, Tensor, Tensor]]:
        """`_answer` for one scene, as a CUDA graph where it can be one."""
        shared = self.network.in_few_shapes(encoded)
        # What is more than tensors convolves again for each sentence, and spconv may wait for the device.
        if not self.network.text.is_capturable or (shared is None and backend(self.device) is not torch_backend):
            return partial(self._answer, encoded)
        return CudaGraph(partial(self._answer, encoded), 2) if shared is None else partial(self._graph, shared)

    @torch.inference_mode()
    def _explain(self, encoding: VoxelEncoding, text: str, pieces: Pieces) -> list[HeatMap]:
        names = [text[start:end] for start, end in pieces.offsets[0].tolist()]
        with half_precision(self.device):
            decoded = self.network.decode(encoding.encoded, [1], self.network.read(pieces)[0], pieces.valid)
            return self.network.explain(decoded, names, encoding.to_cloud)

    def _superpoints(
        self,
        cloud: PointCloud,
        valid: np.ndarray,
        xyz: np.ndarray,
        frames: Sequence[PosedFrame],
        given: Superpoints | None,
    ) -> Superpoints | None:
        """Of the points at `valid`."""
        rule = self.config.superpoint_rule()
        if rule is None:
            return None
        if given is None:
            found = Superpoints(point_superpoints(xyz, cloud.select(valid).rgb, rule, operators_on(self.device)))
        elif given.index.shape != (len(cloud),):
            raise CloudError(f"the superpoints are of {given.index.size:,} points, but the cloud has {len(cloud):,}")
        else:
            found = given.select(valid)
        if self.image_encoder is None:
            return Superpoints(found.index)
        if found.image_features is None:
            index = np.full(len(cloud), -1)
            index[valid] = found.index
            return Superpoints(found.index, multiview_features(self.image_encoder, cloud, frames, index))
        if found.image_features.shape[1] != self.config.image_width:
            raise ModelError(
                f"the scene's 2D features are not those of {self.config.image_encoder}, as the model's are"
            )
        return found
