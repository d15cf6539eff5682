"""What segments look like to the image encoder. One that has not changed is not shown to it again."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from torch import Tensor

from position3d_ros.encoders.image_encoder import ImageTextEncoder
from position3d_ros.geometry.parallel import threads_for
from position3d_ros.models.scene import Scene
from position3d_ros.segmentation.tabletop import Segmentation
from position3d_ros.tracking.signature import Side

_FAITHFUL = 0.7  # the share of a segment that must have been in it when it was looked at, and the reverse
_FEW = 4  # views, which do not pay for a thread
_NOISE = 0.06  # the share of an object that may be unlike what was there


class SegmentEmbedding(NamedTuple):
    embedding: Tensor
    fidelity: float = 1.0  # how much of the segment is still that which was looked at


def lasting_looks(
    old: Scene, looks: dict[int, SegmentEmbedding], new: Scene, is_object: np.ndarray
) -> dict[int, SegmentEmbedding]:
    """Those of the old scene's `looks` that hold for segments of the new one.

    Any real change spoils an object's, since a label is small. A table stays a table while things move on it.
    """
    if not looks:
        return {}
    before, after = old.sketch.compare(new.sketch)
    (went, was_spoiled), (came, is_spoiled) = _fates(before, old, new), _fates(after, new, old)
    lasting = {}
    for i, j in enumerate(came.argmax(1).tolist()):
        if j in looks and not (is_object[i] and (is_spoiled[i] or was_spoiled[j])):
            lasting[i] = looks[j]._replace(fidelity=looks[j].fidelity * min(came[i, j], went[j, i]))
    return {i: look for i, look in lasting.items() if look.fidelity > _FAITHFUL}


def _fates(side: Side, own: Scene, other: Scene) -> tuple[np.ndarray, np.ndarray]:
    """The share [own S, other S] of each segment that is in each of the other's, and whether it has changed [own S]."""
    rows, columns = own.token_count + 1, other.token_count + 2  # a row for no segment; columns for that and for odd
    row = own.point_tokens[side.points] % rows
    column = np.where(side.twins < 0, columns - 1, other.point_tokens[side.twins] % (columns - 1))
    weights = np.bincount(row * columns + column, side.weights, rows * columns).reshape(rows, columns)
    shares = weights / (weights.sum(1, keepdims=True) + 1e-9)
    spoiled = (shares[:, -1] > _NOISE) | (np.bincount(row[side.changed], minlength=rows) > 0)
    return shares[:-1, :-2], spoiled[:-1]


def look_at_segments(
    encoder: ImageTextEncoder, found: Segmentation, known: dict[int, SegmentEmbedding]
) -> dict[int, SegmentEmbedding]:
    """One for each of `found.viewed`, in that order."""
    new = [i for i in found.viewed if i not in known]
    with ThreadPoolExecutor(threads_for(len(new) / _FEW)) as pool:  # the first makes what the others share
        views = dict(zip(new, [*map(found.view, new[:1]), *pool.map(found.view, new[1:])], strict=True))
    for size in {len(view.rgb) for view in views.values()}:
        batch = {i: view for i, view in views.items() if len(view.rgb) == size}
        embeddings = encoder.images(*map(np.stack, zip(*batch.values(), strict=True)))
        known = known | dict(zip(batch, map(SegmentEmbedding, embeddings), strict=True))
    return {i: known[i] for i in found.viewed}
