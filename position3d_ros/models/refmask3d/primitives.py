"""Linguistic primitives construction makes the decoder's queries from the words (section 3.3, equations 6-9)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from position3d_ros.models.position3d.query_generation import Words
from position3d_ros.models.refmask3d.config import RefMask3DConfig

_FIRST_LOG_DEVIATION = -2.0


class Queries(NamedTuple):
    features: Tensor  # [B, Q, D]
    identity: Tensor  # [B, Q, D], their positional encoding
    assignment: Tensor | None = None  # [B, Q, T], of words to primitives
    relevance: Tensor | None = None  # [B, N]: the logits by which the top k points were chosen


class LinguisticPrimitivesConstruction(nn.Module):
    """Noise is drawn only in training, so that answers repeat."""

    def __init__(self, config: RefMask3DConfig) -> None:
        super().__init__()
        self.gumbel = config.gumbel
        self.mean = nn.Parameter(torch.randn(config.primitives, config.width))
        self.log_deviation = nn.Parameter(torch.full_like(self.mean, _FIRST_LOG_DEVIATION)) if config.gaussian else None
        self.query, self.key, self.value, self.output = (nn.Linear(config.width, config.width) for _ in range(4))

    def forward(self, words: Words) -> Queries:
        primitives = self.mean.expand(len(words.valid), -1, -1)
        if self.training and self.log_deviation is not None:
            primitives = primitives + self.log_deviation.exp() * torch.randn_like(primitives)
        similarity = self.query(primitives) @ self.key(words.features).mT * self.mean.shape[1] ** -0.5
        similarity = similarity.float().masked_fill(~words.valid[:, None], -1e4)
        if not self.gumbel:
            assignment = similarity.softmax(2)
        elif self.training:
            assignment = F.gumbel_softmax(similarity, hard=True)
        else:
            assignment = F.one_hot(similarity.argmax(2), similarity.shape[2]).float()
        # Primitives that chose one word would be equal from here on, but for the encoding that they bring along.
        return Queries(self.output(assignment @ self.value(words.features)), primitives, assignment)
