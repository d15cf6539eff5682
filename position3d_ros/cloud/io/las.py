"""This module reads LAS and LAZ files."""

from pathlib import Path

import numpy as np

from position3d_ros.cloud.io.colours import to_bytes
from position3d_ros.cloud.io.records import check_declared_count
from position3d_ros.errors import require


def read_las(path: Path, max_points: int) -> tuple[np.ndarray, np.ndarray | None]:
    """The coordinates as doubles, and the colours if the point format has any."""
    require("laspy")
    import laspy

    with laspy.open(path, read_evlrs=False) as file:
        count = file.header.point_count
        check_declared_count(count, max_points)
        points = file.read_points(count)
    if len(points) < count:
        raise ValueError(f"it is truncated: it holds {len(points):,} of {count:,} points")
    xyz = np.column_stack([points.x, points.y, points.z])
    if "red" not in points.point_format.dimension_names:
        return xyz, None
    return xyz, to_bytes(np.column_stack([points.red, points.green, points.blue]))
