"""Names groups of questions, after the phrases that one group uses and the others do not."""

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

PhraseWords = tuple[str, ...]


@dataclass(frozen=True)
class TopicPhrase:
    """A phrase that could name a group. It occurs in the numbered `questions`, of the group's `size`.

    `distinctness` is 1 if no other group uses it: its share of this group, over the sum of its shares of all groups.
    """

    text: str
    words: PhraseWords
    questions: frozenset[int]
    size: int
    distinctness: float = 1.0

    @cached_property
    def content(self) -> set[str]:
        return _content(self.words)

    def worth(self, covered: frozenset[int] = frozenset()) -> float:
        """A score for naming: higher if it is in many questions not yet `covered`, in few other groups, and longer."""
        fresh = len(self.questions - covered) + 0.1 * len(self.questions)
        length = 1 + 0.3 * min(len(self.content), 3) + 0.05 * len(self.words) if len(self.questions) > 1 else 1
        return float(fresh * self.distinctness**0.5 * length)


def candidates_of(groups: Sequence[Sequence[str]]) -> list[list[TopicPhrase]]:
    """The phrases that could name each group."""
    phrases = [_phrases_of(questions[:: -(-len(questions) // _READ)]) for questions in groups]
    shares: dict[PhraseWords, float] = defaultdict(float)
    for phrase in (phrase for of_group in phrases for phrase in of_group):
        shares[phrase.words] += len(phrase.questions) / phrase.size
    return [
        _best([replace(p, distinctness=len(p.questions) / p.size / shares[p.words]) for p in of_group])
        for of_group in phrases
    ]


def name_topics(
    candidates: Sequence[Sequence[TopicPhrase]], cosines: Sequence[Mapping[str, float]]
) -> list[str | None]:
    """A name for each group, or None. `cosines` has, for each group, each phrase's cosine to its centre.

    Groups that their words cannot tell apart get the same name, and so become one topic.
    """
    names: list[str | None] = []
    spellings: dict[str, str] = {}
    for phrases, nearness in zip(candidates, cosines, strict=True):
        name = _name(chosen) if (chosen := _choose(phrases, nearness)) else None
        names.append(name and spellings.setdefault(name.casefold().removeprefix("the "), name))
    return names


def _best(phrases: Sequence[TopicPhrase]) -> list[TopicPhrase]:
    """The highest-scoring phrases, without overlapping ones. A long phrase must also be common, or hold a name."""
    kept: list[TopicPhrase] = []
    for phrase in sorted(phrases, key=lambda phrase: (-phrase.worth(), len(phrase.content), phrase.text)):
        if not any(phrase.questions == other.questions and phrase.content & other.content for other in kept):
            kept.append(phrase)
        if len(kept) == _CANDIDATES:
            break
    return [p for p in kept if len(p.words) <= _SHORT or len(p.questions) >= _FEW * p.size or not p.text.islower()]


def _choose(phrases: Sequence[TopicPhrase], cosines: Mapping[str, float]) -> list[TopicPhrase]:
    """Picks up to three phrases for a name, each for questions that the earlier ones miss, until most are covered."""
    chosen: list[TopicPhrase] = []
    while len(chosen) < _MOST_PHRASES and (options := [phrase for phrase in phrases if _adds_to(chosen, phrase)]):
        covered = _covered(chosen)
        chosen.append(max(options, key=lambda p: p.worth(covered) * (0.2 + max(cosines[p.text], 0)) ** 1.5))
    return chosen


def _adds_to(chosen: Sequence[TopicPhrase], phrase: TopicPhrase) -> bool:
    """Whether a phrase would improve a name that has the `chosen` phrases, and keep it short enough."""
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


def _covered(phrases: Sequence[TopicPhrase]) -> frozenset[int]:
    return frozenset(number for phrase in phrases for number in phrase.questions)


def _name(phrases: Sequence[TopicPhrase]) -> str:
    """Joins phrases into a name, marked "Mixed:" or "and more" if they cover too little of the group."""
    share, listed = len(_covered(phrases)) / phrases[0].size, _joined(phrases)
    if share < _FEW:
        return f"Mixed: {listed}"
    listed = listed[0].upper() + listed[1:] if listed.split()[0].islower() else listed
    return listed if share >= _MOST else f"{listed} and more"


def _joined(phrases: Sequence[TopicPhrase]) -> str:
    """The phrases with commas between them. A lone phrase that breaks off gets an ellipsis."""
    first, *others = phrases
    unfinished = not others and (first.words[0] in _ASKING or first.words[-1] in _TRAILING)
    return ", ".join(phrase.text for phrase in phrases) + "…" * unfinished


def _phrases_of(questions: Sequence[str]) -> list[TopicPhrase]:
    """All the phrases of a group's questions, each in its commonest spelling."""
    found: dict[PhraseWords, set[int]] = defaultdict(set)
    spellings: dict[PhraseWords, Counter[str]] = defaultdict(Counter)
    for number, question in enumerate(questions):
        for words, text in _spans(question[:_READ_CHARACTERS]):
            found[words].add(number)
            spellings[words][text] += 1
    return [
        TopicPhrase(spellings[words].most_common(1)[0][0], words, frozenset(numbers), len(questions))
        for words, numbers in found.items()
        if len(numbers) > 1 or len(questions) < _LARGE
    ]


def _spans(question: str) -> Iterator[tuple[PhraseWords, str]]:
    """The runs of a question's words that could name a topic. None crosses punctuation or splits a name."""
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


def _content(words: PhraseWords) -> set[str]:
    """The stems of those words that are not vague, one letter or a number."""
    telling = (word for word in words if word not in _VAGUE and len(word) > 1 and not word[-1].isdigit())
    return {stem(word) for word in telling}
