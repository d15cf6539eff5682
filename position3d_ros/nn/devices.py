"""This module chooses the device and the floating-point precision."""

import os
import re
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

import torch
from lightning_utilities import apply_to_collection

from position3d_ros.errors import ModelError

Tensors = TypeVar("Tensors")
_WITHOUT_BFLOAT16 = re.compile("SSE41|AVX|AVX2.*|AVX512_CORE(_VNNI)?")  # of oneDNN's instruction sets


def choose_device(name: str) -> torch.device:
    """`name` is "auto", "cpu", "cuda" or "cuda:N"."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
    except RuntimeError as error:
        raise ModelError(f"unknown device {name!r}; use auto, cpu, cuda or cuda:N") from error
    if device.type not in ("cpu", "cuda"):
        raise ModelError(f"unsupported device {name!r}; use auto, cpu, cuda or cuda:N")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise ModelError(
            f"device {name!r} is not available: torch {torch.__version__} sees {torch.cuda.device_count()} GPUs"
        )
    return device


def moved_to(tensors: Tensors, device: torch.device) -> Tensors:
    """Move tensors, in any tuples and lists, to the device."""
    return apply_to_collection(tensors, torch.Tensor, lambda tensor: tensor.to(device))


def half_precision(device: torch.device) -> AbstractContextManager:
    """Autocast on a GPU, as in training. The cache of casts is off, because a CUDA graph must not read from it."""
    return torch.autocast("cuda", torch.float16, cache_enabled=False) if device.type == "cuda" else nullcontext()


def encoder_dtype(device: torch.device) -> torch.dtype:
    """Half precision where the hardware has it. Emulated bfloat16 is several times slower than float32."""
    if device.type == "cuda":
        return torch.float16
    # Older torch has no way to ask, and float32 is right everywhere.
    capabilities: dict[str, bool] = getattr(torch.cpu, "get_capabilities", dict)()
    # Those are the hardware's. ATEN_CPU_CAPABILITY and ONEDNN_MAX_CPU_ISA may each forbid their use.
    cap = os.environ.get("ONEDNN_MAX_CPU_ISA", os.environ.get("DNNL_MAX_CPU_ISA", ""))
    allowed = torch.backends.cpu.get_cpu_capability() == "AVX512" and not _WITHOUT_BFLOAT16.fullmatch(cap.upper())
    return torch.bfloat16 if allowed and capabilities.get("avx512_bf16") else torch.float32
