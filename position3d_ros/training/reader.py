"""This trains the reader on the corpus and the grammar: python -m position3d_ros.training.reader RUN

The same command continues a stopped run. At the end it scores the held-out voices. With --from-shipped, it begins
with the shipped reader. With --ship, the weights go into the package.
"""

import argparse
import random
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from position3d_ros.calibration import ReaderCalibration
from position3d_ros.data.utterances.corpus import (
    HELD_OUT_VOICES,
    ROLES,
    VOICES_FOLDER,
    Utterance,
    read_voice,
    read_voices,
)
from position3d_ros.data.utterances.marks import find_containers, find_part
from position3d_ros.data.utterances.sampler import Sampler
from position3d_ros.encoders.text_encoder import Pieces, TextEncoder
from position3d_ros.evaluation.reading import score_reader
from position3d_ros.language.reader import SHIPPED_READER, Reader, ReaderConfig
from position3d_ros.language.reader_network import ReaderNetwork, ReaderNetworkConfig
from position3d_ros.language.request import RELATIONS, WORD_ROLES, Intent
from position3d_ros.nn.checkpoints import copy_in_half_precision, write_blend
from position3d_ros.nn.losses import masked_mean
from position3d_ros.training.loop import Machines, TrainingTask, fit
from position3d_ros.training.schedule import Schedule

SCHEDULE = Schedule(steps=3400, rate=1.2e-3, warm_up=100, validate_every=500)
LATER_SCHEDULE = replace(SCHEDULE, steps=1500, rate=0.4 * SCHEDULE.rate)  # for a reader that has been trained before
_PARTS_SCHEDULE = replace(SCHEDULE, steps=1500, rate=2e-3)
_BATCH, _BUCKETS = 32, 4  # so many batches are drawn together and sorted by length, so that little is padding
_FAVOUR = 3  # a favoured voice is drawn so many times as often
_KEPT_SHARE = 0.15  # of the weights that fine-tuning starts from
_UNKNOWN_SHARE = 0.03  # of the word pieces, which are hidden so that no single word is relied on


class Batch(NamedTuple):
    pieces: Pieces
    intent: Tensor  # [B]
    relation: Tensor  # [B]; -1 without a destination
    roles: Tensor  # [B, T]; -1 for what is no word
    container: Tensor  # [B, T]
    parts: Tensor  # [B, T]: 1 for a part's words, 2 for those of its whole, and else 0


