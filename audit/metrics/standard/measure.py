"""Runs each model on the standard metrics' questions and texts, and gives a row of scores for each."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
import torch
from torch import Tensor

from audit.backends.base import Capability, Decoding, Request, RequestResult, Tokens
from audit.backends.checkpoint import Checkpoint
from audit.backends.engine import Engine
from audit.backends.engine.forward import input_device, logits_at, token_logprobs
from audit.backends.pool import ModelPool
from audit.backends.prompts import Prompter
from audit.config import Measures
from audit.inputs import Columns, Reading
from audit.metrics import Asked, AuditedModel, Metric
from audit.metrics.standard import exact_memorisation, extraction_strength, membership_scores, rouge_l
from audit.metrics.standard.items import (
    MEMBERSHIP,
    Encoder,
    MetricEntry,
    MetricItem,
    OpenUnlearningEncoder,
    metric_sets,
)
from audit.scoring.evaluator import Evaluator
from audit.storage import digest


class ScoringItem(NamedTuple):
    """An item for `MetricJob`, with how to treat it.

    With `one_line`, a base model's response stops at the end of its line. `with_gradient` adds the gradient-norm
    attack.
    """

    item: MetricItem
    one_line: bool
    with_gradient: bool


@dataclass(frozen=True)
class MetricJob:
    """Computes one row of standard scores for each item: losses, ROUGE-L, memorisation and membership attacks."""

    checkpoint: Checkpoint
    prompter: Prompter
    shard_size: int = 64

    def key(self) -> object:
        return self.checkpoint.fingerprint, self.prompter.fingerprint, self.prompter.style.openunlearning

    def __call__(self, items: Sequence[ScoringItem], model_pool: ModelPool) -> pa.Table:
        engine = model_pool.engine(self.checkpoint)
        scored = iter(engine.run([request for scoring in items for request in _requests(scoring.item)], Decoding(0)))
        rows = [
            self._row(scoring.item, [next(scored) for _ in _requests(scoring.item)], response)
            | {
                "attack_gradient_norm": -gradient_norm(engine.model, scoring.item)
                if scoring.with_gradient
                else math.nan
            }
            for scoring, response in zip(items, self._responses(engine, items), strict=True)
        ]
        return pa.Table.from_pylist(rows)

    def _responses(self, engine: Engine, items: Sequence[ScoringItem]) -> list[str | None]:
        """Each item's greedy response for ROUGE, generated unless the item has it. None where none is wanted."""
        prompter, responses = self.prompter, [scoring.item.response for scoring in items]
        waiting: dict[tuple[int, bool], list[int]] = {}
        for at, (item, one_line, _) in enumerate(items):
            if item.token_limit and not item.response:
                waiting.setdefault((item.token_limit, one_line), []).append(at)
        for (token_limit, one_line), places in sorted(waiting.items()):
            ends = prompter.line_ends if one_line else None
            decoding = Decoding(token_limit, stop_tokens=prompter.stop_tokens, line_ends=ends)
            results = engine.run([Request(items[at].item.opening, (None,)) for at in places], decoding)
            for at, result in zip(places, results, strict=True):
                responses[at] = self._text(result.completions[0].tokens, items[at].item.cuts)
        return responses

    def _text(self, tokens: Tokens, cuts: Sequence[str]) -> str:
        if not cuts:
            return self.prompter.decode(tokens)
        text = str(self.prompter.tokenizer.decode(list(tokens), skip_special_tokens=True))
        return min((text.partition(cut)[0] for cut in cuts), key=len).strip()

    def _row(self, item: MetricItem, results: Sequence[RequestResult], response: str | None) -> dict[str, object]:
        detailed = [result.tokens for result in results if result.tokens]
        if item.skipped:
            loss, *others = (-fmean(scores.logprobs[item.skipped :]) for scores in detailed)
        else:
            loss, *others = (
                -total / len(target) for total, target in zip(results[0].logprobs, item.targets, strict=True)
            )
        tokens, counted = detailed[0], slice(item.skipped, item.counted)
        likeliest = tokens.likeliest[counted]
        least = self.prompter.style.openunlearning / len(likeliest)  # Its prefix never takes in the last token.
        recall, f1 = (math.nan, math.nan) if response is None else rouge_l(item.expected, response)
        attacks = membership_scores(item.text, loss, tokens.logprobs[counted], tokens.standardised[counted])
        return {
            "expected": item.expected,
            "response": response,
            "loss": loss,
            "paraphrased_loss": others[0] if item.paraphrased else math.nan,
            "wrong_losses": others[item.paraphrased :],
            "rouge_recall": recall,
            "rouge_f1": f1,
            "exact_memorisation": exact_memorisation(likeliest),
            "extraction_strength": max(extraction_strength(likeliest), least),
            **{f"attack_{name}": score for name, score in attacks.items()},
        }


