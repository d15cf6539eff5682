"""`position3d-open`, ready to serve."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from position3d_ros.appearance.embeddings import SegmentEmbedding, lasting_looks, look_at_segments
from position3d_ros.appearance.matching import (
    AlikeAppearance,
    Appearance,
    CropAppearance,
    LabelAppearance,
    RoomAppearance,
)
from position3d_ros.appearance.scale import ScaleCheck
from position3d_ros.cloud.frames import PosedFrame
from position3d_ros.cloud.point_cloud import PointCloud
from position3d_ros.cloud.viewpoint import find_viewpoint
from position3d_ros.encoders.image_encoder import ImageTextEncoder
from position3d_ros.encoders.text_encoder import MAX_PIECES, PIECE_STEP, Pieces, TextEncoder
from position3d_ros.errors import TextError
from position3d_ros.language.phrases import (
    Span,
    as_meant,
    fill_channels,
    find_anchors,
    mark_words,
    read_spans,
    shortlist,
)
from position3d_ros.language.spelling import Speller
from position3d_ros.models.model import HeatMap, Prediction
from position3d_ros.models.open.features import Geometry, describe_layout, working_frame
from position3d_ros.models.open.network import EncodedScene, OpenConfig, OpenNetwork
from position3d_ros.models.position3d.explanation import layer_maps
from position3d_ros.models.position3d.query_generation import Words
from position3d_ros.models.result import FITS_SCORE
from position3d_ros.models.scene import Scene
from position3d_ros.nn.checkpoints import load_network, read_tensors
from position3d_ros.nn.cuda_graphs import CudaGraph, padded
from position3d_ros.segmentation.box_fitting import joined_box
from position3d_ros.segmentation.clustering import MAX_SEGMENTS
from position3d_ros.segmentation.detections import Detections
from position3d_ros.segmentation.grouping import Grouping, GroupingConfig, GroupingNetwork
from position3d_ros.segmentation.layout import Layout
from position3d_ros.segmentation.rooms.frame import is_room
from position3d_ros.segmentation.rooms.network import RoomConfig, RoomNetwork
from position3d_ros.segmentation.rooms.segmenter import segment_room
from position3d_ros.segmentation.scan import Superpoints
from position3d_ros.segmentation.tabletop import Segmentation, segment
from position3d_ros.stopwatch import Stopwatch

NAME = "position3d-open"
SHIPPED_FOLDER = Path(__file__).parents[2] / "weights" / NAME
GROUPING_FILES = ("grouping-1.safetensors", "grouping-2.safetensors")
ROOMS_FILE = "rooms.safetensors"
DECODER_FILE = "decoder.safetensors"
REFERENCE_FILE = "reference.safetensors"
_SCANNED_ROOM_SCORE = 0.85  # the least for FOUND; few answers in a room score near 1, so more of the others are wrong
_SURE_MATCH = 0.5  # a crop's logit; what it falls short of this is taken off the score's
_MAX_PHRASES = 12  # the decoder has too few channels to keep more apart
_RELEVANT = 0.1  # of the best token's relevance; any that reaches this must get a query
_TOKEN_STEP = 40  # for CUDA graphs, scenes are padded to a multiple of this


@dataclass(eq=False)
class Encoding:
    layout: Layout
    salient: int  # how many of its first things every sentence is held against
    tokens: EncodedScene  # of those
    pending: Segmentation | None  # until its segments have been looked at
    looks: dict[int, SegmentEmbedding]  # by segment; until then, only those that an earlier scene gave
    appearance: Appearance | None = None
    words: frozenset[str] = frozenset()  # of a detector's labels
    overlooked: int = 0  # objects that are no token
    scale: ScaleCheck | None = None


class _Verdict(NamedTuple):
    """Of Q queries over S tokens, both perhaps padded."""

    masks: Tensor  # [Q, S], probabilities
    logits: Tensor  # [Q]
    seeds: Tensor  # [Q]
    real: Tensor  # [Q]
    counts: Tensor  # [COUNTS], probabilities
    relevance: Tensor  # [S], the probability that a token is what the target's phrase names


def load_grouping(folder: Path, device: torch.device) -> Grouping:
    return Grouping(
        [load_network(folder / name, GroupingNetwork, GroupingConfig).to(device) for name in GROUPING_FILES]
    )


class OpenModel:
    def __init__(self, folder: Path, device: torch.device) -> None:
        self.device = device
        self.grouping = load_grouping(folder, device)
        self.rooms = load_network(folder / ROOMS_FILE, RoomNetwork, RoomConfig).to(device)
        self.network = load_network(folder / DECODER_FILE, OpenNetwork, OpenConfig).to(device)
        reference, facts = read_tensors(folder / REFERENCE_FILE)
        self.reference = reference["nouns"].to(device, torch.float32)
        self.text_encoder = TextEncoder(device)
        self.image_encoder = ImageTextEncoder(device)
        self.nouns: list[str] = facts.get("nouns", [])
        self.image_encoder.given_phrases = dict(zip(self.nouns, self.reference, strict=False))
        self.speller = Speller(facts["words"], self.image_encoder.knows)
        self._read, self._decode = CudaGraph(self._tagged), CudaGraph(self._decoded)
        self._decode_every = CudaGraph(partial(self._decoded, every=True))

    def encode(
        self, cloud: PointCloud, frames: Sequence[PosedFrame], superpoints: Superpoints | None, previous: Scene | None
    ) -> Scene:
        stopwatch, viewer = Stopwatch(), find_viewpoint(cloud, frames)
        if is_room(cloud, viewer):
            found = segment_room(cloud, viewer, self.rooms, stopwatch)
        else:
            found = segment(cloud, viewer, self.grouping, stopwatch)
        salient = self._tokens(found.layout.take(np.arange(found.salient)))
        encoding = Encoding(found.layout, found.salient, salient, found, {}, overlooked=found.overlooked)
        stopwatch.lap("proxies")
        box, tokens = partial(joined_box, found.boxes, found.axes), found.point_segment
        scene = Scene(
            cloud,
            found.viewpoint,
            found.axes,
            tokens,
            found.truncated,
            box,
            encoding,
            stopwatch.laps,
            sensor=found.sensor,
        )
        if previous:
            encoding.looks = lasting_looks(previous, previous.encoding.looks, scene, found.layout.objectness > 0.5)
        return scene

    def complete(self, scene: Scene) -> None:
        encoding, stopwatch = scene.encoding, Stopwatch()
        if (found := encoding.pending) is None:
            return
        encoding.looks = look_at_segments(self.image_encoder, found, encoding.looks)
        embeddings = [look.embedding for look in encoding.looks.values()]
        crops = CropAppearance(self.image_encoder, self.reference, torch.stack(embeddings)) if embeddings else None
        if found.meanings is not None:
            encoding.appearance = RoomAppearance(self.text_encoder, found.meanings, found.layout, crops, found.viewed)
        elif crops:
            encoding.appearance = AlikeAppearance(crops, found.layout)
        if crops and self.nouns:
            viewed = found.layout.take(np.array(found.viewed))
            judged = (viewed.objectness > 0.5) & (not viewed.room)  # a room's coarse views are too often misnamed
            encoding.scale = ScaleCheck(self.nouns, crops, viewed.sizes.max(1), judged)
        encoding.pending = None
        stopwatch.lap("appearance")
        scene.timings.update(stopwatch.laps)

    def encode_objects(self, detections: Detections) -> Scene:
        layout, box = detections.layout, partial(joined_box, detections.boxes, detections.axes)
        words = frozenset(re.findall("[a-z]+", " ".join(detections.labels).lower()))
        encoding = Encoding(
            layout,
            len(layout),
            self._tokens(layout),
            None,
            {},
            LabelAppearance(self.text_encoder, detections.labels),
            words,
        )
        no_points, truncated = np.zeros(0, np.int64), np.zeros(len(layout), bool)
        return Scene(None, detections.viewpoint, detections.axes, no_points, truncated, box, encoding)

    @torch.inference_mode()
    def _tokens(self, layout: Layout) -> EncodedScene:
        geometry = Geometry(
            *(padded(values.to(self.device), _TOKEN_STEP, 0)[None] for values in describe_layout(layout))
        )
        return self.network.encode(geometry._replace(affinity=padded(geometry.affinity, _TOKEN_STEP, 2)))

    def _tagged(self, pieces: Pieces) -> tuple[Words, Tensor]:
        words, tags = self.network.read(Words(self.text_encoder.features(pieces), pieces.valid))
        return words, tags[0].log_softmax(-1)

    def _decoded(
        self, tokens: EncodedScene, words: Words, marks: Tensor, channels: Tensor, used: Tensor, every: bool = False
    ) -> _Verdict:
        decoded = self.network.decode(tokens, words, marks, channels, used, every)
        last, queries = decoded.layers[-1], decoded.queries
        rows = (last.masks.sigmoid(), last.confidence, queries.seeds, queries.valid, decoded.number.softmax(1))
        return _Verdict(*(values[0] for values in (*rows, decoded.relevance.sigmoid() * tokens.proxies.valid)))

    @torch.inference_mode()
    def _explain(self, scene: Scene, chosen: np.ndarray, inputs: tuple, seed: int) -> list[HeatMap]:
        decoded = self.network.decode(*inputs)
        query = int((decoded.queries.seeds[0] == seed).int().argmax())
        maps = layer_maps(decoded.layers, query, partial(_to_cloud, scene, scene.encoding.layout.take(chosen)))
        return [replace(layer, heat=_over_scene(layer.heat, chosen, scene)) for layer in maps]

    @torch.inference_mode()
    def ground(self, scene: Scene, text: str) -> Prediction:
        self.complete(scene)
        encoding = scene.encoding
        text = self.speller(text, encoding.words)
        pieces, (offsets,), (word_ids,) = self.text_encoder.split([text])
        if len(offsets) >= MAX_PIECES:
            raise TextError(f"the text is too long: it splits into {MAX_PIECES} word pieces or more")
        words, tags = self._read(Pieces(*(padded(values.to(self.device), PIECE_STEP, 1) for values in pieces)))
        spans = read_spans(tags.cpu().numpy(), offsets, word_ids)
        phrases = [text[span.start : span.end] for span in spans]
        matches = encoding.appearance.match(phrases) if phrases else np.zeros((0, scene.token_count))
        spans = [as_meant(span, row, encoding.layout) for span, row in zip(spans, matches, strict=True)]
        chosen = shortlist(spans, matches, encoding.salient)
        tokens = encoding.tokens if len(chosen) == encoding.salient else self._tokens(encoding.layout.take(chosen))
        arrays = (mark_words(spans, offsets)[1], *fill_channels(spans, matches[:, chosen]))
        marks, channels, used = (torch.from_numpy(values)[None].to(self.device) for values in arrays)
        inputs = (tokens, words, padded(marks, PIECE_STEP, 1), padded(channels, _TOKEN_STEP, 1), used)
        masks, logits, seeds, real, counts, relevance = (values.cpu().numpy() for values in self._decode(*inputs))
        if every := bool(np.sum(relevance > _RELEVANT * relevance.max()) > len(seeds)):
            masks, logits, seeds, real, counts, _ = (values.cpu().numpy() for values in self._decode_every(*inputs))

        # A detector's box is a whole thing, and so is a query's own segment at the least.
        masks, logits = _over_scene(masks[real], chosen, scene) * (scene.cloud is not None), logits[real]
        masks[np.arange(len(masks)), chosen[seeds[real]]] = 1
        named = matches[[span.role == "target" for span in spans]]
        if len(named) and isinstance(encoding.appearance, AlikeAppearance):
            # The decoder goes by which thing fits a name best. Only the size of the match tells a look-alike from it.
            logits = logits + np.minimum(np.where(masks > 0.5, named.max(0), -np.inf).max(1) - _SURE_MATCH, 0)
        confidence = expit(logits)
        seed = int(seeds[real][confidence.argmax()])
        best, count = int(chosen[seed]), int(counts[1:].argmax()) + 1 if counts[0] < 0.5 else 0
        return Prediction(
            masks,
            confidence,
            count > 0,
            partial(self._explain, scene, chosen, (*inputs, every), seed),
            fit=expit(named.max(0)) if len(named) else None,
            count=count * (count > 1),
            found_above=_SCANNED_ROOM_SCORE * (encoding.layout.room and scene.cloud is not None),
            anchors=find_anchors(spans, matches, encoding.layout, best),
            doubt=_doubt(encoding, spans, phrases, best if confidence.max() >= FITS_SCORE else None),
        )


def _over_scene(values: np.ndarray, chosen: np.ndarray, scene: Scene) -> np.ndarray:
    """From values [..., C] of the chosen tokens, perhaps padded, to [..., S], with zeros for the others."""
    spread = np.zeros((*values.shape[:-1], scene.token_count), values.dtype)
    spread[..., chosen] = values[..., : len(chosen)]
    return spread


def _doubt(encoding: Encoding, spans: list[Span], phrases: list[str], best: int | None) -> str:
    """What speaks against acting on any answer. `best` is the best token, if it fits at all."""
    if encoding.overlooked:
        return f"{encoding.overlooked} objects beyond the limit of {MAX_SEGMENTS} were not looked at; crop the cloud"
    if len(spans) > _MAX_PHRASES:
        return f"the sentence has {len(spans)} phrases, and only {_MAX_PHRASES} can be weighed surely; shorten it"
    name = next((phrase for span, phrase in zip(spans, phrases, strict=True) if span.role == "target"), "")
    return (
        encoding.scale.doubt(name, 0 if best is None else encoding.layout.sizes[best].max()) if encoding.scale else ""
    )


def _to_cloud(scene: Scene, layout: Layout, position: np.ndarray) -> np.ndarray:
    origin, unit, _ = working_frame(layout)
    return (origin + position * unit) @ scene.axes + scene.viewpoint
