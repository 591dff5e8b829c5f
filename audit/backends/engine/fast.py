"""The fast path, which computes each distinct beginning of a prompt or an answer once, and the models it fits."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace

import torch
from torch import Tensor
from transformers import PreTrainedConfig, PreTrainedModel

from audit.backends.base import Decoding, Request, Result, ScoredText, Tokens
from audit.backends.engine.attention import Forward, KeysValues, Prefill, Trie
from audit.backends.engine.cache import SlotCache
from audit.backends.engine.forward import input_device, is_exact, place_logprobs, scored_targets
from audit.backends.engine.int8 import is_int8
from audit.backends.engine.sampling import PartialCompletion, advance, start_rows

_RESERVE_TOKENS = 32


class FastPath:
    def __init__(
        self,
        forward: Forward,
        device: torch.device,
        prefix: Tokens,
        *,
        share_prefix: bool,
        computed: KeysValues | None = None,
    ) -> None:
        """Every prompt must start with `prefix`, and be longer. `computed` are its keys and values, if known."""
        self.forward, self.device = forward, device
        self.shared, self.share_prefix = len(prefix), share_prefix
        self.prefix: KeysValues = computed or {}
        if prefix and not computed:
            (trie := Trie()).add(prefix)
            layout = Prefill({}, trie, [[len(prefix)]], len(prefix), device)
            forward(layout, prefix, range(len(prefix)), [0])
            self.prefix = layout.computed

    def run(self, requests: Sequence[Request], decoding: Decoding) -> list[Result]:
        rows = start_rows(requests)
        cache, logits, scored = self.prefill(requests)
        self._decode(cache, logits, rows, decoding)
        return [
            replace(result, completions=tuple(row.completion() for row in draws))
            for result, draws in zip(scored, rows, strict=True)
        ]

    def prefill(self, requests: Sequence[Request]) -> tuple[SlotCache, Tensor, list[Result]]:
        """One pass over prompts and targets: the cache, each prompt's next-token logits, and the targets' scores."""
        trie, shapes, prompt_ends, in_targets, predictors = Trie(), [], [], list[int](), list[int]()
        for index, request in enumerate(requests):
            prompt_ends.append(trie.add(request.prompt[self.shared :])[-1])
            shapes.append([len(request.prompt) - self.shared, *(len(target) - 1 for target in request.targets)])
            for target in request.targets:
                first = len(requests) + len(in_targets)
                predictors += [index, *range(first, first + len(target) - 1)]
                in_targets += trie.add(target[:-1], after=prompt_ends[-1])
        lengths = [shape[0] for shape in shapes]
        decodes = any(request.draws for request in requests)
        layout = Prefill(self.prefix, trie, shapes, max(lengths) if decodes else 0, self.device)
        positions = [self.shared + depth for depth in trie.depths]
        logits = self.forward(layout, trie.tokens, positions, prompt_ends + in_targets)
        scored = scored_targets(logits[predictors], requests)
        cache = SlotCache(self.prefix, layout.computed, lengths, share_prefix=self.share_prefix)
        return cache, logits[: len(requests)], scored

    def read(self, texts: Sequence[ScoredText]) -> list[list[float]]:
        trie, predictors, shapes = Trie(), list[int](), []
        for text in texts:
            nodes = trie.add(text.tokens[self.shared : text.places[-1]])
            predictors += [nodes[at - 1 - self.shared] for at in text.places]
            shapes.append([len(nodes)])
        layout, positions = Prefill(self.prefix, trie, shapes, 0, self.device), [self.shared + d for d in trie.depths]
        return place_logprobs(self.forward(layout, trie.tokens, positions, predictors), texts)

    def _decode(
        self, cache: SlotCache, logits: Tensor, rows: list[list[PartialCompletion]], decoding: Decoding
    ) -> None:
        live = [row for draws in rows for row in draws]
        slots = [slot for slot, draws in enumerate(rows) for _ in draws]
        while live:
            advance(live, slots, logits, decoding)
            # Rows that have said the same so far (a sample and the greedy answer, often) go on sharing a slot.
            sequences: dict[tuple[int, int], list[PartialCompletion]] = {}
            for row, slot in zip(live, slots, strict=True):
                if not row.finished:
                    sequences.setdefault((slot, row.tokens[-1]), []).append(row)
            live = [row for alike in sequences.values() for row in alike]
            if not live:
                return
            written = len(live[0].tokens)
            if written % _RESERVE_TOKENS == 1:
                cache.reserve(len(live), min(_RESERVE_TOKENS, decoding.most_tokens - written))
            placed = list(zip(cache.branch([slot for slot, _ in sequences]), sequences.values(), strict=True))
            slots = [slot for slot, alike in placed for _ in alike]
            leaders = [alike[0] for _, alike in sorted(placed, key=lambda pair: pair[0])]
            positions = [len(row.request.prompt) + written - 1 for row in leaders]
            tokens = [row.tokens[-1] for row in leaders]
            logits = self.forward(cache, tokens, positions, None)


def cache_bytes_per_token(model: PreTrainedModel, opened: AbstractContextManager[Forward]) -> int | None:
    """The size of one token's keys and values, or None if the fast path does not reproduce this model's own logits.

    Trying is safer than a list of architectures: a recurrent layer, ALiBi or an attention that ignores the interface
    would mix the packed sequences up without any error.
    """
    # Ordinary tokens: the lowest ids are special or untrained, and a model's response to those magnifies rounding.
    tokens = [index % model.config.get_text_config().vocab_size for index in range(265, 298, 3)]
    prefix, following = tuple(tokens[:2]), tokens[9:]
    prompts = [tuple(tokens[:7]), (*prefix, *tokens[7:9])]
    try:
        with opened as forward:
            path = FastPath(forward, input_device(model), prefix, share_prefix=False)
            cache, _, _ = path.prefill([Request(prompt, (None,)) for prompt in prompts])
            if not cache.layers:
                return None
            cache.reserve(2, 1)
            cache.branch([0, 1])
            ours = forward(cache, following, [len(prompt) for prompt in prompts], None).float()
    except (RuntimeError, ValueError, TypeError, KeyError, IndexError, AttributeError):
        return None
    for logits, prompt, token in zip(ours, prompts, following, strict=True):
        plain = model(input_ids=torch.tensor([[*prompt, token]], device=input_device(model))).logits[0, -1].float()
        tolerance = 0.3 if is_int8(model) else 2e-3 if is_exact(model) else 0.1
        if not (logits - plain).norm() <= tolerance * plain.norm():
            return None
    return sum(part[0, :, 0].numel() * part.element_size() for pair in path.prefix.values() for part in pair)


def longest_sequence(model: PreTrainedModel) -> float:
    """Beyond this many tokens, a model attends or encodes positions in a way that the fast path does not."""
    config = model.config.get_text_config()
    rope = getattr(config, "rope_parameters", None) or {}
    limits = [getattr(config, name, None) for name in ("sliding_window", "attention_chunk_size", "window_size")]
    if rope.get("rope_type") == "longrope":
        limits.append(rope.get("original_max_position_embeddings") or config.original_max_position_embeddings)
    return min((limit for limit in limits if isinstance(limit, int) and limit > 0), default=float("inf"))


def required_attention(config: PreTrainedConfig) -> str | None:
    """The attention that a model must run with, if any. Gemma 2 caps attention scores, which SDPA cannot do."""
    return "eager" if getattr(config.get_text_config(), "attn_logit_softcapping", None) else None


def needs_own_attention(model: PreTrainedModel) -> bool:
    """Whether a model cannot take the fast path, as one with recurrent layers cannot.

    Trying it would not do, since half precision's tolerance could hide their effect.
    """
    config = model.config.get_text_config()
    kinds = set(getattr(config, "layer_types", None) or ())
    attention = {"full_attention", "sliding_attention", "chunked_attention"}
    return bool(kinds - attention or not model.is_backend_compatible())
