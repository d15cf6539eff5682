"""Hungarian matching pairs queries with targets for the training objective (section 3.5, equations 10 and 11)."""

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn import functional as F

from position3d_ros.models.refmask3d.config import RefMask3DConfig
from position3d_ros.models.refmask3d.decoder import QueryOutput
from position3d_ros.nn.losses import mask_terms, masked_mean


@torch.no_grad()
def hungarian_match(
    output: QueryOutput, mask_features: Tensor, targets: Tensor, present: Tensor, config: RefMask3DConfig
) -> Tensor:
    """Return each target's query [B, G], or -1, by equation 11. `targets` [B, N, G] is their share of each voxel."""
    logits = output.masks(mask_features).float()
    with torch.autocast(logits.device.type, enabled=False):
        probability = logits.sigmoid()
        entropy = (F.softplus(logits).sum(2, keepdim=True) - logits @ targets) / logits.shape[2]
        dice = 1 - (2 * probability @ targets + 1) / (probability.sum(2, keepdim=True) + targets.sum(1)[:, None] + 1)
    confidence = output.confidence.float().sigmoid()[..., None]
    costs = config.entropy_weight * entropy + config.dice_weight * dice - config.confidence_weight * confidence
    matched = np.full(present.shape, -1)
    for row, (cost, count) in enumerate(zip(costs.nan_to_num().cpu().numpy(), present.sum(1).tolist(), strict=True)):
        queries, found = linear_sum_assignment(cost[:, :count])
        matched[row, found] = queries
    return torch.from_numpy(matched).to(logits.device)


def matching_losses(
    outputs: list[QueryOutput], matches: list[Tensor], mask_features: Tensor, targets: Tensor, config: RefMask3DConfig
) -> dict[str, Tensor]:
    """Sum equation 11 over the layers' outputs, as in Mask3D. `targets` is [B, G, N]."""
    rows = torch.arange(len(targets), device=targets.device)[:, None]
    confidence, weights, biases = [], [], []
    for output, match in zip(outputs, matches, strict=True):
        positive = (match[..., None] == torch.arange(output.confidence.shape[1], device=match.device)).any(1)
        entropy = F.binary_cross_entropy_with_logits(output.confidence.float(), positive.float(), reduction="none")
        confidence.append(masked_mean(entropy, torch.where(positive, 1.0, config.negative_weight)))
        weights.append(output.weights[rows, match])
        biases.append(output.bias[rows, match])
    logits = torch.baddbmm(torch.cat(biases, 1), torch.cat(weights, 1), mask_features.mT).flatten(0, 1)
    truth, real = targets.repeat(1, len(outputs), 1).flatten(0, 1), torch.cat(matches, 1).flatten() >= 0
    entropy, dice = (
        len(outputs) * masked_mean(term, real) for term in mask_terms(logits, truth, torch.ones_like(truth))
    )
    return {
        "confidence": config.confidence_weight * torch.stack(confidence).sum(),
        "entropy": config.entropy_weight * entropy,
        "dice": config.dice_weight * dice,
    }


def contrastive_loss(objects: Tensor, sentence: Tensor, match: Tensor, temperature: float) -> Tensor:
    """Equation 10 for objects [B, Q, D] and sentences [B, D], averaged over the targets."""
    similarity = F.cosine_similarity(objects.float(), sentence[:, None].float(), dim=2) / temperature
    return -masked_mean(similarity.log_softmax(1).gather(1, match.clamp(min=0)), match >= 0)
