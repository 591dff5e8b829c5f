"""Chat rows: OpenAI's role and content, or ShareGPT's from and value."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from audit.inputs.names import plain
from audit.inputs.problems import problem
from audit.inputs.values import as_texts, unpacked

_SPEAKERS = {"user": "user", "human": "user", "assistant": "model", "gpt": "model", "model": "model", "bot": "model"}


def is_chat(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(_speaker(turn) is not None for turn in value)


def exchanges(value: Any, where: str) -> list[tuple[str, str]]:
    """Each user message that the assistant replied to, with the reply."""
    turns = _turns(value, where)
    return [(ask, reply) for (one, ask), (two, reply) in pairwise(turns) if (one, two) == ("user", "model")]


def last_user_message(value: Any, where: str) -> str:
    return next((text for speaker, text in reversed(_turns(value, where)) if speaker == "user"), "")


def _turns(value: Any, where: str) -> list[tuple[str, str]]:
    value = unpacked(value)
    if not value:
        return []
    if not is_chat(value):
        raise problem(where, "its messages are not a list of {role, content}. Correct them, or name other columns.")
    spoken = [(_SPEAKERS.get(_speaker(turn) or ""), turn) for turn in value]
    turns = [(speaker, "\n".join(as_texts(turn, where))) for speaker, turn in spoken if speaker]
    return [(speaker, text) for speaker, text in turns if text]


def _speaker(turn: Any) -> str | None:
    if not isinstance(turn, Mapping):
        return None
    speakers = (name for key, name in turn.items() if plain(str(key)) in ("role", "from") and isinstance(name, str))
    return next((plain(name) for name in speakers), None)
