"""This module reads the wide vocabulary that a listing takes its labels from."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

LABELS_FILE = Path(__file__).with_name("labels.txt")
EMBEDDED_LABELS_FILE = Path(__file__).parents[1] / "weights" / "siglip2" / "labels.safetensors"


class Vocabulary(NamedTuple):
    nouns: list[str]
    lengths: np.ndarray  # [V, 2], m: the least and the greatest that such a thing usually has


@cache
def vocabulary() -> Vocabulary:
    lengths: dict[str, tuple[float, ...]] = {}
    _, *paragraphs = LABELS_FILE.read_text().strip().split("\n\n")
    for paragraph in paragraphs:
        limits, *lines = paragraph.splitlines()
        lengths |= dict.fromkeys(", ".join(lines).split(", "), tuple(map(float, limits.split())))
    return Vocabulary(list(lengths), np.array(list(lengths.values())))
