"""The reader's network is MiniLM under low-rank adapters (LoRA; Hu et al., 2022), with small heads on top."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from position3d_ros.encoders.text_encoder import Pieces, bert_states
from position3d_ros.language.request import RELATIONS, WORD_ROLES, Intent
from position3d_ros.nn.layers import mlp

_SQUARE = ("attention.self.query", "attention.self.key", "attention.self.value", "attention.output.dense")


@dataclass(frozen=True)
class ReaderNetworkConfig:
    rank: int = 24
    layers: int = 6  # these three are MiniLM's
    width: int = 384
    feed_forward: int = 1536


class Reading(NamedTuple):
    """These are logits, for B utterances of T word pieces."""

    intent: Tensor  # [B, len(Intent)]
    relation: Tensor  # [B, len(RELATIONS)]
    roles: Tensor  # [B, T, len(WORD_ROLES)]
    container: Tensor  # [B, T]
    parts: Tensor  # [B, T, 3]: a word names neither, a part, or the thing that this is a part of


class _Adapter(nn.Module):
    def __init__(self, inputs: int, outputs: int, rank: int) -> None:
        super().__init__()
        self.down, self.up = nn.Linear(inputs, rank, bias=False), nn.Linear(rank, outputs)
        nn.init.zeros_(self.up.weight)
        nn.init.zeros_(self.up.bias)


class _Adapted(nn.Module):
    def __init__(self, frozen: nn.Linear, adapter: _Adapter) -> None:
        super().__init__()
        self.frozen, self.adapter = frozen, adapter

    def forward(self, x: Tensor) -> Tensor:
        return self.frozen(x) + self.adapter.up(self.adapter.down(x))


class _PartTagger(nn.Module):
    """It reads two of MiniLM's layers and the words around each word, so that it can learn without the adapters."""

    def __init__(self, width: int, hidden: int = 96) -> None:
        super().__init__()
        self.input, self.output = nn.Linear(2 * width, hidden), nn.Linear(hidden, 3)
        self.windows = nn.ModuleList(nn.Conv1d(hidden, hidden, 3, padding=gap, dilation=gap) for gap in (1, 2, 4))
        self.summary = nn.Linear(hidden, hidden)

    def forward(self, layers: Sequence[Tensor], valid: Tensor) -> Tensor:
        words = self.input(torch.cat([layers[1], layers[-2]], -1).float()) * valid
        for window in self.windows:
            words = (words + window(words.mT).mT.relu()) * valid
        return self.output((words + self.summary(words.amax(1, keepdim=True))).relu())


class ReaderNetwork(nn.Module):
    """It holds only what is trained. MiniLM's own weights stay outside it, and so out of its checkpoint."""

    def __init__(self, config: ReaderNetworkConfig) -> None:
        super().__init__()
        self.config, width, wide = config, config.width, config.feed_forward
        shapes = dict.fromkeys(_SQUARE, (width, width)) | {
            "intermediate.dense": (width, wide),
            "output.dense": (wide, width),
        }
        self._names = [f"{layer}.{name}" for layer in range(config.layers) for name in shapes]
        self.adapters = nn.ModuleList(
            _Adapter(inputs, outputs, config.rank) for _ in range(config.layers) for inputs, outputs in shapes.values()
        )
        self.utterance = mlp(2 * width, width // 2, len(Intent) + len(RELATIONS))
        self.word = mlp(width, width // 3, len(WORD_ROLES) + 1)
        self.parts = _PartTagger(width)

    def adapt(self, bert: Any, merged: bool) -> Any:
        """Return a copy of MiniLM that has the adapters. For serving they are `merged` into it, and cost no time."""
        copy = deepcopy(bert, {id(bert.embeddings): bert.embeddings}).requires_grad_(False)
        for name, adapter in zip(self._names, self.adapters, strict=True):
            assert isinstance(adapter, _Adapter)
            frozen, (parent, _, child) = copy.encoder.layer.get_submodule(name), name.rpartition(".")
            if merged:
                frozen.weight += (adapter.up.weight @ adapter.down.weight).detach().to(frozen.weight)
                frozen.bias += adapter.up.bias.detach().to(frozen.bias)
                if frozen.weight.is_cpu:  # which multiplies a few rows faster by a matrix that is stored transposed
                    frozen.weight.data = frozen.weight.data.T.contiguous().T
            else:
                setattr(copy.encoder.layer.get_submodule(parent), child, _Adapted(frozen, adapter))
        return copy

    def forward(self, adapted: Any, pieces: Pieces) -> Reading:
        layers = bert_states(adapted, *pieces)
        states, valid = layers[-1].float(), pieces.valid[..., None]
        utterance = self.utterance(torch.cat([states[:, 0], (states * valid).sum(1) / valid.sum(1)], 1))
        words = self.word(states)
        intent, relation = utterance[:, : len(Intent)], utterance[:, len(Intent) :]
        return Reading(intent, relation, words[..., :-1], words[..., -1], self.parts(layers, valid))
