"""What several test modules share."""

import numpy as np
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

rngs = st.integers(0, 2**32).map(np.random.default_rng)


def iou(first, second):
    return np.sum(first & second) / np.sum(first | second)


def random_rotation(rng):
    return Rotation.from_quat(rng.normal(size=4)).as_matrix()
