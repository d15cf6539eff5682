"""This module fits and transforms upright oriented bounding boxes."""

from dataclasses import dataclass
from itertools import product

import numpy as np

_YAWS = np.radians(np.arange(0, 90, 2.0))
_TURNS = np.column_stack([np.cos([*_YAWS, *_YAWS + np.pi / 2]), np.sin([*_YAWS, *_YAWS + np.pi / 2])])
_MAX_POINTS = 2000


@dataclass(frozen=True, eq=False)
class Box:
    """A box whose z axis is up and whose x axis runs along its longer side."""

    center: np.ndarray  # [3]
    size: np.ndarray  # [3], along its own axes
    rotation: np.ndarray  # [3, 3]; the columns are its axes
    support: float | None = None  # the height of what it rests on, from its centre; None if nothing is seen under it

    def corners(self) -> np.ndarray:
        """The corners [8, 3]. Two share an edge when their indices differ in one bit."""
        return self.center + (np.array(list(product((-0.5, 0.5), repeat=3))) * self.size) @ self.rotation.T

    def transformed(self, rotation: np.ndarray, translation: np.ndarray) -> "Box":
        """The same box after x -> rotation @ x + translation."""
        return Box(rotation @ self.center + translation, self.size, rotation @ self.rotation, self.support)

    def moved(self, pose: np.ndarray) -> "Box":
        return self.transformed(pose[:3, :3], pose[:3, 3])

    def support_plane(self) -> np.ndarray | None:
        """The plane (a, b, c, d) that the box stands on, with ax + by + cz + d = 0; the normal is up."""
        up = self.rotation[:, 2]
        return None if self.support is None else np.append(up, -(self.center @ up + self.support))

    def reaching_down_to(self, height: float) -> "Box":
        """This box, in a z-up frame, with its bottom lowered onto a support at `height`."""
        extra = np.array([0, 0, max(0.0, self.center[2] - self.size[2] / 2 - height)])
        return Box(self.center - extra / 2, self.size + extra, self.rotation, height - self.center[2] + extra[2] / 2)


BOX_EDGES = [(corner, corner | bit) for corner in range(8) for bit in (1, 2, 4) if not corner & bit]


def yaw_rotation(yaw: float) -> np.ndarray:
    """The rotation about z by `yaw` radians."""
    cos, sin = np.cos(yaw), np.sin(yaw)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def upright_box(xyz: np.ndarray) -> Box:
    """The box of least footprint around points [N, 3] in a z-up frame, to within two degrees."""
    length, width = np.ptp(_TURNS @ xyz[:: 1 + len(xyz) // _MAX_POINTS, :2].T, axis=1).reshape(2, -1)
    # The perimeter settles the tie between an L-shaped view's true box and its diagonal one.
    best = np.argmin(length * width + 0.25 * (length + width) ** 2)
    rotation = yaw_rotation(_YAWS[best] + (np.pi / 2 if width[best] > length[best] else 0))
    local = rotation.T @ xyz.T
    low, high = local.min(1), local.max(1)
    return Box(rotation @ (low + high) / 2, high - low, rotation)
