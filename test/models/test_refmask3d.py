"""The paper's modules, against its equations written out one group or primitive at a time."""

from dataclasses import replace
from itertools import permutations

import pytest
import torch
from torch.nn import functional as F

from position3d_ros.models.position3d.query_generation import Words
from position3d_ros.models.refmask3d.config import RefMask3DConfig
from position3d_ros.models.refmask3d.decoder import Head
from position3d_ros.models.refmask3d.fusion import GeometryEnhancedGroupWordAttention, find_groups
from position3d_ros.models.refmask3d.losses import contrastive_loss, hungarian_match
from position3d_ros.models.refmask3d.primitives import LinguisticPrimitivesConstruction
from position3d_ros.nn.losses import mask_terms

SMALL = RefMask3DConfig(width=16, heads=2, primitives=6, group_size=4)


@pytest.fixture
def words():
    torch.manual_seed(0)
    return Words(torch.randn(1, 5, 16), torch.arange(5)[None] < 4)


def test_fusion_follows_equations_1_to_5(words):
    fusion, xyz, features = GeometryEnhancedGroupWordAttention(SMALL, 9), torch.randn(30, 3), torch.randn(30, 9)
    torch.nn.init.normal_(fusion.background)
    centroids, real = torch.arange(5), words.features[0, :4]
    keys, heard = torch.cat([fusion.key(real), fusion.background[None]]), []
    for centroid in xyz[centroids]:
        group = features[(xyz - centroid).norm(dim=1).argsort()[:4]]
        heard.append((group @ keys.T / 3).sum(0).softmax(0)[:-1] @ fusion.value(real))
    fused = fusion(features[None], find_groups(xyz, centroids, 4), words)[0]
    assert torch.allclose(fused[2], features[2] * heard[2], atol=1e-4)
    distance, near = (xyz[centroids] - xyz[20]).square().sum(1).topk(3, largest=False)
    assert torch.allclose(
        fused[20], features[20] * (1 / distance @ torch.stack(heard)[near]) / (1 / distance).sum(), atol=1e-4
    )


def test_primitives_follow_equations_7_to_9_without_noise_in_serving(words):
    module = LinguisticPrimitivesConstruction(SMALL).eval()
    chosen = (module.query(module.mean) @ module.key(words.features[0, :4]).T).argmax(1)
    assert torch.allclose(module(words).features[0], module.output(module.value(words.features[0, chosen])), atol=1e-6)


def test_in_training_each_primitive_draws_one_word_and_learns_from_it(words):
    module = LinguisticPrimitivesConstruction(SMALL)
    first, second = module(words), module(words)
    assert torch.allclose(first.assignment[0, :, :4].amax(1), torch.ones(6))
    assert not torch.equal(first.assignment, second.assignment)
    first.features.square().sum().backward()
    assert all(p.grad.abs().sum() > 0 for p in (module.mean, module.log_deviation, module.key.weight))
    soft = LinguisticPrimitivesConstruction(replace(SMALL, gumbel=False, gaussian=False))
    assert torch.equal(soft(words).features, soft(words).features)


def test_masks_are_the_product_with_the_projected_features(words):
    head, voxels = Head(SMALL, 7), torch.randn(1, 20, 7)
    expected = head.embedding(head.norm(words.features)) @ head.mask_features(voxels).mT
    assert torch.allclose(head(words.features).masks(voxels), expected, atol=1e-5)


@pytest.mark.parametrize("count", [0, 1, 3])
def test_matching_finds_the_least_cost_by_equation_11(words, count):
    guess, voxels = Head(SMALL, 7)(5 * words.features), torch.randn(1, 20, 7)
    targets, logits = torch.rand(3, 20) < 0.3, guess.masks(voxels)[0]

    def cost(queries):
        entropy, dice = mask_terms(logits[list(queries)], targets[:count], torch.ones(count, 20, dtype=bool))
        return (5 * entropy + 5 * dice - 2 * guess.confidence[0, list(queries)].sigmoid()).sum()

    match = hungarian_match(guess, voxels, targets.T[None].float(), torch.arange(3)[None] < count, SMALL)
    assert match[0].tolist() == [*min(permutations(range(5), count), key=cost), *[-1] * (3 - count)]


def test_the_contrastive_loss_is_equation_10(words):
    sentence = torch.randn(1, 16)
    scores = (F.normalize(words.features[0], dim=1) @ F.normalize(sentence)[0] / 0.05).exp()
    loss = contrastive_loss(words.features, sentence, torch.tensor([[3, -1]]), 0.05)
    assert torch.allclose(loss, -(scores[3] / scores.sum()).log(), atol=1e-4)
