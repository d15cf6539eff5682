"""This module loads the backbone of a public SPFormer or SSTNet checkpoint."""

import pickle
from collections import Counter
from pathlib import Path

import torch
from torch import Tensor

from position3d_ros.errors import ModelError, first_line
from position3d_ros.nn.sparse.unet import SparseUNet

_PARTS = ("input_conv", "unet", "output_layer")


def load_spformer(unet: SparseUNet, path: Path) -> str:
    """Fill every tensor of `unet`, or change nothing and say what does not fit. Returns a report."""
    found = {key.removeprefix("module."): value for key, value in _read(path).items()}
    wanted = unet.state_dict()
    own = {key: value for key, value in found.items() if key.split(".")[0] in _PARTS}
    first = own.get("input_conv.0.weight")
    older = first is not None and first.shape != wanted["input_conv.0.weight"].shape
    own = {key: _kernel(value, older) if value.ndim == 5 else value for key, value in own.items()}
    faults = {
        "missing": [key for key in wanted if key not in own and not key.endswith("num_batches_tracked")],
        "unexpected": [key for key in own if key not in wanted],
        "of another shape": [key for key in own if key in wanted and own[key].shape != wanted[key].shape],
    }
    if any(faults.values()):
        listed = "; ".join(f"{len(keys)} {fault}, such as {keys[0]}" for fault, keys in faults.items() if keys)
        raise ModelError(f"{path} does not fit the U-Net: of its tensors, {listed}")
    unet.load_state_dict(wanted | own)
    others = Counter(key.split(".")[0] for key in found if key not in own)
    return (
        f"Loaded all {len(own)} tensors of the backbone ({sum(p.numel() for p in unet.parameters()):,} parameters) "
        f"from {path}, with kernels as spconv {1 if older else 2} stores them. "
        f"Left out: {', '.join(f'{name} ({count})' for name, count in others.items()) or 'nothing'}."
    )


def _read(path: Path) -> dict[str, Tensor]:
    try:
        content = torch.load(path, "cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise ModelError(f"{path} is no checkpoint, or holds more than tensors and so is not safe to open") from error
    except Exception as error:  # a damaged file fails in many ways
        raise ModelError(f"cannot read {path}: {first_line(error)}") from error
    for key in ("model", "state_dict"):
        content = content.get(key, content) if isinstance(content, dict) else content
    if not isinstance(content, dict):
        raise ModelError(f"{path} holds a {type(content).__name__}, not named tensors")
    return {str(key): value for key, value in content.items() if isinstance(value, Tensor)}


def _kernel(stored: Tensor, older: bool) -> Tensor:
    """As (out, k, k, k, in)."""
    if older:
        return stored.permute(4, 0, 1, 2, 3)
    if stored.shape[1:4].numel() == 1:  # spconv 2 multiplies by such a kernel's memory as if it were (in, out)
        return stored.reshape(stored.shape[4], stored.shape[0]).T.reshape(stored.shape)
    return stored
