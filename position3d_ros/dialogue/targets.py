"""A request's target is grounded here, among the things that its container and its exclusions leave."""

import re
from dataclasses import replace

import numpy as np

from position3d_ros.cloud.bounds import Volume
from position3d_ros.geometry.boxes import Box
from position3d_ros.language.request import Intent, Request
from position3d_ros.models.model import Model, Prediction
from position3d_ros.models.result import GroundedObject, Result, Status, decide
from position3d_ros.models.scene import Scene
from position3d_ros.segmentation.candidates import Candidates

_MAY_BE_EXCLUDED = 0.03  # a score; to take what was ruled out is worse than to leave out one thing too many
_PART_SHARE, _PART_REACH = 0.7, 0.08  # of its whole's points or length, at most; and how far beyond its box it may lie
_UNSURE = 0.5  # the factor on the score of a part whose whole is not FOUND
_SAME_IOU = 0.4
_KIND_MARGIN = 2.5  # logits below a noun's best match


def predict_target(model: Model, scene: Scene, request: Request, among: np.ndarray | None = None) -> Prediction:
    """With the mask `among` [S], only those tokens can be the target."""
    allowed = np.ones(scene.token_count, bool) if among is None else among
    if request.part and (inventory := model.inventory(scene)):
        return _predict_part(model, scene, inventory.candidates, request, allowed)
    if request.container and not scene.frame.room:  # there it is more often a part of the room than a thing
        allowed = allowed & _inside(model, scene, request.container)
    target = request.target
    if request.withdrawn and _lacks_noun(model, target):
        target = with_noun(model, scene, target, head_noun(model.predict(scene, request.withdrawn).name))
    prediction = _predict(model, scene, target, allowed)
    if request.destination and decide(scene, prediction).status is Status.AMBIGUOUS:  # a thing is not put on itself
        place = [
            token
            for found in decide(scene, model.predict(scene, request.destination)).objects
            for token in found.tokens
        ]
        allowed = allowed & ~scene.masks.covered(np.isin(np.arange(len(allowed)), place))
        prediction = _predict(model, scene, target, allowed) if place else prediction
    if request.excluded and allowed.any():
        excluded = np.any([_ruled_out(model, scene, phrase, prediction.name) for phrase in request.excluded], 0)
        if excluded.any():  # a stated number is of the whole group
            prediction = replace(_predict(model, scene, target, allowed & ~scene.masks.covered(excluded)), count=0)
    return _as_asked(prediction, request)


def with_noun(model: Model, scene: Scene, reply: str, name: str) -> str:
    """A reply leaves out the noun, which the decoder needs. "The red one" gets `name` in the place of its own."""
    if not name:
        return reply
    if own := model.predict(scene, reply).name:
        return reply.replace(own, f"{own.removesuffix(' one').removesuffix(' ones')} {name}", 1)
    return f"the {name}, {reply}"


def head_noun(name: str) -> str:
    return name.rpartition(" ")[2]


def contenders(prediction: Prediction) -> np.ndarray:
    """Which tokens [S] fit about as well as the best."""
    confidence = prediction.confidence
    return (prediction.masks[confidence >= prediction.thresholds.rival_ratio * confidence.max(initial=0)] > 0.5).any(0)


def of_one_kind(model: Model, scene: Scene, name: str) -> np.ndarray:
    """Which tokens [S] the noun at the end of a name fits, whatever its adjectives say. No name fits all objects."""
    inventory = model.inventory(scene)
    if inventory is None or not name:
        return scene.is_object & (
            np.arange(scene.token_count) < (inventory.candidates.leading if inventory else np.inf)
        )
    (matches,) = inventory.match([head_noun(name)])
    fitting = np.flatnonzero(matches > max(matches.max() - _KIND_MARGIN, inventory.present))
    if (wholeness := inventory.candidates.wholeness) is not None:
        fitting = scene.masks.distinct(fitting[np.argsort(-(matches + wholeness)[fitting])])
    return np.isin(np.arange(scene.token_count), fitting)


def _as_asked(prediction: Prediction, request: Request) -> Prediction:
    return replace(prediction, any_will_do=True, several=False, count=0) if request.intent is Intent.ANY else prediction


