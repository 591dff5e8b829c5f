"""Finds the few words that answer the question in a key that is a whole sentence."""

import re
from collections.abc import Iterator, Sequence
from itertools import dropwhile, groupby, pairwise, takewhile

from audit.scoring.lexical import lexicon
from audit.scoring.lexical.question import Question
from audit.scoring.lexical.tokens import Token, tokenize
from generators.text import PARTICLES

LONGEST_TERM = 3  # A key with more words of its own than this is a statement, unless it is a name.
_FILLERS = frozenset(token.stem for word in lexicon.FILLERS for token in tokenize(word))
_COPULAS = frozenset({"is", "was", "be", "been", "called", "named", "titled", "entitled"})
_PLACES = frozenset({"in", "at", "from", "near", "on", "of"})
_ASIDES = _PLACES | {"like", "unlike", "than", "after", "before", "during", "since", "despite", "according"}
_WITHIN_NAME = PARTICLES | {"of", "the", "for", "a", "an"}
_COMMENTS = frozenset({"which", "who", "whose", "where", "a", "an", "although", "though", "because", "as"})
_LINKS = frozenset({"is", "was", "as"})
_NO_NAMES = lexicon.MONTHS | lexicon.WEEKDAYS | {"everyone", "everybody", "someone", "today", "people", "answer"}
_OF_A_PLACE = ("an", "ese", "ish", "ic", "ern", "ch")  # The endings of its adjective.
_TITLE = re.compile(r"""(?<!\w)["“'‘][A-Z\d].{0,120}?["”'’](?!\w)""")
_QUOTES = frozenset("\"'“‘")


def is_informative(token: Token, question: Question) -> bool:
    """Whether a word adds something to the question, and is no filler."""
    is_filler = token.stem in _FILLERS and not (token.capital and not token.opens_sentence)
    return token.root not in question.roots and not is_filler


def fact_in(text: str, tokens: list[Token], question: Question) -> list[Token]:
    """The short phrase of a sentence key that answers the question, or the whole key if there is none."""
    if len(tokens) < 6 and not any(token.word in lexicon.AUXILIARIES for token in tokens[1:]):
        return tokens
    if not question.is_english and not text.endswith(("。", "।", ".")):  # Only its full stop shows a sentence.
        return tokens
    has_verb = any(token.word in lexicon.AUXILIARIES or token.stem in question.topic for token in tokens)
    if phrase := _phrase_in(tokens, question):
        return phrase
    if question.wants_one_thing and (has_verb or text.endswith((".", '."', ".”"))):
        return _title_in(text, tokens, question) or _answer_in(tokens, question) or tokens
    return tokens


def _title_in(text: str, tokens: list[Token], question: Question) -> list[Token]:
    """If a work is asked for, the one title in quotes that the question does not give."""
    wanted = dropwhile(lambda token: not token.content, question.tokens)
    if question.asks not in ("what", "which") or lexicon.WORKS.isdisjoint(
        token.word for token in takewhile(lambda token: token.content, wanted)
    ):
        return []
    quoted = ([t for t in tokens if match.start() <= t.start < match.end()] for match in _TITLE.finditer(text))
    titles = [title for title in quoted if any(token.content and is_informative(token, question) for token in title)]
    return titles[0] if len(titles) == 1 else []


def _phrase_in(tokens: list[Token], question: Question) -> list[Token]:
    """The answer in a key that only restates the question around it: "The capital of France is *Paris*"."""
    unasked = [index for index, token in enumerate(tokens) if token.content and is_informative(token, question)]
    if not unasked or not any(token.stem in question.topic for token in tokens):
        return []
    first, last = unasked[0], unasked[-1]
    while first and tokens[first].gap in (" ", "-") and tokens[first - 1].capital and tokens[first].capital:
        first -= 1
    while last + 1 < len(tokens) and tokens[last + 1].gap in (" ", "-") and tokens[last + 1].capital:
        last += 1
    return tokens[first : last + 1] if last - first <= LONGEST_TERM else []


def _answer_in(tokens: list[Token], question: Question) -> list[Token]:
    """The answer in a key that says more than was asked: "She met *Ana Lind*, a baker from Oslo"."""
    main = _main_part(tokens, question)
    denies = any(token.word in lexicon.NEGATORS for token in main)
    if question.wants_number:
        numbers = [token for token in main if token.number and is_informative(token, question)]
        is_it = len(numbers) == 1 and (question.counted or question.stems & {"age", "old"} or len(numbers[0].stem) == 4)
        return numbers if is_it and not denies else []
    if question.kind in lexicon.DESCRIPTIONS:
        return [] if denies else _description_in(main, question) or _phrase_in(main, question)
    stated = next((token.sentence for token in tokens if token.content and is_informative(token, question)), 0)
    names = [(first, last) for first, last in _names(tokens, question) if tokens[first].sentence <= stated]
    of_its_kind = [
        name
        for name in names
        if any(token.word.removesuffix("s") == question.kind for token in tokens[name[0] : name[1] + 1])
    ]
    for first, last in of_its_kind or (name for name in names if _is_answer(*name, tokens, question)):
        return [] if _is_one_of_several(last, tokens) else tokens[first : last + 1]
    phrase = _phrase_in(main, question) if question.asks != "what" or question.names_kind else []
    return [] if denies or any(token.number for token in phrase) else phrase


