"""Two clouds that need no download, for the demo, the benchmark and the tests. Both have x ahead and z up."""

from dataclasses import dataclass, field, replace

import numpy as np
from skimage.data import stereo_motorcycle

from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.data.generator.camera import Studio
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
    """A motorcycle in a workshop, from the Middlebury 2014 stereo data sets (Scharstein et al.)."""
    rgb, _, disparity = stereo_motorcycle()
    intrinsics = np.array([[_FOCAL, 0, _CENTRE[0]], [0, _FOCAL, _CENTRE[1]], [0, 0, 1]])
    seen = PointCloud.from_depth(_FOCAL * _BASELINE / (disparity + _CENTRE_SHIFT), intrinsics, rgb)
    axes = look_at(np.array([np.cos(_MOTORCYCLE_PITCH), 0, -np.sin(_MOTORCYCLE_PITCH)]), np.array([0.0, 0, 1]))
    cloud = PointCloud((seen.xyz @ axes).astype(np.float32), rgb)
    sentences = ["the wooden bench", "the bench left of the shelf", "the elephant"]
    return Sample("A real RGB-D view", cloud, np.zeros(3), sentences)


def generated_tabletop(seed: int = 0, width: int = 640, without: str = "") -> Sample:
    """Six plain things on a table. `seed` changes only the sensor's noise; `without` takes one thing away."""
    rng = np.random.default_rng(3)
    table = cuboid([1.0, 1.5, 0.03]).moved([0.65, 0, -0.03])
    bodies = [Body("table", table, Paint(np.array([185.0, 160, 130])), np.zeros(3), np.eye(3), "support", "brown")]
    for name, colour, spot, yaw in _TABLETOP:
        body = replace(
            make_object(rng, name, colour, plain=True), position=np.array([*spot, 0]), rotation=turn("z", yaw)
        )
        bodies += [body] * (f"{colour} {name}" != without)
    eye = np.array([0.0, 0.0, 0.5])
    studio = Studio(bodies, np.array([-0.4, 1.0, 2.0]), 0.55, np.ones(3))
    frame = studio.photograph(np.random.default_rng(seed), eye, np.array([0.62, 0, 0.05]), np.radians(58), width, 0.4)
    cloud = PointCloud((frame.xyz @ frame.axes + eye).astype(np.float32), frame.rgb)
    seen = cloud.valid().reshape(cloud.shape)
    masks = {f"{body.colour} {body.name}": (frame.instance == i) & seen for i, body in enumerate(bodies)}
    return Sample("A generated tabletop", cloud, eye, ["the banana", "the mug left of the bowl", "the scissors"], masks)
