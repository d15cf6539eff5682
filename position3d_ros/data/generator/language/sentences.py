"""The speaker makes sentences about a layout, each labelled with the objects that it means."""

import random
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from position3d_ros.data.dataset import Instance, Sentence
from position3d_ros.data.generator.language import discourse, grammar, indirect
from position3d_ros.data.generator.language import vocabulary as words
from position3d_ros.data.generator.language.clauses import GRADED, NEARER, Clauses
from position3d_ros.data.generator.language.descriptions import description, false_description
from position3d_ros.data.generator.language.mentions import Mention, Namer
from position3d_ros.data.generator.language.phrasing import Reference, word
from position3d_ros.data.generator.language.relations import NO, SIDES, UNCLEAR, YES, SpatialFacts, ranked
from position3d_ros.data.generator.language.wording import Text, fill, polish

_ATTEMPTS = 40
_COUNTED_SCALES = (*grammar.COUNTED_FROM, "left", "left", "right", "big", "tall")
_ROOM_SHARES = {"description": 11, "false": 22, "ordinal": 0.3, "plural": 0.5}  # against a table's


class Speaker:
    """A speaker talks about the things `visible` among `instances`, whose geometry `facts` holds."""

    def __init__(
        self,
        rng: random.Random,
        instances: list[Instance],
        facts: SpatialFacts,
        visible: list[int],
        accents: list[str] | None = None,
        aliases: list[list[str]] | None = None,
    ) -> None:
        """`accents` and `aliases` are as Namer takes them."""
        self.rng, self.instances, self.facts = rng, instances, facts
        self.pool = [i for i in visible if instances[i].role == "object" and instances[i].rests_on >= 0]
        self.supports = [i for i in visible if instances[i].name in words.SUPPORTS and instances[i].role == "support"]
        self.namer = Namer(rng, instances, self.pool, accents, aliases)
        self.clauses = Clauses(self.namer, facts)
        self.kinds: list[tuple[str, float, Callable[[int], Reference | None]]] = [
            ("name", 12, self._name),
            ("name", 1, self._support),
            ("attribute", 10, self._attribute),
            ("attribute", 2, self._pose),
            ("relation", 20, self._relation),
            ("relation", 3, self._between),
            ("relation", 2, self._two_relations),
            ("superlative", 12, self._extreme),
            ("superlative", 4, self._distance),
            ("ordinal", 9, self._ordinal),
            ("ordinal", 1.5, partial(self._ordinal, scales=("top", "bottom"))),
            ("negation", 7, self._negation),
            ("negation", 2.5, partial(discourse.contrast, self.namer, facts)),
            ("ordinal", 1.5, partial(discourse.in_row, self.namer, facts)),
            ("attribute", 2, partial(discourse.afterthought, self.namer, facts)),
            ("relation", 4, partial(indirect.by_support, self.namer, facts)),
            ("name", 3, partial(indirect.by_need, self.namer, facts)),
            ("name", 1.5, partial(indirect.with_idle_place, self.namer, facts)),
            ("absent", 1.5, partial(discourse.no_request, self.namer, facts)),
            ("plural", 0.7, partial(discourse.all_but, self.namer, facts)),
            ("plural", 8, self._plural),
            ("plural", 3, self._list),
            ("absent", 6, self._absent),
            ("absent", 7, self._false_relation),
            ("false", 2, partial(false_description, self.clauses)),
            ("description", 18, partial(description, self.clauses)),
        ]
        self.shares = [share * _ROOM_SHARES.get(kind, 1) ** facts.layout.room for kind, share, _ in self.kinds]

    def say(self) -> Sentence | None:
        """Return a sentence of a random kind, or None if the layout offers none of that kind."""
        kind, _, refer = self.rng.choices(self.kinds, self.shares)[0]
        for _ in range(_ATTEMPTS if self.pool else 0):
            reference = refer(self.rng.choice(self.pool))
            if reference is None:
                continue
            ambiguous = len(reference.targets) > 1 and not reference.several
            if ambiguous and self.rng.random() < 0.6:
                continue
            text = polish(self.rng, reference.worded or word(self.namer, self.supports, reference))
            miscounted = text.count not in (0, len(reference.targets))
            kind = "absent" if not reference.targets else "ambiguous" if ambiguous or miscounted else kind
            nearest = () if reference.targets else reference.nearest or reference.mention.resembles
            return Sentence(text.text, reference.targets, kind, reference.several, text.phrases, text.count, nearest)
        return None

    def _name(self, thing: int) -> Reference:
        mention = (self.rng.random() < 0.4 and self.namer.by_purpose(thing)) or self.namer.by_noun(thing)
        return Reference(mention, mention.fits)

    def _support(self, _: int) -> Reference | None:
        if not self.supports:
            return None
        mention = self.namer.support(self.rng.choice(self.supports))
        return Reference(mention, mention.fits)

    def _attribute(self, thing: int) -> Reference | None:
        mention = self.namer.by_attribute(thing)
        if mention is None:
            return None
        # People call a lone thing big or small without comparing it with another.
        sized = self.namer.invent and len(mention.fits) == 1 and self.rng.random() < 0.15
        return Reference(
            mention, mention.fits, self.rng.choice(["big", "small", "little", "large", "tall"]) if sized else ""
        )

    def _pose(self, thing: int) -> Reference | None:
        pose, mention = self.rng.choice(list(grammar.POSES)), self.namer.loosely(thing)
        targets = self._passing(mention, self.facts.pose(pose))
        if not targets:
            return None
        if self.rng.random() < 0.25:
            return Reference(mention, targets, self.rng.choice(grammar.POSE_ADJECTIVES[pose]))
        return Reference(mention, targets, clause=self.rng.choice(grammar.POSES[pose]))

    def _relation(self, thing: int) -> Reference | None:
        found = self._true_relation(thing)
        if found is None:
            return None
        relation, anchor, clause = found
        mention, verdict = self.namer.loosely(thing), self.facts.verdicts[relation][:, anchor]
        distance = (self.facts.distance + self.facts.gap)[:, anchor]
        rivals = [i for i in mention.fits if i != thing and verdict[i] != NO]
        if relation in GRADED:
            rivals = [i for i in rivals if distance[i] < NEARER * distance[thing]]
            if any(not 0.85 < distance[i] / distance[thing] < 1.18 for i in rivals):
                return None
        if any(verdict[i] == UNCLEAR for i in rivals) or (len(mention.fits) == 1 and self.rng.random() < 0.6):
            return None
        return Reference(
            mention, (thing, *rivals), clause=clause, linkable=not clause.text.startswith(("with ", "that"))
        )

    def _between(self, thing: int) -> Reference | None:
        if len(self.pool) < 3:
            return None
        nearby = sorted((i for i in self.pool if i != thing), key=lambda i: self.facts.distance[thing, i])[:5]
        first, second = self.rng.sample(nearby, 2)
        mention = self.namer.loosely(thing)
        targets = self._passing(mention, self.facts.between(first, second))
        if targets != (thing,):
            return None
        pair = self.namer.by_noun(first)
        if set(pair.fits) == {first, second} and pair.countable:
            anchors = self.rng.choice(["the ", "the two "]) + pair.text("anchor", plural=True)
        elif (one := self._anchor(first)) and (other := self._anchor(second)):
            anchors = one + " and " + other
        else:
            return None
        return Reference(mention, targets, clause=self.rng.choice(grammar.BETWEEN) + " " + anchors)

    def _two_relations(self, thing: int) -> Reference | None:
        one, other = self._true_relation(thing), self._true_relation(thing)
        if one is None or other is None or one[0] == other[0]:
            return None
        mention = self.namer.loosely(thing)
        verdict = np.minimum(self.facts.verdicts[one[0]][:, one[1]], self.facts.verdicts[other[0]][:, other[1]])
        if self._passing(mention, verdict) != (thing,):
            return None
        second = fill(self.rng.choice(grammar.RELATIONS[other[0]]), "it") if one[1] == other[1] else other[2]
        return Reference(
            mention, (thing,), clause=one[2] + self.rng.choice([" and ", ", ", ", and "]) + second, linkable=False
        )

    def _extreme(self, thing: int) -> Reference | None:
        scale = self.rng.choice([*grammar.EXTREMES, *SIDES])
        mention = self.namer.loosely(thing)
        target = self.facts.ranked(self._compared(mention, scale), scale)
        if target is None or (len(mention.fits) == 1 and self.rng.random() < 0.92):
            return None
        adjectives, clauses = grammar.EXTREMES[scale]
        if self.rng.random() < (0.55 if len(clauses) > 2 else 0.93):
            stacked = scale in ("top", "bottom") and target in self._stacked() and self.rng.random() < 0.4
            return Reference(
                mention,
                (target,),
                self.rng.choice(adjectives),
                self.rng.choice(grammar.STACKS) * stacked,
                linkable=False,
            )
        clause = self.rng.choice(clauses)
        return Reference(mention, (target,), clause=clause, linkable=not clause.startswith("that"))

    def _distance(self, anchor: int) -> Reference | None:
        mention, relation = (
            self.namer.loosely(self.rng.choice(self.pool)),
            self.rng.choice(["closest", "closest", "farthest"]),
        )
        others = [i for i in mention.fits if i != anchor]
        target = ranked(others, self.facts.distances([anchor]) * (1 if relation == "closest" else -1))
        if target is None or len(others) < 2 or (named := self._anchor(anchor)) is None:
            return None
        if self.rng.random() < 0.2:
            return Reference(
                mention, (target,), relation, ("to " if relation == "closest" else "from ") + named, linkable=False
            )
        return Reference(mention, (target,), clause=fill(self.rng.choice(grammar.RELATIONS[relation]), named))

    def _ordinal(self, thing: int, scales: tuple[str, ...] = _COUNTED_SCALES) -> Reference | None:
        scale = self.rng.choice(scales)
        mention, rank = self.namer.loosely(thing), self.rng.choice([1, 2, 2, 2, 2, 3, 3, 3, 4, 5])
        things = self._compared(mention, scale)
        target = self.facts.ranked(things, scale, rank) if len(things) > 1 else None
        if target is None:
            return None
        ordinal = words.ORDINALS[rank][self.rng.random() < 0.12]
        if scale not in grammar.COUNTED_FROM or self.rng.random() < 0.12:
            return Reference(mention, (target,), f"{ordinal} {grammar.EXTREMES[scale][0][0]}") if rank > 1 else None
        origin = self.rng.choice(grammar.COUNTED_FROM[scale])
        if self.rng.random() < 0.15:
            return Reference(mention, (target,), clause=f"{ordinal} {origin}")
        return Reference(mention, (target,), ordinal, origin, linkable=False)

    def _negation(self, thing: int) -> Reference | None:
        mention, draw = self.namer.loosely(thing), self.rng.random()
        others = [i for i in mention.fits if i != thing]
        if not others:
            return None
        other, negation = self.rng.choice(others), self.rng.choice(grammar.NEGATIONS) + " "
        verdict, clause = np.full(len(self.instances), YES), Text()
        if draw < 0.65:
            if draw < 0.25 and not mention.colour:
                excluded = self.namer.coloured(replace(mention, noun="one", after=""), self.instances[other].colour)
                if excluded:
                    alike = tuple(i for i in self.pool if self.instances[i].colour == excluded.colour)
                    clause = negation + Mention(excluded.before, alike, colour=excluded.colour).text("excluded")
            elif draw > 0.58 and self.namer.invent:
                excluded = Mention(self.rng.choice(words.PARTS), tuple(others))
                clause = self.rng.choice(grammar.LACKS) + " " + excluded.text("excluded")
            else:
                regrouped = self.namer.invent and not mention.vague and self.rng.random() < 0.6
                excluded = Mention(self.rng.choice(words.NOUNS), (other,)) if regrouped else self.namer.exactly(other)
                lead = f"{self.rng.choice(grammar.EXCEPTIONS)} {self.rng.choice(['the', 'the', 'a'])} "
                clause = lead + excluded.text("excluded") if excluded else clause
            if excluded is None:
                return None
            verdict[list(excluded.fits)] = NO
        elif draw < 0.75:
            pose = self.rng.choice(list(grammar.POSES))
            verdict, clause = -self.facts.pose(pose), Text(negation + self.rng.choice(grammar.POSES[pose]))
        elif draw < 0.82:
            scale = self.rng.choice(SIDES)
            verdict[other] = NO if self.facts.ranked(list(mention.fits), scale) == other else UNCLEAR
            clause = Text(negation + self.rng.choice(grammar.EXTREMES[scale][1]))
        elif (found := self._true_relation(other)) and not found[2].text.startswith(("with ", "that")):
            verdict, clause = -self.facts.verdicts[found[0]][:, found[1]], negation + found[2]
            verdict[found[1]] = UNCLEAR
        if not clause.text or self._passing(mention, verdict) != (thing,):
            return None
        return Reference(mention, (thing,), clause=clause, linkable=False)

    def _plural(self, thing: int) -> Reference | None:
        mention, draw = self.namer.loosely(thing), self.rng.random()
        targets, adjective, clause = mention.fits, "", Text()
        if draw < 0.2:
            found = self._true_relation(thing)
            if found is None or found[2].text.startswith(("with ", "that")):
                return None
            targets, clause = self._passing(mention, self.facts.verdicts[found[0]][:, found[1]]), found[2]
        elif draw < 0.27:
            pose = self.rng.choice(list(grammar.POSES))
            targets, clause = self._passing(mention, self.facts.pose(pose)), Text(self.rng.choice(grammar.POSES[pose]))
        elif draw < 0.34 and len(targets) > 2:
            scale = self.rng.choice([*SIDES, "big", "small"])
            pair = [self.facts.ranked(list(targets), scale, rank) for rank in (1, 2)]
            targets, adjective = tuple(i for i in pair if i is not None), f"two {grammar.EXTREMES[scale][0][0]}"
        elif mention.vague and self.rng.random() < 0.9:
            return None
        return (
            Reference(mention, targets, adjective, clause, several=True)
            if len(targets) > 1 and mention.countable
            else None
        )

    def _list(self, thing: int) -> Reference | None:
        things = list({thing, *self.rng.choices(self.pool, k=self.rng.choice([1, 1, 1, 1, 2]))})
        mentions = [mention for mention in map(self.namer.exactly, things) if mention]
        if len(mentions) < max(2, len(things)):
            return None
        article, rest = self.rng.choice(["the ", "the ", ""]), Text()
        for mention in mentions[1:]:
            joint = self.rng.choice(["and ", "and ", "and ", "and also ", "plus ", "as well as ", "& "])
            rest += (joint if mention is mentions[-1] else ", ") + article + mention.text("target") + " "
        rest = replace(rest, text=rest.text.rstrip()) + (
            ", both of them" if len(things) == 2 and self.rng.random() < 0.08 else ""
        )
        return Reference(mentions[0], tuple(things), clause=rest, several=True, linkable=False)

    def _absent(self, thing: int) -> Reference | None:
        mention = self.namer.absent(words.NOUNS + (words.FURNISHINGS if self.facts.layout.room else words.MASS_NOUNS))
        if mention is None:
            return None
        found = self._true_relation(thing) if self.rng.random() < 0.15 else None
        adjective = (
            self.rng.choice(grammar.EXTREMES[self.rng.choice(list(grammar.EXTREMES))][0])
            if self.rng.random() < 0.06
            else ""
        )
        return Reference(mention, (), adjective, found[2] if found else "", linkable=False)

    def _false_relation(self, thing: int) -> Reference | None:
        relation = self.rng.choice(
            ["on", "on", "on", "inside", "inside", "under", "left", "right", "front", "behind", "near"]
        )
        mention, anchor = self.namer.loosely(thing), self.rng.choice(self.pool)
        named = self._anchor(anchor)
        if self.rng.random() < 0.15 and (missing := self.namer.absent(words.NOUNS)):
            named = "the " + missing.text("anchor")
        elif anchor == thing or (self.facts.verdicts[relation][list(mention.fits), anchor] != NO).any():
            return None
        if named is None:
            return None
        if relation == "near" and self.facts.layout.room and self.facts.gap[list(mention.fits), anchor].min() < 2.5:
            return None
        clause, gaps = fill(self.rng.choice(grammar.RELATIONS[relation]), named), self.facts.distance[:, anchor]
        nearest = (min(mention.fits, key=lambda i: gaps[i]),) if named.phrases[0].fits else mention.fits
        return Reference(mention, (), clause=clause, linkable=False, nearest=nearest)

    def _stacked(self) -> list[int]:
        touching = np.maximum(self.facts.verdicts["on"], self.facts.verdicts["under"])[:, self.pool]
        return [i for i in self.pool if (touching[i] == YES).any()]

    def _compared(self, mention: Mention, scale: str) -> list[int]:
        """The things that a superlative or an ordinal ranks: "the bottom one" is of a stack."""
        return self._stacked() if mention.vague and scale in ("top", "bottom") else list(mention.fits)

    def _passing(self, mention: Mention, verdict: np.ndarray) -> tuple[int, ...]:
        """The things that fit and get YES; none if any gets UNCLEAR."""
        unclear = any(verdict[i] == UNCLEAR for i in mention.fits)
        return () if unclear else tuple(i for i in mention.fits if verdict[i] == YES)

    def _true_relation(self, thing: int) -> tuple[str, int, Text] | None:
        """A relation that holds of `thing`, its anchor, and its words."""
        if (found := self.clauses.true_relation(thing)) is None:
            return None
        relation, anchor = found
        named = self._anchor(anchor)
        return None if named is None else (relation, anchor, fill(self.rng.choice(grammar.RELATIONS[relation]), named))

    def _anchor(self, thing: int) -> Text | None:
        mention = self.namer.exactly(thing)
        if mention is not None:
            return self.rng.choice(["the "] * 12 + ["a ", "my ", "that ", ""]) + mention.text("anchor")
        mention, scale = self.namer.by_noun(thing), self.rng.choice(["left", "right", "big", "small", "near", "tall"])
        if self.rng.random() < 0.7 or self.facts.ranked(list(mention.fits), scale) != thing:
            return None
        return f"the {self.rng.choice(grammar.EXTREMES[scale][0])} " + mention.text("anchor")
