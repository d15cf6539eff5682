from itertools import combinations

import numpy as np
import torch
from hypothesis import given
from support import random_rotation, rngs

from position3d_ros.geometry.boxes import Box
from position3d_ros.geometry.operators import COMPILED
from position3d_ros.segmentation.box_fitting import BoxFitConfig, rest_on_support, without_strays
from position3d_ros.segmentation.clustering import average_linkage
from position3d_ros.segmentation.grouping import GroupingConfig, GroupingNetwork, graph_input, stack_graphs
from position3d_ros.segmentation.superpoints import felzenszwalb
from position3d_ros.segmentation.tabletop.graph import EDGE_FEATURES, NODE_FEATURES, build_graph
from position3d_ros.segmentation.tabletop.segmenter import TabletopSegmenterConfig, tabletop_surface

CONFIG = TabletopSegmenterConfig()


def surface_of(xyz, rgb):
    return tabletop_surface(xyz, rgb, CONFIG, COMPILED)


def graph_of(xyz, rgb):
    return build_graph(surface_of(xyz, rgb), CONFIG.superpoints, COMPILED)


def same_partition(first, second):
    return np.array_equal(first[:, None] == first, second[:, None] == second)


def random_edges(rng, count):
    pairs = np.array(list(combinations(range(count), 2)))
    return np.ascontiguousarray(rng.permutation(pairs)[: 3 * count].T)


@given(rngs)
def test_average_linkage_matches_its_naive_twin(rng):
    first, second = random_edges(rng, 14)
    same, weight, label = rng.random(len(first)), rng.uniform(1, 5, len(first)), np.arange(14)
    while True:
        means = {}
        for a, b in combinations(set(label), 2):
            between = ((label[first] == a) & (label[second] == b)) | ((label[first] == b) & (label[second] == a))
            if between.any():
                means[a, b] = np.average(same[between], weights=weight[between])
        if max(means.values(), default=0) < 0.5:
            break
        a, b = max(means, key=means.get)
        label[label == b] = a
    assert same_partition(average_linkage(14, first, second, same, weight, 0.5), label)


@given(rngs)
def test_felzenszwalb_matches_its_naive_twin(rng):
    first, second = random_edges(rng, 30)
    weight, label, inner = np.sort(rng.random(len(first))), np.arange(30), np.zeros(30)
    for a, b, w in zip(first, second, weight, strict=True):
        parts = [label == label[a], label == label[b]]
        fits = all(w <= inner[part].max() + 0.4 / part.sum() for part in parts)
        if label[a] != label[b] and fits and np.sum(parts) <= 8:
            label[parts[1]], inner[a] = label[a], w
    assert same_partition(felzenszwalb(30, first, second, weight, 0.4, 1, 8), label)


def test_the_graph_is_finite_and_its_edges_come_in_pairs(tabletop):
    points = tabletop.cloud.select(tabletop.cloud.valid())
    graph, node = graph_of(points.xyz - tabletop.viewpoint, points.rgb)
    half = len(graph.first) // 2
    assert (graph.nodes.shape[1], graph.edges.shape[1]) == (NODE_FEATURES, EDGE_FEATURES)
    assert np.isfinite(graph.nodes).all() and np.isfinite(graph.edges).all()
    assert np.array_equal(graph.first[:half], graph.second[half:])
    assert np.mean(node >= 0) > 0.98


def test_up_is_found_in_any_orientation(grounder, tabletop):
    points = tabletop.cloud.select(tabletop.cloud.valid())
    for seed in range(3):
        rotation = random_rotation(np.random.default_rng(seed))
        graph, _ = graph_of((points.xyz - tabletop.viewpoint) @ rotation, points.rgb)
        assert grounder.model.pool.segmenters[0].grouping.find_up(graph) @ rotation[2] > 0.999


def test_a_dense_far_wall_does_not_shrink_the_table_before_it():
    rng = np.random.default_rng(0)
    table = rng.uniform([-0.4, 0.0, 0.9], [0.4, 0.3, 0.9], (5_000, 3))
    wall = rng.uniform([-1.7, -1.3, 4.0], [1.7, 0.0, 4.0], (50_000, 3))
    assert surface_of(np.vstack([table, wall]), None).scale == 1
    assert surface_of(wall, None).scale > 3


def test_a_volume_of_noise_is_thinned_to_the_cap():
    surface = surface_of(np.random.default_rng(0).uniform(0, 1, (300_000, 3)), None)
    assert CONFIG.superpoints.surface.max_voxels / 10 < len(surface.xyz) <= CONFIG.superpoints.surface.max_voxels


def test_flying_pixels_are_dropped():
    rng = np.random.default_rng(0)
    xyz = np.vstack([rng.uniform(0, 0.1, (500, 3)), np.linspace([0.05, 0.12, 0.05], [0.05, 0.3, 0.05], 20)])
    sparseness = np.r_[rng.uniform(1, 1.6, 500), np.full(20, 4)]
    assert without_strays(xyz, sparseness, BoxFitConfig(), 1.0).tolist() == [True] * 500 + [False] * 20


def test_a_box_reaches_down_to_the_highest_thing_under_it():
    table = np.column_stack([*np.mgrid[-0.3:0.3:0.01, -0.3:0.3:0.01].reshape(2, -1), np.zeros(3600)])
    book = Box(np.array([0, 0, 0.02]), np.array([0.2, 0.2, 0.04]), np.eye(3))

    def bottom(height, others):
        box = rest_on_support(
            Box(np.array([0, 0, height + 0.05]), np.full(3, 0.1), np.eye(3)), table, others, BoxFitConfig(), 1.0
        )
        assert np.isclose(box.center[2] + box.size[2] / 2, height + 0.1)
        return round(box.center[2] - box.size[2] / 2, 6)

    assert (bottom(0.06, []), bottom(0.06, [book]), bottom(0.4, [book])) == (0, 0.04, 0.4)


def test_stacked_graphs_give_what_each_gives_alone(tabletop):
    points, network = tabletop.cloud.select(tabletop.cloud.valid()), GroupingNetwork(GroupingConfig(16, 8, 2))
    graphs = [graph_of(points.xyz[::step] - tabletop.viewpoint, None)[0] for step in (7, 20)]
    inputs = [graph_input(graph, None) for graph in graphs]
    for together, *alone in zip(network(stack_graphs(inputs)), *map(network, inputs), strict=True):
        torch.testing.assert_close(together, torch.cat(alone))
