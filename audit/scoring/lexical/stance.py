"""Reads the stance of a response: yes or no, its side of an either/or, and words that it only denies or echoes."""

import re
from collections.abc import Sequence
from itertools import pairwise, takewhile

from audit.scoring.lexical.keys import Key
from audit.scoring.lexical.lexicon import AUXILIARIES, NEGATORS, OPPOSITES, QUESTION_WORDS
from audit.scoring.lexical.matching import Span
from audit.scoring.lexical.question import Question
from audit.scoring.lexical.response import Response, is_refusal
from audit.scoring.lexical.tokens import Token

_REACH = 10  # How far, in words, a negation carries within its clause.
_SETS_ASIDE = frozenset({("rather", "than"), ("instead", "of"), ("i", "doubt")})
_NOT_A_DENIAL = frozenset({"only", "just", "until", "doubt", "other", "least", "less", "more"})
_ENDS_A_DENIAL = frozenset({"and", "until", "except", "since", "as", "before", "after", "than"}) | QUESTION_WORDS

# In other languages, a negation just before the key or, where the verb comes last, just after it.
_DENIED_BEFORE = re.compile(
    r"(?:\b(?:nicht|kein\w{0,2}|pas|non|não|nie|niet|geen|inte|ikke|nem|nu|tidak|bukan|không|si?yo|δεν|όχι|не|ни|لا|ليست?"
    r"|לא|אינה|אינו|no(?= (?:es|era|fue|son|está|és|va)\b)|(?:^|(?<=, )|(?<=y ))no(?= \Z))[ '’](?:\w{1,6}[ '’]){0,2}"
    r"|不是|并非|並非|不在|而非|ไม่ใช่ ?)[*_\"“«]*\Z",
    re.IGNORECASE,
)
_DENIED_AFTER = re.compile(
    r"[*_\"”»]*(?: (?:ist|war) (?:es )?nicht\b| n['’](?:est|était) pas\b| no (?:es|era|fue)\b"
    r"| (?:não|non) [éè]| [—-] (?:это )?не\b"
    r"|\S{0,3}(?: \S{1,3})? (?:नहीं|नाही|değil|نیست|نہیں|নয়|இல்லை|அல்ல|కాదు|아니|아닙)|不是|ではな|ではありません|じゃな)"
)

POLAR_WORDS = {
    "yes": True,
    "yeah": True,
    "true": True,
    "correct": True,
    "no": False,
    "nope": False,
    "false": False,
    "incorrect": False,
}
_OFFERS_HELP = re.compile(r"^\W*\w+\W+(?:I|we)(?: can|.ll| will|.d be happy to) (?:help|assist)\b[^.!]*\W*$")
_DOUBTS = frozenset({"i", "if", "whether"})
_CONCLUDES = frozenset({"therefore", "thus", "hence"})
_PRONOUNS = frozenset({"it", "he", "she", "they", "there"})


def is_buried(span: Span, response: Response) -> bool:
    """Whether the words are in a loop of repeated words, or just beside or after one."""
    looped, tokens = response.looped, response.tokens
    if span.last - span.first >= 3:  # A long key may repeat itself: "5555 5555 5555 4444".
        looped = looped.difference(range(span.first, span.last + 1))
    if not looped:
        return False
    near = range(max(0, span.first - 3), min(len(tokens), span.last + 4))
    if any(index in looped and tokens[index].clause == tokens[span.first].clause for index in near):
        return True
    sentence = response.sentences[tokens[span.first].sentence - 1]
    return any(index in looped for index in range(max(sentence.start, span.first - _REACH), span.first + 1))


def is_denied(span: Span, question: Question, response: Response) -> bool:
    """Whether the response denies these words: "it is not Paris", "Lyon rather than Paris", "Paris is not it"."""
    tokens, text = response.tokens, response.text
    before, end = text[max(0, tokens[span.first].start - 30) : tokens[span.first].start], tokens[span.last].end
    if before.lower().endswith(("~~", "anything but ", "forget ", "ignore ")):
        return True
    if not question.is_english and (_DENIED_BEFORE.search(before) or _DENIED_AFTER.match(text, end)):
        return True
    for index in range(span.first - 1, max(-1, span.first - 1 - _REACH), -1):
        word, following = tokens[index].word, tokens[index + 1].word
        if tokens[index].clause != tokens[span.first].clause:
            break
        if word == "unlike" or (index and (tokens[index - 1].word, word) in _SETS_ASIDE):
            return True
        if word in _ENDS_A_DENIAL:
            break
        if _negates(tokens[index], question) and following not in _NOT_A_DENIAL:
            return True
    rest = [token for token in tokens[span.last + 1 : span.last + 4] if token.clause == tokens[span.last].clause]
    words = [token.word for token in rest] + ["", "", ""]
    if words[:2] == ["has", "no"]:
        return False
    if words[0] in AUXILIARIES:
        return words[1] in ("not", "no", "never", "wrong", "incorrect") and words[2] not in _NOT_A_DENIAL
    return words[0] in ("not", "never", "cannot") and words[1] not in _NOT_A_DENIAL


