"""This module tests points from another time against an RGB-D frame: each is visible, occluded, changed or gone."""

import numpy as np

from position3d_ros.compiled import kernel, subroutine

OUTSIDE = 0  # of the picture
HIDDEN = 1  # behind what it shows, or where it has no depth and the same colour
SEEN = 2
BESIDE = 3  # just off the edge of a surface
RECOLOURED = 4  # a surface is there, of another colour
BLANK = 5  # it has no depth there, and no such colour
GONE = 6  # it shows what lies behind

COLOUR_TOLERANCE = 30  # of 255, in any channel
_NEAREST = 0.05  # m
_SLACK, _SLACK_GROWTH = 0.006, 0.006  # m, and per square metre of depth, as a depth sensor's error grows
_WINDOW = 1 / 300  # of the picture's width; edges move by this much from frame to frame


@subroutine(inline="always")
def depth_tolerance(depth: float) -> float:
    return _SLACK + _SLACK_GROWTH * depth * depth


@kernel("xyz: N 3, rgb: N 3, projection: 3 4, depth: H W, picture: H W 3")
def visibility_of(
    xyz: np.ndarray, rgb: np.ndarray, projection: np.ndarray, depth: np.ndarray, picture: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each point's label [N] and flat pixel [N]. `projection` is 3x4. Pure black stands for no colour."""
    height, width = depth.shape
    reach, p = max(1, round(_WINDOW * width)), projection
    verdicts, pixels = np.full(len(xyz), OUTSIDE, np.uint8), np.zeros(len(xyz), np.int64)
    for i in range(len(xyz)):
        x, y, z = xyz[i, 0], xyz[i, 1], xyz[i, 2]
        own = p[2, 0] * x + p[2, 1] * y + p[2, 2] * z + p[2, 3]
        if not own > _NEAREST:
            continue
        across = (p[0, 0] * x + p[0, 1] * y + p[0, 2] * z + p[0, 3]) / own + 0.5
        down = (p[1, 0] * x + p[1, 1] * y + p[1, 2] * z + p[1, 3]) / own + 0.5
        if not (0 <= across < width and 0 <= down < height):
            continue
        row, column = int(down), int(across)
        pixels[i] = row * width + column
        measured, slack = depth[row, column], depth_tolerance(own)
        top, bottom = max(row - reach, 0), min(row + reach + 1, height)
        left, right = max(column - reach, 0), min(column + reach + 1, width)
        if not measured > 0:
            lit = picture[row, column, 0] or picture[row, column, 1] or picture[row, column, 2]
            verdicts[i] = HIDDEN if lit and has_colour(picture, row, row + 1, column, column + 1, rgb[i]) else BLANK
        elif own > measured + 2 * slack:  # the wider margin keeps a second skin from growing under a surface
            verdicts[i] = HIDDEN
        elif own < measured - slack:
            verdicts[i] = GONE
            for r in range(top, bottom):
                for c in range(left, right):
                    if 0 < depth[r, c] < own + slack:
                        verdicts[i] = BESIDE
        elif has_colour(picture, row, row + 1, column, column + 1, rgb[i]):
            verdicts[i] = SEEN
        else:
            verdicts[i] = SEEN if has_colour(picture, top, bottom, left, right, rgb[i]) else RECOLOURED
    return verdicts, pixels


@subroutine(inline="always")
def has_colour(picture: np.ndarray, top: int, bottom: int, left: int, right: int, colour: np.ndarray) -> bool:
    """Whether each channel of `colour` lies within the range of a window's, or near it."""
    for channel in range(3):
        low, high = 255, 0
        for row in range(top, bottom):
            for column in range(left, right):
                value = int(picture[row, column, channel])
                low, high = min(low, value), max(high, value)
        if not low - COLOUR_TOLERANCE <= colour[channel] <= high + COLOUR_TOLERANCE:
            return False
    return True
