from dataclasses import replace

import numpy as np
from hypothesis import given
from support import rngs

from position3d_ros.calibration import Cuts
from position3d_ros.geometry.masks import Masks
from position3d_ros.segmentation.detections import BoxSegmenter, BoxSegmenterConfig, Detections
from position3d_ros.segmentation.pool import PoolConfig, merge
from position3d_ros.stopwatch import Stopwatch


def proposal(salient, **ranges):
    count = len(ranges)
    boxes = Detections.of(list(ranges), np.zeros((count, 3)), np.ones((count, 3)), None, None)
    masks = Masks.from_indices([np.arange(*ends) for ends in ranges.values()], 200)
    return replace(BoxSegmenter(BoxSegmenterConfig()).segment(boxes, Cuts(), Stopwatch()), masks=masks, salient=salient)


def test_duplicates_go_and_parts_get_the_smallest_thing_that_holds_them():
    first, second = (
        proposal(1, desk=(0, 100), crumb=(150, 155)),
        proposal(3, again=(1, 100), drawer=(0, 30), knob=(0, 5)),
    )
    merged = merge([first, second], PoolConfig())
    assert (merged.labels, merged.salient) == (["desk", "drawer", "knob", "crumb"], 3)
    assert merged.parents.tolist() == [-1, 0, 1, -1]
    assert merged.masks.sizes.tolist() == [100, 30, 5, 5]
    assert len(merged.layout) == 4 and merged.affinity.shape == (4, 4)


@given(rngs)
def test_masks_match_their_dense_twin(rng):
    dense = rng.random((5, 40)) < rng.random((5, 1)) ** 2
    masks, some = (
        Masks.from_indices([np.flatnonzero(row) for row in dense], 40),
        rng.permutation(5)[: rng.integers(1, 5)],
    )
    assert np.array_equal(masks.intersections, dense.astype(int) @ dense.T)
    assert np.array_equal(masks.union(some), np.flatnonzero(dense[some].any(0)))
    assert np.array_equal(masks.labels, np.where(dense.any(0), (dense * dense.sum(1, keepdims=True)).argmax(0), -1))
    assert masks.disjoint == (dense.sum(0).max() <= 1)
    parted = Masks.from_labels(masks.labels, 5)
    assert all(np.array_equal(parted[i], np.flatnonzero(masks.labels == i)) for i in range(5))
