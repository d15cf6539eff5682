"""A turn answers one utterance on one scene, in the context that the last answer left."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Protocol

import numpy as np

from position3d_ros.dialogue.descriptions import Describer
from position3d_ros.dialogue.listing import list_objects
from position3d_ros.dialogue.targets import contenders, head_noun, of_one_kind, predict_target, with_noun
from position3d_ros.errors import ModelError, StaleError
from position3d_ros.language.request import DESCRIBING, Intent, Request
from position3d_ros.models.context import Context, Referent
from position3d_ros.models.model import Model, Prediction
from position3d_ros.models.result import Destination, GroundedObject, LazyText, Result, Status, decide
from position3d_ros.models.scene import Scene
from position3d_ros.placement.spots import free_spot

_NO_REQUEST = {
    Intent.CHAT: "that does not ask for an object",
    Intent.JOG: "that steers the robot, and does not ask for an object",
    Intent.WARN: "that warns of an object or forbids it, and does not ask for one",
    Intent.CANCEL: "that calls the request off",
    Intent.FOREIGN: "that does not seem to be English, which is the only language that is understood",
}
_UNSURE = 0.5  # the score of a candidate that is only put up for confirmation


class Ids(Protocol):
    """It knows objects from one turn to the next."""

    def locate(self, referent: Referent) -> np.ndarray | None:
        """Return the tokens that an object of an earlier scene has now, or None if it is not in view."""
        ...

    def name(self, result: Result) -> Result:
        """Give the objects their ids. It may raise StaleError."""
        ...


class SceneIds:
    """These ids hold within one scene only."""

    def locate(self, referent: Referent) -> None:
        return None

    def name(self, result: Result) -> Result:
        return result


class Turn:
    """The scene must be complete. After `answer`, `prediction` is the model's for the target, if it made one."""

    def __init__(self, model: Model, scene: Scene, context: Context | None = None, ids: Ids | None = None) -> None:
        self._model, self._scene, self._context, self._ids = model, scene, context or Context(), ids or SceneIds()
        self.prediction: Prediction | None = None

    def answer(self, text: str) -> Result:
        context = self._context
        request = self._model.read(text, expects_reply=context.open)
        if request.intent in _NO_REQUEST:
            refusal = self._nothing(_NO_REQUEST[request.intent])
            return replace(refusal, context=Context()) if request.intent is Intent.CANCEL else refusal
        if request.intent is Intent.LIST:
            things = self.list_objects()
            seen = ", ".join(thing.label for thing in things) or "nothing"
            return replace(self._nothing(f"that asks what is in view, which is: {seen}"), alternatives=things)
        if context.about_destination and request.destination:  # it replaces the one that was asked about
            self._context = context = _without_destination(context)
        if request.intent is Intent.IT and not (context.open and context.suggested):
            return self._placed(self._last_object(), request)
        if (reply := self._reply(request)) is None:
            return self._placed(self._new_target(request), request)
        if context.about_destination and context.request:
            return self._with_destination(self._last_object(), context.request, reply)
        # A reply may bring a destination of its own. Otherwise the earlier one stands.
        return self._placed(reply, request if request.destination else context.request or request)

    def list_objects(self, labels: Sequence[str] | None = None) -> list[GroundedObject]:
        if (inventory := self._model.inventory(self._scene)) is None:
            raise ModelError("this model cannot list objects; only position3d-open can")
        things = Result(Status.NOT_FOUND, [], list_objects(self._scene, inventory, labels), "", self._shape)
        return [self._described(thing, thing.label) for thing in self._ids.name(things).alternatives]

    def _new_target(self, request: Request) -> Result:
        self.prediction = prediction = predict_target(self._model, self._scene, request)
        if request.intent is Intent.REPLY and not (prediction.name or prediction.anchors):
            prediction = _to_confirm(prediction)  # "the left one" may answer a question that has been forgotten
        return self._decided(prediction, Context(request, prediction.name))

    def _last_object(self) -> Result:
        context = _without_destination(self._context)
        if not context.chosen or context.request is None:
            return self._nothing('no object has been chosen yet, so "it" means nothing; describe the object')
        located = [self._locate(referent) for referent in context.chosen]
        if all(tokens is not None for tokens in located):
            return self._decided(self._stated([own for own in located if own is not None], 1.0), context)
        if context.chosen[0].lasting:
            return self._nothing("the last object is no longer in view")
        return self._new_target(context.request)

    def _reply(self, request: Request) -> Result | None:
        """Choose among the things that were last spoken of. It is None if the request is a new one."""
        context, intent = self._context, request.intent
        if intent in DESCRIBING:
            follows = context.open or (intent is Intent.REPLY and context.chosen and (context.name or context.peers))
            return self._narrowed(request) if follows else None
        if not (context.open or (context.chosen and intent is not Intent.YES)):
            return self._nothing("that is a reply, but no question is open; describe the object")
        if intent in (Intent.YES, Intent.IT):
            tokens = self._locate(context.suggested or context.peers[0])
            if tokens is None:
                return self._nothing("that object is no longer in view; describe the object again")
            # "Yes" does not say which of two, so it only leads to a question about the first.
            return self._decided(self._stated([tokens], 1.0 if context.suggested else _UNSURE), context)
        rejected = (context.suggested,) if context.suggested else context.peers[:1] if context.open else context.chosen
        others = self._peers & ~self._around([self._locate(referent) for referent in rejected])
        remaining = [own for own in self._peer_things() if others[own].any()]
        if not remaining or (intent is Intent.NO and context.open and not context.suggested):
            return replace(self._nothing("no other object fits; describe it another way"), context=Context())
        # "The other one" is clear only if one was put forward, and just one other is left.
        clear = intent is Intent.OTHER and len(remaining) == 1 and (context.suggested or not context.open)
        return self._decided(self._stated(remaining, 1.0 if clear else _UNSURE, several=False), context)

    def _narrowed(self, request: Request) -> Result | None:
        name = self._context.name
        if request.intent is Intent.REPLY:
            name = name if self._context.peers else head_noun(name)  # "no, the blue one" replaces an adjective
            request = replace(request, target=with_noun(self._model, self._scene, request.target, name))
        prediction = predict_target(self._model, self._scene, request, self._peers)
        if request.intent is not Intent.REPLY and decide(self._scene, prediction).status is Status.NOT_FOUND:
            return None
        self.prediction = prediction
        if self._some_peer_is_lost and len(self._peer_things()) == 1 and prediction.name.lower() in name.lower():
            # "The left one" fits the only one that is left, though it may have meant the one that has gone.
            prediction = _to_confirm(prediction)
        return self._decided(prediction, self._context)

    def _placed(self, target: Result, request: Request) -> Result:
        """Add the request's destination, if it has one and the target is found."""
        if target.context.request is None or not request.destination or target.status is Status.NOT_FOUND:
            return target
        standing = replace(target.context.request, destination=request.destination, relation=request.relation)
        target = replace(target, context=replace(target.context, request=standing))
        if not target.objects:
            return target
        others = ~self._around([np.array(found.tokens) for found in target.objects])
        prediction = predict_target(self._model, self._scene, Request(Intent.GET, request.destination), others)
        try:
            place = self._decided(replace(prediction, several=False, count=0), Context(standing, prediction.name))
        except StaleError as error:
            place = self._nothing(str(error))
        return self._with_destination(target, standing, place)

    def _with_destination(self, target: Result, request: Request, place: Result) -> Result:
        if not target.objects:
            return target
        status, message, position = place.status, place.message, None
        if place.objects:
            position = free_spot(self._scene, target.objects, place.objects[0], request.relation)
            status, message = (Status.FULL, "it has no room for the object") if position is None else (status, message)
        found = next(iter(place.objects), None)
        destination = Destination(status, request.relation, message, found, position, place.alternatives)
        context = target.context
        if place.context.peers:  # further replies, such as "no, the other one", are about the destination too
            suggested = place.context.chosen[0] if found else place.context.suggested
            context = replace(
                place.context, request=request, chosen=context.chosen, suggested=suggested, about_destination=True
            )
        message = target.message + f"; the destination is {status.name}: {message}" * (status is not Status.FOUND)
        return replace(
            target, message=message, destination=destination, context=context, lazy_question=place.lazy_question
        )

    def _decided(self, prediction: Prediction, context: Context) -> Result:
        """Choose the status, and leave the context for a reply. `context` is the one that this answer belongs to."""
        result = self._ids.name(decide(self._scene, prediction))
        objects, alternatives = (
            [self._described(found, context.name) for found in group] for group in (result.objects, result.alternatives)
        )
        offered = (
            alternatives[: result.contenders] if result.status is Status.AMBIGUOUS and not prediction.doubt else []
        )
        if objects:
            context = replace(context, chosen=self._referents(objects), suggested=None, open=False)
        elif offered:
            peers = self._referents(offered)
            context = replace(
                context,
                chosen=context.chosen * context.about_destination,
                peers=context.peers if len(peers) == 1 and context.peers else peers,
                complete=context.complete and len(peers) == result.contenders,
                suggested=peers[0] if len(peers) == 1 else None,
                open=True,
            )
        elif not context.open:  # "it" must not mean what was asked for before this
            context = Context()
        question = LazyText(partial(_question, offered) if offered else "")
        return replace(result, objects=objects, alternatives=alternatives, context=context, lazy_question=question)

    def _nothing(self, why: str) -> Result:
        return Result(Status.NOT_FOUND, [], [], why, self._shape, context=self._context)

    def _stated(self, things: list[np.ndarray], score: float, several: bool = True) -> Prediction:
        """Make the prediction that names these things, each given by its tokens."""
        masks = np.array([self._mask([tokens]) for tokens in things], float)
        return Prediction(masks, np.full(len(things), score), several and len(things) > 1)

    def _described(self, found: GroundedObject, name: str) -> GroundedObject:
        return replace(found, lazy_description=LazyText(partial(self._describer.describe, found, name)))

    @cached_property
    def _describer(self) -> Describer:
        return Describer(self._scene, self._model.inventory(self._scene), partial(_afresh, self._model, self._scene))

    @cached_property
    def _located_peers(self) -> list[np.ndarray | None]:
        return [self._locate(referent) for referent in self._context.peers]

    @property
    def _some_peer_is_lost(self) -> bool:
        return any(tokens is None for tokens in self._located_peers)

    @cached_property
    def _peers(self) -> np.ndarray:
        """Which tokens [S] a reply may mean, as the scene is now."""
        context, peers = self._context, self._mask(self._located_peers)
        if not context.peers:
            return of_one_kind(self._model, self._scene, context.name)
        if context.request and (self._some_peer_is_lost or not context.complete):
            # What has been carried off and set down elsewhere has a new id, and still fits the earlier description.
            earlier = Request(Intent.GET, context.request.destination) if context.about_destination else context.request
            prediction = predict_target(self._model, self._scene, earlier)
            peers |= contenders(prediction) & (prediction.confidence.max(initial=0) >= prediction.thresholds.fits)
        return peers

    def _peer_things(self) -> list[np.ndarray]:
        known = [tokens for tokens in self._located_peers if tokens is not None]
        return [*known, *np.flatnonzero(self._peers & ~self._around(known))[:, None]]

    def _locate(self, referent: Referent) -> np.ndarray | None:
        return np.array(referent.tokens) if referent.scene == self._scene.serial else self._ids.locate(referent)

    def _referents(self, things: list[GroundedObject]) -> tuple[Referent, ...]:
        return tuple(Referent(own.id, own.last_seen is not None, self._scene.serial, own.tokens) for own in things)

    def _mask(self, things: Sequence[np.ndarray | None]) -> np.ndarray:
        mask = np.zeros(self._scene.token_count, bool)
        for tokens in things:
            mask[tokens if tokens is not None else []] = True
        return mask

    def _around(self, things: Sequence[np.ndarray | None]) -> np.ndarray:
        """Which tokens [S] are these things, their parts, or other extents of them."""
        return self._scene.masks.covered(self._mask(things))

    @property
    def _shape(self) -> tuple[int, ...]:
        return (0,) if self._scene.cloud is None else self._scene.cloud.shape


def _without_destination(context: Context) -> Context:
    """Drop the destination's candidates, so that no reply can take one of them for the target."""
    return Context(context.request, chosen=context.chosen) if context.about_destination else context


def _to_confirm(prediction: Prediction) -> Prediction:
    return replace(
        prediction, confidence=prediction.confidence * _UNSURE / max(prediction.confidence.max(initial=0), _UNSURE)
    )


def _afresh(model: Model, scene: Scene, text: str) -> Result:
    return Turn(model, scene).answer(text)


def _question(offered: list[GroundedObject]) -> str:
    *first, last = descriptions = [found.description for found in offered]
    if not all(descriptions):
        return "which one do you mean?" if first else f"do you mean object {offered[0].id}?"
    return f"{', '.join(first)} or {last}?" if first else f"do you mean {last}?"
