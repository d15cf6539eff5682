"""Posed RGB-D frames of a cloud's scene."""

from dataclasses import dataclass

import numpy as np

from position3d_ros.errors import CloudError

_DEPTH_TOLERANCE = 0.04  # m; a point this near the measured depth is the one that the pixel shows


@dataclass(frozen=True, eq=False)
class PosedFrame:
    rgb: np.ndarray  # [H, W, 3], uint8
    depth: np.ndarray  # [h, w], metres; 0 or NaN for none
    intrinsics: np.ndarray  # [3, 3], of the depth image
    pose: np.ndarray  # [4, 4], from the camera's optical frame to the cloud's
    colour_intrinsics: np.ndarray | None = None  # [3, 3]; by default the picture shows what the depth image does

    def __post_init__(self) -> None:
        if self.rgb.ndim != 3 or self.rgb.shape[2] != 3 or self.rgb.dtype != np.uint8:
            raise CloudError(f"a frame's rgb must be uint8 of shape [H, W, 3], not {self.rgb.dtype} {self.rgb.shape}")
        if self.depth.ndim != 2 or self.depth.dtype.kind != "f":
            raise CloudError(
                f"a frame's depth must be floats [H, W] in metres, not {self.depth.dtype} {self.depth.shape}"
            )
        for name, size in (("intrinsics", 3), ("pose", 4), ("colour_intrinsics", 3)):
            matrix = getattr(self, name)
            if matrix is not None and (np.shape(matrix) != (size, size) or not np.isfinite(matrix).all()):
                raise CloudError(f"a frame's {name} must be a finite {size}x{size} matrix")

    def sightings(self, xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of the points [N, 3] the picture shows, and where: across and down [K, 2], each from 0 to 1."""
        local = (xyz - self.pose[:3, 3]) @ self.pose[:3, :3]
        ahead = np.flatnonzero(local[:, 2] > 0)
        rays, depth_size = local[ahead] / local[ahead, 2:], np.array(self.depth.shape[::-1])
        in_depth = in_picture = (rays @ self.intrinsics[:2].T + 0.5) / depth_size
        if self.colour_intrinsics is not None:
            in_picture = (rays @ self.colour_intrinsics[:2].T + 0.5) / self.rgb.shape[1::-1]
        inside = np.flatnonzero((np.abs(np.hstack([in_depth, in_picture]) - 0.5) < 0.5).all(1))
        columns, rows = (in_depth[inside] * depth_size).astype(int).T
        measured = self.depth[rows, columns]
        seen = inside[(measured > 0) & (np.abs(measured - local[ahead[inside], 2]) < _DEPTH_TOLERANCE)]
        return ahead[seen], in_picture[seen]
