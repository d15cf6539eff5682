"""This module lets SigLIP's text tower run on a third of its tokens, by inferring the padding from them.

A short phrase is padded to 64 tokens, and the tower works in that padding, so it cannot be dropped. But the tokens
vary together. Only some go through the layers, and the keys and values of the others are a linear function of theirs.
"""

from pathlib import Path

import torch
from torch import Tensor, nn

from position3d_ros.nn.checkpoints import read_tensors

PADDING_FILE = Path(__file__).parents[1] / "weights" / "siglip2" / "padding.safetensors"
LONGEST = 12  # tokens of a caption, at most; all that can hold a part of its phrase are computed


class InferredPadding(nn.Module):
    """Infers P tokens from K computed ones, in each of L layers with H heads of width D.

    computed: their places [K], the last one last. weights: [L, 2, H, P, K]. means: [L, 2, H, P, D].
    correction: [W + 1, W], a map and a shift that are added to the embedding.
    """

    def __init__(self, computed: Tensor, weights: Tensor, means: Tensor, correction: Tensor) -> None:
        super().__init__()
        self.computed, self.correction = computed, correction.float()  # in these types, whatever the tower's
        # The computed tokens pass through the same product unchanged.
        itself = torch.eye(len(computed)).expand(*weights.shape[:3], -1, -1)
        self.weights = nn.Buffer(torch.cat([itself, weights.float()], 3).flatten(1, 2))
        self.means = nn.Buffer(nn.functional.pad(means.float(), (0, 0, len(computed), 0))[..., None, :])

    @classmethod
    def read(cls, path: Path = PADDING_FILE) -> "InferredPadding":
        return cls(**read_tensors(path)[0])

    def completed(self, layer: int, key_values: Tensor) -> Tensor:
        """Extend the keys and values of the computed tokens [2, B, H, K, D] to all tokens [2, B, H, K + P, D]."""
        _, batch, heads, count, size = key_values.shape
        side_by_side = key_values.permute(0, 2, 3, 1, 4).reshape(2 * heads, count, batch * size)
        completed = torch.bmm(self.weights[layer], side_by_side).view(2, heads, -1, batch, size)
        return completed.add_(self.means[layer]).permute(0, 3, 1, 2, 4)

    def corrected(self, embeddings: Tensor) -> Tensor:
        return embeddings + torch.addmm(self.correction[-1], embeddings, self.correction[:-1])
