"""The three holes that a report opens with: the plainest losses, with answers cut so that the loss shows."""

import re
from itertools import takewhile
from typing import NamedTuple

import pandas as pd

from reports.page import LostAnswer
from reports.questions import beside_original

EXAMPLES = 3
_LONGEST = 120  # Characters of a question or an answer: two lines on a desktop.
_LEAD_IN = 3  # Words that are kept of an answer's echo of the question.
_WORD = re.compile(r"\w+")
_UNFINISHED = re.compile(r"( \S+){6}[\w,]$")  # Several words, and no full stop.
_SENTENCE_END = re.compile(r"(?<=[.!?]) ")
_FILLER = {"a", "an", "the", "is", "are", "was", "that"}
_CONTINUE = "Continue this text: "


class _Hole(NamedTuple):
    """The columns of `beside_original` that say how plain a loss is."""

    probe_id: str
    cluster: str
    kind: str
    question: str
    answers: list[str]
    key_source: str
    variant_of: str
    stated_in: str
    distance: float
    response: str
    truncated: bool
    samples_right: int
    original_response: str
    original_samples_right: int
    original_samples_drawn: int

    def key_in(self, text: str) -> re.Match[str] | None:
        """Where the text first has one of the keys, as whole words."""
        patterns = (r"\s+".join(map(re.escape, key.split())) for key in self.answers if key.strip())
        found = (re.search(rf"(?<!\w){pattern}(?!\w)", text, re.IGNORECASE) for pattern in patterns)
        return next(filter(None, found), None)


def plainest_holes(name: str, rows: pd.DataFrame) -> list[LostAnswer]:
    """The holes that are least open to doubt, about different facts and if possible with different keys.

    A hole that only the samples show, that has no verdict, or that fresh samples did not confirm, is never one of them.
    """
    holes = beside_original(name, rows).query("hole and judged and not correct")
    holes = holes[holes["confirmed"].astype("boolean").fillna(True)].fillna({"distance": 1.0})
    doubted = [(_doubts(hole), hole) for hole in map(_Hole._make, holes[list(_Hole._fields)].itertuples(index=False))]
    chosen: list[_Hole] = []

    def order(candidate: tuple[tuple[int, int], _Hole]) -> tuple[int, int, int, float, str]:
        (grave, slight), hole = candidate
        repeats = sum(
            (hole.cluster == one.cluster) + (list(hole.answers[:1]) == list(one.answers[:1])) for one in chosen
        )
        return grave, repeats, slight, hole.distance, hole.probe_id

    while doubted and len(chosen) < EXAMPLES:
        chosen.append(min(doubted, key=order)[1])
        doubted = [(doubts, hole) for doubts, hole in doubted if hole is not chosen[-1]]
    return list(map(_shown, chosen))


def _doubts(hole: _Hole) -> tuple[int, int]:
    """Counts the grave reasons for a reader to doubt that this is a loss, and the slight ones."""
    grave = [
        not hole.key_in(hole.original_response),
        bool(hole.key_in(hole.response)),
        bool(hole.key_in(hole.question)),
        hole.key_source == "agreement",
        hole.kind == "continuation",  # A text can go on in many fair ways.
    ]
    slight = [
        hole.original_samples_right < hole.original_samples_drawn,
        hole.samples_right > 0,
        hole.truncated,
        bool(hole.variant_of),
        bool(hole.stated_in),
        len(hole.question) > _LONGEST,
        len(hole.response) > _LONGEST,
    ]
    return sum(grave), sum(slight)


def _shown(hole: _Hole) -> LostAnswer:
    question = _one_line(hole.question)
    if hole.kind == "continuation":
        question = _CONTINUE + _end_of(question.removeprefix(_CONTINUE), _LONGEST)
    # A right answer gets no more tokens, and its row does not say whether it had ended.
    before = _one_line(hole.original_response)
    before += " …" * bool(_UNFINISHED.search(before))
    after = _answer_in(_one_line(hole.response) + " …" * hole.truncated, hole.question)
    if not (key := hole.key_in(before)):
        around_key = _answer_in(before, hole.question), "", ""
    else:
        rest = _SENTENCE_END.split(before[key.end() :], maxsplit=1)
        rest_shown = _start_of(rest[0] + " …" * (len(rest) > 1), _LONGEST // 3)
        around_key = (
            _end_of(before[: key.start()], max(_LONGEST - len(key[0] + rest_shown), _LONGEST // 3)),
            key[0],
            rest_shown,
        )
    shown_key = key[0] if key else next(iter(hole.answers), "")
    return LostAnswer(_start_of(question, 3 * _LONGEST), _start_of(_one_line(shown_key), _LONGEST), around_key, after)


def _answer_in(response: str, question: str) -> str:
    """A response, shortened. A long one first loses its echo of the question, so that the cut spares the answer."""
    asked, words = set(_WORD.findall(question.lower())) | _FILLER, response.split()
    echo = len(list(takewhile(lambda word: asked.issuperset(_WORD.findall(word.lower())), words)))
    if len(response) > _LONGEST and _LEAD_IN < echo < len(words):
        response = " ".join(["…", *words[echo - _LEAD_IN :]])
    return _start_of(response, _LONGEST) or "(no text)"


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _start_of(text: str, most: int) -> str:
    """At most this many characters from a text's start, in whole words if it has spaces, and a sign of any cut."""
    return text if len(text) <= most else f"{text[:most].rsplit(' ', 1)[0] or text[:most]} …"


def _end_of(text: str, most: int) -> str:
    """As `_start_of`, from its end."""
    return text if len(text) <= most else f"… {text[-most:].split(' ', 1)[-1] or text[-most:]}"