def train_reader(
    run: Path,
    max_steps: int | None = None,
    start_from: Path | None = None,
    favoured: Sequence[str] = (),
    only_parts: bool = False,
) -> Path:
    """Return the checkpoint's path. Training begins with the checkpoint `start_from`, if that is given.

    With `only_parts`, only the tagger of parts learns, and all else is read as before.
    """
    schedule = _PARTS_SCHEDULE if only_parts else LATER_SCHEDULE if start_from else SCHEDULE
    torch.manual_seed(schedule.seed)
    encoder, network = TextEncoder(torch.device("cpu")), ReaderNetwork(ReaderNetworkConfig())
    network.requires_grad_(not only_parts).parts.requires_grad_()
    corpus, held_out, path = read_voices(held_out=False), read_voices(held_out=True), run / SHIPPED_READER.name
    repeats = [utterance for voice in favoured for utterance in read_voice(voice)] * (_FAVOUR - 1)
    task = TrainingTask(
        network,
        partial(_sampled_batch, Sampler(corpus + repeats), encoder),
        partial(_losses, network, network.adapt(encoder.model, merged=False)),
        lambda number: make_batch(held_out[number :: len(held_out) // _BATCH], encoder),
        len(held_out) // _BATCH,
    )
    run.mkdir(parents=True, exist_ok=True)
    data = {"utterances": len(corpus), "held_out_voices": HELD_OUT_VOICES, "favoured_voices": favoured}
    fit(task, schedule.limited(max_steps), Machines("cpu"), path, data, start_from)
    return path


def make_batch(utterances: list[Utterance], encoder: TextEncoder) -> Batch:
    pieces, offsets, _ = encoder.split([utterance.text for utterance in utterances])
    roles, container = np.full(offsets.shape[:2], -1), np.zeros(offsets.shape[:2], np.float32)
    parts = np.zeros_like(roles)
    for row, (utterance, (starts, ends)) in enumerate(zip(utterances, offsets.transpose(0, 2, 1), strict=True)):
        at = 0
        for tag, text in utterance.parts:
            roles[row, (starts >= at) & (starts < at + len(text)) & (ends > 0)] = WORD_ROLES.index(ROLES[tag])
            for first, last in find_containers(text * (tag == "T")):
                container[row, (starts >= at + first) & (starts < at + last)] = 1
            at += len(text)
        description = "".join(text if tag == "T" else " " * len(text) for tag, text in utterance.parts)
        for label, (first, last) in enumerate(find_part(description), 1):
            parts[row, (starts >= first) & (starts < last) & (ends > 0)] = label
    intents = [list(Intent).index(utterance.intent) for utterance in utterances]
    relations = [("", *RELATIONS).index(utterance.relation) - 1 for utterance in utterances]
    return Batch(pieces, *map(torch.as_tensor, (intents, relations, roles, container, parts)))


def _sampled_batch(sampler: Sampler, encoder: TextEncoder, number: int) -> Batch:
    rng = random.Random(number // _BUCKETS)
    drawn = sorted((sampler(rng) for _ in range(_BATCH * _BUCKETS)), key=lambda utterance: len(utterance.text))
    start = _BATCH * rng.sample(range(_BUCKETS), _BUCKETS)[number % _BUCKETS]
    batch = make_batch(drawn[start : start + _BATCH], encoder)
    hidden = torch.from_numpy(np.random.default_rng(number).random(batch.roles.shape) < _UNKNOWN_SHARE)
    batch.pieces.ids[hidden & (batch.roles > 0)] = encoder.tokenizer.mask_token_id
    return batch


def _losses(network: ReaderNetwork, adapted: Any, batch: Batch) -> dict[str, Tensor]:
    reading = network(adapted, batch.pieces)
    roles = F.cross_entropy(reading.roles.mT, batch.roles.clamp(min=0), reduction="none")
    relation = F.cross_entropy(reading.relation, batch.relation.clamp(min=0), reduction="none")
    container = F.binary_cross_entropy_with_logits(reading.container, batch.container, reduction="none")
    parts = F.cross_entropy(reading.parts.mT, batch.parts, reduction="none")
    return {
        "intent": F.cross_entropy(reading.intent, batch.intent, label_smoothing=0.02),
        "roles": 2 * masked_mean(roles, batch.roles >= 0),
        "relation": 0.3 * masked_mean(relation, batch.relation >= 0),
        "container": masked_mean(container, batch.roles == WORD_ROLES.index("target")),
        "parts": 2 * masked_mean(parts, batch.roles == WORD_ROLES.index("target")),
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m position3d_ros.training.reader", description="Train the reader.")
    parser.add_argument("run", type=Path)
    parser.add_argument("--max-steps", type=int, metavar="N")
    parser.add_argument("--from-shipped", action="store_true", help="begin with the shipped reader, at a lower rate")
    voices = sorted({path.stem for path in VOICES_FOLDER.glob("*.txt")} - set(HELD_OUT_VOICES))
    parser.add_argument(
        "--favour", nargs="+", default=[], choices=voices, metavar="VOICE", help="draw these more often"
    )
    parser.add_argument("--only-parts", action="store_true", help="train only the shipped reader's tagger of parts")
    parser.add_argument("--ship", action="store_true", help="put the weights into the package")
    options = parser.parse_args()
    start_from = SHIPPED_READER if options.from_shipped or options.only_parts else None
    path = train_reader(options.run, options.max_steps, start_from, options.favour, options.only_parts)
    if options.from_shipped:
        tuned, path = path, path.with_stem("blended")
        write_blend(tuned, SHIPPED_READER, _KEPT_SHARE, path)
    reader = Reader(ReaderConfig(checkpoint=path.name), options.run, TextEncoder(torch.device("cpu")))
    for name, share in score_reader(partial(reader.read, calibration=ReaderCalibration()), read_voices(True)).items():
        print(f"{share:.3f}  {name}")
    if options.ship:
        copy_in_half_precision(path, SHIPPED_READER)


if __name__ == "__main__":
    main()
