"""A clause tells an object from others of its kind. Each comes with the objects that it is true of."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from position3d_ros.cloud.colour_terms import COLOUR_NAMES
from position3d_ros.data.generator.language import grammar
from position3d_ros.data.generator.language import vocabulary as words
from position3d_ros.data.generator.language.mentions import Mention, Namer
from position3d_ros.data.generator.language.relations import NO, YES, SpatialFacts, ranked, verdict_of
from position3d_ros.data.generator.language.wording import Text, fill

GRADED = ("left", "right", "front", "behind", "near")
NEARER = 1.7  # "the cup left of the jar" means the nearest such cup, if the next is this many times as far
_SHARES = {
    "left": 3, "right": 3, "front": 2.5, "behind": 1.5, "near": 5, "far": 0.3, "on": 8, "under": 5, "above": 4,
    "carries": 5, "inside": 9, "holds": 5, "same wall": 1.5, "opposite": 10,
}  # fmt: skip
_FALSE_RELATIONS = ("on", "on", "on", "above", "under", "inside", "carries", "near", "near", "left", "right", "behind")
_ROOM_APART = 2.5  # m; in a room, people call a thing that is less far from another near it
_SIZES = ("big", "big", "big", "small", "small", "small", "tall", "short", "long", "wide", "narrow", "top", "bottom")


@dataclass(frozen=True)
class Clause:
    verdict: np.ndarray  # for each thing
    phrase: Text | str = ""  # follows a noun or "is"
    inverse: Text | str = ""  # or this follows "with" or "there is": "a lamp on it"
    adjective: str = ""
    view: Text | str = ""  # what the sentence must say of where it is seen from


class Clauses:
    """Each method takes the thing and those that its noun fits, and gives a true clause or None."""

    def __init__(self, namer: Namer, facts: SpatialFacts) -> None:
        self.namer, self.facts, self.rng, self.room = namer, facts, namer.rng, facts.layout.room
        self._names = list(facts.verdicts)
        self._pool = np.array(namer.pool, int)
        sizes = facts.layout.sizes[self._pool]
        # People choose a landmark that is near and large.
        weight = np.linalg.norm(sizes, axis=1) ** self.room / (0.1 * facts.unit + facts.gap[:, self._pool]) ** 2
        holds = np.stack([facts.verdicts[name][:, self._pool] == YES for name in self._names], 1)
        self._weights = holds * weight[:, None] * np.array([_SHARES[name] for name in self._names])[:, None]
        self._makers: dict[Callable[[int, list[int]], Clause | None], float] = {
            self.relation: 40, self.negation: 5, self.distance: 22, self.between: 5, self.size: 9, self.side: 7,
            self.viewed: 16 if self.room else 6, self.company: 5, self.place: 14 * self.room, self.area: 2 * self.room,
        }  # fmt: skip

    def any(self, thing: int, fits: list[int]) -> Clause | None:
        return self.rng.choices(list(self._makers), list(self._makers.values()))[0](thing, fits)

    def true_relation(self, thing: int) -> tuple[str, int] | None:
        """Return a relation that holds of `thing`, and its anchor."""
        weights = self._weights[thing].cumsum()
        if not weights[-1]:
            return None
        relation, anchor = divmod(int(weights.searchsorted(self.rng.random() * weights[-1], "right")), len(self._pool))
        return self._names[relation], int(self._pool[anchor])

    def landmark(
        self, anchor: int, fits: list[int], role: str = "anchor", nested: bool = True
    ) -> tuple[list[int], Text]:
        """Return the things that a name for `anchor` may mean, and that name. It may mean several."""
        mention, draw = self.namer.by_noun(anchor), self.rng.random()
        if draw < 0.2:
            mention = self.namer.by_attribute(anchor, vague=False) or mention
        things, article = list(mention.fits), self.rng.choice(["the "] * 6 + ["a ", "a ", ""])
        if anchor in fits and role == "anchor":
            article = self.rng.choice(["another ", "the other ", "the other "])
        elif len(things) > 1 and draw > 0.85:
            number = self.rng.randint(2, min(len(things), 6))
            article = self.rng.choice(
                ["the ", "the ", "the ", "", "some ", f"{number} ", f"{words.NUMBERS[number]} ", "the two "]
            )
            return things, article + mention.text(role, plural=True)
        elif len(things) > 1 and draw > 0.7 and nested:
            clause = self.size(anchor, things) if draw > 0.8 else self.relation(anchor, things, nested=False)
            if clause and not clause.inverse and all(clause.verdict[i] == NO for i in things if i != anchor):
                link = self.rng.choice([" ", " ", " that is "]) + clause.phrase if clause.phrase else Text()
                return [anchor], f"the {clause.adjective} ".replace("  ", " ") + mention.text(role) + link
        elif draw > 0.95:
            article += self.rng.choice(words.IDLE_SIZES) + " "
        return things, article + mention.text(role)

    def relation(self, thing: int, fits: list[int], nested: bool = True) -> Clause | None:
        if (found := self.true_relation(thing)) is None:
            return None
        name, anchor = found
        anchors, text = self.landmark(anchor, fits, nested=nested)
        verdict = self._holding(name, self.facts.verdicts[name][:, anchors], anchors, thing)
        if nested and name in grammar.INVERSES and self.rng.random() < (0.7 if name in ("carries", "holds") else 0.18):
            return Clause(verdict, inverse=fill(self.rng.choice(grammar.INVERSES[name]), text))
        return Clause(verdict, fill(self.rng.choice(grammar.RELATIONS[name]), text))

    def _holding(self, name: str, verdicts: np.ndarray, anchors: list[int], thing: int) -> np.ndarray:
        verdict = verdicts.max(1)
        if name in GRADED:
            distance = np.where(verdicts > NO, (self.facts.distance + self.facts.gap)[:, anchors], 1e3).min(1)
            verdict[distance > NEARER * distance[thing]] = NO
            verdict[(verdict == YES) & (np.abs(np.log(distance / distance[thing] + 1e-9)) > 0.17)] = 0
        return verdict

    def false(self, fits: list[int]) -> Clause | None:
        """Return a relation or a place that is plainly true of none of `fits`."""
        if self.room and self.rng.random() < 0.15:
            place = self.rng.choice(["corner", "middle", "hung", "floor", "floor"])
            clause = Clause(self.facts.places[place][0], self.rng.choice(grammar.PLACES[place]))
        else:
            name = self.rng.choice(_FALSE_RELATIONS)
            anchors, text = self.landmark(self.rng.choice(self.namer.pool), fits, nested=False)
            verdict = self.facts.verdicts[name][:, anchors].max(1)
            if name == "near" and self.room and self.facts.gap[np.ix_(fits, anchors)].min() < _ROOM_APART:
                return None
            if name == "carries" or (name in grammar.INVERSES and self.rng.random() < 0.1):
                clause = Clause(verdict, inverse=fill(self.rng.choice(grammar.INVERSES[name][2:]), text))
            else:
                clause = Clause(verdict, fill(self.rng.choice(grammar.RELATIONS[name]), text))
        return clause if all(clause.verdict[fits] == NO) else None

    def negation(self, thing: int, fits: list[int]) -> Clause | None:
        other = self.rng.choice(fits)
        if other == thing or (found := self.true_relation(other)) is None:
            return None
        name, anchor = found
        anchors, text = self.landmark(anchor, fits, nested=False)
        verdict = -self.facts.verdicts[name][:, anchors].max(1)
        if name in grammar.INVERSES and self.rng.random() < 0.15:
            mention = self.namer.by_noun(anchor)
            verdict = -self.facts.verdicts[name][:, list(mention.fits)].max(1)
            return Clause(
                verdict, inverse=fill(self.rng.choice(grammar.INVERSES[name]), "no " + mention.text("anchor"))
            )
        if name in grammar.INVERSES and self.rng.random() < 0.3:
            return Clause(verdict, "without " + fill(self.rng.choice(grammar.INVERSES[name]), text))
        return Clause(verdict, "not " + fill(self.rng.choice(grammar.RELATIONS[name]), text))

    def distance(self, thing: int, fits: list[int]) -> Clause | None:
        anchor = self.rng.choice(self.namer.pool)
        if anchor in fits or len(fits) < 2:
            return None
        anchors, text = self.landmark(anchor, fits)
        if len(anchors) > 1 and self.rng.random() < 0.7:
            return None
        measures = self.facts.distances(anchors)
        for name, sign, rank in (("closest", 1, 1), ("farthest", -1, 1), ("closest", 1, 2), ("closest", 1, 3)):
            if ranked(fits, sign * measures, rank) == thing and (rank == 1 or self.rng.random() < 0.25):
                # Of several, "the one near the door" is the nearest, though it may stand some way off.
                loose = self.room and self.rng.random() < 0.35 and (sign < 0 or measures[0, thing] < 20)
                forms = grammar.RELATIONS[name] if not loose else grammar.LOOSE_DISTANCES[name]
                form = self.rng.choice(forms if rank == 1 else grammar.NTH_NEAREST).replace("#", self._ordinal(rank))
                return Clause(self._only(thing), fill(form, text))
        return None

    def between(self, thing: int, fits: list[int]) -> Clause | None:
        nearby = [i for i in self._pool[self.facts.gap[thing, self._pool].argsort()].tolist() if i != thing]
        nearby = nearby[: self.rng.choice([5, 5, 12, 40])]
        for _ in range(6 * (len(nearby) > 1)):
            first, second = self.rng.sample(nearby, 2)
            if self.facts.between(first, second)[thing] == YES:
                (ones, one), (others, other) = (self.landmark(i, fits, nested=False) for i in (first, second))
                if len(ones) * len(others) > 9:
                    return None
                if second in ones:
                    article = self.rng.choice(["the two ", "two ", "the "] + ["the other two "] * (first in fits))
                    pair = self.namer.by_noun(first)
                    ones, others, text = list(pair.fits)[:4], list(pair.fits)[:4], article + pair.text("anchor", True)
                else:
                    text = one + " and " + other
                verdict = np.max([self.facts.between(i, j) for i in ones for j in others], 0)
                return Clause(verdict, self.rng.choice(grammar.BETWEEN) + " " + text)
        return None

    def size(self, thing: int, fits: list[int]) -> Clause | None:
        for scale in self.rng.sample([*_SIZES, "dark", "light"], 3):
            if len(fits) > 1 and self.facts.ranked(fits, scale) == thing:
                adjectives, phrases = grammar.EXTREMES[scale]
                if self.rng.random() < 0.7:
                    return Clause(self._only(thing), adjective=self.rng.choice(adjectives))
                return Clause(self._only(thing), self.rng.choice(phrases).removeprefix("that is "))
        length, width, height = self.facts.layout.sizes.clip(0.01).T
        oblong = length / np.maximum(width, height * (width < 0.2 * height))
        verdict = verdict_of(oblong > 1.6, (oblong < 1.25) & (oblong > 0.8))
        if not self.room or not verdict[thing] or self.rng.random() < 0.6:
            return None
        return Clause(verdict * verdict[thing], adjective=self.rng.choice(grammar.OUTLINES[verdict[thing] == YES]))

    def side(self, thing: int, fits: list[int]) -> Clause | None:
        """Say which side it is on, as seen from the viewpoint. In a room, one turns to face the things."""
        gaze = self.facts.gaze_at(fits) if self.room else None
        if self.room and gaze is None:
            return None
        clause = self._ranked(thing, fits, self.facts.scales if gaze is None else self.facts.seen_along(gaze))
        if clause and self.rng.random() < (0.5 if self.room else 0.1):
            named = self.namer.by_noun(thing).text("target", plural=True)
            form = self.rng.choice(grammar.FACING_THEM if self.room else grammar.OWN_VIEWS)
            return replace(clause, view=fill(form, named) if "@" in form else form)
        return clause

    def viewed(self, thing: int, fits: list[int]) -> Clause | None:
        """Say where it is, as seen by someone who faces a landmark or has it behind them."""
        found, turned = self.true_relation(thing), self.rng.random() < 0.3
        anchor = found[1] if found and not turned and self.rng.random() < 0.7 else self.rng.choice(self.namer.pool)
        doors = [i for i in self.namer.pool if self.namer.instances[i].name.startswith("door")]
        anchor = doors[0] if turned and doors and self.rng.random() < 0.6 else anchor
        anchors, text = self.landmark(anchor, fits, "view", nested=False)
        gaze = self.facts.gaze_at(anchors)
        if gaze is None or anchor in fits or (not self.room and self.facts.layout.eccentricities[anchor] < 0.5):
            return None
        view = fill(self.rng.choice(grammar.FROM if turned else grammar.FACING), text)
        if turned and anchor in doors and self.rng.random() < 0.7:
            form = self.rng.choice(grammar.ENTERING)
            view = fill(form, text) if "@" in form else Mention(form, tuple(anchors)).text("view")
        if not self.room and self.rng.random() < 0.2:
            gaze, turned, view = np.array([0.0, 1]), True, Text(self.rng.choice(grammar.FAR_SIDE))
        gaze = -gaze if turned else gaze
        if self.rng.random() < 0.7:
            clause = self._ranked(thing, fits, self.facts.seen_along(gaze), ("left", "right"))
            return clause and replace(clause, view=view)
        if found is None:
            return None
        same = found[1] == anchor and bool(view.phrases)
        others, text = (
            (anchors, self.rng.choice([Text("it"), self.landmark(anchor, fits, nested=False)[1]]))
            if same
            else self.landmark(found[1], fits, nested=False)
        )
        for name, verdicts in self.facts.sides(gaze).items():
            if verdicts[thing, found[1]] == YES:
                verdict = self._holding(name, verdicts[:, others], others, thing)
                return Clause(verdict, fill(self.rng.choice(grammar.RELATIONS[name]), text), view=view)
        return None

    def _ranked(
        self,
        thing: int,
        fits: list[int],
        scales: dict[str, np.ndarray],
        names: tuple[str, ...] = ("left", "right", "left", "right", "near", "far"),
    ) -> Clause | None:
        scale = self.rng.choice(names)
        rank = int((scales[scale][0, fits] < scales[scale][0, thing]).sum()) + 1
        if len(fits) < 2 or rank > min(4, len(fits) - 1) or ranked(fits, scales[scale], rank) != thing:
            return None
        if rank > 1:
            return Clause(self._only(thing), f"{self._ordinal(rank)} {self.rng.choice(grammar.COUNTED_FROM[scale])}")
        adjectives, phrases = grammar.EXTREMES[scale]
        if self.rng.random() < 0.3:
            return Clause(self._only(thing), adjective=self.rng.choice(adjectives))
        return Clause(self._only(thing), self.rng.choice(phrases))

    def company(self, thing: int, fits: list[int]) -> Clause | None:
        """Say where it stands among others of its kind."""
        if len(fits) < 3:
            return None
        apart = self.facts.distances(fits)
        if ranked(fits, -apart / 3) == thing:
            return Clause(self._only(thing), self.rng.choice(grammar.ALONE))
        if self.facts.ranked(fits, "middle") == thing:
            adjectives, phrases = grammar.EXTREMES["middle"]
            if self.rng.random() < 0.4:
                return Clause(self._only(thing), adjective=self.rng.choice(adjectives))
            return Clause(self._only(thing), self.rng.choice(phrases))
        ends = [ranked(fits, sign * self.facts.along_row(fits)) for sign in (1, -1)]
        verdict = np.where([i in ends for i in range(len(self.facts.layout))], YES, NO)
        return Clause(verdict, self.rng.choice(grammar.AT_THE_END)) if thing in ends and None not in ends else None

    def place(self, thing: int, fits: list[int]) -> Clause | None:
        name = self.rng.choice([*grammar.PLACES, "corner", "corner", "middle"])
        (verdict, measure), draw = self.facts.places[name], self.rng.random()
        if draw < 0.3 and name in grammar.LANDMARKS and len(fits) > 1:
            for relation, sign in (("closest", 1), ("farthest", -1))[: 1 + (draw < 0.1)]:
                if ranked(fits, sign * measure) == thing:
                    landmark = self.rng.choice(grammar.LANDMARKS[name])
                    return Clause(self._only(thing), fill(self.rng.choice(grammar.RELATIONS[relation]), landmark))
        if verdict[thing] == NO and draw > 0.8:
            return Clause(-verdict, "not " + self.rng.choice(grammar.PLACES[name]))
        wall = self.rng.choice(
            ["wall"] * 6 + [f"{word} wall" for word in (self.rng.choice(COLOUR_NAMES), "far", "long")]
        )
        return Clause(verdict, self.rng.choice(grammar.PLACES[name]).replace("the wall", f"the {wall}"))

    def area(self, thing: int, fits: list[int]) -> Clause | None:
        """Say which part of a home it is in, as the furniture there shows."""
        name, signs = self.rng.choice(list(grammar.AREAS.items()))
        anchors = [i for i in self.namer.pool if self.namer.instances[i].name in signs and i not in fits]
        if not anchors:
            return None
        gap = self.facts.gap[:, anchors].min(1)
        verdict, text = verdict_of(gap < 0.9, gap > 1.8), Mention(name, tuple(anchors)).text("anchor")
        phrase = fill(self.rng.choice(["in the @", "in the @", "in the @ area", "inside the @"]), text)
        return Clause(verdict, phrase) if verdict[thing] == YES else Clause(-verdict, "not " + phrase)

    def _only(self, thing: int) -> np.ndarray:
        return np.where(np.arange(len(self.facts.layout)) == thing, YES, NO)

    def _ordinal(self, rank: int) -> str:
        return words.ORDINALS[rank][self.rng.random() < 0.15]
