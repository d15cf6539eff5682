"""This is the training task of the room network."""

import random
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from position3d_ros.cloud.colour_terms import COLOUR_NAMES
from position3d_ros.data.dataset import Instance
from position3d_ros.data.generator.language import vocabulary
from position3d_ros.data.generator.rooms.kinds import NAMES
from position3d_ros.encoders.text_encoder import TextEncoder
from position3d_ros.geometry.boxes import yaw_rotation
from position3d_ros.geometry.voxels import group_mean
from position3d_ros.nn.checkpoints import read_tensors, write_tensors
from position3d_ros.segmentation.grouping import stack_graphs
from position3d_ros.segmentation.layout import ROLES
from position3d_ros.segmentation.rooms.network import RoomConfig, RoomInput, RoomNetwork, room_input
from position3d_ros.training.loop import TrainingTask
from position3d_ros.training.open.graphs import read_graph
from position3d_ros.training.open.grouping import Labels, grouping_losses, labels_of, shift_features
from position3d_ros.training.schedule import Schedule

SCHEDULE = Schedule(steps=5250, rate=3e-3, weight_decay=0.05)
_ROOMS = {"cuda": 8, "cpu": 2}  # in a batch
_KINDS = {kind: number for number, kind in enumerate(NAMES)}
_WORDINGS = 24  # of each name
_UNLIKE = 0.5  # a noun with less similarity to every name fits nothing in a room
_POSITIVE_WEIGHT = 6.0
_SIZES = ("big", "large", "small", "little", "long", "tall", "short", "wide", "low", "single", "double")


class Batch(NamedTuple):
    room: RoomInput
    labels: Labels
    offsets: Tensor  # [S, 3], from each node to the centre of its thing
    kind: Tensor  # [S]
    weight: Tensor  # [S]; a small thing's nodes count for more


def write_phrases(path: Path, device: torch.device) -> None:
    """Embed many wordings of each name, and note which kinds it fits."""
    encoder, rng = TextEncoder(device, exact=True), random.Random(0)
    names = sorted({name for names in NAMES.values() for name in names})
    likeness = encoder(vocabulary.NOUNS) @ encoder(names).T
    names += [noun for noun, best in zip(vocabulary.NOUNS, likeness.amax(1), strict=True) if best < _UNLIKE][::2]

    def worded(name: str) -> str:
        kinds = ((_SIZES, 0.25), (vocabulary.MODIFIERS, 0.3), (COLOUR_NAMES, 0.45))
        before = [rng.choice(words) for words, share in kinds if rng.random() < share]
        after = [f"with {rng.choice(vocabulary.PARTS + vocabulary.NOUNS)}"] * (rng.random() < 0.1)
        return " ".join([*before, vocabulary.plural(name) if rng.random() < 0.15 and name[-1] != "s" else name, *after])

    embeddings = [encoder([name] * 4 + [worded(name) for _ in range(_WORDINGS - 4)]) for name in names]
    fits = torch.tensor([[name in own for name in names] for own in NAMES.values()])
    write_tensors(path, {"embeddings": torch.stack(embeddings).half().cpu(), "fits": fits}, {})


def kinds_of(instances: list[Instance]) -> np.ndarray:
    return np.array([_KINDS[instance.name] for instance in instances])


def room_task(cache: Path, names: list[str], held_out: list[str], phrases: Path, device: torch.device) -> TrainingTask:
    torch.manual_seed(0)
    network, bank = RoomNetwork(RoomConfig()), read_tensors(phrases)[0]
    batches, checks = (partial(_batch, cache, part, _ROOMS[device.type]) for part in (names, held_out))
    return TrainingTask(network, batches, partial(_losses, network, bank), checks, len(held_out) // _ROOMS[device.type])


def _batch(cache: Path, names: list[str], size: int, number: int) -> Batch:
    rng = np.random.default_rng([3, number])
    rooms = [_sample(cache, name, rng) for name in rng.choice(names, min(size, len(names)))]
    starts = np.cumsum([0, *(len(room.kind) for room in rooms)]).tolist()
    inputs = [
        batch.room._replace(room=batch.room.room + i, node=batch.room.node + starts[i]) for i, batch in enumerate(rooms)
    ]
    *points, graphs = zip(*inputs, strict=True)
    _, labels, *others = zip(*rooms, strict=True)
    room = RoomInput._make([*map(torch.cat, points), stack_graphs(graphs)])
    return Batch._make([room, Labels(*map(torch.cat, zip(*labels, strict=True))), *map(torch.cat, others)])


def _sample(cache: Path, name: str, rng: np.random.Generator) -> Batch:
    """One room, turned, stretched, thinned and tinted."""
    scene = read_graph(cache, name)
    assert scene.points
    graph, (xyz, normals, rgb, node) = scene.graph, scene.points
    shift_features(graph, rng)
    kept = (rng.random(len(xyz)) < rng.uniform(0.5, 1.3)) | (graph.voxels[node] < 20)
    turn = yaw_rotation(rng.uniform(0, 2 * np.pi)) @ np.diag([rng.choice([-1, 1]), 1, 1])
    warp = (turn * rng.uniform(0.88, 1.12, 3) + rng.normal(0, 0.006, (3, 3))).T
    tint = rng.uniform(0.7, 1.25) * (np.eye(3) + rng.normal(0, 0.035, (3, 3)))
    rgb = (rgb[kept] @ tint.astype(np.float32) + rng.normal(0, 10)).clip(0, 255)
    room = room_input(
        xyz[kept] @ warp.astype(np.float32), normals[kept] @ turn.T.astype(np.float32), rgb, node[kept], graph
    )
    room.xyz[:, 2] += rng.normal(0, 0.04)

    sizes = np.bincount(scene.instance, graph.voxels)
    centres = group_mean(graph.centres, scene.instance, len(sizes))
    offsets = (centres[scene.instance] - graph.centres) @ warp
    weight = scene.purity**2 * graph.voxels / (sizes[scene.instance] + 30) ** 0.7
    extras = (offsets.astype(np.float32), kinds_of(scene.instances)[scene.instance], weight.astype(np.float32))
    return Batch._make([room, labels_of(scene), *map(torch.from_numpy, extras)])


def _losses(network: RoomNetwork, bank: dict[str, Tensor], batch: Batch) -> dict[str, Tensor]:
    output, device = network(batch.room), batch.kind.device
    bank.update({name: tensor.to(device) for name, tensor in bank.items()})
    names = torch.arange(len(bank["embeddings"]), device=device)
    phrases = bank["embeddings"][names, torch.randint_like(names, _WORDINGS)].float()
    phrases = F.pad(phrases + 0.015 * torch.randn_like(phrases), (0, 1), value=1.0)
    logits, fits = (output.meaning @ phrases.T).float(), bank["fits"][batch.kind].float()
    naming = F.binary_cross_entropy_with_logits(logits, fits, 1 + (_POSITIVE_WEIGHT - 1) * fits, reduction="none")
    share, is_object = batch.weight / batch.weight.sum(), batch.labels.role == ROLES.index("object")
    missed = (output.offsets - batch.offsets).abs().sum(1)
    return grouping_losses(output.same, output.roles, batch.labels) | {
        "names": 0.03 * (naming.sum(1) * share).sum(),
        "votes": 0.5 * (missed * is_object * share).sum(),
    }
