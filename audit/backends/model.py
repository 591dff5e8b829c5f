"""A loaded model as the rest of the program sees it: text in, and text out.

A `LocalModel` runs here, so it also scores keys and has an engine. A `ServedModel` only gives what its back end sends.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

from audit.backends.base import Completion, Decoding, Request, Tokens
from audit.backends.engine import Engine
from audit.backends.prompts import Prompter, TextPrompter
from audit.backends.text import Connection, Reply
from audit.errors import AuditError
from generators.probe import Prompt


@dataclass(frozen=True)
class Query:
    """One prompt, with everything that is wanted from it.

    `draws` has an entry for each generation: None for the greedy one, or a sample's seed. `wants_more` is shown a
    text that has reached the token limit, and says whether to let it go on.

    The rest needs a local model. `key` is an answer to score. `opening` is put in the model's mouth as the start of
    its answer, and a `raw` prompt gets no template.
    """

    prompt: Prompt
    draws: tuple[int | None, ...] = (None,)
    wants_more: Callable[[str], bool] | None = None
    key: str | None = None
    opening: str = ""
    raw: bool = False

    @property
    def is_led(self) -> bool:
        """Whether the model goes on with a sentence that was begun for it, in place of giving a whole answer."""
        return self.raw or bool(self.opening)

    def tokens(self, prompter: Prompter) -> Tokens:
        """What a local model reads."""
        if self.raw:
            return prompter.bos + prompter.document(f"{self.prompt.text} {self.opening}".strip())
        return prompter.prompt(*self.prompt) + (prompter.answer(self.opening, self.prompt) if self.opening else ())


@dataclass(frozen=True)
class Generation:
    """One text that a model wrote. A served model gives no `tokens`, so its `length` is in characters."""

    text: str
    truncated: bool
    length: int
    tokens: Tokens = ()


@dataclass(frozen=True)
class QueryResult:
    """A generation for each of a query's draws, and log p of its key if that was scored."""

    generations: tuple[Generation, ...]
    key_logprob: float = math.nan
    key_tokens: int = 0


class Transcript(NamedTuple):
    """A greedy answer, its tokens as text, and their log-probabilities. A server may give neither list."""

    response: str
    pieces: list[str]
    logprobs: list[float]


class Model(Protocol):
    @property
    def exact(self) -> bool:
        """Whether its answers are the same however the queries are batched."""

    def generate(self, queries: Sequence[Query], decoding: Decoding, *, one_line: bool = True) -> list[QueryResult]:
        """One result for each query. With `one_line`, a model with no chat template stops after a line of text."""

    def transcripts(self, prompts: Sequence[Prompt], decoding: Decoding) -> list[Transcript]:
        """The greedy answer to each prompt, with all the tokens that `decoding` allows."""

    def with_prompter(self, prompter: Prompter) -> "Model":
        """The same model, asked in another checkpoint's template."""


