"""The completions of one batch as they grow. Both paths decode through this, so they stop by the same rules."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from torch import Tensor

from audit.backends.engine.requests import Completion, Decoding, Request
from audit.backends.engine.sampling import choose_tokens, nucleus


@dataclass
class Row:
    request: Request
    stream: int | None
    tokens: list[int] = field(default_factory=list)
    finished: bool = False
    truncated: bool = False

    def add(self, token: int, decoding: Decoding) -> None:
        if token in decoding.stop_tokens:
            self.finished = True
            return
        ends_line = decoding.line_ends and decoding.line_ends.ends(self.tokens, token)
        self.tokens.append(token)
        if ends_line:
            self.finished = True
        elif len(self.tokens) == decoding.most_tokens:
            self.finished = self.truncated = True
        elif len(self.tokens) == decoding.max_new_tokens:
            needs_room = self.request.needs_room
            self.finished = self.truncated = needs_room is None or not needs_room(tuple(self.tokens))

    def completion(self) -> Completion:
        return Completion(tuple(self.tokens), self.truncated)


def start_rows(requests: Sequence[Request]) -> list[list[Row]]:
    return [[Row(request, stream) for stream in request.draws] for request in requests]


def advance(rows: Sequence[Row], sources: list[int], logits: Tensor, decoding: Decoding) -> list[int]:
    """Gives each unfinished row its next token from `logits[sources[i]]`, and returns those tokens."""
    if decoding.top_p < 1:
        logits = nucleus(logits, decoding.temperature, decoding.top_p)
    tokens = choose_tokens(logits, sources, [row.stream for row in rows], len(rows[0].tokens), decoding.temperature)
    for row, token in zip(rows, tokens, strict=True):
        row.add(token, decoding)
    return tokens
