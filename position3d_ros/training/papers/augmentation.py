"""Scenes are augmented as in Position3D and SPFormer. The frame has z up, and x to the viewer's right."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from position3d_ros.data.dataset import Sentence
from position3d_ros.geometry.boxes import yaw_rotation
from position3d_ros.training.papers.recipes import Recipe

_ELASTIC = ((6, 40), (20, 160))  # granularity and magnitude, in voxels
_MAX_NOISE_CELLS = 128  # along an axis; a larger scene repeats the field
# "Right next to the door" names no side, but "on the right next to the door" does.
_SIDE = re.compile(
    r"\b(?P<side>left|right)(?=(most|hand|wards?|side)?\b)"
    r"(?P<adverb>(?= (next|by|beside|in|behind|above|below|under|underneath|beneath|on|over|at|near|after|before|"
    r"up|against|across|between|there|here|inside|outside|opposite)\b))?",
    re.IGNORECASE,
)
_NOUN_FOLLOWS = re.compile(
    r"\b(the|its|their|your|my|our|far|to|on|top|bottom|upper|lower|back|front) $", re.IGNORECASE
)


class Augmented(NamedTuple):
    xyz: np.ndarray
    colours: np.ndarray
    warp: np.ndarray | float  # [N, 3], in voxels; it bends the grid, and leaves the positions
    sentences: list[Sentence]


def augment(
    rng: Generator,
    xyz: np.ndarray,
    colours: np.ndarray,
    sentences: list[Sentence],
    recipe: Recipe,
    voxel_size: float,
    turn: bool,
) -> Augmented:
    """Only a scene without a viewpoint may `turn`: with one, that would make "left" and "behind" untrue."""
    matrix = np.eye(3) + rng.normal(0, recipe.jitter, (3, 3))
    if recipe.flip and rng.random() < 0.5:
        matrix[0] *= -1
        sentences = [mirrored(sentence) for sentence in sentences]
    if turn:
        matrix = matrix @ yaw_rotation(rng.uniform(0, 2 * np.pi))
    xyz = xyz @ matrix.astype(np.float32)
    warp: np.ndarray | float = 0.0
    for granularity, magnitude in _ELASTIC if recipe.elastic else ():
        warp = warp + magnitude * _smooth_noise(rng, (xyz / voxel_size + warp) / (2 * granularity))
    return Augmented(xyz, colours + rng.normal(0, recipe.colour_shift, 3).astype(np.float32), warp, sentences)


def mirrored(sentence: Sentence) -> Sentence:
    """Return the sentence with "left" and "right" swapped, and its phrases moved to match."""
    text, shifts = sentence.text, []

    def swap(found: re.Match) -> str:
        word = found["side"]
        if word.lower() == "right" and found["adverb"] is not None and not _NOUN_FOLLOWS.search(text[: found.start()]):
            return word
        other = "right" if word.lower() == "left" else "left"
        shifts.append((found.end(), len(other) - len(word)))
        return other.upper() if word.isupper() else other.title() if word.istitle() else other

    def moved(position: int) -> int:
        return position + sum(shift for end, shift in shifts if end <= position)

    swapped = _SIDE.sub(swap, text)
    phrases = tuple(replace(phrase, start=moved(phrase.start), end=moved(phrase.end)) for phrase in sentence.phrases)
    return replace(sentence, text=swapped, phrases=phrases)


def _smooth_noise(rng: Generator, places: np.ndarray) -> np.ndarray:
    """Blurred white noise [N, 3] at `places` [N, 3], which are in cells of the noise."""
    places = places - places.min(0)
    noise = rng.standard_normal((3, *np.minimum(places.max(0).astype(int) + 4, _MAX_NOISE_CELLS)), np.float32)
    for _ in range(2):
        noise = ndimage.uniform_filter(noise, (1, 3, 3, 3), mode="wrap")
    return np.column_stack([ndimage.map_coordinates(field, places.T, order=1, mode="grid-wrap") for field in noise])
