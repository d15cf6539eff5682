"""Views of a fused cloud's segments, cut from the pictures that it was fused from."""

from collections.abc import Sequence

import numpy as np
from PIL import Image
from scipy import ndimage

from position3d_ros.appearance.crops import Crop, cut_crop, filled, point_spacing
from position3d_ros.cloud.frames import PosedFrame
from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.geometry.visibility import SEEN

_SAMPLES = 400
_LEAST_SHARE = 0.15  # of a segment's points, that a picture must show
_SHARP = 150  # pixels across a thing; more add little
_GOOD_ENOUGH = 0.7  # of the best picture's worth, for a newer one to be preferred


class Keyframes:
    """`frames` are in order of age, the newest last."""

    def __init__(self, frames: Sequence[PosedFrame]) -> None:
        self._frames = frames
        self._photographs: dict[int, Image.Image] = {}

    def view(self, cloud: PointCloud, members: np.ndarray, solid: bool) -> Crop | None:
        """Of the points at `members`. None if no picture shows them, in the place and colours that they have now."""
        if not self._frames or cloud.rgb is None:
            return None
        points = cloud.select(members)
        xyz, rgb = points.xyz, points.rgb_or_black()
        sample = slice(None, None, 1 + len(xyz) // _SAMPLES)
        worth = np.array([_worth(frame, xyz[sample], rgb[sample]) for frame in self._frames])
        if not worth.any():
            return None
        number = int(np.flatnonzero(worth >= _GOOD_ENOUGH * worth.max())[-1])
        frame, photograph = self._frames[number], self._photograph(number)
        seen, places = frame.sightings(xyz[frame.visibility_of(xyz, rgb)[0] == SEEN])
        if not len(seen):
            return None
        # The points are sparser than the pixels, so each stands for a square of them.
        local = xyz - frame.pose[:3, 3]
        focal = frame.intrinsics[0, 0] * photograph.width / frame.depth.shape[1]
        side = int(np.clip(focal * point_spacing(local) / np.median(np.linalg.norm(local, axis=1)), 1, 30)) + 1
        mask = np.zeros((photograph.height, photograph.width), bool)
        mask[tuple((places * photograph.size).astype(int).T[::-1])] = True
        return cut_crop(photograph, np.flatnonzero(ndimage.maximum_filter(mask, side)), solid)

    def _photograph(self, number: int) -> Image.Image:
        if number not in self._photographs:
            rgb = self._frames[number].rgb
            covered = rgb.max(-1) > 0  # a picture that was made from a cloud is black where that had no point
            whole = covered.mean() > 0.99
            self._photographs[number] = Image.fromarray(rgb) if whole else filled(rgb, covered, 0.003 * rgb.shape[1])
        return self._photographs[number]


def _worth(frame: PosedFrame, xyz: np.ndarray, rgb: np.ndarray) -> float:
    """High for a picture that shows much of the thing, and large."""
    verdicts, pixels = frame.visibility_of(xyz, rgb)
    pixels = pixels[verdicts == SEEN]
    if len(pixels) < _LEAST_SHARE * len(xyz):
        return 0.0
    across = max(np.ptp(lines) for lines in np.divmod(pixels, frame.depth.shape[1]))
    return len(pixels) * min(across / _SHARP, 1) ** 0.5
