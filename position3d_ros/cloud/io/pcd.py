"""This module reads PCL's PCD format: ascii, binary and binary_compressed, versions 0.5 to 0.7."""

import struct
from typing import BinaryIO

import imagecodecs
import numpy as np

from position3d_ros.cloud.io.records import check_declared_count, header_lines, read_records

_MAX_POINT_BYTES = 1 << 16
_MAX_LZF_RATIO = 100  # the format cannot compress by more


def read_pcd(file: BinaryIO, max_points: int) -> tuple[np.ndarray, np.ndarray | None]:
    """The records, [H, W] or [N], and the sensor's position if the file gives one. ValueError if it is broken."""
    header = _read_header(file)
    width = int(header.get("WIDTH", header.get("POINTS", ["0"]))[0])
    height = int(header.get("HEIGHT", ["1"])[0])
    count = int(header.get("POINTS", [width * height])[0])
    dtype, encoding = _record_type(header), header["DATA"][0].lower()
    if encoding in ("ascii", "binary"):
        records = read_records(file, dtype, count, max_points, text=encoding == "ascii")
    elif encoding == "binary_compressed":
        check_declared_count(count, max_points)
        records = _decompress(file.read(), dtype, count)
    else:
        raise ValueError(f"unknown DATA encoding {encoding!r}")
    if min(height, width) > 1 and height * width == count:
        records = records.reshape(height, width)
    # Most tools write the origin whatever the truth, so only another position says anything.
    position = np.array([word.replace(",", ".") for word in header.get("VIEWPOINT", [])[:3]], float)
    return records, position if position.any() else None


def _read_header(file: BinaryIO) -> dict[str, list[str]]:
    header = {}
    for words in header_lines(file):
        if len(words) > 1:
            header[words[0].upper()] = words[1:]
        if "DATA" in header:
            break
    missing = [key for key in ("FIELDS", "SIZE", "TYPE", "DATA") if key not in header]
    if missing:
        raise ValueError(f"its PCD header lacks {', '.join(missing)}")
    return header


def _record_type(header: dict[str, list[str]]) -> np.dtype:
    counts = header.get("COUNT", ["1"] * len(header["FIELDS"]))
    if not len(header["FIELDS"]) == len(header["SIZE"]) == len(header["TYPE"]) == len(counts):
        raise ValueError("its FIELDS, SIZE, TYPE and COUNT differ in length")
    fields = []
    for i, (name, size, kind, count) in enumerate(
        zip(header["FIELDS"], header["SIZE"], header["TYPE"], counts, strict=True)
    ):
        if kind.upper() not in ("F", "I", "U") or size not in ("1", "2", "4", "8"):
            raise ValueError(f"field {name!r} has the unknown TYPE {kind} or SIZE {size}")
        # Padding is named "_" each time, and only single values can be coordinates or colours.
        name = name.lower() if name != "_" and count == "1" else f"_{i}"
        fields.append((name, f"<{kind.lower()}{size}", () if count == "1" else (int(count),)))
    dtype = np.dtype(fields)
    if not 0 < dtype.itemsize <= _MAX_POINT_BYTES:
        raise ValueError(f"its points have {dtype.itemsize:,} bytes each")
    return dtype


def _decompress(data: bytes, dtype: np.dtype, count: int) -> np.ndarray:
    packed, size = struct.unpack("<II", data[:8].ljust(8, b"\xff"))
    if len(data) < 8 + packed:
        raise ValueError(f"it is truncated: its compressed data ends after {len(data):,} bytes")
    if size != count * dtype.itemsize or size > packed * _MAX_LZF_RATIO:
        raise ValueError(f"its compressed data claims {size:,} bytes, for {count:,} points of {dtype.itemsize}")
    columns = imagecodecs.lzf_decode(data[8 : 8 + packed], out=size)
    records = np.empty(count, dtype)
    for name, (field, offset, *_) in (dtype.fields or {}).items():  # stored field by field
        records[name] = np.frombuffer(columns, field, count, offset * count)
    return records
