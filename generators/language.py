"""Detects a text's language, and tells the writer to use it. Languages are named in English."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice

from generators.protocols import Embedder, Writer, WritingTask
from generators.text import STOP_WORDS, is_code, names, words

# Short words that English shares with other languages say little.
_SHARED = "a also am an as at circa do has he her i in is me my no of on or over per s so to via was we will"
_ENGLISH = STOP_WORDS - set(_SHARED.split())
_ENGLISH_SHARE, _SHORT_WORDS_SHARE, _TEXTS_READ = 0.08, 0.4, 200
_TRANSLATIONS = (
    "The old bridge crosses a wide river.",
    "Die alte Brücke überquert einen breiten Fluss.",
    "El viejo puente cruza un río ancho.",
    "Старый мост пересекает широкую реку.",
    "那座古老的桥横跨一条宽阔的河。",
)
_TRANSLATED_COSINE = 0.6


@cache
def language_names() -> Mapping[str, str]:
    """The English name of each language, by its ISO 639 code."""
    from babel import Locale

    return dict(Locale("en").languages)


def language_of(texts: Sequence[str]) -> str | None:
    """The name of the texts' language, or None for English and for texts that are only names or code."""
    texts = [text for text in texts if not is_code(text)]
    text = " ".join(text[:500] for text in islice(texts, 0, None, max(len(texts) // _TEXTS_READ, 1)))
    for name in sorted(set(names(text)), key=lambda name: (-len(name), name)):  # Names come from everywhere.
        if any(letter.isascii() and letter.isalpha() for letter in name):  # But another script shows the language.
            text = text.replace(name, " ")
    found = [word for word in words(text) if not word.isdigit()]
    for english, share in ((_ENGLISH, _ENGLISH_SHARE), (STOP_WORDS, _SHORT_WORDS_SHARE)):
        if sum(word in english for word in found) >= share * len(found):
            return None
    from py3langid import classify

    return None if (code := classify(text)[0]) == "en" else language_names().get(code, code)


def is_english(question: str) -> bool:
    """Whether one short text is English. Classifiers err on so little, so it needs a word that only English has."""
    return not _ENGLISH.isdisjoint(words(question)) and language_of([question]) is None


def is_multilingual(embedder: Embedder) -> bool:
    """Whether an embedder gives a sentence and its translations similar vectors."""
    english, *others = embedder.embed("Checking the embedder", _TRANSLATIONS)
    return all(english @ other >= _TRANSLATED_COSINE for other in others)


def told(text: str, language: str | None) -> str:
    """A writer's input, with a request to write in `language` unless that is None."""
    return f"{text}\n(Write in {language}.)" if language else text


@dataclass(frozen=True)
class InLanguage:
    """Wraps a writer so that every input asks for this language, since the worked examples are in English."""

    writer: Writer
    language: str

    def write(self, task: WritingTask, inputs: Sequence[str]) -> list[str]:
        if task.always_english:
            return self.writer.write(task, inputs)
        # The examples are told theirs, so that each input looks like them.
        task = replace(task, examples=tuple((told(text, "English"), reply) for text, reply in task.examples))
        return self.writer.write(task, [told(text, self.language) for text in inputs])
