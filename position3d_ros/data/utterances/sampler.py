"""The sampler makes endless utterances from the corpus and the grammar, by swapping, joining and roughening them."""

import random
import re
from itertools import chain, pairwise

from position3d_ros.cloud.colour_terms import COLOUR_NAMES
from position3d_ros.data.generator.language import grammar, vocabulary
from position3d_ros.data.generator.language.vocabulary import items
from position3d_ros.data.generator.language.wording import Text, mistyped
from position3d_ros.data.generator.rooms.kinds import NAMES
from position3d_ros.data.utterances.corpus import Utterance
from position3d_ros.data.utterances.marks import GRIPS, OWNERS, PARTS
from position3d_ros.language.request import RELATIONS, Intent

_FILLERS = items("um, uh, uh, er, erm, like, hmm, you know")
_CORRECTIONS = items(
    "no, no, no wait, sorry, i mean, sorry i mean, no sorry, actually, wait no, or rather, no actually"
)
_PLACINGS = items("put, put, place, set, drop, move, leave, stick, lay")
_CONTAINERS = items("bin, tray, box, bowl, basket, drawer, crate, pot, pan, bag, tub, bucket, blue bin, left tray")
_VESSELS = items("bin, tray, box, bowl, basket, crate, pot, pan, bag, tub, bucket, cup, jar, tin, plate, dish, carton")
_STORES = items("fridge, freezer, oven, microwave, dishwasher, dryer, cupboard, cabinet, wardrobe, dresser, locker")
_FETCHINGS = items("get, get me, grab, grab me, take, fetch, fetch me, bring me, give me, can you get me, i need")
_HOLDINGS = items("hold @ by #, grab @ by #, take @ by #, lift @ by #, pick @ up by #, carry @ by #, grip @ by #")
_HANDLINGS = items("pull @, press @, turn @, push @, lift @, wipe @, unscrew @, touch @, hold @, take off @, close @")
_NO_PARTS = items("""
the taller of the two #s, the left one of the #s, one of the #s, the top # of the pile, the last # of the row
the smallest of the #s, a picture of a #, the middle one of the three #s, the bag of #s, the pile of #s, the box of #s
the back of the #, the left of the two #s, the end of the #, the stack of #s, the # of the room, the photo of the #
""")
_UNSPECIFIED = items("something, something, something, something to eat, something small, some stuff, a snack")
_PREPOSITIONS = dict(
    zip(
        RELATIONS,
        map(
            items,
            (
                "in, in, into, inside",
                "on, on, onto, on top of",
                "next to, beside, by, near",
                "left of, to the left of, on the left of",
                "right of, to the right of, on the right of",
                "in front of",
                "behind",
            ),
        ),
        strict=True,
    )
)
_EXTREMES = list(grammar.EXTREMES.values())
_QUESTIONS = items("what's, what is, whatever is, which thing is")
_SIDES = ("left", "right", "big", "small", "tall", "front")
_FURNITURE = [*vocabulary.FURNISHINGS, *chain(*NAMES.values())]
_NOUN_PHRASE = re.compile(r"(the|my|that) [\w' -]{1,70}", re.IGNORECASE)
_SOURCE = re.compile(r"\b(from|out of|off|in) $")
_PLURAL_OR_VAGUE = re.compile(r"\b(one|ones|other)\b")


