"""These requests name their object only by what it holds up, by what it is for, or by where it is on a table."""

from position3d_ros.data.generator.language import grammar
from position3d_ros.data.generator.language import vocabulary as words
from position3d_ros.data.generator.language.mentions import Mention, Namer
from position3d_ros.data.generator.language.phrasing import Reference
from position3d_ros.data.generator.language.relations import UNCLEAR, YES, SpatialFacts
from position3d_ros.data.generator.language.wording import Text, fill, request

# In each, @ stands for the other thing. The first forms are noun phrases, and the second are whole statements.
_FREE_RELATIVES = {
    "carries": (
        words.items("""what @ is on, what @ stands on, what @ is sitting on, whatever @ rests on, what @ is lying on
            the thing @ is on top of, the object that @ is resting on, whatever is holding up @, what supports @
            the thing @ was put on, whatever @ is balanced on, the thing on which @ stands"""),
        words.items("@ is on something., @ is sitting on something., @ lies on top of something., @ is on top of it."),
    ),
    "on": (
        words.items("what is on @, whatever lies on @, what's on top of @, what was put on @, whatever sits on @"),
        words.items("@ has something on it., someone left something on @., there is something on top of @."),
    ),
    "holds": (
        words.items("what @ is in, whatever @ is sitting in, the thing @ is inside, what holds @, the thing @ came in"),
        words.items("@ is in something., @ is inside something."),
    ),
    "inside": (
        words.items("what is in @, whatever is inside @, what's poking out of @, the contents of @, what lies in @"),
        words.items("@ has something in it., something is in @., I left something in @."),
    ),
}
_NEEDS = words.items("""
I need to @, I have to @, I want to @, I'd like to @, I must @, we need to @, how can I @, help me @, time to @
I'm going to @, I am about to @, what can I use to @?, is there anything to @?, I need a way to @
""")
_SPOTS = words.items("""
on the desk, on the shelf, on the counter, in the scene, in the picture, in view, here, over there, on the bench
in this bin, in there, on this side, in front of you, in the photo, on the work surface
""")


def by_support(namer: Namer, facts: SpatialFacts, thing: int) -> Reference | None:
    """Name only what the object carries, rests on, holds or lies in."""
    rng, relation = namer.rng, namer.rng.choice(["carries", "carries", *_FREE_RELATIVES])
    verdicts = facts.verdicts[relation]
    if not (others := [other for other in namer.pool if verdicts[thing, other] == YES]):
        return None
    other = rng.choice(others)
    anchor, verdict = namer.exactly(other), verdicts[namer.pool, other]
    if anchor is None or (verdict == YES).sum() > 1 or (verdict == UNCLEAR).any():
        return None
    named, (phrases, statements) = "the " + anchor.text("anchor"), _FREE_RELATIVES[relation]
    if rng.random() < 0.7:
        worded = request(rng, fill(rng.choice(phrases), named))
    else:
        worded = fill(rng.choice(statements), named) + f" {rng.choice(grammar.FOLLOW_UPS)}."
    return Reference(namer.anything(), (thing,), worded=worded)


def by_need(namer: Namer, facts: SpatialFacts, thing: int) -> Reference | None:
    """Say what is to be done. All of that is the phrase, though it may have nouns of its own."""
    rng, name = namer.rng, namer.instances[thing].name
    if not namer.invent:
        return None
    deed = f"{rng.choice(words.VERBS)} {rng.choice(['the', 'my', 'a', 'some', 'this'])} {rng.choice(words.NOUNS)}"
    fits = tuple(i for i in namer.pool if namer.instances[i].name == name)
    if rng.random() < 0.4:
        mention = Mention(deed, fits)
        return Reference(mention, fits, worded=fill(rng.choice(_NEEDS), mention.text("target")))
    lead = rng.choice(["to", "to", "to", "I can", "I could", "you use to", "that can", "which would help me"])
    after = f"{lead} {deed} {rng.choice(['with', 'with', 'with', 'in', 'into', 'on', 'out of', '', ''])}".strip()
    if rng.random() < 0.25:
        after = f"for {rng.choice(words.USES)} {rng.choice(['', '', 'with', *words.NOUNS[:3]])}".strip()
    mention = Mention(rng.choice(["something", "something", "anything", "a thing", "a tool"]), fits, after=after)
    return Reference(mention, fits, worded=request(rng, mention.text("target")))


def with_idle_place(namer: Namer, facts: SpatialFacts, thing: int) -> Reference | None:
    """Add where everything is, which tells nothing apart."""
    if facts.layout.room or (mention := namer.exactly(thing)) is None:
        return None
    noun, spot = "the " + mention.text("target"), Text(namer.rng.choice(_SPOTS))
    worded = request(namer.rng, noun + " " + spot) if namer.rng.random() < 0.7 else spot + ", " + noun
    return Reference(mention, (thing,), worded=worded)
