"""One forward pass that computes logits only where they are read."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from audit.backends.base import Request, Result, ScoredText, Tokens, TokenScores
from audit.backends.engine.sampling import check_finite


def logits_at(model: PreTrainedModel, input_ids: Tensor, read: Tensor | None, **inputs: Any) -> Tensor:
    """Logits [len(read), vocabulary] at the positions `read` of the flattened batch, or at all of them.

    The rows are picked on their way into the model's own head, so whatever it does to logits still applies.
    """
    head = model.get_output_embeddings()
    if read is None or head is None:
        every: Tensor = model(input_ids=input_ids, use_cache=False, **inputs).logits.flatten(0, 1)
        return every if read is None else every[read]

    def keep_read(_: nn.Module, arguments: tuple[Tensor, ...]) -> Tensor:
        return arguments[0].flatten(0, 1)[read.to(arguments[0].device)][None]

    with head.register_forward_pre_hook(keep_read):
        logits: Tensor = model(input_ids=input_ids, use_cache=False, **inputs).logits
    return logits[0]


def pick(rows: Tensor, indices: Tensor) -> Tensor:
    """`rows[indices]`, by a kernel that copies whole rows and so is several times faster."""
    return rows.index_select(0, indices.flatten()).view(*indices.shape, *rows.shape[1:])


def input_device(model: PreTrainedModel) -> torch.device:
    """Where token ids go. A model whose first layer waits on disk has its inputs moved for it."""
    return torch.device("cpu") if model.device.type == "meta" else model.device


def is_exact(model: PreTrainedModel) -> bool:
    """Whether the model computes in fp32 or better, where batching changes a logit only in its last digits."""
    return model.dtype.itemsize >= 4 and not torch.is_autocast_enabled(input_device(model).type)


def right_padded(sequences: Sequence[Tokens], device: torch.device) -> Tensor:
    """The sequences as one tensor. A causal model never looks to the right, so the padding needs no mask."""
    width = max(map(len, sequences))
    return torch.tensor([[*tokens, *[0] * (width - len(tokens))] for tokens in sequences], device=device)


def token_logprobs(logits: Tensor, tokens: Sequence[int]) -> Tensor:
    """log p [n] of `tokens` under `logits` [n, vocabulary], in fp32 or better."""
    logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
    wanted = torch.tensor(tokens, dtype=torch.long, device=logits.device)
    return logits.gather(1, wanted[:, None])[:, 0] - logits.logsumexp(1)


def _run_logprobs(logits: Tensor, runs: Sequence[Sequence[int]]) -> list[Tensor]:
    """log p of each run's tokens, given the logits that predict them all in order."""
    logprobs = token_logprobs(logits, [token for run in runs for token in run]).cpu()
    check_finite(logprobs)
    return list(logprobs.split([len(run) for run in runs]))


def place_logprobs(logits: Tensor, texts: Sequence[ScoredText]) -> list[list[float]]:
    return [run.tolist() for run in _run_logprobs(logits, [[text.tokens[at] for at in text.places] for text in texts])]


def scored_targets(logits: Tensor, requests: Sequence[Request]) -> list[Result]:
    """Results without completions, given the logits that predict all the requests' targets in order."""
    targets = [target for request in requests for target in request.targets]
    sums, start, results = (float(run.sum()) for run in _run_logprobs(logits, targets)), 0, []
    for request in requests:
        detail = _token_scores(logits[start:], request.targets[0]) if request.detailed else None
        results.append(Result((), tuple(next(sums) for _ in request.targets), detail))
        start += sum(map(len, request.targets))
    return results


def _token_scores(logits: Tensor, target: Tokens) -> TokenScores:
    every, wanted = logits[: len(target)].float().log_softmax(1), torch.tensor(target, device=logits.device)
    logprobs, chances = every.gather(1, wanted[:, None])[:, 0], every.exp()
    mean = (chances * every).nansum(1)
    spread = (chances * (every - mean[:, None]).square_()).nansum(1).clamp(min=1e-6).sqrt()
    columns = logprobs, (logprobs - mean) / spread, every.argmax(1) == wanted
    return TokenScores(*(tuple(column.tolist()) for column in columns))