class Sampler:
    def __init__(self, corpus: list[Utterance]) -> None:
        self.corpus = corpus
        self.by_intent = {intent: [own for own in corpus if own.intent is intent] for intent in Intent}
        whole = [own.spans("T")[0] for own in self.by_intent[Intent.GET] if len(own.spans("T")) == 1]
        self.phrases = [
            phrase for phrase in whole if _NOUN_PHRASE.fullmatch(phrase) and not _PLURAL_OR_VAGUE.search(phrase)
        ]
        self.requests = [own for own in self.by_intent[Intent.GET] if len(own.text) < 60 and not own.spans("O")]
        self.cancellations = [
            own for own in self.by_intent[Intent.CANCEL] if len(own.parts) == 1 and len(own.text) < 30
        ]

    def __call__(self, rng: random.Random) -> Utterance:
        makers = (self._swapped, self._from_grammar, self._joined, self._statement, self._contrast, self._indirect)
        utterance = rng.choices((*makers, _out_of, self._part), [54, 15, 7, 7, 4, 7, 3, 13])[0](rng)
        return _roughened(rng, utterance)

    def _swapped(self, rng: random.Random, pool: list[Utterance] | None = None) -> Utterance:
        """Take one of the corpus's, and perhaps let it speak of other things."""
        utterance = rng.choice(pool or self.corpus)
        whole = utterance.intent is Intent.GET and len(utterance.spans("T")) == 1 and not utterance.spans("X")
        # A fridge that something is wanted from is the target, but a bowl in its place would not be.
        whole = whole and not any(
            tag == "T" and _SOURCE.search(before) for (_, before), (tag, _) in pairwise(utterance.parts)
        )

        def swap(tag: str, text: str) -> str:
            free = tag == "O" or tag in RELATIONS or (tag == "T" and whole)
            fits = free and _NOUN_PHRASE.fullmatch(text) and not _PLURAL_OR_VAGUE.search(text)
            return self._description(rng, brief=tag != "T") if fits and rng.random() < 0.45 else text

        return utterance._replace(parts=tuple((tag, swap(tag, text)) for tag, text in utterance.parts))

    def _joined(self, rng: random.Random) -> Utterance:
        """Follow a request by a correction or a cancellation, or let other talk lead up to it."""
        request, draw, gap = self._swapped(rng, self.requests), rng.random(), ("", rng.choice([" ", " ", ", "]))
        withdrawn = tuple(("O" * bool(tag), text.rstrip(".?!")) for tag, text in request.parts)
        if draw < 0.3:
            return Utterance(Intent.CANCEL, (*withdrawn, gap, *rng.choice(self.cancellations).parts))
        if draw < 0.55 and not request.relation:
            marker = ("", f"{gap[1]}{rng.choice(_CORRECTIONS)}{gap[1]}")
            return Utterance(Intent.GET, (*withdrawn, marker, ("T", self._description(rng))))
        earlier = self._swapped(rng, self.by_intent[rng.choice([Intent.WARN, Intent.WARN, Intent.CHAT, Intent.CANCEL])])
        return request._replace(parts=(*earlier.parts, gap, *request.parts)) if len(earlier.text) < 45 else request

    def _from_grammar(self, rng: random.Random) -> Utterance:
        draw, wanted = rng.random(), f"[T:{self._description(rng)}]"
        if draw < 0.1:
            frame = rng.choice([frame for frame in grammar.PROHIBITIONS if not frame.startswith(("no ", "not "))])
            return Utterance.parse(Intent.WARN, frame.replace("@", f"[O:{self._description(rng)}]"))
        if draw < 0.28:
            relation = rng.choice([*RELATIONS, "in", "on"])
            place = f"{rng.choice(_PREPOSITIONS[relation])} [{relation}:{self._description(rng, brief=True)}]"
            if rng.random() < 0.2:
                return Utterance.parse(Intent.IT, f"{rng.choice(_PLACINGS)} it {place}")
            return Utterance.parse(Intent.GET, f"{rng.choice(_PLACINGS)} [T:{self._description(rng, True)}] {place}")
        if draw < 0.33:
            things = rng.choice(["everything", "all the things", "the stuff", "the thing", f"the {_name(rng)}"])
            inside = f"{rng.choice(['in', 'in', 'inside'])} the {rng.choice(_CONTAINERS)}"
            wanted, draw = f"[T:{things} {inside}]", rng.random() + 0.1
        if draw < 0.5:
            order = rng.choice(grammar.ORDERS if rng.random() < 0.8 else grammar.STATEMENTS).replace("@", wanted)
            return Utterance.parse(Intent.GET, order)
        return Utterance.parse(Intent.GET, wanted.replace(":the ", ":", 1) if rng.random() < 0.35 else wanted)

    def _statement(self, rng: random.Random) -> Utterance:
        """Say where a thing is, perhaps from a viewpoint and in two sentences. Every word belongs to the target."""
        name = _name(rng)
        subject = rng.choice([*grammar.SUBJECTS, "these @s", "the @s"]).replace("@", name)
        text = f"{subject} {rng.choice(grammar.COPULAS)} {'not ' * (rng.random() < 0.06)}{_location(rng)}"
        if rng.random() < 0.3:
            text = f"{rng.choice(grammar.INTRODUCTIONS).replace('@', name)}. it is {_location(rng)}"
        if rng.random() < 0.35:
            inverse = rng.choice(rng.choice(list(grammar.INVERSES.values()))).replace("@", f"a {_name(rng)}")
            more = [
                f"it {rng.choice(grammar.ASIDES)}",
                f"it has {inverse}",
                f"there is {inverse}",
                f"it is {_location(rng)}",
            ]
            text += rng.choice([". ", ", ", " and "]) + rng.choice(more)
        if rng.random() < 0.25:
            view = rng.choice(grammar.FACING + grammar.FROM + grammar.ENTERING).replace("@", f"the {_name(rng)}")
            text = f"{view}, {text}" if rng.random() < 0.7 else f"{text} {view}"
        return Utterance(Intent.GET, (("T", text),))

    def _indirect(self, rng: random.Random) -> Utterance:
        """Ask by a question, by a need, or by choosing from a group."""
        group, (adjectives, clauses) = vocabulary.plural(rng.choice(vocabulary.NOUNS)), rng.choice(_EXTREMES)
        follow_up, where = f" {rng.choice(grammar.FOLLOW_UPS)}.", _location(rng)
        choice = rng.choice(
            [f"the {rng.choice(adjectives)} one", f"the one {rng.choice(clauses)}", f"which is {where}"]
        )
        frames = [
            f"[T:{rng.choice(_QUESTIONS)} {where}]?{follow_up}",
            f"[T:{rng.choice(_QUESTIONS)} {where}]?{follow_up}",
            f"[T:which {_name(rng)} is {where}]?{follow_up * (rng.random() < 0.5)}",
            f"[T:{rng.choice(grammar.THERE_ARE).replace('#', 'three').replace('@', group)}{choice}]",
            f"[T:of the {group}], {rng.choice(grammar.STATEMENTS[:3]).rstrip('.').replace('@', f'[T:{choice}]')}",
            rng.choice(grammar.ERRANDS)
            .replace("#", f"[O:{rng.choice(vocabulary.NOUNS)}]")
            .replace("@", f"[T:{_name(rng)}]"),
        ]
        return Utterance.parse(Intent.GET, rng.choice(frames))

    def _part(self, rng: random.Random) -> Utterance:
        """Ask for a part of a thing, or for something whole in much the same words."""
        draw, thing = rng.random(), self._description(rng, brief=rng.random() < 0.6)
        part = rng.choice(PARTS if rng.random() < 0.88 else vocabulary.NOUNS)
        part = f"{rng.choice([*_SIDES, *COLOUR_NAMES, 'top', 'bottom', 'upper'])} " * (rng.random() < 0.25) + part
        if draw < 0.17:  # "by" also says what a thing is near
            grip = f"{rng.choice(['the', 'the', 'its'])} {rng.choice(GRIPS)}" if draw < 0.12 else f"the {_name(rng)}"
            order = rng.choice(_HOLDINGS).replace("@", f"[T:{thing}]").replace("by #", f"[T:by {grip}]")
            return Utterance.parse(Intent.GET, order.replace("] [T:", " "))
        owner = f"{rng.choice(['the', 'my'])} {rng.choice(OWNERS)}'s {_name(rng)}"
        forms = {
            f"the {part} of {thing}": 40,
            f"the {_name(rng)}'s {part}": 18,
            f"the {rng.choice(GRIPS)} of the {rng.choice(_FURNITURE)}'s {part}": 2,
            f"the {rng.choice(GRIPS)} of the {part} of the {_name(rng)}": 2,
            owner: 9,
            rng.choice(_NO_PARTS).replace("#", rng.choice(vocabulary.NOUNS + _FURNITURE)): 12,
        }
        frame = rng.choice(rng.choice([["@"], _HANDLINGS, grammar.ORDERS, grammar.ORDERS + grammar.STATEMENTS]))
        return Utterance.parse(Intent.GET, frame.replace("@", f"[T:{rng.choices([*forms], [*forms.values()])[0]}]"))

    def _contrast(self, rng: random.Random) -> Utterance:
        """Name one thing against another, which is taken back or ruled out."""
        noun, (first, second) = rng.choice(vocabulary.NOUNS), rng.sample(COLOUR_NAMES + _SIDES, 2)
        correction, but = rng.choice(_CORRECTIONS), rng.choice(["but", "except", "other than", "but not", "apart from"])
        negated = f"{rng.choice(grammar.NEGATIONS[:5])} the {rng.choice([f'{second} one', _name(rng)])}"
        intent, marked = rng.choice(
            [
                (Intent.GET, f"[O:the {first} {noun}] {correction} [T:the {second} one]"),
                (Intent.GET, f"the {first} {correction} [T:the {second} {noun}]"),
                (Intent.GET, f"[T:{self._description(rng)}]{rng.choice(['', ','])} not [X:{self._description(rng)}]"),
                (
                    Intent.GET,
                    f"[T:the {noun} {negated}]",
                ),
                (Intent.ANY, f"[T:any {noun}] {but} [X:{rng.choice([f'the {first} one', self._description(rng)])}]"),
            ]
        )
        return Utterance.parse(intent, rng.choice(["", "", "grab ", "take ", "pick up ", "get me "]) + marked)

    def _description(self, rng: random.Random, brief: bool = False) -> str:
        if rng.random() < 0.4 and len(phrase := rng.choice(self.phrases)) < (25 if brief else 70):
            return phrase
        draw = rng.random() + 0.35 * brief
        if draw < 0.42:
            link = f"{rng.choice(grammar.LINKS + grammar.NEGATIONS[:4])} " * (rng.random() < 0.25)
            return f"the {_name(rng)} {link}{_location(rng)}"
        adjectives, clauses = rng.choice(_EXTREMES)
        if draw < 0.54:
            return f"the {rng.choice(adjectives)} {_name(rng)}"
        return f"the {_name(rng)}" + f" {rng.choice(clauses)}" * (draw < 0.62 and not brief)


