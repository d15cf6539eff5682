"""This module rebuilds the layers of SigLIP's two transformers for fast inference."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from position3d_ros.encoders.int8 import Int8Linear


def _linear(parts: list[nn.Linear], int8: bool) -> nn.Module:
    weight, bias = (torch.cat([getattr(part, name) for part in parts]) for name in ("weight", "bias"))
    if int8:
        return Int8Linear(weight, bias)
    joined = nn.Linear(weight.shape[1], weight.shape[0], device="meta")
    joined.weight, joined.bias = nn.Parameter(weight, False), nn.Parameter(bias, False)
    return joined


class Layer(nn.Module):
    """One of transformers' SiglipEncoderLayer, with its queries, keys and values from a single product."""

    def __init__(self, layer: Any, int8: bool) -> None:
        super().__init__()
        attention = layer.self_attn
        self.heads, self.first_norm, self.second_norm = attention.num_heads, layer.layer_norm1, layer.layer_norm2
        self.qkv = _linear([attention.q_proj, attention.k_proj, attention.v_proj], int8)
        self.output, self.fc1, self.fc2 = (
            _linear([part], int8) for part in (attention.out_proj, layer.mlp.fc1, layer.mlp.fc2)
        )
        # The exact function is within a thousandth of the tanh form that it was trained with, and five times as fast.
        self.approximate = "none" if int8 else "tanh"

    def forward(self, x: Tensor, last_only: bool = False, complete: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        """For tokens [B, N, D]. `complete` adds the keys and values of others to theirs, [2, B, H, N, D / H]."""
        inputs = self.qkv(self.first_norm(x)).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        queries, (keys, values) = inputs[0], complete(inputs[1:]) if complete else inputs[1:]
        if last_only:
            x, queries = x[:, -1:], queries[:, :, -1:]
        x = self.output(F.scaled_dot_product_attention(queries, keys, values).transpose(1, 2).flatten(2)).add_(x)
        hidden = self.fc1(self.second_norm(x))
        return self.fc2(torch.ops.aten.gelu_(hidden, approximate=self.approximate)).add_(x)
