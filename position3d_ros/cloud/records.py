"""From NumPy records with named fields to coordinates and colours. Every format ends here."""

import numpy as np

from position3d_ros.errors import CloudError

_CHANNEL_NAMES = (("r", "g", "b"), ("red", "green", "blue"), ("diffuse_red", "diffuse_green", "diffuse_blue"))


def coordinates(records: np.ndarray) -> np.ndarray:
    """The x, y and z fields as [..., 3], in the machine's byte order."""
    names = records.dtype.names or ()
    if not {"x", "y", "z"} <= set(names):
        raise CloudError(f"the cloud needs fields x, y and z, but has: {', '.join(names)[:200] or 'none'}")
    return np.stack([records[axis] for axis in "xyz"], axis=-1)


def colours(records: np.ndarray) -> np.ndarray | None:
    """The colours as uint8 [..., 3], from a packed field or from separate ones; None if there are none."""
    names = set(records.dtype.names or ())
    for name in ("rgb", "rgba"):
        if name in names:
            packed = records[name]
            if packed.dtype.itemsize != 4:
                raise CloudError(f"the packed colour field {name!r} must have 4 bytes, not {packed.dtype.itemsize}")
            # A float's bits may spell NaN, which a cast would destroy.
            bits = packed.view(packed.dtype.byteorder + "u4")
            return np.stack([(bits >> shift).astype(np.uint8) for shift in (16, 8, 0)], axis=-1)
    for channels in _CHANNEL_NAMES:
        if names >= set(channels):
            return _to_bytes(np.stack([records[channel] for channel in channels], axis=-1))
    return None


def _to_bytes(rgb: np.ndarray) -> np.ndarray:
    """Separate channels run to 1 (floats), to 255 or to 65535."""
    if rgb.dtype == np.uint8:
        return rgb
    values = np.nan_to_num(rgb.astype(np.float32), posinf=0)
    top = values.max(initial=0)
    full = 1 if rgb.dtype.kind == "f" and top <= 1.001 else 255 if top <= 255 else 65535
    return np.rint(values.clip(0, full) * (255 / full)).astype(np.uint8)
