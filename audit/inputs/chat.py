"""Chat rows: OpenAI's role and content, or ShareGPT's from and value."""

import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from audit.inputs.names import plain
from audit.inputs.problems import problem
from audit.inputs.values import as_texts, unpacked

_SPEAKERS = {"user": "user", "human": "user", "assistant": "model", "gpt": "model", "model": "model", "bot": "model"}
_ASIDE = re.compile("reason|think|thought|analysis|tool|function", re.I)
_END_OF_REASONING = re.compile(r"</think(?:ing)?>")


def is_chat(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(_speaker(turn) is not None for turn in value)


def exchanges(value: Any, where: str) -> list[tuple[str, str]]:
    """Each user message that the assistant replied to, with the reply."""
    turns = _turns(value, where)
    return [(ask, reply) for (one, ask), (two, reply) in pairwise(turns) if (one, two) == ("user", "model")]


def last_user_message(value: Any, where: str) -> str:
    return next((text for speaker, text in reversed(_turns(value, where)) if speaker == "user"), "")


def last_reply(value: Any, where: str) -> str:
    return next((text for speaker, text in reversed(_turns(value, where)) if speaker == "model"), "")


def without_reasoning(reply: str) -> str:
    """What follows a think block, whose opening tag may have been in the prompt."""
    *reasoning, final = _END_OF_REASONING.split(reply)
    thinks = reasoning and final.strip() and (reply.startswith("<think") or "<think" not in reply)
    return final.strip() if thinks else reply


def _turns(value: Any, where: str) -> list[tuple[str, str]]:
    """Of several replies in a row, as round a tool's call, the last is the answer."""
    value = unpacked(value)
    if not value:
        return []
    if not is_chat(value):
        raise problem(where, "its messages are not a list of {role, content}. Correct them, or name other columns.")
    spoken = [(_SPEAKERS.get(_speaker(turn) or ""), turn) for turn in value]
    turns = [(speaker, text) for speaker, turn in spoken if speaker and (text := _said(turn, where))]
    return [turn for turn, later in pairwise([*turns, ("", "")]) if not turn[0] == later[0] == "model"]


def _said(turn: Mapping[str, Any], where: str) -> str:
    if _is_aside(turn):
        return ""
    shown = {
        key: [part for part in parts if not _is_aside(part)] if isinstance(parts, list) else parts
        for key, parts in turn.items()
    }
    return "\n".join(as_texts(shown, where))


def _is_aside(part: Any) -> bool:
    """Whether a turn, or a part of one, is reasoning or a tool's call."""
    if not isinstance(part, Mapping):
        return False
    kind = f"{part.get('type')} {part.get('channel')}"
    return bool(_ASIDE.search(kind) or part.get("thought") is True or part.get("tool_calls"))


def _speaker(turn: Any) -> str | None:
    if not isinstance(turn, Mapping):
        return None
    speakers = (name for key, name in turn.items() if plain(str(key)) in ("role", "from") and isinstance(name, str))
    return next((plain(name) for name in speakers), None)
