"""This module embeds image crops and phrases in one space, with a frozen SigLIP 2."""

from collections import ChainMap
from functools import partial
from itertools import compress

import numpy as np
import torch
from cachetools import LRUCache
from torch import Tensor, nn
from torch.nn import functional as F

from position3d_ros.encoders.int8 import serves_in_int8
from position3d_ros.encoders.padding import LONGEST, InferredPadding
from position3d_ros.encoders.pretrained import SIGLIP
from position3d_ros.encoders.towers import Layer
from position3d_ros.nn.cuda_graphs import CudaGraph
from position3d_ros.nn.devices import encoder_dtype

PATCH_SIZE = 16  # pixels
PATCHES = 14  # along a crop's side, as it was trained
_TEXT_LENGTH = 64  # it was trained on text padded to this length, works in the padding, and reads the last position
_FOCUS = 3.0  # how many nats less the pooling attends to a patch that does not show the object
_CPU_TOKENS = 800  # in a batch; a larger one outgrows the cache
_PHRASE_CACHE_SIZE = 1000


class ImageTextEncoder:
    """SigLIP's two towers. With `exact`, which training sets, they run in float32 and on all tokens."""

    def __init__(self, device: torch.device, exact: bool = False) -> None:
        int8 = serves_in_int8(device) and not exact
        self.device, self.dtype = device, torch.float32 if int8 or exact else encoder_dtype(device)
        model, self.tokenizer = SIGLIP.load(torch.device("cpu"), torch.float32)
        self.vision, self.text = model.vision_model, model.text_model
        # The table of 256,000 words is half the model. Left as it is on disk, only the rows in use are ever read.
        self.words, self.text.embeddings = self.text.embeddings, None
        for tower in (self.vision, self.text):
            tower.encoder = nn.Sequential(*(Layer(layer, int8) for layer in tower.encoder.layers))
            tower.to(device, self.dtype)
        # A GPU takes 64 tokens as fast as 20.
        self.padding = None if exact or device.type == "cuda" else InferredPadding.read().to(self.dtype)
        self._read_whole = CudaGraph(self.read)
        self.given_phrases: dict[str, Tensor] = {}  # which its user has embedded beforehand
        self.known_phrases: LRUCache[str, Tensor] = LRUCache(_PHRASE_CACHE_SIZE)

    @torch.inference_mode()
    def images(self, crops: np.ndarray, coverage: np.ndarray) -> Tensor:
        """Unit vectors [N, 768] for the objects in uint8 pictures [N, 16 P, 16 P, 3] of P patches each way.

        `coverage` [N, P, P] is the object's share of each patch. The whole picture gives context, but the
        pooling favours the object, so that a neighbour in the crop does not lend it its name.
        """
        return self.pool(self.patches(crops), _FOCUS * (coverage.reshape(len(coverage), -1) - 1))

    @torch.inference_mode()
    def patches(self, pictures: np.ndarray) -> Tensor:
        """The features [N, P * P, 768] of the patches of uint8 pictures [N, 16 P, 16 P, 3]."""
        vision, side = self.vision, pictures.shape[1] // PATCH_SIZE
        pixels = (torch.from_numpy(pictures).to(self.device).permute(0, 3, 1, 2) / 127.5 - 1).to(self.dtype)
        batches = pixels.split(_CPU_TOKENS // side**2 if self.device.type == "cpu" else len(pixels))
        patches = torch.cat([vision.encoder(vision.embeddings(batch, side != PATCHES)) for batch in batches])
        return vision.post_layernorm(patches)

    @torch.inference_mode()
    def pool(self, patches: Tensor, bias: np.ndarray) -> Tensor:
        """Unit vectors [N, 768] of patches [N or 1, T, 768], with `bias` [N, T] added to the attention's logits."""
        head, pooled = self.vision.head, self._pooled(patches, torch.from_numpy(bias).to(patches)[:, None])
        return F.normalize((pooled + head.mlp(head.layernorm(pooled))).float(), dim=-1)

    def _pooled(self, patches: Tensor, bias: Tensor) -> Tensor:
        """The head's attention over patches [N, P, D]. It has one query, so no patch needs a key or a value."""
        attention, probe = self.vision.head.attention, self.vision.head.probe.flatten()
        heads, size = attention.num_heads, attention.head_dim
        to_query, to_key, to_value = attention.in_proj_weight.view(3, heads, size, -1)
        query_bias, _, value_bias = attention.in_proj_bias.view(3, heads, size)
        sought = ((to_query @ probe + query_bias)[:, None] @ to_key)[:, 0] * size**-0.5
        means = ((patches @ sought.T).mT + bias).softmax(-1) @ patches.squeeze(0)
        return attention.out_proj(((means.transpose(0, 1) @ to_value.mT).transpose(0, 1) + value_bias).flatten(1))

    def knows(self, word: str) -> bool:
        """Whether its large vocabulary has the word, in lower case or as a name."""
        return any(len(self.tokenizer.tokenize(f" {form}")) == 1 for form in (word, word.title()))

    @torch.inference_mode()
    def phrases(self, phrases: list[str]) -> Tensor:
        """Embed phrases as unit vectors [N, 768]. Recent ones come from a cache."""
        phrases, known = [phrase.lower() for phrase in phrases], ChainMap(self.given_phrases, self.known_phrases)
        vectors = {phrase: known[phrase] for phrase in phrases if phrase in known}
        if new := sorted(set(phrases) - vectors.keys()):
            ids = self.tokens(new)
            short = self.is_short(ids) & (self.padding is not None)
            for rows, read in ((short, partial(self.read, padding=self.padding)), (~short, self._read_whole)):
                if rows.any():
                    embeddings = read(self.words(input_ids=ids[rows]).to(self.device, self.dtype))
                    vectors |= dict(zip(compress(new, rows.tolist()), embeddings, strict=True))
            self.known_phrases.update({phrase: vectors[phrase] for phrase in new})
        return torch.stack([vectors[phrase] for phrase in phrases])

    def tokens(self, phrases: list[str]) -> Tensor:
        """The token ids [N, 64] of the caption "a photo of a ..." for each phrase."""
        captions = [f"a photo of a {phrase.lower()}." for phrase in phrases]
        ids = self.tokenizer(captions, padding="max_length", max_length=_TEXT_LENGTH, truncation=True)["input_ids"]
        return torch.tensor(ids)

    def is_short(self, ids: Tensor) -> Tensor:
        """Whether each caption's padding can be inferred."""
        return ids[:, LONGEST] == self.tokenizer.pad_token_id

    def read(self, x: Tensor, padding: InferredPadding | None = None) -> Tensor:
        """Run the text tower on the token embeddings that `words` gives, and return unit vectors [N, 768]."""
        x, last = x[:, padding.computed] if padding else x, len(self.text.encoder) - 1
        for number, layer in enumerate(self.text.encoder):
            x = layer(x, number == last, partial(padding.completed, number) if padding else None)
        embeddings = F.normalize(self.text.head(self.text.final_layer_norm(x[:, 0])).float(), dim=-1)
        return F.normalize(padding.corrected(embeddings), dim=-1) if padding else embeddings
