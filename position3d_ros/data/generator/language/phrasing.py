"""A reference to an object is put into words here."""

from dataclasses import dataclass

from position3d_ros.data.generator.language import grammar
from position3d_ros.data.generator.language import vocabulary as words
from position3d_ros.data.generator.language.mentions import Mention, Namer
from position3d_ros.data.generator.language.wording import Text, fill, request


@dataclass(frozen=True)
class Reference:
    """A reference is a noun phrase: the `adjective` `mention` `clause`."""

    mention: Mention
    targets: tuple[int, ...]
    adjective: str = ""
    clause: Text | str = ""
    several: bool = False
    linkable: bool = True  # whether "that is" can precede the clause
    worded: Text | None = None  # the whole request, if it has a form of its own
    nearest: tuple[int, ...] = ()  # where nothing fits, what comes closest


def _place(namer: Namer, supports: list[int], reference: Reference) -> Text:
    """Now and then " on the table", which is true of every object."""
    places = [i for i in supports if namer.instances[i].name != "floor"]
    if (
        not places
        or set(reference.targets) & set(supports)
        or namer.rng.random() > (0.4 if reference.mention.vague else 0.08)
    ):
        return Text()
    lead = " in the " if namer.instances[places[-1]].name == "bin" else " on the "
    return lead + namer.support(places[-1]).text("place")


def _count(determiner: str) -> int:
    said = determiner.replace("both", "two").split()
    return next((number for number, name in words.NUMBERS.items() if name in said or str(number) in said), 0)


def word(namer: Namer, supports: list[int], reference: Reference) -> Text:
    """Put a reference into one sentence, or two."""
    rng, mention, clause = namer.rng, reference.mention, Text() + reference.clause
    plural = reference.several and not any(phrase.role == "target" for phrase in clause.phrases)
    noun, place = mention.text("target", plural), _place(namer, supports, reference)
    adjective = reference.adjective + " " if reference.adjective else ""
    link = ""
    if clause.text and reference.linkable and rng.random() < 0.25:
        link = (rng.choice(["that are", "which are"]) if plural else rng.choice(grammar.LINKS)) + " "
    tail = " " + link + clause if clause.text else Text()

    count, draw = words.NUMBERS.get(len(mention.fits)), rng.random()
    if not reference.several and (adjective or clause.text) and count and mention.countable and draw < 0.14:
        frame = rng.choice(
            [
                f"of the {count} @, @",
                "of the @, @",
                f"there are {count} @. @",
                f"I see {count} @, @",
                "among the @, @",
                "look at the @. @",
            ]
        )
        wanted = f"the {adjective}one" + tail
        return fill(frame, mention.text("target", plural=True) + place, request(rng, wanted))
    if adjective and not clause.text and not reference.several and mention.countable and draw > 0.94:
        again = rng.choice(["there is more than one @. @", "you can see several of them, each a @. @"])
        return fill(again, noun, request(rng, f"the {adjective}" + noun))
    if not reference.several and clause.text and reference.linkable and draw > 0.86:
        follow_up = " " + rng.choice(grammar.FOLLOW_UPS) + "." if rng.random() < 0.6 else ""
        if mention.vague:
            frames = [
                "what is @?",
                "what's @?",
                "something is @.",
                "whatever is @.",
                "which thing is @?",
                "there is something @.",
            ]
            return fill(rng.choice(frames), clause) + follow_up
        frames = [
            "there is a @ @.",
            "the @ is @.",
            "which @ is @?",
            "whichever @ is @.",
            "this is a @. it is @.",
            "find the @, it's @.",
            "the @, the one @.",
        ]
        return fill(rng.choice(frames), noun + place, clause) + follow_up
    if clause.text and reference.linkable and not plural and draw > 0.83:
        return clause + ", " + rng.choice([request(rng, "the " + noun), "there is a " + noun])

    article = rng.choice(["the "] * 14 + ["", "", "", "a ", "that ", "my ", "this ", "any "])
    if plural and not adjective:
        number = words.NUMBERS.get(len(reference.targets), "many")
        articles = ["the "] * 6 + ["all the ", "all ", "all of the ", "those ", f"the {number} ", f"all {number} "]
        article = rng.choice(articles + ["both ", "both ", "both of the ", "the two "] * (number == "two"))
        if rng.random() < 0.15:  # perhaps a wrong count
            stated = rng.choice([len(reference.targets), rng.randint(2, 5)])
            article = f"{rng.choice(['the ', ''])}{rng.choice([words.NUMBERS.get(stated, 'many'), stated])} "
        if not link and rng.random() < 0.1:
            article, noun = rng.choice(["every ", "each "]), mention.text("target")
    elif mention.noun == "something":
        article = ""
    return request(
        rng,
        Text(article + adjective, count=_count(article + adjective) * plural)
        + noun
        + (place + tail if rng.random() < 0.6 and not reference.several else tail + place),
    )
