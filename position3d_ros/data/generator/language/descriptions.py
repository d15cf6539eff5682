"""A description singles out one object in several clauses or sentences, as a careful speaker would."""

import random
from dataclasses import replace

import numpy as np

from position3d_ros.data.generator.language import grammar
from position3d_ros.data.generator.language import vocabulary as words
from position3d_ros.data.generator.language.clauses import Clause, Clauses
from position3d_ros.data.generator.language.mentions import Mention, Namer
from position3d_ros.data.generator.language.phrasing import Reference
from position3d_ros.data.generator.language.relations import NO, UNCLEAR, YES
from position3d_ros.data.generator.language.wording import Text, fill, request

_TRIES = 10
_MAX_CLAUSES = 3
_UNSEEN_SHARE = 0.07  # of descriptions, which also mention a thing that is not there
_ALONE_SHARE = 0.12  # of the things that have no like, so many get a description
_VAGUE_SHARE = 0.15  # of the descriptions that leave a tie, so many are kept


def description(clauses: Clauses, thing: int) -> Reference | None:
    rng, namer = clauses.rng, clauses.namer
    mention = namer.by_noun(thing)
    if rng.random() < 0.25:
        mention = namer.by_attribute(thing, vague=not clauses.room) or mention
    if len(mention.fits) + len(mention.resembles) == 1 and rng.random() > _ALONE_SHARE:
        return None
    fits, chosen = list(mention.fits), list[Clause]()
    verdict, spare = np.full(len(namer.instances), YES), rng.choices([0, 1, 2], [7, 2.5, 0.5])[0] + (len(fits) == 1)
    for _ in range(_TRIES):
        rivals = [i for i in fits if i != thing and verdict[i] != NO]
        if len(chosen) == _MAX_CLAUSES or not (rivals or spare):
            break
        # "Of those by the table, the leftmost."
        among = [thing, *rivals] if rivals and all(verdict[rivals] == YES) else fits
        clause = clauses.any(thing, among)
        if clause is None or clause.verdict[thing] != YES or (clause.view and any(c.view for c in chosen)):
            continue
        if not any(clause.verdict[rivals] == NO):
            if not spare:
                continue
            spare -= 1
        chosen.append(clause)
        verdict = np.minimum(verdict, clause.verdict)
    targets = tuple(i for i in fits if verdict[i] == YES)
    if not chosen or any(verdict[fits] == UNCLEAR) or (len(targets) > 1 and rng.random() > _VAGUE_SHARE):
        return None
    if rng.random() < _UNSEEN_SHARE and (unseen := _unseen(namer)):
        worded = _word(clauses, mention, thing, [*chosen, replace(unseen, verdict=verdict)])
        return Reference(mention, (), worded=worded, nearest=targets)
    return Reference(mention, targets, worded=_word(clauses, mention, thing, chosen))


def false_description(clauses: Clauses, thing: int) -> Reference | None:
    """Name things that are there, but say what is true of none of them."""
    mention = clauses.namer.by_noun(thing)
    clause = clauses.false(list(mention.fits))
    if clause is None:
        return None
    return Reference(mention, (), worded=_word(clauses, mention, thing, [clause]), nearest=mention.fits)


def _unseen(namer: Namer) -> Clause | None:
    rng, missing = namer.rng, namer.absent_noun(words.NOUNS)
    if missing is None:
        return None
    text = rng.choice(["a " + missing.text("anchor"), "the " + missing.text("anchor"), missing.text("anchor", True)])
    if rng.random() < 0.6:
        return Clause(np.zeros(0), inverse=fill(rng.choice(grammar.INVERSES[rng.choice(["carries", "near"])]), text))
    return Clause(np.zeros(0), fill(rng.choice(grammar.RELATIONS[rng.choice(["near", "under", "left"])]), text))


def _attached(rng: random.Random, clause: Clause) -> Text:
    """As it follows a noun."""
    if clause.inverse:
        return rng.choice(["with ", "with ", "with ", "that has ", "which has "]) + Text() + clause.inverse
    phrase = Text() + clause.phrase
    linked = not phrase.text.startswith(("with", "that")) and rng.random() < 0.33
    return rng.choice(grammar.LINKS) + " " + phrase if linked else phrase


def _predicate(rng: random.Random, clause: Clause) -> Text:
    """As it follows "it"."""
    if clause.inverse:
        return "has " + Text() + clause.inverse
    phrase = Text() + clause.phrase
    if phrase.text.startswith(("with", "that")):
        return "is the one " + phrase
    return rng.choice(grammar.COPULAS) + " " + (phrase or Text(f"the {clause.adjective} one"))


def _sentence(rng: random.Random, clause: Clause, again: Text) -> Text:
    if clause.inverse and rng.random() < 0.6:
        return rng.choice(["there is ", "there's ", "you will see ", "there are "]) + Text() + clause.inverse
    return rng.choice(
        [Text("it "), Text("it "), Text("it "), "the " + again + " ", "this " + again + " "]
    ) + _predicate(rng, clause)


