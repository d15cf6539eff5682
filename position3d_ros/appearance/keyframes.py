"""A fused cloud's candidates are cropped from the keyframes that it was fused from."""

from collections.abc import Sequence

import numpy as np
from PIL import Image
from scipy import ndimage

from position3d_ros.appearance.crops import Crop, CropConfig, cut_crop, point_spacing
from position3d_ros.cloud.frames import PosedFrame
from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.cloud.rendering import whole_picture
from position3d_ros.geometry.visibility import SEEN

_SAMPLES = 400


class Keyframes:
    """`frames` are in order of age, the newest last."""

    def __init__(self, frames: Sequence[PosedFrame], config: CropConfig) -> None:
        self._frames, self._config = frames, config
        self._photographs: dict[int, Image.Image] = {}

    def crop(self, cloud: PointCloud, members: np.ndarray, solid: bool) -> Crop | None:
        """Crop the points at `members`. It is None if no picture shows them as they are now."""
        if not self._frames or cloud.rgb is None:
            return None
        points = cloud.select(members)
        xyz, rgb = points.xyz, points.rgb_or_black()
        sample = slice(None, None, 1 + len(xyz) // _SAMPLES)
        quality = np.array([_quality(frame, xyz[sample], rgb[sample], self._config) for frame in self._frames])
        if not quality.any():
            return None
        number = int(np.flatnonzero(quality >= self._config.keyframe_quality * quality.max())[-1])
        frame, photograph = self._frames[number], self._photograph(number)
        seen, places = frame.project_visible(xyz[frame.visibility_of(xyz, rgb)[0] == SEEN])
        if not len(seen):
            return None
        # The points are sparser than the pixels, so each stands for a square of them.
        local = xyz - frame.pose[:3, 3]
        focal = frame.intrinsics[0, 0] * photograph.width / frame.depth.shape[1]
        side = int(np.clip(focal * point_spacing(local) / np.median(np.linalg.norm(local, axis=1)), 1, 30)) + 1
        mask = np.zeros((photograph.height, photograph.width), bool)
        mask[tuple((places * photograph.size).astype(int).T[::-1])] = True
        return cut_crop(photograph, np.flatnonzero(ndimage.maximum_filter(mask, side)), solid, self._config)

    def _photograph(self, number: int) -> Image.Image:
        if number not in self._photographs:
            self._photographs[number] = whole_picture(self._frames[number].rgb)
        return self._photographs[number]


def _quality(frame: PosedFrame, xyz: np.ndarray, rgb: np.ndarray, config: CropConfig) -> float:
    """It is high for a picture that shows much of the thing, and large."""
    verdicts, pixels = frame.visibility_of(xyz, rgb)
    pixels = pixels[verdicts == SEEN]
    if len(pixels) < config.keyframe_share * len(xyz):
        return 0.0
    across = max(np.ptp(lines) for lines in np.divmod(pixels, frame.depth.shape[1]))
    return len(pixels) * min(across / config.keyframe_pixels, 1) ** 0.5
