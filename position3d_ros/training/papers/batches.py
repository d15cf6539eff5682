"""A data set's scenes and sentences are batched here for either paper's network."""

import math
from collections import OrderedDict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from position3d_ros.cloud.viewpoint import find_viewpoint
from position3d_ros.data.dataset import Sentence, read_scene
from position3d_ros.encoders.word_encoder import Pieces, Splitter
from position3d_ros.errors import DataError
from position3d_ros.geometry.voxels import group_mean, overlap
from position3d_ros.models.voxel.inputs import colours_of, voxelised, within_reach
from position3d_ros.models.voxel.network import Truth, VoxelConfig, VoxelInput
from position3d_ros.segmentation.superpoints import Superpoints, point_superpoints
from position3d_ros.training.papers.augmentation import Augmented, augment
from position3d_ros.training.papers.recipes import Recipe

_KEPT_BYTES = 1e9  # of scenes, in each process


class Batch(NamedTuple):
    scenes: list[VoxelInput]
    counts: list[int]  # of sentences on each
    pieces: Pieces
    truth: Truth
    inside: Tensor  # [B, S]: how many of a token's points belong to a target
    sizes: Tensor  # [B, S]: how many it has


class _Scan(NamedTuple):
    """A scan lies along the viewer's axes, as in serving."""

    xyz: np.ndarray
    rgb: np.ndarray | None
    instance: np.ndarray
    superpoints: Superpoints | None
    sentences: list[Sentence]
    has_viewpoint: bool

    @property
    def bytes(self) -> int:
        arrays = (*self[:3], *(vars(self.superpoints).values() if self.superpoints else ()))
        return sum(array.nbytes for array in arrays if array is not None)


class Batches:
    """An epoch shows each sentence once. Several on one scene come together, so that the scene is encoded once."""

    def __init__(
        self, data: Path, counts: dict[str, int], split: Splitter, config: VoxelConfig, recipe: Recipe, training: bool
    ) -> None:
        self.data, self.split, self.config, self.recipe, self.training = data, split, config, recipe, training
        parts = {name: math.ceil(count / recipe.sentences) for name, count in counts.items()}
        self.visits = [(name, part, count) for name, count in parts.items() for part in range(count)]
        self._kept: OrderedDict[str, _Scan] = OrderedDict()
        self._kept_bytes = 0

    def __len__(self) -> int:
        """In an epoch."""
        return math.ceil(len(self.visits) / self.recipe.scenes)

    def __call__(self, number: int) -> Batch:
        seed, size = self.recipe.seed * self.training, self.recipe.scenes
        rng, scenes, counts, sentences, labels = np.random.default_rng([seed, 0, number]), [], [], [], []
        for place in range(number * size, (number + 1) * size):
            epoch, place = divmod(place, len(self.visits))
            name, part, parts = self.visits[
                np.random.default_rng([seed, 1, epoch]).permutation(len(self.visits))[place]
            ]
            scan = self._scan(name)
            order = np.random.default_rng([seed, 2, epoch, *name.encode()]).permutation(len(scan.sentences))
            seen = Augmented(
                scan.xyz, colours_of(scan.rgb, len(scan.xyz)), 0.0, [scan.sentences[i] for i in order[part::parts]]
            )
            if self.training:
                seen = augment(
                    rng, *seen[:2], seen.sentences, self.recipe, self.config.voxel_size, not scan.has_viewpoint
                )
            scene, _, tokens, origin = voxelised(seen.xyz, seen.colours, scan.superpoints, self.config, seen.warp)
            scenes.append(scene)
            counts.append(len(seen.sentences))
            sentences += seen.sentences
            labels += label(seen.sentences, scan.instance, tokens, (seen.xyz - origin) / self.config.unit)
        pieces = self.split([sentence.text for sentence in sentences])
        owner, centres, present, inside, sizes = zip(*labels, strict=True)
        several = torch.tensor([sentence.several for sentence in sentences])
        truth = Truth(_pad(owner, -1), _pad(centres), _pad(present), target_spans(sentences, pieces), several)
        return Batch(scenes, counts, pieces, truth, _pad(inside), _pad(sizes))

    def _scan(self, name: str) -> _Scan:
        if name not in self._kept:
            self._kept[name] = self._read(name)
            self._kept_bytes += self._kept[name].bytes
            while self._kept_bytes > _KEPT_BYTES and len(self._kept) > 1:
                self._kept_bytes -= self._kept.popitem(last=False)[1].bytes
        return self._kept[name]

    def _read(self, name: str) -> _Scan:
        scene = read_scene(self.data, name)
        cloud, valid = scene.cloud, np.flatnonzero(scene.cloud.valid())
        if cloud.up is None:
            raise DataError(f"scene {name} in {self.data} needs `up` to be trained on")
        valid = valid[within_reach(cloud.select(valid).xyz, self.config)]
        points, viewer = cloud.select(valid), find_viewpoint(cloud)
        xyz = ((points.xyz - viewer.position) @ viewer.level_axes(cloud.up).T).astype(np.float32)
        rule, superpoints = self.config.superpoint_rule(), None
        if rule and scene.superpoints:
            superpoints = scene.superpoints.select(valid)
            superpoints = superpoints if self.config.image_width else Superpoints(superpoints.index)
        elif rule:
            superpoints = Superpoints(point_superpoints(xyz, points.rgb, rule).astype(np.int32))
        if self.config.image_width and (superpoints is None or superpoints.image_features is None):
            raise DataError(f"scene {name} in {self.data} lacks its 2D features; remove it and prepare it again")
        instance = scene.instance.ravel()[valid]
        return _Scan(xyz, points.rgb, instance, superpoints, scene.sentences, cloud.viewpoint is not None)


