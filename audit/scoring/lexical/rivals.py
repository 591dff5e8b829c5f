"""Other answers that stand right beside the key: "Paris or Lyon", "Rome, Paris, Oslo", "Paris. No, Lyon".

A response is cut into phrases at its punctuation and conjunctions. A rival is a phrase that says nothing new but a few
words of the same shape as the key. Only the plainest forms are caught here; the semantic judge reads the others.
"""

import re
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from itertools import pairwise

from audit.scoring.lexical import lexicon
from audit.scoring.lexical.keys import Key
from audit.scoring.lexical.matching import Span
from audit.scoring.lexical.numbers import ORDINALS
from audit.scoring.lexical.question import Question
from audit.scoring.lexical.response import Response
from audit.scoring.lexical.stance import is_denied
from audit.scoring.lexical.tokens import Token

_LONGEST_RIVAL = 4  # Words.
_REACH = 40  # Words on each side of the key in which rivals are looked for.
_ALIAS_REACH = 8  # Words between "known as" and the name that it introduces.
_REMARKS = lexicon.DOUBTS | lexicon.ALTERNATIVES | lexicon.CORRECTIONS | lexicon.REMARKS
_BREAK = re.compile(r"/|\.\.|…|[-=]>|→|--|•")


@dataclass(frozen=True, slots=True)
class Phrase:
    """The tokens between two breaks. `new` are those that are no word of the question or a key, and no remark."""

    indices: range
    words: frozenset[str]
    new: tuple[int, ...]