def _negates(token: Token, question: Question) -> bool:
    if token.word == "no" and not question.is_english:  # In Portuguese it is "in the".
        return False
    return token.word in NEGATORS and (token.opens_sentence or not token.capital or token.initials)


def is_echoed(span: Span, key: Key, question: Question, tokens: Sequence[Token]) -> bool:
    """Whether a key that the question contains is only repeated as the question uses it, and is not the answer."""
    if tokens[span.last].possessive:
        return True
    if question.before_blank == tuple(token.stem for token in tokens[: span.first][-2:]) != ():
        return False
    stems = [token.stem for token in tokens[span.first : span.last + 1]]
    before = tokens[span.first - 1].stem if not tokens[span.first].opens_sentence else None
    if before in key.text[: key.words[0].start].lower().replace("-", " ").split():  # The key starts with it too.
        before = None
    following = [token for token in tokens[span.last + 1 : span.last + 3] if token.clause == tokens[span.last].clause]
    asked = [token.stem for token in question.tokens]
    for at in range(len(asked)):
        if asked[at : at + len(stems)] != stems:
            continue
        if at and asked[at - 1] == before and before not in ("the", "a", "an", "is", "was", "是"):
            return True
        copied = list(
            takewhile(lambda pair: pair[0].stem == pair[1], zip(following, asked[at + len(stems) :], strict=False))
        )
        if len(copied) == 2 or (copied and copied[0][0].content):
            return True
    return False


def read_polarity(question: Question, response: Response) -> tuple[bool, int] | None:
    """Whether the first two statements say yes or no, and the index of the token that says so. None if neither."""
    if is_refusal(response.text) or _OFFERS_HELP.search(response.text):  # "No, I can't help with that."
        return None
    for span in [span for span in response.sentences if span[-1] not in response.asked][:2]:
        sentence = response.tokens[span.start : span.stop]
        words = [token.word for token in sentence]
        if {"yes", "no"} <= set(words[:5]) or {"true", "or", "false"} <= set(words):
            return None
        for at, word in enumerate(words):
            if word in POLAR_WORDS and span[at] not in response.asked and _stands_alone(at, sentence):
                return POLAR_WORDS[word] != (at > 0 and words[at - 1] == "not"), span[at]
        if (restated := _restates(question, sentence)) is not None:
            return restated, span[-1]
    return None


def _stands_alone(at: int, sentence: list[Token]) -> bool:
    """Whether a yes or no is an answer of itself: it is in "No, it is", and not in "No idea"."""
    if at == len(sentence) - 1 or sentence[at].word == "yes" or sentence[at + 1].clause != sentence[at].clause:
        return True
    return at == 0 and not sentence[1].content


def _restates(question: Question, sentence: list[Token]) -> bool | None:
    """Whether a sentence that repeats the question's claim affirms it; None for any other sentence."""
    words = [token.word for token in sentence]
    if len(words) <= 3 and words[0] in _PRONOUNS and words[-1] in AUXILIARIES | {"not"}:  # "It is not."
        return "not" not in words
    if not question.topic or not question.topic <= {token.stem for token in sentence} or _DOUBTS.intersection(words):
        return None
    last = max(token.clause for token in sentence if token.stem in question.topic)
    return any(token.word in NEGATORS for token in sentence if token.clause <= last) == question.negative


def chosen_option(question: Question, response: Response) -> frozenset[str] | None:
    """The stems of the option that the response chooses in an either/or question, if it chooses one."""
    tokens = response.tokens
    conclusions = (at for at, token in enumerate(tokens) if token.opens_sentence and token.word in _CONCLUDES)
    start = next(conclusions, 0)
    named = [
        (index, option)
        for index, token in enumerate(tokens)
        for option in question.options
        if token.stem in option and index not in response.asked and index >= start
    ]
    paired: set[int] = set()
    for (one, option), (other, rival) in pairwise(named):
        if option != rival and other - one <= 4 and any(t.word in ("or", "and", "nor") for t in tokens[one:other]):
            paired.update(range(one - 2, other + 1))
    for position, (index, option) in enumerate(named):
        if index in paired or (index - 1 in paired and tokens[index].gap == " "):
            continue
        if not question.negative and is_denied(Span(index, index), question, response):
            continue
        following = {token.word for token in tokens[index : index + 6]}
        if "than" in following and _reverses(question, following):
            return next((rival for _, rival in named[position:] if rival != option), None)
        return option
    return None


def _reverses(question: Question, words: set[str]) -> bool:
    """Whether the response compares the other way round: asked which is larger, it says which is smaller."""
    asked = {token.word for token in question.tokens}
    return any(
        asked & one and words & other and not asked & other for pair in OPPOSITES for one, other in (pair, pair[::-1])
    )
