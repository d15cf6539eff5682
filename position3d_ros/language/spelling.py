"""The speller corrects slips. An encoder would split "ketle" into pieces that have nothing to do with a kettle."""

import re
from collections.abc import Callable

from spellchecker import SpellChecker

_WORD = re.compile(r"\b[a-zA-Z]{4,20}\b")


class Speller:
    """`familiar` are the words that a slip may be taken for; `is_name` knows brands, which no dictionary has."""

    def __init__(self, familiar: list[str], is_name: Callable[[str], bool]) -> None:
        self.familiar, self.is_name, self.dictionary = frozenset(familiar), is_name, SpellChecker()

    def __call__(self, text: str, labels: frozenset[str] = frozenset()) -> str:
        """Correct each non-word that is one slip away from a familiar word or a label, and from no other."""
        familiar = self.familiar | labels

        def corrected(match: re.Match[str]) -> str:
            word = match[0].lower()
            forms = {word, word.removesuffix("s")}
            if forms & familiar or self.dictionary.known(forms) or any(map(self.is_name, forms)):
                return match[0]
            # People seldom get the first letter wrong.
            meant = {edit for edit in self.dictionary.edit_distance_1(word) & familiar if edit[0] == word[0]}
            return meant.pop() if len(meant) == 1 else match[0]

        return _WORD.sub(corrected, text)
