"""A description is a short phrase that singles an object out. Each is proposed from the layout, and then verified."""

from collections.abc import Callable, Iterator
from functools import cache, cached_property
from itertools import islice

import numpy as np

from position3d_ros.cloud.colour_terms import COLOUR_NAMES
from position3d_ros.dialogue.listing import everyday_labels, match_things, whole_things
from position3d_ros.encoders.labels import vocabulary
from position3d_ros.geometry.neighbours import unit
from position3d_ros.models.model import Inventory
from position3d_ros.models.result import GroundedObject, Result
from position3d_ros.models.scene import Scene
from position3d_ros.segmentation.layout import Layout, rightwards

MAX_TRIALS = 5  # groundings for one description
_NAME_TRIALS = 4  # of those, with the user's name for the thing; the rest are with its label
_LANDMARK_TRIALS = 2
_KIND_MARGIN = 2.0  # logits below a name's best match, within which a thing is of that kind
_FIT_MARGIN = 3.5  # and beyond which it goes by its label instead
_TIE = 1.0  # logits, within which two things fit a name equally well
_MAIN_COLOUR, _OTHER_COLOUR = 0.4, 0.4  # a colour's least share of a thing, and the most of that which another may have
_CLEAR_PLACE = 0.4  # of the things' typical width or height; a smaller difference in place is not plain to see
_STACKED = 0.6  # of their width, within which the centres of a stack lie
_IN_LINE = 2.5  # things that spread this many times more in depth than sideways stand behind one another
_CLEAR_SIZE = 1.25  # the same for a ratio of lengths
_CLEAR_DISTANCE = 1.4  # and for a ratio of distances from a landmark
_LANDMARK_SCORE = 0.25  # the least for a landmark's label
_LANDMARKS = 6  # the nearest things, which are considered as landmarks
_LONGEST_NAME = 5  # words
_ORDINALS = ("second", "third", "fourth", "fifth")
_ARTICLES = frozenset(("the", "a", "an", "this", "that", "these", "those", "my", "your", "some", "any", "all"))
_VAGUE = frozenset(("thing", "one", "object", "item", "stuff", "it"))
_NO_NOUN_PHRASE = frozenset(("something", "anything", "everything", "whatever", "what", "to", "for", "that", "which"))

# A cue is one way to tell things of a kind apart. It has for each a pattern such as "the left {}", or "" if none.
Cue = list[str]


class Describer:
    """`ground` answers a sentence on the scene, as a user would get it."""

    def __init__(self, scene: Scene, inventory: Inventory | None, ground: Callable[[str], Result]) -> None:
        self._scene, self._inventory, self._ground = scene, inventory, ground
        self._answers: dict[str, tuple[int, ...]] = {}

    def describe(self, found: GroundedObject, name: str) -> str:
        """Return a phrase that is FOUND as just this object, or "". `name` is the user's, such as "red mug", or ""."""
        tokens, name = np.array(found.tokens), _singular_name(name)
        tokens = tokens[np.argsort(-self._scene.masks.sizes[tokens], kind="stable")]
        if self._inventory is None:
            proposals = (f"the {side} {name or 'object'}" for side in ("left", "right", "nearest", "farthest"))
            return next((text for text in proposals if self._means(text, tokens)), "")
        tried: set[str] = set()
        for text in self._proposals(self._inventory, tokens, name):
            if self._means(text, tokens):
                return text
            tried.add(text)
            if len(tried) == MAX_TRIALS:
                break
        return ""

    def _means(self, text: str, tokens: np.ndarray) -> bool:
        """Whether the answer has the same main token, and mostly the same points: a scrap more or less is no matter."""
        if text not in self._answers:
            result = self._ground(text)
            self._answers[text] = (
                result.objects[0].tokens if len(result.objects) == 1 and not result.destination else ()
            )
        answer, masks = np.array(self._answers[text], int), self._scene.masks
        if len(answer) and not masks.disjoint:  # it may be another extent of the same thing
            points, meant = masks.union(answer), masks.union(tokens)
            return 3 * len(np.intersect1d(points, meant, assume_unique=True)) > len(points) + len(meant)
        sizes = masks.sizes.clip(1)
        if tokens[0] not in answer or sizes[answer].max() > sizes[tokens[0]]:
            return False
        return bool(2 * sizes[np.intersect1d(answer, tokens)].sum() > sizes[np.union1d(answer, tokens)].sum())

    def _proposals(self, inventory: Inventory, tokens: np.ndarray, name: str) -> Iterator[str]:
        same = self._scene.masks.covered(np.isin(np.arange(self._scene.token_count), tokens))
        things = [tokens, *(own for own in self._things if not same[own].any())]
        if fits := bool(name) and _fits(inventory, name, things):
            yield from islice(_phrases(inventory, name, things), _NAME_TRIALS)
        ((label, _),) = everyday_labels(inventory, [tokens])
        if (label := _spoken(label)) and not (fits and label == name):
            yield from _phrases(inventory, label, things)

    @cached_property
    def _things(self) -> list[np.ndarray]:
        assert self._inventory
        return whole_things(self._inventory.candidates)


