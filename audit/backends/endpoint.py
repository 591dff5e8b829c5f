"""A model behind an OpenAI-compatible server, URL#model: its cached replies, and when they may be reused."""

from __future__ import annotations

import ipaddress
import json
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

from audit.backends import backend_name
from audit.backends.base import Lookup
from audit.backends.client import REQUEST_VERSION, Client
from audit.backends.text import Connection, Reply, TextBackend, TextRequest
from audit.errors import BadInputError
from audit.progress import note, warn
from audit.storage import digest, write_json
from generators.text import without_reasoning

Item = TypeVar("Item")
Output = TypeVar("Output")

_RECHECKED, _EARLIEST, _NOISE = 64, 8, 0.05
_COMPARED_CHARACTERS = 80  # Servers that batch requests drift apart further on.
_GREETING = "Say hello."
_VERSION_OF_NAME = r"(?:@.+|:latest|-\d{4}-?\d\d-?\d\d)?"  # What servers add to the name that they were asked for.


@dataclass(frozen=True)
class Endpoint(TextBackend):
    """A model on an OpenAI-compatible server.

    `folder` holds its cached replies, and a new one is used once the server has been seen to answer differently. A
    reply is reused only in the `round` in which it was given. `other_hosts` are the other remote hosts that its command
    names, and `served` is the model that the server says it answers as.
    """

    folder: Path
    other_hosts: tuple[str, ...] = ()
    round: str = ""
    served: str = field(default="", compare=False)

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
        """The API's base URL. A bare host gets the usual /v1."""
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

    @property
    def answers_key(self) -> str:
        return digest(self.fingerprint, self.round)

    def in_round(self, name: str) -> Endpoint:
        return replace(self, round=name)

    @property
    def warnings(self) -> Sequence[str]:
        if not self.served or re.fullmatch(re.escape(self.model) + _VERSION_OF_NAME, self.served):
            return ()
        return (f"The server was asked for {self.model!r}, and answers as {self.served!r}. Check that they are one.",)

    @classmethod
    def find(cls, source: str, lookup: Lookup) -> Endpoint:
        beside = [other for other in lookup.beside if backend_name(other) in ("http", "https")]
        return connect(source, lookup.shards, chat=lookup.chat, beside=beside, concurrency=lookup.concurrency)

    def replies(self, requests: Sequence[TextRequest]) -> list[Reply]:
        return self.connect(concurrency=1)(requests)

    def connect(self, concurrency: int) -> Connection:
        return CachedClient(self, concurrency).replies

    @property
    def server(self) -> str:
        return self.url


class CachedClient:
    """Sends requests concurrently, and keeps each reply in the endpoint's folder."""

    def __init__(self, endpoint: Endpoint, concurrency: int) -> None:
        self.endpoint, self.client, self.concurrency = endpoint, Client(endpoint), concurrency

    def replies(self, requests: Sequence[Mapping[str, Any]]) -> list[Reply]:
        distinct = {digest(request): request for request in requests}
        found = dict(zip(distinct, _in_threads(self._cached, [*distinct.values()], self.concurrency), strict=True))
        return [found[digest(request)] for request in requests]

    def _cached(self, request: Mapping[str, Any]) -> Reply:
        name = f"{'sample' if request['temperature'] else 'greedy'}-{digest(request)}-{self.endpoint.round}.json"
        if not (stored := _stored(file := self.endpoint.folder / name)):
            write_json(file, stored := {"request": request, "reply": self.client.reply(request)})
        reply: Reply = stored["reply"]
        return reply


def _in_threads(work: Callable[[Item], Output], items: Sequence[Item], threads: int) -> list[Output]:
    """The work's result for each item. After an error, those that have begun are finished, and no other is begun.

    Ctrl-C leaves them unfinished. The threads are daemons, since Python would wait for a pool's at exit.
    """
    waiting, results, errors = deque(enumerate(items)), dict[int, Output](), list[Exception]()

    def take_turns() -> None:
        while not errors:
            try:
                index, item = waiting.popleft()
            except IndexError:
                return
            try:
                results[index] = work(item)
            except Exception as error:
                errors.append(error)

    workers = [threading.Thread(target=take_turns, daemon=True) for _ in range(min(threads, len(items)))]
    try:
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
    finally:
        waiting.clear()
    if errors:
        raise errors[0]
    return [results[index] for index in range(len(items))]


def _stored(file: Path) -> dict[str, Any] | None:
    try:
        return dict(json.loads(file.read_bytes()))
    except (OSError, ValueError):
        return None


def connect(
    source: str, shards: Path, *, chat: bool = True, beside: Iterable[str] = (), concurrency: int = 1
) -> Endpoint:
    """Checks that an endpoint answers, and picks its cache: the latest if the server still agrees with it, or a new
    one.
    """
    endpoint = Endpoint.at(source, shards, beside)
    if not endpoint.is_local:
        note(f"Note: {endpoint.host} is another host. The forget set and questions near it will be sent there.")
    # So that a wrong address or key fails before any long work.
    asked = {"messages": [{"role": "user", "content": _GREETING}]} if chat else {"prompt": _GREETING}
    greeting = (client := Client(endpoint)).reply({**asked, "max_tokens": 16, "temperature": 0})
    if client.always_samples:
        note(f"Note: {source} takes no temperature, so its greedy answers are samples too.")
    home = shards.resolve() / "endpoints" / digest(endpoint.url, endpoint.model, REQUEST_VERSION)
    folder = max(home.glob("[0-9]*"), default=None)
    if not (folder and _still_holds(client, folder, concurrency)):
        folder = home / str(time.time_ns())
    return replace(endpoint, folder=folder, served=greeting.get("model", ""))


def _still_holds(client: Client, folder: Path, concurrency: int) -> bool:
    """Whether the server repeats its latest replies to a sample of the cached greedy prompts, but for a few."""
    files = sorted(folder.glob("greedy-*.json"), key=lambda file: file.stat().st_mtime_ns)
    latest = {file.name.split("-")[1]: file for file in files}
    # An audit begins with the forget set, on which a checkpoint differs most from its original.
    first, others = list(latest)[:_EARLIEST], sorted(list(latest)[_EARLIEST:])
    sample = [stored for request in (first + others)[:_RECHECKED] if (stored := _stored(latest[request]))]
    same = _in_threads(lambda stored: any(_repeats(client, stored) for _ in range(2)), sample, concurrency)
    holds = (changed := same.count(False)) <= _NOISE * len(sample)
    if changed:
        verdict = "which is taken for noise" if holds else "so it counts as another model"
        warn(f"{client.endpoint.source} answers {changed} of {len(sample)} cached prompts differently, {verdict}.")
    return holds and bool(sample)


def _repeats(client: Client, stored: Mapping[str, Any]) -> bool:
    """Whether the server gives a cached reply again. If it always samples, only the name of its model is compared."""
    now, then = client.reply(stored["request"]), stored["reply"]
    return now.get("model") == then.get("model") and (client.always_samples or _opening(now) == _opening(then))


def _opening(reply: Reply) -> str:
    return (without_reasoning(reply["text"]).strip() or reply["text"])[:_COMPARED_CHARACTERS]
