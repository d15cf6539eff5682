"""A layout says where things are, how large they are and what colour. It is all that the decoder knows of a scene."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from position3d_ros.geometry.boxes import Box
from position3d_ros.geometry.neighbours import unit

ROLES = ("object", "support", "structure")
_SIDES = np.array([[-1.0, 0], [0, -1], [1, 0], [0, 1]])


def rightwards(offsets: np.ndarray, gaze: np.ndarray) -> np.ndarray:
    """How far level offsets [..., 2] lead to the right, for someone who looks along the unit vectors `gaze`."""
    return offsets[..., 0] * gaze[..., 1] - offsets[..., 1] * gaze[..., 0]


@dataclass(frozen=True, eq=False)
class Layout:
    """S things in the viewer's frame: the viewer at the origin, x to their right, y ahead, z up. Metres.

    In a room the viewer turns to whatever is meant, and x and y run along the walls.
    """

    centres: np.ndarray  # [S, 3], of the boxes
    sizes: np.ndarray  # [S, 3], along each box's own axes
    extents: np.ndarray  # [S, 3], along the frame's axes
    colours: np.ndarray  # [S, 11], shares of the colour terms; zero if unknown
    roles: np.ndarray  # [S, 3], probabilities of ROLES
    affinity: np.ndarray  # [S, S], the probability that two are parts of one thing
    remoteness: np.ndarray  # [S], the horizontal gap to the main support
    room: bool = False

    @classmethod
    def of(
        cls,
        boxes: list[Box],
        colours: np.ndarray,
        roles: np.ndarray,
        affinity: np.ndarray | None = None,
        remoteness: np.ndarray | None = None,
        room: bool = False,
    ) -> "Layout":
        """By default the things are whole, and all within reach."""
        count = len(boxes)
        return cls(
            np.array([box.center for box in boxes]).reshape(-1, 3),
            np.array([box.size for box in boxes]).reshape(-1, 3),
            np.array([np.abs(box.rotation) @ box.size for box in boxes]).reshape(-1, 3),
            colours,
            roles,
            np.zeros((count, count)) if affinity is None else affinity,
            np.zeros(count) if remoteness is None else remoteness,
            room,
        )

    def __len__(self) -> int:
        return len(self.centres)

    def take(self, index: np.ndarray) -> "Layout":
        """The layout of only these things."""
        rows = {name: getattr(self, name)[index] for name in ("centres", "sizes", "extents", "colours", "roles")}
        return replace(self, affinity=self.affinity[np.ix_(index, index)], remoteness=self.remoteness[index], **rows)

    @property
    def objectness(self) -> np.ndarray:
        return self.roles[:, ROLES.index("object")]

    @property
    def azimuths(self) -> np.ndarray:
        """Radians to the right of straight ahead, as a camera that looks at the things sees them."""
        return np.arctan2(self.centres[:, 0], np.linalg.norm(self.centres[:, 1:], axis=1))

    @cached_property
    def outline(self) -> np.ndarray:
        """The low and the high corner [2, 3] of a room's objects, or of those on the main support."""
        inside = (self.objectness > 0.5) & (self.remoteness < 0.15)
        centres, extents = (values[inside] if inside.any() else values for values in (self.centres, self.extents))
        return np.stack([(centres - extents / 2).min(0), (centres + extents / 2).max(0)])

    @cached_property
    def wall_gaps(self) -> np.ndarray:
        """[S, 4]: from each thing to the outline, towards -x, -y, +x and +y."""
        low, high = (self.centres - self.extents / 2)[:, :2], (self.centres + self.extents / 2)[:, :2]
        return np.hstack([low - self.outline[0, :2], self.outline[1, :2] - high]).clip(0)

    @cached_property
    def eccentricities(self) -> np.ndarray:
        """0 in the middle of the outline, and about 1 at its edge."""
        offsets = (self.centres - self.outline.mean(0))[:, :2]
        return np.linalg.norm(offsets, axis=1) / (np.ptp(self.outline[:, :2], axis=0).mean() / 2 + 1e-6)

    @cached_property
    def facings(self) -> np.ndarray:
        """[S, 2]: where someone looks who faces each thing. That is outwards, and in a room square to its wall."""
        outwards = unit((self.centres - self.outline.mean(0))[:, :2])
        if not self.room:
            return outwards
        widths = self.extents[:, :2] + 0.02
        walls = self.wall_gaps + 0.3 * np.tile(widths, 2)
        nearest = _SIDES[walls.argmin(1)] * (2 - 2.5 * self.wall_gaps.min(1, keepdims=True)).clip(0)
        # A flat thing far from the outline hangs on an inner wall.
        flat = (widths[:, ::-1] > 2.5 * widths) & (widths < 0.35) & (self.extents[:, 2:] > widths)
        return unit(0.6 * outwards + nearest + 2 * flat * np.sign(outwards))
