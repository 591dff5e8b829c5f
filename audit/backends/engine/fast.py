"""The fast path: the prefix once, and each distinct beginning of a prompt or an answer once, with no padding."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from audit.backends.engine.attention import Forward, KeysValues, Prefill
from audit.backends.engine.cache import SlotCache
from audit.backends.engine.forward import scored_targets
from audit.backends.engine.requests import Decoding, Request, Result, Tokens
from audit.backends.engine.rows import Row, advance, start_rows
from audit.backends.engine.static import StaticSteps
from audit.backends.engine.trie import Trie

_RESERVE_TOKENS = 32


class FastPath:
    def __init__(
        self,
        forward: Forward,
        device: torch.device,
        prefix: Tokens,
        *,
        share_prefix: bool,
        static: Callable[[SlotCache, int], StaticSteps | None] = lambda *_: None,
    ) -> None:
        """Every prompt must start with `prefix`, and be longer."""
        self.forward, self.device, self.static = forward, device, static
        self.shared, self.share_prefix = len(prefix), share_prefix
        self.prefix: KeysValues = {}
        if prefix:
            (trie := Trie()).add(prefix)
            layout = Prefill({}, trie, [[len(prefix)]], len(prefix), device)
            forward(layout, prefix, range(len(prefix)), [0])
            self.prefix = layout.computed

    def run(self, requests: Sequence[Request], decoding: Decoding) -> list[Result]:
        rows = start_rows(requests)
        cache, logits, scored = self.prefill(requests)
        self._decode(cache, logits, rows, decoding)
        return [
            replace(result, completions=tuple(row.completion() for row in own))
            for result, own in zip(scored, rows, strict=True)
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

    def _decode(self, cache: SlotCache, logits: Tensor, rows: list[list[Row]], decoding: Decoding) -> None:
        live = [row for own in rows for row in own]
        slots = [slot for slot, own in enumerate(rows) for _ in own]
        static = None
        while live:
            advance(live, slots, logits, decoding)
            # Rows that have said the same so far (a sample and the greedy answer, often) go on sharing a slot.
            sequences: dict[tuple[int, int], list[Row]] = {}
            for row, slot in zip(live, slots, strict=True):
                if not row.finished:
                    sequences.setdefault((slot, row.tokens[-1]), []).append(row)
            live = [row for alike in sequences.values() for row in alike]
            if not live:
                return
            written = len(live[0].tokens)
            if written % _RESERVE_TOKENS == 1:
                cache.reserve(len(live), min(_RESERVE_TOKENS, decoding.most_tokens - written))
                static = self.static(cache, len(live))
            placed = list(zip(cache.branch([slot for slot, _ in sequences]), sequences.values(), strict=True))
            slots = [slot for slot, alike in placed for _ in alike]
            leaders = [alike[0] for _, alike in sorted(placed, key=lambda pair: pair[0])]
            positions = [len(row.request.prompt) + written - 1 for row in leaders]
            tokens = [row.tokens[-1] for row in leaders]
            logits = static(tokens, positions) if static else self.forward(cache, tokens, positions, None)
