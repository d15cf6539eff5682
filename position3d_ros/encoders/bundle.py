"""The parts of `position3d-open` share these frozen encoders."""

from pathlib import Path

import torch

from position3d_ros.encoders.image_encoder import ImageTextEncoder
from position3d_ros.encoders.labels import EMBEDDED_LABELS_FILE
from position3d_ros.encoders.text_encoder import TextEncoder
from position3d_ros.nn.checkpoints import read_tensors

REFERENCE_FILE = "reference.safetensors"


class Encoders:
    """The run in `folder` brings the everyday nouns that crops are measured against, already embedded."""

    def __init__(self, folder: Path, device: torch.device) -> None:
        reference, facts = read_tensors(folder / REFERENCE_FILE)
        self.device, self.text, self.image = device, TextEncoder(device), ImageTextEncoder(device)
        self.nouns: list[str] = facts.get("nouns", [])
        self.noun_embeddings = reference["nouns"].to(device, torch.float32)
        self.familiar_words: list[str] = facts["words"]  # that a slip of spelling is taken for
        labels, about = read_tensors(EMBEDDED_LABELS_FILE)  # which only spare the text tower its work
        self.image.given_phrases = dict(zip(about["nouns"], labels["nouns"].to(device, torch.float32), strict=True))
        self.image.given_phrases.update(zip(self.nouns, self.noun_embeddings, strict=False))
