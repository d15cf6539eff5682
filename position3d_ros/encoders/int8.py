"""This module quantises linear layers to int8, which an x86 CPU multiplies two to four times as fast as floats."""

import platform
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn

from position3d_ros.compiled import kernel

_TOP, _ZERO = 127, 128
_ROWS = 256  # a typical input, for which the weights are laid out


def serves_in_int8(device: torch.device) -> bool:
    x86 = device.type == "cpu" and platform.machine() in ("x86_64", "AMD64")
    return x86 and torch.backends.mkldnn.is_available() and (_never_saturates(False) or _never_saturates(True))


@cache
def _never_saturates(limit_pairs: bool) -> bool:
    """Whether this machine multiplies the largest inputs with every pattern of eight weights without saturating."""
    weight = (torch.arange(256)[:, None] >> torch.arange(8) & 1).float().repeat(1, 8)
    y = Int8Linear(weight, torch.zeros(len(weight)), limit_pairs)(torch.ones(_ROWS, weight.shape[1]))
    return torch.allclose(y, weight.sum(1).expand_as(y), rtol=0.01)


class Int8Linear(nn.Module):
    """A quantised layer for inference. Each input row has its own scale, as a few of a transformer's tokens are huge.

    A CPU without VNNI adds each pair of neighbouring products in 16 bits, which saturate. `limit_pairs` scales the
    weights so that the sum of a pair is in range as well. By default it is set where this machine needs it.
    """

    def __init__(self, weight: Tensor, bias: Tensor, limit_pairs: bool | None = None) -> None:
        super().__init__()
        width = weight.shape[1]
        if limit_pairs is None:
            limit_pairs = not _never_saturates(False)
        if limit_pairs:  # rounded, a pair then sums to 128 at most, and 128 * 255 fits
            weight = torch.cat([weight, weight[:, 0 : width - 1 : 2] + weight[:, 1::2]], 1)
        rounded, steps = _round_rows(weight.contiguous().numpy())
        signed = torch.from_numpy((rounded[:, :width] ^ np.uint8(_ZERO)).view(np.int8))
        self.packed = torch.ops.onednn.qlinear_prepack(signed, [_ROWS, width])
        self.scales, self.bias = torch.from_numpy(steps[:, 0]), bias.clone()
        self.zeros = torch.zeros(len(weight), dtype=torch.long)

    def forward(self, x: Tensor) -> Tensor:
        rounded, steps = map(torch.from_numpy, _round_rows(x.reshape(-1, x.shape[-1]).contiguous().numpy()))
        y = torch.ops.onednn.qlinear_pointwise.default(
            rounded, 1.0, _ZERO, self.packed, self.scales, self.zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcmul(self.bias, y, steps, out=y).view(*x.shape[:-1], -1)


@kernel("rows: N D")
def _round_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Bytes [N, D] with 128 for zero, and the step [N, 1] between two of each row's."""
    rounded, steps = np.empty(rows.shape, np.uint8), np.empty((len(rows), 1), np.float32)
    bits, step_bits = rows.view(np.uint32), steps.view(np.uint32)
    for i in range(len(rows)):
        peak = np.uint32(0)
        for j in range(rows.shape[1]):  # floats of one sign are ordered as their bits are, and this loop vectorises
            peak = max(peak, np.uint32(bits[i, j] & np.uint32(0x7FFFFFFF)))
        step_bits[i, 0] = peak
        steps[i, 0] = max(steps[i, 0], 1e-12) / _TOP
        scale = np.float32(1) / steps[i, 0]
        for j in range(rows.shape[1]):
            rounded[i, j] = np.int32(rows[i, j] * scale + np.float32(_ZERO + 0.5))
    return rounded, steps