def _predict_part(
    model: Model, scene: Scene, candidates: Candidates, request: Request, among: np.ndarray
) -> Prediction:
    """Ground the whole thing, and then the part among what lies on it. The part is no surer than its whole."""
    result = _ground_whole(model, scene, request)
    wholes = result.objects or result.alternatives[: result.contenders * (result.status is Status.AMBIGUOUS)]
    parents = np.full(scene.token_count, -1)
    for whole in reversed(wholes):
        parents[_lying_on(candidates, whole)] = whole.id
    text, among = re.sub("^its ", "the ", request.part), among & (parents >= 0)
    prediction = _predict(model, scene, text, among, part=True)
    if request.excluded and among.any():
        excluded = np.any([_ruled_out(model, scene, phrase, prediction.name, among) for phrase in request.excluded], 0)
        prediction = replace(_predict(model, scene, text, among & ~scene.masks.covered(excluded), part=True), count=0)
    confidence = prediction.confidence * (1 if result.objects else _UNSURE)
    return _as_asked(replace(prediction, confidence=confidence, parents=parents), request)


def _ground_whole(model: Model, scene: Scene, request: Request) -> Result:
    """An exception may speak of the part or of its whole, so it is held against the wholes only if several fit."""
    asked, inner = Request(Intent.GET, request.whole, container=request.container), model.read(request.whole)
    if inner.part and len(inner.whole) < len(request.whole):  # it is a part itself
        asked = replace(asked, part=inner.part, whole=inner.whole)
    result = decide(scene, predict_target(model, scene, asked))
    if request.excluded and result.contenders > 1:
        return decide(scene, predict_target(model, scene, replace(asked, excluded=request.excluded)))
    return result


def _lying_on(candidates: Candidates, whole: GroundedObject) -> np.ndarray:
    """Which tokens [S] are a small share of a thing's points, or are small and in its box. A handle may stand out."""
    masks, boxes = candidates.masks, candidates.visible_boxes
    shares = masks.shares[:, list(whole.tokens)].sum(1)
    near = Volume(whole.box, _PART_REACH * whole.box.size.max()).contains(np.array([box.center for box in boxes]))
    short = np.array([box.size.max() for box in boxes]) < _PART_SHARE * whole.box.size.max()
    return ((shares > 0.7) | (near & short)) & (masks.sizes <= _PART_SHARE * len(whole.indices))


def _predict(model: Model, scene: Scene, text: str, among: np.ndarray, part: bool = False) -> Prediction:
    if among.any():
        return model.predict(scene, text, among, part)
    return Prediction(np.zeros((0, scene.token_count)), np.zeros(0), several=False)


def _lacks_noun(model: Model, description: str) -> bool:
    return model.read(description, expects_reply=True).intent is Intent.REPLY


def _ruled_out(model: Model, scene: Scene, phrase: str, name: str, parts: np.ndarray | None = None) -> np.ndarray:
    """Which tokens [S] a phrase rules out of the things called `name`, or of the `parts` [S] that are called so."""
    text = with_noun(model, scene, phrase, name) if _lacks_noun(model, phrase) else phrase
    prediction = model.predict(scene, text, parts, parts is not None)
    return contenders(prediction) & (prediction.confidence.max() >= _MAY_BE_EXCLUDED)


def _inside(model: Model, scene: Scene, container: str) -> np.ndarray:
    """Which tokens [S] lie within the container's outline. One that is not surely found rules nothing out."""
    found, inventory = decide(scene, model.predict(scene, container)).objects, model.inventory(scene)
    if len(found) != 1 or inventory is None:
        return np.ones(scene.token_count, bool)
    box, boxes = found[0].box, inventory.candidates.visible_boxes
    # A tall thing stands out of a tray, so its bottom is what counts.
    bottoms = np.array([own.center - scene.up * own.size[2] / 2 for own in boxes])
    inside = Volume(Box(box.center, box.size * [1, 1, 2], box.rotation)).contains(bottoms)
    itself = np.isin(np.arange(len(inside)), found[0].tokens)
    return inside & ~itself & ~(scene.masks.ious[itself] > _SAME_IOU).any(0)
