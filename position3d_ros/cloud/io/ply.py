"""This module reads and writes the vertices of PLY files. It skips faces, so no flaw in them spoils the points."""

from itertools import takewhile
from typing import BinaryIO

import numpy as np

from position3d_ros.cloud.io.records import header_lines, read_records

_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_TEXTURE = ["comment", "texturefile"]
_OLD_TYPE_NAMES = {
    "char": "i1",
    "uchar": "u1",
    "short": "i2",
    "ushort": "u2",
    "int": "i4",
    "uint": "u4",
    "float": "f4",
    "double": "f8",
}
_TYPES = _OLD_TYPE_NAMES | {np.dtype(code).name: code for code in (*_OLD_TYPE_NAMES.values(), "i8", "u8")}


def read_ply(file: BinaryIO, max_points: int) -> np.ndarray:
    """The vertices as records [N]. ValueError if the file is broken."""
    encoding, elements = _read_header(file)
    if encoding not in _BYTE_ORDERS or "vertex" not in elements:
        raise ValueError("it has no PLY header with a format and a vertex element")
    for element, (count, properties) in elements.items():
        if count == 0 and element != "vertex":
            continue
        unknown = [" ".join(words) for words in properties if len(words) != 2 or words[0] not in _TYPES]
        if unknown:
            raise ValueError(f"its {element} property {unknown[0]!r} is not a plain number")
        dtype = np.dtype([(name.lower(), _BYTE_ORDERS[encoding] + _TYPES[kind]) for kind, name in properties])
        records = read_records(file, dtype, count, max_points, text=encoding == "ascii")
        if element == "vertex":
            break
    return records


def texture_names(file: BinaryIO) -> list[str]:
    """The pictures that the header names as the mesh's textures."""
    header = takewhile(lambda words: words != ["end_header"], header_lines(file))
    return [" ".join(words[2:]) for words in header if [word.lower() for word in words[:2]] == _TEXTURE]


def _read_header(file: BinaryIO) -> tuple[str, dict[str, tuple[int, list[list[str]]]]]:
    """The encoding, and each element's count and properties."""
    encoding, elements = "", {}
    properties: list[list[str]] = []
    for words in header_lines(file):
        match words:
            case ["format", encoding, _]:
                pass
            case ["element", name, count]:
                properties = []
                elements[name] = (int(count), properties)
            case ["property", *declaration]:
                properties.append(declaration)
            case ["end_header"]:
                return encoding, elements
    return "", {}


def write_ply(file: BinaryIO, xyz: np.ndarray, rgb: np.ndarray | None) -> None:
    """Save points [N, 3] as binary PLY, in their own precision."""
    properties = [("double" if xyz.dtype == np.float64 else "float", axis) for axis in "xyz"]
    columns = list(xyz.T)
    if rgb is not None:
        properties += [("uchar", channel) for channel in ("red", "green", "blue")]
        columns += list(rgb.T)
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(xyz)}"]
    header += [f"property {kind} {name}" for kind, name in properties]
    file.write("\n".join([*header, "end_header\n"]).encode())
    file.write(
        np.rec.fromarrays(columns, np.dtype([(name, "<" + _TYPES[kind]) for kind, name in properties])).tobytes()
    )
