"""The decoder chooses the candidates that a sentence means, from their layout and from how its phrases match them."""

import re
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Literal, NamedTuple, Protocol, TypeVar

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveInt
from scipy.special import expit
from torch import Tensor

from position3d_ros.appearance.models import Appearance
from position3d_ros.calibration import ExtentCalibration, Probability, StatusThresholds
from position3d_ros.encoders.bundle import Encoders
from position3d_ros.encoders.text_encoder import PIECE_STEP, Pieces
from position3d_ros.language.phrases import Span, fill_channels, mark_words, read_spans
from position3d_ros.language.spelling import Speller
from position3d_ros.models.model import HeatMap, Prediction
from position3d_ros.models.open.anchors import find_anchors, resolve_place, restricted, shortlist, weakest_anchor
from position3d_ros.models.open.extents import extent_prior, settle_extents
from position3d_ros.models.open.features import LayoutFeatures, layout_features, working_frame
from position3d_ros.models.open.network import EncodedScene, OpenConfig, OpenNetwork
from position3d_ros.models.position3d.explanation import layer_maps
from position3d_ros.models.position3d.query_generation import Words
from position3d_ros.nn.checkpoints import load_network
from position3d_ros.nn.cuda_graphs import CudaGraph, padded
from position3d_ros.segmentation.candidates import Candidates
from position3d_ros.segmentation.layout import Layout

_TOKEN_STEP = 40  # for CUDA graphs, scenes are padded to a multiple of this
_MOST_LACKING = 5.0  # logits of wholeness
Features = TypeVar("Features")


class Decoder(Protocol[Features]):
    def spell(self, text: str) -> str:
        """Correct its slips of spelling."""
        ...

    def encode(self, candidates: Candidates) -> Features:
        """Do all that does not depend on the text."""
        ...

    def predict(
        self,
        features: Features,
        candidates: Candidates,
        appearance: Appearance,
        text: str,
        among: np.ndarray,
        part: bool,
        thresholds: StatusThresholds,
    ) -> Prediction: ...


@dataclass(frozen=True)
class DecoderConfig:
    name: Literal["position3d"] = "position3d"
    checkpoint: str = "decoder.safetensors"
    max_phrases: PositiveInt = 12  # the network has too few channels to keep more apart
    shortlist_margin: NonNegativeFloat = 2.0  # logits below a phrase's best match, within which a candidate is weighed
    anchor_margin: NonNegativeFloat = 1.0  # and within which it may be the anchor
    query_relevance: Probability = 0.1  # of the best candidate's relevance; any that reaches this gets a query
    place_share: NonNegativeFloat = 0.6  # of the area that the objects cover; a smaller thing is no place but an anchor


class _Output(NamedTuple):
    """It holds Q queries over S candidates, both perhaps padded."""

    masks: Tensor  # [Q, S], probabilities
    logits: Tensor  # [Q]
    seeds: Tensor  # [Q]
    real: Tensor  # [Q]
    counts: Tensor  # [COUNTS], probabilities
    relevance: Tensor  # [S], the probability that a candidate is what the target's phrase names