def _singular_name(name: str) -> str:
    """Return the name as it can follow "the left", or "" if it names no kind of thing."""
    words = _spoken(name).split()
    while words and words[0] in _ARTICLES:
        del words[0]
    if not 0 < len(words) <= _LONGEST_NAME or _NO_NOUN_PHRASE.intersection(words):
        return ""
    head = next((i - 1 for i, word in enumerate(words) if i and word in ("of", "with")), -1)
    word = words[head]
    if word.removesuffix("s") in _VAGUE:
        return ""
    if word.endswith("s") and not word.endswith(("ss", "us")) and " ".join(words) not in vocabulary().nouns:
        forms = (word[:-1], word[:-2], word[:-3] + "y", word[:-3] + "fe", word[:-3] + "f", word)
        words[head] = next((form for form in forms if form in _known_words()), "")
    return " ".join(words) if words[head] else ""


@cache
def _known_words() -> frozenset[str]:
    """These are the last words of the vocabulary's nouns, which include plurals for one thing, such as "scissors"."""
    return frozenset(noun.split()[-1] for noun in vocabulary().nouns if " of " not in noun)


def _spoken(name: str) -> str:
    return " ".join(name.lower().replace("_", " ").split())


def _fits(inventory: Inventory, name: str, things: list[np.ndarray]) -> bool:
    """Whether the first of the things can go by this name."""
    (matches,) = match_things(inventory, [name], things)
    return bool(matches[0] > max(matches.max() - _FIT_MARGIN, inventory.present))


def _phrases(inventory: Inventory, name: str, things: list[np.ndarray]) -> Iterator[str]:
    """Propose phrases that tell the first of the things from all the others that the name fits, the plainest first."""
    layout, (matches,) = inventory.candidates.layout, match_things(inventory, [name], things)
    kind = matches > min(matches.max() - _KIND_MARGIN, matches[0] - _TIE)
    if alone := kind.sum() == 1:
        yield f"the {name}"
        # If that is not enough, whatever the name fits next best is in the way.
        kind[np.argsort(-matches)[:2]] = True
        if len(things) == 1:
            return
    peers = layout.take(np.array([own[0] for own in things])[kind])
    colours = [] if set(name.split()) & {*COLOUR_NAMES, "gray"} else [_colours(peers)]
    places, sizes = _places(peers), _sizes(peers)
    # A room has no one left or front, so there a landmark is plainer. A cue that serves every peer comes before one
    # that does not, so that the things of one question are told apart in the same way.
    first, last = (colours + sizes, places) if layout.room else (colours + places + sizes, [])
    first.sort(key=lambda cue: not all(cue))
    yield from (cue[0].format(name) for cue in first if cue[0])
    landmarks = islice(_landmarks(inventory, things, kind), _LANDMARK_TRIALS)
    yield from (f"the {name} nearest the {landmark}" for landmark in landmarks)
    yield from (cue[0].format(name) for cue in [*last, _ordinals(peers)] if cue[0])
    if not alone and matches.argmax() == 0:
        yield f"the {name}"


