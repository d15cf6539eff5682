"""The training objective (section 3.4, equations 26-29)."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from position3d_ros.geometry.sampling import take
from position3d_ros.models.position3d.decoder import LayerOutput
from position3d_ros.models.position3d.query_generation import Tokens, Words

_TEMPERATURE = 0.07


@dataclass(frozen=True)
class LossWeights:
    """The lambdas of equation 29; the defaults are the paper's."""

    mask: float = 1.0
    confidence: float = 0.1
    centre: float = 0.5
    contrastive: float = 0.1
    negative: float = 0.1  # of a query that is no target, within the confidence loss


class Targets(NamedTuple):
    """A query answers for the instance that its seed token lies in."""

    positive: Tensor  # [B, N]: the token belongs to a target
    same: Tensor  # [B, N, N]: two tokens belong to one instance
    centres: Tensor  # [B, N, 3], of each token's instance
    span: Tensor  # [B, T]: the words that name the target


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum().clamp(min=1)


def mask_loss(logits: Tensor, truth: Tensor, valid: Tensor) -> Tensor:
    """Equation 26 for each of the masks [P, N]."""
    truth = (truth & valid).float()
    entropy = (F.binary_cross_entropy_with_logits(logits, truth, reduction="none") * valid).sum(1) / valid.sum(1)
    probability = logits.sigmoid() * valid
    return entropy + 1 - (2 * (probability * truth).sum(1) + 1) / (probability.sum(1) + truth.sum(1) + 1)


def contrastive_loss(features: Tensor, valid: Tensor, positive: Tensor, words: Words, span: Tensor) -> Tensor:
    """EDA's alignment: a target's queries pick out its words, and its words pick out its queries."""
    logits = F.normalize(features, dim=-1) @ F.normalize(words.features, dim=-1).mT / _TEMPERATURE
    logits = logits.masked_fill(~(valid[:, :, None] & words.valid[:, None]), -1e4)
    return -masked_mean(logits.log_softmax(1) + logits.log_softmax(2), positive[:, :, None] & span[:, None]) / 2


def position3d_losses(
    outputs: list[LayerOutput], queries: Tokens, scene: Tokens, words: Words, targets: Targets, weights: LossWeights
) -> dict[str, Tensor]:
    """The weighted terms of equation 29. Every layer is supervised, the deeper ones more."""
    positive = take(targets.positive, queries.seeds) & queries.valid
    rows, columns = positive.nonzero(as_tuple=True)
    seeds, count = queries.seeds[rows, columns], max(len(rows), 1)
    emphasis = torch.where(positive, 1.0, weights.negative) * queries.valid
    terms = []
    for output in outputs:
        confidence = F.binary_cross_entropy_with_logits(output.confidence, positive.float(), emphasis, reduction="sum")
        masks = mask_loss(output.masks[rows, columns], targets.same[rows, seeds], scene.valid[rows])
        centres = (output.centres[rows, columns] - targets.centres[rows, seeds]).abs()
        terms.append(torch.stack([masks.sum() / count, confidence / emphasis.sum(), centres.sum() / count]))
    depth = torch.arange(1.0, len(outputs) + 1, device=positive.device)
    mask, confidence, centre = depth @ torch.stack(terms) / depth.sum()
    return {
        "mask": weights.mask * mask,
        "confidence": weights.confidence * confidence,
        "centre": weights.centre * centre,
        "contrastive": weights.contrastive
        * contrastive_loss(outputs[-1].features, queries.valid, positive, words, targets.span),
    }
