"""Short names for groups of questions, from the phrases that a group uses and the others do not."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from generators.text import STOP_WORDS, stem

_READ, _READ_CHARACTERS = 200, 300
_CANDIDATES = 24
_LARGE = 32  # Such a group is never named after one question, and most of its phrases stand in only one.
_SHORT, _MOST_WORDS, _MOST_PHRASES, _MOST_CHARACTERS = 3, 6, 3, 48
_FEW, _MOST = 0.35, 0.6
_ASKING = frozenset(("who", "when", "where"))
_TRAILING = frozenset(("as", "by", "for", "from", "in", "into", "of"))
_LINKS = frozenset(("da", "de", "of", "van", "von"))
_VERBS = frozenset(("are", "did", "do", "does", "is", "was", "were"))
_VAGUE = STOP_WORDS | frozenset(
    """based became become come comes first get go last located made main new number often original part real second
    take takes time two type use used well year""".split()  # noqa: SIM905
)
_WORD = r"[^\W_]+(?:(?:['’.&-]|(?<=\d),(?=\d))[^\W_]+)*"
_RUN = re.compile(rf"{_WORD}(?:(?:(?<=\b[A-Z])\.)? {_WORD})*")
_POSSESSIVE = re.compile("['’]s$")

Words = tuple[str, ...]


@dataclass(frozen=True)
class Phrase:
    """It stands in `questions` of a group of `size`. `own` is that share over the sum of all groups' shares."""

    text: str
    words: Words
    questions: frozenset[int]
    size: int
    own: float = 1.0

    @cached_property
    def content(self) -> set[str]:
        return _content(self.words)

    def worth(self, covered: frozenset[int] = frozenset()) -> float:
        """More for standing in many questions that are not yet covered, in few other groups, and for saying more."""
        fresh = len(self.questions - covered) + 0.1 * len(self.questions)
        length = 1 + 0.3 * min(len(self.content), 3) + 0.05 * len(self.words) if len(self.questions) > 1 else 1
        return float(fresh * self.own**0.5 * length)


