"""NumPy records with named fields: reading them, and taking coordinates and colours from them."""

import warnings
from collections.abc import Iterator
from itertools import islice
from typing import BinaryIO

import numpy as np

from position3d_ros.errors import CloudError
from position3d_ros.limits import check_point_count

_MAX_HEADER_LINES = 2000
_MAX_LINE_BYTES = 1 << 14
_CHANNEL_NAMES = (("r", "g", "b"), ("red", "green", "blue"), ("diffuse_red", "diffuse_green", "diffuse_blue"))


def header_lines(file: BinaryIO) -> Iterator[list[str]]:
    """The words of each line, for as long as a header can be."""
    for _ in range(_MAX_HEADER_LINES):
        yield file.readline(_MAX_LINE_BYTES).decode("utf-8-sig", "replace").split()


def check_declared_count(count: int, max_points: int) -> None:
    check_point_count(count, max_points)
    if count <= 0:
        raise ValueError("the cloud is empty")


def read_records(file: BinaryIO, dtype: np.dtype, count: int, max_points: int, text: bool) -> np.ndarray:
    """The next `count` records, as lines of text or as bytes. ValueError if there are fewer."""
    check_declared_count(count, max_points)
    if text:
        # Scripts often print a colour as 255.0, so every number is read as a double first.
        doubles = np.dtype([(name, "f8", dtype[name].shape) for name in dtype.names or ()])
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about a file without rows, which is reported below
            try:
                rows = islice(filter(bytes.strip, file), count)
                records = np.loadtxt(rows, doubles, ndmin=1, encoding="latin-1").astype(dtype)
            except ValueError as error:
                raise ValueError(
                    f"it is truncated, or does not match its header: {str(error).split(';')[0]}"
                ) from error
    else:
        start = file.tell()
        available = (file.seek(0, 2) - start) // max(dtype.itemsize, 1)
        file.seek(start)
        records = np.frombuffer(file.read(min(count, available) * dtype.itemsize), dtype)
    if len(records) < count:
        raise ValueError(f"it is truncated: it holds {len(records):,} of {count:,} points")
    return records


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
