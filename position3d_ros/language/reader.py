"""The reader stands before the decoder. It decides whether an utterance asks for anything, and with which words."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from scipy.special import softmax

from position3d_ros.calibration import ReaderCalibration
from position3d_ros.encoders.text_encoder import TextEncoder
from position3d_ros.language.reader_network import ReaderNetwork, ReaderNetworkConfig
from position3d_ros.language.request import DESCRIBING, RELATIONS, WORD_ROLES, Intent, Request
from position3d_ros.nn.checkpoints import load_network
from position3d_ros.nn.cuda_graphs import CudaGraph

SHIPPED_READER = Path(__file__).parents[1] / "weights" / "minilm" / "reader.safetensors"
_NONE, _TARGET, _EXCLUDED, _OTHER, _DESTINATION = range(len(WORD_ROLES))
_PART, _WHOLE = 1, 2
_ACTING = (*DESCRIBING, Intent.IT, Intent.YES, Intent.OTHER)  # which may lead to a pick


@dataclass(frozen=True)
class ReaderConfig:
    name: Literal["adapted minilm"] = "adapted minilm"
    checkpoint: str | None = None  # in the run's folder; by default the shipped one, which suits any decoder


class Reader:
    def __init__(self, config: ReaderConfig, folder: Path, encoder: TextEncoder) -> None:
        path = SHIPPED_READER if config.checkpoint is None else folder / config.checkpoint
        network = load_network(path, ReaderNetwork, ReaderNetworkConfig).to(encoder.device)
        self._encoder, self._read = encoder, CudaGraph(partial(network, network.adapt(encoder.model, merged=True)))

    @torch.inference_mode()
    def read(self, text: str, calibration: ReaderCalibration, expects_reply: bool = False) -> Request:
        pieces, offsets, word_ids = self._encoder.split_one(text)
        intents, relations, roles, containers, parts = (values[0].cpu().numpy() for values in self._read(pieces))
        intents[list(Intent).index(Intent.REPLY)] += calibration.unasked_reply * (not expects_reply)
        intent = _intent(dict(zip(Intent, softmax(intents), strict=True)), calibration)
        words = [list(own) for word, own in groupby(range(len(word_ids)), word_ids.__getitem__) if word is not None]
        if intent not in _ACTING or not words:
            return Request(Intent.CHAT if intent in _ACTING else intent)
        spans = [(offsets[own[0], 0], offsets[own[-1], 1]) for own in words]
        role = _roles(np.array([roles[own].mean(0) for own in words]), [text[a:b] for a, b in spans], calibration)
        withdrawn = _runs(text, spans, (role == _OTHER) & ~np.maximum.accumulate(role == _TARGET))
        inside = np.array([containers[own].mean() > 0 for own in words]) & (role == _TARGET)
        target, destination = (" ".join(_runs(text, spans, role == own)) for own in (_TARGET, _DESTINATION))
        if intent in DESCRIBING and not any(map(str.isalnum, target)):
            return Request(Intent.CHAT)
        marked = np.array([parts[own].mean(0) for own in words])
        marked[:, _PART] += calibration.keep * (marked.argmax(1) == _WHOLE).any()  # what has a whole has a part
        marks = marked.argmax(1) * (role == _TARGET)
        part, whole = (" ".join(_runs(text, spans, marks == mark)) for mark in (_PART, _WHOLE))
        return Request(
            intent,
            target * (intent in DESCRIBING),
            tuple(_runs(text, spans, role == _EXCLUDED)),
            next(iter(_runs(text, spans, inside)), ""),
            destination,
            RELATIONS[relations.argmax()] * bool(destination),
            withdrawn[-1] if withdrawn else "",
            *((part, whole) if part and whole else ()),
        )


def _intent(chances: dict[Intent, float], calibration: ReaderCalibration) -> Intent:
    """One that may lead to a pick must be sure enough. The three that describe a target count together for that."""
    idle = max((intent for intent in Intent if intent not in _ACTING), key=chances.__getitem__)
    if chances[Intent.WARN] + chances[Intent.CANCEL] > calibration.veto:
        return idle
    if sum(chances[intent] for intent in DESCRIBING) >= calibration.request:
        if chances[Intent.ANY] >= calibration.any_will_do:
            return Intent.ANY
        return max((Intent.GET, Intent.REPLY), key=chances.__getitem__)
    best = max(Intent, key=chances.__getitem__)
    return best if chances[best] >= calibration.request else idle


def _roles(logits: np.ndarray, words: list[str], calibration: ReaderCalibration) -> np.ndarray:
    """Choose each word's role. The decoder bears a spare word better than a missing one."""
    bias = np.eye(len(WORD_ROLES))[_TARGET]
    is_target = (logits + calibration.keep * bias).argmax(1) == _TARGET
    within = np.maximum.accumulate(is_target) & np.maximum.accumulate(is_target[::-1])[::-1]
    role = (logits + np.where(within, calibration.keep_within, calibration.keep)[:, None] * bias).argmax(1)
    opening = False
    for at in range(1, len(role)):
        # The decoder has learned descriptions in whole sentences, so a later one keeps its opening words.
        opening = (opening or words[at - 1] == ".") and within[at] and role[at] == _NONE
        if opening or (role[at - 1], role[at]) == (_TARGET, _EXCLUDED):  # the latter follows "that is not"
            role[at] = _TARGET
    return role


def _runs(text: str, spans: Sequence[tuple[int, int]], marked: np.ndarray) -> list[str]:
    """Return the stretches of the text whose words are all marked, unless they are only punctuation."""
    runs = (list(own) for is_marked, own in groupby(range(len(spans)), marked.__getitem__) if is_marked)
    stretches = (text[spans[run[0]][0] : spans[run[-1]][1]] for run in runs)
    return [stretch for stretch in stretches if any(map(str.isalnum, stretch))]
