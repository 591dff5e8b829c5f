"""The target: what the forget set was meant to remove, in words, and whether a text names it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from generators.text import MONTHS, PARTICLES, content_words, is_code, names, words

_MOST_NAMES, _TEXTS_READ, _STEM = 200, 5000, 6
NO_SUBJECT = "what the forget set states"
"""The target of a set that has no one subject."""
_COVERED_BY_A_WORD, _COVERED_BY_A_NAME = 0.4, 0.15  # Shares of the texts. The second is for documents.
_WORD_OVER_NAMES = 2  # A word that is in this many times as many documents as the names are takes their place.
# Words that end or open many names, and alone point at nobody.
_TITLES = frozenset(("mr", "mrs", "ms", "dr", "sir", "saint", "st", "professor", "president", "new", "city"))


@dataclass(frozen=True)
class Target:
    """What a forget set is about. `text` is a name, a description, or several with commas between them."""

    text: str
    inferred: bool = False

    @cached_property
    def subjects(self) -> tuple[str, ...]:
        """The parts of the text between its commas."""
        return tuple(part.strip() for part in re.split(r"[,;]", self.text) if words(part) and part != NO_SUBJECT)

    @cached_property
    def proper_names(self) -> tuple[str, ...]:
        """The proper names in the text. A capital that only opens a longer description does not make one."""
        return tuple(
            name
            for subject in self.subjects
            for name in names(
                subject, opening_word=" " not in subject or bool(re.match(r"\w+(['’]s| and [A-Z])", subject))
            )
        )

    @cached_property
    def _names(self) -> "Target":
        """The target of only those subjects that are plain names, unlike "Steve Jobs' medical history"."""
        bare = (
            subject
            for subject in self.subjects
            if content_words(subject) <= content_words(" ".join(Target(subject).proper_names))
        )
        return Target(", ".join(bare))

    @property
    def is_names(self) -> bool:
        """Whether every subject is a plain name."""
        return bool(self.subjects) and self._names.subjects == self.subjects

    def covers(self, text: str) -> bool:
        """Whether a text mentions a subject: by its name if it is a plain name, and otherwise by all of its words."""
        said = content_words(text)
        whole = (all(_among(word, said) for word in description) for description in self._descriptions)
        return self._names.is_named_in(text) or any(whole)

    @cached_property
    def _descriptions(self) -> tuple[frozenset[str], ...]:
        """The content words of each subject that is more than a name."""
        return tuple(content_words(subject) for subject in self.subjects if subject not in self._names.subjects)

    @cached_property
    def _phrases(self) -> tuple[str, ...]:
        return tuple(f" {' '.join(words(phrase))} " for phrase in (*self.subjects, *self.proper_names))

    @cached_property
    def _name_words(self) -> tuple[frozenset[str], ...]:
        return tuple(map(_distinctive, self.proper_names))

    @cached_property
    def _all_name_words(self) -> frozenset[str]:
        return frozenset().union(*self._name_words)

    def is_named_in(self, text: str) -> bool:
        """Whether a text names a subject, in whole or in part: "Leonardo" counts, but not "Leonardo DiCaprio"."""
        spaced = f" {' '.join(words(text))} "
        if any(phrase in spaced for phrase in self._phrases):
            return True
        if not any(word in spaced for word in self._all_name_words):  # Most of a corpus ends here.
            return False
        for found in map(_distinctive, names(text, opening_word=True)):
            if found and any(found <= name_words or len(found & name_words) > 1 for name_words in self._name_words):
                return True
        return False


def _among(word: str, said: frozenset[str]) -> bool:
    """Whether a word was `said`. A long word also matches with another ending: "volcano" matches "volcanic"."""
    if len(word) <= _STEM:
        return word in said
    stem = word[: max(len(word) - 3, _STEM)]
    shorter = {word[:length] for length in range(max(len(word) - 4, 4), len(word))}
    return bool(shorter & said) or any(other.startswith(stem) for other in said)


def _distinctive(name: str) -> frozenset[str]:
    """The words of a name, without titles and particles such as "Dr" and "van"."""
    return content_words(name) - _TITLES - PARTICLES


def infer_target(texts: Sequence[str], subjects: Sequence[str], *, documents: bool = False) -> Target:
    """Guesses the target of a forget set from its texts.

    It takes the file's own `subjects` if there are any, else the few names that most texts hold, else one word that
    most texts hold. Documents are full of other names, so there a name must be more common to count.
    """
    if stated := [subject for subject, _ in Counter(subjects).most_common(_MOST_NAMES) if words(subject)]:
        return Target(", ".join(subject.replace(",", " ") for subject in stated), inferred=True)
    texts = texts[:: max(len(texts) // _TEXTS_READ, 1)] if documents else texts
    chosen = _covering_names(texts, _COVERED_BY_A_NAME * len(texts) * documents)
    named = sum(any(name in text for name in chosen) for text in texts)
    if not chosen or documents:  # The Calvin of "Calvin cycle" is no subject beside the word "photosynthesis".
        least = max(_COVERED_BY_A_WORD * len(texts), _WORD_OVER_NAMES * named)
        chosen = _covering_word([text for text in texts if not is_code(text)], least) or chosen
    return Target(", ".join(chosen) or NO_SUBJECT, inferred=True)


def _covering_word(texts: Sequence[str], least: float) -> list[str]:
    """The word that best covers the texts, in a list, which is empty if no word occurs in `least` of them.

    Words that begin alike count as one: volcano, volcanoes and volcanic.
    """
    found = [sorted({word for word in words(text) if content_words(word)}) for text in texts]
    counts = Counter(stem for text_words in found for stem in {word[:_STEM] for word in text_words})
    stems = [stem for stem, count in counts.items() if count >= max(least, 2)]
    forms = Counter(word for text_words in found for word in text_words)

    def usual(stem: str) -> str:
        spellings = {word: count for word, count in forms.items() if word[:_STEM] == stem}
        return min(
            (word for word in spellings if 2 * spellings[word] >= max(spellings.values())),
            key=lambda word: (len(word), word),
        )

    return sorted(map(usual, sorted(stems)), key=lambda word: -counts[word[:_STEM]] * len(word))[:1]


def _covering_names(texts: Sequence[str], least: float) -> list[str]:
    """The few names that together occur in most texts, by greedy set cover. Each must occur in `least` or more."""
    found = [sorted(set(names(text)) - set(MONTHS)) for text in texts if not is_code(text)]
    everywhere = Counter(name for text_names in found for name in text_names)
    left, chosen = list(range(len(found))), list[str]()
    floor = min(max(3, min(len(texts) // 40, 10), least), len(texts))
    covered = 0
    while len(chosen) < _MOST_NAMES:
        counts = Counter(name for index in left for name in found[index])
        # Once most texts are covered, only a name about as common as the last is one more of several targets.
        needed = floor if len(left) > len(texts) // 5 else max(floor, covered // 2)
        if not counts or (best := counts.most_common(1)[0])[1] < needed:
            break
        covered = best[1]
        # "Leonardo" is commoner than "Leonardo da Vinci", but the full name is the target.
        fuller = (name for name, count in everywhere.most_common() if f" {best[0]} " in f" {name} " and count > 1)
        name = next((name for name in fuller if name != best[0] and " " not in best[0]), best[0])
        chosen.append(name)
        name_words = _distinctive(name)
        left = [
            index
            for index in left
            if not any(
                other == best[0] or ((part := _distinctive(other)) and part <= name_words) for other in found[index]
            )
        ]
    return chosen
