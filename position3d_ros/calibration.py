"""A run's calibration holds the few numbers that are fitted to real scenes, and are not learned in training.

Each run keeps its own in `calibration.json`. The defaults are what a new run starts with.
"""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, FiniteFloat, PositiveFloat, PositiveInt

Probability = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True)
class StatusThresholds:
    """These turn any model's scores into a status."""

    found: Probability = 0.6  # the least score that an arm may act on
    fits: Probability = 0.33  # if the best and its rivals together fall short of this, nothing fits
    rival_ratio: Probability = 0.4  # a second candidate with this share of the best one's score is as good
    member: Probability = 0.5  # the least for one of several objects
    counted: Probability = 0.25  # the least for one of a stated number of objects
    anchor_found: Probability = 0.55  # the least fit of each anchor's phrase that an arm may act on
    anchor_fits: Probability = 0.08  # an anchor whose phrase fits nothing better than this is absent


@dataclass(frozen=True)
class Cuts:
    """Two groups of superpoints stay apart if the probabilities of the edges between them average less than this."""

    tabletop: Probability = 0.85
    room: Probability = 0.65


@dataclass(frozen=True)
class CropCalibration:
    """These turn the similarity of a crop and a phrase into a logit."""

    midpoint: FiniteFloat = 0.02  # the similarity of an even chance
    slope: PositiveFloat = 42.0
    rival_nouns: PositiveInt = 5  # the everyday nouns that fit a crop best, which a phrase is measured against
    twin_similarity: Probability = 0.85  # of two crops of identical things, at the least
    sure_match: FiniteFloat = 0.5  # a logit; whatever a match falls short of it is taken off the score's logit
    present: FiniteFloat = -1.5  # a logit; a name that matches no better than this does not fit


@dataclass(frozen=True)
class LabelCalibration:
    """These turn the similarity of a detector's label and a phrase into a logit."""

    midpoint: FiniteFloat = 0.6
    slope: PositiveFloat = 14.0
    present: FiniteFloat = -1.5  # as for crops


@dataclass(frozen=True)
class RoomCalibration:
    """In a scanned room, a match is a weighted sum of the room network's logit, a crop's logit and a prior on size."""

    network_weight: FiniteFloat = 0.4
    crop_weight: FiniteFloat = 0.45
    size_weight: FiniteFloat = 1.5
    bias: FiniteFloat = 1.2
    without_crop: FiniteFloat = -4.0  # stands in for the crop's logit
    present: FiniteFloat = -1.5  # as for crops
    found: Probability = 0.85  # the least score for FOUND; few answers in a room score near 1, and more are wrong


@dataclass(frozen=True)
class WholenessWeights:
    """These give the logit that a candidate is just one whole thing. `training/wholeness.py` fits them."""

    from_images: FiniteFloat = -1.72
    from_tabletop: FiniteFloat = -0.1
    from_room: FiniteFloat = -1.63
    quality: FiniteFloat = 1.67  # the image segmenter's own
    outline_agreement: FiniteFloat = 3.05  # an image mask's best IoU with another segmenter's candidate
    segment_agreement: FiniteFloat = 3.34  # the same for a geometric segment
    inside_another: FiniteFloat = -1.21
    holds_another: FiniteFloat = 0.91
    apparent_size: FiniteFloat = 2.58
    points: FiniteFloat = 0.39
    objectness: FiniteFloat = 1.85
    affinity: FiniteFloat = -1.33  # to a neighbour
    like_another: FiniteFloat = 2.67


@dataclass(frozen=True)
class ShortlistCalibration:
    """These say which of the added candidates are cropped for a phrase, and how their two matches are joined."""

    length: PositiveInt = 5
    margin: PositiveFloat = 3.0  # logits below the most promising candidate
    close_margin: PositiveFloat = 1.5  # logits below the best match, within which even a scrap is looked at
    least_wholeness: FiniteFloat = -4.5  # a logit
    pooled_share: Probability = 0.45  # of a match; the rest is the crop's
    rendered_pooled_share: Probability = 0.2  # the same, where the views are renderings
    rendered_bias: FiniteFloat = -2.0  # a logit against what was found in renderings
    room_weight: FiniteFloat = 0.7  # these two bring it to the scale of a room's matches
    room_bias: FiniteFloat = -0.5


@dataclass(frozen=True)
class ExtentCalibration:
    """These choose among overlapping candidates. All but the weights are logits."""

    scrap_penalty: FiniteFloat = 0.4  # the weight of a wholeness below zero in a match
    size_weight: FiniteFloat = 0.3  # of the logarithm of a candidate's points
    usual_match: FiniteFloat = 3.0
    squeeze: Probability = 0.5  # the share of the best match's excess over that, by which all are lowered
    margin: PositiveFloat = 2.5  # below the best match, within which a phrase fits a candidate
    floor: FiniteFloat = -2.0  # below which it fits only the best
    score_wholeness: FiniteFloat = 0.25  # the weight in a score's logit of a wholeness below the next
    sure_wholeness: FiniteFloat = 1.5
    doubt_power: FiniteFloat = 0.3  # a score is multiplied by this power of the certainty of its extent


@dataclass(frozen=True)
class ReaderCalibration:
    """These say how sure the reader must be."""

    request: Probability = 0.7  # that an utterance asks for something
    veto: Probability = 0.05  # that it is a warning or a cancellation, from which on nothing is picked
    any_will_do: Probability = 0.8  # that any one of several things will do
    unasked_reply: FiniteFloat = -2.0  # a logit against a reply such as "right", if nothing has been asked
    keep: FiniteFloat = 1.5  # a logit in favour of leaving a word in the target's description
    keep_within: FiniteFloat = 3.0  # the same, for a word that stands between two of the target's


@dataclass(frozen=True)
class Calibration:
    """This is all that a paper's model has."""

    status: StatusThresholds = StatusThresholds()


@dataclass(frozen=True)
class OpenCalibration(Calibration):
    """`position3d-open` also calibrates its reader, its segmenters and its matches."""

    reader: ReaderCalibration = ReaderCalibration()
    cuts: Cuts = Cuts()
    crops: CropCalibration = CropCalibration()
    labels: LabelCalibration = LabelCalibration()
    rooms: RoomCalibration = RoomCalibration()
    wholeness: WholenessWeights = WholenessWeights()
    shortlist: ShortlistCalibration = ShortlistCalibration()
    extents: ExtentCalibration = ExtentCalibration()
