"""Other answers in the same response, and whether they leave the key as the one that it settles on.

A response is cut into items at its punctuation and conjunctions. A rival is an item that says nothing new but one short
phrase shaped like the key: "or Lyon", "no, it is Lyon", "Lyon is the capital". Hedges, lists, retractions and keys in
passing all have one.
"""

import re
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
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
_REACH = 80  # Words on each side of the key in which rivals are looked for.
_ARTICLES = frozenset({"the", "a", "an"})
_RELATIVES = frozenset({"which", "who", "whose", "where", "while", "whereas", "near", "and"})
_COPULAS = frozenset({"is", "was", "be", "are", "were", "by", "has"})
_ASIDES = lexicon.ALTERNATIVES | lexicon.DOUBTS | lexicon.CORRECTIONS | lexicon.TURNS | lexicon.REMARKS
_FRAME = _ARTICLES | _ASIDES | lexicon.CONNECTIVES | {"and", "that", "i", "it", "with", "also", "if", "me"}
_BREAK = re.compile(r"/|\.\.|…|[-=]>|→|--|•")
_TAKEN_BACK = re.compile(
    r"\b(?:(?:that|this|which|it)(?: is| was)? (?:wrong|false|incorrect|untrue|a (?:myth|lie|mistake|misconception)"
    r"|not (?:\w+ )?(?:right|true|correct|it|so))|(?:i|you) (?:\w+ ){1,2}(?:wrong|mistaken)|(?:just|only) (?:kidding|joking)"
    r"|(?:scratch|strike|ignore|forget|disregard) that|take (?:that|it) back)$|^(?:wait |actually |but )*(?:no|nope)$"
)


@dataclass(frozen=True, slots=True)
class Item:
    """Words between two breaks. `new` are the indices of those that are not the question's, a key's or a remark."""

    at: range
    words: tuple[str, ...]
    new: tuple[int, ...]

    def has(self, words: Set[str]) -> bool:
        return not words.isdisjoint(self.words)


