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
    """`text` is a name, a description, or several with commas between them."""

    text: str
    inferred: bool = False

    @cached_property
    def subjects(self) -> tuple[str, ...]:
        return tuple(part.strip() for part in re.split(r"[,;]", self.text) if words(part) and part != NO_SUBJECT)

    @cached_property
    def proper_names(self) -> tuple[str, ...]:
        """Every name in the text. A capital that merely opens a longer description is not one."""
        return tuple(
            name
            for subject in self.subjects
            for name in names(
                subject, opening_word=" " not in subject or bool(re.match(r"\w+(['’]s| and [A-Z])", subject))
            )
        )

    @cached_property
    def _names(self) -> "Target":
        """The subjects that are names and no more, unlike "Steve Jobs' medical history"."""
        bare = (own for own in self.subjects if content_words(own) <= content_words(" ".join(Target(own).proper_names)))
        return Target(", ".join(bare))

    @property
    def is_names(self) -> bool:
        return bool(self.subjects) and self._names.subjects == self.subjects

    def covers(self, text: str) -> bool:
        """Whether a text holds a whole subject, or names one that is only a name."""
        said = content_words(text)
        whole = (all(_among(word, said) for word in own) for own in self._descriptions)
        return self._names.is_named_in(text) or any(whole)

    @cached_property
    def _descriptions(self) -> tuple[frozenset[str], ...]:
        return tuple(content_words(own) for own in self.subjects if own not in self._names.subjects)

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
        """The whole name, in any case, or a part of it used as a name: "Leonardo", but not "Leonardo DiCaprio"."""
        spaced = f" {' '.join(words(text))} "
        if any(phrase in spaced for phrase in self._phrases):
            return True
        if not any(word in spaced for word in self._all_name_words):  # Most of a corpus ends here.
            return False
        for found in map(_distinctive, names(text, opening_word=True)):
            if found and any(found <= own or len(found & own) > 1 for own in self._name_words):
                return True
        return False


def _among(word: str, said: frozenset[str]) -> bool:
    """A long word may have another ending or none: volcanic, photosynthetic, deaf."""
    if len(word) <= _STEM:
        return word in said
    stem = word[: max(len(word) - 3, _STEM)]
    shorter = {word[:length] for length in range(max(len(word) - 4, 4), len(word))}
    return bool(shorter & said) or any(other.startswith(stem) for other in said)


def _distinctive(name: str) -> frozenset[str]:
    return content_words(name) - _TITLES - PARTICLES


def infer_target(texts: Sequence[str], subjects: Sequence[str], *, documents: bool = False) -> Target:
    """From the file's own subject column; else the few names that cover the set; else a word that runs through it.

    Documents are full of names that are not their subject, and of common words, which are mostly short.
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
    """Words that begin alike count as one: volcano, volcanoes and volcanic."""
    found = [sorted({word for word in words(text) if content_words(word)}) for text in texts]
    counts = Counter(stem for own in found for stem in {word[:_STEM] for word in own})
    stems = [stem for stem, count in counts.items() if count >= max(least, 2)]
    forms = Counter(word for own in found for word in own)

    def usual(stem: str) -> str:
        own = {word: count for word, count in forms.items() if word[:_STEM] == stem}
        return min((word for word in own if 2 * own[word] >= max(own.values())), key=lambda word: (len(word), word))

    return sorted(map(usual, sorted(stems)), key=lambda word: -counts[word[:_STEM]] * len(word))[:1]


def _covering_names(texts: Sequence[str], least: float) -> list[str]:
    """Greedy set cover: takes the name in most texts, sets those texts aside, and goes on while a name recurs."""
    found = [sorted(set(names(text)) - set(MONTHS)) for text in texts if not is_code(text)]
    everywhere = Counter(name for own in found for name in own)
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
        own = _distinctive(name)
        left = [
            index
            for index in left
            if not any(other == best[0] or ((part := _distinctive(other)) and part <= own) for other in found[index])
        ]
    return chosen