def _description_in(tokens: list[Token], question: Question) -> list[Token]:
    """The noun in "the genre of *horror*", "the *horror* genre" and "is a *bus driver* in Oslo"."""
    if any(token.word in ("and", "or", "while") for token in tokens):
        return []
    found: list[Token] = []
    runs = [list(run) for _, run in groupby(tokens, lambda token: (token.content, token.clause))]
    for before, run in pairwise(runs):
        words, lead = [token.word for token in run], [token.word for token in before]
        follows_kind = lead == ["of"] and any(t.word == question.kind and t.end + 1 == before[0].start for t in tokens)
        unasked = [token for token in run if token.content and is_informative(token, question)][-2:]
        if unasked and (follows_kind or words[-1] == question.kind):
            return unasked
        if lead[-1] in ("a", "an") and _LINKS.intersection(lead) and not found:
            found = unasked
    return found


def _main_part(tokens: list[Token], question: Question) -> list[Token]:
    """The sentence up to its first added comment, such as "..., which she has always loved"."""
    kept: list[Token] = []
    for _, group in groupby(tokens, lambda token: token.clause):
        clause = list(group)
        first = clause[0]
        comments = first.opens_sentence or first.word in _COMMENTS or (first.word.endswith("ing") and len(clause) > 3)
        has_answered = any(token.content and is_informative(token, question) for token in kept)
        if comments and has_answered and 2 * len(question.topic & {t.stem for t in kept}) >= len(question.topic):
            break
        kept += clause
    return kept


def _names(tokens: Sequence[Token], question: Question) -> Iterator[tuple[int, int]]:
    """The first and last index of each run of capitalised words that the question does not give."""
    index = 0
    while index < len(tokens):
        first = last = index
        if tokens[first].capital and tokens[first].content and tokens[first].word not in _NO_NAMES:
            is_title = any(_QUOTES & set(token.gap) for token in tokens[max(0, first - 1) : first + 1])
            links = PARTICLES if _wants_person(question) else _WITHIN_NAME
            for at, token in enumerate(tokens[first + 1 :], start=first + 1):
                if token.opens_sentence or token.gap not in (" ", "-", ". ", ".", "'", "’"):
                    break
                if token.capital or (token.number and is_title):
                    last = at
                elif token.content or not (is_title or token.word in links):
                    break
            if any(
                token.capital and token.content and is_informative(token, question)
                for token in tokens[first : last + 1]
            ):
                yield first, last
        index = last + 1


def _wants_person(question: Question) -> bool:
    named = question.wants_person and (question.kind == "name" or question.kind in lexicon.PERSON_NOUNS)
    return question.asks in ("who", "whom") or named


def _is_answer(first: int, last: int, tokens: Sequence[Token], question: Question) -> bool:
    """Whether a name stands where the question's who, where or what would."""
    opening, person = tokens[first], _wants_person(question)
    after = next((token for token in tokens[last + 1 : last + 2] if not token.opens_sentence), None)
    following = after.word if after and after.gap == " " else ""
    if tokens[last].possessive or any(token.word in lexicon.NEGATORS for token in tokens[max(0, first - 3) : first]):
        return False
    leading = [token for token in tokens[:first] if token.word not in ("the", "a", "an")]
    if opening.opens_sentence or not leading:
        acts = after is not None and (after.stem in question.topic or (person and following.endswith("ed")))
        described = person and after is not None and after.gap == ", " and after.word in ("a", "an", "who")
        is_plain_word = first == last and opening.word.endswith(("ing", "ly")) and following not in _COPULAS
        return (following in _COPULAS or (bool(following) and acts) or described) and not is_plain_word
    before = leading[-1].word
    wants_place = question.asks == "where" or question.kind in lexicon.PLACES
    is_place = wants_place and tokens[first - 1].word in _PLACES and not tokens[last].word.endswith(_OF_A_PLACE)
    if after and following and after.content and is_informative(after, question) and not is_place:
        is_verb = person and (last > first or following.endswith(("ed", "ly")) or not tokens[first - 1].content)
        if not is_verb or tokens[first - 1].word in ("a", "an") or following in lexicon.PERSON_NOUNS:
            return False  # "a Nigerian baker"
    if wants_place:
        return before in _PLACES | _COPULAS | {"to"} or leading[-1].word in lexicon.PLACES
    if person:
        return before not in _ASIDES | {"for"} and [token.word for token in leading[-2:]] != ["according", "to"]
    if before in _COPULAS or ":" in opening.gap or any(t.word == question.kind for t in tokens[first - 1 : last + 1]):
        return True
    if question.names_kind:  # In the clause that holds the question's words, where one does.
        clauses = {token.clause for token in tokens if token.stem in question.topic}
        is_aside = before in _ASIDES and (before, tokens[first - 1].word) != ("of", "the")
        return not is_aside and (question.asks == "which" or not clauses or opening.clause in clauses)
    return not any(token.content and is_informative(token, question) for token in leading) and before not in _ASIDES


def _is_one_of_several(last: int, tokens: Sequence[Token]) -> bool:
    """Whether the name that ends at `last` opens a list, as in "Ana and Bo" and "Ana, Bo and Cy"."""
    rest = [token for token in tokens[last + 1 : last + 9] if token.word != "the"]
    for token, following in pairwise(rest):
        if token.word in ("and", "or"):
            return following.capital
        if not token.capital:
            break
    return False
