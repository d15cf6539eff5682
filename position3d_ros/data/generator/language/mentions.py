"""A mention is one way to name an object. Each comes with all the objects that it fits."""

import random
from collections import defaultdict
from dataclasses import dataclass, replace

from position3d_ros.cloud.colour_terms import COLOUR_NAMES
from position3d_ros.data.dataset import Instance, Phrase
from position3d_ros.data.generator.language import vocabulary as words
from position3d_ros.data.generator.language.wording import Text

# Under real light these pass for one another, so none is told apart from the other.
_CONFUSABLE = [
    {"red", "orange"}, {"red", "pink"}, {"orange", "brown"}, {"orange", "yellow"}, {"purple", "pink"},
    {"grey", "white"}, {"grey", "black"},
]  # fmt: skip


@dataclass(frozen=True)
class Mention:
    """A mention is a noun with its describing words."""

    noun: str
    fits: tuple[int, ...]
    before: str = ""
    after: str = ""
    resembles: tuple[int, ...] = ()
    colour: str | None = None

    @property
    def vague(self) -> bool:
        """Whether it says nothing about appearance: "thing", "one"."""
        return self.noun in words.GENERIC and not self.before and not self.after

    @property
    def countable(self) -> bool:
        return self.noun not in words.MASS_NOUNS and self.noun != "something"

    def text(self, role: str, plural: bool = False) -> Text:
        noun = words.plural(self.noun) if plural and self.countable else self.noun
        text = " ".join(filter(None, [self.before, noun, self.after]))
        return Text(text, () if self.vague else (Phrase(0, len(text), role, self.fits, self.resembles, self.colour),))


