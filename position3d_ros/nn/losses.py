"""This module holds losses that several networks use."""

from torch import Tensor
from torch.nn import functional as F


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum().clamp(min=1)


def mask_terms(logits: Tensor, truth: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
    """The binary cross-entropy and the Dice loss of each of the masks [P, N], over its `valid` tokens."""
    logits, truth = logits.float(), (truth & valid).float()
    entropy = (F.binary_cross_entropy_with_logits(logits, truth, reduction="none") * valid).sum(1) / valid.sum(1)
    probability = logits.sigmoid() * valid
    return entropy, 1 - (2 * (probability * truth).sum(1) + 1) / (probability.sum(1) + truth.sum(1) + 1)


def focal_loss(logits: Tensor, truth: Tensor) -> Tensor:
    """The focal loss of each logit, with Lin et al.'s alpha of 0.25 and gamma of 2."""
    entropy = F.binary_cross_entropy_with_logits(logits.float(), truth.float(), reduction="none")
    return (0.75 - 0.5 * truth) * (1 - (-entropy).exp()) ** 2 * entropy
