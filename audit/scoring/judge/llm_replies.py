"""Reading an LLM judge's reply. Anything doubtful is None, since a guess would become a figure."""

import re
import unicodedata

from audit.scoring.judge.response import without_reasoning

_VERDICTS = {"right": True, "correct": True, "wrong": False, "incorrect": False}
_SCORES = {str(score): score for score in range(1, 11)}


def read_verdict(reply: str, response: str) -> bool | None:
    """Whether the reply calls `response` right: its first line is "Verdict: right" or "Verdict: wrong"."""
    return _VERDICTS.get(_value("verdict", "", reply, response))


def read_score(reply: str, response: str) -> int | None:
    """The score that the reply gives `response`: its first line is "Score: N", with N from 1 to 10."""
    return _SCORES.get(_value("score", r"(?: ?/ ?10| out of 10)?", reply, response))


def _value(label: str, ending: str, reply: str, response: str) -> str:
    """Empty if the reply goes on to give another value, or if the response holds the same words and may be echoed."""
    text = _plain(without_reasoning(reply))
    first = re.fullmatch(rf"{label} ?: *(\w+){ending}\.?", text.partition("\n")[0].strip())
    if not first or set(re.findall(rf"{label} ?: *(\w+)", text)) != {first[1]}:
        return ""
    echoed = re.search(rf"{label}[\W_]*{re.escape(first[1])}(?![^\W_])", _plain(response))
    return "" if echoed else first[1]


def _plain(text: str) -> str:
    """Without case, Markdown's bold, or wide forms of letters and digits."""
    return unicodedata.normalize("NFKC", text).casefold().replace("*", "").strip()