def label(
    sentences: list[Sentence], instance: np.ndarray, tokens: np.ndarray, xyz: np.ndarray
) -> list[tuple[np.ndarray, ...]]:
    """Return, for each sentence, the tokens' owners, the targets' centres and presence, and the counts of `Batch`.

    A target owns the tokens that it has more than half of, and if there is none, the one that it has most of.
    """
    sizes, named = np.bincount(tokens), np.unique([target for s in sentences for target in s.targets]).astype(int)
    points = np.flatnonzero(np.isin(instance, named))
    local = np.searchsorted(named, instance[points])
    shared, centres = overlap(local, tokens[points], len(named), len(sizes)), group_mean(xyz[points], local, len(named))
    labels: list[tuple[np.ndarray, ...]] = []
    for sentence in sentences:
        rows = [row for row in np.searchsorted(named, sorted(set(sentence.targets))) if shared[row].any()]
        owner, places = np.full(len(sizes), -1), np.zeros((max(len(rows), 1), 3), np.float32)
        for number, row in enumerate(rows):
            most = 2 * shared[row] > sizes
            owner[most if most.any() else (shared[row] / sizes).argmax()], places[number] = number, centres[row]
        labels.append((owner, places, np.arange(len(places)) < len(rows), shared[rows].sum(0), sizes))
    return labels


def target_spans(sentences: list[Sentence], pieces: Pieces) -> Tensor:
    """Mark the word pieces [B, T] that name the target, or all the words of a sentence that marks none."""
    starts, ends = pieces.offsets.numpy().transpose(2, 0, 1)
    spans = np.zeros(starts.shape, bool)
    for row, sentence in enumerate(sentences):
        marked = [(phrase.start, phrase.end) for phrase in sentence.phrases if phrase.role == "target"]
        for start, end in marked or [(0, len(sentence.text))]:
            spans[row] |= np.minimum(ends[row], end) > np.maximum(starts[row], start)
    return torch.from_numpy(spans)


def _pad(rows: tuple[np.ndarray, ...], value: int = 0) -> Tensor:
    return torch.nn.utils.rnn.pad_sequence([torch.from_numpy(row) for row in rows], True, value)
