"""These matches imitate the image encoder's and the room network's, faults included, without running either."""

from typing import NamedTuple

import numpy as np

from position3d_ros.data.dataset import Phrase
from position3d_ros.training.open.augmentation import AugmentedScene


class _ErrorProfile(NamedTuple):
    """The mean logits of a phrase against a whole, well-seen thing, and how often the source errs."""

    fits: float
    same_noun: tuple[float, float]  # so much less than a fit
    same_colour: float
    similar: float
    unrelated: float
    similar_share: float
    missed_share: float  # of things that fit, and are not recognised
    noise: tuple[float, float]


_CROPS = _ErrorProfile(2.0, (1.5, 5.0), -3.0, -2.0, -5.5, 0.12, 0.05, (0.8, 1.9))
_ROOMS = _ErrorProfile(1.5, (0.0, 2.5), -5.0, -1.8, -5.5, 0.05, 0.22, (1.2, 2.2))


def simulate_matches(augmented: AugmentedScene, phrases: list[Phrase], rng: np.random.Generator) -> np.ndarray:
    """Logits [P, S] that each phrase describes each segment."""
    source, things = _ROOMS if augmented.layout.room else _CROPS, augmented.instances
    shape, each = (len(phrases), len(things)), (len(phrases), 1)
    # Things of one name look somewhat alike, and those of one colour too are often twins.
    names = np.unique([thing.name for thing in things], return_inverse=True)[1]
    looks = np.unique([f"{thing.name} {thing.colour}" for thing in things], return_inverse=True)[1]
    level = np.where(rng.random(shape)[:, names] < source.similar_share, source.similar, source.unrelated)
    colours = np.array([thing.colour for thing in things])
    for row, phrase in zip(level, phrases, strict=True):
        if phrase.colour:  # a longer phrase parts things better
            row[:] = np.where(colours == phrase.colour, np.maximum(row - 1.2, source.same_colour), row - 1.2)
        clear = source.fits + 0.5 * bool(phrase.colour) + rng.normal(0, 1.0)
        row[list(phrase.resembles)] = clear - rng.uniform(*source.same_noun)
        row[list(phrase.fits)] = clear
    level = np.where(rng.random(shape) < source.missed_share, np.minimum(level, rng.normal(-3, 1, shape)), level)
    level += rng.uniform(*source.noise, each) * (0.7 * rng.normal(size=shape)[:, looks] + 0.7 * rng.normal(size=shape))

    # A piece of a thing, or a thing among others, is recognised less well.
    shown = (2 * augmented.coverage).clip(0, 1) ** 0.6 * (1.6 * augmented.purity).clip(0, 1) ** 0.6
    owners = np.argsort(-shown, axis=1)[:, :3]
    shown = np.take_along_axis(shown, owners, 1)
    logits = (source.unrelated - 2 + shown * (level[:, owners] - source.unrelated + 2)).max(2)
    return (
        logits
        + rng.normal(0, 1.2, each)
        + rng.normal(size=logits.shape) * (0.4 + (1.2 + augmented.layout.room) * (1 - shown[:, 0]))
    )
