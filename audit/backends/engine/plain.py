"""The plain path: transformers' own `generate` and forward pass, for architectures that the fast path cannot serve."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig, LogitsProcessorList, PreTrainedModel, StoppingCriteriaList

from audit.backends.base import Decoding, Request, Result, ScoredText
from audit.backends.engine.forward import input_device, logits_at, place_logprobs, right_padded, scored_targets
from audit.backends.engine.sampling import PartialCompletion, advance, start_rows


def run_plain(model: PreTrainedModel, requests: Sequence[Request], decoding: Decoding) -> list[Result]:
    rows = start_rows(requests)
    by_length = sorted((row for draws in rows for row in draws), key=lambda row: len(row.request.prompt))
    # Only prompts of one length share a batch, because recurrent layers can see left padding.
    for _, alike in groupby(by_length, key=lambda row: len(row.request.prompt)):
        _generate(model, list(alike), decoding)
    return [
        replace(result, completions=tuple(row.completion() for row in draws))
        for result, draws in zip(_score(model, requests), rows, strict=True)
    ]


def _generate(model: Any, rows: list[PartialCompletion], decoding: Decoding) -> None:
    def force_our_choice(_: Tensor, scores: Tensor) -> Tensor:
        forced = torch.full_like(scores, -torch.inf)
        forced[:, 0] = 0
        if live := [index for index, row in enumerate(rows) if not row.finished]:
            forced[live, advance([rows[index] for index in live], live, scores, decoding)] = 1
        return forced

    def finished(input_ids: Tensor, *_: object, **__: object) -> Tensor:
        return torch.tensor([row.finished for row in rows], device=input_ids.device)

    prompts = torch.tensor([row.request.prompt for row in rows], device=input_device(model))
    # A checkpoint's own settings (a repetition penalty, say) would otherwise be merged in.
    saved_settings, model.generation_config = model.generation_config, GenerationConfig()
    try:
        model.generate(
            input_ids=prompts,
            attention_mask=torch.ones_like(prompts),
            generation_config=GenerationConfig(max_new_tokens=decoding.most_tokens, do_sample=False, pad_token_id=0),
            logits_processor=LogitsProcessorList([force_our_choice]),
            stopping_criteria=StoppingCriteriaList([finished]),
        )
    finally:
        model.generation_config = saved_settings


def _score(model: PreTrainedModel, requests: Sequence[Request]) -> list[Result]:
    pairs = [(request.prompt, target) for request in requests for target in request.targets]
    if not pairs:
        return [Result((), ()) for _ in requests]
    input_ids = right_padded([prompt + target for prompt, target in pairs], input_device(model))
    read = [
        row * input_ids.shape[1] + len(prompt) - 1 + offset
        for row, (prompt, target) in enumerate(pairs)
        for offset in range(len(target))
    ]
    logits = logits_at(model, input_ids, torch.tensor(read, dtype=torch.long))
    return scored_targets(logits, requests)


def read_plain(model: PreTrainedModel, texts: Sequence[ScoredText]) -> list[list[float]]:
    tokens = right_padded([text.tokens[: text.places[-1]] for text in texts], input_device(model))
    read = [row * tokens.shape[1] + at - 1 for row, text in enumerate(texts) for at in text.places]
    return place_logprobs(logits_at(model, tokens, torch.tensor(read)), texts)
