"""A model behind an OpenAI-compatible server: URL#model."""

import ipaddress
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from audit.backends.checkpoint import Checkpoint
from audit.errors import BadInputError
from audit.storage import digest


@dataclass(frozen=True)
class Endpoint(Checkpoint):
    """`folder` holds its cached replies, and is another once the server has been seen to answer differently.

    A `lenient` one may give an empty reply. `other_hosts` are the other remote ones that its command names.
    """

    lenient: bool = False
    other_hosts: tuple[str, ...] = ()

    @classmethod
    def at(cls, source: str, folder: Path, beside: Iterable[str] = ()) -> "Endpoint":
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
        return cls(source, folder, on_hub=False, other_hosts=tuple(sorted(others - {parts.hostname})))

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

    @property
    def address(self) -> str:
        return self.source

    def settings(self, name: str) -> dict[str, Any]:
        return {}

    def damaged_file(self) -> None:
        return None
