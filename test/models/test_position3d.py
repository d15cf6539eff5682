"""The paper's modules, against its equations written out one query at a time."""

from dataclasses import replace

import pytest
import torch

from position3d_ros.models.position3d.attention import Relation, compress
from position3d_ros.models.position3d.config import Position3DConfig
from position3d_ros.models.position3d.decoder import Guidance, PositionGuidedDecoder, PositionGuidedDeformableAttention
from position3d_ros.models.position3d.losses import LossWeights, Targets, position3d_losses
from position3d_ros.models.position3d.network import match
from position3d_ros.models.position3d.query_generation import (
    SpatialAwareQueryGeneration,
    SpatialContextAggregationBlock,
    Tokens,
    Words,
)
from position3d_ros.models.voxel.network import Truth
from position3d_ros.nn.losses import focal_loss, mask_terms

SMALL = Position3DConfig(
    width=16,
    heads=2,
    feed_forward=32,
    relation_width=8,
    proxies=9,
    queries=5,
    proxy_neighbours=4,
    decoder_neighbours=(6, 3),
)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def tokens(count, width=16):
    return Tokens(
        torch.randn(1, count, width),
        torch.randn(1, count, 3),
        torch.ones(1, count, dtype=bool),
        torch.arange(count)[None],
    )


def words(count=4, width=16):
    return Words(torch.randn(1, count, width), torch.ones(1, count, dtype=bool))


def attend(attention, relation, feature, centre, features, positions):
    """Equations 7-10, and 16-20, for one query."""
    bias = relation.output(relation.input(compress(centre - positions)).relu())
    query, (keys, values) = attention.query(feature), attention.key_value(features).chunk(2, 1)
    heads = [
        (bias[:, h] + keys[:, s] @ query[s] / 8**0.5).softmax(0) @ values[:, s]
        for h, s in enumerate([slice(8), slice(8, 16)])
    ]
    return attention.output(torch.cat(heads))


def run(config, scene, text):
    torch.manual_seed(1)
    generation, decoder = SpatialAwareQueryGeneration(config), PositionGuidedDecoder(config)
    proxies = generation.proxies(scene)
    queries = generation.select(proxies, generation.relevance(proxies, text))
    return queries, decoder(queries, scene, text, Guidance()), decoder


def test_proxies_follow_equations_4_to_11():
    block, scene = SpatialContextAggregationBlock(SMALL), tokens(12)
    keys, neighbours = scene.take(torch.tensor([[0, 5, 7]])), torch.rand(1, 3, 12) < 0.5
    normed = block.norm(keys.features[0])
    for i, proxy in enumerate(block(keys, scene, neighbours).features[0]):
        near = scene.features[0, neighbours[0, i]]
        local = (near @ normed[i] / 4).softmax(0) @ near
        spatial = attend(
            block.interaction.attention,
            block.interaction.relation,
            normed[i],
            keys.positions[0, i],
            normed,
            keys.positions[0],
        )
        assert torch.allclose(proxy, block.proxy(local + spatial) + keys.features[0, i], atol=1e-5)


def test_selection_follows_equations_12_and_13():
    generation, proxies, text = SpatialAwareQueryGeneration(SMALL), tokens(9), words()
    expected = (text.features[0] @ proxies.features[0].T).mean(0).topk(5).indices
    assert torch.equal(generation.select(proxies, generation.relevance(proxies, text)).seeds[0], expected)


def test_deformable_attention_follows_equations_14_to_20():
    layer, scene, queries = PositionGuidedDeformableAttention(SMALL, 4), tokens(12), tokens(3)
    torch.nn.init.normal_(layer.offset[-1].weight)
    updated, weights, _ = layer(queries, scene, layer.attention.key_value(scene.features), words(), Guidance())
    assert torch.equal((weights > 0).sum(-1), torch.full((1, 2, 3), 4))
    for i, feature in enumerate(queries.features[0]):
        centre = queries.positions[0, i] + layer.offset(layer.norm(feature))
        near = (scene.positions[0] - centre).norm(dim=1).argsort()[:4]
        update = attend(
            layer.attention,
            layer.relation,
            layer.norm(feature),
            centre,
            scene.features[0, near],
            scene.positions[0, near],
        )
        assert torch.allclose(updated.positions[0, i], centre, atol=1e-5)
        assert torch.allclose(updated.features[0, i], feature + update, atol=1e-5)


