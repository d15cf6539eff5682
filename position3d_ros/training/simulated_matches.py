"""Matches as the image encoder would give them, faults included, without running it."""

import numpy as np

from position3d_ros.data.dataset import Phrase
from position3d_ros.training.retelling import Example

# The mean logit of a phrase against a whole, well-seen thing.
_FITS = 2.0
_SAME_NOUN = (1.5, 5.0)  # less than a fit
_SAME_COLOUR = -3.0
_SIMILAR = -2.0
_UNRELATED = -5.5
_SIMILAR_SHARE = 0.12


def simulate_matches(example: Example, phrase: Phrase, rng: np.random.Generator) -> np.ndarray:
    """Logits [S] that the phrase describes each segment."""
    things = example.instances
    level = np.where(rng.random(len(things)) < _SIMILAR_SHARE, _SIMILAR, _UNRELATED)
    if phrase.colour:  # a longer phrase parts things better
        level -= 1.2
        level = np.where([thing.colour == phrase.colour for thing in things], np.maximum(level, _SAME_COLOUR), level)
    clear = _FITS + 0.5 * bool(phrase.colour) + rng.normal(0, 1.0)
    level[list(phrase.resembles)] = clear - rng.uniform(*_SAME_NOUN)
    level[list(phrase.fits)] = clear
    if example.exact:  # a label says nothing of colour
        level[[*phrase.fits, *phrase.resembles]] = _FITS
        return example.purity @ level + rng.normal(1, 0.5) + rng.normal(0, 0.3, len(example.purity))

    level += rng.normal(0, rng.uniform(0.8, 1.9), len(things))
    # A piece of a thing, or a thing among others, is recognised less well.
    shown = (2 * example.coverage).clip(0, 1) ** 0.6 * (1.6 * example.purity).clip(0, 1) ** 0.6
    logits = (_UNRELATED - 2 + shown * (level - _UNRELATED + 2)).max(1)
    return logits + rng.normal(0, 1.2) + rng.normal(0, 0.4 + 1.2 * (1 - shown.max(1)))
