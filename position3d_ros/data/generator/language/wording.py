"""Text is built here so that it remembers which characters name objects, and is wrapped as people wrap a request."""

import random
from dataclasses import dataclass, replace

from position3d_ros.data.dataset import Phrase
from position3d_ros.data.generator.language import grammar
from position3d_ros.data.generator.language import vocabulary as words

_TYPO_SHARE = 0.12
_KEYS = "qwertyuiopasdfghjklzxcvbnm"


@dataclass(frozen=True)
class Text:
    text: str = ""
    phrases: tuple[Phrase, ...] = ()
    count: int = 0  # of the things that it asks for, if it states one

    def __bool__(self) -> bool:
        return bool(self.text)

    def __add__(self, other: "Text | str") -> "Text":
        if isinstance(other, str):
            return Text(self.text + other, self.phrases, self.count)
        shift = len(self.text)
        moved = (Phrase(p.start + shift, p.end + shift, p.role, p.fits, p.resembles, p.colour) for p in other.phrases)
        return Text(self.text + other.text, (*self.phrases, *moved), self.count or other.count)

    def __radd__(self, other: str) -> "Text":
        return Text(other) + self


def fill(frame: str, *parts: Text | str) -> Text:
    """Put `parts` in place of the template's @ signs."""
    first, *rest = frame.split("@")
    text = Text(first)
    for part, following in zip(parts, rest, strict=True):
        text = text + part + following
    return text


def request(rng: random.Random, wanted: Text) -> Text:
    """Leave a noun phrase on its own, or put it into an order, a question or a statement."""
    draw = rng.random()
    if draw < 0.42:
        return wanted
    if draw > 0.93:  # with a noun that names nothing in view
        return fill(rng.choice(grammar.ERRANDS + grammar.DELIVERIES).replace("#", rng.choice(words.NOUNS)), wanted)
    if draw > 0.85:
        return fill(rng.choice(grammar.STATEMENTS), wanted)
    order = fill(rng.choice(grammar.ORDERS), wanted)
    return fill(rng.choice(grammar.QUESTIONS), order) if draw > 0.7 else order


def polish(rng: random.Random, text: Text) -> Text:
    """Add what people add: a greeting, thanks, a full stop, a slip of the finger."""
    if text.text[-1] not in ".?":
        if rng.random() < 0.1:
            text += rng.choice([" ", ", "]) + rng.choice(grammar.CLOSERS)
        text += rng.choice(["", "", "", "", ".", ".", "!"])
    if rng.random() < 0.05:
        text = rng.choice(grammar.OPENERS) + ", " + text
    return mistyped(rng, text) if rng.random() < _TYPO_SHARE else text


def mistyped(rng: random.Random, text: Text) -> Text:
    """Within a word, two letters are swapped, or one is dropped, doubled or the next key's."""
    at = rng.randrange(len(text.text))
    letters = text.text[at : at + 4]
    if len(letters) < 4 or not set(letters) <= set(_KEYS):
        return text
    one, other = letters[1], letters[2]
    typed = rng.choice([other + one, one, other, one + one + other, _KEYS[_KEYS.index(one) - 1] + other])
    shift = len(typed) - 2
    phrases = (
        replace(p, start=p.start + shift * (p.start > at), end=p.end + shift * (p.end > at)) for p in text.phrases
    )
    return Text(text.text[: at + 1] + typed + text.text[at + 3 :], tuple(phrases), text.count)
