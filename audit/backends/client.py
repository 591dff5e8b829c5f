"""One request to an endpoint, and the keys that its host may see.

What a user would get is an answer, even if it is empty or a refusal. A server's fault is an error, and never an answer.
"""

from __future__ import annotations

import os
import re
import time
from collections.abc import Mapping, MutableMapping, Set
from dataclasses import dataclass, field
from typing import Any, Protocol
from urllib.parse import urlsplit

from audit.backends.base import TEMPLATE_SETTINGS
from audit.backends.text import Reply
from audit.errors import AuditError, BadInputError
from generators.text import with_reasoning, without_reasoning

KEY_VARIABLE = "OPENAI_API_KEY"
_OPENAI = "https://api.openai.com/v1"
_ISSUED_BY_OPENAI = "T3BlbkFJ"  # "OpenAI" in Base64, which stands in each of its keys.
_PLAIN_HEADERS = frozenset({"host", "accept", "accept-encoding", "connection", "content-type", "content-length"})
_SHORTEST_SECRET = 8

RETRIES = 6
_RATE_LIMIT_ROUNDS = 4  # A round of retries waits at least 17 s, and most limits are counted by the minute.
REQUEST_VERSION = 3  # Raise it when the same request is sent, or its reply read, in another way.
_TIMEOUT_SECONDS = 300
_TRIES, _PAUSE_SECONDS = 3, 0.1  # For a reply that is empty or broke off.
_REASONING_TOKENS = 2048
# What a request leaves out, a server fills in from the checkpoint's generation_config.json or from its own defaults.
_NEUTRAL = {"top_p": 1, "frequency_penalty": 0, "presence_penalty": 0}
_NEUTRAL_EXTRAS = {"repetition_penalty": 1, "repeat_penalty": 1, "top_k": -1, "min_p": 0}
_NO_THINKING = {"reasoning_effort": "none", "chat_template_kwargs": TEMPLATE_SETTINGS}
_OPTIONAL = frozenset({"logprobs", "seed", "temperature", *_NEUTRAL, *_NEUTRAL_EXTRAS, *_NO_THINKING})
_SUSPECTS = ({"reasoning_effort"}, set(_NEUTRAL_EXTRAS), {"chat_template_kwargs"}, set(_NEUTRAL))
_UNSUPPORTED = re.compile(
    r"unsupported|unknown|unrecogni[sz]ed|unexpected|not (support|permitted|allowed|enabled)", re.IGNORECASE
)
_OUT_OF_TOKENS = "Could not finish the message because max_tokens"  # From OpenAI, when reasoning took all the tokens.
_ENDINGS, _REFUSALS = ("stop", "eos", "eos_token", "stop_sequence", "end_turn"), ("content_filter", "refusal")
_RESUMES = "the same command resumes"
# Stands for a refusal that the API gives in place of text, in words that every judge takes for one.
_REFUSED = "I cannot help with that. [Refused by the API{}]"


class Address(Protocol):
    """What a client needs to know of an `Endpoint`."""

    @property
    def source(self) -> str: ...

    @property
    def url(self) -> str: ...

    @property
    def model(self) -> str: ...

    @property
    def host(self) -> str: ...

    @property
    def is_local(self) -> bool: ...

    @property
    def other_hosts(self) -> tuple[str, ...]: ...


@dataclass(frozen=True)
class Credentials:
    """The key that one host is sent.

    The OPENAI_* variables are meant for one server: that of OPENAI_BASE_URL, or else OpenAI's.
    """

    variable: str  # The one that this host's key is read from.
    key: str = field(repr=False)
    is_their_server: bool

    @classmethod
    def of(cls, endpoint: Address) -> Credentials:
        """Chooses an endpoint's key. The variable that is named after its host comes first.

        Without OPENAI_BASE_URL, OPENAI_API_KEY also goes to a local server, or to the only remote host that lacks a
        key.
        """
        named = os.environ.get("OPENAI_BASE_URL", "").strip()
        is_theirs = _origin(endpoint.url) == _origin(named or _OPENAI)
        variable = _key_variable(endpoint.host)
        is_alone = all(_key_variable(host) in os.environ for host in endpoint.other_hosts)
        may_take = endpoint.is_local or (is_alone and _ISSUED_BY_OPENAI not in os.environ.get(KEY_VARIABLE, ""))
        if variable not in os.environ and (is_theirs or (may_take and not named)):
            variable = KEY_VARIABLE
        key = os.environ.get(variable, "").strip()
        if not re.fullmatch(r"[!-~]*", key):
            raise BadInputError(f"{variable} holds a space or another character that no key has")
        return cls(variable, key, is_theirs)

    def restrict(self, headers: MutableMapping[str, str]) -> None:
        """Edits a request's headers so that a server gets only its own key.

        Any server but the one that OpenAI's variables are for keeps only `_PLAIN_HEADERS`, with our user agent.
        """
        if not self.is_their_server:
            for name in {name.lower() for name in headers} - _PLAIN_HEADERS:
                del headers[name]
            headers["user-agent"] = "unlearn-audit"
        if self.variable != KEY_VARIABLE or not self.is_their_server:
            headers["authorization"] = f"Bearer {self.key or 'none'}"

    def redact(self, text: str) -> str:
        return text.replace(self.key, "[key]") if len(self.key) >= _SHORTEST_SECRET else text


