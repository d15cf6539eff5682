"""This module scores the reader on utterances whose intent and spans are known."""

import re
from collections.abc import Callable

import numpy as np

from position3d_ros.data.utterances.corpus import Utterance
from position3d_ros.language.request import DESCRIBING, Intent, Request

_IDLE = (Intent.JOG, Intent.WARN, Intent.CANCEL, Intent.CHAT, Intent.FOREIGN, Intent.LIST)


def score_reader(read: Callable[[str], Request], utterances: list[Utterance]) -> dict[str, float]:
    pairs = [(utterance, read(utterance.text)) for utterance in utterances]
    requests = [(said, got) for said, got in pairs if said.intent in DESCRIBING]
    placed = [(said, got) for said, got in pairs if said.relation]
    shares = {
        "utterances that get their intent": [said.intent is got.intent for said, got in pairs],
        "requests that are taken for one": [got.intent in DESCRIBING for _, got in requests],
        "utterances without a request that are taken for one": [
            got.intent in DESCRIBING for said, got in pairs if said.intent in _IDLE
        ],
        "requests whose target has exactly the right words": [
            _words(*said.spans("T")) == _words(got.target) for said, got in requests
        ],
        "destinations with exactly the right words and relation": [
            (_words(*said.spans(said.relation)), said.relation) == (_words(got.destination), got.relation)
            for said, got in placed
        ],
        "requests without a destination that get one": [
            bool(got.destination) for said, got in requests if not said.relation
        ],
    }
    return {name: float(np.mean(values)) for name, values in shares.items()}


def _words(*texts: str) -> list[str]:
    return re.findall(r"\w+", " ".join(texts).lower())