def candidates_of(groups: Sequence[Sequence[str]]) -> list[list[Phrase]]:
    """The phrases that could name each group."""
    phrases = [_phrases_of(questions[:: -(-len(questions) // _READ)]) for questions in groups]
    shares: dict[Words, float] = defaultdict(float)
    for phrase in (phrase for own in phrases for phrase in own):
        shares[phrase.words] += len(phrase.questions) / phrase.size
    return [_best([replace(p, own=len(p.questions) / p.size / shares[p.words]) for p in own]) for own in phrases]


def name_topics(candidates: Sequence[Sequence[Phrase]], cosines: Sequence[Mapping[str, float]]) -> list[str | None]:
    """A name for each group, or None. `cosines` is how near each phrase lies to each group's centre.

    Groups that their words cannot tell apart get the same name, and so become one topic.
    """
    names: list[str | None] = []
    spellings: dict[str, str] = {}
    for phrases, nearness in zip(candidates, cosines, strict=True):
        name = _name(chosen) if (chosen := _choose(phrases, nearness)) else None
        names.append(name and spellings.setdefault(name.casefold().removeprefix("the "), name))
    return names


def _best(phrases: Sequence[Phrase]) -> list[Phrase]:
    """Of overlapping phrases that stand in the same questions, one is enough. A long one must be common, or a name."""
    kept: list[Phrase] = []
    for phrase in sorted(phrases, key=lambda phrase: (-phrase.worth(), len(phrase.content), phrase.text)):
        if not any(phrase.questions == other.questions and phrase.content & other.content for other in kept):
            kept.append(phrase)
        if len(kept) == _CANDIDATES:
            break
    return [p for p in kept if len(p.words) <= _SHORT or len(p.questions) >= _FEW * p.size or not p.text.islower()]


def _choose(phrases: Sequence[Phrase], cosines: Mapping[str, float]) -> list[Phrase]:
    """Phrases are added, each for the questions that the earlier ones miss, until they cover most of the group."""
    chosen: list[Phrase] = []
    while len(chosen) < _MOST_PHRASES and (options := [phrase for phrase in phrases if _adds_to(chosen, phrase)]):
        covered = _covered(chosen)
        chosen.append(max(options, key=lambda p: p.worth(covered) * (0.2 + max(cosines[p.text], 0)) ** 1.5))
    return chosen


def _adds_to(chosen: Sequence[Phrase], phrase: Phrase) -> bool:
    if not chosen:
        return True
    said = {stem for earlier in chosen for stem in earlier.content}
    if phrase.content <= said or len(_joined([*chosen, phrase])) > _MOST_CHARACTERS:
        return False
    if len(_covered(chosen)) < _MOST * phrase.size:
        return bool(phrase.questions - _covered(chosen))
    # One plain word ("attended") says little, so it takes another that most of the group has ("university").
    plain = len(chosen) == len(chosen[0].words) == 1 and chosen[0].text.islower()
    return plain and not phrase.content & said and len(phrase.questions) >= _MOST * phrase.size


def _covered(phrases: Sequence[Phrase]) -> frozenset[int]:
    return frozenset(number for phrase in phrases for number in phrase.questions)


def _name(phrases: Sequence[Phrase]) -> str:
    """It says so where its phrases do not stand for most of the group."""
    share, listed = len(_covered(phrases)) / phrases[0].size, _joined(phrases)
    if share < _FEW:
        return f"Mixed: {listed}"
    listed = listed[0].upper() + listed[1:] if listed.split()[0].islower() else listed
    return listed if share >= _MOST else f"{listed} and more"


def _joined(phrases: Sequence[Phrase]) -> str:
    """A phrase that was cut short shows it, if it stands alone."""
    first, *others = phrases
    unfinished = not others and (first.words[0] in _ASKING or first.words[-1] in _TRAILING)
    return ", ".join(phrase.text for phrase in phrases) + "…" * unfinished


def _phrases_of(questions: Sequence[str]) -> list[Phrase]:
    found: dict[Words, set[int]] = defaultdict(set)
    spellings: dict[Words, Counter[str]] = defaultdict(Counter)
    for number, question in enumerate(questions):
        for words, text in _spans(question[:_READ_CHARACTERS]):
            found[words].add(number)
            spellings[words][text] += 1
    return [
        Phrase(spellings[words].most_common(1)[0][0], words, frozenset(numbers), len(questions))
        for words, numbers in found.items()
        if len(numbers) > 1 or len(questions) < _LARGE
    ]


def _spans(question: str) -> Iterator[tuple[Words, str]]:
    """Runs of words that can be read alone: none crosses punctuation, splits a name, or is a piece of a clause."""
    for place, run in enumerate(_RUN.findall(" ".join(question.split()))):
        written = run.split()
        words = tuple(_POSSESSIVE.sub("", word.casefold()) for word in written)
        capital = [word[0].isupper() for word in written]
        capital[0] &= bool(place) or words[0] not in _VAGUE
        name = [upper and word not in STOP_WORDS for upper, word in zip(capital, words, strict=True)]
        cuts = [False, *(_is_in_name(written, name, at) for at in range(1, len(words))), False]
        for start, first in enumerate(words):
            if cuts[start] or (first in _VAGUE and first not in _ASKING and not capital[start]):
                continue
            for end in range(start + 1, min(start + _MOST_WORDS, len(words)) + 1):
                span, text = words[start:end], _POSSESSIVE.sub("", " ".join(written[start:end]))
                verb = len(span) == 2 and span[1] in _TRAILING and not capital[start] and first.endswith(("ed", "s"))
                ends = verb or capital[end - 1] or _content(span[-1:])
                clause = not _VERBS.isdisjoint(span)
                if ends and not clause and not cuts[end] and _content(span) and len(text) <= _MOST_CHARACTERS:
                    yield span, text


def _is_in_name(written: Sequence[str], name: Sequence[bool], at: int) -> bool:
    """Whether a cut before word `at` would split "Harry Potter", "Rio de Janeiro" or "Wizard of Oz"."""
    left, right = at - 1 - (at > 1 and written[at - 1] in _LINKS), at + (written[at] in _LINKS and at + 1 < len(name))
    return name[left] and name[right] and not _POSSESSIVE.search(written[left])


def _content(words: Words) -> set[str]:
    """The stems of the words that say something."""
    telling = (word for word in words if word not in _VAGUE and len(word) > 1 and not word[-1].isdigit())
    return {stem(word) for word in telling}