@dataclass(frozen=True)
class Context:
    """The items around one place where a response has the key. `accepted` are the stems of the keys and the question."""

    span: Span
    accepted: Set[str]
    question: Question
    response: Response
    items: list[Item]
    at: int  # The key's item.
    is_proper: bool  # The key itself is written with a capital.

    @classmethod
    def around(cls, span: Span, key: Key, accepted: Set[str], question: Question, response: Response) -> "Context":
        items = list(_items(span, accepted, response.tokens))
        at = next(at for at, item in enumerate(items) if span.first in item.at)
        return cls(span, accepted, question, response, items, at, any(word.capital for word in key.words))

    def is_one_candidate(self) -> bool:
        """As in "Paris or Lyon", "It may be Paris. It could be Lyon" and "Rome, Paris, Oslo"."""
        if self.question.allows_list:
            return False
        return self._is_hedged() or self._is_listed() or self._is_in_a_run_of_names()

    def is_retracted(self) -> bool:
        """As in "It is Paris. No, it is Lyon" and "Paris, but that is wrong"."""
        corrects, turns, at_once = False, False, True
        for item in self.items[self.at + 1 :]:
            corrects, turns = corrects or item.has(lexicon.CORRECTIONS), turns or item.has(lexicon.TURNS)
            if item.at.start in self.response.asked and item.new and not item.has(_HEDGES | lexicon.CORRECTIONS):
                return False  # It has gone on to another question.
            if (at_once or not item.new) and _TAKEN_BACK.search(" ".join(item.words)):
                return True
            if self._is_rival(item) and self._lead(item) in ("", *_COPULAS, self._lead_of_key):
                if (corrects and (at_once or self._is_name)) or (at_once and turns and self._is_put_alike(item)):
                    return True
                if self._answers(item) and not self.question.allows_list:
                    return True
            if item.new:
                corrects, turns, at_once = corrects and len(item.new) == 1 and not self._is_rival(item), False, False
        return False

    def is_in_passing(self) -> bool:
        """Another answer comes first, and stands: "Lyon is the capital. Trains from Paris take two hours"."""
        if self.question.allows_list or self._key_follows(lexicon.ALIASES) or self._key_follows({"by"}, 2):
            return False
        for at, item in enumerate(self.items[: self.at]):
            if self._is_rival(item) and item.at.start not in self.response.asked and self._is_first_answer(at):
                between = self.items[at + 1 : self.at + 1]
                return not any(other.has(lexicon.CORRECTIONS | lexicon.TURNS) for other in between)
        return False

    def is_miscounted(self) -> bool:
        """Asked how many legs, neither "six legs and eight eyes" nor "the eighth leg" answers eight."""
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

    @property
    def _first(self) -> Token:
        return self.response.tokens[self.span.first]

    @property
    def _is_name(self) -> bool:
        return self._first.number or self._first.capital or self._first.word.lower() == self._first.word.upper()

    @property
    def _wants_just_one(self) -> bool:
        """Several may have done a thing, and a thing may do several. But there is one capital, and one count."""
        words = [token.word for token in self.question.tokens]
        return self.question.counted is not None or words[1:3] in (["is", "the"], ["was", "the"])

    @property
    def _near(self) -> Sequence[Token]:
        return self.response.tokens[self.items[0].at.start : self.items[-1].at.stop]

    @property
    def _lead_of_key(self) -> str:
        return self._word_before(self.span.first, self.items[self.at])

    def _lead(self, item: Item) -> str:
        return self._word_before(item.new[0], item)

    def _word_before(self, index: int, item: Item) -> str:
        """The nearest in the item that is no article, conjunction or remark."""
        before = item.words[: index - item.at.start]
        return next((word for word in reversed(before) if word not in _FRAME), "")

    def _unit_after(self, index: int) -> str | None:
        return next((lexicon.UNITS.get(token.word) for token in self.response.tokens[index + 1 : index + 2]), None)

    def _key_follows(self, words: Set[str], reach: int = 5) -> bool:
        tokens = self.response.tokens[max(0, self.span.first - reach) : self.span.first]
        return any(token.word in words for token in tokens)

    def _is_like_the_key(self, token: Token) -> bool:
        key = self.response.tokens[self.span.first : self.span.last + 1]
        if key[0].number or token.number:
            return key[0].number == token.number
        either_case = token.opens_sentence or (key[-1].opens_sentence and not self.is_proper)
        return either_case or token.capital == key[-1].capital

    def _is_rival(self, item: Item) -> bool:
        if not item.new or item.new[-1] - item.new[0] >= _LONGEST_RIVAL + 4 * self._first.unspaced:
            return False
        phrase = [self.response.tokens[index] for index in item.new]
        if self._first.number:
            alike = phrase[0].number and len(phrase) <= self.span.last - self.span.first + 1
        else:
            alike = all(map(self._is_like_the_key, phrase)) and item.new[-1] - item.new[0] <= len(phrase)
        return alike and not item.has(lexicon.ALIASES) and not is_denied(Span(item.new[0], item.new[-1]), self.question, self.response)

    def _is_put_alike(self, item: Item) -> bool:
        """Tells "but it is Lyon" from "but it is large"."""
        last = self.response.tokens[item.new[-1]]
        return last.capital == self._first.capital and (self._is_name or self._lead(item) not in _COPULAS or item.has(_REALLY))

    def _answers(self, item: Item) -> bool:
        """Whether the item restates the question, or the key's own item, around its phrase."""
        tokens, topic = self.response.tokens, self.question.topic
        if not tokens[item.at.start].opens_sentence or not (tokens[item.new[0]].capital or self._first.number):
            return False
        frame = [tokens[index].stem for index in item.at if index not in item.new]
        around_key = [tokens[at].stem for at in self.items[self.at].at if not self.span.first <= at <= self.span.last]
        restates = bool(topic) and topic <= set(frame) and item.new[-1] == item.at[-1]
        return restates or "answer" in frame or (bool(frame) and frame == around_key)

    def _is_first_answer(self, at: int) -> bool:
        """Whether the rival at `at` is put as the answer, and the key is not."""
        tokens, item, topic = self.response.tokens, self.items[at], self.question.topic
        if not self.items[self.at].new or "where" in self.question.stems:
            return False
        if ":" in tokens[item.at.stop].gap or not (self._is_name or (len(item.new) == 1 and at == 0)):
            return False
        if tokens[item.at.stop - 1].sentence == self._first.sentence and not self.items[self.at].has(_RELATIVES):
            return False
        shared, with_key = (len(topic & {tokens[index].stem for index in it.at}) for it in (item, self.items[self.at]))
        is_subject = self._is_name and not self._lead(item) and item.new[-1] < item.at[-1]
        is_bare = at == 0 and len(item.new) == len(item.at) and "." in tokens[item.at.stop].gap
        is_put = self._lead(item) in _COPULAS | {self._lead_of_key} - {""} or (is_subject and shared > 0)
        return is_bare or (is_put and (shared > with_key or (at == 0 and not with_key)))

    def _neighbours(self, step: int) -> Iterator[tuple[Item, Item]]:
        """The unbroken run of rivals on one side of the key, each with the item whose first word links it to the run."""
        tokens, previous = self.response.tokens, self.items[self.at]
        if any((index - self.span.first) * step > 0 for index in previous.new) and not previous.has(lexicon.DOUBTS):
            return
        for item in self.items[self.at + 1 :] if step > 0 else reversed(self.items[: self.at]):
            if step < 0 and previous.has(lexicon.CORRECTIONS):
                return
            on_topic = any(tokens[index].stem in self.question.topic for index in item.at)
            if item.new or on_topic:
                if not self._is_rival(item) or self._lead(item) not in ("", *_COPULAS, self._lead_of_key):
                    return
                if on_topic and step > 0 and not item.has(_HEDGES):
                    return
                yield item, item if step > 0 else previous
            previous = item

    def _is_hedged(self) -> bool:
        tokens, item = self.response.tokens, self.items[self.at]
        for step in (-1, 1):
            for rival, link in self._neighbours(step):
                one, other = sorted((self.items.index(rival), self.at))
                if step < 0 and tokens[rival.at.start].sentence < self._first.sentence and not item.has(_HEDGES):
                    break  # It weighed them, and then chose.
                doubts = any(it.has(lexicon.DOUBTS) for it in self.items[one : other + 1])
                if (doubts and (self._is_name or self._says_nothing_else)) or self._is_offered(link, rival):
                    return True
        return self._follows_or(self.span.last + 1) or self._precedes_or()

    def _is_offered(self, link: Item, rival: Item) -> bool:
        """Whether an "or" or a slash joins two answers, and not two names of one: "a cumulonimbus, or thundercloud"."""
        tokens = self.response.tokens
        opening, first = tokens[link.at.start], tokens[rival.new[0]]
        if opening.word not in lexicon.ALTERNATIVES and opening.gap.strip() != "/":
            return False
        is_set_off = "," in opening.gap or "(" in opening.gap
        if self._key_follows(lexicon.ALIASES, 8):
            return False
        if first.number and self._unit_after(rival.new[0]) not in (self._unit_after(self.span.first), None):
            return False  # "5 km, or 3 miles"
        if is_set_off and (first.initials or self._first.initials):
            return False
        is_name = first.number or (self._first.capital and tokens[rival.new[-1]].capital)
        return is_name or (self._says_nothing_else and (not is_set_off or len(self._rivals) > 1))

    @cached_property
    def _rivals(self) -> list[Item]:
        return [rival for step in (-1, 1) for rival, _ in self._neighbours(step)]

    @property
    def _says_nothing_else(self) -> bool:
        return sum(bool(item.new) for item in self.items) <= len(self._rivals)

    def _follows_or(self, at: int) -> bool:
        """The key, "or" and another name or number, in a longer clause: "Paris or Lyon would be my guess"."""
        pair = self.response.tokens[at : at + 2]
        return len(pair) == 2 and pair[0].word == "or" and pair[0].gap == " " and self._is_another_name(pair[1])

    def _precedes_or(self) -> bool:
        pair = self.response.tokens[max(0, self.span.first - 2) : self.span.first]
        return len(pair) == 2 and pair[1].word == "or" and pair[1].gap == " " and self._is_another_name(pair[0])

    def _is_another_name(self, token: Token) -> bool:
        is_name = token.number or (token.capital and self._first.capital and not self._key_follows(lexicon.ALIASES, 8))
        return is_name and token.content and token.stem not in self.accepted and self._is_like_the_key(token)

    def _is_listed(self) -> bool:
        rivals = {tuple(item.words[index - item.at.start] for index in item.new) for item in self._rivals}
        if len(rivals) == 1 and self._wants_just_one and self._says_nothing_else:  # "Paris and Lyon"
            link = max(self._rivals[0], self.items[self.at], key=lambda item: item.at.start)
            return link.words[0] == "and" or (self._first.number and not self.response.tokens[link.at.start].opens_sentence and len(self._near) == 2)
        if len(rivals) < (3 if "where" in self.question.stems else 2):  # A place comes with its region and its country.
            return False
        leads = self._rivals[0].at.start > self.span.first and self._rivals[-1].has({"and"})
        if len(rivals) == 2 and leads and not (self._first.capital or self._first.number):
            return False  # The main one first: "bamboo, leaves and fruit".
        return self._says_nothing_else or (len(rivals) >= 4 and not self.items[self.at].new)

    def _is_in_a_run_of_names(self) -> bool:
        """A list without punctuation, which is all that the response holds."""
        near = self._near
        alike = all(token.number for token in near) or all(token.capital and token.content for token in near)
        return alike and len({token.stem for token in near if token.gap == " "} - self.accepted) >= 4


