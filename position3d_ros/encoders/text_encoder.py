"""This module embeds sentences and their tokens with a small frozen text encoder, MiniLM."""

from typing import Any, NamedTuple

import numpy as np
import torch
from cachetools import LRUCache
from torch import Tensor
from torch.nn import functional as F

from position3d_ros.encoders.pretrained import MINILM
from position3d_ros.errors import TextError
from position3d_ros.nn.cuda_graphs import padded

MAX_PIECES = 512  # the encoder's limit
PIECE_STEP = 16  # for CUDA graphs, sentences are padded to a multiple of this
_LAYERS = (1, 4)  # an early one knows which word it is, a later one its part in the sentence
_PHRASE_CACHE_SIZE = 5000  # several times the vocabulary of labels
_PHRASE_BATCH = 128  # phrases of about one length, so that little of the work is on padding


class Pieces(NamedTuple):
    """A padded batch of tokenised sentences."""

    ids: Tensor  # [B, T]
    valid: Tensor  # [B, T]


class TextEncoder:
    """MiniLM and its tokenizer. With `exact`, which training sets, it runs in float32 on a GPU too."""

    def __init__(self, device: torch.device, exact: bool = False) -> None:
        self.device = device
        self.model, self.tokenizer = MINILM.load(device, torch.float32 if exact or device.type == "cpu" else torch.half)
        self._known_phrases: LRUCache[str, Tensor] = LRUCache(_PHRASE_CACHE_SIZE)

    def split(self, texts: list[str]) -> tuple[Pieces, np.ndarray, list[list[int | None]]]:
        """The word pieces on the CPU, their offsets [B, T, 2] in characters, and their words: None for special ones."""
        batch = self.tokenizer(texts, padding=True, truncation=True, max_length=MAX_PIECES, return_offsets_mapping=True)
        ids, mask, offsets = (np.array(batch[key]) for key in ("input_ids", "attention_mask", "offset_mapping"))
        pieces = Pieces(torch.from_numpy(ids), torch.from_numpy(mask).bool())
        return pieces, offsets, [batch.word_ids(i) for i in range(len(texts))]

    def split_one(self, text: str) -> tuple[Pieces, np.ndarray, list[int | None]]:
        """The same for one sentence that is to be served: its pieces are padded, and on the device."""
        pieces, (offsets,), (word_ids,) = self.split([text])
        if len(offsets) >= MAX_PIECES:
            raise TextError(f"the text is too long: it splits into {MAX_PIECES} word pieces or more")
        return Pieces(*(padded(values.to(self.device), PIECE_STEP, 1) for values in pieces)), offsets, word_ids

    def features(self, pieces: Pieces) -> Tensor:
        """Each token's features [B, T, 768], on the device that the pieces are on."""
        hidden = self._states(pieces, max(_LAYERS))
        return torch.cat([F.layer_norm(hidden[i].float(), hidden[i].shape[-1:]) for i in _LAYERS], -1)

    def embeddings(self, pieces: Pieces) -> Tensor:
        """Each sentence's embedding, as unit vectors [B, 384] on the device that the pieces are on."""
        return F.normalize((self._states(pieces, None)[-1].float() * pieces.valid[..., None]).sum(1), dim=-1)

    def __call__(self, texts: list[str]) -> Tensor:
        """Embed sentences as unit vectors [B, 384]."""
        return self.embeddings(Pieces(*(values.to(self.device) for values in self.split(texts)[0])))

    def phrases(self, phrases: list[str]) -> Tensor:
        """Embed phrases as a call does. Recent ones come from a cache."""
        vectors = {phrase: self._known_phrases[phrase] for phrase in phrases if phrase in self._known_phrases}
        new = sorted(set(phrases) - vectors.keys(), key=lambda phrase: (len(phrase), phrase))
        for start in range(0, len(new), _PHRASE_BATCH):
            batch = new[start : start + _PHRASE_BATCH]
            vectors.update(zip(batch, self(batch), strict=True))
        self._known_phrases.update(vectors)
        return torch.stack([vectors[phrase] for phrase in phrases])

    @torch.no_grad()
    def _states(self, pieces: Pieces, depth: int | None) -> list[Tensor]:
        if self.model.device != pieces.ids.device:
            self.model.to(pieces.ids.device)
        return bert_states(self.model, pieces.ids, pieces.valid, depth)


def bert_states(model: Any, ids: Tensor, valid: Tensor, depth: int | None = None) -> list[Tensor]:
    """A BERT's or a RoBERTa's hidden states before and after each layer. Its own `forward` may synchronise CUDA."""
    hidden, heads, allowed = [model.embeddings(ids)], model.config.num_attention_heads, valid[:, None, None]
    for layer in model.encoder.layer[:depth]:
        x, own = hidden[-1], layer.attention.self
        inputs = (part(x).unflatten(2, (heads, -1)).transpose(1, 2) for part in (own.query, own.key, own.value))
        attended = F.scaled_dot_product_attention(next(inputs), next(inputs), next(inputs), allowed)
        x = layer.attention.output(attended.transpose(1, 2).flatten(2), x)
        hidden.append(layer.output(layer.intermediate(x), x))
    return hidden
