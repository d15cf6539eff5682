"""The small frozen text encoder."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from position3d_ros.nn.pretrained import MINILM

MAX_PIECES = 512  # the encoder's limit
_LAYERS = (1, 4)  # an early one knows which word it is, a later one its part in the sentence


class EncodedText(NamedTuple):
    features: Tensor  # [B, T, 768]
    valid: Tensor  # [B, T]
    meaning: Tensor  # [B, 384], unit vectors
    offsets: np.ndarray  # [B, T, 2], in characters
    word_ids: list[list[int | None]]  # the word of each piece; None for special ones


class TextEncoder:
    def __init__(self, device: torch.device, dtype: torch.dtype = torch.float32) -> None:
        self.device = device
        self.model, self.tokenizer = MINILM.load(device, dtype)

    @torch.no_grad()
    def __call__(self, texts: list[str]) -> EncodedText:
        batch = self.tokenizer(texts, padding=True, truncation=True, max_length=MAX_PIECES, return_offsets_mapping=True)
        ids, mask = (torch.tensor(batch[key], device=self.device) for key in ("input_ids", "attention_mask"))
        hidden = self.model(input_ids=ids, attention_mask=mask, output_hidden_states=True).hidden_states
        features = torch.cat([F.layer_norm(hidden[i].float(), hidden[i].shape[-1:]) for i in _LAYERS], -1)
        meaning = F.normalize((hidden[-1].float() * mask[..., None]).sum(1), dim=-1)
        word_ids = [batch.word_ids(i) for i in range(len(texts))]
        return EncodedText(features, mask.bool(), meaning, np.array(batch["offset_mapping"]), word_ids)