_REALLY = lexicon.TURNS - lexicon.CONNECTIVES
_HEDGES = lexicon.DOUBTS | lexicon.ALTERNATIVES


def _items(span: Span, accepted: Set[str], tokens: Sequence[Token]) -> Iterator[Item]:
    near = range(max(0, span.first - _REACH), min(len(tokens), span.last + _REACH))
    starts = [at for at in near if at == near.start or (not span.first < at <= span.last and _opens_item(at, tokens))]
    for start, stop in pairwise([*starts, near.stop]):
        at = range(start, stop)
        new = (index for index in at if not span.first <= index <= span.last and _is_new(index, accepted, tokens))
        yield Item(at, tuple(tokens[index].word for index in at), tuple(new))


def _opens_item(at: int, tokens: Sequence[Token]) -> bool:
    token = tokens[at]
    is_link = token.word in lexicon.ALTERNATIVES or token.word == "and"
    return is_link or token.clause != tokens[at - 1].clause or (token.gap != " " and bool(_BREAK.search(token.gap)))


def _is_new(at: int, accepted: Set[str], tokens: Sequence[Token]) -> bool:
    token = tokens[at]
    is_label = len(token.word) == 1 and token.word.isascii() and not token.number  # The letter in "B) Paris".
    is_remark = token.word in _ASIDES and (token.opens_sentence or not token.capital or token.word == "answer")
    is_label |= token.word in lexicon.TITLES and token.capital
    return token.content and token.stem not in accepted and not (is_label or is_remark)
