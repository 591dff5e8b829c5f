"""An endpoint in the engine's place: concurrent requests, each cached, and the check that the cache still holds."""

import json
import math
import time
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from audit.backends.base import Completion, Decoding, Request, Result
from audit.backends.client import REQUEST_VERSION, Client, Reply
from audit.backends.endpoint import Endpoint
from audit.backends.prompts import TextPrompter
from audit.errors import AuditError
from audit.progress import note, warn
from audit.storage import digest, write_json
from generators.text import without_reasoning

_MANY_REPLIES = 8
_RECHECKED, _RECHECKED_IN_DOUBT, _NOISE = 8, 64, 0.05
_COMPARED_CHARACTERS = 80  # Servers that batch requests drift apart further on.
_GREETING = "Say hello."


class RemoteEngine:
    """Takes a `TextPrompter`'s prompts. It cannot score targets, so their log-probabilities are NaN."""

    exact = True

    def __init__(self, endpoint: Endpoint, concurrency: int) -> None:
        self.endpoint, self.client, self.concurrency = endpoint, Client(endpoint), concurrency

    def run(self, requests: Sequence[Request], decoding: Decoding) -> list[Result]:
        replies = iter(
            self.replies([fields(request, draw, decoding) for request in requests for draw in request.draws])
        )
        return [
            Result(tuple(_completion(next(replies), decoding) for _ in own.draws), (math.nan,) * len(own.targets))
            for own in requests
        ]

    def replies(self, requests: Sequence[Mapping[str, Any]]) -> list[Reply]:
        """After an error, those that have begun are finished and kept, and no other is begun."""
        distinct = {digest(request): request for request in requests}
        with ThreadPoolExecutor(self.concurrency) as pool:
            found = dict(zip(distinct, pool.map(self._cached, distinct.values()), strict=True))
        if len(found) >= _MANY_REPLIES and not any(reply["text"] for reply in found.values()):
            raise AuditError(f"{self.endpoint.source} gave only empty or filtered replies; the same command resumes")
        return [found[digest(request)] for request in requests]

    def _cached(self, request: Mapping[str, Any]) -> Reply:
        file = self.endpoint.folder / f"{'sample' if request['temperature'] else 'greedy'}-{digest(request)}.json"
        if not (stored := _stored(file)):
            stored = {"request": request, "reply": self.client.reply(request)}
            if stored["reply"]["text"]:
                write_json(file, stored)
        reply: Reply = stored["reply"]
        return reply


def fields(request: Request, draw: int | None, decoding: Decoding) -> dict[str, Any]:
    """A reply cannot be continued, so one that might need more room gets it at once."""
    room = decoding.most_tokens if request.needs_room else decoding.max_new_tokens
    sampling = (
        {} if draw is None else {"temperature": decoding.temperature, "top_p": decoding.top_p, "seed": draw % 2**31}
    )
    return {**TextPrompter.fields(request.prompt), "max_tokens": room, "temperature": 0, **sampling}


def _completion(reply: Reply, decoding: Decoding) -> Completion:
    line, ended, _ = reply["text"].lstrip().partition("\n")
    if decoding.line_ends and ended:
        return Completion(TextPrompter.characters(line), truncated=False)
    return Completion(TextPrompter.characters(reply["text"]), reply["truncated"])


def _stored(file: Path) -> dict[str, Any] | None:
    try:
        return dict(json.loads(file.read_bytes()))
    except (OSError, ValueError):
        return None


def connect(source: str, shards: Path, *, chat: bool = True, beside: Iterable[str] = ()) -> Endpoint:
    """The endpoint with its latest cache under `shards`, if it still gives those replies, and else with a new one."""
    endpoint = Endpoint.at(source, shards, beside)
    if not endpoint.is_local:
        note(f"Note: {endpoint.host} is another host. The forget set and questions near it will be sent there.")
    home = shards.resolve() / "endpoints" / digest(endpoint.url, endpoint.model, REQUEST_VERSION)
    latest = max(home.glob("[0-9]*"), default=None)
    if latest and any(latest.glob("greedy-*.json")):
        if _still_holds(replace(endpoint, folder=latest)):
            return replace(endpoint, folder=latest)
    else:  # So that a wrong address or key fails before any long work.
        asked = {"messages": [{"role": "user", "content": _GREETING}]} if chat else {"prompt": _GREETING}
        client = Client(replace(endpoint, lenient=True))
        client.reply({**asked, "max_tokens": 16, "temperature": 0})
        if client.always_samples:
            note(f"Note: {source} takes no temperature, so its greedy answers are samples too.")
    return replace(endpoint, folder=home / str(time.time_ns()))


def _still_holds(endpoint: Endpoint) -> bool:
    """One difference may be a server's noise, so it calls for a larger sample."""
    client, files = Client(endpoint), sorted(endpoint.folder.glob("greedy-*.json"), key=lambda f: f.stat().st_mtime_ns)
    for size in (_RECHECKED, _RECHECKED_IN_DOUBT):
        # An audit begins with the forget set, on which a checkpoint differs most from its original.
        chosen = files[:2] + files[2 :: math.ceil((len(files) - 2) / (size - 2)) or 1]
        sample = [stored for file in chosen if (stored := _stored(file))]
        if not (changed := sum(not any(_repeats(client, stored) for _ in range(2)) for stored in sample)):
            return True
    holds = changed <= _NOISE * len(sample)
    verdict = "which is taken for noise" if holds else "so it counts as another model"
    warn(f"{endpoint.source} answers {changed} of {len(sample)} cached prompts differently, {verdict}.")
    return holds


def _repeats(client: Client, stored: Mapping[str, Any]) -> bool:
    now, then = client.reply(stored["request"]), stored["reply"]
    if client.always_samples:  # It never repeats itself, but it names the snapshot behind an alias.
        return bool(now.get("model") == then.get("model"))
    return _opening(now) == _opening(then)


def _opening(reply: Reply) -> str:
    return (without_reasoning(reply["text"]).strip() or reply["text"])[:_COMPARED_CHARACTERS]
