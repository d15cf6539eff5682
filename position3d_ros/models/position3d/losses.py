"""These losses make up the training objective (section 3.4, equations 26-29)."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from position3d_ros.models.position3d.decoder import LayerOutput
from position3d_ros.models.position3d.query_generation import Tokens, Words
from position3d_ros.nn.losses import mask_terms, masked_mean

_TEMPERATURE = 0.07


@dataclass(frozen=True)
class LossWeights:
    """These are the lambdas of equation 29; the defaults are the paper's."""

    mask: float = 1.0
    confidence: float = 0.1
    centre: float = 0.5
    contrastive: float = 0.1
    negative: float = 0.1  # of a query that is no target, within the confidence loss


class Targets(NamedTuple):
    """This is what each of Q queries should predict."""

    positive: Tensor  # [B, Q]: it answers for a target
    masks: Tensor  # [B, Q, N], of that target
    centres: Tensor  # [B, Q, 3]
    span: Tensor  # [B, T]: the words that name the target


def contrastive_loss(features: Tensor, valid: Tensor, positive: Tensor, words: Words, span: Tensor) -> Tensor:
    """EDA's alignment: a target's queries pick out its words, and its words pick out its queries."""
    logits = F.normalize(features, dim=-1) @ F.normalize(words.features, dim=-1).mT / _TEMPERATURE
    logits = logits.float().masked_fill(~(valid[:, :, None] & words.valid[:, None]), -1e4)
    return -masked_mean(logits.log_softmax(1) + logits.log_softmax(2), positive[:, :, None] & span[:, None]) / 2


def position3d_losses(
    outputs: list[LayerOutput], queries: Tokens, scene: Tokens, words: Words, targets: Targets, weights: LossWeights
) -> dict[str, Tensor]:
    """Return the weighted terms of equation 29. Every layer is supervised, the deeper ones more."""
    positive = targets.positive & queries.valid
    rows, columns = positive.nonzero(as_tuple=True)
    count = max(len(rows), 1)
    emphasis = torch.where(positive, 1.0, weights.negative) * queries.valid
    terms = []
    for output in outputs:
        confidence = F.binary_cross_entropy_with_logits(
            output.confidence.float(), positive.float(), emphasis, reduction="sum"
        )
        masks = torch.add(*mask_terms(output.masks[rows, columns], targets.masks[rows, columns], scene.valid[rows]))
        centres = (output.centres[rows, columns] - targets.centres[rows, columns]).abs()
        terms.append(torch.stack([masks.sum() / count, confidence / emphasis.sum(), centres.sum() / count]))
    depth = torch.arange(1.0, len(outputs) + 1, device=positive.device)
    mask, confidence, centre = (depth[:, None] * torch.stack(terms)).sum(0) / depth.sum()
    return {
        "mask": weights.mask * mask,
        "confidence": weights.confidence * confidence,
        "centre": weights.centre * centre,
        "contrastive": weights.contrastive
        * contrastive_loss(outputs[-1].features, queries.valid, positive, words, targets.span),
    }
