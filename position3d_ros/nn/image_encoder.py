"""The frozen image-text encoder, SigLIP 2."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from position3d_ros.nn.devices import encoder_dtype
from position3d_ros.nn.pretrained import SIGLIP

CROP_SIZE = 224
PATCHES = 14  # along a crop's side
_TEXT_LENGTH = 64  # it was trained on text padded to this length, and reads the last position
_FOCUS = 3.0  # how many nats less the pooling attends to a patch that does not show the object
_CPU_BATCH = 6  # a larger one outgrows the cache


class ImageTextEncoder:
    def __init__(self, device: torch.device) -> None:
        self.device, self.dtype = device, encoder_dtype(device)
        self.model, self.tokenizer = SIGLIP.load(device, torch.float32)
        # The table of 256,000 words is half the model. Left as it is on disk, only the rows in use are ever read.
        embeddings = self.model.text_model.embeddings
        table, embeddings.token_embedding = embeddings.token_embedding, None
        self.model.to(self.dtype)
        embeddings.token_embedding = table
        table.register_forward_hook(lambda _, __, rows: rows.to(self.dtype))
        self.model.vision_model.use_head = False  # `images` pools by itself

    @torch.inference_mode()
    def images(self, crops: np.ndarray, coverage: np.ndarray) -> Tensor:
        """Unit vectors [N, 768] for the objects in uint8 pictures [N, 224, 224, 3].

        `coverage` [N, 14, 14] is the object's share of each patch. The whole picture gives context, but the
        pooling favours the object, so that a neighbour in the crop does not lend it its name.
        """
        vision = self.model.vision_model
        pixels = (torch.from_numpy(crops).to(self.device).permute(0, 3, 1, 2) / 127.5 - 1).to(self.dtype)
        batches = pixels.split(_CPU_BATCH if self.device.type == "cpu" else len(pixels))
        patches = torch.cat([vision(pixel_values=batch).last_hidden_state for batch in batches])
        bias = (_FOCUS * (torch.from_numpy(coverage).flatten(1) - 1)).to(patches)
        # The attention works patch-first. In any other memory order it copies its weights once for each patch.
        head, patches = vision.head, patches.transpose(0, 1).contiguous().transpose(0, 1)
        pooled = head.attention(head.probe.expand(len(patches), 1, -1), patches, patches, key_padding_mask=bias)[0][
            :, 0
        ]
        return F.normalize((pooled + head.mlp(head.layernorm(pooled))).float(), dim=-1)

    def knows(self, word: str) -> bool:
        """Whether its large vocabulary has the word, in lower case or as a name."""
        return any(len(self.tokenizer.tokenize(f" {form}")) == 1 for form in (word, word.title()))

    @torch.inference_mode()
    def phrases(self, phrases: list[str]) -> Tensor:
        """Unit vectors [N, 768]."""
        captions = [f"a photo of a {phrase.lower()}." for phrase in phrases]
        ids = self.tokenizer(
            captions, padding="max_length", max_length=_TEXT_LENGTH, truncation=True, return_tensors="pt"
        )
        features = self.model.text_model(input_ids=ids["input_ids"].to(self.device)).pooler_output
        return F.normalize(features.float(), dim=-1)
