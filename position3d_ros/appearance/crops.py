"""A crop is a square picture of one candidate. It is cut from a photograph, or rendered from the points."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image
from pydantic import PositiveFloat, PositiveInt
from scipy import ndimage
from scipy.spatial import KDTree

from position3d_ros.calibration import Probability
from position3d_ros.cloud.rendering import filled
from position3d_ros.encoders.image_encoder import PATCH_SIZE, PATCHES
from position3d_ros.geometry.camera import look_at
from position3d_ros.geometry.neighbours import unit
from position3d_ros.geometry.operators import Operators
from position3d_ros.geometry.splatting import project
from position3d_ros.segmentation.surface import GREY

_SPACING_SAMPLES = 300


@dataclass(frozen=True)
class CropConfig:
    margin: PositiveFloat = 1.35  # a crop's side, over its object's
    # The surroundings fade towards grey, so that a large neighbour does not lend its name. A rendering is coarser,
    # and needs more of its context.
    photograph_fade: Probability = 0.6
    rendered_fade: Probability = 0.3
    # A crop that is under so many pixels wide shows all that it has in so many patches.
    fewer_patches: tuple[tuple[PositiveInt, PositiveInt], ...] = ((100, 10), (140, 12))
    rendered_patches: PositiveInt = PATCHES
    oversampling: PositiveFloat = 2.0  # rendered pixels between neighbouring points
    splat_size: PositiveFloat = 1.0  # in the points' spacings
    keyframe_share: Probability = 0.15  # of a candidate's points, that a keyframe must show
    keyframe_pixels: PositiveInt = 150  # across a candidate; more add little
    keyframe_quality: Probability = 0.7  # of the best keyframe's, for a newer one to be preferred


class Crop(NamedTuple):
    rgb: np.ndarray  # [16 P, 16 P, 3], uint8
    coverage: np.ndarray  # [P, P], the segment's share of each patch


def cut_crop(photograph: Image.Image, indices: np.ndarray, solid: bool, config: CropConfig) -> Crop:
    """Cut around the pixels at flat `indices`. A `solid` segment's holes are missing depth, not other things."""
    rows, columns = np.divmod(indices, photograph.width)
    side = int(max(np.ptp(rows), np.ptp(columns)) * config.margin) + 4
    top, left = (int(rows.min() + rows.max()) - side + 2) // 2, (int(columns.min() + columns.max()) - side + 2) // 2
    square = Image.new("RGB", (side, side), (GREY,) * 3)
    square.paste(photograph, (-left, -top))
    mask = np.zeros((side, side), bool)
    mask[rows - top, columns - left] = True
    return _faded_crop(
        square,
        mask,
        solid,
        config.photograph_fade,
        next((count for most, count in config.fewer_patches if side < most), PATCHES),
    )


def render_crop(
    operators: Operators,
    xyz: np.ndarray,
    rgb: np.ndarray,
    member: np.ndarray,
    up: np.ndarray,
    solid: bool,
    config: CropConfig,
) -> Crop:
    """Render the points under the mask `member` [N], with what is around and behind them, as seen from the origin."""
    own = xyz[member]
    axes = look_at(unit(own).mean(0), up)
    for _ in range(2):  # aim at the middle of its outline
        local = own @ axes.T
        depth = local[:, 2].clip(0.3 * np.linalg.norm(local, axis=1) + 1e-6)
        low, high = (local[:, :2] / depth[:, None]).min(0), (local[:, :2] / depth[:, None]).max(0)
        axes = look_at(np.array([*(low + high) / 2, 1]) @ axes, up)
    distance, spacing = float(np.median(depth)), config.splat_size * point_spacing(own)
    field = float((high - low).max()) * config.margin + 2 * spacing / distance
    side = int(np.clip(config.oversampling * field * distance / spacing, 16, PATCH_SIZE * PATCHES))
    index, projected = project(xyz, axes, side / field, side, side, 0.8 * float(depth.min()))
    values = np.column_stack([rgb[index], member[index]]).astype(np.float32)
    sizes = side, side, side / field * spacing / distance, 3 * spacing + 0.004 * distance
    picture, covered = map(operators.get, operators.splat(operators.put(projected), operators.put(values), *sizes))
    return _faded_crop(
        filled(picture[..., :3], covered, 0.02 * side),
        picture[..., 3] > 0.5,
        solid,
        config.rendered_fade,
        config.rendered_patches,
    )


def point_spacing(xyz: np.ndarray) -> float:
    """The side of the square of surface that falls to each point, as the origin sees it."""
    neighbours = min(9, len(xyz))
    seen = unit(xyz) * np.median(np.linalg.norm(xyz, axis=1))
    tree = KDTree(seen, balanced_tree=False, compact_nodes=False)
    distances = tree.query(seen[:: 1 + len(xyz) // _SPACING_SAMPLES], [neighbours])[0]
    return max(float(np.percentile(distances, 70) * np.sqrt(np.pi / neighbours)), 1e-4)


def _faded_crop(picture: Image.Image, mask: np.ndarray, solid: bool, fade: float, patches: int) -> Crop:
    size = (PATCH_SIZE * patches,) * 2
    shares = Image.fromarray(mask.astype(np.float32)).resize((4 * PATCHES, 4 * PATCHES), Image.Resampling.BOX)
    inside = np.asarray(shares) > 0.2
    inside = (ndimage.binary_fill_holes(inside) if solid else inside).astype(np.float32)
    # The halo keeps the outline, which depth places only roughly.
    halo = ndimage.uniform_filter(ndimage.maximum_filter(inside, 5), 3)
    kept = Image.fromarray((255 * (1 - fade * (1 - halo))).round().astype(np.uint8)).resize(
        size, Image.Resampling.BILINEAR
    )
    faded = Image.composite(
        picture.resize(size, Image.Resampling.BICUBIC, reducing_gap=2), Image.new("RGB", size, (GREY,) * 3), kept
    )
    return Crop(np.asarray(faded), np.asarray(Image.fromarray(inside).resize((patches,) * 2, Image.Resampling.BOX)))
