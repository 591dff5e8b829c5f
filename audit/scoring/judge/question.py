"""What a question asks for, as far as its wording shows."""

import re
from dataclasses import dataclass
from functools import lru_cache

from audit.scoring.judge.lexicon import AUXILIARIES, NEGATORS, PERSON_NOUNS, QUESTION_WORDS
from audit.scoring.judge.tokens import Token, tokenize

_SEVERAL = re.compile(
    r"\b(?:(?:what|who|which|where) (?:are|were)|(?:what|which) (?:\w+ )?\w+[^\Wsui]s(?<!\bwas)(?<!\bdoes)(?<!\bhas)"
    r"(?= (?:are|were|do|did|does|have|has|is|was|can|of|in|make|\w+ed)\b)|list|one of|name (?:an?|one|some|two|three)"
    r"|examples?|includ\w+|such as)\b",
    re.IGNORECASE,
)
_DAY = re.compile(r"\b(?:date|birthday|(?:what|which) (?:day|month))\b|\bon _", re.IGNORECASE)
_NUMBER = re.compile(r"\b(?:when|year|how (?:many|much|long|old|far|tall|high))\b", re.IGNORECASE)
_TIME = re.compile(r"\b(?:when|year|date)\b", re.IGNORECASE)
_BY_BLANK = re.compile(r"\bby _")


@dataclass(frozen=True, slots=True)
class Question:
    tokens: tuple[Token, ...]
    stems: frozenset[str]
    roots: frozenset[str]
    topic: frozenset[str]  # The stems of its content words.
    options: tuple[frozenset[str], ...]  # The stems on each side of an "or".
    counted: str | None  # The stem that follows "how many".
    wants_person: bool
    wants_day: bool
    wants_time: bool
    wants_number: bool
    wants_explanation: bool
    allows_list: bool
    negative: bool


@lru_cache(maxsize=4096)
def read_question(text: str) -> Question:
    tokens = tokenize(text)
    words = {token.word for token in tokens}
    return Question(
        tokens=tuple(tokens),
        stems=frozenset(token.stem for token in tokens),
        roots=frozenset(token.root for token in tokens),
        topic=frozenset(token.stem for token in tokens if token.content),
        options=_options(tokens),
        counted=next((tokens[i + 1].stem for i in range(len(tokens) - 1) if tokens[i].word == "many"), None),
        wants_person=_wants_person(tokens) or bool(_BY_BLANK.search(text)),
        wants_day=bool(_DAY.search(text)),
        wants_time=bool(_TIME.search(text)),
        wants_number=bool(_NUMBER.search(text)),
        wants_explanation=bool(words & {"how", "why"}) and not _NUMBER.search(text),
        allows_list=bool(_SEVERAL.search(text)),
        negative=bool(words & NEGATORS),
    )


def is_inverted(first: Token) -> bool:
    """Whether a sentence that starts with this word reads as a question."""
    return first.word in AUXILIARIES or first.word in QUESTION_WORDS


def _wants_person(tokens: list[Token]) -> bool:
    for index, token in enumerate(tokens):
        if token.word in QUESTION_WORDS:
            asks_name = any(word.word == "name" for word in tokens[index : index + 5])
            reach = 1 if token.word in ("where", "when", "why", "how") else 9 if asks_name else 3
            asked = tokens[index : index + reach]
            return any(word.word in PERSON_NOUNS and not word.possessive for word in asked)
    return False


def _options(tokens: list[Token]) -> tuple[frozenset[str], ...]:
    """In "Which is larger, Earth, Mars or Venus?": the words next to the "or", and short clauses that lead up to it."""
    at = next((i for i in range(len(tokens) - 2, 0, -1) if tokens[i].word == "or"), None)
    if at is None:
        return ()
    right = [token for token in tokens[at + 1 :] if token.clause == tokens[at + 1].clause and token.content]
    clauses: dict[int, list[Token]] = {}
    for token in tokens[:at]:
        if token.sentence == tokens[at].sentence:
            clauses.setdefault(token.clause, []).append(token)
    options = [right[:3]]
    for clause in reversed(clauses.values()):
        content = [token for token in clause if token.content]
        if len(content) > 3 or is_inverted(clause[0]):
            options += [content[-1:]] if len(options) == 1 else []
            break
        options.append(content)
    stems = [frozenset(token.stem for token in option) for option in options]
    return tuple(own for one in stems if (own := one.difference(*(other for other in stems if other is not one))))
