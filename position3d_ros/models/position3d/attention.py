"""Attention takes an additive bias here, which an embedding of relative positions supplies."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Attention(nn.Module):
    """This computes multi-head Softmax(bias + QK / sqrt(d)) V."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query = nn.Linear(width, width)
        self.key_value = nn.Linear(width, 2 * width)
        self.output = nn.Linear(width, width)

    def forward(self, queries: Tensor, keys: Tensor, valid: Tensor, bias: Tensor | None = None) -> Tensor:
        """Return [B, Q, D] for queries [B, Q, D], keys [B, N, D], their validity [B, N] and bias [B, H, Q, N]."""
        if bias is not None:
            return self.attend(queries, self.key_value(keys), valid[:, None], bias)[0]
        heard = F.scaled_dot_product_attention(*self._heads(queries, self.key_value(keys)), valid[:, None, None])
        return self.output(heard.transpose(1, 2).flatten(2))

    def attend(
        self, queries: Tensor, key_values: Tensor, allowed: Tensor, bias: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return the output and its weights [B, H, Q, N], for keys that have been through `key_value`.

        `allowed` is [B, Q or 1, N], and `bias` [B, H, Q or 1, N].
        """
        query, key, value = self._heads(queries, key_values)
        logits = (query * query.shape[-1] ** -0.5) @ key.mT + torch.where(allowed, 0.0, -1e4)[:, None]
        weights = (logits if bias is None else logits + bias).softmax(-1)
        return self.output((weights @ value).transpose(1, 2).flatten(2)), weights

    def _heads(self, queries: Tensor, key_values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        key, value = key_values.view(*key_values.shape[:2], 2, self.heads, -1).permute(2, 0, 3, 1, 4).unbind()
        return self.query(queries).view(*queries.shape[:2], self.heads, -1).transpose(1, 2), key, value


def compress(offsets: Tensor) -> Tensor:
    """Take the signed logarithm, as the authors do of offsets."""
    return offsets.sign() * torch.log2(1 + 2 * offsets.abs())


class Relation(nn.Module):
    """Rel(.), equations 7 and 16: an MLP from the offset between two positions to one bias for each head."""

    def __init__(self, hidden: int, heads: int, pair_features: int = 0, text_width: int = 0) -> None:
        super().__init__()
        self.input = nn.Linear(3 + pair_features, hidden)
        self.output = nn.Linear(hidden, heads, bias=False)
        self.modulation = nn.Linear(text_width, 2 * hidden) if text_width else None

    def forward(
        self, origins: Tensor, positions: Tensor, pairs: Tensor | None = None, text: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """origins [B, Q, 3], positions [B, N, 3] or each origin's own [B, Q, N, 3], pairs [B, Q, N, P], text [B, D].

        Returns the bias [B, H, Q, N] and the hidden layer [B, Q, N, R].
        """
        features = compress(origins[:, :, None] - (positions if positions.ndim == 4 else positions[:, None]))
        if pairs is not None:
            features = torch.cat([features, pairs], -1)
        if self.modulation is None:
            hidden = self.input(features).relu()
        else:  # the text scales and shifts each hidden unit; folded into the weights, that costs nothing per pair
            scale, shift = self.modulation(text)[:, None].chunk(2, -1)
            hidden = torch.baddbmm(self.input.bias + shift, features.flatten(1, 2), self.input.weight.T * (1 + scale))
            hidden = hidden.relu().unflatten(1, features.shape[1:3])
        return self.output(hidden).permute(0, 3, 1, 2), hidden
