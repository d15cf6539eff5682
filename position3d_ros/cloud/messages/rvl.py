"""This module decodes RVL, the codec of compressedDepth (Wilson, "Fast Lossless Depth Image Compression", 2017)."""

import numpy as np

from position3d_ros.compiled import kernel


def decode_rvl(data: bytes, count: int) -> np.ndarray:
    """The `count` pixels, as flat uint16. ValueError if the data does not hold exactly so many."""
    octets = np.frombuffer(data, "<u4", len(data) // 4).astype(">u4").view(np.uint8)
    pixels = np.zeros(count, np.uint16)
    if not _fill(np.column_stack([octets >> 4, octets & 15]).ravel(), pixels):
        raise ValueError("its RVL data is truncated or damaged")
    return pixels


@kernel("nibbles: N, pixels: P")
def _fill(nibbles: np.ndarray, pixels: np.ndarray) -> bool:
    """A run is a count of zeros, a count of other pixels, and a zigzag-coded difference for each of those.

    Every number comes three bits at a time, the lowest first. A nibble's top bit says that more follow.
    """
    at, number, shift, depth, remaining = 0, 0, 0, 0, 0
    zeros_next = True
    for nibble in nibbles:
        number |= (int(nibble) & 7) << shift
        shift += 3
        if nibble & 8:
            if shift > 32:
                return False
            continue
        if remaining:
            depth += -(number + 1) // 2 if number & 1 else number // 2
            pixels[at] = depth
            at, remaining = at + 1, remaining - 1
        elif zeros_next:
            at, zeros_next = at + number, False
        else:
            remaining, zeros_next = number, True
        if at + remaining > len(pixels):
            return False
        if at == len(pixels):
            return True
        number, shift = 0, 0
    return False
