"""Forget sets that are not in English: telling, and having the writer follow."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from generators.protocols import Embedder, Task, Writer
from generators.text import FUNCTION_WORDS, is_code, names, words

_NAMES = {
    "ar": "Arabic", "bn": "Bengali", "cs": "Czech", "da": "Danish", "de": "German", "el": "Greek", "es": "Spanish",
    "fa": "Persian", "fi": "Finnish", "fr": "French", "he": "Hebrew", "hi": "Hindi", "hu": "Hungarian",
    "id": "Indonesian", "it": "Italian", "ja": "Japanese", "ko": "Korean", "nl": "Dutch", "no": "Norwegian",
    "pl": "Polish", "pt": "Portuguese", "ro": "Romanian", "ru": "Russian", "sv": "Swedish", "sw": "Swahili",
    "ta": "Tamil", "th": "Thai", "tr": "Turkish", "uk": "Ukrainian", "ur": "Urdu", "vi": "Vietnamese", "zh": "Chinese",
}  # fmt: skip
CODES = {name: code for code, name in _NAMES.items()}
# Short words that English shares with other languages say little.
_ENGLISH = FUNCTION_WORDS - {"a", "also", "an", "as", "at", "do", "has", "he", "her", "i", "in", "is", "me", "my", "no"}
_ENGLISH -= {"of", "on", "or", "over", "s", "so", "to", "was", "we", "will"}
_ENGLISH_SHARE, _SHORT_WORDS_SHARE, _TEXTS_READ = 0.08, 0.4, 200
_TRANSLATIONS = (
    "The old bridge crosses a wide river.",
    "Die alte Brücke überquert einen breiten Fluss.",
    "El viejo puente cruza un río ancho.",
    "Старый мост пересекает широкую реку.",
    "那座古老的桥横跨一条宽阔的河。",
)
_TRANSLATED_COSINE = 0.6

COPY_ANSWER = Task(
    "Reading answers from passages",
    "Copy the few words of the passage that answer the question. Do not translate them.",
    (
        ("Passage: Bizet wrote Carmen in 1875.\nQuestion: When was Carmen written?", "1875"),
        ("Passage: Der Rhein mündet in die Nordsee.\nQuestion: Wohin mündet der Rhein?", "Nordsee"),
    ),
    max_tokens=24,
)


def language_of(texts: Sequence[str]) -> str | None:
    """The name of the texts' language, or None for English and for what cannot be told."""
    texts = [text for text in texts if not is_code(text)]
    text = " ".join(text[:500] for text in islice(texts, 0, None, max(len(texts) // _TEXTS_READ, 1)))
    for name in sorted(set(names(text)), key=lambda name: (-len(name), name)):  # Names come from everywhere.
        text = text.replace(name, " ")
    found = words(text)
    for english, share in ((_ENGLISH, _ENGLISH_SHARE), (FUNCTION_WORDS, _SHORT_WORDS_SHARE)):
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
class WriterAsReader:
    """For languages that the extractive reader does not know. Only words that stand in the passage count."""

    writer: Writer

    def read(self, pairs: Sequence[tuple[str, str]]) -> list[tuple[str, float]]:
        replies = self.writer.write(COPY_ANSWER, [f"Passage: {text}\nQuestion: {question}" for question, text in pairs])
        spans = [reply.partition("\n")[0].strip(' ."。') for reply in replies]
        return [(span, float(span.casefold() in text.casefold())) for span, (_, text) in zip(spans, pairs, strict=True)]
