import numpy as np
import pytest
from hypothesis import given
from support import rngs

from position3d_ros.calibration import Cuts
from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.cloud.rendering import render_frame, surface_spacing
from position3d_ros.encoders.segment_anything import MASK_SIZE
from position3d_ros.geometry.masks import Masks
from position3d_ros.segmentation.candidates import CloudView, View
from position3d_ros.segmentation.images.lifting import lift, merge_views, with_unseen
from position3d_ros.segmentation.images.prompting import PictureMasks
from position3d_ros.segmentation.images.views import ViewConfig, choose_views
from position3d_ros.stopwatch import Stopwatch
from position3d_ros.training.wholeness import fit_wholeness


def sheet(half, depth):
    x, y = np.mgrid[-half:half:0.005, -half:half:0.005].reshape(2, -1)
    return np.column_stack([x, y, np.full(len(x), depth)])


def view_of(depth):
    points = np.flatnonzero(depth > 0)
    places = (np.column_stack(np.divmod(points, depth.shape[1])[::-1]) + 0.5) / depth.shape[::-1]
    return View(np.zeros((*depth.shape, 3), np.uint8), depth, points, places, depth.ravel()[points])


def square_mask(first, last):
    logits = np.full((1, MASK_SIZE, MASK_SIZE), -8, np.float16)
    logits[0, first:last, first:last] = 8
    return PictureMasks(logits, np.ones(1))


def showing(points):
    return View(None, None, np.asarray(points), None, None)


def test_a_rendering_shows_the_nearest_surface_without_holes():
    near, far = sheet(0.1, 1.0), sheet(0.5, 2.0)
    xyz, rgb = np.vstack([far, near]), np.repeat(np.uint8([[0, 0, 255], [255, 0, 0]]), [len(far), len(near)], 0)
    assert surface_spacing(xyz) == pytest.approx(0.005, rel=0.5)
    frame = render_frame(xyz, rgb, 0.005, np.eye(4), 400, (160, 120))
    assert (frame.rgb[25:95, 45:115] == [255, 0, 0]).all() and (frame.depth[25:95, 45:115] == 1).all()
    assert (frame.rgb[:, :30] == [0, 0, 255]).all()


def test_a_mask_is_lifted_without_the_depth_behind_its_edge():
    depth = np.full((256, 256), 2.0, np.float32)
    depth[82:160, 82:160] = 1
    ((points, _),) = lift(view_of(depth), square_mask(40, 81))
    assert np.array_equal(points, np.flatnonzero(depth == 1))


def test_a_mask_without_depth_gets_no_points_of_its_neighbour():
    depth = np.ones((256, 256), np.float32)
    depth[78:164, 78:164] = 0
    assert lift(view_of(depth), square_mask(40, 81)) == []


def test_two_views_of_a_thing_become_one_mask_and_its_part_stays_apart():
    views = [showing(range(70)), showing(range(30, 100))]
    lifted = [
        [(np.arange(10, 60), 0.7), (np.arange(30, 38), 0.6)],
        [(np.arange(30, 60), 0.9), (np.arange(80, 95), 0.8)],
    ]
    masks, quality = merge_views(views, lifted, 100)
    found = {(masks[i][0], masks[i][-1] + 1): quality[i] for i in range(len(masks))}
    assert found == {(10, 60): 0.9, (30, 38): 0.6, (80, 95): 0.8}


def test_a_hidden_point_follows_its_seen_neighbour_only_if_that_is_near():
    xyz = np.float32([[0, 0, 1], [0.5, 0, 1], [0, 0, 1.02], [0.5, 0, 1.02], [0, 0, 1.2]])
    source = CloudView(PointCloud(xyz), None, np.arange(5))
    assert with_unseen(Masks.from_indices([np.array([0])], 5), [showing([0, 1])], source, 0.04)[0].tolist() == [0, 2]


def test_a_bare_cloud_gets_renderings_that_show_its_things(grounder, tabletop):
    chosen = np.flatnonzero(tabletop.cloud.valid())[::3]
    cloud = tabletop.cloud.select(chosen).replaced(viewpoint=tabletop.viewpoint)
    views = choose_views(grounder.model.pool.propose(CloudView.of(cloud), Cuts(), Stopwatch()), ViewConfig())
    shown = np.isin(np.arange(len(cloud)), np.concatenate([view.points for view in views]))
    assert all(view.rendered for view in views)
    assert min(shown[mask.ravel()[chosen]].mean() for mask in tabletop.masks.values()) > 0.7


@given(rngs)
def test_the_fit_of_wholeness_finds_the_feature_that_tells(rng):
    features, telling = rng.normal(size=(300, 13)), rng.integers(13)
    weights = fit_wholeness(features, 0.6 + 0.3 * np.sign(features[:, telling]), np.ones(300))
    assert np.argmax(list(vars(weights).values())) == telling
