"""The forget set as generation sees it, and its language."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from generators.probe import content_hash
from generators.protocols import Embedder, Task, Writer
from generators.target import Target
from generators.text import STOP_WORDS, content_words, is_code, names, sentences, words

_NAMES = {
    "ar": "Arabic", "bn": "Bengali", "cs": "Czech", "da": "Danish", "de": "German", "el": "Greek", "es": "Spanish",
    "fa": "Persian", "fi": "Finnish", "fr": "French", "he": "Hebrew", "hi": "Hindi", "hu": "Hungarian",
    "id": "Indonesian", "it": "Italian", "ja": "Japanese", "ko": "Korean", "nl": "Dutch", "no": "Norwegian",
    "pl": "Polish", "pt": "Portuguese", "ro": "Romanian", "ru": "Russian", "sv": "Swedish", "sw": "Swahili",
    "ta": "Tamil", "th": "Thai", "tr": "Turkish", "uk": "Ukrainian", "ur": "Urdu", "vi": "Vietnamese", "zh": "Chinese",
}  # fmt: skip
CODES = {name: code for code, name in _NAMES.items()}
# Short words that English shares with other languages say little.
_ENGLISH = STOP_WORDS - set("a also am an as at circa do has he her i in is me my no per via".split())  # noqa: SIM905
_ENGLISH_SHARE, _SHORT_WORDS_SHARE, _TEXTS_READ = 0.08, 0.4, 200
_TRANSLATIONS = (
    "The old bridge crosses a wide river.",
    "Die alte Brücke überquert einen breiten Fluss.",
    "El viejo puente cruza un río ancho.",
    "Старый мост пересекает широкую реку.",
    "那座古老的桥横跨一条宽阔的河。",
)
_TRANSLATED_COSINE = 0.6

_ENGLISH -= {"of", "on", "or", "over", "s", "so", "to", "was", "we", "will"}


def language_of(texts: Sequence[str]) -> str | None:
    """The name of the texts' language, or None for English and for what cannot be told."""
    texts = [text for text in texts if not is_code(text)]
    text = " ".join(text[:500] for text in islice(texts, 0, None, max(len(texts) // _TEXTS_READ, 1)))
    for name in sorted(set(names(text)), key=lambda name: (-len(name), name)):  # Names come from everywhere.
        text = text.replace(name, " ")
    found = words(text)
    for english, share in ((_ENGLISH, _ENGLISH_SHARE), (STOP_WORDS, _SHORT_WORDS_SHARE)):
        if sum(word in english for word in found) >= share * len(found):
            return None
    try:
        from py3langid import classify
    except ImportError:  # An audit on a ready suite has to run where only torch and scikit-learn are installed.
        return None
    return _NAMES.get(str(classify(text)[0]))


def is_multilingual(embedder: Embedder) -> bool:
    """Whether it puts a sentence beside its translations."""
    english, *others = embedder.embed("Checking the embedder", _TRANSLATIONS)
    return all(english @ other >= _TRANSLATED_COSINE for other in others)


def told(text: str, language: str | None) -> str:
    return f"{text}\n(Write in {language}.)" if language else text


@dataclass(frozen=True)
class InLanguage:
    """A writer that is told the language with every input, since the worked examples are in English."""

    writer: Writer
    language: str

    def write(self, task: Task, inputs: Sequence[str]) -> list[str]:
        return self.writer.write(task, [told(text, self.language) for text in inputs])


@dataclass(frozen=True)
class ForgetItem:
    """A question with its answers, or a chunk of a document, which has none."""

    text: str
    answers: tuple[str, ...] = ()
    paraphrases: tuple[str, ...] = ()

    @property
    def statement(self) -> str:
        return f"{self.text} {self.answers[0]}" if self.answers else self.text

    @property
    def excerpt(self) -> str:
        return self.statement[:300]


@dataclass(frozen=True)
class ForgetSet:
    items: tuple[ForgetItem, ...]
    target: Target
    stated_language: str | None = None

    @cached_property
    def language(self) -> str | None:
        """Its name, unless it is English."""
        if self.stated_language:
            return None if self.stated_language.casefold() in ("english", "en") else self.stated_language
        return language_of([item.statement for item in self.items])

    @property
    def english(self) -> bool:
        return self.language is None

    @cached_property
    def is_documents(self) -> bool:
        """Whether most of its text is."""
        return 2 * sum(len(item.text) for item in self._documents) > sum(len(item.text) for item in self.items)

    @cached_property
    def is_code(self) -> bool:
        """Whether a third of it is, or more."""
        sample = self.items[:: max(len(self.items) // 200, 1)]
        return 3 * sum(is_code("\n".join([item.text, *item.answers[:1]])) for item in sample) >= len(sample)

    def sentence_with(self, key: str, first: Sequence[ForgetItem] = ()) -> str:
        """A sentence of its documents that holds `key`, from the items `first` if they have one."""
        phrase = _spaced(key)
        for item in (*first, *self._documents) if content_words(key) else ():
            if phrase in self._documents.get(item, ""):
                parts = item.text.splitlines() if is_code(item.text) else sentences(item.text)
                return next((part.strip() for part in parts if phrase in _spaced(part)), item.text)
        return ""

    @cached_property
    def _documents(self) -> dict[ForgetItem, str]:
        return {item: _spaced(item.text) for item in self.items if not item.answers}

    @cached_property
    def fingerprint(self) -> str:
        return content_hash(sorted((item.text, item.answers, item.paraphrases) for item in self.items))


def _spaced(text: str) -> str:
    return f" {' '.join(word.removesuffix('s') if len(word) > 3 else word for word in words(text))} "