def test_text_scales_and_shifts_the_relation():
    relation, (a, b, text) = (
        Relation(8, 2, text_width=16),
        (torch.randn(2, 3, 3), torch.randn(2, 5, 3), torch.randn(2, 16)),
    )
    scale, shift = relation.modulation(text)[:, None, None].chunk(2, -1)
    expected = (
        compress(a[:, :, None] - b[:, None]) @ relation.input.weight.T * (1 + scale) + relation.input.bias + shift
    )
    assert torch.allclose(relation(a, b, text=text)[1], expected.relu(), atol=1e-5)


@pytest.mark.parametrize("count", [1, 3, 12])
def test_padding_changes_nothing_and_counts_are_clamped(count):
    scene, text = tokens(count + 7), words(7)
    padded = scene._replace(valid=torch.arange(count + 7)[None] < count)
    queries, outputs, _ = run(
        SMALL, scene.take(torch.arange(count)[None]), Words(text.features[:, :4], text.valid[:, :4])
    )
    padded_queries, padded_outputs, _ = run(SMALL, padded, text._replace(valid=torch.arange(7)[None] < 4))
    assert queries.valid.sum() == padded_queries.valid.sum() == min(count, 5)
    real = padded_outputs[-1].confidence[padded_queries.valid]
    assert torch.allclose(outputs[-1].confidence[0].sort().values, real.sort().values, atol=1e-4)


@pytest.mark.parametrize(
    "switch", ["local_context", "spatial_interaction", "deformable", "relation_in_queries", "relation_in_decoder"]
)
def test_each_ablation_changes_the_model(switch):
    scene, text = tokens(12), words()
    full, ablated = (run(config, scene, text)[1][-1].masks for config in (SMALL, replace(SMALL, **{switch: False})))
    assert ablated.isfinite().all()
    assert not torch.allclose(full, ablated)


def test_the_papers_sizes_run_forward_and_backward():
    scene, text = tokens(300, 256), words(9, 256)
    queries, outputs, decoder = run(Position3DConfig(), scene, text)
    assert [output.masks.shape for output in outputs] == [(1, 128, 300)] * 4
    assert [int((output.attention > 0).sum(-1).max()) for output in outputs] == [128, 64, 32, 16]
    instance = torch.arange(300)[None] % 5
    own = instance[0, queries.seeds]
    targets = Targets(own == 0, own[..., None] == instance, torch.zeros(1, 128, 3), torch.arange(9)[None] < 2)
    sum(position3d_losses(outputs, queries, scene, text, targets, LossWeights()).values()).backward()
    assert all(parameter.grad is not None and parameter.grad.isfinite().all() for parameter in decoder.parameters())


def test_mask_loss_is_entropy_plus_dice():
    truth, valid = torch.tensor([[True, False, True]]), torch.tensor([[True, True, False]])
    assert torch.cat(mask_terms(torch.zeros(1, 3), truth, valid)).tolist() == pytest.approx([0.6931, 1 / 3], abs=1e-3)
    assert sum(mask_terms(torch.tensor([[30.0, -30, -30]]), truth, valid)).item() == pytest.approx(0, abs=1e-6)


def test_focal_loss():
    logits, p = torch.tensor([1.0, 1.0]), torch.tensor(1.0).sigmoid()
    expected = torch.stack([-0.25 * (1 - p) ** 2 * p.log(), -0.75 * p**2 * (1 - p).log()])
    assert torch.allclose(focal_loss(logits, torch.tensor([True, False])), expected)


def test_a_target_takes_the_queries_inside_it_and_the_one_nearest_its_centre():
    queries = tokens(5)._replace(positions=torch.arange(5.0)[None, :, None].expand(-1, -1, 3))
    centres = torch.tensor([0.4, 3.2, 1.0, 2.0])[None, :, None].expand(-1, -1, 3)
    truth = Truth(torch.tensor([[0, 0, -1, -1, -1]]), centres, torch.tensor([[True, True, True, False]]), None, None)
    assert match(queries, truth).tolist() == [[0, 0, -1, 1, -1]]
