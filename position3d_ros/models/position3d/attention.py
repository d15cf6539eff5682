"""Attention with a bias, and the relation embedding that supplies it."""

import torch
from torch import Tensor, nn


class Attention(nn.Module):
    """Multi-head Softmax(bias + QK / sqrt(d)) V."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query = nn.Linear(width, width)
        self.key_value = nn.Linear(width, 2 * width)
        self.output = nn.Linear(width, width)

    def forward(
        self, queries: Tensor, keys: Tensor, allowed: Tensor, bias: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """queries [B, Q, D], keys [B, N, D], allowed [B, Q or 1, N], bias [B, H, Q or 1, N].

        Returns the result [B, Q, D] and the weights [B, H, Q, N].
        """
        return self.attend(queries, self.key_value(keys), allowed, bias)

    def attend(
        self, queries: Tensor, key_values: Tensor, allowed: Tensor, bias: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The same, for keys that have been through `key_value`."""
        query = self.query(queries).unflatten(2, (self.heads, -1)).transpose(1, 2)
        key, value = key_values.unflatten(2, (2, self.heads, -1)).permute(2, 0, 3, 1, 4)
        logits = (query * query.shape[-1] ** -0.5) @ key.mT + torch.where(allowed, 0.0, -1e4)[:, None]
        weights = (logits if bias is None else logits + bias).softmax(-1)
        return self.output((weights @ value).transpose(1, 2).flatten(2)), weights


def compress(offsets: Tensor) -> Tensor:
    """The signed logarithm that the authors apply to offsets."""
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
