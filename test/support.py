"""What several test modules share."""

import numpy as np
import pytest
import torch
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

rngs = st.integers(0, 2**32).map(np.random.default_rng)
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]


def iou(first, second):
    return np.sum(first & second) / np.sum(first | second)


def random_rotation(rng):
    return Rotation.from_quat(rng.normal(size=4)).as_matrix()


def known_failure(reason):
    """Mark a case that the model gets wrong. It fails the suite as soon as it passes, or if it raises another error."""
    return pytest.mark.xfail(strict=True, raises=AssertionError, reason=reason)
