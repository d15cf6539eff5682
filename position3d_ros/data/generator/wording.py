"""Text that remembers which of its characters name things, and the frames that people put around a request."""

import random
from dataclasses import dataclass, replace

from position3d_ros.data.dataset import Phrase
from position3d_ros.data.generator import vocabulary as words

_TYPO_SHARE = 0.03


@dataclass(frozen=True)
class Text:
    text: str = ""
    phrases: tuple[Phrase, ...] = ()

    def __add__(self, other: "Text | str") -> "Text":
        if isinstance(other, str):
            return Text(self.text + other, self.phrases)
        shift = len(self.text)
        moved = (replace(phrase, start=phrase.start + shift, end=phrase.end + shift) for phrase in other.phrases)
        return Text(self.text + other.text, (*self.phrases, *moved))

    def __radd__(self, other: str) -> "Text":
        return Text(other) + self


def fill(frame: str, *parts: Text | str) -> Text:
    """Put `parts` in place of the frame's @ signs."""
    first, *rest = frame.split("@")
    text = Text(first)
    for part, following in zip(parts, rest, strict=True):
        text = text + part + following
    return text


def request(rng: random.Random, wanted: Text) -> Text:
    """A noun phrase on its own, or in an order, a question or a statement."""
    draw = rng.random()
    if draw < 0.42:
        return wanted
    if draw > 0.93:  # with a noun that names nothing in view
        return fill(rng.choice(words.ERRANDS + words.DELIVERIES).replace("#", rng.choice(words.NOUNS)), wanted)
    if draw > 0.85:
        return fill(rng.choice(words.STATEMENTS), wanted)
    order = fill(rng.choice(words.ORDERS), wanted)
    return fill(rng.choice(words.QUESTIONS), order) if draw > 0.7 else order


def polish(rng: random.Random, text: Text) -> Text:
    """Add what people add: a greeting, thanks, a full stop, a slip of the finger."""
    if text.text[-1] not in ".?":
        if rng.random() < 0.1:
            text += rng.choice([" ", ", "]) + rng.choice(words.CLOSERS)
        text += rng.choice(["", "", "", "", ".", ".", "!"])
    if rng.random() < 0.05:
        text = rng.choice(words.OPENERS) + ", " + text
    at = rng.randrange(len(text.text))
    if rng.random() < _TYPO_SHARE and text.text[at : at + 2].isalpha():
        text = replace(text, text=text.text[:at] + text.text[at : at + 2][::-1] + text.text[at + 2 :])
    return text
