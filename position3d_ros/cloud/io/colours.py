"""This module converts colours of any numeric range to uint8."""

import numpy as np

_SAMPLES = 30_000
_BRIGHTEST_UNIT = 3.0  # floats that run to 1 overshoot in highlights and splats, but few of them by this much
_INTEGER_RANGES = (255, 1023, 4095, 65535)  # sensors of 8, 10 and 12 bits are often stored in 16


def to_bytes(channels: np.ndarray) -> np.ndarray:
    """Channels that run to 1, to 255 or to 65535, as uint8. Most values decide the range, and outliers are clipped."""
    if channels.dtype.itemsize == 1:
        return channels.view(np.uint8)
    with np.errstate(over="ignore", invalid="ignore"):
        values = np.nan_to_num(channels.astype(np.float32), posinf=0)
    lit = values[values > 0]
    usual, top = np.percentile(lit[:: 1 + len(lit) // _SAMPLES], [90, 99]) if len(lit) else (0, 0)
    if channels.dtype.kind == "f" and usual <= _BRIGHTEST_UNIT:
        full = 1
    elif channels.dtype.kind == "f":
        full = 255 if usual <= 255 * _BRIGHTEST_UNIT else 65535
    else:
        full = next((limit for limit in _INTEGER_RANGES if top <= limit), 65535)
    return np.rint(values.clip(0, full) * (255 / full)).astype(np.uint8)
