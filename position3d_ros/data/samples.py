"""The demo, the benchmark and the tests use these two clouds, which need no download. Both have x ahead and z up."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from skimage.data import stereo_motorcycle

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.data.generator.camera import Frame, Renderer
from position3d_ros.data.generator.paint import Paint
from position3d_ros.data.generator.shapes import cuboid, turn
from position3d_ros.data.generator.world import Body, make_object
from position3d_ros.geometry.camera import look_at

# name, colour, position on the table, yaw in degrees
_TABLETOP = [
    ("mug", "red", (0.58, 0.2), 100),
    ("bowl", "blue", (0.6, 0.0), 0),
    ("mug", "white", (0.58, -0.19), -80),
    ("banana", "yellow", (0.42, -0.02), 170),
    ("bottle", "green", (0.8, 0.12), 0),
    ("ball", "orange", (0.8, -0.14), 0),
]
EYE, AIM = (0.0, 0.0, 0.5), (0.62, 0.0, 0.05)
_FLICKER = 0.0025  # m at 1 m, growing with the square of the depth
# The calibration of scikit-image's reduced pictures.
_FOCAL, _CENTRE, _CENTRE_SHIFT, _BASELINE = 994.978, (311.193, 254.877), 31.086, 0.193001
_MOTORCYCLE_PITCH = np.radians(15)


@dataclass(frozen=True, eq=False)
class Sample:
    title: str
    cloud: PointCloud  # organised, with neither up nor viewpoint
    viewpoint: np.ndarray
    sentences: list[str]
    masks: dict[str, np.ndarray] = field(default_factory=dict)  # by "colour name"


def real_view() -> Sample:
    """Return a motorcycle in a workshop, from the Middlebury 2014 stereo data sets (Scharstein et al.)."""
    rgb, _, disparity = stereo_motorcycle()
    intrinsics = np.array([[_FOCAL, 0, _CENTRE[0]], [0, _FOCAL, _CENTRE[1]], [0, 0, 1]])
    seen = PointCloud.from_depth(_FOCAL * _BASELINE / (disparity + _CENTRE_SHIFT), intrinsics, rgb)
    axes = look_at(np.array([np.cos(_MOTORCYCLE_PITCH), 0, -np.sin(_MOTORCYCLE_PITCH)]), np.array([0.0, 0, 1]))
    cloud = PointCloud((seen.xyz @ axes).astype(np.float32), rgb)
    sentences = ["the wooden bench", "the bench left of the shelf", "the elephant"]
    return Sample("A real RGB-D view", cloud, np.zeros(3), sentences)


class Tabletop:
    """Six plain things, keyed by "colour name", stand on a table at z = 0. Change `things` to move or remove them."""

    def __init__(self) -> None:
        rng = np.random.default_rng(3)
        self.things = {
            f"{colour} {name}": replace(
                make_object(rng, name, colour, plain=True), position=np.array([*spot, 0]), rotation=turn("z", yaw)
            )
            for name, colour, spot, yaw in _TABLETOP
        }

    def put(self, name: str, x: float, y: float, like: str | None = None) -> None:
        """Move a thing, or add a twin of the one called `like`."""
        self.things[name] = replace(self.things[like or name], position=np.array([x, y, 0]))

    def photograph(self, eye: ArrayLike = EYE, aim: ArrayLike = AIM, seed: int = 0, width: int = 640) -> Frame:
        """`seed` changes only the sensor's faults. Instance 0 is the table, and the things follow in their order."""
        top = cuboid([1.0, 1.5, 0.03]).moved([0.65, 0, -0.03])
        table = Body("table", top, Paint(np.array([185.0, 160, 130])), np.zeros(3), np.eye(3), "support", "brown")
        renderer = Renderer([table, *self.things.values()], np.array([-0.4, 1.0, 2.0]), 0.55, np.ones(3))
        return renderer.photograph(
            np.random.default_rng(seed), np.array(eye), np.array(aim), np.radians(58), width, 0.4
        )


def generated_tabletop(seed: int = 0, width: int = 640, without: str = "") -> Sample:
    """Render a `Tabletop` in the frame of a robot's base; `without` takes one thing away."""
    table = Tabletop()
    table.things.pop(without, None)
    frame = table.photograph(seed=seed, width=width)
    cloud = PointCloud((frame.xyz @ frame.axes + frame.eye).astype(np.float32), frame.rgb)
    seen = cloud.valid().reshape(cloud.shape)
    masks = {name: (frame.instance == i) & seen for i, name in enumerate(["brown table", *table.things])}
    sentences = ["the banana", "the mug left of the bowl", "the scissors"]
    return Sample("A generated tabletop", cloud, frame.eye, sentences, masks)


def flickering(cloud: PointCloud, rng: np.random.Generator) -> PointCloud:
    """Add a new frame's depth noise, holes and colour noise to an organised cloud in its camera's frame."""
    assert cloud.rgb is not None
    blotches = ndimage.zoom(rng.standard_normal(np.array(cloud.shape) // 8 + 1), 8, order=1)
    error = blotches[: cloud.shape[0], : cloud.shape[1]] + rng.standard_normal(cloud.shape)
    xyz = cloud.xyz * (1 + _FLICKER * cloud.xyz[..., 2] * error)[..., None].astype(np.float32)
    xyz[rng.random(cloud.shape) < 0.02] = np.nan
    return PointCloud(xyz, (cloud.rgb + rng.normal(0, 3, cloud.rgb.shape)).clip(0, 255).astype(np.uint8))