def _word(clauses: Clauses, mention: Mention, thing: int, chosen: list[Clause]) -> Text:
    rng, namer = clauses.rng, clauses.namer
    if rng.random() < 0.3:
        chosen = rng.sample(chosen, len(chosen))
    inline = [clause for clause in chosen if clause.adjective and rng.random() < 0.8]
    rest = [clause for clause in chosen if all(clause is not other for other in inline)]
    bare, after = namer.by_noun(thing) if mention.vague else replace(mention, before="", after=""), list[Text]()
    bare = replace(
        bare, fits=(*mention.fits, *mention.resembles) if not mention.vague else bare.fits, resembles=(), colour=None
    )
    if mention.colour and not mention.after and bare.noun not in words.GENERIC and rng.random() < 0.3:
        alike = tuple(i for i in namer.pool if namer.instances[i].colour == mention.colour)
        hue = Mention(mention.before, alike, colour=mention.colour).text("target")
        rest.insert(0, Clause(np.zeros(0), fill(rng.choice(["@", "@", "@ in color", "colored @"]), hue)))
        mention = bare
    again = bare.text("target") if bare.noun not in words.GENERIC else Text("one")
    adjectives = "".join(clause.adjective + rng.choice([" "] * 7 + [", "]) for clause in inline)
    if not inline and rng.random() < 0.07:
        adjectives = rng.choice(words.IDLE_SHAPES) + " "
    noun, draw = adjectives + mention.text("target"), rng.random()
    attachable = [clause for clause in rest if not clause.adjective and len(clause.verdict)]

    inverse = Text() + rest[0].inverse if rest else Text()
    if draw > 0.96 and inverse.text.endswith(" it"):  # "There is a lamp on this table."
        lead = rng.choice(["there is ", "there's ", "you can see "]) + replace(inverse, text=inverse.text[:-2])
        first, rest = lead + rng.choice(["this ", "this ", "the correct ", "your "]) + noun, rest[1:]
    elif draw < 0.55:
        noun = rng.choice(["the "] * 5 + ["", "a "]) + noun
        for number, clause in enumerate(attachable):
            noun += rng.choice([" and ", ", ", " ", ", and "] if number else [" "] * 9 + [", "]) + _attached(
                rng, clause
            )
        first = fill(rng.choice(grammar.POINTING), noun) if rng.random() < 0.4 else request(rng, noun)
        rest = [clause for clause in rest if all(clause is not other for other in attachable)]
    elif draw < 0.75 and rest:
        first, rest = fill(rng.choice(grammar.SUBJECTS), noun) + " " + _predicate(rng, rest[0]), rest[1:]
    elif draw < 0.81 and attachable and attachable[0] is rest[0] and rest[0].phrase:
        first, rest = fill(rng.choice(grammar.FRONTED), rest[0].phrase, noun), rest[1:]
    elif draw < 0.87 and len(bare.fits) in words.NUMBERS and rest and not rest[0].adjective and not mention.before:
        several = fill(
            rng.choice(grammar.THERE_ARE).replace("#", words.NUMBERS[len(bare.fits)]), mention.text("target", True)
        )
        wanted = f"the {adjectives}one " + _attached(rng, rest[0])
        first, rest = several + fill(rng.choice(grammar.POINTING), wanted), rest[1:]
    else:
        first = fill(rng.choice(grammar.INTRODUCTIONS), noun)
    for clause in rest:
        if draw >= 0.55 and first.text.count(" is ") and rng.random() < 0.25 and not after:
            first += rng.choice([" and ", ", "]) + (
                _predicate(rng, clause)
                if rng.random() < 0.5
                else _attached(rng, clause)
                if not clause.adjective
                else clause.adjective
            )
        else:
            after.append(_sentence(rng, clause, again))
    if rng.random() < 0.12:
        after.insert(
            rng.randint(0, len(after)), rng.choice([Text("it "), "the " + again + " "]) + rng.choice(grammar.ASIDES)
        )
    if rng.random() < 0.07 and (foil := _distractor_remark(clauses, list(bare.fits), thing)):
        after.append(foil)
    for view in (clause.view for clause in chosen if clause.view):
        draw = rng.random()
        if draw < 0.72 or first.text[-1] in ".?":
            first = view + rng.choice([", ", ", ", ", ", " ", ". "]) + first
        elif after:
            after[-1] += rng.choice([" ", ", "]) + Text() + view
        else:
            first += rng.choice([" ", ", "]) + Text() + view
    for sentence in after:
        first += (" " if first.text[-1] in ".?" else rng.choice([". ", ". ", ". ", ", "])) + sentence
    return first


def _distractor_remark(clauses: Clauses, fits: list[int], thing: int) -> Text | None:
    """Say something about an object that is not meant."""
    other = clauses.rng.choice(fits)
    clause = clauses.relation(other, fits, nested=False)
    if other == thing or clause is None or clause.verdict[thing] != NO:
        return None
    return fill(clauses.rng.choice(grammar.FOILS), clause.phrase)
