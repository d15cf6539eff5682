from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from support import rngs

from position3d_ros.calibration import Cuts, WholenessWeights
from position3d_ros.geometry.masks import Masks
from position3d_ros.segmentation.detections import BoxSegmenter, BoxSegmenterConfig, Detections
from position3d_ros.segmentation.pool import PoolConfig, merge
from position3d_ros.segmentation.wholeness import find_parents, wholeness
from position3d_ros.stopwatch import Stopwatch


def proposal(kind, *ranges):
    count = len(ranges)
    boxes = Detections.of([kind] * count, np.ones((count, 3)), np.ones((count, 3)), None, None)
    masks = Masks.from_indices([np.arange(*ends) for ends in ranges], 200)
    return replace(BoxSegmenter(BoxSegmenterConfig()).segment(boxes, Cuts(), Stopwatch()), masks=masks, kind=kind)


def test_duplicates_go_and_the_leading_candidates_keep_their_places():
    lead, outlined = proposal("tabletop", (0, 100), (150, 155)), proposal("images", (1, 100), (0, 30), (0, 5))
    outlined = replace(outlined, truncated=np.array([False, False, True]))
    merged = merge(replace(lead, salient=1), [outlined], PoolConfig())
    assert (merged.masks.sizes.tolist(), merged.leading, merged.salient) == ([100, 5, 30, 5], 2, 1)
    assert merged.boxes == lead.boxes + outlined.boxes[1:] and merged.truncated.tolist() == [False] * 3 + [True]
    assert np.array_equal(merged.masks.labels, lead.masks.labels)
    assert merged.evidence.source.tolist() == ["tabletop", "tabletop", "images", "images"]
    assert merged.evidence.agreement == pytest.approx([0.99, 0, 0.3, 0.05])
    assert len(merged.layout) == 4 and merged.affinity.shape == (4, 4)


def test_a_part_belongs_to_the_whole_thing_that_holds_it():
    """These are a desk, its drawer, that drawer's knob, a book that is whole in itself, and a crumb."""
    candidates = proposal("images", (0, 100), (0, 30), (0, 5), (50, 60), (150, 155))
    assert find_parents(candidates, np.array([2.0, -1, -2, 1, -3])).tolist() == [-1, 0, 0, -1, -1]


def test_what_two_segmenters_agree_on_is_more_whole_than_its_piece():
    lead, outlined = proposal("tabletop", (0, 100)), proposal("images", (15, 100), (0, 30))
    whole, other_extent, piece = wholeness(merge(lead, [outlined], PoolConfig()), WholenessWeights())
    assert min(whole, other_extent) > piece + 2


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
    assert np.array_equal(masks.per_point(np.arange(5)), (dense * np.arange(5)[:, None]).max(0))
    distinct = masks.distinct(some[masks.sizes[some] > 0])
    assert not np.triu(masks.conflicts[np.ix_(distinct, distinct)], 1).any()
    assert all(masks.conflicts[i, distinct].any() for i in some if masks.sizes[i])
    parted = Masks.from_labels(masks.labels, 5)
    assert all(np.array_equal(parted[i], np.flatnonzero(masks.labels == i)) for i in range(5))
