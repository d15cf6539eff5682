"""Rank features say how each candidate stands among the others, once the sentence has said which ones matter."""

from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from position3d_ros.geometry.sampling import take
from position3d_ros.models.open.features import SCALES, LayoutFeatures, seen_along

LANDMARKS = 4  # the channels of three anchors, and of what the view is set by
_CHOICES = 6  # things that a landmark's name may mean
_NEARNESS = 0.1  # the evidence, in nats, that a unit of distance costs when those are chosen
_SOFTNESS = (*SCALES.values(), 0.015, 0.015, 0.015, 0.015, 0.05, 0.05, 0.05, 0.05, 0.05, 0.05, 0.05, 0.3, 0.3)
RANK_FEATURES = 7 * len(_SOFTNESS) + 12


class Landmarks(NamedTuple):
    """Each query has its own choices."""

    tokens: Tensor  # [B, Q, L, K]
    evidence: Tensor  # [B, Q, L, K], the log probability that the landmark's name fits
    pairs: Tensor  # [B, Q, L, K, PAIR_FEATURES], from each query
    itself: Tensor  # [B, Q, L, K]

    def belief(self) -> Tensor:
        """The evidence, measured from the best choice's."""
        return self.evidence - self.evidence.amax(-1, keepdim=True)


def find_landmarks(evidence: Tensor, pairs: Tensor, seeds: Tensor) -> Landmarks:
    """From log probabilities [B, N, L], the pair features [B, Q, N, P] of the queries, and their tokens [B, Q].

    Of things that a name fits equally well, each query takes the nearest, so that their order changes nothing.
    """
    evidence = evidence.mT[:, None].expand(-1, pairs.shape[1], -1, -1)
    index = (evidence - _NEARNESS * pairs[:, :, None, :, 0]).topk(min(_CHOICES, evidence.shape[3])).indices
    chosen = pairs.gather(2, index.flatten(2)[..., None].expand(-1, -1, -1, pairs.shape[3]))
    return Landmarks(
        index, evidence.gather(3, index), chosen.unflatten(2, index.shape[2:]), seeds[..., None, None] == index
    )


def soft_ranks(scales: Tensor, softness: Tensor, weight: Tensor) -> Tensor:
    """The weight [B, N] of the other things that come before each, and after it, on `scales` [B, N, K]; [B, N, 2K]."""
    before = ((scales[:, :, None] - scales[:, None]) / softness).sigmoid()
    ahead = (weight[:, None, None] @ before)[:, :, 0] - weight[..., None] / 2
    return torch.cat([ahead, weight.sum(1)[:, None, None] - weight[..., None] - ahead], -1)


def rank_features(
    geometry: LayoutFeatures, seeds: Tensor, candidacy: Tensor, landmarks: Landmarks, used: Tensor, scores: Tensor
) -> Tensor:
    """[B, Q, RANK_FEATURES] for the queries at the tokens `seeds` [B, Q]; `candidacy` is how much each counts.

    `used` [B, L] are the landmarks that the sentence names, and `scores` [B, Q, 2] are learned measures.
    """
    places, weight = take(geometry.positions, seeds), candidacy[..., None] / (candidacy.sum(1)[:, None, None] + 1e-3)
    # Of several things that a landmark's name fits, each query takes the nearest.
    belief = 2 * landmarks.belief()
    lengths = landmarks.pairs[..., :2].float()
    share = (belief - 6 * lengths[..., 0] - 30 * landmarks.itself).softmax(-1)
    away = (share[..., None] * lengths).sum(3) * used[:, None, :, None]
    spots = take(geometry.positions, landmarks.tokens)

    faced = (weight * take(geometry.facings, seeds)).sum(1, keepdim=True)
    turned = (weight * take(geometry.gazes, seeds)).sum(1, keepdim=True)
    facings = take(geometry.facings, landmarks.tokens[:, :, -1])
    view = (weight * share[:, :, -1]).flatten(1)[:, None] @ facings.flatten(1, 2)
    view = view * used[:, None, -1:]
    centred = places - (weight * places).sum(1, keepdim=True)
    seen = [seen_along(centred, F.normalize(gaze, dim=-1)) for gaze in (faced, view, turned)]
    # Left or right of a landmark, in the view that the sentence sets.
    beside = seen_along(places[:, :, None] - (share[..., None] * spots).sum(3), F.normalize(view, dim=-1)[:, None])
    beside = F.normalize(beside[:, :, :: LANDMARKS - 1], dim=-1, eps=0.1).flatten(2)

    apart = (
        torch.cdist(places, places)
        + 20 * (1 - candidacy[:, None]) ** 2
        + 20 * torch.eye(seeds.shape[1], device=seeds.device)
    )
    alone, between = apart.amin(2, keepdim=True).clamp(max=4), _between(places, spots, belief, landmarks.itself, used)
    measures = [away[:, :, :2].flatten(2), seen[0], seen[1], seen[2][..., :1], alone, between / 2, scores]
    scales = torch.cat([take(geometry.scales, seeds), *measures], -1)
    softness = _softness(scales.device)
    ranks = soft_ranks(scales, softness, candidacy).clamp(min=0)
    lead = ((scales - (weight * scales).sum(1, keepdim=True)) / (8 * softness)).tanh()
    coherence = torch.cat([faced.norm(dim=-1, keepdim=True), view.norm(dim=-1, keepdim=True)], -1).expand(
        -1, seeds.shape[1], -1
    )
    crowd = candidacy.sum(1)[:, None, None].log1p().expand_as(alone)
    spread = centred[..., :2].norm(dim=-1, keepdim=True)
    spread = spread / ((weight * spread).sum(1, keepdim=True) + 0.05)
    others = [beside, coherence, crowd, alone / 2, between, spread.clamp(max=3), away[:, :, 0]]
    return torch.cat([(-2 * ranks).exp(), (-2 * (ranks - 1).square()).exp(), ranks.clamp(max=5) / 2, lead, *others], -1)


@cache
def _softness(device: torch.device) -> Tensor:
    with torch.inference_mode(False):
        return torch.tensor(_SOFTNESS, device=device)


def _between(places: Tensor, spots: Tensor, belief: Tensor, itself: Tensor, used: Tensor) -> Tensor:
    """[B, Q, 1]: how far each query is from the line between two anchors, or between two things of one name."""
    two = used[:, 1, None, None]
    starts, ends = spots[:, :, 0, :, None], torch.where(two[..., None], spots[:, :, 1], spots[:, :, 0])[:, :, None]
    span, offset = ends - starts, places[:, :, None, None] - starts
    along = (offset * span).sum(-1) / (span.square().sum(-1) + 0.01)
    aside = (offset - along[..., None] * span)[..., :2].norm(dim=-1) / (span.norm(dim=-1) + 0.01)
    doubt = belief[:, :, 0, :, None] + torch.where(two, belief[:, :, 1], belief[:, :, 0])[:, :, None]
    misfit = torch.hypot(2 * along - 1, 3 * aside) - doubt / 6 + 3 * itself[:, :, 0, :, None]
    return misfit.flatten(2).amin(2, keepdim=True).clamp(max=3)