def _colours(peers: Layout) -> Cue:
    main, own = peers.colours.argmax(1), peers.colours.max(1)
    elsewhere = (peers.colours[:, main] * ~np.eye(len(peers), dtype=bool)).max(0)
    clear = (own > _MAIN_COLOUR) & (elsewhere < _OTHER_COLOUR * own)
    return [f"the {COLOUR_NAMES[term]} {{}}" * bool(differs) for term, differs in zip(main, clear, strict=True)]


def _places(peers: Layout) -> list[Cue]:
    """Sides come first, unless the things stand more behind or above one another than side by side."""
    width, height = np.median(peers.extents[:, :2]), np.median(peers.extents[:, 2])
    across, ahead = _across(peers), np.linalg.norm(peers.centres[:, :2], axis=1)
    ends = ("left", "middle", "right") if len(peers) <= 3 else ("leftmost", "", "rightmost")
    cues = [_extremes(across, _CLEAR_PLACE * width, *ends)]
    depth = _extremes(ahead, _CLEAR_PLACE * width, "nearest", "", "farthest")
    cues.insert(int(np.ptp(ahead) < _IN_LINE * np.ptp(across)), depth)
    levels = peers.centres[:, 2] - peers.extents[:, 2] / 2
    stacked = np.ptp(peers.centres[:, :2], axis=0).max() < _STACKED * width
    heights = ("bottom", "middle", "top") if stacked else ("lowest", "", "highest")
    cues.insert(0 if stacked else len(cues), _extremes(levels, _CLEAR_PLACE * height, *heights))
    return cues


def _sizes(peers: Layout) -> list[Cue]:
    lengths, clear = np.log(peers.sizes.clip(0.01)), np.log(_CLEAR_SIZE)
    ending = "er" if len(peers) == 2 else "est"
    return [
        _extremes(lengths.mean(1), clear, f"small{ending}", "", f"bigg{ending}"),
        _extremes(lengths[:, 2], clear, f"short{ending}", "", f"tall{ending}"),
    ]


def _extremes(values: np.ndarray, clear: float, low: str, middle: str, high: str) -> Cue:
    """Name the least, the greatest and the middle one of three, each if it is `clear` of the next."""
    order, words = np.argsort(values), [""] * len(values)
    apart = np.diff(values[order]) > clear
    words[order[0]], words[order[-1]] = low * bool(apart[0]), high * bool(apart[-1])
    if len(values) == 3 and apart.all():
        words[order[1]] = middle
    return [word and f"the {word} {{}}" for word in words]


def _ordinals(peers: Layout) -> Cue:
    cue = [""] * len(peers)
    for rank, peer in enumerate(np.argsort(_across(peers))):
        steps, side = min((rank, "left"), (len(peers) - 1 - rank, "right"))
        if steps <= len(_ORDINALS):
            cue[peer] = f"the {_ORDINALS[steps - 1]} {{}} from the {side}" if steps else f"the {side}most {{}}"
    return cue


def _across(peers: Layout) -> np.ndarray:
    """Return how far to the right [P] each appears, in metres. In a room the viewer has turned towards them."""
    if peers.room:
        return rightwards(peers.centres[:, :2], unit(peers.centres[:, :2].mean(0)))
    return peers.azimuths * np.linalg.norm(peers.centres, axis=1).mean()


def _landmarks(inventory: Inventory, things: list[np.ndarray], kind: np.ndarray) -> Iterator[str]:
    """Name things that are alone of their kind, and to which the first is clearly the nearest of those under `kind`."""
    centres = inventory.candidates.layout.centres[[own[0] for own in things]]
    distances = np.linalg.norm(centres[:, None] - centres[kind], axis=2)
    clear = np.flatnonzero(~kind & (_CLEAR_DISTANCE * distances[:, 0] < distances[:, 1:].min(1)))
    nearest = clear[np.argsort(distances[clear, 0])][:_LANDMARKS].tolist()
    for i, (label, score) in zip(nearest, everyday_labels(inventory, [things[i] for i in nearest]), strict=True):
        if score > _LANDMARK_SCORE and (spoken := _spoken(label)):
            (matches,) = match_things(inventory, [spoken], things)
            if np.count_nonzero(matches > matches[i] - _TIE) == 1:
                yield spoken
