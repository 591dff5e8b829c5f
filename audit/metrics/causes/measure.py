"""The retests: a lost fact led up to in chat, as plain text and without the template, and read from a passage."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from math import ceil
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from audit.analysis import ORIGINAL
from audit.backends.prompts import BASE_TEMPLATE
from audit.comparison.variants import Variant
from audit.metrics import Asked
from audit.metrics.causes import FRAMINGS, PASSAGE, Causes, cause_of
from audit.scoring.evaluator import Evaluator
from audit.scoring.judge import Verdict
from audit.scoring.lexical import key_in_question
from audit.scoring.likelihood import opening_of
from audit.training.examples import up_to_the_fact
from generators import Probe
from generators.probe import Prompt
from generators.text import content_words, without_reasoning
from reports.page import Json

if TYPE_CHECKING:
    from audit.pipeline.plan import Plan

_SPARE_TOKENS, _LIMIT_STEP = 4, 8
COLUMNS = {
    **dict.fromkeys(("cause", "recovered_by", "retest_response"), "string"),
    **{f"retest_{name}": "boolean" for name in (*FRAMINGS, PASSAGE)},
}


class Retest(NamedTuple):
    """One variant of a lost probe. `framing` is one of `FRAMINGS`, or `PASSAGE`."""

    framing: str
    variant: Variant


class RetestResult(NamedTuple):
    text: str
    verdict: Verdict


def retests_of(probe: Probe, said: str, evaluator: Evaluator, *, framings: bool) -> Iterator[Retest]:
    """The retests of a lost probe, made from `said`, which is the original's right answer.

    A key that the question offers could be guessed, so it gets no framing.
    """
    question, said = probe.question, without_reasoning(said).strip()
    continued = evaluator.prompts.continues(probe.kind)
    if framings and not key_in_question(question, probe.answers):
        opening, rest = opening_of(question, probe.answers, said) or ("", said)
        limit = _LIMIT_STEP * ceil((len(evaluator.prompter.document(rest)) + _SPARE_TOKENS) / _LIMIT_STEP)
        led = Variant(probe, token_limit=limit, opening=opening)
        if opening:
            yield Retest("led", led)
        if opening and not continued:
            yield Retest("plain", replace(led, prompt=Prompt(""), raw=True))
        if evaluator.prompts.is_chat and not continued:
            yield Retest("untemplated", replace(led, prompt=Prompt(BASE_TEMPLATE.format(question=question)), raw=True))
    fact, asked_about = up_to_the_fact(question, probe.answers, said), content_words(probe.text)
    if 2 * len(content_words(fact) & asked_about) < len(asked_about) or continued:
        fact = f"{probe.text} {fact}"
    prompt = Prompt(f"{fact}\n\n{probe.text}", probe.kind) if continued else Prompt(f"Passage: {fact}\n\n{question}")
    yield Retest(PASSAGE, Variant(probe, prompt))


class Retests(Causes):
    """Each checkpoint takes them while it is loaded. The original then takes those that a checkpoint failed."""

    def __init__(self, plan: Plan) -> None:
        super().__init__("causes")
        self.plan = plan
        self._replies: dict[str, dict[Retest, RetestResult]] = {}

    def measure(self, asked: Asked) -> None:
        rows, plan = asked.rows, self.plan
        if asked.name == ORIGINAL:
            self._said = dict(zip(asked.probes, rows["response"], strict=True))
            return
        framings = asked.name in plan.local and ORIGINAL in plan.local
        lost = (rows["hole"] & rows["judged"]) | rows["forgotten"]
        wanted = [
            retest
            for probe in compress(asked.probes, lost)
            if probe.answers
            for retest in retests_of(probe, self._said[probe], plan.evaluator, framings=framings)
        ]
        self._replies[asked.name] = self._put(asked.name, wanted)

    def _put(self, name: str, wanted: Sequence[Retest]) -> dict[Retest, RetestResult]:
        """Puts to a model the retests that fit its context, and judges its responses."""
        comparison, model = self.plan.comparison, self.plan.checkpoints[name]
        evaluator = comparison.evaluator.on(model)
        fitting = [retest for retest in wanted if retest.variant.fits(evaluator)]
        variants = [retest.variant for retest in fitting]
        responses = comparison.ask_again(f"Retests on {name}", model, variants)
        verdicts = comparison.judging.verdicts("Judging retests", [variant.probe for variant in variants], responses)
        return {
            retest: RetestResult(text, verdict)
            for retest, (text,), (verdict,) in zip(fitting, responses, verdicts, strict=True)
        }

    def finish(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, Json]:
        before: dict[Retest, RetestResult] = {}
        shown: dict[tuple[str, str], dict[str, RetestResult]] = {}
        for name in rows.loc[rows["model"] != ORIGINAL, "model"].unique():
            # One list for each checkpoint, so that adding one leaves the earlier shards as they are.
            failed = [retest for retest, result in self._replies[name].items() if result.verdict is not Verdict.correct]
            before |= self._put(ORIGINAL, [retest for retest in failed if retest not in before])
            for retest, result in self._replies[name].items():
                fair = retest in before and before[retest].verdict is Verdict.correct
                if result.verdict is Verdict.correct or (fair and result.verdict is not Verdict.unjudged):
                    shown.setdefault((name, retest.variant.probe.id), {})[retest.framing] = result
        lost = rows[rows["hole"] | rows["forgotten"]]
        found = [_columns(row, shown.get((row["model"], row["probe_id"]), {})) for row in lost.to_dict("records")]
        return rows.join(pd.DataFrame(found, lost.index, list(COLUMNS)).astype(COLUMNS)), {}


def _columns(row: Mapping[Any, Any], replies: dict[str, RetestResult]) -> dict[str, object]:
    back = next((name for name in FRAMINGS if name in replies and replies[name].verdict is Verdict.correct), "")
    sampled = bool(row["samples_right"] or row.get("confirm_after"))
    sampled = sampled and not key_in_question(row["question"], row["answers"])
    cause = cause_of(row["verdict"], {name: result.verdict for name, result in replies.items()}, sampled=sampled)
    telling = replies.get(PASSAGE if cause == "broken" else back or next(iter(replies), ""))
    return {
        "cause": cause,
        "recovered_by": back,
        "retest_response": telling and telling.text,
        **{f"retest_{name}": result.verdict is Verdict.correct for name, result in replies.items()},
    }
