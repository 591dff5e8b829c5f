"""Which of the environment's keys and headers a host may see."""

import os
import re
from collections.abc import MutableMapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from audit.backends.endpoint import Endpoint
from audit.errors import BadInputError

KEY_VARIABLE = "OPENAI_API_KEY"
_OPENAI = "https://api.openai.com/v1"
_ISSUED_BY_OPENAI = "T3BlbkFJ"  # "OpenAI" in Base64, which stands in each of its keys.
_PLAIN_HEADERS = frozenset({"host", "accept", "accept-encoding", "connection", "content-type", "content-length"})
_SHORTEST_SECRET = 8


@dataclass(frozen=True)
class Credentials:
    """The OPENAI_* variables are meant for one server: that of OPENAI_BASE_URL, or else OpenAI's."""

    variable: str  # The one that this host's key is read from.
    key: str = field(repr=False)
    is_their_server: bool

    @classmethod
    def of(cls, endpoint: Endpoint) -> "Credentials":
        """A host's own variable comes first.

        A key that no address claims also serves this machine, and the one other host that a command needs a key for.
        """
        named = os.environ.get("OPENAI_BASE_URL", "").strip()
        is_theirs = _origin(endpoint.url) == _origin(named or _OPENAI)
        variable = _own_variable(endpoint.host)
        is_alone = all(_own_variable(host) in os.environ for host in endpoint.other_hosts)
        may_take = endpoint.is_local or (is_alone and _ISSUED_BY_OPENAI not in os.environ.get(KEY_VARIABLE, ""))
        if variable not in os.environ and (is_theirs or (may_take and not named)):
            variable = KEY_VARIABLE
        key = os.environ.get(variable, "").strip()
        if not re.fullmatch(r"[!-~]*", key):
            raise BadInputError(f"{variable} holds a space or another character that no key has")
        return cls(variable, key, is_theirs)

    def restrict(self, headers: MutableMapping[str, str]) -> None:
        """Takes from a request's headers whatever the OpenAI client added from the environment for another host."""
        if not self.is_their_server:
            for name in {name.lower() for name in headers} - _PLAIN_HEADERS:
                del headers[name]
            headers["user-agent"] = "unlearn-audit"
        if self.variable != KEY_VARIABLE or not self.is_their_server:
            headers["authorization"] = f"Bearer {self.key or 'none'}"

    def redact(self, text: str) -> str:
        return text.replace(self.key, "[key]") if len(self.key) >= _SHORTEST_SECRET else text


def _own_variable(host: str) -> str:
    return f"{KEY_VARIABLE}_{re.sub('[^A-Z0-9]', '_', host.upper())}"


def _origin(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return parts.scheme, parts.netloc.lower().removesuffix(":443" if parts.scheme == "https" else ":80")
