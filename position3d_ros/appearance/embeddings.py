"""The image encoder turns each candidate's crop into an embedding. One that is already known is not computed again."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from position3d_ros.geometry.parallel import threads_for

if TYPE_CHECKING:  # a client of the service needs a Scene's type, and must not load torch
    from torch import Tensor

    from position3d_ros.appearance.crops import Crop
    from position3d_ros.encoders.image_encoder import ImageTextEncoder

_FEW = 4  # crops, which do not pay for a thread


class SegmentEmbedding(NamedTuple):
    vector: "Tensor"
    fidelity: float = 1.0  # how much of the candidate is still that which was cropped


Embeddings = Mapping[int, SegmentEmbedding]  # by candidate


def embed(
    encoder: "ImageTextEncoder", crop: Callable[[int], "Crop"], wanted: Sequence[int], known: Embeddings
) -> Embeddings:
    """Return one for each of the `wanted` candidates, in that order."""
    new, found = [i for i in wanted if i not in known], dict(known)
    with ThreadPoolExecutor(threads_for(len(new) / _FEW)) as pool:  # the first makes what the others share
        crops = dict(zip(new, [*map(crop, new[:1]), *pool.map(crop, new[1:])], strict=True))
    for size in {len(own.rgb) for own in crops.values()}:
        batch = {i: own for i, own in crops.items() if len(own.rgb) == size}
        vectors = encoder.images(*map(np.stack, zip(*batch.values(), strict=True)))
        found.update(zip(batch, map(SegmentEmbedding, vectors), strict=True))
    return {i: found[i] for i in wanted}