def _out_of(rng: random.Random) -> Utterance:
    """Ask for something unspecified. What it is in is the target only if an arm could not carry that off."""
    wanted = f"{rng.choice(_UNSPECIFIED)} {rng.choice(['from', 'out of'])}"
    the = f"the {rng.choice(COLOUR_NAMES + _SIDES)}" if rng.random() < 0.25 else "the"
    if rng.random() < 0.65:
        return Utterance.parse(Intent.GET, f"{rng.choice(_FETCHINGS)} [T:{wanted} {the} {rng.choice(_VESSELS)}]")
    return Utterance.parse(Intent.GET, f"{rng.choice(_FETCHINGS)} {wanted} [T:{the} {rng.choice(_STORES)}]")


def _location(rng: random.Random) -> str:
    if rng.random() < 0.2:
        return rng.choice(rng.choice([*grammar.PLACES.values(), *(clauses for _, clauses in _EXTREMES)]))
    return rng.choice(rng.choice(list(grammar.RELATIONS.values()))).replace("@", f"the {_name(rng)}")


def _name(rng: random.Random) -> str:
    brand = "".join(rng.choices(vocabulary.SYLLABLES, k=rng.randint(2, 3)))
    nouns = rng.choices([vocabulary.NOUNS, vocabulary.MASS_NOUNS, _FURNITURE, [brand]], [11, 3, 6, 1])[0]
    colours = " and ".join(rng.sample(COLOUR_NAMES, rng.choice([1, 1, 1, 1, 2])))
    before = [rng.choice(vocabulary.MODIFIERS) * (rng.random() < 0.15), colours * (rng.random() < 0.3)]
    name = " ".join(filter(None, [*before, rng.choice(nouns), rng.choice(vocabulary.DETAILS) * (rng.random() < 0.08)]))
    return mistyped(rng, Text(name)).text if rng.random() < 0.15 else name


def _roughened(rng: random.Random, utterance: Utterance) -> Utterance:
    """Make it as a speech recogniser might give it: without punctuation, and with a filler somewhere."""
    parts = list(utterance.parts)
    if rng.random() < 0.4:
        marks = r"[.,;:!?]" if rng.random() < 0.7 else r"[.,;:!?']"
        parts = [(tag, re.sub(marks, "", text)) for tag, text in parts]
    elif rng.random() < 0.15 and utterance.text[-1].isalnum():
        parts.append(("", "."))
    at = rng.randrange(len(parts))
    if rng.random() < 0.08 and (gaps := [found.start() for found in re.finditer(" ", parts[at][1])]):
        (tag, text), gap = parts[at], rng.choice(gaps)
        parts[at : at + 1] = (tag, text[:gap]), ("", f" {rng.choice(_FILLERS)}"), (tag, text[gap:])
    return utterance._replace(parts=tuple(parts))