class Position3DDecoder:
    def __init__(self, config: DecoderConfig, folder: Path, encoders: Encoders, extents: ExtentCalibration) -> None:
        self.config, self.encoders, self.device, self.extents = config, encoders, encoders.device, extents
        self.network = load_network(folder / config.checkpoint, OpenNetwork, OpenConfig).to(self.device)
        self.speller = Speller(encoders.familiar_words, encoders.image.knows)
        self._read, self._decode = CudaGraph(self._tagged), CudaGraph(self._decoded)
        self._decode_every = CudaGraph(partial(self._decoded, every=True))

    def spell(self, text: str) -> str:
        return self.speller(text, frozenset())

    def encode(self, candidates: Candidates) -> EncodedScene:
        """Encode the salient candidates, which every sentence is held against."""
        return self._tokens(candidates.layout.take(np.arange(candidates.salient)))

    @torch.inference_mode()
    def predict(
        self,
        features: EncodedScene,
        candidates: Candidates,
        appearance: Appearance,
        text: str,
        among: np.ndarray,
        part: bool,
        thresholds: StatusThresholds,
    ) -> Prediction:
        config, layout = self.config, candidates.layout
        text = self.speller(text, frozenset(re.findall("[a-z]+", " ".join(candidates.labels or ()).lower())))
        words, spans, offsets = self._tag(text)
        phrases = [text[span.start : span.end] for span in spans]
        prior = extent_prior(candidates, among, part)
        matches = _match(appearance, phrases, among, prior)
        spans = [resolve_place(span, row, layout, config.place_share) for span, row in zip(spans, matches, strict=True)]
        is_target = np.array([span.role == "target" for span in spans], bool)
        matches[is_target] = restricted(matches[is_target], among)
        chosen = shortlist(spans, matches[:, : candidates.leading], candidates.salient, config.shortlist_margin)
        certainty = np.ones(len(candidates))
        if candidates.added:
            chosen, matches, certainty = settle_extents(spans, matches, candidates, chosen, among, prior, self.extents)
        chosen = chosen if among[chosen].any() else np.union1d(chosen, candidates.masks.distinct(np.flatnonzero(among)))
        tokens = (
            features if np.array_equal(chosen, np.arange(candidates.salient)) else self._tokens(layout.take(chosen))
        )
        arrays = (mark_words(spans, offsets)[1], *fill_channels(spans, matches[:, chosen]), among[chosen])
        marks, channels, used, allowed = (torch.from_numpy(values)[None].to(self.device) for values in arrays)
        inputs = (
            tokens,
            words,
            padded(marks, PIECE_STEP, 1),
            padded(channels, _TOKEN_STEP, 1),
            used,
            padded(allowed, _TOKEN_STEP, 1),
        )
        masks, logits, seeds, real, counts, relevance = (values.cpu().numpy() for values in self._decode(*inputs))
        if every := bool(np.sum(relevance > config.query_relevance * relevance.max()) > len(seeds)):
            masks, logits, seeds, real, counts, _ = (values.cpu().numpy() for values in self._decode_every(*inputs))

        # A detector's box is a whole thing, and so is a query's own candidate at the least.
        real = real & among[chosen[seeds * real]]
        masks, logits = (
            _over_all(masks[real], chosen, len(candidates)) * among * (candidates.labels is None),
            logits[real],
        )
        masks[np.arange(len(masks)), chosen[seeds[real]]] = 1
        named = matches[is_target]
        if len(named) and appearance.sure_match is not None:
            # The network goes by which thing fits a name best. Only the size of the match tells a look-alike from it.
            logits = logits + np.minimum(np.where(masks > 0.5, named.max(0), -np.inf).max(1) - appearance.sure_match, 0)
        if candidates.added:  # a sliver or a clump is less likely to be what was meant
            lacking = (self.extents.sure_wholeness - prior[chosen[seeds[real]]]).clip(0, _MOST_LACKING)
            logits = logits - self.extents.score_wholeness * lacking
        confidence = expit(logits) * certainty[chosen[seeds[real]]] ** self.extents.doubt_power
        seed = int(seeds[real][confidence.argmax()])
        best, count = int(chosen[seed]), int(counts[1:].argmax()) + 1 if counts[0] < 0.5 else 0
        length = layout.sizes[best].max() if confidence.max() >= thresholds.fits else 0
        name = next(compress(phrases, is_target), "")
        return Prediction(
            masks,
            confidence,
            count > 0,
            partial(self._explain, candidates, chosen, (*inputs, every), seed),
            fit=expit(named.max(0)) if len(named) else None,
            count=count * (count > 1),
            thresholds=thresholds,
            anchors=find_anchors(spans, matches, layout, best, config.anchor_margin),
            doubt=self._doubt(candidates, appearance, len(spans), name, length),
            weakest_anchor=weakest_anchor(spans, phrases, matches, best),
            name=name,
        )

    def _tag(self, text: str) -> tuple[Words, list[Span], np.ndarray]:
        pieces, offsets, word_ids = self.encoders.text.split_one(text)
        words, tags = self._read(pieces)
        return words, read_spans(tags.cpu().numpy(), offsets, word_ids), offsets

    def _doubt(self, candidates: Candidates, appearance: Appearance, phrases: int, name: str, length: float) -> str:
        """Say what speaks against acting on any answer. `length` is the best candidate's, or 0 if none fits."""
        if candidates.overlooked:
            return (
                f"{candidates.overlooked} objects beyond the limit of {len(candidates)} were not looked at; "
                "crop the cloud"
            )
        if phrases > (most := self.config.max_phrases):
            return f"the sentence has {phrases} phrases, and only {most} can be weighed surely; shorten it"
        return appearance.scale.doubt(name, length) if appearance.scale else ""

    @torch.inference_mode()
    def _tokens(self, layout: Layout) -> EncodedScene:
        features = LayoutFeatures(
            *(padded(values.to(self.device), _TOKEN_STEP, 0)[None] for values in layout_features(layout))
        )
        return self.network.encode(features._replace(affinity=padded(features.affinity, _TOKEN_STEP, 2)))

    def _tagged(self, pieces: Pieces) -> tuple[Words, Tensor]:
        words, tags = self.network.read(Words(self.encoders.text.features(pieces), pieces.valid))
        return words, tags[0].log_softmax(-1)

    def _decoded(
        self,
        tokens: EncodedScene,
        words: Words,
        marks: Tensor,
        channels: Tensor,
        used: Tensor,
        among: Tensor,
        every: bool = False,
    ) -> _Output:
        decoded = self.network.decode(tokens, words, marks, channels, used, among, every)
        last, queries = decoded.layers[-1], decoded.queries
        rows = (last.masks.sigmoid(), last.confidence, queries.seeds, queries.valid, decoded.number.softmax(1))
        return _Output(*(values[0] for values in (*rows, decoded.relevance.sigmoid() * tokens.proxies.valid)))

    @torch.inference_mode()
    def _explain(self, candidates: Candidates, chosen: np.ndarray, inputs: tuple, seed: int) -> list[HeatMap]:
        decoded, frame = self.network.decode(*inputs), candidates.frame
        query = int((decoded.queries.seeds[0] == seed).int().argmax())
        origin, unit, _ = working_frame(candidates.layout.take(chosen))
        maps = layer_maps(decoded.layers, query, lambda place: (origin + place * unit) @ frame.axes + frame.origin)
        return [replace(layer, heat=_over_all(layer.heat, chosen, len(candidates))) for layer in maps]


def _match(appearance: Appearance, phrases: list[str], among: np.ndarray, prior: np.ndarray) -> np.ndarray:
    if not phrases:
        return np.zeros((0, len(among)))
    return appearance.look(phrases, among, prior) if appearance.look else appearance.matcher.match(phrases)


def _over_all(values: np.ndarray, chosen: np.ndarray, count: int) -> np.ndarray:
    """Spread values [..., C] of the chosen candidates, perhaps padded, over all [..., S], with zeros for the others."""
    spread = np.zeros((*values.shape[:-1], count), values.dtype)
    spread[..., chosen] = values[..., : len(chosen)]
    return spread