class Namer:
    """This makes mentions of the objects in `pool`, which are indices into `instances`.

    With `accents`, their second colours, it also gives them materials and parts that they do not have. That suits
    training, where nothing looks at them. `aliases` are the other names that each goes by.
    """

    def __init__(
        self,
        rng: random.Random,
        instances: list[Instance],
        pool: list[int],
        accents: list[str] | None = None,
        aliases: list[list[str]] | None = None,
    ) -> None:
        self.rng, self.instances, self.pool, self.accents, self.aliases = rng, instances, pool, accents, aliases
        self.invent = accents is not None
        self._named: dict[str, tuple[int, ...]] = defaultdict(tuple)
        for thing in pool:
            self._named[instances[thing].name] += (thing,)

    def anything(self) -> Mention:
        return Mention(self.rng.choice(words.GENERIC), tuple(self.pool))

    def by_noun(self, thing: int) -> Mention:
        name = self.instances[thing].name
        mention = Mention(name, self._named[name])
        if self.aliases and self.rng.random() < 0.25:
            name = self.rng.choice(self.aliases[thing])
            mention = Mention(name, tuple(other for other in self.pool if name in self.aliases[other]))
        if self.invent and not mention.countable and self.rng.random() < 0.3:
            return replace(mention, noun=self.rng.choice(words.PORTIONS), after=f"of {name}")
        return mention

    def coloured(self, mention: Mention, colour: str | None) -> Mention | None:
        """Narrow a mention to one colour. Return None if a thing that it fits has too similar a colour."""
        if colour is None or any({self.instances[i].colour, colour} in _CONFUSABLE for i in mention.fits):
            return None
        fits = tuple(i for i in mention.fits if self.instances[i].colour == colour)
        word = self.colour_word(colour)
        if self.invent and self.rng.random() < 0.12:
            word = self.rng.choice(
                [f"{self.rng.choice(words.TINTS)} {word}"] * 2
                + [f"{word}{comma} {self.rng.choice(words.MODIFIERS)}" for comma in ("", "", ",")]
            )
        elif self.accents and len(fits) == 1 and self.accents[fits[0]] != colour and self.rng.random() < 0.1:
            word += self.rng.choice([" and ", " and ", "-", "/"]) + self.accents[fits[0]]
        others = () if mention.vague else tuple(i for i in mention.fits if i not in fits)
        return replace(mention, before=word, fits=fits, resembles=others, colour=colour)

    def colour_word(self, colour: str) -> str:
        return self.rng.choice(words.COLOUR_WORDS.get(colour, [colour]))

    def detailed(self, mention: Mention, thing: int) -> Mention | None:
        """Narrow a mention to `thing` by a material or a part."""
        if not self.invent or self.accents is None:
            return None
        others = () if mention.vague else tuple(i for i in (*mention.fits, *mention.resembles) if i != thing)
        mention, draw = replace(mention, fits=(thing,), resembles=others), self.rng.random()
        if draw < 0.35:
            return replace(mention, before=f"{self.rng.choice(words.MODIFIERS)} {mention.before}".strip())
        having = self.rng.choice(["with the", "with the", "with a", "with a", "with", "w/", "that has a", "wearing a"])
        part = f"{having} {self.accents[thing]} {self.rng.choice(words.PARTS)}"
        if self.rng.random() < 0.5:
            part = self._print_or_state(having)
        if draw > 0.88 and not self.aliases:
            modifier = self.rng.choice([*words.MODIFIERS, "little", "big", "the"])
            part = f"with {modifier} {words.plural(self.rng.choice(words.NOUNS))}"
        return replace(
            mention,
            after=f"{mention.after} {part if not 0.78 < draw <= 0.88 else self.rng.choice(words.DETAILS)}".strip(),
        )

    def _print_or_state(self, having: str) -> str:
        rng = self.rng
        brand = "".join(rng.choices(words.SYLLABLES, k=rng.randint(2, 3)))
        return rng.choice(
            [
                f"{having} {rng.choice(words.NOUNS)} {rng.choice(words.PRINTED_ON)}",
                f"{having} {rng.choice([*words.MODIFIERS, 'long', 'short', 'little'])} {rng.choice(words.PARTS)}",
                f"{having} {rng.choice(words.PARTS)}",
                f"{rng.choice(words.INSCRIPTIONS)} {rng.choice([brand, rng.choice(words.MASS_NOUNS + words.NOUNS)])}",
                rng.choice(words.STATES),
            ]
        )

    def by_purpose(self, thing: int) -> Mention | None:
        purposes = [purpose for purpose, nouns in words.PURPOSES.items() if self.instances[thing].name in nouns]
        if not purposes:
            return None
        purpose, noun = self.rng.choice(purposes), self.rng.choice(["something", "something", "thing", "object"])
        frame = self.rng.choice(["to {}", "to {}", "I can {}", "you {}", "that I could {}", "used to {}", "one can {}"])
        fits = tuple(i for i in self.pool if self.instances[i].name in words.PURPOSES[purpose])
        return Mention(noun, fits, after=frame.format(purpose))

    def by_attribute(self, thing: int, vague: bool = True) -> Mention | None:
        mention = self.anything() if vague and self.rng.random() < 0.12 else self.by_noun(thing)
        draw = self.rng.random()
        if draw < 0.45 and self.invent:
            return self.detailed(mention, thing)
        coloured = self.coloured(mention, self.instances[thing].colour)
        return self.detailed(coloured, thing) if coloured and draw > 0.9 else coloured

    def loosely(self, thing: int) -> Mention:
        """Return a mention that may fit other things too."""
        draw = self.rng.random()
        if draw < (0.05 if self.aliases else 0.22):
            return self.anything()
        return (self.by_attribute(thing) if draw > 0.82 else None) or self.by_noun(thing)

    def exactly(self, thing: int) -> Mention | None:
        """Return a mention that fits nothing else."""
        mention = self.by_noun(thing)
        if len(mention.fits) == 1 and self.rng.random() < 0.75:
            return mention
        narrowed = self.by_attribute(thing)
        return narrowed if narrowed and len(narrowed.fits) == 1 else None

    def support(self, support: int) -> Mention:
        name = self.instances[support].name
        if not self.invent:
            return Mention(name, (support,))
        modifier = self.rng.choice(["wooden", "white", "round", "kitchen", "dark"]) if self.rng.random() < 0.15 else ""
        return Mention(self.rng.choice(words.SUPPORTS[name]), (support,), modifier)

    def absent(self, nouns: list[str]) -> Mention | None:
        """Return a mention that fits nothing: one of `nouns`, or a present thing in another colour."""
        colour = self.rng.choice(COLOUR_NAMES)
        if self.rng.random() < 0.45:
            mention = self.coloured(self.by_noun(self.rng.choice(self.pool)), colour)
            clashes = mention and self.accents and any(self.accents[i] == colour for i in mention.resembles)
            return None if mention is None or mention.fits or clashes else mention
        missing = self.absent_noun(nouns)
        return self.coloured(missing, colour) if missing and self.rng.random() < 0.25 else missing

    def absent_noun(self, nouns: list[str]) -> Mention | None:
        noun = self.rng.choice(nouns)
        present = " ".join([*self._named, *(" ".join(names) for names in self.aliases or ())]).split()
        return None if set(noun.split()) & set(present) else Mention(noun, ())
