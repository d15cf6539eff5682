"""Where things are, how large and what colour: all that the decoder knows of a scene."""

from dataclasses import dataclass

import numpy as np

from position3d_ros.geometry.boxes import Box

ROLES = ("object", "support", "structure")


@dataclass(frozen=True, eq=False)
class Layout:
    """S things in the viewer's frame: the viewer at the origin, x to their right, y ahead, z up. Metres."""

    centres: np.ndarray  # [S, 3], of the boxes
    sizes: np.ndarray  # [S, 3], along each box's own axes
    extents: np.ndarray  # [S, 3], along the frame's axes
    colours: np.ndarray  # [S, 11], shares of the colour terms; zero if unknown
    roles: np.ndarray  # [S, 3], probabilities of ROLES
    affinity: np.ndarray  # [S, S], the probability that two are parts of one thing
    remoteness: np.ndarray  # [S], the horizontal gap to the main support

    @classmethod
    def of(
        cls,
        boxes: list[Box],
        colours: np.ndarray,
        roles: np.ndarray,
        affinity: np.ndarray | None = None,
        remoteness: np.ndarray | None = None,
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
        )

    def __len__(self) -> int:
        return len(self.centres)

    @property
    def objectness(self) -> np.ndarray:
        return self.roles[:, ROLES.index("object")]

    @property
    def azimuths(self) -> np.ndarray:
        """Radians to the right of straight ahead, as a camera that looks at the things sees them."""
        return np.arctan2(self.centres[:, 0], np.linalg.norm(self.centres[:, 1:], axis=1))
