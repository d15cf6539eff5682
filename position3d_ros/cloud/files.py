"""Cloud files."""

from pathlib import Path

import numpy as np

from position3d_ros.cloud.pcd import read_pcd
from position3d_ros.cloud.ply import read_ply
from position3d_ros.cloud.records import colours, coordinates
from position3d_ros.errors import CloudError, first_line


def read_cloud(path: Path, max_points: int) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
    """A file's coordinates, its colours if any, and its viewpoint if any."""
    suffix = path.suffix.lower()
    try:
        with path.open("rb") as file:
            if suffix == ".pcd":
                records, viewpoint = read_pcd(file, max_points)
            elif suffix == ".ply":
                records, viewpoint = read_ply(file, max_points), None
            else:
                raise ValueError("only .pcd and .ply files are supported")
        return coordinates(records), colours(records), viewpoint
    except OSError as error:
        raise CloudError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, TypeError, RuntimeError) as error:
        raise CloudError(f"cannot read {path}: {first_line(error)}") from error
