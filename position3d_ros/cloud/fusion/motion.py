"""This module estimates a camera's speed from its poses, and detects jumps in them."""

from collections import deque

import numpy as np

from position3d_ros.geometry.poses import pose_distance

_WINDOW = 0.08  # s; over less, a pose's noise looks like speed
# A step is a jump if it is longer than this, and faster than any camera is carried.
_JUMP_STEP, _JUMP_SPEED = np.array([0.05, 0.1]), np.array([2.5, 7.0])  # m and radians, and the same per second
TIME_JUMP = 0.5  # s, backwards


class Motion:
    """Keeps one camera's recent poses."""

    def __init__(self) -> None:
        self._poses: deque[tuple[float, np.ndarray]] = deque(maxlen=32)

    def add(self, pose: np.ndarray, stamp: float) -> bool:
        """Record a pose, and say whether it or the clock has jumped. Of two poses with one stamp, the first counts."""
        if self._poses and self._poses[-1][0] == stamp:
            return False
        jumped = False
        if self._poses:
            elapsed, step = stamp - self._poses[-1][0], np.array(pose_distance(self._poses[-1][1], pose))
            jumped = elapsed < -TIME_JUMP or (step > np.maximum(_JUMP_STEP, _JUMP_SPEED * abs(elapsed))).any()
        if jumped:
            self._poses.clear()
        self._poses.append((stamp, pose))
        return bool(jumped)

    def speeds(self) -> tuple[float, float]:
        """The linear and the angular speed at the last pose, in metres and radians per second."""
        now, pose = self._poses[-1]
        then, earlier = next((entry for entry in reversed(self._poses) if now - entry[0] >= _WINDOW), self._poses[0])
        distance, angle = pose_distance(earlier, pose)
        elapsed = max(now - then, _WINDOW / 8)
        return distance / elapsed, angle / elapsed
