"""The vertices of PLY files."""

import io
import re
from typing import BinaryIO

import numpy as np
from trimesh.exchange.ply import load_ply

from position3d_ros.limits import check_point_count

_MAX_HEADER_BYTES = 1 << 16


def read_ply(file: BinaryIO, max_points: int) -> np.ndarray:
    """The vertices as records [N]. ValueError if the file is broken."""
    declared = re.search(rb"^element\s+vertex\s+(\d+)", file.read(_MAX_HEADER_BYTES), re.MULTILINE)
    if declared is None:
        raise ValueError("it has no PLY header with a vertex element")
    count = int(declared[1])
    check_point_count(count, max_points)
    if count == 0:
        raise ValueError("the cloud is empty")
    file.seek(0)
    try:
        loaded = load_ply(io.BytesIO(file.read()), fix_texture=False, skip_materials=True)
        vertices = loaded["metadata"]["_ply_raw"]["vertex"]["data"]
        if isinstance(vertices, dict):  # an ascii file gives columns
            dtype = np.dtype([(name, column.dtype) for name, column in vertices.items()])
            vertices = np.rec.fromarrays([column.ravel() for column in vertices.values()], dtype)
    except Exception as error:  # trimesh has no error type of its own
        raise ValueError(f"it is truncated, or does not match its header ({error})") from error
    if len(vertices) < count or vertices.dtype.hasobject:
        raise ValueError(f"it is truncated: it holds fewer than its {count:,} points")
    return np.asarray(vertices)
