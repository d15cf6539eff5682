"""This is the training task of the decoder and its span tagger."""

from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from position3d_ros.appearance.matching import label_logits
from position3d_ros.calibration import LabelCalibration
from position3d_ros.encoders.text_encoder import TextEncoder
from position3d_ros.geometry.sampling import take
from position3d_ros.language.phrases import CHANNELS
from position3d_ros.models.open.features import LayoutFeatures
from position3d_ros.models.open.network import EncodedScene, OpenConfig, OpenNetwork
from position3d_ros.models.position3d.losses import LossWeights, Targets, position3d_losses
from position3d_ros.models.position3d.query_generation import Tokens, Words
from position3d_ros.nn.losses import masked_mean
from position3d_ros.training.loop import TrainingTask
from position3d_ros.training.open.batches import SENTENCES, Batch, make_batch
from position3d_ros.training.open.segmented_scenes import SegmentedScene
from position3d_ros.training.schedule import Schedule

SCHEDULE = Schedule(steps=13_700, rate=2e-3, weight_decay=0.05)
_SCENES = {"cuda": 40, "cpu": 4}  # in a batch
# Negatives weigh in full, so that a confidence is a probability.
_WEIGHTS = LossWeights(mask=0.3, confidence=15.0, centre=0.05, contrastive=0.003, negative=1.0)
_CHECKS = 8  # batches
_WORD_NOISE = 0.3


def decoder_task(
    segmented_scenes: list[SegmentedScene],
    held_out: list[SegmentedScene],
    labels: LabelCalibration,
    device: torch.device,
) -> TrainingTask:
    torch.manual_seed(0)
    network, encoder = OpenNetwork(OpenConfig()), TextEncoder(torch.device("cpu"), exact=True)
    batches, checks = (
        partial(make_batch, part, encoder, _SCENES[device.type]) for part in (segmented_scenes, held_out)
    )
    return TrainingTask(
        network, batches, partial(decoder_losses, network, encoder, labels), checks, _CHECKS * bool(held_out)
    )


def _each(values: Tensor) -> Tensor:
    """A scene's values, once for each of its sentences."""
    return values[:, None].expand(-1, SENTENCES, *values.shape[1:]).flatten(0, 1)


def _matches(batch: Batch, encoder: TextEncoder, labels: LabelCalibration) -> Tensor:
    meanings = encoder.embeddings(batch.labels.strings)
    sentence, channel, string = batch.labels.phrases.unbind(1)
    similarity = (meanings[string] @ meanings.T).float().gather(1, batch.labels.of_tokens[sentence // SENTENCES])
    rows = (sentence * len(CHANNELS) + channel)[:, None].expand_as(similarity)
    matches = batch.matches.mT.flatten(0, 1).scatter_reduce(
        0, rows, label_logits(similarity, labels), "amax", include_self=False
    )
    return matches.unflatten(0, (-1, len(CHANNELS))).mT


def decoder_losses(
    network: OpenNetwork, encoder: TextEncoder, labels: LabelCalibration, batch: Batch
) -> dict[str, Tensor]:
    features, valid = encoder.features(batch.pieces), batch.pieces.valid
    # Noise on the words makes their neighbours in meaning, which the generator lacks, read alike.
    noise = _WORD_NOISE * (torch.randn_like(features) + torch.randn_like(features[:, :1])) * network.training
    words, tags = network.read(Words(features + noise, valid))
    geometry, tokens, proxies, pairs = network.encode(batch.geometry)
    scene = EncodedScene(
        LayoutFeatures(*map(_each, geometry)), Tokens(*map(_each, tokens)), Tokens(*map(_each, proxies)), _each(pairs)
    )
    decoded = network.decode(scene, words, batch.marks, _matches(batch, encoder, labels), batch.used)

    queries, owner = decoded.queries, _each(batch.owner)
    positive, best, _ = take(batch.answers, queries.seeds).unbind(-1)
    together = (take(owner, queries.seeds)[..., None] == owner[:, None]) & scene.tokens.valid[:, None]
    volume = together * (scene.geometry.extents.prod(-1)[:, None] + 1e-6)
    centres = (volume / volume.sum(-1, keepdim=True).clamp(min=1e-9)) @ scene.geometry.positions
    span = (batch.marks == 1) | (batch.marks == 1 + CHANNELS.index("target", 1))
    targets = Targets(positive, together, centres, span)
    # Even where nothing fits well, the order of the alternatives matters.
    order = decoded.layers[-1].confidence.float().masked_fill(~queries.valid, -1e4).log_softmax(1)
    relevance = F.binary_cross_entropy_with_logits(decoded.relevance, batch.answers[..., 2].float(), reduction="none")
    colours = F.cross_entropy(decoded.colours.mT, batch.colours, reduction="none")
    return position3d_losses(decoded.layers, queries, scene.tokens, decoded.words, targets, _WEIGHTS) | {
        "order": 0.7 * masked_mean(-(order * best).sum(1) / best.sum(1).clamp(min=1), best.any(1)),
        "selection": 4 * masked_mean(relevance, scene.proxies.valid),
        "tags": 2 * masked_mean(F.cross_entropy(tags.mT, batch.tags, reduction="none"), valid),
        "colours": 0.5 * masked_mean(colours, batch.used),
        "count": 0.5 * F.cross_entropy(decoded.number, batch.number),
    }
