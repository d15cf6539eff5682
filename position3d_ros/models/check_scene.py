"""A GPU is held against the CPU on this built-in scene."""

import numpy as np

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.geometry.camera import look_at

# They are padded to one shape, and each has one phrase that is no everyday noun. So on a GPU the first runs eagerly,
# the second is captured, and the third is replayed with new inputs. Each means another thing.
SENTENCES = ("the orange ball", "the blue box", "the green can left of the ball")

_EYE, _UP = np.array([0.0, -0.4, 0.4]), np.array([0.0, 0.0, 1.0])
_HEIGHT, _WIDTH, _FOCAL = 120, 160, 200  # pixels
_COLOURS = np.array([[190, 170, 140], [250, 130, 20], [30, 60, 200], [30, 160, 60]])  # in the order of `_distances`
_LIGHT = np.array([-0.36, -0.48, 0.8])
_NOISE = 0.0003  # m; on a perfect grid, rounding alone would choose among equally near neighbours


def check_cloud() -> PointCloud:
    """A camera's view of a ball, a box and a can on a table, by sphere tracing."""
    rows, columns = np.mgrid[:_HEIGHT, :_WIDTH]
    pixels = np.dstack([columns - _WIDTH / 2, rows - _HEIGHT / 2, np.full(rows.shape, _FOCAL)])
    rays = pixels / np.linalg.norm(pixels, axis=-1, keepdims=True) @ look_at(-_EYE, _UP)
    xyz = np.zeros_like(rays) + _EYE
    for _ in range(40):
        xyz += rays * _distances(xyz).min(0)[..., None]
    distances = _distances(xyz)
    lit = (_distances(xyz + 1e-4 * _LIGHT).min(0) - distances.min(0)) / 1e-4
    rgb = _COLOURS[distances.argmin(0)] * (0.45 + 0.55 * lit.clip(0, 1))[..., None]
    xyz += rays * np.random.default_rng(0).normal(0, _NOISE, (*rows.shape, 1))
    return PointCloud(xyz.astype(np.float32), rgb.astype(np.uint8), up=_UP, viewpoint=_EYE)


def _distances(xyz: np.ndarray) -> np.ndarray:
    """From points [..., 3] to the table, the ball, the box and the can: [4, ...], in metres, or a lower bound."""
    x, y, z = np.moveaxis(xyz, -1, 0)
    ball = np.sqrt(x**2 + (y + 0.06) ** 2 + (z - 0.04) ** 2) - 0.04
    box = np.maximum.reduce([abs(x - 0.12) - 0.04, abs(y - 0.03) - 0.04, z - 0.07])
    can = np.maximum(np.hypot(x + 0.12, y - 0.02) - 0.033, z - 0.11)
    return np.stack([z, ball, box, can])
