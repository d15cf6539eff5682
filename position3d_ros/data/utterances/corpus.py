"""The corpus has a file for each kind of speaker. A line is `intent | text`, with its spans marked as `[tag:words]`.

The tag T marks the target, X a thing that is ruled out, and O any other thing. A destination's tag is its relation.
"""

import re
from pathlib import Path
from typing import NamedTuple

from position3d_ros.errors import DataError
from position3d_ros.language.request import DESCRIBING, RELATIONS, Intent

VOICES_FOLDER = Path(__file__).with_name("voices")
HELD_OUT_VOICES = ("gardener", "nurse", "school_caretaker", "scottish", "shop_assistant", "teenager")  # not trained on
ROLES = {"": "none", "T": "target", "X": "excluded", "O": "other"} | dict.fromkeys(RELATIONS, "destination")
_SPAN = re.compile(r"\[(\w+):([^\[\]]+)\]")


class Utterance(NamedTuple):
    intent: Intent
    parts: tuple[tuple[str, str], ...]  # its text in stretches, each after its tag; the empty tag is for no span

    @classmethod
    def parse(cls, intent: Intent, marked: str) -> "Utterance":
        pieces = ["", *_SPAN.split(marked)]
        for at in range(len(pieces) - 1, 1, -3):
            pieces.insert(at, "")
        return cls(intent, tuple((tag, text) for tag, text in zip(pieces[::2], pieces[1::2], strict=True) if text))

    @property
    def text(self) -> str:
        return "".join(text for _, text in self.parts)

    @property
    def relation(self) -> str:
        return next((tag for tag, _ in self.parts if tag in RELATIONS), "")

    def spans(self, tag: str) -> list[str]:
        return [text for own, text in self.parts if own == tag]


def read_voices(held_out: bool, folder: Path = VOICES_FOLDER) -> list[Utterance]:
    paths = [path for path in sorted(folder.glob("*.txt")) if (path.stem in HELD_OUT_VOICES) == held_out]
    return [utterance for path in paths for utterance in _read(path)]


def read_voice(name: str) -> list[Utterance]:
    return _read(VOICES_FOLDER / f"{name}.txt")


def _read(path: Path) -> list[Utterance]:
    utterances, intents = [], {intent.value: intent for intent in Intent}
    for number, line in enumerate(path.read_text("utf-8-sig").splitlines(), 1):
        if line.strip() and not line.startswith("#"):
            name, _, marked = line.partition(" | ")
            if name not in intents:
                raise DataError(f"line {number} of {path} must begin with an intent and ' | '")
            utterance = Utterance.parse(intents[name], marked.strip())
            tags = {tag for tag, _ in utterance.parts}
            if not tags or tags - ROLES.keys() or ("T" in tags) != (utterance.intent in DESCRIBING):
                raise DataError(f"line {number} of {path} has spans that do not suit its intent")
            utterances.append(utterance)
    return utterances
