"""This module scores a colour against the eleven basic colour terms, such as "red" and "grey"."""

import numpy as np
from skimage.color import rgb2lab

# Several shades for each term, as a camera sees them indoors.
SHADES = {
    "red": [(200, 30, 35), (135, 22, 28), (232, 70, 58)],
    "orange": [(240, 125, 30), (200, 100, 28), (250, 160, 65)],
    "yellow": [(240, 215, 40), (190, 168, 35), (245, 232, 115)],
    "green": [(45, 150, 60), (28, 85, 50), (135, 195, 70), (65, 170, 140)],
    "blue": [(35, 75, 190), (25, 42, 110), (105, 165, 225), (35, 135, 190)],
    "purple": [(125, 50, 165), (78, 38, 105), (175, 65, 185)],
    "pink": [(240, 135, 180), (225, 75, 145)],
    "brown": [(120, 75, 42), (72, 46, 30), (168, 128, 85)],
    "black": [(18, 18, 20), (42, 42, 46)],
    "grey": [(92, 93, 97), (135, 136, 140)],
    "white": [(240, 240, 238), (195, 196, 200), (222, 214, 198)],
}
COLOUR_NAMES = tuple(SHADES)
_LAB = rgb2lab(np.array([shade for shades in SHADES.values() for shade in shades]) / 255)
_TERM = np.repeat(np.eye(len(SHADES)), [len(shades) for shades in SHADES.values()], axis=0)
LIGHTNESS = _LAB[:, 0] @ _TERM / _TERM.sum(0)  # of each term, in CIELAB
# A dull or dim green is still green, long after it has come nearer to grey than to any of its shades.
_SHADE_LAB = np.vstack([_LAB, _LAB * [0.95, 0.55, 0.55], _LAB * [0.72, 0.75, 0.75]])
_SHADE_NAME = np.tile(_TERM.T, 3).astype(np.float32)
_SOFTNESS = 7.0  # CIELAB units
_SLOPES = (_SHADE_LAB / _SOFTNESS**2).astype(np.float32)
_OFFSETS = ((_SHADE_LAB**2).sum(1, keepdims=True) / (-2 * _SOFTNESS**2)).astype(np.float32)


def colour_shares(lab: np.ndarray) -> np.ndarray:
    """How well each term fits each CIELAB colour [N, 3]; [N, 11], with rows that sum to one."""
    # The squared distances to the shades, less each colour's own square, which cancels.
    logits = _SLOPES @ lab.T.astype(np.float32) + _OFFSETS
    weight = _SHADE_NAME @ np.exp((logits - logits.max(0)).clip(-40))  # a denormal would be slow
    return (weight / weight.sum(0)).T.astype(float, order="C")
