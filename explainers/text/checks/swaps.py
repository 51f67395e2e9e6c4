"""The check of a user's own sets of interchangeable words and phrases."""

from collections.abc import Iterable, Iterator, Sequence

from explainers.text.checks.phrases import Phrases, phrase_key
from explainers.text.checks.prose import Prose, Rewrite, in_case_like
from explainers.text.edits.words import Word


class Swaps:
    def __init__(self, sets: Sequence[Sequence[str]], most: int) -> None:
        self.most = most
        self.sets: dict[str, list[dict[str, str]]] = {}
        """For each phrase's key, the sets that it is in. Each has its members by their keys."""
        self.spellings: dict[str, str] = {}
        for members in sets:
            own = {phrase_key(member): member for member in members}
            self.spellings |= own
            for key in own:
                self.sets.setdefault(key, []).append(own)
        self.phrases = Phrases(self.sets)

    def __call__(self, prose: Prose) -> Iterator[Rewrite]:
        found: dict[str, list[Word]] = {}
        for word in self.phrases.within(prose):
            found.setdefault(phrase_key(word.text), []).append(word)
        choices = [(old, new) for old in found for new in self._others(old)]
        if len(choices) > self.most:
            choices = prose.random.sample(choices, self.most)
        for old, new in choices:
            yield new, tuple(prose.replacing(word, self._cased(prose, word, new)) for word in found[old])

    def _others(self, key: str) -> Iterable[str]:
        """The phrases that may stand for the one with this key."""
        return {other: new for members in self.sets[key] for other, new in members.items() if other != key}.values()

    def _cased(self, prose: Prose, word: Word, new: str) -> str:
        """As the user spelled it, unless the text departs from their spelling of the old one."""
        spelled = self.spellings[phrase_key(word.text)]
        if word.text != spelled:
            return in_case_like(word.text, new)
        opens = word.text[0].isupper() and prose.opens_sentence(word) and new.islower()
        return new[0].upper() + new[1:] if opens else new
