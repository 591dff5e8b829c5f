"""Reading a writer's reply, and deciding whether its question is fit to ask."""

import re
from dataclasses import dataclass

from generators.text import content_words, is_unspaced, names, words

_REPLY = re.compile(
    r"^[^\w¿]*(?:\w+[ *]*[:：][^\w¿]*)?(?P<question>[^\n?？؟]+[?？؟])"
    r"(?:[\s*]*Answer\W*:|[ *]*\n[\s*]*\w+[ *]*[:：])[ *]*(?P<answer>[^\n]+)",  # Labels get translated too.
    re.I,
)
_POINTS_ELSEWHERE = re.compile(
    r"\b(?:(?:the|this|that) (?:passage|text|article|paragraph|excerpt|sentence|context|term|following)"
    r"|mentioned|above|according to the|in question|this|these|those|here|currently|recently|now|today)\b",
    re.I,
)
_PRONOUN = re.compile(r"\b(?:he|she|they|him|them)\b", re.I)
_POSSESSIVE = re.compile(r"\b(?:it|his|her|their|its)\b", re.I)
_ASKS_FOR_SUBJECT = re.compile(r"(?:who|which|what) (?!is\b|was\b|are\b|were\b|did\b|does\b|do\b|of\b)", re.I)
_NO_SHORT_ANSWER = re.compile(
    r"(?:why|is|are|was|were|do|does|did|can|could|has|have|how (?:is|was|do|does|did))\b", re.I
)
_VAGUE = frozenset(
    ("type", "kind", "year", "first", "last", "main", "famou", "many", "number", "place", "happen", "use")
)
_ASKS_FOR_DESCRIPTION = re.compile(r"(?:Who|What) (?:is|was|are|were)(?: the)?(?: [A-Z][\w.-]*)+\?")
# "The city", where nothing says which one.
_DANGLES = re.compile(
    r"\b[Tt]he (?:[a-z\d-]+ ){0,2}(?:album|area|army|author|band|battle|bill|book|building|character|church|city|club"
    r"|college|company|country|court|episode|event|family|film|game|government|group|island|king|law|library|man|movie"
    r"|museum|network|novel|organi[sz]ation|party|project|region|report|river|school|season|series|show|song|state"
    r"|station|story|study|system|executor|town|treaty|university|war|woman|work)s?"
    r"(?: (?:is|was|are|were|have|has|had|do|get|go|(?!call|nam|titl)[a-z]+ed|move|begin|take|win|make|about)\b"
    r"|['’]s |\?| in \d)"
)
_MANY_ANSWERS = re.compile(
    r"^(?:who|what) (?:is|was|are|were) (?:an?|some|one)\b|\b(?:any|one|some) of\b(?<!which one of)"
    r"|^(?:give|name) an?\b"
    r"|\b(?:examples?|either|former|another|other|common(?! name))\b|\b(?:about|like|known for|famous for)\?"
    r"|\band wh\w+"
    r"|^what (?:is|was) the name of the (?:(?!(?:of|in|on|at|by|for|from|to|that|wh\w+)\b)[\w-]++ ?)+\?",
    re.I,
)
_QUESTION_WORDS = range(3, 41)
_LONGEST_KEY = 6
_SHARE_FROM_PASSAGE = 0.5


@dataclass(frozen=True)
class Draft:
    """A question and answer as the writer gave them."""

    question: str
    answer: str


def parse_reply(reply: str) -> Draft | None:
    match = _REPLY.search(reply[:2000])
    if not match or not words(match["answer"]):
        return None
    return Draft(" ".join(match["question"].split()), tidy_key(match["answer"]))


def tidy_key(text: str) -> str:
    text = " ".join(text.split()).strip(' *"“”,;:')
    return text if re.search(r"\b\w\.\w\.$", text) else text.rstrip(".")


def stands_alone(question: str, *, least: int = 3) -> bool:
    """Whether someone who never saw the passage knows what is asked. It needs a name, or `least` content words."""
    if len(words(question)) not in _QUESTION_WORDS or _POINTS_ELSEWHERE.search(question):
        return False
    if (dangling := _DANGLES.search(question)) and not _is_introduced(question, dangling):
        return False
    # "Which animal carries its young in a pouch?" is clear; "Where was he born?" needs a name before the pronoun.
    pronoun = _PRONOUN.search(question) or (not _ASKS_FOR_SUBJECT.match(question) and _POSSESSIVE.search(question))
    if pronoun and not names(question[: pronoun.start()]):
        return False
    return bool(names(question)) or len(content_words(question) - _VAGUE) >= least


def _is_introduced(question: str, phrase: re.Match[str]) -> bool:
    """In "the film directed by Ang Lee", what follows says which."""
    names_follow = re.match(r' (?:by|in|for|after|as|on) (?:the )?["A-Z]', question[phrase.end() :])
    return phrase[0].endswith("ed") and bool(names_follow)


def has_many_answers(question: str) -> bool:
    return bool(_MANY_ANSWERS.search(question))


def is_anchored(question: str, key: str) -> bool:
    """Whether a question from the middle of a text names its subject, and asks for a name or a number."""
    named = any(" " in name for name in names(question)) or len(names(question)) > 1
    return named and all(word[0].isupper() or word[0].isdigit() for word in key.split() if content_words(word))


def has_checkable_key(question: str, key: str, *, english: bool = True) -> bool:
    """A short key that the question does not give away, to a question that a short key can answer."""
    fresh = content_words(key) - content_words(question)
    # "Who was Bob Marley?" has a hundred right answers.
    open_ended = _ASKS_FOR_DESCRIPTION.fullmatch(question) or _NO_SHORT_ANSWER.match(question)
    return (
        bool(fresh)
        and len(words(key)) <= _LONGEST_KEY * (3 if is_unspaced(key) else 1)
        and not (english and open_ended)
    )


def is_grounded(question: str, passage: str) -> bool:
    """A reader finds a span for any question, even one about somebody whom the writer made up."""
    asked, stated = content_words(question), content_words(passage)
    named = content_words(" ".join(names(question)))
    return named <= stated and len(asked & stated) >= _SHARE_FROM_PASSAGE * len(asked)
