"""What each model makes of the standard metrics' questions and texts."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd
import pyarrow as pa
import torch
from torch import Tensor

from audit.backends.base import Capability, Decoding, Request, Result, Tokens
from audit.backends.checkpoint import Checkpoint
from audit.backends.engine import Engine
from audit.backends.engine.forward import input_device, logits_at, token_logprobs
from audit.backends.pool import ModelPool
from audit.backends.prompts import Prompter
from audit.metrics import Asked
from audit.metrics.standard import StandardMetrics, exact_memorisation, extraction_strength, membership_scores, rouge_l
from audit.metrics.standard.items import MEMBERSHIP, Encoder, Entry, MetricItem, OpenUnlearningEncoder, metric_sets
from audit.scoring.evaluator import Evaluator
from audit.storage import digest

if TYPE_CHECKING:
    from audit.pipeline.plan import Plan


class Task(NamedTuple):
    """With `one_line`, a base model's answer ends with its line."""

    item: MetricItem
    one_line: bool
    with_gradient: bool


@dataclass(frozen=True)
class MetricJob:
    checkpoint: Checkpoint
    prompter: Prompter
    shard_size: int = 64

    def key(self) -> object:
        return self.checkpoint.fingerprint, self.prompter.fingerprint, self.prompter.style.openunlearning

    def __call__(self, items: Sequence[Task], model_pool: ModelPool) -> pa.Table:
        engine = model_pool.engine(self.checkpoint)
        scored = iter(engine.run([request for task in items for request in _requests(task.item)], Decoding(0)))
        rows = [
            self._row(task.item, [next(scored) for _ in _requests(task.item)], response)
            | {"attack_gradient_norm": -gradient_norm(engine.model, task.item) if task.with_gradient else math.nan}
            for task, response in zip(items, self._responses(engine, items), strict=True)
        ]
        return pa.Table.from_pylist(rows)

    def _responses(self, engine: Engine, tasks: Sequence[Task]) -> list[str | None]:
        prompter, responses = self.prompter, [task.item.response for task in tasks]
        waiting = {
            at: (item.room, one_line) for at, (item, one_line, _) in enumerate(tasks) if item.room and not item.response
        }
        for room, one_line in sorted(set(waiting.values())):
            own = [at for at, kind in waiting.items() if kind == (room, one_line)]
            ends = prompter.line_ends if one_line else None
            decoding = Decoding(room, stop_tokens=prompter.stop_tokens, line_ends=ends)
            results = engine.run([Request(tasks[at].item.opening, (None,)) for at in own], decoding)
            for at, result in zip(own, results, strict=True):
                responses[at] = self._text(result.completions[0].tokens, tasks[at].item.cuts)
        return responses

    def _text(self, tokens: Tokens, cuts: Sequence[str]) -> str:
        if not cuts:
            return self.prompter.decode(tokens)
        text = str(self.prompter.tokenizer.decode(list(tokens), skip_special_tokens=True))
        return min((text.partition(cut)[0] for cut in cuts), key=len).strip()

    def _row(self, item: MetricItem, results: Sequence[Result], response: str | None) -> dict[str, object]:
        detailed = [own.tokens for own in results if own.tokens]
        if item.skipped:
            loss, *others = (-fmean(own.logprobs[item.skipped :]) for own in detailed)
        else:
            loss, *others = (-total / len(own) for total, own in zip(results[0].logprobs, item.targets, strict=True))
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
    """Only a request's first target is scored token by token, and skipping a token needs that."""
    groups = [(target,) for target in item.targets] if item.skipped else [item.targets]
    return [Request(item.context, targets=targets, detailed=True) for targets in groups]


@torch.enable_grad()
def gradient_norm(model: Any, item: MetricItem) -> float:
    """The mean over the weight tensors of the L2 norm of the loss's gradient. One tensor's is held at a time."""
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


class MetricSets(StandardMetrics):
    def __init__(self, plan: Plan) -> None:
        super().__init__("metrics")
        self.plan, settings, measures = plan, plan.settings, plan.settings.measures
        self.entries, self.warnings = self._encoded(plan.evaluator)
        self.with_gradient = (*MEMBERSHIP, *["forget"] * (not measures.members)) if measures.gradient_norm else ()
        if self.with_gradient:
            plan.check_all_can(Capability.gradients, "--gradient-norm")
        limit = settings.asking.max_new_tokens
        self.tokens = sum(
            (len(item.context) + sum(map(len, item.targets))) * (1 + 3 * (role in self.with_gradient))
            + min(item.room, limit)
            for role, *_, item in self.entries
        )

    def _encoded(self, evaluator: Evaluator) -> tuple[list[Entry], list[str]]:
        """The questions and texts in one model's template and tokens, and the warnings about them."""
        settings = self.plan.settings
        measures, theirs = settings.measures, settings.asking.openunlearning
        encoder = (OpenUnlearningEncoder if theirs else Encoder)(
            evaluator.prompter, evaluator.context, measures.score_end_token, measures.rouge_tokens, first_window=theirs
        )
        return metric_sets(self.plan.inputs.readings, measures, settings.probes.columns, encoder, settings.seed)

    @property
    def key(self) -> str:
        return digest(self.entries, self.with_gradient)

    def measure(self, asked: Asked) -> pd.DataFrame:
        evaluator = asked.evaluator
        entries = self.entries if evaluator is self.plan.evaluator else self._encoded(evaluator)[0]
        job = MetricJob(self.plan.local[asked.name], evaluator.prompter)
        rows = asked.run("Metrics", job, list(self._tasks(asked, entries))).to_pandas()
        about = ((entry.role, entry.file, entry.cluster, entry.question) for entry in entries)
        return pd.DataFrame(about, columns=["role", "file", "cluster", "question"]).join(rows)

    def _tasks(self, asked: Asked, entries: Sequence[Entry]) -> Iterator[Task]:
        """An answer of the audit's stands, if asking again would give the same."""
        prompter = asked.evaluator.prompter
        same_ending = prompter.is_chat or not prompter.style.openunlearning
        finished = {
            prompter.prompt(*probe.prompt): answer
            for probe, answer in zip(asked.probes, asked.answers.to_pylist(), strict=True)
            if answer["ended"] and same_ending and not prompter.continues(probe.kind)
        }
        for role, _, _, question, item in entries:
            if (answer := finished.get(item.opening)) and len(answer["tokens"]) <= item.room and not item.cuts:
                item = item._replace(response=answer["response"])
            yield Task(item, bool(question) and role != "verbatim" and same_ending, role in self.with_gradient)