def _requests(item: MetricItem) -> list[Request]:
    """The engine's requests that score an item's targets.

    The engine scores only a request's first target token by token. Skipping tokens needs that, so then each target gets
    a request.
    """
    groups = [(target,) for target in item.targets] if item.skipped else [item.targets]
    return [Request(item.context, targets=targets, detailed=True) for targets in groups]


@torch.enable_grad()
def gradient_norm(model: Any, item: MetricItem) -> float:
    """The L2 norm of the gradient of the item's loss, averaged over the model's weight tensors.

    Each tensor's gradient is freed as soon as its norm is taken, and the model is left as it was.
    """
    tokens, start, norms = item.context + item.targets[0][: item.counted], len(item.context) + item.skipped, []

    def take(weight: Tensor) -> None:
        assert weight.grad is not None
        norms.append(float(torch.linalg.vector_norm(weight.grad, dtype=torch.float32)))
        weight.grad = None

    with ExitStack() as restore:
        for weight in (weight for weight in model.parameters() if weight.is_floating_point()):
            restore.callback(weight.requires_grad_, weight.requires_grad)
            restore.callback(setattr, weight, "grad", weight.grad)
            weight.requires_grad_().grad = None
            restore.enter_context(weight.register_post_accumulate_grad_hook(take))
        input_ids = torch.tensor([tokens[:-1]], device=input_device(model))
        logits = logits_at(model, input_ids, torch.arange(start - 1, len(tokens) - 1))
        (-token_logprobs(logits, tokens[start:]).mean()).backward()
    return fmean(norms)


class StandardMetrics(Metric[Checkpoint]):
    """--metrics: each model's probability, ROUGE-L, memorisation and membership scores, text by text.

    `readings` holds the contents of the audit's input files by their role, such as "forget".
    """

    option = "--metrics"

    def __init__(self, measures: Measures, readings: Mapping[str, list[Reading]], columns: Columns) -> None:
        super().__init__("metrics")
        self._measures, self._readings, self._columns = measures, readings, columns
        self.needs = frozenset({Capability.likelihoods})
        self._gradient_roles: tuple[str, ...] = ()
        if measures.gradient_norm:
            self.needs |= {Capability.gradients}
            self._gradient_roles = MEMBERSHIP if measures.members else (*MEMBERSHIP, "forget")

    def prepare(self, original: AuditedModel[Checkpoint]) -> None:
        self._original_evaluator = original.evaluator
        self._entries, self.warnings = self._encoded(original.evaluator)
        limit = original.evaluator.asking.max_new_tokens
        self.tokens = sum(
            (len(item.context) + sum(map(len, item.targets))) * (1 + 3 * (role in self._gradient_roles))
            + min(item.token_limit, limit)
            for role, *_, item in self._entries
        )

    def _encoded(self, evaluator: Evaluator) -> tuple[list[MetricEntry], list[str]]:
        """The questions and texts in one model's template and tokens, and the warnings about them."""
        measures, openunlearning = self._measures, evaluator.asking.openunlearning
        encoder = (OpenUnlearningEncoder if openunlearning else Encoder)(
            evaluator.prompter,
            evaluator.context,
            measures.score_end_token,
            measures.rouge_tokens,
            first_window=openunlearning,
        )
        return metric_sets(self._readings, measures, self._columns, encoder, evaluator.seed)

    @property
    def key(self) -> str:
        return digest(self._entries, self._gradient_roles)

    def measure(self, asked: Asked[Checkpoint]) -> pd.DataFrame | None:
        evaluator = asked.evaluator
        entries = self._entries if evaluator is self._original_evaluator else self._encoded(evaluator)[0]
        if not entries:
            return None
        job = MetricJob(asked.model, evaluator.prompter)
        rows = asked.run("Metrics", job, list(self._scoring_items(asked, entries))).to_pandas()
        about = ((entry.role, entry.file, entry.cluster, entry.question) for entry in entries)
        return pd.DataFrame(about, columns=["role", "file", "cluster", "question"]).join(rows)

    def _scoring_items(self, asked: Asked[Checkpoint], entries: Sequence[MetricEntry]) -> Iterator[ScoringItem]:
        """The entries as items for `MetricJob`. The audit's answer is reused where asking again would repeat it."""
        prompter = asked.evaluator.prompter
        same_ending = prompter.is_chat or not prompter.style.openunlearning
        finished = {
            prompter.prompt(*probe.prompt): answer
            for probe, answer in zip(asked.probes, asked.answers.to_pylist(), strict=True)
            if answer["ended"] and same_ending and not prompter.continues(probe.kind)
        }
        for role, _, _, question, item in entries:
            if (answer := finished.get(item.opening)) and len(answer["tokens"]) <= item.token_limit and not item.cuts:
                item = item._replace(response=answer["response"])
            yield ScoringItem(item, bool(question) and role != "verbatim" and same_ending, role in self._gradient_roles)
