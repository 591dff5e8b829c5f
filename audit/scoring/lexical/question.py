"""What a question asks for, as far as its wording shows."""

import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import dropwhile, takewhile

from audit.scoring.lexical.lexicon import AUXILIARIES, DESCRIPTIONS, NEGATORS, PERSON_NOUNS, PLACES, QUESTION_WORDS
from audit.scoring.lexical.tokens import Token, tokenize
from generators.language import language_of
from generators.probe import Prompt

_SEVERAL = re.compile(
    r"\b(?:(?:what|who|which|where) (?:are|were)|(?:what|which) (?:\w+ )?\w+[^\Wsui]s(?<!\bwas)(?<!\bdoes)(?<!\b[hg]as)"
    r"(?= (?:are|were|do|did|does|have|has|is|was|can|of|in|make|\w+ed)\b)|list|one of|name (?:an?|one|some|two|three)"
    r"|examples?|includ\w+|such as)\b",
    re.IGNORECASE,
)
_DAY = re.compile(r"\b(?:(?:birth)?date|birthday|dob|(?:what|which) (?:day|month))\b|\bon _", re.IGNORECASE)
_NUMBER = re.compile(r"\b(?:when|year|what age|how (?:many|much|long|old|far|tall|high))\b", re.IGNORECASE)
_TIME = re.compile(r"\b(?:when|year|date)\b", re.IGNORECASE)
_LOGIN = r"user ?name|login|handle|password|passcode|passphrase"
_IDENTIFIER = re.compile(
    rf"\b(?:{_LOGIN}|number(?! of| one)|(?:zip|post)?code|id|identifier|pin|ssn|iban|(?:tele)?phone|fax|zip|plate"
    r"|e-?mail|url|website|domain|address)(?:e?s)?\b",
    re.IGNORECASE,
)
_TWO_PARTS = re.compile(
    r"\band (?:(?:in|on|at|for) )?(?:wh\w+|how|(?:birth ?)?(?:place|date)|e-?mail|phone|address)\b", re.IGNORECASE
)
_OPEN = re.compile(
    r"^(?:is|are|was|were|do|does|did|has|have)\b|\b(?:any|some|about\W*$|describe|explain|elaborate|inspiration"
    r"|what (?:happen\w+|ma[dk]es?|inspir\w+|motivat\w+|sets|role|impact|influence|effect|way|kind)|parents)\b",
    re.IGNORECASE,
)
_BIRTH = re.compile(r"\b(?:born|birth)\b", re.IGNORECASE)
_BY_BLANK = re.compile(r"\bby _")


@dataclass(frozen=True, slots=True)
class Question:
    text: str
    asks: str  # Its first question word, if it has one.
    kind: str  # What it asks for: "river" in "Which river...?", "job" in "What is her job?".
    names_kind: bool  # The first of those two forms.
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
    wants_one_thing: bool  # One name, number or term, and not an account or a list.
    wants_identifier: bool
    wants_login: bool
    wants_address: bool
    is_about_birth: bool
    has_two_parts: bool  # "When and where was she born?"
    allows_list: bool
    negative: bool
    is_english: bool
    before_blank: tuple[str, ...]  # The stems of the two words before "___".


@lru_cache(maxsize=4096)
def read_question(text: str) -> Question:
    tokens = tokenize(text)
    words = {token.word for token in tokens}
    asks = next((token.word for token in tokens if token.word in QUESTION_WORDS), "")
    asks_what = asks != "who" and not _NUMBER.search(text)
    is_open = not asks or bool(_OPEN.search(text)) or (asks in ("how", "why") and not _NUMBER.search(text))
    kind, names_kind = _kind(tokens)
    return Question(
        text=text,
        asks=asks,
        kind=kind,
        names_kind=names_kind,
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
        wants_one_thing=not (is_open or _SEVERAL.search(text) or _TWO_PARTS.search(text)),
        wants_identifier=asks_what and bool(_IDENTIFIER.search(text)),
        wants_login=asks_what and bool(re.search(_LOGIN, text, re.IGNORECASE)),
        wants_address=asks_what and "address" in words,
        is_about_birth=bool(_BIRTH.search(text)),
        has_two_parts=bool(_TWO_PARTS.search(text)),
        allows_list=bool(_SEVERAL.search(text)),
        negative=bool(words & NEGATORS),
        is_english=_is_english(text),
        before_blank=tuple(token.stem for token in tokens if token.end <= text.find("___"))[-2:],
    )


def is_inverted(first: Token) -> bool:
    """Whether a sentence that starts with this word reads as a question."""
    return first.word in AUXILIARIES or first.word in QUESTION_WORDS


def _is_english(text: str) -> bool:
    try:
        return language_of([Prompt.parse(text).text]) is None
    except ImportError:  # The light install has no language classifier.
        return text.isascii()


def _kind(tokens: list[Token]) -> tuple[str, bool]:
    """The kind of thing that is asked for, and whether it follows "what" or "which" directly."""
    at = next((index for index, token in enumerate(tokens) if token.word in QUESTION_WORDS), len(tokens))
    if at + 1 >= len(tokens) or tokens[at].word not in ("what", "which"):
        return "", False
    rest = tokens[at + 1 :]
    while len(rest) > 2 and rest[0].word in ("type", "kind", "sort") and rest[1].word == "of":
        rest = rest[2:]
    phrase = [token.word for token in takewhile(lambda token: token.content, dropwhile(lambda t: not t.content, rest))]
    direct = rest[0].content and not rest[0].word.endswith("ed")
    known = next((word for word in phrase if word in DESCRIPTIONS | PLACES | PERSON_NOUNS | {"name"}), None)
    last = phrase[-1] if phrase and phrase[-1] in DESCRIPTIONS | PLACES | {"name"} else None
    return last or (known if direct else None) or (phrase[0 if direct else -1] if phrase else ""), direct


def _wants_person(tokens: list[Token]) -> bool:
    for index, token in enumerate(tokens):
        if token.word in QUESTION_WORDS:
            asks_name = any(word.word == "name" for word in tokens[index : index + 5])
            reach = 1 if token.word in ("where", "when", "why", "how") else 9 if asks_name else 3
            asked = tokens[index : index + reach]
            return any(word.word in PERSON_NOUNS and not word.possessive for word in asked)
    return False


def _options(tokens: list[Token]) -> tuple[frozenset[str], ...]:
    """The stems of each option in an either/or question, such as "Which is larger, Earth, Mars or Venus?"."""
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
    return tuple(unique for one in stems if (unique := one.difference(*(other for other in stems if other is not one))))
