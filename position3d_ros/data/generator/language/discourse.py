"""These requests have a form of their own: corrections, exceptions, afterthoughts, and talk that asks for nothing."""

from dataclasses import replace

from position3d_ros.data.generator.language import grammar
from position3d_ros.data.generator.language import vocabulary as words
from position3d_ros.data.generator.language.mentions import Mention, Namer
from position3d_ros.data.generator.language.phrasing import Reference
from position3d_ros.data.generator.language.relations import SpatialFacts
from position3d_ros.data.generator.language.wording import Text, fill, request


def contrast(namer: Namer, facts: SpatialFacts, thing: int) -> Reference | None:
    """Name both an object that is not wanted and the one that is."""
    pair = namer.by_noun(thing)
    twins = len(pair.fits) == 2 and namer.rng.random() < 0.7
    other = namer.rng.choice(pair.fits if twins else namer.pool)
    unwanted, wanted = namer.exactly(other), pair if twins else namer.exactly(thing)
    if other == thing or unwanted is None or wanted is None:
        return None
    named = "the " + wanted.text("target")
    if twins:
        named = "the other " + namer.rng.choice([Text("one"), pair.text("target")])
    if twins and unwanted.colour and namer.rng.random() < 0.3:
        unwanted, named = replace(unwanted, noun="one", after=""), "the other " + pair.text("target")
    refused, asked = "the " + unwanted.text("excluded"), request(namer.rng, named)
    if namer.rng.random() < 0.35 and asked.text[-1] not in ".?":
        worded = (
            asked + namer.rng.choice([", not ", " and not ", " instead of ", " rather than ", ", leave "]) + refused
        )
    elif namer.rng.random() < 0.15:
        worded = "leave " + refused + " and " + fill(namer.rng.choice(grammar.ORDERS), named)
    else:
        worded = fill(namer.rng.choice(grammar.PROHIBITIONS), refused) + namer.rng.choice([", ", ". ", " but "]) + asked
    return Reference(wanted, (thing,), worded=worded)


def all_but(namer: Namer, facts: SpatialFacts, thing: int) -> Reference | None:
    unwanted = namer.by_noun(thing)
    targets = tuple(i for i in namer.pool if i not in unwanted.fits)
    frame = namer.rng.choice(["everything", "all the things", "every object"]) + namer.rng.choice(
        [" except the @", " but the @"]
    )
    worded = request(namer.rng, fill(frame, unwanted.text("excluded", plural=len(unwanted.fits) > 1)))
    return Reference(unwanted, targets, several=True, worded=worded) if len(targets) > 1 else None


def in_row(namer: Namer, facts: SpatialFacts, thing: int) -> Reference | None:
    mention, front, side = namer.loosely(thing), namer.rng.random() < 0.5, namer.rng.choice(["left", "right"])
    rank, row = namer.rng.randint(1, 3), facts.row(list(mention.fits), front)
    target = facts.ranked(row, side, rank) if len(row) > 1 else None
    if target is None:
        return None
    named = (
        f"the {words.ORDINALS[rank][0]} " + mention.text("target") + " " + namer.rng.choice(grammar.COUNTED_FROM[side])
    )
    where = namer.rng.choice(grammar.ROWS[front])
    worded = (
        request(namer.rng, named + " " + where)
        if namer.rng.random() < 0.6
        else where + ", " + request(namer.rng, named)
    )
    return Reference(mention, (target,), worded=worded)


def afterthought(namer: Namer, facts: SpatialFacts, thing: int) -> Reference | None:
    """The colour follows the noun, as a phrase of its own."""
    mention, colour = namer.by_noun(thing), namer.instances[thing].colour
    narrowed = namer.coloured(mention, colour)
    if narrowed is None or narrowed.fits != (thing,) or colour is None:
        return None
    frame = namer.rng.choice(
        [
            "the @ that is @",
            "the @ that's @",
            "the @ which is @",
            "the @ in @",
            "the @ whose colour is @",
            "the @, the @",
            "a @. the @",
        ]
    )
    word = namer.colour_word(colour) + " one" * frame.endswith("the @")
    hue = Mention(word, tuple(i for i in namer.pool if namer.instances[i].colour == colour), colour=colour)
    return Reference(
        mention, (thing,), worded=request(namer.rng, fill(frame, mention.text("target"), hue.text("target")))
    )


def no_request(namer: Namer, facts: SpatialFacts, thing: int) -> Reference:
    mention = namer.by_noun(thing)
    worded = Text(", ".join(namer.rng.sample(grammar.SMALL_TALK, namer.rng.choice([1, 1, 2]))))
    if namer.rng.random() < 0.5:
        worded = fill(namer.rng.choice(grammar.PROHIBITIONS), "the " + mention.text("excluded"))
    return Reference(mention, (), worded=worded)
