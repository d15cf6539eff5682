"""This module computes a sparse convolution's output and weight gradient in float32 on a CPU.

Gathering rows for a library's matrix product, and scattering the result, costs more than the product itself at a
U-Net's widths. This one reads and writes the rows where they lie.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from position3d_ros.compiled import kernel, subroutine
from position3d_ros.geometry.parallel import in_parallel
from position3d_ros.nn.sparse.simd import SIMD_WIDTH, load, multiply_add, store

_BLOCK = 240  # outputs that are finished together, while their inputs are in the cache
_WORK_PER_THREAD = 1e8  # multiplications; fewer do not pay for a thread


def multiply(features: Tensor, kernel: Tensor, table: Tensor) -> Tensor:
    """The sum over k of features[table[k]] @ kernel[k], for features [N, I], kernel [K, I, O] and table [K, M]."""
    panels = _padded(kernel).unflatten(2, (-1, SIMD_WIDTH)).transpose(1, 2)
    result = features.new_empty(table.shape[1], panels.shape[1] * SIMD_WIDTH)
    x, weights, rows, y = _arrays(features, panels, table, result)
    _in_parallel(partial(_multiply, x, weights, rows, y), table.shape[1] * kernel.numel())
    return result[:, : kernel.shape[2]]


def kernel_gradient(features: Tensor, gradient: Tensor, table: Tensor) -> Tensor:
    """features[table[k]].T @ gradient for each k, [K, I, O]."""
    padded = _padded(gradient)
    result = features.new_zeros(len(table), features.shape[1], padded.shape[1])
    x, g, rows, w = _arrays(features, padded, table, result)
    _in_parallel(partial(_kernel_gradient, x, g, rows, w), table.shape[1] * result.numel())
    return result[..., : gradient.shape[1]]


def _padded(values: Tensor) -> Tensor:
    return F.pad(values, (0, -values.shape[-1] % SIMD_WIDTH)) if values.shape[-1] % SIMD_WIDTH else values


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


def _in_parallel(job: Callable[[int, int], Any], work: int) -> None:
    in_parallel(job, min(torch.get_num_threads(), 1 + int(work / _WORK_PER_THREAD)))


@kernel("x: N I, panels: K P I L, table: K M, y: M O")
def _multiply(x: np.ndarray, panels: np.ndarray, table: np.ndarray, y: np.ndarray, part: int, parts: int) -> None:
    inputs, outputs = np.empty((2, _BLOCK), np.int64)
    channels = np.arange(x.shape[1])
    panel_rows = channels * SIMD_WIDTH
    for start in range(part * _BLOCK, len(y), parts * _BLOCK):
        y[start : start + _BLOCK] = 0
        for k in range(len(table)):
            count = _pairs(table[k], start, x.shape[1], y.shape[1], inputs, outputs)
            for panel in range(panels.shape[1] if count else 0):
                at = (k * panels.shape[1] + panel) * x.shape[1] * SIMD_WIDTH
                _accumulate(
                    y, panel * SIMD_WIDTH, outputs, x, inputs, channels, panels, at, panel_rows, count, len(channels)
                )


@kernel("x: N I, g: M O, table: K M, w: K I O")
def _kernel_gradient(x: np.ndarray, g: np.ndarray, table: np.ndarray, w: np.ndarray, part: int, parts: int) -> None:
    inputs, outputs = np.empty((2, _BLOCK), np.int64)
    channels = np.arange(x.shape[1])
    kernel_rows = channels * g.shape[1]
    for start in range(0, len(g), _BLOCK):
        for k in range(part, len(table), parts):
            count = _pairs(table[k], start, x.shape[1], g.shape[1], inputs, outputs)
            for column in range(0, g.shape[1] if count else 0, SIMD_WIDTH):
                at = k * x.shape[1] * g.shape[1] + column
                _accumulate(w, at, kernel_rows, x, channels, inputs, g, column, outputs, len(channels), count)


@subroutine(inline="always")
def _pairs(cell: np.ndarray, start: int, width: int, out_width: int, inputs: np.ndarray, outputs: np.ndarray) -> int:
    """List where each pair's rows begin, for one cell of the kernel and one block of outputs. Returns how many."""
    count = 0
    for row in range(start, min(start + _BLOCK, len(cell))):
        inputs[count], outputs[count] = cell[row] * width, row * out_width
        count += cell[row] >= 0
    return count


@subroutine()
def _accumulate(
    c: np.ndarray,
    c_at: int,
    c_rows: np.ndarray,
    a: np.ndarray,
    a_rows: np.ndarray,
    a_columns: np.ndarray,
    b: np.ndarray,
    b_at: int,
    b_rows: np.ndarray,
    rows: int,
    depth: int,
) -> None:
    """C += A @ B for A [rows, depth] and B [depth, SIMD_WIDTH], whose rows and columns begin at the given flat indices.

    Six rows of C fill AVX2's registers. A short tile repeats its last row, which only stores the same sum again.
    """
    for i0 in range(0, rows, 6):
        last = rows - 1
        i1, i2, i3, i4, i5 = (
            min(i0 + 1, last),
            min(i0 + 2, last),
            min(i0 + 3, last),
            min(i0 + 4, last),
            min(i0 + 5, last),
        )
        a0, a1, a2, a3, a4, a5 = a_rows[i0], a_rows[i1], a_rows[i2], a_rows[i3], a_rows[i4], a_rows[i5]
        c0, c1, c2 = c_at + c_rows[i0], c_at + c_rows[i1], c_at + c_rows[i2]
        c3, c4, c5 = c_at + c_rows[i3], c_at + c_rows[i4], c_at + c_rows[i5]
        s0, s1, s2, s3, s4, s5 = load(c, c0), load(c, c1), load(c, c2), load(c, c3), load(c, c4), load(c, c5)
        for step in range(depth):
            column, values = a_columns[step], load(b, b_at + b_rows[step])
            s0, s1 = multiply_add(a, a0 + column, values, s0), multiply_add(a, a1 + column, values, s1)
            s2, s3 = multiply_add(a, a2 + column, values, s2), multiply_add(a, a3 + column, values, s3)
            s4, s5 = multiply_add(a, a4 + column, values, s4), multiply_add(a, a5 + column, values, s5)
        for at, total in ((c0, s0), (c1, s1), (c2, s2), (c3, s3), (c4, s4), (c5, s5)):
            store(c, at, total)
