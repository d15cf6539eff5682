"""`python -m position3d_ros.training.padding` fits `encoders/padding.py` to the whole text tower, by least squares."""

import random
from functools import partial
from pathlib import Path

import torch
from spellchecker import SpellChecker
from torch import Tensor
from torch.nn import functional as F
from tqdm import tqdm

from position3d_ros.cloud.colour_terms import COLOUR_NAMES
from position3d_ros.data.generator.language import vocabulary
from position3d_ros.encoders.image_encoder import ImageTextEncoder
from position3d_ros.encoders.padding import LONGEST, PADDING_FILE, InferredPadding
from position3d_ros.nn.checkpoints import write_tensors

_COMPUTED = 20  # tokens
_FIRST_WORD = 4  # after "a photo of a"
_RIDGE = 0.3
_COMMON_WORDS = 20_000
_BATCH = 16


def fit_padding(path: Path, count: int = 4000) -> None:
    """Fit the padding on `count` generated phrases, and save it at `path`."""
    encoder = ImageTextEncoder(torch.device("cpu"), exact=True)
    ids = encoder.tokens(_phrases(count))
    batches = ids[encoder.is_short(ids)].split(_BATCH)
    with torch.inference_mode():
        exact, means, covariances = _statistics(encoder, batches)
        computed = _most_informative(covariances)
        inferred = [place for place in range(ids.shape[1]) if place not in computed]
        known = covariances[..., computed, :]
        weights = torch.linalg.solve(known[..., computed] + 1e-4 * torch.eye(len(computed)), known[..., inferred]).mT
        weights = weights.half()
        means = (means[..., inferred, :] - weights.double() @ means[..., computed, :]).half()
        width = exact.shape[1]
        padding = InferredPadding(torch.tensor(computed), weights, means, torch.zeros(width + 1, width))
        rough = torch.cat([encoder.read(encoder.words(input_ids=batch), padding) for batch in tqdm(batches, "short")])
        correction = _ridge(rough, exact - rough).half()
    write_tensors(
        path, {"computed": padding.computed, "weights": weights, "means": means, "correction": correction}, {}
    )


def _phrases(count: int) -> list[str]:
    """Everyday things, and a share of any English words, so that the fit does not favour the generator's."""
    rng, words = random.Random(0), SpellChecker().word_frequency.dictionary
    common = sorted(words, key=lambda word: (-words[word], word))[:_COMMON_WORDS]

    def phrase() -> str:
        noun = rng.choice(common if rng.random() < 0.3 else vocabulary.NOUNS + vocabulary.MASS_NOUNS)
        portion = rng.choice(vocabulary.PORTIONS)
        forms = [noun, vocabulary.plural(noun), f"{portion} of {noun}", f"{noun} {portion}"]
        noun = rng.choices([*forms, rng.choice(vocabulary.GENERIC)], [70, 8, 8, 8, 6])[0]
        before = [
            rng.choice(vocabulary.MODIFIERS) * (rng.random() < 0.15),
            rng.choice(COLOUR_NAMES) * (rng.random() < 0.3),
        ]
        return " ".join(filter(None, [*before, noun, rng.choice(vocabulary.DETAILS) * (rng.random() < 0.06)]))

    return [phrase() for _ in range(count)]


def _statistics(encoder: ImageTextEncoder, batches: tuple[Tensor, ...]) -> tuple[Tensor, Tensor, Tensor]:
    """The embeddings; and of each head's keys and values, the means [L, 2, H, T, D] and the tokens' covariances."""
    sums: dict[int, Tensor] = {}
    products: dict[int, Tensor] = {}

    def note(layer: int, key_values: Tensor) -> Tensor:
        sums[layer] = key_values.sum(1).double() + sums.get(layer, 0)
        products[layer] = (key_values @ key_values.mT).sum(1).double() + products.get(layer, 0)
        return key_values

    embeddings = []
    for batch in tqdm(batches, "whole"):
        x = encoder.words(input_ids=batch)
        for number, layer in enumerate(encoder.text.encoder):
            x = layer(x, complete=partial(note, number))
        embeddings.append(F.normalize(encoder.text.head(encoder.text.final_layer_norm(x[:, -1])), dim=-1))
    means, squares = (torch.stack(list(totals.values())) / sum(map(len, batches)) for totals in (sums, products))
    return torch.cat(embeddings), means, squares - means @ means.mT


def _most_informative(covariances: Tensor) -> list[int]:
    """The phrase's places and the last, and then one by one those that explain most of what is left."""
    left = (covariances / covariances.diagonal(0, -2, -1).mean(-1)[..., None, None]).flatten(0, 2)
    chosen = [left.shape[1] - 1, *range(_FIRST_WORD, LONGEST)]
    for turn in range(_COMPUTED):
        if turn == len(chosen):
            gain = (left.square().sum(1) / (left.diagonal(0, 1, 2) + 1e-4)).sum(0)
            chosen.append(int(gain.index_fill(0, torch.tensor(chosen), -1).argmax()))
        column = left[..., chosen[turn], None]
        left = left - column @ column.mT / (column[:, chosen[turn], None] + 1e-6)
    return sorted(chosen)


def _ridge(inputs: Tensor, outputs: Tensor) -> Tensor:
    """The map [W + 1, W] from one to the other, whose last row is its shift."""
    centred = inputs - inputs.mean(0)
    matrix = torch.linalg.solve(centred.T @ centred + _RIDGE * torch.eye(inputs.shape[1]), centred.T @ outputs)
    return torch.cat([matrix, (outputs.mean(0) - inputs.mean(0) @ matrix)[None]])


if __name__ == "__main__":
    fit_padding(PADDING_FILE)
