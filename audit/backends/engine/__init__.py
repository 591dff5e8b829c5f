"""The batched engine: token ids in, answers and likelihoods out. It chooses a path for each request."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial

import torch
from transformers import PreTrainedModel

from audit.backends.base import Decoding, Request, Result, ScoredText, Tokens, TokenScores, common_prefix
from audit.backends.engine.attention import Forward, KeysValues, layers_forward
from audit.backends.engine.batching import Budget, Item, Output, in_batches
from audit.backends.engine.fast import FastPath, cache_bytes_per_token, longest_sequence, needs_own_attention
from audit.backends.engine.forward import input_device, is_exact
from audit.backends.engine.fused import FusedLlama, can_fuse
from audit.backends.engine.int8 import is_int8
from audit.backends.engine.packing import packed_layers
from audit.backends.engine.plain import read_plain, run_plain
from audit.errors import BadInputError

_KEPT_PREFIXES = 8


class Engine:
    """Answers, samples and scores on any causal language model. `batch_size` caps the prompts in a batch."""

    def __init__(self, model: PreTrainedModel, *, batch_size: int | None = None, fast: bool = True) -> None:
        self.model = model
        devices = {weight.device for weight in model.parameters()}
        self.budget = Budget.of(devices, sum(weight.nbytes for weight in model.parameters()), batch_size)
        self.share_prefix = input_device(model).type == "cpu" and is_exact(model)
        self.fused: FusedLlama | None = None
        measured = None
        with torch.no_grad():
            if fast and not needs_own_attention(model):
                if can_fuse(model):
                    self.fused = FusedLlama(model)
                    measured = cache_bytes_per_token(model, self._forward())
                if measured is None:
                    self.fused = None
                    measured = cache_bytes_per_token(model, self._forward())
        self._prefixes: dict[Tokens, KeysValues] = {}
        self.fast = measured is not None
        self._config = config = model.config.get_text_config()
        self._token_bytes = measured or 2 * config.num_hidden_layers * config.hidden_size * model.dtype.itemsize

    @property
    def exact(self) -> bool:
        return is_exact(self.model)

    @torch.no_grad()
    def run(self, requests: Sequence[Request], decoding: Decoding) -> list[Result]:
        """Generates and scores what each request asks for."""
        lengths = [len(request.prompt) + _tokens_after(request, decoding) for request in requests]
        return self._by_path(requests, lengths, partial(self._run, decoding=decoding))

    def score(self, pairs: Sequence[tuple[Tokens, Tokens]]) -> list[TokenScores]:
        """For each context and the tokens that follow it, the scores of those tokens."""
        requests = [Request(context, targets=(following,), detailed=True) for context, following in pairs]
        return [result.tokens for result in self.run(requests, Decoding(0)) if result.tokens]

    @torch.no_grad()
    def read(self, texts: Sequence[ScoredText]) -> list[list[float]]:
        """log p at each text's places, of which it has at least one. Logits are computed nowhere else."""
        return self._by_path(texts, [text.places[-1] + 1 for text in texts], self._read)

    def _by_path(
        self, items: Sequence[Item], lengths: Sequence[int], work: Callable[[list[Item], bool], list[Output]]
    ) -> list[Output]:
        context = getattr(self._config, "max_position_embeddings", None)
        if context and (longest := max(lengths, default=0)) > context:
            raise BadInputError(f"a prompt and its answer take {longest} tokens, and the model reads only {context}")
        limit = longest_sequence(self.model) if self.fast else 0
        results: dict[int, Output] = {}
        for fast in (True, False):
            if chosen := [index for index, length in enumerate(lengths) if (length <= limit) == fast]:
                results.update(zip(chosen, work([items[index] for index in chosen], fast), strict=True))
        return [results[index] for index in range(len(items))]

    def _read(self, texts: list[ScoredText], fast: bool) -> list[list[float]]:
        def cost(text: ScoredText) -> tuple[int, int]:
            length, logits = text.places[-1], 3 * 4 * self._config.vocab_size * len(text.places)
            return length, 16 * 4 * self._config.hidden_size + logits // length

        if not fast:
            with packed_layers(self.model):
                return in_batches(texts, partial(read_plain, self.model), cost, self.budget)
        prefix = common_prefix([text.tokens[: text.places[0]] for text in texts])
        with self._forward() as forward:
            path = FastPath(forward, input_device(self.model), prefix, share_prefix=self.share_prefix)
            return in_batches(texts, path.read, cost, self.budget)

    def _run(self, requests: list[Request], fast: bool, decoding: Decoding) -> list[Result]:
        prefix = common_prefix([request.prompt for request in requests]) if fast else ()
        prefix = min((kept for kept in self._prefixes if prefix[: len(kept)] == kept), key=len, default=prefix)

        def cost(request: Request) -> tuple[int, int]:
            length = len(request.prompt) + _tokens_after(request, decoding) - len(prefix) * self.share_prefix
            scored = sum(map(len, request.targets))
            cache = self._token_bytes * (max(len(request.draws), 1) * length + scored)
            logits = 3 * 4 * self._config.vocab_size * (len(request.draws) + scored)
            activations = 16 * 4 * self._config.hidden_size * (len(request.prompt) - len(prefix) + scored)
            return length, (cache + logits + activations) // length

        if not fast:
            with packed_layers(self.model):
                return in_batches(requests, partial(run_plain, self.model, decoding=decoding), cost, self.budget)
        with self._forward() as forward:
            device, known = input_device(self.model), self._prefixes.pop(prefix, None)
            path = FastPath(forward, device, prefix, share_prefix=self.share_prefix, computed=known)
            # A writer's worked examples take it seconds to read, and return in every round.
            if prefix and is_int8(self.model):
                self._prefixes = dict([*self._prefixes.items(), (prefix, path.prefix)][-_KEPT_PREFIXES:])
            return in_batches(requests, partial(path.run, decoding=decoding), cost, self.budget)

    def _forward(self) -> AbstractContextManager[Forward]:
        return nullcontext(self.fused) if self.fused else layers_forward(self.model)


def _tokens_after(request: Request, decoding: Decoding) -> int:
    """The most tokens that can follow the prompt."""
    limit = decoding.most_tokens if request.wants_more else decoding.max_new_tokens
    return max([limit if request.draws else 0, *map(len, request.targets)])
