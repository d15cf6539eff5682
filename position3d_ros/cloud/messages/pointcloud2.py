"""This module decodes and packs the bytes of a sensor_msgs PointCloud2, or of any object with its attributes."""

from typing import Any

import numpy as np

from position3d_ros.cloud.io.records import colours, coordinates
from position3d_ros.cloud.raw import RawCloud
from position3d_ros.errors import CloudError
from position3d_ros.limits import MAX_POINTS, check_point_count

_DATATYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 8: "f8"}  # PointField's constants
_USED_FIELDS = {"x", "y", "z", "rgb", "rgba", "r", "g", "b", "red", "green", "blue"}


def decode(message: Any, max_points: int = MAX_POINTS, scale: float | None = None) -> RawCloud:
    """The message's points, organised if it has several rows and columns. `scale` is metres per unit."""
    records = view_records(message, max_points)
    xyz = coordinates(records)
    if _has_x_forward(xyz) and "optical" in message.header.frame_id:
        xyz = np.stack([-xyz[..., 1], -xyz[..., 2], xyz[..., 0]], -1)
    return RawCloud(xyz, colours(records)).scaled(scale)


def _has_x_forward(xyz: np.ndarray) -> bool:
    """Gazebo labels such points with the optical frame, in which none can lie behind the camera."""
    sample = xyz.reshape(-1, 3)[:: 1 + xyz.size // 3001]
    x, _, z = sample[np.isfinite(sample).all(1) & sample.any(1)].T
    return bool((x > 0).all() and (z < 0).any())


def view_records(message: Any, max_points: int) -> np.ndarray:
    """The message's buffer as records. It checks the layout, and reads no point."""
    height, width, step = message.height, message.width, message.point_step
    check_point_count(height * width, max_points)
    if height * width == 0:
        raise CloudError(f"the cloud is empty (width {width}, height {height})")
    row_step = _row_step(message)
    records = np.ndarray((height, width), _record_type(message), buffer=message.data, strides=(row_step, step))
    return records.reshape(-1) if min(height, width) == 1 else records


def pack(xyz: np.ndarray, rgb: np.ndarray | None) -> np.ndarray:
    """Records [H, W] of float32 fields, x, y, z and a packed rgb if there is colour, as PCL and RViz expect."""
    names = ["x", "y", "z"] + ([] if rgb is None else ["rgb"])
    packed = np.empty((*xyz.shape[:-1], len(names)), "<f4")
    packed[..., :3] = xyz
    if rgb is not None:
        packed.view(np.uint8)[..., 12:15] = rgb[..., ::-1]
        packed.view(np.uint8)[..., 15] = 0
    return np.atleast_2d(packed.view([(name, "<f4") for name in names])[..., 0])


def _record_type(message: Any) -> np.dtype:
    order = ">" if message.is_bigendian else "<"
    fields = {}
    for field in message.fields:
        if field.name not in _USED_FIELDS:
            continue
        if field.datatype not in _DATATYPES:
            raise CloudError(f"field {field.name!r} has the unknown datatype {field.datatype}")
        dtype = np.dtype(order + _DATATYPES[field.datatype])
        if field.offset + dtype.itemsize > message.point_step:
            raise CloudError(
                f"field {field.name!r} at offset {field.offset} does not fit in point_step {message.point_step}"
            )
        fields[field.name] = (dtype, field.offset)
    formats, offsets = [dtype for dtype, _ in fields.values()], [offset for _, offset in fields.values()]
    return np.dtype({"names": list(fields), "formats": formats, "offsets": offsets, "itemsize": message.point_step})


def _row_step(message: Any) -> int:
    """Filters leave a stale `row_step` behind, so the buffer's length decides."""
    length, height, tight = len(message.data), message.height, message.width * message.point_step
    if tight > 0 and length == tight * height:
        return int(tight)
    if message.row_step > tight > 0 and (height - 1) * message.row_step + tight <= length <= height * message.row_step:
        return int(message.row_step)
    # Undeclared padding only aligns a row. A larger surplus means that the width is wrong.
    if tight > 0 and length % height == 0 and 0 < length // height - tight < 256:
        return int(length // height)
    raise CloudError(
        f"the cloud's data is {'truncated' if length < tight * height else 'of the wrong length'}: {length:,} bytes, "
        f"for height {height}, width {message.width}, point_step {message.point_step} and row_step {message.row_step}"
    )
