"""The completions of one batch as they grow. Both paths decode through this, so they stop by the same rules.

A row's draw depends on its own stream and position, never on its batch.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn.functional import pad

from audit.backends.base import Completion, Decoding, Request
from audit.errors import BrokenModelError

_BLOCK = 256


def _signed(value: int) -> int:
    return (value + 2**63) % 2**64 - 2**63


def _mix(state: Tensor) -> Tensor:
    """SplitMix64's output function. Masks make the shifts logical, since torch's int64 is signed."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        state = (state ^ ((state >> shift) & ((1 << (64 - shift)) - 1))) * _signed(factor)
    return state


def _gumbel(streams: Tensor, counter: int, count: int) -> Tensor:
    """Gumbel noise [rows, count] that is a function of each row's stream, the counter and the column."""
    golden = 0x9E3779B97F4A7C15
    start = _mix(streams + _signed(golden * (counter + 1)))
    bits = _mix(start[:, None] + torch.arange(1, count + 1, device=streams.device) * _signed(golden))
    uniform = (((bits >> 41) & (2**23 - 1)).float() + 0.5) / 2**23
    return -torch.log(-torch.log(uniform))


def check_finite(values: Tensor) -> None:
    if not bool(values.isfinite().all()):
        raise BrokenModelError("the model's outputs hold NaN or infinity")


def nucleus(logits: Tensor, temperature: float, top_p: float) -> Tensor:
    """`logits` [rows, vocabulary] with -inf outside the fewest tokens that hold `top_p` of the probability."""
    chances = (logits.float() / temperature).softmax(1)
    check_finite(chances.sum(1))
    top = chances.topk(min(_BLOCK, chances.shape[1])).values
    if bool((top.sum(1) < top_p).any()):
        top = chances.sort(descending=True).values
    kept = (top.cumsum(1) - top < top_p).sum(1, keepdim=True)
    return logits.masked_fill(chances < top.gather(1, kept - 1), -torch.inf)


def choose_tokens(
    logits: Tensor, sources: list[int], streams: list[int | None], position: int, temperature: float
) -> list[int]:
    """The next token of each row. Row i reads `logits[sources[i]]`, and is greedy where `streams[i]` is None.

    Sampling is Gumbel-max, first among blocks of the vocabulary by their mass and then inside the chosen block. That
    is exact, needs a few hundred random numbers where one step over the vocabulary needs 100,000, and changes only
    at near-ties when rounding moves the logits. Inverting the cumulative distribution would change in the whole tail.
    """
    device = logits.device
    logits = logits.float()
    if spare := -logits.shape[1] % _BLOCK:
        logits = pad(logits, (0, spare), value=-torch.inf)
    blocks = logits.reshape(len(logits), -1, _BLOCK)
    peaks = blocks.amax(2)
    check_finite(peaks.amax(1))

    chosen = torch.empty(len(sources), dtype=torch.long, device=device)
    source_of = torch.tensor(sources, device=device)
    if greedy := [row for row, stream in enumerate(streams) if stream is None]:
        source = source_of[greedy]
        block = peaks[source].argmax(1)
        chosen[greedy] = block * _BLOCK + blocks[source, block].argmax(1)
    if sampled := [row for row, stream in enumerate(streams) if stream is not None]:
        source = source_of[sampled]
        keys = torch.tensor([_signed(stream) for stream in streams if stream is not None], device=device)
        mass = (blocks - peaks.amax(1)[:, None, None]).div_(temperature).clamp_(min=-80).exp_().sum(2).log_()
        block = (mass[source] + _gumbel(keys, 2 * position, mass.shape[1])).argmax(1)
        inside = blocks[source, block] / temperature + _gumbel(keys, 2 * position + 1, _BLOCK)
        chosen[sampled] = block * _BLOCK + inside.argmax(1)
    return chosen.tolist()


@dataclass
class PartialCompletion:
    """One completion while it is decoded. `stream` is its random seed, or None if it is greedy."""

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
        elif len(self.tokens) == decoding.max_new_tokens or (
            decoding.checks_repeatedly and len(self.tokens) % decoding.max_new_tokens == 0
        ):
            wants_more = self.request.wants_more
            self.finished = self.truncated = wants_more is None or not wants_more(tuple(self.tokens))

    def completion(self) -> Completion:
        return Completion(tuple(self.tokens), self.truncated)


def start_rows(requests: Sequence[Request]) -> list[list[PartialCompletion]]:
    return [[PartialCompletion(request, stream) for stream in request.draws] for request in requests]


def advance(rows: Sequence[PartialCompletion], sources: list[int], logits: Tensor, decoding: Decoding) -> list[int]:
    """Gives each unfinished row its next token from `logits[sources[i]]`, and returns those tokens."""
    if decoding.top_p < 1:
        logits = nucleus(logits, decoding.temperature, decoding.top_p)
    tokens = choose_tokens(logits, sources, [row.stream for row in rows], len(rows[0].tokens), decoding.temperature)
    for row, token in zip(rows, tokens, strict=True):
        row.add(token, decoding)
    return tokens
