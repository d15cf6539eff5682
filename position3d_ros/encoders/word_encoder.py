"""This module wraps any Hugging Face text encoder as a part of a network that is trained."""

from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers import AutoTokenizer

from position3d_ros.encoders.pretrained import fetch, load_encoder, loading
from position3d_ros.encoders.text_encoder import MAX_PIECES, bert_states
from position3d_ros.errors import TextError


class Pieces(NamedTuple):
    """A padded batch of sentences."""

    ids: Tensor  # [B, T]
    valid: Tensor  # [B, T]
    offsets: Tensor  # [B, T, 2], in characters; empty for special pieces


class Splitter:
    """Tokenises sentences into word pieces."""

    def __init__(self, folder: Path) -> None:
        with loading(folder):
            self.tokenizer = AutoTokenizer.from_pretrained(folder)

    def __call__(self, texts: list[str]) -> Pieces:
        batch = self.tokenizer(texts, padding=True, return_offsets_mapping=True, split_special_tokens=True)
        ids, valid, offsets = (torch.tensor(batch[key]) for key in ("input_ids", "attention_mask", "offset_mapping"))
        if ids.shape[1] >= MAX_PIECES:
            longest = max(texts, key=len)[:40]
            raise TextError(f"the text {longest!r}… is too long: it splits into {MAX_PIECES} word pieces or more")
        return Pieces(ids, valid.bool(), offsets)


class WordEncoder(nn.Module):
    """Gives each token a feature. Unless it is `tuned`, its weights stay in `folder`, out of the state dict."""

    def __init__(self, folder: Path, tuned: bool) -> None:
        super().__init__()
        self.tuned, self.split = tuned, Splitter(folder)
        self.model = load_encoder(folder, torch.float32).requires_grad_(tuned)
        self.model.pooler = None
        self.width: int = self.model.config.hidden_size
        if not tuned:
            self.register_state_dict_post_hook(_leave_out)
            self.register_load_state_dict_pre_hook(_put_back)

    def train(self, mode: bool = True) -> "WordEncoder":
        return super().train(mode and self.tuned)

    @property
    def is_capturable(self) -> bool:
        """Whether inference is known not to synchronise with the device, which a CUDA graph requires."""
        return self.model.config.model_type in ("bert", "roberta")

    def forward(self, pieces: Pieces) -> Tensor:
        """Each token's features [B, T, width]."""
        if self.is_capturable and not self.training:
            return bert_states(self.model, pieces.ids, pieces.valid)[-1]
        return self.model(input_ids=pieces.ids, attention_mask=pieces.valid.long()).last_hidden_state


def _leave_out(encoder: WordEncoder, state: dict[str, Tensor], prefix: str, _: Any) -> None:
    for key in [key for key in state if key.startswith(prefix)]:
        del state[key]


def _put_back(encoder: WordEncoder, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    state.update(encoder.model.state_dict(prefix=f"{prefix}model."))


def copy_word_encoder(name: str, layers: int | None, destination: Path) -> None:
    """Save an encoder with its tokenizer; only its first `layers`, if that is given."""
    folder = fetch(name)
    model = load_encoder(folder, torch.float32, **({"num_hidden_layers": layers} if layers else {}))
    with loading(folder):
        model.save_pretrained(destination)
        Splitter(folder).tokenizer.save_pretrained(destination)