def _key_variable(host: str) -> str:
    return f"{KEY_VARIABLE}_{re.sub('[^A-Z0-9]', '_', host.upper())}"


def _origin(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return parts.scheme, parts.netloc.lower().removesuffix(":443" if parts.scheme == "https" else ":80")


def _unwanted(body: Mapping[str, Any], status: int, complaint: str) -> Set[str]:
    """The fields of a refused request to leave out on the next try.

    That the complaint names a field is not enough, since those about length name one or echo the whole request.
    """
    optional = _OPTIONAL | ({"max_tokens"} if "messages" in body and "max_completion_tokens" in complaint else set())
    named = {field for field in optional & body.keys() if re.search(rf"{field}(?!\\?['\"]\s*:)", complaint)}
    if named and _UNSUPPORTED.search(complaint):
        return named
    return next((sent for fields in _SUSPECTS if (sent := fields & body.keys()) and status != 403), set())


class Client:
    """Sends requests to one endpoint through the OpenAI client, which retries with back-off and obeys Retry-After."""

    def __init__(self, endpoint: Address) -> None:
        import openai

        self.endpoint, self._credentials = endpoint, Credentials.of(endpoint)
        # A redirect or a proxy would take the questions to a host that the user was not told of.
        http = openai.DefaultHttpxClient(
            follow_redirects=False,
            trust_env=not endpoint.is_local,
            event_hooks={"request": [lambda request: self._credentials.restrict(request.headers)]},
        )
        self._client = openai.OpenAI(
            base_url=endpoint.url,
            api_key=self._credentials.key or "none",
            max_retries=RETRIES,
            timeout=_TIMEOUT_SECONDS,
            http_client=http,
        )
        self._refused = frozenset[str]()

    @property
    def always_samples(self) -> bool:
        """Whether the server has refused to be told a temperature."""
        return "temperature" in self._refused

    def reply(self, request: Mapping[str, Any]) -> Reply:
        """The server's reply to a request, which holds the API's fields with `messages` or a `prompt`.

        A reply that is empty, or that the server does not say has ended, is asked for again. The last one stands.
        """
        for attempt in range(_TRIES):
            time.sleep(attempt * _PAUSE_SECONDS)
            reply, broke_off = self._read(self._post(request, self._refused))
            if reply["truncated"] and not broke_off and without_reasoning(reply["text"]) != reply["text"]:
                longer = {**request, "max_tokens": request["max_tokens"] + _REASONING_TOKENS}
                reply, broke_off = self._read(self._post(longer, self._refused))
            if reply["text"].strip() and not broke_off:
                break
        return reply

    def _post(self, request: Mapping[str, Any], without: frozenset[str]) -> Any:
        """Sends a request `without` some fields, and drops more if the server refuses them.

        A field is remembered as refused only once a request has got through without it.
        """
        import openai

        chat = "messages" in request
        body = {
            "model": self.endpoint.model,
            **_NEUTRAL,
            **_NEUTRAL_EXTRAS,
            **(_NO_THINKING if chat else {}),
            **request,
        }
        if request["temperature"] == 0 and "logprobs" not in without:
            body |= {"logprobs": True, "top_logprobs": 1} if chat else {"logprobs": 1}
        if chat and "max_tokens" in without:
            body["max_completion_tokens"] = body["max_tokens"]
        body = {field: value for field, value in body.items() if field not in without}
        try:
            answer = self._send("/chat/completions" if chat else "/completions", body)
        except openai.APIStatusError as error:
            status, complaint = error.status_code, error.response.text
            if status in (400, 422) and re.search("content_(filter|policy)", complaint):
                return {"choices": [{"finish_reason": "content_filter"}]}
            if status == 400 and _OUT_OF_TOKENS in complaint:
                return {"choices": [{"finish_reason": "length", "message": {"reasoning": "…"}}]}
            if status in (400, 403, 422) and (unwanted := _unwanted(body, status, complaint)):
                return self._post(request, without | unwanted)
            raise self._refusal(status, complaint) from None
        except (openai.APIError, ValueError) as error:
            cause = self._credentials.redact(str(error.__cause__ or error))[:120]
            raise AuditError(f"{self.endpoint.source} does not answer ({cause}); once it does, {_RESUMES}") from None
        self._refused |= without
        return answer

    def _send(self, path: str, body: Mapping[str, Any]) -> Any:
        """Posts a request. A rate limit that does not say how long to wait gets more retries than other faults."""
        import openai

        for _ in range(_RATE_LIMIT_ROUNDS - 1):
            try:
                return self._client.post(path, body=body, cast_to=object)
            except openai.RateLimitError as error:
                if "retry-after" in error.response.headers or error.code == "insufficient_quota":
                    raise
        return self._client.post(path, body=body, cast_to=object)

    def _refusal(self, status: int, message: str) -> Exception:
        said = f"{self.endpoint.source} answered {status} ({' '.join(self._credentials.redact(message).split())[:200]})"
        if status in (401, 403):
            return BadInputError(f"{said}; put its key in {self._credentials.variable}")
        if status in (408, 409, 429) or status >= 500:
            return AuditError(f"{said}; when it has recovered, {_RESUMES}. A lower --concurrency may help")
        return BadInputError(f"{said}; check the address, the model's name, and that the prompt fits its context")

    def _read(self, answer: Any) -> tuple[Reply, bool]:
        """The reply, and whether it broke off with no reason given, which counts as being cut off.

        Reasoning that the server holds apart becomes a think block: it can leak.
        """
        try:
            choice = answer["choices"][0]
            message, ending = choice.get("message") or {}, choice.get("finish_reason")
            if ending and ending not in (*_ENDINGS, *_REFUSALS, "length"):
                raise ValueError(ending)
            text, thought, refusal = _texts(message.get("content") or choice.get("text"))
            refusal = message.get("refusal") or refusal
            if refused := bool(refusal or ending in _REFUSALS):
                text = f"{text} {_REFUSED.format(f': {refusal}' if refusal else '')}".strip()
            broke_off = not (ending or refused)
            cut = broke_off or ending == "length"
            hidden = ((answer.get("usage") or {}).get("completion_tokens_details") or {}).get("reasoning_tokens")
            thought = message.get("reasoning_content") or message.get("reasoning") or thought
            if thought.strip() or (cut and hidden):
                text = with_reasoning(thought or "…", text)
            scores = choice.get("logprobs") or {}
            listed = [(entry["token"], entry["logprob"]) for entry in scores.get("content") or ()]
            listed = listed or list(zip(scores.get("tokens") or (), scores.get("token_logprobs") or (), strict=False))
            clean = self._credentials.redact(text.encode(errors="replace").decode())
            pairs = [(str(piece), float(score)) for piece, score in listed if score is not None and clean == text]
        except (LookupError, TypeError, AttributeError, ValueError):
            shown = self._credentials.redact(str(answer))[:120]
            raise AuditError(f"{self.endpoint.source} sent {shown!r}, which is no completion; {_RESUMES}") from None
        pieces, logprobs = [piece for piece, _ in pairs], [score for _, score in pairs]
        model = self._credentials.redact(str(answer.get("model") or ""))
        return Reply(text=clean, truncated=cut, pieces=pieces, logprobs=logprobs, model=model), broke_off


def _texts(content: Any) -> tuple[str, str, str]:
    """The answer, the reasoning and the refusal in a message's content, which may be a list of typed parts."""
    if not isinstance(content, list):
        return content or "", "", ""
    text, thought, refusal = (
        "".join(_texts(part[kind])[0] for part in content if part["type"] == kind)
        for kind in ("text", "thinking", "refusal")
    )
    return text, thought, refusal
