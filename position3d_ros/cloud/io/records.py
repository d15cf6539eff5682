"""This module reads points into NumPy's structured arrays, and extracts coordinates and colours from their fields."""

import warnings
from collections.abc import Iterator
from itertools import islice
from typing import BinaryIO

import numpy as np

from position3d_ros.cloud.io.colours import to_bytes
from position3d_ros.errors import CloudError
from position3d_ros.limits import check_point_count

_MAX_HEADER_LINES = 2000
_MAX_LINE_BYTES = 1 << 14
_CHANNEL_NAMES = (
    ("r", "g", "b"),
    ("rf", "gf", "bf"),
    ("red", "green", "blue"),
    ("diffuse_red", "diffuse_green", "diffuse_blue"),
)
_PACKED_NAMES = ("rgb", "rgba")
_FEW_COLOURS = 16
_SPLAT_NAMES = ("f_dc_0", "f_dc_1", "f_dc_2")
_HARMONIC = 0.5 / np.sqrt(np.pi)  # the spherical harmonic of degree 0
_LEAST_OPACITY = -3.0  # as a logit, so 5%; fainter splats float in the air and are no surface
_SINGLE_REACH = 1000.0  # float32 holds coordinates up to this to a tenth of a thousandth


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
                # Spaces part the numbers, so a comma can only be a locale's decimal point.
                rows = (line.replace(b",", b".") for line in islice(filter(bytes.strip, file), count))
                records = _narrowed(np.loadtxt(rows, doubles, ndmin=1, encoding="latin-1"), dtype)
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


def _narrowed(records: np.ndarray, declared: np.dtype) -> np.ndarray:
    """Doubles in their declared types, except where the text holds more digits than those would keep."""

    def kind(name: str) -> np.dtype:
        far = name in ("x", "y", "z") and (np.abs(records[name]) > _SINGLE_REACH).any()
        return records.dtype[name] if far or name in _PACKED_NAMES else declared[name]

    return records.astype([(name, kind(name)) for name in declared.names or ()])


def coordinates(records: np.ndarray) -> np.ndarray:
    """The x, y and z fields as [..., 3], in the machine's byte order."""
    names = records.dtype.names or ()
    if not {"x", "y", "z"} <= set(names):
        raise CloudError(f"the cloud needs fields x, y and z, but has: {', '.join(names)[:200] or 'none'}")
    xyz = _stacked(records, ("x", "y", "z"))
    if {"opacity", *_SPLAT_NAMES} <= set(names):
        return np.where(records["opacity"][..., None] < _LEAST_OPACITY, np.nan, xyz)
    return xyz


def colours(records: np.ndarray) -> np.ndarray | None:
    """The colours as uint8 [..., 3], from splats, a packed field or separate ones; None if there are none."""
    names = set(records.dtype.names or ())
    if names >= set(_SPLAT_NAMES):
        return to_bytes((0.5 + _HARMONIC * _stacked(records, _SPLAT_NAMES)).clip(0, 1))
    for name in _PACKED_NAMES:
        if name in names:
            if records.dtype[name].itemsize < 4:
                raise CloudError(f"the packed colour field {name!r} must have 4 bytes, not {records[name].itemsize}")
            bits = _packed_bits(records[name])
            return np.stack([(bits >> shift).astype(np.uint8) for shift in (16, 8, 0)], axis=-1)
    for channels in _CHANNEL_NAMES:
        if names >= set(channels):
            return to_bytes(_stacked(records, channels))
    return None


def _stacked(records: np.ndarray, names: tuple[str, ...]) -> np.ndarray:
    return np.stack([records[name] for name in names], axis=-1)


def _packed_bits(packed: np.ndarray) -> np.ndarray:
    """The integers 0xAARRGGBB. PCL keeps their bits in a float, but many writers convert the number instead."""
    if packed.dtype.kind != "f":
        return packed
    with np.errstate(all="ignore"):
        # A float's bits may spell NaN, which a cast would destroy.
        single = packed if packed.dtype.itemsize == 4 else packed.astype(np.float32)
        bits = single.view(single.dtype.byteorder + "u4")
        # The middle row settles it for nearly every live cloud.
        if not (_are_integers(packed[len(packed) // 2 :][:1]) and _are_integers(packed) and (abs(packed) > 0).any()):
            return bits
        # The bits of a few colours with one alpha can spell whole numbers by chance, as in PCL's own example file.
        if (
            np.ptp(bits >> 24) == 0
            and packed.min() > 0
            and packed.max() < 2**24
            and len(np.unique(bits)) < _FEW_COLOURS
        ):
            return bits
        return np.nan_to_num(packed).astype(np.int64).clip(max=2**32 - 1)


def _are_integers(values: np.ndarray) -> bool:
    """Whether floats are whole numbers of 32 bits. As bits, a colour is a tiny fraction, a huge number or NaN."""
    known = values[~np.isnan(values)]
    return bool(((known == np.rint(known)) & (known >= -(2**31)) & (known <= 2**32)).all())