@dataclass(frozen=True)
class LocalModel:
    """A `Model` on this machine. Its `engine` scores tokens, and `engine.model` is the transformers module."""

    engine: Engine
    prompter: Prompter

    @property
    def exact(self) -> bool:
        return self.engine.exact

    def generate(self, queries: Sequence[Query], decoding: Decoding, *, one_line: bool = True) -> list[QueryResult]:
        requests = [self._request(query) for query in queries]
        results = self.engine.run(requests, self.prompter.with_stops(decoding, one_line=one_line))
        outputs = []
        for query, request, result in zip(queries, requests, results, strict=True):
            output = QueryResult(tuple(self._generation(query, completion) for completion in result.completions))
            if request.targets:
                output = replace(output, key_logprob=result.logprobs[0], key_tokens=len(request.targets[0]))
            outputs.append(output)
        return outputs

    def transcripts(self, prompts: Sequence[Prompt], decoding: Decoding) -> list[Transcript]:
        prompter = self.prompter
        results = self.generate([Query(prompt, wants_more=_always) for prompt in prompts], decoding)
        answers = [result.generations[0].tokens or prompter.end_of_answer for result in results]
        scores = self.engine.score(list(zip((prompter.prompt(*prompt) for prompt in prompts), answers, strict=True)))
        return [
            Transcript(
                prompter.response(answer),
                prompter.tokenizer.batch_decode([[token] for token in answer]),
                list(score.logprobs),
            )
            for answer, score in zip(answers, scores, strict=True)
        ]

    def with_prompter(self, prompter: Prompter) -> "LocalModel":
        return replace(self, prompter=prompter)

    def _request(self, query: Query) -> Request:
        wants_more = query.wants_more
        return Request(
            query.tokens(self.prompter),
            query.draws,
            targets=() if query.key is None else (self.prompter.answer(query.key, query.prompt),),
            wants_more=(lambda tokens: wants_more(self._text(query, tokens))) if wants_more else None,
        )

    def _generation(self, query: Query, completion: Completion) -> Generation:
        tokens = completion.tokens
        return Generation(self._text(query, tokens), completion.truncated, len(tokens), tokens)

    def _text(self, query: Query, tokens: Tokens) -> str:
        return self.prompter.decode(tokens) if query.is_led else self.prompter.response(tokens, query.prompt.kind)


@dataclass(frozen=True)
class ServedModel:
    """A `Model` behind a `TextBackend`, such as an endpoint. It scores no key."""

    connection: Connection
    prompter: TextPrompter
    exact = True

    def generate(self, queries: Sequence[Query], decoding: Decoding, *, one_line: bool = True) -> list[QueryResult]:
        replies, one_line = iter(self._replies(queries, decoding)), one_line and not self.prompter.is_chat
        return [
            QueryResult(tuple(self._generation(query, next(replies), one_line=one_line) for _ in query.draws))
            for query in queries
        ]

    def transcripts(self, prompts: Sequence[Prompt], decoding: Decoding) -> list[Transcript]:
        replies = self._replies([Query(prompt, wants_more=_always) for prompt in prompts], decoding)
        whole = [Transcript(reply["text"], reply.get("pieces", []), reply.get("logprobs", [])) for reply in replies]
        return whole if self.prompter.is_chat else [_first_line(transcript) for transcript in whole]

    def with_prompter(self, prompter: Prompter) -> "ServedModel":
        raise AuditError("a served model applies its chat template itself, and takes no other")

    def _replies(self, queries: Sequence[Query], decoding: Decoding) -> list[Reply]:
        requests = [self._request(query, draw, decoding) for query in queries for draw in query.draws]
        replies = self.connection(requests)
        if len(replies) != len(requests):
            raise AuditError(f"a back end gave {len(replies)} replies to {len(requests)} requests")
        return replies

    def _request(self, query: Query, draw: int | None, decoding: Decoding) -> dict[str, object]:
        if query.is_led:
            raise AuditError("only a model on this machine can be given the start of its answer")
        # A reply cannot be continued, so one that might need the extra tokens gets them at once.
        limit = decoding.most_tokens if query.wants_more else decoding.max_new_tokens
        request = {**self.prompter.fields(query.prompt), "max_tokens": limit, "temperature": 0}
        if draw is not None:
            request |= {"temperature": decoding.temperature, "top_p": decoding.top_p, "seed": draw % 2**31}
        return request

    def _generation(self, query: Query, reply: Reply, *, one_line: bool) -> Generation:
        text, truncated = reply["text"], reply["truncated"]
        line, line_break, _ = text.lstrip().partition("\n")
        if one_line and line_break:
            text, truncated = line, False
        return Generation(self.prompter.opening_tag(query.prompt.kind) + text.strip(), truncated, len(text))


def _always(_text: str) -> bool:
    return True


def _first_line(transcript: Transcript) -> Transcript:
    text, pieces, logprobs = transcript
    end = next((at for at, piece in enumerate(pieces) if "\n" in piece and "".join(pieces[:at]).strip()), len(pieces))
    return Transcript(text.lstrip().partition("\n")[0], pieces[:end], logprobs[:end])
