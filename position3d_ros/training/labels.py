"""`python -m position3d_ros.training.labels` embeds the nouns of `encoders/labels.txt` with SigLIP's text tower."""

from pathlib import Path

import torch
from tqdm import tqdm

from position3d_ros.encoders.image_encoder import ImageTextEncoder
from position3d_ros.encoders.labels import EMBEDDED_LABELS_FILE, vocabulary
from position3d_ros.nn.checkpoints import write_tensors

_BATCH = 16


def embed_labels(path: Path, nouns: list[str]) -> None:
    """Save the nouns at `path`, with their exact embeddings in half precision."""
    encoder = ImageTextEncoder(torch.device("cpu"), exact=True)
    batches = [encoder.phrases(nouns[start : start + _BATCH]) for start in tqdm(range(0, len(nouns), _BATCH), "nouns")]
    write_tensors(path, {"nouns": torch.cat(batches).half()}, {"nouns": nouns})


if __name__ == "__main__":
    embed_labels(EMBEDDED_LABELS_FILE, vocabulary().nouns)
