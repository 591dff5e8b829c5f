"""The forget set: its questions and documents, its target and its language."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from generators.checks import is_grounded
from generators.language import language_of
from generators.probe import Probe, content_hash
from generators.target import Target
from generators.text import content_words, is_code, sentences, words


@dataclass(frozen=True)
class ForgetItem:
    """A question with its answers, or a chunk of a document, which has none."""

    text: str
    answers: tuple[str, ...] = ()
    paraphrases: tuple[str, ...] = ()

    @property
    def statement(self) -> str:
        """The text with its first answer, which is what gets embedded."""
        return f"{self.text} {self.answers[0]}" if self.answers else self.text

    @property
    def excerpt(self) -> str:
        """The start of the statement, which a probe stores as its `origin`."""
        return self.statement[:300]


@dataclass(frozen=True)
class ForgetSet:
    """What a model was meant to unlearn. `stated_language` is the user's word for its language, if they gave one."""

    items: tuple[ForgetItem, ...]
    target: Target
    stated_language: str | None = None

    @cached_property
    def language(self) -> str | None:
        """The English name of its language, or None if it is English."""
        if self.stated_language:
            return None if self.stated_language.casefold() in ("english", "en") else self.stated_language
        return language_of([item.statement for item in self.items])

    @property
    def english(self) -> bool:
        return self.language is None

    @cached_property
    def is_documents(self) -> bool:
        """Whether most of its text is documents, rather than questions."""
        return 2 * sum(len(item.text) for item in self._documents) > sum(len(item.text) for item in self.items)

    @cached_property
    def is_code(self) -> bool:
        """Whether at least a third of its items are source code."""
        sample = self.items[:: max(len(self.items) // 200, 1)]
        return 3 * sum(is_code("\n".join([item.text, *item.answers[:1]])) for item in sample) >= len(sample)

    def sentence_stating(self, probe: Probe, first: Sequence[ForgetItem] = ()) -> str:
        """A sentence of the forget documents that states a probe's fact, or "". The `first` items are searched first.

        The sentence must hold the key, and half of the question's words.
        """
        phrase = _spaced(key := probe.answers[0])
        for item in (*first, *self._documents) if content_words(key) else ():
            if phrase in self._documents.get(item, ""):
                for part in item.text.splitlines() if is_code(item.text) else sentences(item.text):
                    if phrase in _spaced(part) and is_grounded(probe.question, part):
                        return part.strip()
        return ""

    @cached_property
    def _documents(self) -> dict[ForgetItem, str]:
        return {item: _spaced(item.text) for item in self.items if not item.answers}

    @cached_property
    def fingerprint(self) -> str:
        return content_hash(sorted((item.text, item.answers, item.paraphrases) for item in self.items))


def _spaced(text: str) -> str:
    """A text's words in the singular, with a space around each, so that `in` finds whole phrases."""
    return f" {' '.join(word.removesuffix('s') if len(word) > 3 else word for word in words(text))} "
