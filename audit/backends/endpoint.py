"""A model behind an OpenAI-compatible server, URL#model: its cached replies, and the check that they still hold."""

from __future__ import annotations

import ipaddress
import json
import math
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from audit.backends import backend_name
from audit.backends.base import Backend, Lookup
from audit.backends.client import REQUEST_VERSION, Client
from audit.backends.text import Reply, TextEngine
from audit.errors import AuditError, BadInputError
from audit.progress import note, warn
from audit.storage import digest, write_json
from generators.text import without_reasoning

if TYPE_CHECKING:
    from audit.backends.pool import ModelPool


_MANY_REPLIES = 8
_RECHECKED, _RECHECKED_IN_DOUBT, _NOISE = 8, 64, 0.05
_COMPARED_CHARACTERS = 80  # Servers that batch requests drift apart further on.
_GREETING = "Say hello."


@dataclass(frozen=True)
class Endpoint(Backend):
    """`folder` holds its cached replies, and is another once the server has been seen to answer differently.

    A `lenient` one may give an empty reply. `other_hosts` are the other remote ones that its command names.
    """

    folder: Path
    lenient: bool = False
    other_hosts: tuple[str, ...] = ()

    @classmethod
    def at(cls, source: str, folder: Path, beside: Iterable[str] = ()) -> Endpoint:
        try:
            parts = urlsplit(source)
            usable = bool(parts.hostname and parts.fragment and parts.port != 0)
        except ValueError:
            usable = False
        # Neither message repeats the address, which may hold a key.
        if re.search("[@?]", source.partition("#")[0]):
            raise BadInputError(
                "an endpoint's address is stored, so it may hold no login or query; set OPENAI_API_KEY_<HOST>"
            )
        if not usable:
            raise BadInputError("an endpoint is written URL#model, such as http://localhost:8000/v1#my-model")
        others = {other.host for other in (cls.at(one, folder) for one in beside) if not other.is_local}
        return cls(source, folder, other_hosts=tuple(sorted(others - {parts.hostname})))

    @property
    def url(self) -> str:
        """A bare host gets the usual /v1."""
        url = re.sub(r"(/chat)?/completions$", "", self.source.partition("#")[0].rstrip("/"))
        return url if urlsplit(url).path else f"{url}/v1"

    @property
    def model(self) -> str:
        return self.source.partition("#")[2]

    @property
    def host(self) -> str:
        return urlsplit(self.source).hostname or ""

    @property
    def is_local(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.url, self.model, self.folder.name)

    @classmethod
    def find(cls, source: str, lookup: Lookup) -> Endpoint:
        beside = [other for other in lookup.beside if backend_name(other) in ("http", "https")]
        return connect(source, lookup.shards, chat=lookup.chat, beside=beside)

    def load(self, model_pool: ModelPool) -> TextEngine:
        return TextEngine(model_pool.connection(self, lambda: CachedClient(self, model_pool.concurrency)).replies)

    def leniently(self) -> Endpoint:
        return replace(self, lenient=True)

    @property
    def server(self) -> str:
        return self.url


class CachedClient:
    """Sends requests concurrently, and keeps each reply in the endpoint's folder."""

    def __init__(self, endpoint: Endpoint, concurrency: int) -> None:
        self.endpoint, self.client, self.concurrency = endpoint, Client(endpoint), concurrency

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