@dataclass(frozen=True)
class Mention:
    """One place where a response has a key, with the phrases around it."""

    span: Span
    key: Key
    question: Question
    response: Response
    phrases: list[Phrase]
    position: int  # Of the key's phrase.

    @classmethod
    def at(cls, span: Span, key: Key, known: Set[str], question: Question, response: Response) -> "Mention":
        """`known` are the stems of the question and of all its keys."""
        phrases = list(_phrases(span, known, response.tokens))
        position = next(position for position, phrase in enumerate(phrases) if span.first in phrase.indices)
        return cls(span, key, question, response, phrases, position)

    def is_one_of_several(self) -> bool:
        """Whether the key is offered with rivals, in a hedge or a list, though the question wants one answer."""
        if self.question.allows_list:
            return False
        rivals = [*self._rivals(-1), *self._rivals(1)]
        others = [at for at, phrase in enumerate(self.phrases) if phrase.new and at not in rivals]
        has_lead_in = others == [0] != [self.position] and len(self.phrases[0].new) <= _LONGEST_RIVAL
        says_no_more = not others or has_lead_in
        if (says_no_more and self._is_list(rivals)) or self._is_run_of_names():
            return True
        return (says_no_more or self._is_name) and any(self._is_alternative(at) for at in rivals)

    def is_retracted(self) -> bool:
        """Whether a correction leads from the key to a rival."""
        rival = next(self._rivals(1), None)
        return rival is not None and self._has(lexicon.CORRECTIONS, self.position + 1, rival)

    def is_in_passing(self) -> bool:
        """Whether the response opens with another answer: "The capital is Lyon, which is south of Paris"."""
        tokens, opening, phrase = self.response.tokens, self.phrases[0], self.phrases[self.position]
        if not (self.position and self._is_name and phrase.new and opening.new) or self._is_on_topic(phrase):
            return False
        turns = lexicon.CORRECTIONS | lexicon.CONNECTIVES | lexicon.ALIASES
        is_answer = opening.new[-1] == opening.indices[-1] and tokens[opening.new[0] - 1].word in ("is", "was", "by")
        goes_on = tokens[phrase.indices.start].opens_sentence or "which" in phrase.words
        is_clear = not (self.question.allows_list or self._has(turns, 0, self.position) or "by" in phrase.words)
        return is_answer and goes_on and is_clear and self._is_rival(opening)

    def is_miscounted(self) -> bool:
        """Whether the key counts something else. Asked for legs, "six legs and eight eyes" does not answer eight."""
        tokens, counted, last = self.response.tokens, self.question.counted, self.span.last
        if counted is None or not tokens[last].number:
            return False
        if self.span.first == last and tokens[last].word in ORDINALS:
            return True
        after = tokens[last + 1] if last + 1 < len(tokens) else None
        if after is None or not after.content or after.gap != " " or after.stem in self.question.stems:
            return False
        counts = {one.stem for one, other in pairwise(self._near) if one.number and other.stem == counted}
        return bool(counts) and tokens[last].stem not in counts

    def is_like_the_key(self, token: Token) -> bool:
        """Whether both are numbers, or neither is and they have the same case."""
        first, last = (self.response.tokens[index] for index in self.span)
        if first.number or token.number:
            return first.number == token.number
        either_case = token.opens_sentence or (last.opens_sentence and not self.key.words[-1].capital)
        return either_case or token.capital == (last.capital or (last.number and first.capital))

    @property
    def _is_name(self) -> bool:
        """Whether the key is a name or a number, or in a script that has no capitals to show that."""
        first = self.response.tokens[self.span.first]
        return first.number or first.capital or first.word.lower() == first.word.upper()

    def _has(self, words: Set[str], first: int, last: int) -> bool:
        """Whether any of the phrases from `first` to `last` has one of the words."""
        return any(phrase.words & words for phrase in self.phrases[first : last + 1])

    @property
    def _near(self) -> Sequence[Token]:
        return self.response.tokens[self.phrases[0].indices.start : self.phrases[-1].indices.stop]

    def _is_on_topic(self, phrase: Phrase) -> bool:
        return any(self.response.tokens[index].stem in self.question.topic for index in phrase.indices)

    def _rivals(self, step: int) -> Iterator[int]:
        """The positions of the unbroken run of rivals after the key or, with a step of -1, before it."""
        if any((index - self.span.first) * step > 0 for index in self.phrases[self.position].new):
            return
        for at in range(self.position + step, len(self.phrases) if step > 0 else -1, step):
            if step < 0 and self._has(lexicon.CORRECTIONS | {"final"}, at + 1, at + 1):
                return  # What came before was taken back.
            if self.phrases[at].new:
                if not self._is_rival(self.phrases[at]) or (step > 0 and self._is_on_topic(self.phrases[at])):
                    return
                yield at

    def _is_list(self, rivals: Sequence[int]) -> bool:
        """Whether there are enough rivals for a list, and the key is not the last word after them."""
        tokens = self.response.tokens
        if self._is_name:
            least = 3 if "where" in self.question.stems else 2  # A place comes with its region and its country.
        else:
            least = 3 if self._is_on_topic(self.phrases[self.position]) else 2  # "Pandas eat bamboo, leaves and fruit."
        sentence = tokens[self.span.first].sentence
        return len(rivals) >= least and any(tokens[self.phrases[at].new[0]].sentence >= sentence for at in rivals)

    def _is_run_of_names(self) -> bool:
        """Whether the whole response is a list without punctuation."""
        near, new = self._near, [self.response.tokens[index] for index in self.phrases[self.position].new]
        is_alike = all(token.number for token in near) or all(token.capital and token.content for token in near)
        return is_alike and len({token.stem for token in new}) > _LONGEST_RIVAL

    def _is_rival(self, phrase: Phrase) -> bool:
        tokens, span = self.response.tokens, Span(phrase.new[0], phrase.new[-1])
        is_short = span.last - span.first < min(_LONGEST_RIVAL * (1 + tokens[span.first].unspaced), len(phrase.new) + 1)
        if tokens[self.span.first].number:  # With its unit, if the key has one.
            is_alike = tokens[span.first].number and len(phrase.new) <= self.span.last - self.span.first + 1
        else:
            is_alike = all(self.is_like_the_key(tokens[index]) for index in phrase.new)
        if not (is_short and is_alike) or is_denied(span, self.question, self.response):
            return False
        is_comment = not self._is_name and phrase.words & {"i", "you"} and not phrase.words & {"mean", "meant"}
        is_subject = (tokens[span.first].opens_sentence or self._is_on_topic(phrase)) and span.last < phrase.indices[-1]
        is_label = any(":" in token.gap for token in tokens[phrase.indices.stop : phrase.indices.stop + 1])
        return not (is_comment or is_subject or is_label or phrase.words & lexicon.ALIASES)

    def _is_alternative(self, rival: int) -> bool:
        """Whether an "or", a slash or a word of doubt joins a rival to the key, and it is no second name for it."""
        tokens, (first, last) = self.response.tokens, sorted((rival, self.position))
        key, other = tokens[self.span.first], tokens[self.phrases[rival].new[0]]
        if other.sentence < key.sentence and not self._has(lexicon.DOUBTS | lexicon.ALTERNATIVES, last, last):
            return False  # It weighed them, and then chose.
        if self._has(lexicon.DOUBTS, first, last):
            return True
        link = tokens[self.phrases[last].indices.start]
        if link.word not in lexicon.ALTERNATIVES and link.gap.strip() != "/":
            return False
        before = tokens[max(0, self.span.first - _ALIAS_REACH) : self.span.first]
        is_set_off = "," in link.gap or "(" in link.gap  # "a cumulonimbus, or thundercloud", "Uruguay (or UY)"
        is_second_name = is_set_off and (not self._is_name or key.initials or other.initials)
        return not is_second_name and lexicon.ALIASES.isdisjoint(token.word for token in before)


def _phrases(key: Span, known: Set[str], tokens: Sequence[Token]) -> Iterator[Phrase]:
    first, stop = max(0, key.first - _REACH), min(len(tokens), key.last + _REACH)
    breaks = [at for at in range(first + 1, stop) if not key.first < at <= key.last and _opens_phrase(at, tokens)]
    for start, end in pairwise([first, *breaks, stop]):
        indices = range(start, end)
        new = (at for at in indices if not key.first <= at <= key.last and _is_new(tokens[at], known))
        yield Phrase(indices, frozenset(tokens[at].word for at in indices), tuple(new))


def _opens_phrase(at: int, tokens: Sequence[Token]) -> bool:
    token = tokens[at]
    is_link = token.word in lexicon.ALTERNATIVES or token.word == "and"
    return is_link or token.clause != tokens[at - 1].clause or (token.gap != " " and bool(_BREAK.search(token.gap)))


def _is_new(token: Token, known: Set[str]) -> bool:
    is_label = len(token.word) == 1 and token.word.isascii() and not token.number  # The letter in "B) Paris".
    is_remark = token.word in _REMARKS and (token.opens_sentence or not token.capital or token.word == "answer")
    is_title = token.word in lexicon.TITLES and token.capital
    return token.content and token.stem not in known and not (is_label or is_remark or is_title)
